// Finds calls that ranks have queued in an order that no GPU can run. A stalled kernel sends a
// token to each rank that it waits for. If that rank's call is queued behind a stalled call of its
// own, the token goes on from there.
//
//     rank 0   | A, waiting | B |       A's token goes to rank 1, whose A is behind B,
//     rank 1   | B, waiting | A |       and on to rank 0, whose B is behind A.
//
// A token that keeps coming back to its kernel has shown a cycle. Calls on different streams hold
// each other up in no sure way, so they never count.
#pragma once

#include "core/process.hpp"
#include "stream/stream_serializer.hpp"

#include <map>
#include <set>

namespace gpuccl::stream {

class StreamContext;

class DeadlockDetector {
public:
  explicit DeadlockDetector(Process &process) : process_(process) {}

  /// For the proxy, at each tick.
  void advance(std::span<StreamContext *const> contexts);

private:
  enum class Need : uint8_t { collective, send, receive, plain_call };
  struct Token {
    /// Names the kernel that it is from, and is odd.
    uint64_t origin : 24;
    /// The call of the addressee's that its sender waits for.
    uint64_t need : 2;
    uint64_t communicator : 16;
    uint64_t sender : 22;
  };
  struct Kernel;
  /// The ticks at which a kernel's token has come back.
  struct Returns {
    unsigned first;
    unsigned last;
  };

  [[nodiscard]] std::vector<Kernel> stalled_kernels() const;
  void hear(Token token, std::span<const Kernel> kernels);
  [[nodiscard]] StreamSerializer *serializer_for(Token token) const;
  bool keeps_returning(uint64_t origin);
  void pass_on(uint64_t origin, const Kernel &kernel);
  void send(int world_rank, Token token);

  Process &process_;
  std::span<StreamContext *const> contexts_;
  unsigned ticks_ = 0;
  std::map<uint64_t, Returns> returns_;
  /// In this round, by world rank.
  std::set<std::pair<int, uint64_t>> sent_;
};

} // namespace gpuccl::stream
