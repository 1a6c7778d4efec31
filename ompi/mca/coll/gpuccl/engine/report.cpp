#include "engine/report.hpp"

#include "algorithms/choice.hpp"
#include "engine/parameters.hpp"

#include <bit>
#include <cinttypes>

namespace gpuccl {
namespace {

struct PaddedPath {
  Path path;
  uint16_t taken;
};

std::string describe(Path path) {
  std::string text(name_of(path.algorithm));
  text.append(" device=").append(name_of(path.backend));
  if (path.channels > 0) {
    text.append(" protocol=").append(planner::name_of(path.protocol));
    text.append(" channels=").append(std::to_string(path.channels));
  }
  return text.append(" transports=").append(transport_names(path.transports));
}

} // namespace

std::string transport_names(unsigned transports) {
  constexpr std::array names{"zero-copy", "arena", "shm",   "staged", "copy-engine", "schedules",
                             "packed",    "ucx",   "verbs", "pml",    "gpudirect"};
  std::string text;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if ((transports >> bit & 1) != 0) {
      text.append(text.empty() ? "" : "+").append(names.at(bit));
    }
  }
  return text.empty() ? "host" : text;
}

void Report::note(gpuccl_kind kind, gpuccl_form form, Path path, size_t bytes) {
  last_.store(same_bits<uint64_t>(PaddedPath{path, 1}), std::memory_order_relaxed);
  if (counting_) {
    const std::lock_guard lock(mutex_);
    Totals &totals = totals_[same_bits<PackedKey>(
        Key{static_cast<uint8_t>(kind), static_cast<uint8_t>(form), path})];
    ++totals.calls;
    totals.bytes += bytes;
  }
}

std::string Report::last_path() const {
  const auto last = std::bit_cast<PaddedPath>(last_.load(std::memory_order_relaxed));
  return last.taken != 0 ? describe(last.path) : "";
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
    std::fprintf(file, "gpuccl: %s%s%s %s calls=%" PRIu64 " bytes=%" PRIu64 "\n",
                 key.form == gpuccl_nonblocking ? "i" : "",
                 name_of(static_cast<gpuccl_kind>(key.kind)).data(),
                 key.form == gpuccl_persistent ? "_init"
                 : key.form == gpuccl_enqueued ? "_enqueue"
                                               : "",
                 describe(key.path).c_str(), totals.calls, totals.bytes);
  }
}

} // namespace gpuccl
