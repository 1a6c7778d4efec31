#include "engine/survey.hpp"

#include "topo/agreement.hpp"

namespace gpuccl {

template <class Record, class Make> void Survey::post(Make make) {
  bool failed = false;
  try {
    const Record record = make();
    std::memcpy(node_.board->next_attachment(true), &record, sizeof record);
  } catch (const std::exception &error) {
    failed = true;
    cause_ = error.what();
  }
  node_.board->post(failed);
}

template <class Record> std::vector<Record> Survey::records() const {
  std::vector<Record> all(node_.ranks());
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    std::memcpy(&all[rank], node_.board->attachment(rank, true), sizeof(Record));
  }
  return all;
}

Survey::Survey(Node &node, Gpu &gpu, std::span<const PostedOffer> offers)
    : node_(node), backend_(offers.front().offer.backend) {
  arrangement_.pretended = node.settings.layout.nodes > 0;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    const Member &member = node.members[rank];
    arrangement_.gpus.push_back(arrangement_.pretended
                                    ? member.layout_gpu % node.settings.layout.gpus
                                    : offers[rank].offer.gpu);
    arrangement_.unreached.push_back(member.unreached);
  }
  post<Wiring>([&] { return node.process.atlas.wiring_of(gpu.device()); });
}

bool Survey::advance() {
  while (node_.board->everyone_posted()) {
    for (int rank = 0; rank < node_.ranks(); ++rank) {
      if (node_.board->ballot<bool>(rank)) {
        node_.lose(executor, rank == node_.rank, cause_);
        return true;
      }
    }
    if (!wirings_.empty()) {
      settle();
      return true;
    }
    wirings_ = records<Wiring>();
    post<topo::Summary>([&] {
      own_ = node_.process.atlas.planning_for(arrangement_, node_.rank, wirings_, backend_);
      return topo::summarise(own_->plan);
    });
  }
  return false;
}

void Survey::settle() {
  topo::Plan plan = topo::settle(own_->plan, records<topo::Summary>());
  node_.planning =
      plan == own_->plan
          ? own_
          : node_.process.atlas.make_planning(std::move(plan), arrangement_, node_.rank, wirings_);
  ++node_.changes;
  const topo::Plan &settled = node_.planning->plan;
  node_.process.report.note_plan("machine " + node_.planning->machine + " rings " +
                                 std::to_string(settled.rings.size()) + " ll128 " +
                                 (settled.abilities.whole_lines ? "1" : "0"));
}

} // namespace gpuccl
