// Gives a communicator its plan, in two rounds. The ranks of each node tell each other how their
// GPUs are wired, and search for channels. All ranks then settle on one result.
#pragma once

#include "connect/all_gather.hpp"
#include "core/process.hpp"
#include "topo/agreement.hpp"

namespace gpuccl {

/// The same for the ranks that share it, as coll_gpuccl_layout may pretend.
uint64_t name_of_gpu(const Device &device, const Layout &layout, const gpuccl_host &host);

class TopologyExchange {
public:
  /// `mates` are the ranks on this node, in order. The arrangement is without its GPUs.
  TopologyExchange(Process &process, gpuccl_communicator &communicator, int tag, Device &device,
                   const Layout &layout, std::vector<int> mates, Arrangement arrangement);

  /// True once all ranks have a result, or none has.
  bool advance();
  Messages &messages() { return round_->messages(); }
  /// Null if some rank could not make out its machine.
  [[nodiscard]] const std::shared_ptr<Planner> &result() const { return result_; }
  /// What every rank has for a new inbox. SIZE_MAX if each is alone on its node.
  [[nodiscard]] size_t room() const { return room_; }

private:
  struct OwnGpu {
    uint64_t name;
    Wiring wiring;
    bool failed;
  };
  struct OwnNode {
    topo::Summary summary;
    uint64_t gpu;
    uint64_t room;
    decltype(Wiring::architecture) architecture;
    bool failed;
  };

  template <class Step> bool attempt(Step step);
  void search();
  void settle();

  Process &process_;
  gpuccl_communicator &communicator_;
  int tag_;
  Backend backend_;
  std::vector<int> mates_;
  Arrangement arrangement_;
  size_t room_;
  std::optional<AllGather> round_;
  std::optional<topo::Plan> own_;
  std::shared_ptr<Planner> result_;
};

} // namespace gpuccl
