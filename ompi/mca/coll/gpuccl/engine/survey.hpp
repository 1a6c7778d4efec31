// Gives a communicator its plan, in two votes. The ranks tell each other how their GPUs are wired,
// each searches for channels, and all settle on one result.
#pragma once

#include "engine/offer.hpp"

namespace gpuccl {

class Survey {
public:
  /// Every rank has device buffers in the call that these offer.
  Survey(Node &node, Gpu &gpu, std::span<const PostedOffer> offers);

  /// True once the node has a plan on all ranks, or has lost the executor on all.
  bool advance();

private:
  template <class Record, class Make> void post(Make make);
  template <class Record> [[nodiscard]] std::vector<Record> records() const;
  void settle();

  Node &node_;
  Backend backend_;
  Arrangement arrangement_;
  std::vector<Wiring> wirings_;
  std::shared_ptr<Planning> own_;
  std::string cause_;
};

} // namespace gpuccl
