#include "core/stage_run.hpp"

namespace gpuccl {

StageRun::StageRun(Part &part, const Call &whole, const gpuccl_call &stage, uint32_t round)
    : part_(part), call_(stage) {
  call_.form = whole.blocking() ? gpuccl_blocking : gpuccl_nonblocking;
  // It follows what the default stream had when the whole started, and nothing later.
  Starting starting{Locator(whole.collective.process.runtimes), whole.order, round};
  operation_.emplace(part.communicator, part.node_queue, call_).start(starting);
}

bool StageRun::advance() {
  try {
    if (Pass pass{.polled_network = true}; operation_ && operation_->advance(pass)) {
      path_ = operation_->path();
      operation_.reset();
    }
  } catch (const Error &error) {
    operation_.reset();
    const Error *const cause = part_.communicator.failure();
    throw cause != nullptr ? *cause : error;
  }
  return !operation_;
}

std::vector<int> StageRun::awaited() {
  std::vector<int> ranks =
      operation_ ? operation_->look_around().value_or(std::vector<int>()) : std::vector<int>();
  for (int &rank : ranks) {
    rank = part_.ranks[rank];
  }
  return ranks;
}

bool StageRun::abandon(const Error &failure) {
  try {
    if (operation_) {
      part_.communicator.fail(failure);
    }
    return advance();
  } catch (const Error &) {
    return true;
  }
}

} // namespace gpuccl
