// Gives a communicator on one node its plan, in two rounds. The ranks tell each other how their
// GPUs are wired, each searches for channels, and all settle on one result.
#pragma once

#include "connect/all_gather.hpp"
#include "core/process.hpp"
#include "topo/agreement.hpp"

namespace gpuccl {

class TopologyExchange {
public:
  TopologyExchange(Process &process, gpuccl_communicator &communicator, int tag, Device &device,
                   Arrangement arrangement);

  /// True once all ranks have a result, or none has.
  bool advance();
  Messages &messages() { return round_->messages(); }
  /// Null if some rank could not make out the machine.
  [[nodiscard]] const std::shared_ptr<Planner> &result() const { return result_; }

private:
  template <class Record> struct Attempt {
    Record record;
    bool failed;
  };

  template <class Record, class Make> void post(Make make);
  /// Empty if any rank has failed.
  template <class Record> [[nodiscard]] std::vector<Record> records() const;
  void settle(std::span<const topo::Summary> summaries);

  Process &process_;
  gpuccl_communicator &communicator_;
  int tag_;
  Backend backend_;
  Arrangement arrangement_;
  std::optional<AllGather> round_;
  std::vector<Wiring> wirings_;
  std::shared_ptr<Planner> own_;
  std::shared_ptr<Planner> result_;
};

} // namespace gpuccl
