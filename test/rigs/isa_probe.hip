// One kernel for each primitive, between the accesses that it must order. check_isa.py reads their
// instructions, and nothing runs them.
#include "kernels/block.hpp"
#include "kernels/protocols/watch.hpp"

using namespace gpuccl;

#define PROBE(name) extern "C" __global__ void probe_##name(uint64_t *flags, char *buffer)

namespace {

// Each thread has its own addresses, or the compiler would use scalar loads.
template <class T> __device__ T *own(T *base) { return base + vector_bytes * threadIdx.x; }
__device__ void write(char *buffer) { *own(buffer) = 1; }
__device__ void copy_byte(char *buffer) { own(buffer)[1] = *own(buffer); }

} // namespace

#pragma clang diagnostic ignored "-Wunused-parameter"

PROBE(release) {
  write(buffer);
  release(own(flags), 1);
}

PROBE(release_after_barrier) {
  GpuBlock::barrier();
  release(own(flags), 1);
}

PROBE(acquire) {
  acquire(own(flags));
  copy_byte(buffer);
}

PROBE(post) { post(own(flags), 1); }

PROBE(lines) { post_vector(own(buffer) + vector_bytes, peek_vector(own(buffer))); }

PROBE(claim) { *own(buffer) = static_cast<char>(stream::claim(own(flags))); }

PROBE(fence_lanes) {
  write(buffer);
  fence_lanes();
  post(own(flags), 1);
}

PROBE(fence_system) {
  write(buffer);
  stream::fence_system();
  post(own(flags), 1);
}

PROBE(add_to_tally) {
  write(buffer);
  own(buffer)[1] = static_cast<char>(add_to_tally(own(flags), 1));
}

PROBE(barrier) {
  write(buffer);
  GpuBlock::barrier();
  post(own(flags), 1);
}

PROBE(all) {
  write(buffer);
  post(own(flags), GpuBlock::all(threadIdx.x != 1));
}

PROBE(forget_peers_memory) {
  forget_peers_memory({reinterpret_cast<Tickets *>(flags), 0, false});
  copy_byte(buffer);
}

PROBE(payload) {
  const char *const from = own(reinterpret_cast<char *>(flags));
  char *const to = own(buffer);
  VectorAccess<uint32_t>::store(to, VectorAccess<uint32_t>::load(from));
  StreamingAccess::store(to + 64, StreamingAccess::load(from + 64));
  SlotAccess::store(to + 128, SlotAccess::load(from + 128));
}
