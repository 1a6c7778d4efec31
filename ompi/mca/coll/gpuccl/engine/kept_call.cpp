#include "engine/kept_call.hpp"

namespace gpuccl {
namespace {

template <class T> void copy(const T *&array, std::vector<T> &own, int length) {
  if (array != nullptr) {
    own.assign(array, array + length);
    array = own.data();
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
  copy(arguments.wide_displacements, arrays.wide_displacements, blocks);
  copy(arguments.types, arrays.types, blocks);
  retained_.insert(retained_.end(), arrays.types.begin(), arrays.types.end());
  if (arguments.type != nullptr) {
    retained_.push_back(arguments.type);
  }
}

} // namespace gpuccl
