#include "connect/topology_exchange.hpp"

#include "plan/schedule/cost_model.hpp"
#include "transport/inbox.hpp"

namespace gpuccl {

uint64_t name_of_gpu(const Device &device, const Layout &layout, const gpuccl_host &host) {
  return layout.nodes > 0 ? layout.gpu_of(host.world_rank, host.world_size) % layout.gpus
                          : device.facts().identity;
}

template <class Step> bool TopologyExchange::attempt(Step step) {
  try {
    step();
    return true;
  } catch (const std::exception &error) {
    process_.warn(arrangement_.nodes.empty()
                      ? "Collectives will be slower, without " + transport_names(executor)
                      : "Collectives between nodes are planned without regard to the links",
                  error.what());
    return false;
  }
}

TopologyExchange::TopologyExchange(Process &process, gpuccl_communicator &communicator, int tag,
                                   Device &device, const Layout &layout, std::vector<int> mates,
                                   Arrangement arrangement)
    : process_(process), communicator_(communicator), tag_(tag),
      backend_(device.runtime().backend()), mates_(std::move(mates)),
      arrangement_(std::move(arrangement)),
      room_(cost::inbox_room(gpu_of(process.local, device).slab().lent_bytes())) {
  arrangement_.pretended = layout.nodes > 0;
  OwnGpu mine{};
  mine.name = name_of_gpu(device, layout, process.host);
  mine.failed = !attempt([&] { mine.wiring = process.topologies.wiring_of(device); });
  round_.emplace(process.host, communicator, tag, mine, mates_);
}

bool TopologyExchange::advance() {
  if (!own_ && round_->advance()) {
    search();
  }
  if (!own_ || !round_->advance()) {
    return false;
  }
  settle();
  return true;
}

void TopologyExchange::search() {
  const std::vector<OwnGpu> gpus = round_->records<OwnGpu>();
  const OwnGpu &own = gpus[std::ranges::find(mates_, communicator_.rank) - mates_.begin()];
  OwnNode mine{{}, own.name, mates_.size() > 1 ? room_ : SIZE_MAX, own.wiring.architecture, true};
  Arrangement node{{}, arrangement_.unreached, arrangement_.pretended};
  node.unreached.resize(gpus.size());
  std::vector<Wiring> wirings;
  for (const OwnGpu &gpu : gpus) {
    node.gpus.push_back(gpu.name);
    wirings.push_back(gpu.wiring);
  }
  own_.emplace();
  mine.failed =
      std::ranges::any_of(gpus, &OwnGpu::failed) || !attempt([&] {
        own_ = process_.topologies.plan_node(node, wirings, backend_, !arrangement_.nodes.empty());
        mine.summary = topo::summarise(*own_);
      });
  round_.emplace(process_.host, communicator_, tag_, mine);
}

void TopologyExchange::settle() {
  const std::vector<OwnNode> nodes = round_->records<OwnNode>();
  room_ = std::ranges::min(nodes, {}, &OwnNode::room).room;
  if (std::ranges::any_of(nodes, &OwnNode::failed)) {
    return;
  }
  std::vector<topo::Summary> summaries;
  for (const OwnNode &node : nodes) {
    summaries.push_back(node.summary);
    arrangement_.gpus.push_back(node.gpu);
  }
  result_ = process_.topologies.planner_for(topo::settle(*own_, summaries), arrangement_,
                                            communicator_.rank, nodes[0].architecture.data());
  // Small calls across nodes are tuned for their map.
  const bool across = !arrangement_.nodes.empty();
  const auto small =
      across ? process_.topologies.planner_for(arrangement_.nodes, communicator_.rank) : result_;
  process_.report.note_plan("machine " + result_->machine + " rings " +
                            std::to_string(result_->plan.rings.size()) + " ll128 " +
                            (result_->plan.abilities.whole_lines ? "1" : "0") + " nodes " +
                            std::to_string(result_->placement.nodes()) + " map " + small->machine);
}

} // namespace gpuccl
