// One thread's share of a copy or a swap, for any size and alignment.
#pragma once

#include "kernels/access.hpp"

namespace gpuccl {

/// The bytes of a move that a group of threads works on, and this thread's place in the group.
struct Share {
  uint64_t begin;
  unsigned bytes;
  unsigned thread;
  unsigned threads;
};

/// A move's bytes as a body of whole units, between two edges that go element by element.
struct Cut {
  unsigned head;
  unsigned tail;
  uint64_t body;

  /// `margin` keeps the body that far from both ends.
  GPUCCL_SHARED static Cut aligning(const void *address, uint64_t bytes, unsigned unit,
                                    unsigned margin = 0) {
    const unsigned head = (unit - misalignment(address, unit)) % unit + margin;
    if (bytes < head + unit + margin) {
      return {0, static_cast<unsigned>(bytes), 0};
    }
    const uint64_t body = (bytes - head - margin) & ~uint64_t{unit - 1};
    return {head, static_cast<unsigned>(bytes - head - body), body};
  }
  [[nodiscard]] GPUCCL_SHARED Share body_of(Share share) const {
    const uint64_t left = body - smaller(share.begin, body);
    return {head + share.begin, static_cast<unsigned>(smaller<uint64_t>(share.bytes, left)),
            share.thread, share.threads};
  }
  /// Gives the edges to the first share: calls `visit` with the offset of each of their elements.
  template <class Visitor>
  GPUCCL_SHARED void edges(unsigned element, Share share, Visitor visit) const {
    const unsigned edge_bytes = share.begin == 0 ? head + tail : 0;
    GPUCCL_ROLLED
    for (unsigned at = share.thread * element; at < edge_bytes; at += share.threads * element) {
      visit(at < head ? at : at + body);
    }
  }
};

/// Copies `Pairs` sources to as many targets, and loads from all before it stores to any.
template <class Access, unsigned Pairs, unsigned Depth>
GPUCCL_SHARED void copy_units(const char *const (&from)[Pairs], char *const (&to)[Pairs],
                              Share share) {
  const unsigned step = share.threads * Access::bytes;
  GPUCCL_ROLLED
  for (unsigned at = share.thread * Access::bytes; at < share.bytes; at += step * Depth) {
    Loaded<Access> values[Pairs * Depth] = {};
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Pairs * Depth; ++i) {
      const unsigned offset = at + i / Pairs * step;
      if (offset < share.bytes) {
        values[i] = Access::load(from[i % Pairs] + share.begin + offset);
      }
    }
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Pairs * Depth; ++i) {
      const unsigned offset = at + i / Pairs * step;
      if (offset < share.bytes) {
        Access::store(to[i % Pairs] + share.begin + offset, values[i]);
      }
    }
  }
}

using ByteAccess = ElementAccess<uint8_t, uint32_t>;

template <unsigned Depth = vectors_in_flight>
GPUCCL_SHARED void copy(const char *from, char *to, uint64_t bytes, Share share) {
  const bool shifted = misalignment(from) != misalignment(to);
  const Cut cut = Cut::aligning(to, bytes, vector_bytes, shifted ? vector_bytes : 0);
  if (shifted) {
    copy_units<ShiftedAccess<uint32_t>, 1, Depth>({from}, {to}, cut.body_of(share));
  } else {
    copy_units<VectorAccess<uint32_t>, 1, Depth>({from}, {to}, cut.body_of(share));
  }
  cut.edges(1, share, [&](uint64_t at) { to[at] = from[at]; });
}

/// Two copies at once. Either target may be the other copy's source.
GPUCCL_SHARED void swap(const char *const (&from)[2], char *const (&to)[2], uint64_t bytes,
                        Share share) {
  const unsigned first = misalignment(to[0]);
  const unsigned differences = (first ^ misalignment(to[1])) | (first ^ misalignment(from[0])) |
                               (first ^ misalignment(from[1]));
  const unsigned unit = differences == 0 ? vector_bytes : differences % 4 == 0 ? 4 : 1;
  const Cut cut = Cut::aligning(to[0], bytes, unit);
  if (unit == vector_bytes) {
    copy_units<VectorAccess<uint32_t>, 2, 2>(from, to, cut.body_of(share));
  } else if (unit == 4) {
    copy_units<ElementAccess<uint32_t, uint32_t>, 2, 4>(from, to, cut.body_of(share));
  } else {
    copy_units<ByteAccess, 2, 4>(from, to, cut.body_of(share));
  }
  cut.edges(1, share, [&](uint64_t at) { copy_units<ByteAccess, 2, 1>(from, to, {at, 1, 0, 1}); });
}

} // namespace gpuccl
