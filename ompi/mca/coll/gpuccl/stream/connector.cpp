#include "stream/connector.hpp"

namespace gpuccl::stream {

StreamContext::Target &Connector::need(StreamContext &context, int peer) {
  StreamContext::Target &target = context.target(peer);
  if (!target.settled) {
    new_targets_.emplace(&context, &target);
  }
  return target;
}

// All at once, as other ranks may come to them in another order.
void Connector::connect(std::string_view call) {
  throw_if_failed();
  for (const auto &next : new_targets_) {
    const auto settled = [&] {
      for (const auto &[context, target] : new_targets_) {
        context->connect(*target);
      }
      throw_if_failed();
      return next.second->settled.load();
    };
    Communicator &communicator = next.first->communicator;
    wait_for(communicator.process.host, communicator.mpi, call, settled,
             [&] { return next.first->awaited(*next.second); });
  }
}

void Connector::give_up(const Error &error) {
  for (const Request *request : requests_) {
    request->context->communicator.fail(error);
    request->context->status_page.check();
  }
  for (const auto &[context, target] : new_targets_) {
    context->connect(*target); // Withdraws its messages.
  }
}

void Connector::throw_if_failed() const {
  for (const Request *request : requests_) {
    if (const Error *failure = request->context->communicator.failure()) {
      throw Error(*failure);
    }
  }
}

} // namespace gpuccl::stream
