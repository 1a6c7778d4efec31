#include "core/watchdog.hpp"

#include "core/parameters.hpp"

#include <ctime>
#include <sstream>
#include <thread>
#include <utility>

namespace gpuccl {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_names = 8;

std::string name_all(const gpuccl_host &host, gpuccl_communicator &communicator,
                     std::span<const int> ranks) {
  std::string text;
  for (const int rank : ranks.first(std::min(ranks.size(), most_names))) {
    text += (text.empty() ? "" : ", ") + name_of_rank(host, &communicator, rank);
  }
  return ranks.empty() ? "other ranks" : ranks.size() > most_names ? text + " and others" : text;
}

} // namespace

std::string name_of_rank(const gpuccl_host &host, gpuccl_communicator *communicator, int rank,
                         int world_rank) {
  return "rank " + std::to_string(gpuccl_rank_in_whole(communicator, rank)) + " on " +
         host.host_of(communicator, communicator != nullptr ? rank : world_rank);
}

Error failure_of(const gpuccl_host &host, gpuccl_communicator &communicator,
                 const std::exception &cause) {
  return {gpuccl_failure,
          name_of_rank(host, &communicator, communicator.rank) + " failed: " + cause.what()};
}

Error in_call(gpuccl_kind kind, const Error &error) { return in_call(name_of(kind), error); }

Error in_call(std::string_view name, const Error &error) {
  const std::string opening = "in " + std::string(name);
  const bool has_name = std::string_view(error.what()).starts_with(opening);
  return has_name || error.kind() == gpuccl_mismatch || error.kind() == gpuccl_bad_parameter
             ? error
             : Error(error.kind(), opening + ", " + error.what());
}

void wait_for(const gpuccl_host &host, gpuccl_communicator &communicator, std::string_view call,
              const std::function<bool()> &done, const std::function<std::vector<int>()> &awaited) {
  for (Watchdog watchdog; !done(); std::this_thread::yield()) {
    host.progress();
    if (const auto timeout =
            watchdog.due() ? watchdog.judge(host, communicator, call, awaited()) : std::nullopt) {
      throw in_call(call, *timeout);
    }
  }
}

bool Watchdog::due() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const Duration now = std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
  // A program that computes between two polls has not waited.
  waited_ += last_poll_ == Duration() ? Duration() : std::min<Duration>(now - last_poll_, 250ms);
  last_poll_ = now;
  if (waited_ < next_look_) {
    return false;
  }
  next_look_ = waited_ + 500ms;
  return true;
}

void Watchdog::note_activity(uint64_t activity) {
  if (std::exchange(activity_, activity) != activity && looked_) {
    active_at_ = waited_;
  }
  looked_ = true;
}

std::optional<Error> Watchdog::judge(const gpuccl_host &host, gpuccl_communicator &communicator,
                                     std::string_view call, std::span<const int> awaited) {
  const StallLimits limits = StallLimits::read();
  const auto has_waited = [&](Seconds time) { return time.count() > 0 && stalled_for() >= time; };
  const auto standing = [&](Seconds time) {
    std::ostringstream text;
    text << "rank " << communicator.rank << " has waited " << time.count() << " s for "
         << name_all(host, communicator, awaited);
    return text.str();
  };
  if (has_waited(limits.timeout)) {
    return Error(gpuccl_remote, standing(limits.timeout) + " (coll_gpuccl_timeout)");
  }
  if (has_waited(limits.notice) && !std::exchange(said_, true)) {
    say(host, "warning", communicator, in_call(call, {gpuccl_remote, standing(limits.notice)}));
  }
  return {};
}

} // namespace gpuccl
