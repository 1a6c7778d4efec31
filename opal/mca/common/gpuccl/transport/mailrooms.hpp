// The executor's memory. An arena and a window both hold data that all kinds of call share, then a
// Mailroom, and then the lines of LL and LL128. Each of those two has lines of its own, so what
// lies where it looks for a flag has never been anything but a flag.
#pragma once

#include "transport/gpu.hpp"

namespace gpuccl {

/// Where inboxes are.
enum class Medium : uint8_t { arena, window };

/// Counted from the start of the data.
struct Extent {
  size_t offset;
  size_t bytes;
};

constexpr size_t data_bytes(Medium medium) {
  return medium == Medium::arena ? Gpu::arena_data_bytes : Peer::window_bytes;
}

inline Mailroom *mailroom_after(char *data, Medium medium) {
  return reinterpret_cast<Mailroom *>(data + data_bytes(medium));
}

/// For LL or LL128. A window has none for LL128, since PCIe may split a line.
Extent lines_of(Medium medium, Protocol protocol);

/// Moves the epoch on, if need be, so that the next `generations` differ in their low 32 bits from
/// each other and from zero. Those bits are LL's flag, and the others are the era.
void keep_within_era(uint64_t &epoch, uint32_t generations);

/// Returns this process's data, as its kernels reach it, with nothing after it from an era before
/// the epoch's. Needs the lease, and may wait for the default stream.
char *open_mailroom(Gpu &gpu, Medium medium);

} // namespace gpuccl
