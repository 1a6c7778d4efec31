#include "connect/topology_exchange.hpp"

namespace gpuccl {

template <class Record, class Make> void TopologyExchange::post(Make make) {
  Attempt<Record> mine{};
  try {
    mine.record = make();
  } catch (const std::exception &error) {
    mine.failed = true;
    process_.warn("Collectives will be slower, without " + transport_names(executor), error.what());
  }
  round_.emplace(process_.host, communicator_, tag_, mine);
}

template <class Record> std::vector<Record> TopologyExchange::records() const {
  std::vector<Record> all;
  for (const auto &[record, failed] : round_->records<Attempt<Record>>()) {
    if (failed) {
      return {};
    }
    all.push_back(record);
  }
  return all;
}

TopologyExchange::TopologyExchange(Process &process, gpuccl_communicator &communicator, int tag,
                                   Device &device, Arrangement arrangement)
    : process_(process), communicator_(communicator), tag_(tag),
      backend_(device.runtime().backend()), arrangement_(std::move(arrangement)) {
  post<Wiring>([&] { return process.topologies.wiring_of(device); });
}

bool TopologyExchange::advance() {
  if (wirings_.empty() && round_->advance()) {
    wirings_ = records<Wiring>();
    if (wirings_.empty()) {
      return true;
    }
    post<topo::Summary>([&] {
      own_ = process_.topologies.planner_for(arrangement_, communicator_.rank, wirings_, backend_);
      return topo::summarise(own_->plan);
    });
  }
  if (wirings_.empty() || !round_->advance()) {
    return false;
  }
  if (const std::vector<topo::Summary> summaries = records<topo::Summary>(); !summaries.empty()) {
    settle(summaries);
  }
  return true;
}

void TopologyExchange::settle(std::span<const topo::Summary> summaries) {
  topo::Plan plan = topo::settle(own_->plan, summaries);
  result_ = plan == own_->plan ? own_
                               : process_.topologies.make_planner(std::move(plan), arrangement_,
                                                                  communicator_.rank, wirings_);
  process_.report.note_plan("machine " + result_->machine + " rings " +
                            std::to_string(result_->plan.rings.size()) + " ll128 " +
                            (result_->plan.abilities.whole_lines ? "1" : "0"));
}

} // namespace gpuccl
