#include "contrib/harness/controls.hpp"

#include <stdexcept>
#include <vector>

namespace harness {
namespace {

template <class Use> bool with_variable(const std::string &name, Use use) {
  int index = 0;
  int capacity = 0;
  MPI_T_cvar_handle handle{};
  if (MPI_T_cvar_get_index(("coll_gpuccl_" + name).c_str(), &index) != MPI_SUCCESS ||
      MPI_T_cvar_handle_alloc(index, nullptr, &handle, &capacity) != MPI_SUCCESS) {
    return false;
  }
  const int result = use(handle, capacity);
  MPI_T_cvar_handle_free(&handle);
  return result == MPI_SUCCESS;
}

} // namespace

Controls::Controls() {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  MPI_T_init_thread(level, &level);
  MPI_T_pvar_session_create(&session_);
  path_ = find("coll_gpuccl_last_path");
  plan_ = find("coll_gpuccl_last_plan");
}

Controls::~Controls() {
  MPI_T_pvar_session_free(&session_);
  MPI_T_finalize();
}

Controls::Reading Controls::find(const char *name) const {
  Reading reading;
  if (int index = 0; MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_GENERIC, &index) == MPI_SUCCESS) {
    MPI_T_pvar_handle_alloc(session_, index, nullptr, &reading.handle, &reading.count);
  }
  return reading;
}

std::string Controls::text_of(const Reading &reading) const {
  std::vector<char> text(reading.count + 1);
  if (active()) {
    MPI_T_pvar_read(session_, reading.handle, text.data());
  }
  return text.data();
}

unsigned long long Controls::count(const std::string &name) const {
  unsigned long long count = 0;
  if (active()) {
    Reading counter = find(("coll_gpuccl_" + name).c_str());
    MPI_T_pvar_read(session_, counter.handle, &count);
    MPI_T_pvar_handle_free(session_, &counter.handle);
  }
  return count;
}

std::optional<std::string> Controls::get(const std::string &name) {
  std::vector<char> text;
  const bool found = with_variable(name, [&](MPI_T_cvar_handle handle, int capacity) {
    text.resize(capacity + 1);
    return MPI_T_cvar_read(handle, text.data());
  });
  return found ? std::optional<std::string>(text.data()) : std::nullopt;
}

void Controls::set(const std::string &name, const std::string &value) {
  if (!with_variable(name, [&](MPI_T_cvar_handle handle, int) {
        return MPI_T_cvar_write(handle, value.c_str());
      })) {
    throw std::runtime_error("cannot set coll_gpuccl_" + name +
                             ": is gpuccl on, and has it that parameter?");
  }
}

} // namespace harness
