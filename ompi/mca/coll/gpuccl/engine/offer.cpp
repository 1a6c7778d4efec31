#include "engine/offer.hpp"

#include "schedule/cost_model.hpp"

namespace gpuccl {

OwnOffer::OwnOffer(const Collective &collective, Reduction reduction, Node &node) : node_(node) {
  const std::array buffers{&collective.send, &collective.recv};
  const std::array locations{&collective.send_location, &collective.recv_location};
  offer_.signature = {collective.recv.block(0).bytes(), collective.call.kind, reduction.element,
                      reduction.op};
  offer_.in_place = collective.in_place;
  for (const Side side : {send_side, recv_side}) {
    const Buffer &buffer = *buffers[side];
    const Block block = buffer.block(0);
    buffers_[side] = {block.first(), buffer.blocks(), locations[side]->on_device()};
    offer_.buffers[side].placement = buffers_[side].on_device ? Placement::device : Placement::host;
    offer_.declines |=
        !block.contiguous() || block.bytes() != block_bytes() ||
        (buffer.blocks() > 1 && buffer.stride() != static_cast<ptrdiff_t>(block.bytes()));
  }
  if (offer_.declines) {
    return;
  }
  if (!collective.on_device()) {
    offer_.attached = !host_runs_kernels(node, collective.call.kind) &&
                      bytes(send_side) <= Board::attachment_capacity &&
                      cost::inline_pays(block_bytes() * node.ranks());
    return;
  }
  find_gpu(collective);
  // Nothing is exported before a probe has shown that the memory comes back.
  if (gpu_ != nullptr && node.ranks() > 1 && (node.transports & zero_copy) != 0 &&
      node.members[node.rank].probed == offer_.generation) {
    for (const Side side : {send_side, recv_side}) {
      export_buffer(side, *locations[side]);
    }
  }
}

OwnOffer::~OwnOffer() {
  for (const BufferOffer &buffer : offer_.buffers) {
    if (is_exported(buffer)) {
      gpu_->release_export(buffer.slot);
    }
  }
}

void OwnOffer::find_gpu(const Collective &collective) {
  constexpr const char *loss = "Some collectives on GPU buffers are staged through the host";
  const Location &send = collective.send_location;
  const Location &recv = collective.recv_location;
  offer_.declines = true;
  try {
    Gpu *gpu = node_.process.station.gpu_for(send.on_device() ? send : recv);
    if (gpu == nullptr || (recv.on_device() && !gpu->device().holds(recv))) {
      node_.process.warn(loss, "this process has buffers on more than one GPU or context");
      return;
    }
    gpu_ = gpu;
    offer_.gpu = gpu->device().facts().identity;
    offer_.generation = gpu->generation();
    offer_.backend = gpu->device().runtime().backend();
    offer_.declines = false;
  } catch (const DeviceError &error) {
    node_.process.warn(loss, error.what());
  }
}

void OwnOffer::export_buffer(Side side, const Location &location) {
  const char *first = buffers_[side].first;
  if (!location.on_device() || !location.covers(first, bytes(side))) {
    return;
  }
  const bool worth_one_call =
      cost::one_call_mapping_pays(location.bytes, bytes(side), gpu_->device().facts().time_sliced);
  try {
    if (const auto slot = gpu_->acquire_export(
            location, worth_one_call ? Exports::Term::kept_or_one_call : Exports::Term::kept)) {
      const bool one_call = node_.peer(node_.rank).page().exports.entries[*slot].for_one_call;
      BufferOffer &buffer = offer_.buffers[side];
      buffer.offset = first - location.base;
      buffer.slot = *slot;
      buffer.placement = one_call ? Placement::exported_for_one_call : Placement::exported;
    }
  } catch (const DeviceError &error) {
    node_.process.warn("Some buffers are copied on their way to peers", error.what());
  }
}

void OwnOffer::post() {
  if (offer_.attached) {
    std::memcpy(node_.board->next_attachment(bytes(send_side)), buffers_[send_side].first,
                bytes(send_side));
  }
  node_.board->post(offer_);
}

} // namespace gpuccl
