// The copy engine, as a stream that no kernel is in. Its owner destroys the stream.
#pragma once

#include "device/hip/vendor.hpp"

namespace gpuccl::hip {

class StreamCopies final : public CopyEngine {
public:
  explicit StreamCopies(const vendor::Place &place) : place_(place) {
    const vendor::Scope scope(place_);
    stream_ = vendor::make_own_stream();
  }

  [[nodiscard]] hipStream_t stream() const { return stream_; }

  void copy(const char *from, char *to, size_t bytes) override {
    const vendor::Scope scope(place_);
    GPUCCL_HIP(hipMemcpyAsync, to, from, bytes, hipMemcpyDefault, stream_);
  }
  void write_after(uint64_t *word, uint64_t value) override {
    const vendor::Scope scope(place_);
    vendor::write_in_order(stream_, word, value);
  }

private:
  vendor::Place place_;
  hipStream_t stream_ = nullptr;
};

} // namespace gpuccl::hip
