#include "stream/status_page.hpp"

#include "connect/messages.hpp"
#include "core/signature.hpp"
#include "kernels/protocols/unfenced.hpp"

#include <set>

namespace gpuccl::stream {

std::string name_of_call(unsigned in) {
  return std::string(in == Wait::sending     ? "send"
                     : in == Wait::receiving ? "recv"
                                             : name_of(static_cast<gpuccl_kind>(in))) +
         "_enqueue";
}

namespace {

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

StatusPage::StatusPage(Communicator &communicator, Device &device)
    : communicator(communicator), streams_(device.streams()),
      segment_(device, "gpuccl-streams", round_up(sizeof(Page), page_bytes)) {
  status().pulse = 1;
}

StatusPage::~StatusPage() {
  dismiss();
  if (page().failed) {
    quarantine(communicator.process.host, communicator.mpi);
  }
}

void StatusPage::dismiss() {
  page().left = true;
  std::atomic_ref(status().pulse) |= Status::stop;
}

void StatusPage::follow(int rank, const SegmentAddress &page) {
  const std::lock_guard lock(mutex_);
  peers_.try_emplace(rank, page);
}

bool StatusPage::leave_token(int world_rank, uint64_t token) {
  const std::lock_guard lock(mutex_);
  for (const auto &[rank, segment] : peers_) {
    auto &theirs = *reinterpret_cast<Page *>(segment.data());
    if (communicator.process.host.world_rank_of(&communicator.mpi, rank) == world_rank &&
        !theirs.left) {
      theirs.tokens.at(theirs.next_token++ % theirs.tokens.size()) = token;
      return true;
    }
  }
  return false;
}

void StatusPage::take_tokens(std::vector<uint64_t> &tokens) {
  for (std::atomic<uint64_t> &token : page().tokens) {
    if (token != 0) {
      tokens.push_back(token.exchange(0));
    }
  }
}

const Error *StatusPage::check() {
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
    say(host, "error", communicator.mpi, *error);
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

void StatusPage::attend(const std::function<std::vector<int>()> &awaited_elsewhere) {
  if (page().failed) {
    return stalls_.clear();
  }
  std::atomic_ref(status().pulse) +=
      static_cast<uint16_t>(acquire(&status().pulse) + 1) == 0 ? 2 : 1;
  post(&status().default_queue, streams_.default_hardware_queue());
  for (Mistake &mistake : status().mistakes) {
    if (acquire(&mistake.kind) != Mistake::none) {
      communicator.fail_unnoticed(error_of(mistake, communicator));
    }
  }
  look_at_waits(awaited_elsewhere);
  check();
}

void StatusPage::look_for_the_dead(const std::string &call,
                                   const std::function<bool(int)> &is_awaited) {
  const std::lock_guard lock(mutex_);
  for (const auto &[rank, segment] : peers_) {
    if (is_awaited(rank) && !is_alive(segment.address().process) &&
        !reinterpret_cast<const Page *>(segment.data())->left) {
      const std::string name = name_of_rank(communicator.process.host, &communicator.mpi, rank);
      communicator.fail_unnoticed(
          in_call(call, {gpuccl_remote, name + " is lost (shm: " + process_ended + ")"}));
    }
  }
}

void StatusPage::look_at_waits(const std::function<std::vector<int>()> &awaited_elsewhere) {
  const std::span waits(status().waits);
  if (!watchdog_ &&
      std::ranges::any_of(waits, [](uint64_t &word) { return acquire(&word) != 0; })) {
    watchdog_.emplace();
  }
  if (!watchdog_ || !watchdog_->due()) {
    return;
  }
  const auto age_of = [now = acquire(&status().pulse)](const Wait &wait) {
    return static_cast<uint16_t>(now - wait.since);
  };
  std::vector<Wait> seen;
  for (uint64_t &word : waits) {
    if (const auto wait = same_bits<Wait>(std::atomic_ref(word).exchange(0)); wait.since != 0) {
      seen.push_back(wait);
    }
  }
  stalls_.clear();
  if (seen.empty()) {
    return watchdog_.reset();
  }
  constexpr unsigned ticks_per_second = 50;
  const std::vector<int> elsewhere = awaited_elsewhere();
  std::set<int> awaited(elsewhere.begin(), elsewhere.end());
  for (const Wait &wait : seen) {
    const bool known = wait.peer != Wait::unknown_peer;
    for (const int peer :
         known ? std::vector{rank_of(communicator, wait.peer, wait.in_team)} : elsewhere) {
      awaited.insert(peer);
      if (age_of(wait) >= ticks_per_second) {
        stalls_.push_back({static_cast<uint8_t>(wait.in), static_cast<uint16_t>(wait.launch), peer,
                           age_of(wait) / ticks_per_second, wait.in_default_queue != 0});
      }
    }
  }
  const Wait oldest = std::ranges::max(seen, {}, age_of);
  const std::string call = name_of_call(oldest.in);
  const bool any =
      std::ranges::any_of(seen, [](const Wait &wait) { return wait.peer == Wait::unknown_peer; });
  look_for_the_dead(call, [&](int rank) { return any || awaited.contains(rank); });
  // Threads that began to wait a tick apart overwrite each other's reports.
  constexpr unsigned same_wait_ticks = 8;
  if (static_cast<uint16_t>(oldest.since - waiting_since_ + same_wait_ticks) >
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
