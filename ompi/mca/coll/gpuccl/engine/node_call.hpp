// One collective within a node: offer, choose, bind, confirm, run. Whatever goes wrong before data
// moves, all ranks hear of it in a vote and start again with one transport fewer.
#pragma once

#include "engine/pipeline.hpp"
#include "engine/probe.hpp"
#include "engine/relay_run.hpp"

namespace gpuccl {

class NodeCall {
public:
  NodeCall(Node &node, const Collective &collective, Reduction reduction);

  /// True when over. Never waits. Throws on all ranks if it throws on one.
  bool advance();
  /// Nothing if the ranks have agreed to hand the call to the stock component.
  [[nodiscard]] std::optional<Path> path() const;

private:
  enum class Stage : uint8_t { offer, choose, probe, order, bind, confirm, run, over };

  /// Each returns the next stage, or its own while it has to wait.
  Stage step();
  Stage offer();
  Stage choose();
  Stage post_confirmation();
  Stage confirm();
  Stage start();
  /// False while the default stream still has work from before the call.
  bool announce_order();
  [[nodiscard]] bool may_run_unconfirmed() const;
  void deliver_from_board();
  void list_transfers(bool in_place);
  [[nodiscard]] std::span<const Offer> offers() const {
    return std::span(offers_).first(node_.ranks());
  }

  Node &node_;
  const Collective &collective_;
  Reduction reduction_;
  Stage stage_ = Stage::offer;
  uint64_t offer_vote_ = 0;
  uint64_t ordered_vote_ = 0;
  bool marked_ = false;
  std::unique_ptr<StreamMark> mark_;
  std::array<Offer, max_node_ranks> offers_;
  Route route_;
  std::optional<OwnOffer> own_;
  std::optional<Probe> probe_;
  std::optional<Binding> binding_;
  std::optional<Pipeline> pipeline_;
  std::optional<RelayRun> relay_;
};

} // namespace gpuccl
