// Has Open MPI do a call, in a form that it is known to do right.
//
// Its algorithms go wrong where ranks describe the same data with different datatypes, and in the
// corners of the `v`, `w`, neighbourhood and intercommunicator forms. So the stock component gets
// reductions, whose datatype is the same everywhere, and the other collectives that have clever
// algorithms as packed bytes. The rest go block by block over point-to-point, as they would in it.
#pragma once

#include "exec/ordered_reduction.hpp"
#include "exec/staging.hpp"
#include "plan/peer_blocks.hpp"

namespace gpuccl {

class StockRun {
public:
  /// The default stream's work must be done. If it `needs_order`, gpuccl reduces the operands.
  StockRun(const Collective &collective, Gpu *gpu, bool needs_order);

  /// The result, once there is one. Only a blocking call's stock component waits in here.
  std::optional<int> advance();
  [[nodiscard]] Path path() const;
  /// The ranks that it waits for, where it can tell.
  [[nodiscard]] std::vector<int> awaited() const;

  /// Whether gpuccl's own messages do it, and not the stock component, which never lets go.
  [[nodiscard]] bool can_be_abandoned() const {
    return form_ == Form::ordered || form_ == Form::messages;
  }
  /// Withdraws what it can. Open MPI may still have the run's memory, so that stays for good.
  friend void abandon(std::unique_ptr<StockRun> run);

private:
  enum class Form : uint8_t { reduction, ordered, bytes, messages };
  enum class Stage : uint8_t { copy_in, run, copy_out };

  static Form form_of(const Collective &collective, bool needs_order);
  void stage_bytes();
  gpuccl_arguments as_bytes(Side side);
  void stage_messages();
  void post_messages();
  std::optional<int> start();
  std::optional<int> poll();
  void copy_out();

  const Collective &collective_;
  const Form form_;
  Stage stage_ = Stage::copy_in;
  Staging staging_;
  gpuccl_call call_;
  /// Allgatherv's, in bytes.
  std::vector<int> counts_;
  std::vector<int> displacements_;
  std::array<std::vector<PeerBlock>, 2> peer_blocks_;
  Messages messages_;
  std::unique_ptr<OrderedReduction> ordered_;
  void *request_ = nullptr;
};

void abandon(std::unique_ptr<StockRun> run);

} // namespace gpuccl
