// The copy engine, as a stream that no kernel is in.
#pragma once

#include "device/hip/own_stream.hpp"

namespace gpuccl::hip {

/// Needs a Scope.
inline void enqueue_copy(hipStream_t stream, const StridedCopy &copy) {
  if (copy.rows == 1) {
    GPUCCL_HIP(hipMemcpyAsync, copy.to, copy.from, copy.bytes, hipMemcpyDefault, stream);
  } else {
    GPUCCL_HIP(hipMemcpy2DAsync, copy.to, copy.to_stride, copy.from, copy.from_stride, copy.bytes,
               copy.rows, hipMemcpyDefault, stream);
  }
}

class StreamCopies final : public CopyEngine {
public:
  StreamCopies(const vendor::Place &place, OwnStream &stream, bool time_sliced)
      : place_(place), stream_(stream), time_sliced_(time_sliced) {}

  void copy(const StridedCopy &copy) override {
    // CUDA gives a shorter copy from the host to the compute engine, where processes take turns of
    // 100 µs. Two rows go to a copy engine.
    constexpr size_t least_plain_bytes = 32 << 10;
    const vendor::Scope scope(place_);
    const OwnStream::Use stream = stream_.use();
    if (!time_sliced_ || copy.rows > 1 || copy.bytes < 2 || copy.bytes >= least_plain_bytes) {
      return enqueue_copy(stream.handle, copy);
    }
    const size_t half = copy.bytes / 2;
    enqueue_copy(stream.handle, {copy.from, copy.to, half, 2, half, half});
    if (const size_t last_two = copy.bytes - 2; copy.bytes % 2 == 1) {
      enqueue_copy(stream.handle, {copy.from + last_two, copy.to + last_two, 1, 2, 1, 1});
    }
  }
  void clear(char *memory, size_t bytes) override {
    const vendor::Scope scope(place_);
    GPUCCL_HIP(hipMemsetAsync, memory, 0, bytes, stream_.use().handle);
  }

  bool idle() override {
    const vendor::Scope scope(place_);
    return is_done(hipStreamQuery(stream_.use().handle), "a copy");
  }
  void write_after(uint64_t *word, uint64_t value) override {
    const vendor::Scope scope(place_);
    vendor::write_in_order(stream_.use().handle, word, value);
  }

private:
  vendor::Place place_;
  OwnStream &stream_;
  bool time_sliced_;
};

} // namespace gpuccl::hip
