#include "core/report.hpp"

#include "core/parameters.hpp"
#include "plan/algorithms/choice.hpp"

#include <bit>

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

std::string ReportKey::text() const {
  std::string title = kind < gpuccl_kinds
                          ? title_of(static_cast<gpuccl_kind>(kind), static_cast<gpuccl_form>(form))
                          : std::string(kind == gpuccl_kinds ? "gpuccl: recv" : "gpuccl: send") +
                                (form == gpuccl_enqueued ? "_enqueue" : "");
  return title.append(" ").append(describe(path));
}

void Report::note(ReportKey key, size_t bytes, Clock::duration time) {
  last_.store(same_bits<uint64_t>(key.path), std::memory_order_relaxed);
  if (counting_) {
    add({key, 1, bytes, time});
  }
}

void Report::add_time(ReportKey key, Clock::duration time) { add({.key = key, .time = time}); }

void Report::add(const Line &more) {
  const std::lock_guard lock(mutex_);
  Line &line = lines_[same_bits<PackedKey>(more.key)];
  line = {more.key, line.calls + more.calls, line.bytes + more.bytes, line.time + more.time};
}

std::vector<Report::Line> Report::lines() {
  const std::lock_guard lock(mutex_);
  std::vector<Line> all;
  for (const auto &[key, line] : lines_) {
    all.push_back(line);
  }
  return all;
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

} // namespace gpuccl
