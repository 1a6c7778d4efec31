#include "engine/stream/errand.hpp"

namespace gpuccl::stream {

Errand::Errand(Process &aside, std::shared_ptr<Endpoint> endpoint, GateHandle gate)
    : aside_(aside), endpoint_(std::move(endpoint)), gate_(std::move(gate)) {
  this->gate() = {first_generation, first_generation};
}

void Errand::add(const gpuccl_call &call) {
  calls_.emplace_back(aside_, sentry_.communicator, call, endpoint_->meeting(aside_));
}

void Errand::add(const Post &post) {
  const gpuccl_host &host = sentry_.process.host;
  types_.push_back(retained(host, post.block.handle));
  Counterpart &other =
      counterparts_.try_emplace(post.peer, host, sentry_.communicator).first->second;
  if (post.sends) {
    other.sends.emplace_back(post, Mailbox::Slip{post.tag, post.block.bytes(), 0});
  } else {
    other.receives.push_back(post);
  }
}

bool Errand::advance() {
  Gate &gate = this->gate();
  try {
    if (!running_ && !sentry_.has_failed() && acquire(&gate.opened) > acquire(&gate.closed)) {
      running_ = true;
      start();
    }
    if (running_) {
      const bool posted = advance_posts();
      running_ = !advance_calls() || !posted;
      if (!running_) {
        release(&gate.closed, acquire(&gate.opened));
      }
    }
  } catch (const Error &error) {
    sentry_.raise(error);
  } catch (const std::exception &cause) {
    sentry_.raise(failure_of(sentry_.process.host, sentry_.communicator, cause));
  }
  return running_ && !sentry_.has_failed();
}

void Errand::start() {
  Starting starting{Locator(aside_.runtimes)};
  for (Hosted &call : calls_) {
    call.operation.start(starting);
    call.pending = true;
  }
  vigil_ = {};
  for (auto &[peer, other] : counterparts_) {
    for (const auto &[post, slip] : other.sends) {
      other.out.send(peer, &slip, sizeof slip);
      other.out.send(peer, post.block.origin, post.block.count, post.block.handle);
    }
    other.unmatched = other.receives;
    if (!other.unmatched.empty()) {
      other.next_slip.receive(peer, &other.slip, sizeof other.slip);
    }
  }
}

bool Errand::advance_calls() {
  Pass pass;
  for (Hosted &call : calls_) {
    if (!std::exchange(call.pending, false)) {
      continue;
    }
    const std::optional<int> result = call.operation.advance(pass);
    call.pending = !result;
    if (result) {
      check_message(*result);
    } else if (!sentry_.has_failed()) {
      call.operation.keep_watch();
    }
  }
  return std::ranges::none_of(calls_, &Hosted::pending);
}

bool Errand::advance_posts() {
  std::vector<int> awaited;
  bool receiving = false;
  size_t unmatched = 0;
  for (auto &[peer, other] : counterparts_) {
    if (sentry_.has_failed()) {
      other.next_slip.abandon();
      other.unmatched.clear();
    }
    while (!other.unmatched.empty() && other.in.finished() && other.next_slip.finished()) {
      match(peer, other);
    }
    const bool received = other.unmatched.empty() && other.in.finished();
    if (!other.out.finished() || !received) {
      awaited.push_back(peer);
    }
    receiving |= !received;
    unmatched += other.unmatched.size();
  }
  if (!awaited.empty() && !sentry_.has_failed() && vigil_.due()) {
    const char *const call = receiving ? "recv_enqueue" : "send_enqueue";
    vigil_.note_activity(unmatched + awaited.size());
    if (const auto timeout =
            vigil_.judge(sentry_.process.host, sentry_.communicator, call, awaited)) {
      throw in_call(call, *timeout);
    }
  }
  return awaited.empty();
}

void Errand::match(int peer, Counterpart &other) const {
  const Mailbox::Slip slip = other.slip;
  const auto found = std::ranges::find_if(other.unmatched, [&](const Post &post) {
    return Letter{nullptr, 0, 0, post.tag}.takes(slip.tag);
  });
  const int rank = sentry_.communicator.rank;
  if (found == other.unmatched.end()) {
    throw error_of({Mistake::tag, peer, 0, 0, static_cast<uint64_t>(slip.tag)}, rank);
  }
  const Block block = found->block;
  if (block.bytes() < slip.bytes) {
    throw error_of({Mistake::truncation, peer, 0, block.bytes(), slip.bytes}, rank);
  }
  other.unmatched.erase(found);
  other.in.receive(peer, block.origin, block.count, block.handle);
  if (!other.unmatched.empty()) {
    other.next_slip.receive(peer, &other.slip, sizeof other.slip);
  }
}

} // namespace gpuccl::stream
