#include "engine/stream/sentry.hpp"

#include "engine/messages.hpp"
#include "engine/signature.hpp"

#include <thread>

namespace gpuccl::stream {
namespace {

std::string name_of_call(unsigned in) {
  return std::string(in == Wait::sending     ? "send"
                     : in == Wait::receiving ? "recv"
                                             : name_of(static_cast<gpuccl_kind>(in))) +
         "_enqueue";
}

} // namespace

Error error_of(const Mistake &mistake, int rank) {
  const auto peer = static_cast<int>(mistake.peer);
  const auto call = same_bits<Signature>(mistake.call);
  const std::string sender = "in recv_enqueue, rank " + std::to_string(peer) + " sends ";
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

void wait_for(const gpuccl_host &host, gpuccl_communicator &communicator, std::string_view call,
              const std::function<bool()> &done, const std::function<std::vector<int>()> &awaited) {
  for (Vigil vigil; !done(); std::this_thread::yield()) {
    host.progress();
    if (const auto timeout =
            vigil.due() ? vigil.judge(host, communicator, call, awaited()) : std::nullopt) {
      throw in_call(call, *timeout);
    }
  }
}

Sentry::Sentry(Process &process, gpuccl_communicator &communicator, Device &device)
    : process(process), communicator(communicator),
      segment_(device, "gpuccl-streams", round_up(sizeof(Page), page_bytes)) {
  page().status.pulse = 1;
}

Sentry::~Sentry() {
  dismiss();
  if (failed_) {
    quarantine(process.host, communicator);
  }
}

void Sentry::dismiss() {
  page().left = true;
  std::atomic_ref(page().status.pulse) |= Status::stop;
}

void Sentry::follow(int rank, const SegmentAddress &page) {
  const std::lock_guard lock(mutex_);
  peers_.try_emplace(rank, page);
}

void Sentry::fail(const Error &error) {
  const std::lock_guard lock(mutex_);
  if (!failure_) {
    failure_ = error;
    failed_ = true;
    page().kind = error.elsewhere().kind();
    std::string_view(error.what()).copy(page().text.data(), page().text.size() - 1);
    page().failed = true;
    std::atomic_ref(page().status.pulse) |= Status::stop;
  }
}

void Sentry::raise(const Error &error) {
  const std::lock_guard lock(mutex_);
  if (!failure_) {
    process.host.say("error", error.what());
    if (fatal_) {
      process.host.stop_job();
    }
    fail(error);
  }
}

void Sentry::ask_peers() {
  const std::lock_guard lock(mutex_);
  for (const auto &[rank, segment] : peers_) {
    if (const auto &theirs = *reinterpret_cast<const Page *>(segment.data()); theirs.failed) {
      raise({theirs.kind, theirs.text.data()});
    }
  }
}

void Sentry::attend() {
  Status &status = page().status;
  if (!failed_) {
    std::atomic_ref(status.pulse) += static_cast<uint32_t>(acquire(&status.pulse) + 1) == 0 ? 2 : 1;
    for (Mistake &mistake : status.mistakes) {
      if (acquire(&mistake.kind) != Mistake::none) {
        raise(error_of(mistake, communicator.rank));
      }
    }
    ask_peers();
    look_at_waits();
  } else if (Meeting *meeting = hosting_) {
    meeting->give_up(failure());
  }
}

bool Sentry::has_died(int rank) {
  const std::lock_guard lock(mutex_);
  const auto found = peers_.find(rank);
  return found != peers_.end() && !found->second.address().on_offer() &&
         !reinterpret_cast<const Page *>(found->second.data())->left;
}

void Sentry::look_at_waits() {
  const std::span waits(page().status.waits);
  if (!vigil_ && std::ranges::any_of(waits, [](uint64_t &word) { return acquire(&word) != 0; })) {
    vigil_.emplace();
  }
  if (!vigil_ || !vigil_->due()) {
    return;
  }
  std::vector<int> awaited;
  Wait oldest{};
  for (uint64_t &word : waits) {
    if (const auto wait = same_bits<Wait>(std::atomic_ref(word).exchange(0)); wait.since != 0) {
      oldest = awaited.empty() || wait.since < oldest.since ? wait : oldest;
      awaited.push_back(static_cast<int>(wait.peer));
    }
  }
  if (awaited.empty()) {
    return vigil_.reset();
  }
  const std::string call = name_of_call(oldest.in);
  for (const int rank : awaited) {
    if (has_died(rank)) {
      raise(in_call(call, {gpuccl_remote, name_of_rank(process.host, &communicator, rank) +
                                              " is lost (shm: " + process_ended + ")"}));
    }
  }
  // Threads that began to wait a tick apart overwrite each other's reports.
  constexpr uint32_t same_wait_ticks = 8;
  if (static_cast<uint32_t>(oldest.since - waiting_since_ + same_wait_ticks) >
      2 * same_wait_ticks) {
    waiting_since_ = oldest.since;
  }
  vigil_->note_activity(waiting_since_);
  if (const auto timeout = vigil_->judge(process.host, communicator, call, awaited)) {
    raise(in_call(call, *timeout));
  }
}

} // namespace gpuccl::stream
