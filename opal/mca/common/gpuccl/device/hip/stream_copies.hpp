// The copy engine, as a stream that no kernel is in. Its owner destroys the stream.
#pragma once

#include "device/hip/vendor.hpp"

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
  StreamCopies(const vendor::Place &place, bool time_sliced)
      : place_(place), time_sliced_(time_sliced) {
    const vendor::Scope scope(place_);
    stream_ = vendor::make_own_stream();
  }

  [[nodiscard]] hipStream_t stream() const { return stream_; }

  void copy(const StridedCopy &copy) override {
    // CUDA gives a shorter copy from the host to the compute engine, where processes take turns of
    // 100 µs. Two rows go to a copy engine.
    constexpr size_t least_plain_bytes = 32 << 10;
    const vendor::Scope scope(place_);
    if (!time_sliced_ || copy.rows > 1 || copy.bytes < 2 || copy.bytes >= least_plain_bytes) {
      return enqueue_copy(stream_, copy);
    }
    const size_t half = copy.bytes / 2;
    enqueue_copy(stream_, {copy.from, copy.to, half, 2, half, half});
    if (const size_t last_two = copy.bytes - 2; copy.bytes % 2 == 1) {
      enqueue_copy(stream_, {copy.from + last_two, copy.to + last_two, 1, 2, 1, 1});
    }
  }
  void clear(char *memory, size_t bytes) override {
    const vendor::Scope scope(place_);
    GPUCCL_HIP(hipMemsetAsync, memory, 0, bytes, stream_);
  }

  bool idle() override {
    const vendor::Scope scope(place_);
    return is_done(hipStreamQuery(stream_), "a copy");
  }
  void write_after(uint64_t *word, uint64_t value) override {
    const vendor::Scope scope(place_);
    vendor::write_in_order(stream_, word, value);
  }

private:
  vendor::Place place_;
  bool time_sliced_;
  hipStream_t stream_ = nullptr;
};

} // namespace gpuccl::hip
