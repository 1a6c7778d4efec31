#include "connect/call_descriptor.hpp"

#include "plan/schedule/cost_model.hpp"

#include <algorithm>
#include <utility>

namespace gpuccl {
namespace {

size_t table_bytes(const CallDescriptor &offer, Side side) {
  return offer.buffers[side].tabled ? offer.blocks[side] * sizeof(BlockEntry) : 0;
}

char *append(char *to, const void *from, size_t bytes) {
  return bytes > 0 ? static_cast<char *>(std::memcpy(to, from, bytes)) + bytes : to;
}

} // namespace

char *PostedDescriptor::input() const {
  return after + table_bytes(offer, send_side) + table_bytes(offer, recv_side);
}

RankShape PostedDescriptor::shapes() const {
  RankShape shapes;
  for (const Side side : {send_side, recv_side}) {
    const char *table = after + (side == recv_side ? table_bytes(offer, send_side) : 0);
    shapes[side] = {offer.blocks[side], offer.signature.block_bytes,
                    offer.buffers[side].tabled ? reinterpret_cast<const BlockEntry *>(table)
                                               : nullptr,
                    reinterpret_cast<const Strides *>(input())};
  }
  return shapes;
}

OwnDescriptor::OwnDescriptor(const Collective &collective, Description &description, Node &node,
                             uint32_t key, Gpu *gpu)
    : collective_(collective), description_(description), node_(node) {
  offer_.signature = description.signature;
  offer_.key = key;
  offer_.in_place = collective.in_place;
  offer_.blocking = collective.call.form == gpuccl_blocking;
  // Schedules need a device. Where the CPU is it, host buffers are device memory that has no
  // export.
  if (!collective.on_device() && node.wants_schedules(collective.call.kind)) {
    gpu = node.process.cpu_as_gpu();
  }
  const bool adopts_host = gpu != nullptr && !collective.on_device();
  size_t after = 0;
  bool in_pieces = false;
  for (const Side side : {send_side, recv_side}) {
    const OwnBuffer &buffer = description.buffers[side];
    BufferDescriptor &offered = offer_.buffers[side];
    offered.residence = buffer.bytes == 0                                      ? Residence::empty
                        : collective.location(side).on_device() || adopts_host ? Residence::device
                                                                               : Residence::host;
    offered.tabled = !buffer.table.empty();
    offered.must_pass = buffer.must_pass;
    offer_.blocks[side] = static_cast<uint16_t>(buffer.blocks);
    after += buffer.table.size() * sizeof(BlockEntry);
    in_pieces |= buffer.in_pieces;
    offer_.declines |= buffer.blocks > max_blocks || collective.location(side).mixed;
  }
  const size_t input = description.buffers[send_side].bytes;
  const bool on_host = !on_device(send_side) && !on_device(recv_side);
  offer_.attached = on_host && !in_pieces && !node.runs_host_in_kernels(collective.call.kind) &&
                    after + input <= ControlSegment::attachment_capacity &&
                    cost::inline_pays(collective.call.kind, collective.facts, node.ranks(), input,
                                      description.buffers[recv_side].bytes);
  after +=
      offer_.attached ? round_up<size_t>(input, 8) : description.strides.size() * sizeof(Strides);
  offer_.declines |= after > ControlSegment::attachment_capacity;
  offer_.declines |= !on_host && gpu == nullptr;
  if (!on_host && !offer_.declines) {
    gpu_ = gpu;
    offer_.gpu = gpu->device().facts().identity;
    offer_.generation = gpu->generation();
    offer_.backend = gpu->device().runtime().backend();
    offer_.time_sliced = gpu->device().facts().time_sliced;
    offer_.has_rivals =
        offer_.time_sliced && collective.communicator.whole != nullptr &&
        collective.host.local_size > node.ranks() * gpu->device().runtime().device_count();
    place_tables();
  }
  offer_.attached &= !offer_.declines;
  offer_.bytes_after = offer_.declines ? 0 : static_cast<uint32_t>(after);
}

bool OwnDescriptor::let_go() {
  if (std::exchange(holds_exports_, false)) {
    gpu_->with_exports([&](Exports &exports) {
      for (const BufferDescriptor &buffer : offer_.buffers) {
        if (buffer.exported()) {
          exports.release(buffer.slot);
        }
      }
    });
  }
  return tables_.empty() && !offer_.declines;
}

void OwnDescriptor::place_tables() {
  try {
    tables_ = description_.place_tables(*gpu_);
  } catch (const DeviceError &error) {
    node_.process.warn(staging_loss, error.what());
    offer_.declines = true;
  }
}

const CallDescriptor &OwnDescriptor::refresh() {
  // Nothing is exported before a probe has shown that the memory comes back.
  if (!holds_exports_ && gpu_ != nullptr) {
    holds_exports_ = node_.ranks() > 1 && (node_.transports & zero_copy) != 0 &&
                     node_.members[node_.rank].probed == offer_.generation;
    for (const Side side : {send_side, recv_side}) {
      if (holds_exports_ && node_.settings.zero_copy == ZeroCopy::anywhere_at_once &&
          on_device(side)) {
        gpu_->await_unmapping(collective_.location(side));
      }
    }
    gpu_->with_exports([&](Exports &exports) {
      export_buffer(send_side, exports);
      export_buffer(recv_side, exports);
    });
  }
  return offer_;
}

void OwnDescriptor::export_buffer(Side side, Exports &exports) {
  const OwnBuffer &own = description_.buffers[side];
  const Location &place = collective_.location(side);
  BufferDescriptor &buffer = offer_.buffers[side];
  if (!on_device(side)) {
    return;
  }
  buffer.residence = Residence::device;
  // From MPI_BOTTOM, the first address may be further off than an offer can say.
  const ptrdiff_t offset = own.first - place.base;
  if (!holds_exports_ || own.must_pass || !place.covers(own.low, own.high - own.low) ||
      std::abs(offset) >= ptrdiff_t{1} << 47) {
    return;
  }
  const bool maps_ordinary = node_.on_one_gpu || node_.settings.zero_copy >= ZeroCopy::anywhere ||
                             collective_.call.form == gpuccl_persistent;
  std::optional<ExportSlot> slot =
      exports.acquire_again(place, maps_ordinary ? Exports::Term::kept : Exports::Term::registered);
  if (!slot && maps_ordinary && gpu_->device().exportable(place)) {
    buffer.residence = Residence::mappable;
    slot = export_ordinary(side, exports);
  }
  if (slot) {
    buffer.offset = offset;
    buffer.slot = *slot;
    buffer.residence = Residence::exported;
  }
}

std::optional<ExportSlot> OwnDescriptor::export_ordinary(Side side, Exports &exports) const {
  const Location &place = collective_.location(side);
  // An allocation that has both buffers has come only once.
  if (side == recv_side && offer_.buffers[send_side].residence == Residence::mappable &&
      place.same_allocation(collective_.send_location)) {
    return {};
  }
  const double saved_us = cost::saved_by_mapping_us(description_.buffers[side].bytes,
                                                    offer_.time_sliced && node_.on_one_gpu);
  return node_.process.export_ordinary(exports, place, node_.settings.zero_copy,
                                       collective_.call.form == gpuccl_persistent, saved_us);
}

void OwnDescriptor::write_after(char *to) const {
  if (offer_.bytes_after == 0) {
    return;
  }
  for (const OwnBuffer &buffer : description_.buffers) {
    to = append(to, buffer.table.data(), buffer.table.size() * sizeof(BlockEntry));
  }
  const OwnBuffer &send = description_.buffers[send_side];
  // The last element's padding need not be the program's memory.
  const size_t padding =
      description_.facts.has_holes ? description_.facts.element_bytes / 2 - sizeof(int32_t) : 0;
  if (!offer_.attached) {
    append(to, description_.strides.data(), description_.strides.size() * sizeof(Strides));
  } else if (send.table.empty() || !description_.reduction.copies()) {
    append(to, send.low, send.bytes - std::min(padding, send.bytes));
  } else {
    for (const BlockEntry &block : send.table) {
      to = append(to, send.first + block.offset, block.bytes);
    }
  }
}

} // namespace gpuccl
