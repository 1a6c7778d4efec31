// How a call crosses nodes. It follows from what MPI makes equal on all ranks, and so needs no
// vote.
#pragma once

#include "connect/cluster.hpp"
#include "connect/node.hpp"
#include "core/communicator.hpp"
#include "core/description.hpp"

namespace gpuccl {

struct NetworkPlan {
  static NetworkPlan of(const Communicator &communicator, const Collective &collective,
                        const Description &description);

  /// For the GPU's executor, once the topology is known. Nothing if no algorithm has one that fits.
  [[nodiscard]] std::optional<Scheduled> on_device(const Communicator &communicator,
                                                   bool in_place) const;

  /// With the blocks' size as they are padded, which makes an even collective of some uneven ones.
  Signature signature;
  /// That even collective, or the call's own.
  gpuccl_kind kind;
  int root;
  /// For the host's executor. Nothing if the blocks go straight to their targets.
  std::optional<Scheduled> on_host{};

  /// A plain call first votes on where the buffers are, and its messages may be in device memory.
  bool large = false;
  /// It is staged through the host, for a StockRun.
  bool stock = false;

private:
  std::optional<Scheduled> schedule(const Communicator &communicator, Planner &planning,
                                    const SlotOptions &slot_options, bool in_place,
                                    int channels) const;
};

} // namespace gpuccl
