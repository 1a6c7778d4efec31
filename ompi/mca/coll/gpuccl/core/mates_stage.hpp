// The blocks of an exchange that stay in this node. Its ranks make the same call among themselves,
// so those blocks go from GPU to GPU as in any call within a node.
#pragma once

#include "core/stage_run.hpp"

namespace gpuccl {

class MatesStage {
public:
  /// Whether any block is for a rank of the same node. All those ranks find this alike.
  static bool is_needed(const Cluster &cluster, const Collective &collective);

  MatesStage(Part &mates, const Call &whole, uint32_t round)
      : run_(mates, whole, describe(mates, whole.collective), round) {}

  StageRun &run() { return run_; }

private:
  struct Arrays {
    std::vector<ptrdiff_t> counts;
    std::vector<ptrdiff_t> displacements;
    std::vector<void *> types;
  };

  gpuccl_call describe(const Part &mates, const Collective &whole);
  static void select(const Part &mates, gpuccl_arguments &arguments, Arrays &arrays);

  std::array<Arrays, 2> arrays_;
  StageRun run_;
};

} // namespace gpuccl
