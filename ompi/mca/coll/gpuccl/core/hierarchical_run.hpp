// A call across nodes whose ranks share GPUs, in three stages. Each is a call of its own, so the
// first and the last are `fused`, and only one process on a GPU launches kernels.
//
//     ranks on a GPU    0  1  2       3  4  5
//     collect            \ | /         \ | /       Reduce or Gatherv
//     cross                0 <---------> 3         the call itself, among the leaders
//     deliver            / | \         / | \       Scatterv
#pragma once

#include "core/gpu_groups.hpp"
#include "core/stage_run.hpp"

namespace gpuccl {

class HierarchicalRun {
public:
  /// Looks only at what MPI makes equal on all ranks.
  static bool fits(const GpuGroups &groups, const Collective &collective, bool large);

  /// If the call is `on_device`, all ranks have even, contiguous buffers there. `round` is as in
  /// its CallId.
  HierarchicalRun(GpuGroups &groups, const Call &call, uint32_t round, bool on_device);

  /// True once this rank has its result. Throws the communicator's failure.
  bool advance();
  /// The ranks of the whole that it waits for.
  std::vector<int> awaited();
  /// Grows while it gets on.
  [[nodiscard]] uint64_t activity() const {
    return static_cast<uint64_t>(stage_) + (run_ ? run_->activity() : 0);
  }
  /// Ends the stage that is under way. True once that has let go of its buffers.
  bool abandon(const Error &failure) { return !run_ || run_->abandon(failure); }
  [[nodiscard]] Path path() const { return path_; }

private:
  enum class Stage : uint8_t { collect, cross, deliver, done };

  void find_hub(bool on_device);
  void describe_collect();
  void describe_cross();
  void describe_deliver();
  /// The hub as a buffer with that many bytes for each rank on the GPU, or none.
  template <class Has>
  gpuccl_arguments hub_blocks(size_t bytes, size_t first, size_t step, Has has);
  [[nodiscard]] Part &part() const {
    return stage_ == Stage::cross ? *groups_.leaders : groups_.sharers;
  }
  [[nodiscard]] bool is_root(int member) const {
    return groups_.sharers.ranks[member] == whole_.call.root;
  }
  [[nodiscard]] bool takes_part() const;

  GpuGroups &groups_;
  const Call &call_;
  const Collective &whole_ = call_.collective;
  const gpuccl_kind kind_ = whole_.call.kind;
  const size_t block_bytes_ = whole_.signature().block_bytes;
  uint32_t round_;
  Stage stage_ = Stage::collect;
  /// Where the leader holds all blocks: its own buffer, or else `room_`.
  char *hub_ = nullptr;
  std::shared_ptr<PoolBlock> room_;
  std::vector<ptrdiff_t> counts_;
  std::vector<ptrdiff_t> displacements_;
  gpuccl_call stage_call_{};
  std::optional<StageRun> run_;
  /// The ranks of that stage are in different calls, which the whole will find and put in words.
  bool disagrees_ = false;
  Path path_;
};

} // namespace gpuccl
