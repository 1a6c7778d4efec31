// What a rank tells the others about its call. All choices follow from the offers, so that ranks
// never choose alone.
#pragma once

#include "connect/node.hpp"
#include "core/description.hpp"

namespace gpuccl {

enum class Residence : uint8_t {
  /// It has no bytes.
  empty,
  host,
  /// On the GPU, where only its owner reaches it.
  device,
  /// The same so far, but it may come to be exported.
  mappable,
  exported,
};

struct BufferDescriptor {
  /// Of the buffer's first address, from the exported allocation's.
  int64_t offset : 48;
  uint64_t slot : 11;
  Residence residence : 3;
  bool tabled : 1;
  bool must_pass : 1;

  [[nodiscard]] bool exported() const { return residence == Residence::exported; }
};

static_assert(ExportTable::program_slots <= 1 << 11);

/// After it come its tables, and then either its input or its Strides.
struct CallDescriptor {
  Signature signature;
  std::array<BufferDescriptor, 2> buffers;
  uint64_t gpu;
  /// Names the call among those that are pending.
  uint32_t key;
  uint32_t bytes_after;
  std::array<uint16_t, 2> blocks;
  /// Zero if the buffers are on the host.
  uint16_t generation;
  Backend backend : 2;
  bool in_place : 1;
  /// The kernels cannot work on these buffers.
  bool declines : 1;
  /// The input comes with the offer.
  bool attached : 1;
  bool another_follows : 1;
  /// In a vote's first offer: what follows is a long attachment.
  bool long_message : 1;
  bool blocking : 1;
  /// In a vote's first offer: all are as they were in the last vote of offers.
  bool as_before : 1;
  bool time_sliced : 1;
  /// For a stage: other stages' processes take turns on its GPU too, as pretended nodes do.
  bool has_rivals : 1;

  /// Equal in all that a plan depends on.
  [[nodiscard]] bool leads_the_same_way(const CallDescriptor &other) const {
    const auto alike = [](const BufferDescriptor &a, const BufferDescriptor &b) {
      return a.residence == b.residence && a.must_pass == b.must_pass && !a.tabled && !b.tabled;
    };
    return signature == other.signature && gpu == other.gpu && generation == other.generation &&
           backend == other.backend && blocks[0] == other.blocks[0] &&
           blocks[1] == other.blocks[1] && in_place == other.in_place &&
           declines == other.declines && attached == other.attached &&
           alike(buffers[send_side], other.buffers[send_side]) &&
           alike(buffers[recv_side], other.buffers[recv_side]);
  }
};

/// An offer on the control segment.
struct PostedDescriptor {
  CallDescriptor offer;
  char *after;

  [[nodiscard]] RankShape shapes() const;
  [[nodiscard]] char *input() const;
};

/// This rank's offer, and the exports that back it.
class OwnDescriptor {
public:
  /// With device buffers and no `gpu`, it declines.
  OwnDescriptor(const Collective &collective, Description &description, Node &node, uint32_t key,
                Gpu *gpu);
  OwnDescriptor(const OwnDescriptor &) = delete;
  OwnDescriptor &operator=(const OwnDescriptor &) = delete;
  ~OwnDescriptor() { let_go(); }

  /// Exports what it may by now, which depends on what the node has found out.
  const CallDescriptor &refresh();
  /// Gives back what it holds on the GPU. True if it can be posted again.
  bool let_go();
  [[nodiscard]] const CallDescriptor &offer() const { return offer_; }
  void write_after(char *to) const;

  [[nodiscard]] const Description &description() const { return description_; }
  [[nodiscard]] bool on_device(Side side) const {
    return offer_.buffers[side].residence >= Residence::device;
  }
  /// Null if the buffers are on the host, or if the offer declines.
  [[nodiscard]] Gpu *gpu() const { return gpu_; }

private:
  void place_tables();
  void export_buffer(Side side, Exports &exports);
  std::optional<ExportSlot> export_ordinary(Side side, Exports &exports) const;

  const Collective &collective_;
  Description &description_;
  Node &node_;
  CallDescriptor offer_{};
  Gpu *gpu_ = nullptr;
  bool holds_exports_ = false;
  std::vector<std::shared_ptr<const PoolBlock>> tables_;
};

} // namespace gpuccl
