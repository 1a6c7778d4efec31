#include "exec/staging.hpp"

namespace gpuccl {

Packer &Staging::packer() {
  return packer_
             ? *packer_
             : packer_.emplace(collective_, description_.emplace(collective_), gpu_, Queue::aside);
}

void Staging::allocate(Side side) {
  const BufferShape shape = packer().shape(side);
  Room &room = rooms_[side];
  room.starts.assign(1, 0);
  for (int index = 0; index < shape.blocks; ++index) {
    room.starts.push_back(room.starts.back() + shape.bytes_of(index));
  }
  room.packed = packer().take(room.starts.back());
}

net::Span Staging::block(Side side, int index) const {
  const Room &room = rooms_[side];
  return room.packed.part(room.starts[index], room.starts[index + 1] - room.starts[index]);
}

char *Staging::stage_operand(Side side) {
  allocate(side);
  for (int index = 0; is_read(side) && index < buffer(side).blocks(); ++index) {
    copy_in(side, index, block(side, index));
  }
  Room &room = rooms_[side];
  const gpuccl_type type = buffer(side).block(0).type;
  if (collective_.reduction || is_dense(type)) {
    return room.packed.data;
  }
  room.elements = {type, room.packed.bytes / type.size};
  return room.elements.origin();
}

gpuccl_call Staging::stage_reduction() {
  gpuccl_call call = collective_.call;
  if (collective_.send_location.on_device()) {
    (collective_.in_place ? call.recv : call.send).base = stage_operand(send_side);
  }
  if (collective_.recv_location.on_device() && !collective_.in_place) {
    call.recv.base = stage_operand(recv_side);
  }
  return call;
}

void Staging::lay_out_operands() {
  for (const Side side : {send_side, recv_side}) {
    if (const Room &room = rooms_[side]; room.elements && is_read(side)) {
      const Block first = buffer(side).block(0);
      collective_.host.unpack(room.elements.origin(), room.packed.bytes / first.type.size,
                              first.handle, room.packed.data, room.packed.bytes);
    }
  }
}

void Staging::return_result() {
  if (!collective_.recv_location.on_device()) {
    return;
  }
  const Room &room = rooms_[collective_.in_place ? send_side : recv_side];
  const net::Span result = room.packed.part(0, packer().shape(recv_side).bytes_of(0));
  if (const Block given = collective_.recv.block(0); room.elements) {
    collective_.host.pack(room.elements.origin(), given.count, given.handle, result.data,
                          result.bytes);
  }
  copy_out(0, result);
}

} // namespace gpuccl
