// Short data as LL lines, whose flags travel with it, so that it crosses with no fence.
#pragma once

#include "kernels/protocols/line_formats.hpp"
#include "kernels/protocols/unfenced.hpp"

namespace gpuccl::stream {

struct Lines {
  char *wire;
  uint32_t flag;

  GPUCCL_SHARED void write(unsigned seat, const Vector &data) const {
    const LineSeat lines = LlFormat::encode(seat, &data, flag);
    post_vector(wire + LineSeat::wire_offset(seat, 0), lines.lines[0]);
    post_vector(wire + LineSeat::wire_offset(seat, 1), lines.lines[1]);
  }
  [[nodiscard]] GPUCCL_SHARED LineSeat peek(unsigned seat) const {
    return {{peek_vector(wire + LineSeat::wire_offset(seat, 0)),
             peek_vector(wire + LineSeat::wire_offset(seat, 1))}};
  }
  /// Whether it has arrived.
  GPUCCL_SHARED bool take(const LineSeat &peeked, Vector &data) const {
    LlFormat::decode(0, peeked, &data);
    return LlFormat::arrived(0, peeked, flag);
  }
  GPUCCL_SHARED bool read(unsigned seat, Vector &data) const { return take(peek(seat), data); }
};

} // namespace gpuccl::stream
