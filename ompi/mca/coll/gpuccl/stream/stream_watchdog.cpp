#include "stream/stream_watchdog.hpp"

#include "connect/messages.hpp"
#include "core/signature.hpp"

#include <set>

namespace gpuccl::stream {
namespace {

std::string name_of_call(unsigned in) {
  return std::string(in == Wait::sending     ? "send"
                     : in == Wait::receiving ? "recv"
                                             : name_of(static_cast<gpuccl_kind>(in))) +
         "_enqueue";
}

int rank_of(const Communicator &communicator, uint64_t peer, bool in_team) {
  return in_team && communicator.node.control ? communicator.node.members[peer].rank
                                              : static_cast<int>(peer);
}

Error error_of(const Mistake &mistake, const Communicator &communicator) {
  const int rank = communicator.mpi.rank;
  const int peer = rank_of(communicator, mistake.peer, mistake.kind <= Mistake::size);
  const auto call = same_bits<Signature>(mistake.call);
  const std::string sender =
      "in " +
      name_of_call(mistake.kind >= Mistake::tag ? mistake.call : uint64_t{Wait::receiving}) +
      ", rank " + std::to_string(peer) + " sends ";
  switch (mistake.kind) {
  case Mistake::signature:
    return disagreement(rank, call, peer, same_bits<Signature>(mistake.theirs));
  case Mistake::size: return misfit(call, peer, mistake.theirs, rank, mistake.own);
  case Mistake::tag:
    return {gpuccl_mismatch, sender + "tag " + std::to_string(static_cast<int>(mistake.theirs)) +
                                 " next, but rank " + std::to_string(rank) +
                                 " has no receive for it in this group"};
  case Mistake::truncation:
    return {gpuccl_truncated, sender + std::to_string(mistake.theirs) + " bytes where rank " +
                                  std::to_string(rank) + " has room for " +
                                  std::to_string(mistake.own)};
  default:
    return {gpuccl_failure, "rank " + std::to_string(rank) +
                                " runs two calls of one communicator at once: a graph must be "
                                "ordered with the other graphs and calls of its communicator"};
  }
}

} // namespace

StreamWatchdog::StreamWatchdog(Communicator &communicator, Device &device)
    : communicator(communicator),
      segment_(device, "gpuccl-streams", round_up(sizeof(Page), page_bytes)) {
  status().pulse = 1;
}

StreamWatchdog::~StreamWatchdog() {
  dismiss();
  if (page().failed) {
    quarantine(communicator.process.host, communicator.mpi);
  }
}

void StreamWatchdog::dismiss() {
  page().left = true;
  std::atomic_ref(status().pulse) |= Status::stop;
}

void StreamWatchdog::follow(int rank, const SegmentAddress &page) {
  const std::lock_guard lock(mutex_);
  peers_.try_emplace(rank, page);
}

const Error *StreamWatchdog::check() {
  const std::lock_guard lock(mutex_);
  for (const auto &[rank, segment] : peers_) {
    if (const auto &theirs = *reinterpret_cast<const Page *>(segment.data()); theirs.failed) {
      communicator.fail_unnoticed({theirs.kind, theirs.text.data()});
    }
  }
  const Error *const error = communicator.failure();
  if (error == nullptr || page().failed) {
    return error;
  }
  if (const gpuccl_host &host = communicator.process.host; communicator.claim_telling()) {
    host.say("error", error->what());
    if (fatal_) {
      host.stop_job();
    }
  }
  communicator.fail(*error);
  page().kind = error->elsewhere().kind();
  std::string_view(error->what()).copy(page().text.data(), page().text.size() - 1);
  page().failed = true;
  std::atomic_ref(status().pulse) |= Status::stop;
  return error;
}

void StreamWatchdog::attend(const std::function<std::vector<int>()> &awaited_elsewhere) {
  if (page().failed) {
    return;
  }
  std::atomic_ref(status().pulse) +=
      static_cast<uint32_t>(acquire(&status().pulse) + 1) == 0 ? 2 : 1;
  for (Mistake &mistake : status().mistakes) {
    if (acquire(&mistake.kind) != Mistake::none) {
      communicator.fail_unnoticed(error_of(mistake, communicator));
    }
  }
  look_at_waits(awaited_elsewhere);
  check();
}

void StreamWatchdog::look_for_the_dead(const std::string &call,
                                       const std::function<bool(int)> &is_awaited) {
  const std::lock_guard lock(mutex_);
  for (const auto &[rank, segment] : peers_) {
    if (is_awaited(rank) && !segment.address().on_offer() &&
        !reinterpret_cast<const Page *>(segment.data())->left) {
      const std::string name = name_of_rank(communicator.process.host, &communicator.mpi, rank);
      communicator.fail_unnoticed(
          in_call(call, {gpuccl_remote, name + " is lost (shm: " + process_ended + ")"}));
    }
  }
}

void StreamWatchdog::look_at_waits(const std::function<std::vector<int>()> &awaited_elsewhere) {
  const std::span waits(status().waits);
  if (!watchdog_ &&
      std::ranges::any_of(waits, [](uint64_t &word) { return acquire(&word) != 0; })) {
    watchdog_.emplace();
  }
  if (!watchdog_ || !watchdog_->due()) {
    return;
  }
  std::set<int> awaited;
  Wait oldest{};
  for (uint64_t &word : waits) {
    if (const auto wait = same_bits<Wait>(std::atomic_ref(word).exchange(0)); wait.since != 0) {
      oldest = awaited.empty() || wait.since < oldest.since ? wait : oldest;
      awaited.insert(rank_of(communicator, wait.peer, wait.in_team));
    }
  }
  if (awaited.empty()) {
    return watchdog_.reset();
  }
  const std::string call = name_of_call(oldest.in);
  const bool unknown = awaited.erase(Wait::unknown_peer) > 0;
  look_for_the_dead(call, [&](int rank) { return unknown || awaited.contains(rank); });
  std::ranges::copy(awaited_elsewhere(), std::inserter(awaited, awaited.end()));
  // Threads that began to wait a tick apart overwrite each other's reports.
  constexpr uint32_t same_wait_ticks = 8;
  if (static_cast<uint32_t>(oldest.since - waiting_since_ + same_wait_ticks) >
      2 * same_wait_ticks) {
    waiting_since_ = oldest.since;
  }
  watchdog_->note_activity(waiting_since_);
  if (const auto timeout = watchdog_->judge(communicator.process.host, communicator.mpi, call,
                                            std::vector(awaited.begin(), awaited.end()))) {
    communicator.fail_unnoticed(in_call(call, *timeout));
  }
}

} // namespace gpuccl::stream
