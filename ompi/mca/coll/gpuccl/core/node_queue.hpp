// Takes a communicator's plain calls through its node: offer, choose, bind, confirm, run. Whatever
// goes wrong before data moves, all ranks hear of it in a vote and start again with one transport
// fewer. Nothing waits or throws, and any thread may call.
#pragma once

#include "connect/agenda.hpp"
#include "connect/probe.hpp"
#include "core/communicator.hpp"
#include "exec/all_pairs_run.hpp"
#include "exec/pipeline.hpp"

namespace gpuccl {

class NodeQueue {
public:
  explicit NodeQueue(Communicator &communicator) : communicator_(communicator) {}
  NodeQueue(const NodeQueue &) = delete;
  NodeQueue &operator=(const NodeQueue &) = delete;

  /// The call must stay where it is until it has an outcome.
  void add(Call &call);
  /// Without `uses_mpi`, it stops at what needs Open MPI, and returns false then.
  bool advance(bool uses_mpi = true);
  /// Whether only a vote stands between its calls and their launch.
  bool is_voting();

  /// For a call that has waited long: the ranks that it waits for. Fails if one is dead.
  std::vector<int> look_around(const Call &call);

private:
  enum class Stage : uint8_t { set_up, offer, choose, probe, connect, order, confirm, run };

  /// Each returns the next stage, or its own while it has to wait.
  Stage step();
  Stage set_up();
  Stage offer();
  Stage choose();
  Stage repeat();
  Stage bind();
  Stage start_all_pairs();
  Stage confirm();
  Stage start();
  Stage finish_batch(Call::Outcome outcome);

  /// Settles the call, or puts it into the batch, or leaves it for a later vote.
  void consider(Agreed &agreed);
  void deliver_inline(const Agreed &agreed) const;
  /// False while the default stream still has work from before the calls.
  bool announce_order();
  [[nodiscard]] bool may_run_unconfirmed() const;
  [[nodiscard]] bool exposed() const { return (exposed_ranks_ >> node_.rank & 1) != 0; }
  bool advance_run();
  [[nodiscard]] Queue queue() const { return batch_.front()->call->queue; }
  void end_calls();
  Stage drop_batch();

  Communicator &communicator_;
  Node &node_ = communicator_.node;
  std::mutex mutex_;

  Stage stage_ = Stage::set_up;
  Agenda agenda_{node_};
  std::vector<Agreed *> batch_;
  uint64_t offer_vote_ = 0;
  uint64_t ordered_vote_ = 0;
  /// Of the current batch, or else of the last, which the next is likely to resemble.
  uint64_t exposed_ranks_ = 0;
  /// This rank is the batch's only server, and all buffers are mapped.
  bool alone_ = false;
  /// Of the call that asked for the connections.
  Gpu *connecting_ = nullptr;
  std::unique_ptr<Probe> probe_;

  Replay replay_;
  std::optional<Binding> binding_;
  std::optional<Pipeline> pipeline_;
  std::optional<AllPairsRun> all_pairs_;
  ScheduleRun *schedule_run_ = nullptr;
};

} // namespace gpuccl
