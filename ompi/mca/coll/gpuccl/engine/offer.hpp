// What a rank tells the others about its call. All choices follow from the offers, so that ranks
// never choose alone.
#pragma once

#include "engine/collective.hpp"
#include "engine/node.hpp"

namespace gpuccl {

enum class Placement : uint8_t {
  host,
  /// On the GPU, where only its owner reaches it.
  device,
  exported,
  exported_for_one_call,
};

struct BufferOffer {
  /// Of the first block in the exported allocation.
  uint64_t offset : 48;
  uint64_t slot : 14;
  Placement placement : 2;
};

enum Side : uint8_t { send_side, recv_side };

struct Offer {
  /// MPI makes these equal on all ranks.
  struct Signature {
    uint64_t block_bytes : 48;
    uint64_t kind : 6;
    uint64_t element : 6;
    uint64_t op : 4;

    bool operator==(const Signature &) const = default;
  };

  Signature signature;
  std::array<BufferOffer, 2> buffers;
  uint64_t gpu;
  /// Zero if the buffers are on the host.
  uint16_t generation;
  Backend backend;
  bool in_place;
  /// The kernels cannot work on these buffers.
  bool declines;
  /// The input comes with the offer.
  bool attached;
};

/// One of this rank's buffers, with blocks that are contiguous and evenly spaced.
struct OwnBuffer {
  char *first;
  int blocks;
  bool on_device;
};

/// This rank's offer, and the exports that back it.
class OwnOffer {
public:
  OwnOffer(const Collective &collective, Reduction reduction, Node &node);
  OwnOffer(const OwnOffer &) = delete;
  OwnOffer &operator=(const OwnOffer &) = delete;
  ~OwnOffer();

  void post();

  [[nodiscard]] const OwnBuffer &buffer(Side side) const { return buffers_[side]; }
  [[nodiscard]] size_t block_bytes() const { return offer_.signature.block_bytes; }
  [[nodiscard]] size_t bytes(Side side) const { return block_bytes() * buffers_[side].blocks; }
  /// Null if the buffers are on the host, or if the offer declines.
  [[nodiscard]] Gpu *gpu() const { return gpu_; }

private:
  void find_gpu(const Collective &collective);
  void export_buffer(Side side, const Location &location);

  Node &node_;
  Offer offer_{};
  std::array<OwnBuffer, 2> buffers_{};
  Gpu *gpu_ = nullptr;
};

inline bool is_exported(const BufferOffer &buffer) {
  return buffer.placement >= Placement::exported;
}

/// Whether host buffers go through the kernels, and not inline or to the stock component.
inline bool host_runs_kernels(const Node &node, unsigned kind) {
  return node.settings.cpu_device || node.settings.algorithms[kind] != Algorithm::automatic;
}

} // namespace gpuccl
