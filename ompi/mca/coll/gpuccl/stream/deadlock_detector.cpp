#include "stream/deadlock_detector.hpp"

#include "plan/schedule/digest.hpp"
#include "stream/stream_context.hpp"

namespace gpuccl::stream {

constexpr unsigned ticks_per_round = 25;

/// One rank that a stalled kernel waits for.
struct DeadlockDetector::Kernel {
  StreamContext &context;
  StatusPage::Stall stall;
  StreamSerializer *serializer;
  /// That it was launched in, and its number there. Zero if it is in none of the latest.
  StreamSerializer::Streak streak{};
  uint64_t launch = 0;
  uint64_t name = 0;

  [[nodiscard]] bool holds_up_default_stream() const {
    return streak.is_blocking || stall.in_default_queue || context.device->facts().has_one_queue;
  }
  [[nodiscard]] bool holds_up(const StreamSerializer::Streak &other) const {
    const bool in_one_queue = other.is_on(streak.stream, streak.state) ||
                              (streak.state.capture == 0 && other.state.capture == 0 &&
                               context.device->facts().has_one_queue);
    // The awaited call may be one from before the streak, behind long work of the program's.
    constexpr unsigned seconds_if_unsure = 20;
    const bool is_sure = other.first < launch || !other.follows_another;
    return launch != 0 && in_one_queue && other.last > launch &&
           (is_sure || stall.seconds >= seconds_if_unsure);
  }
};

std::vector<DeadlockDetector::Kernel> DeadlockDetector::stalled_kernels() const {
  std::vector<Kernel> kernels;
  for (StreamContext *context : contexts_) {
    for (const StatusPage::Stall &stall : context->status_page.stalls()) {
      Kernel kernel{*context, stall, &context->serializer_of(stall.in, stall.peer)};
      for (const StreamSerializer::Streak &streak : kernel.serializer->streaks()) {
        const auto ago = static_cast<uint16_t>(streak.last - stall.launch);
        if (streak.last > 0 && ago <= streak.last - streak.first) {
          kernel.streak = streak;
          kernel.launch = streak.last - ago;
        }
      }
      planner::Digest digest;
      digest.add(process_.host.world_rank, stall.launch);
      kernel.name = digest.value() % (1 << 24) | 1;
      kernels.push_back(kernel);
    }
  }
  return kernels;
}

void DeadlockDetector::advance(std::span<StreamContext *const> contexts) {

  contexts_ = contexts;
  std::vector<uint64_t> tokens = process_.network.take_tokens();
  for (StreamContext *context : contexts) {
    context->status_page.take_tokens(tokens);
  }
  const std::vector<Kernel> kernels = stalled_kernels();
  for (const uint64_t token : tokens) {
    hear(same_bits<Token>(token), kernels);
  }
  if (++ticks_ % ticks_per_round == 0) {
    sent_.clear();
    std::erase_if(returns_, [&](const auto &entry) {
      return ticks_ - entry.second.last > 2 * ticks_per_round;
    });
    for (const Kernel &kernel : kernels) {
      pass_on(kernel.name, kernel);
    }
  }
}

StreamSerializer *DeadlockDetector::serializer_for(Token token) const {
  const auto need = static_cast<Need>(token.need);
  for (StreamContext *context : contexts_) {
    if (need != Need::plain_call &&
        static_cast<uint16_t>(context->communicator.mpi.id) == token.communicator) {
      return &context->serializer_of(need == Need::send      ? Wait::sending
                                     : need == Need::receive ? Wait::receiving
                                                             : 0,
                                     static_cast<int>(token.sender));
    }
  }
  return nullptr;
}

void DeadlockDetector::hear(Token token, std::span<const Kernel> kernels) {
  StreamSerializer *const needed = serializer_for(token);
  if (std::ranges::count(kernels, needed, &Kernel::serializer) > 0) {
    return; // It is running.
  }
  bool follows_default_stream = false;
  for (const StalledCall &call : process_.stalled_calls.recent()) {
    if (static_cast<Need>(token.need) == Need::plain_call) {
      follows_default_stream |=
          !call.ordered && static_cast<uint16_t>(call.communicator) == token.communicator;
    } else if (call.ordered) {
      // The program waits for that call, and so enqueues nothing.
      for (const int world_rank : call.awaited) {
        send(world_rank, {token.origin, static_cast<uint64_t>(Need::plain_call),
                          static_cast<uint16_t>(call.communicator), 0});
      }
    }
  }
  for (const Kernel &kernel : kernels) {
    const bool holds_up =
        needed != nullptr
            ? std::ranges::any_of(needed->streaks(),
                                  [&](const auto &streak) { return kernel.holds_up(streak); })
            : follows_default_stream && kernel.holds_up_default_stream();
    if (holds_up && kernel.name == token.origin && keeps_returning(token.origin)) {
      Communicator &communicator = kernel.context.communicator;
      communicator.fail_unnoticed(
          {gpuccl_mismatch,
           "in " + name_of_call(kernel.stall.in) + ", rank " +
               std::to_string(communicator.mpi.rank) +
               " waits for a call that cannot start before this one ends. No GPU can run this "
               "order: make the calls in the same order on all ranks, or in one group"});
    } else if (holds_up && kernel.name < token.origin) {
      // One token for each cycle is enough.
      pass_on(token.origin, kernel);
    }
  }
}

// What a rank knows of its kernels can be a second old.
bool DeadlockDetector::keeps_returning(uint64_t origin) {
  Returns &returns = returns_.try_emplace(origin, Returns{ticks_, ticks_}).first->second;
  returns.last = ticks_;
  return returns.last - returns.first >= 3 * ticks_per_round;
}

void DeadlockDetector::pass_on(uint64_t origin, const Kernel &kernel) {
  gpuccl_communicator &mpi = kernel.context.communicator.mpi;
  const Need need = kernel.stall.in == Wait::sending     ? Need::receive
                    : kernel.stall.in == Wait::receiving ? Need::send
                                                         : Need::collective;
  send(process_.host.world_rank_of(&mpi, kernel.stall.peer),
       {origin, static_cast<uint64_t>(need), static_cast<uint16_t>(mpi.id),
        static_cast<uint64_t>(mpi.rank)});
}

void DeadlockDetector::send(int world_rank, Token token) {
  const auto word = same_bits<uint64_t>(token);
  const auto leave = [&](StreamContext *context) {
    return context->status_page.leave_token(world_rank, word);
  };
  if (world_rank >= 0 && sent_.emplace(world_rank, word).second &&
      std::ranges::none_of(contexts_, leave) && process_.host.threads) {
    process_.network.send_token(world_rank, word);
  }
}

} // namespace gpuccl::stream
