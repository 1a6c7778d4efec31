// Copies between blocks, whatever their memory and datatypes, and their bytes in a row. Copies that
// come before one launch() share it.
#pragma once

#include "core/buffer.hpp"
#include "core/process.hpp"
#include "exec/launcher.hpp"

namespace gpuccl {

/// How many other blocks wait to be copied. For a short one, a copy engine is 2 to 4 µs quicker
/// than a kernel if there is none, and one launch for all is quicker if there are many.
enum class Company : uint8_t { none, few, many };

/// A block, and how it is reached.
struct PlacedBlock {
  Block block;
  /// Its first byte, for the kernels that run where it is.
  Spot spot;
  bool on_device = false;
  /// One kernel cannot do it, so it can only be copied from its start.
  bool by_pieces = false;
  Company company = Company::few;
};

struct PackedBytes {
  enum class Memory : uint8_t { pageable, pinned, device };

  char *data;
  size_t bytes;
  Memory memory;

  [[nodiscard]] PackedBytes part(size_t offset, size_t length) const {
    return {data + offset, length, memory};
  }
};

class BlockPacker {
public:
  enum class Way : uint8_t { pack, unpack };

  /// `gpu` is null if the process's GPU does not hold the blocks. The elements are those of that
  /// reduction, if any.
  BlockPacker(Process &process, Gpu *gpu, Queue queue, Reduction reduction = {});

  /// Null unless its kernels work.
  [[nodiscard]] Gpu *gpu() const { return gpu_; }
  /// With other processes on the GPU. A kernel then costs a switch, which a copy engine does not.
  [[nodiscard]] bool takes_turns() const { return takes_turns_; }
  [[nodiscard]] Queue queue() const { return queue_; }

  /// From that byte of the block on. Follow with launch().
  void move(Way way, const PlacedBlock &placed, size_t offset, const PackedBytes &packed);
  /// Between memory that the GPU's kernels reach.
  void copy_on_device(const Spot &from, const Spot &to, size_t bytes) {
    launcher(true).copy(from, to, bytes);
  }
  /// Returns the ticket of all copies so far.
  uint64_t launch();
  /// After a launch has failed.
  void forget_copies() { launchers_ = {}; }
  bool finished(uint64_t ticket);
  [[nodiscard]] bool at_rest() const { return gpu_ == nullptr || gpu_->self().finished(ticket_); }

protected:
  void do_without_gpu(const DeviceError &cause);

private:
  Launcher &launcher(bool on_device);
  void move_on_host(Way way, const PlacedBlock &placed, size_t offset, const PackedBytes &packed);
  void move_on_device(Way way, const PlacedBlock &placed, size_t offset, const PackedBytes &packed);
  void bounce(Way way, const PlacedBlock &placed, size_t offset, const PackedBytes &packed);
  void move_by_pieces(Way way, const PlacedBlock &placed, const PackedBytes &packed);

  Process &process_;
  Gpu *gpu_;
  Queue queue_;
  /// A reduction's elements keep their holes.
  bool keeps_holes_;
  /// A reduction of one source is a copy that leaves those holes alone.
  Reduction copier_;
  bool takes_turns_ = false;
  bool engine_is_copying_ = false;
  /// For the CPU and for the GPU. They are large, and most calls need neither.
  std::array<std::unique_ptr<Launcher>, 2> launchers_;
  uint64_t ticket_ = 0;
  TicketWatch watch_;
};

} // namespace gpuccl
