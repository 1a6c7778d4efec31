// A reduction on host buffers that the stock component would get wrong: an average, a sum that must
// round only once, or one that must be reproducible. Each rank gathers all operands of one slice,
// reduces them in rank order as the kernels do, and hands out the result.
#pragma once

#include "connect/messages.hpp"
#include "core/collective.hpp"
#include "core/element_buffer.hpp"

namespace gpuccl {

class OrderedReduction {
public:
  /// `call` is the collective's, on host memory.
  OrderedReduction(const Collective &collective, const gpuccl_call &call);

  /// True once it is over.
  bool advance();
  Messages &messages() { return messages_; }

private:
  /// In elements of the input.
  struct Slice {
    size_t first;
    size_t count;
  };

  void cut_slices();
  void gather();
  void reduce();
  void hand_out();
  [[nodiscard]] char *element(void *base, size_t index) const {
    return static_cast<char *>(base) + static_cast<ptrdiff_t>(index) * type_.extent;
  }
  [[nodiscard]] char *slot(int rank) const { return element(slots_.origin(), rank * own_.count); }
  /// The last rank whose operand counts in the result of `rank`, or -1 if that gets none.
  [[nodiscard]] int last_operand_for(int rank) const;

  const Collective &collective_;
  const gpuccl_call &call_;
  const gpuccl_communicator &communicator_;
  gpuccl_type type_{};
  int peers_;
  /// What each peer reduces.
  std::vector<Slice> slices_;
  Slice own_{};
  ElementBuffer slots_;
  Messages messages_;
  bool reduced_ = false;
};

} // namespace gpuccl
