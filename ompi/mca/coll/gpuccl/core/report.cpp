#include "core/report.hpp"

#include "core/parameters.hpp"
#include "plan/algorithms/choice.hpp"

#include <bit>
#include <cinttypes>

namespace gpuccl {
namespace {

std::string describe(Path path) {
  std::string text(name_of(path.algorithm));
  if (path.between_gpus != Algorithm::automatic) {
    text.append("+").append(name_of(path.between_gpus));
  }
  text.append(" device=").append(name_of(path.backend));
  if (path.channels > 0) {
    text.append(" protocol=").append(planner::name_of(path.protocol));
    text.append(" channels=").append(std::to_string(path.channels));
  }
  return text.append(" transports=").append(transport_names(path.transports));
}

} // namespace

std::string transport_names(unsigned transports) {
  std::vector<std::string_view> names{"zero-copy",   "arena",     "shm",    "staged",
                                      "copy-engine", "schedules", "packed", "lines"};
  names.insert(names.end(), net::kind_names.begin(), net::kind_names.end());
  names.emplace_back("gpudirect");
  std::string text;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if ((transports >> bit & 1) != 0) {
      text.append(text.empty() ? "" : "+").append(names.at(bit));
    }
  }
  return text.empty() ? "host" : text;
}

const char *title_of(gpuccl_kind kind, gpuccl_form form) {
#define TITLES(name)                                                                               \
  {"gpuccl: " #name, "gpuccl: i" #name, "gpuccl: " #name "_init", "gpuccl: " #name "_enqueue"},
  static constexpr std::array<std::array<const char *, 4>, gpuccl_kinds> titles{
      {GPUCCL_FOR_EACH_KIND(TITLES) TITLES(reduce_local)}};
#undef TITLES
  return titles.at(kind).at(form);
}

void Report::note(gpuccl_kind kind, gpuccl_form form, Path path, size_t bytes) {
  count({static_cast<uint8_t>(kind), static_cast<uint8_t>(form), path}, bytes);
}

void Report::note_message(bool sends, Path path, size_t bytes) {
  count({static_cast<uint8_t>(gpuccl_kinds + (sends ? 1 : 0)), 0, path}, bytes);
}

void Report::count(Key key, size_t bytes) {
  last_.store(same_bits<uint64_t>(key.path), std::memory_order_relaxed);
  if (counting_) {
    const std::lock_guard lock(mutex_);
    Totals &totals = totals_[same_bits<PackedKey>(key)];
    ++totals.calls;
    totals.bytes += bytes;
  }
}

std::string Report::last_path() const {
  const auto last = std::bit_cast<Path>(last_.load(std::memory_order_relaxed));
  return last.taken ? describe(last) : "";
}

void Report::note_plan(std::string text) {
  const std::lock_guard lock(mutex_);
  last_plan_ = std::move(text);
}

std::string Report::last_plan() {
  const std::lock_guard lock(mutex_);
  return last_plan_;
}

void Report::note_error(std::string text) {
  const std::lock_guard lock(mutex_);
  last_error_ = std::move(text);
}

std::string Report::last_error() {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

void Report::print(std::FILE *file) {
  const std::lock_guard lock(mutex_);
  for (const auto &[packed, totals] : totals_) {
    const auto key = std::bit_cast<Key>(packed);
    std::fprintf(file, "%s %s calls=%" PRIu64 " bytes=%" PRIu64 "\n",
                 key.kind < gpuccl_kinds    ? title_of(static_cast<gpuccl_kind>(key.kind),
                                                       static_cast<gpuccl_form>(key.form))
                 : key.kind == gpuccl_kinds ? "gpuccl: recv"
                                            : "gpuccl: send",
                 describe(key.path).c_str(), totals.calls, totals.bytes);
  }
}

} // namespace gpuccl
