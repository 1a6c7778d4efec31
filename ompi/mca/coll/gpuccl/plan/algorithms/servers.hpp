// Which ranks launch kernels, and for whom. This is all that tells `fused` from `direct`.
#pragma once

#include "plan/algorithms/algorithm.hpp"
#include "plan/schedule/transfer.hpp"

#include <array>
#include <span>

namespace gpuccl {

struct Servers {
  int count = 0;
  Algorithm algorithm = Algorithm::fused;
  /// The ranks are on several GPUs.
  bool linked = false;
  /// False if they are CPU cores, which take a slice however short.
  bool launch = true;
  /// The place of one that takes no slice, or none that there is.
  int spared = max_node_ranks;
  std::array<uint8_t, max_node_ranks> ranks;
  /// For each rank, its server's place in `ranks`.
  std::array<uint8_t, max_node_ranks> of_rank;

  [[nodiscard]] bool includes(int rank) const { return ranks[of_rank[rank]] == rank; }
  [[nodiscard]] int slices() const { return count - (spared < count ? 1 : 0); }
  /// Gives all the work to the first server, for a call too small to share out.
  void keep_first() {
    count = 1;
    spared = max_node_ranks;
    of_rank.fill(0);
  }
};

constexpr uint64_t no_gpu = UINT64_MAX;

/// `gpus` has each rank's GPU, or `no_gpu` for a rank that cannot launch. One rank at least can.
/// The lowest rank serves, since each change of launcher costs a context switch.
Servers choose_servers(Algorithm wanted, std::span<const uint64_t> gpus);

} // namespace gpuccl
