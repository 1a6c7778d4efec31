// Which ranks launch kernels, and for whom. This is all that tells `fused` from `direct`.
#pragma once

#include "schedule/transfer.hpp"

#include <array>
#include <span>
#include <string_view>

namespace gpuccl {

enum class Algorithm : uint8_t {
  automatic,
  /// One rank launches for everyone.
  fused,
  /// Every rank launches for itself.
  direct,
  /// Open MPI's own component, on host copies of any device buffers.
  stock,
  /// One rank on each GPU launches for those that share it.
  fused_direct,
  /// Small host buffers travel with the vote, and every rank works out its own result.
  with_vote,
  /// A reduction on the host, over Open MPI's point-to-point, with the bits that the kernels give.
  ordered,
};

constexpr std::array<std::string_view, 7> algorithm_names{
    "auto", "fused", "direct", "stock", "fused+direct", "inline", "ordered"};
/// A user may ask for this many, from the first.
constexpr size_t selectable_algorithms = 4;

struct Servers {
  int count = 0;
  Algorithm algorithm = Algorithm::fused;
  /// The ranks are on several GPUs.
  bool linked = false;
  std::array<uint8_t, max_node_ranks> ranks;
  /// For each rank, its server's place in `ranks`.
  std::array<uint8_t, max_node_ranks> of_rank;

  [[nodiscard]] bool includes(int rank) const { return ranks[of_rank[rank]] == rank; }
  /// Gives all the work to the first server, for a call too small to share out.
  void keep_first() {
    count = 1;
    of_rank.fill(0);
  }
};

constexpr uint64_t no_gpu = UINT64_MAX;

/// `gpus` has each rank's GPU, or `no_gpu` for a rank that cannot launch. One rank at least can.
/// The lowest rank serves, since each change of launcher costs a context switch.
Servers choose_servers(Algorithm wanted, std::span<const uint64_t> gpus);

} // namespace gpuccl
