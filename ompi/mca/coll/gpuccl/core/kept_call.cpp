#include "core/kept_call.hpp"

#include <cstring>

namespace gpuccl {
namespace {

/// The copy is as wide as they were, since the stock component may take no other.
void copy(gpuccl_numbers &numbers, std::vector<ptrdiff_t> &own, int length) {
  if (numbers.values != nullptr) {
    own.resize(length);
    numbers.values = std::memcpy(own.data(), numbers.values,
                                 length * (numbers.wide ? sizeof(ptrdiff_t) : sizeof(int)));
  }
}

} // namespace

KeptCall::KeptCall(const gpuccl_host &host, gpuccl_communicator &communicator,
                   const gpuccl_call &call)
    : host_(host), call_(call) {
  const Outline outline(host, communicator, call);
  keep(call_.send, send_,
       outline.in_place && !outline.scatters_reduction() ? 0 : outline.send.blocks());
  keep(call_.recv, recv_, outline.recv.blocks());
  if (call.op != nullptr) {
    retained_.insert(retained_.end(), {call.op, call.recv.type});
  }
  for (void *object : retained_) {
    host.retain(object);
  }
}

KeptCall::~KeptCall() {
  for (void *object : retained_) {
    host_.release(object);
  }
}

void KeptCall::keep(gpuccl_arguments &arguments, Arrays &arrays, int blocks) {
  if (blocks == 0) {
    return;
  }
  copy(arguments.counts, arrays.counts, blocks);
  copy(arguments.displacements, arrays.displacements, blocks);
  if (arguments.types != nullptr) {
    arrays.types.assign(arguments.types, arguments.types + blocks);
    arguments.types = arrays.types.data();
  }
  retained_.insert(retained_.end(), arrays.types.begin(), arrays.types.end());
  if (arguments.type != nullptr) {
    retained_.push_back(arguments.type);
  }
}

} // namespace gpuccl
