// One stage of a plain call across nodes: a call of its own on a part of the communicator.
#pragma once

#include "core/operation.hpp"
#include "core/part.hpp"

namespace gpuccl {

class StageRun {
public:
  /// The stage's arrays must outlive it. `round` is as in the CallId of the whole.
  StageRun(Part &part, const Call &whole, const gpuccl_call &stage, uint32_t round);
  StageRun(const StageRun &) = delete;
  StageRun &operator=(const StageRun &) = delete;

  /// True once it is over. It throws the part's failure, or else what its ranks disagree on.
  bool advance();
  /// The ranks of the whole that it waits for.
  std::vector<int> awaited();
  /// Grows while it gets on.
  [[nodiscard]] uint64_t activity() const { return operation_ ? operation_->activity() : 0; }
  /// True once it has let go of its buffers.
  bool abandon(const Error &failure);
  /// Once it is over.
  [[nodiscard]] const Path &path() const { return path_; }

private:
  Part &part_;
  gpuccl_call call_;
  std::optional<Operation> operation_;
  Path path_;
};

} // namespace gpuccl
