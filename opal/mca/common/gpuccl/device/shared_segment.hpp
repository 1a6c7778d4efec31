// Memory that processes on one node share. It has no name in any file system, so it takes no room
// in /dev/shm, and nothing is left of it after a kill.
#pragma once

#include "device/shared_file.hpp"

#include <cstddef>

namespace gpuccl {

/// Lets another process open a segment, as long as its creator keeps it on offer.
struct SegmentAddress {
  ProcessId process;
  uint64_t key;
  uint64_t offset;
  uint64_t bytes;
};

class SharedSegment {
public:
  /// Creates a segment of zeros. A page takes memory only once it is touched. Those with one label
  /// that are on offer together share files, as descriptors are the program's and are few.
  SharedSegment(const char *label, size_t bytes);
  explicit SharedSegment(const SegmentAddress &address);
  SharedSegment(const SharedSegment &) = delete;
  SharedSegment &operator=(const SharedSegment &) = delete;
  ~SharedSegment();

  [[nodiscard]] char *data() const { return data_; }
  [[nodiscard]] const SegmentAddress &address() const { return address_; }
  /// No further process will open the segment.
  void withdraw() { file_.reset(); }
  /// Frees its pages now, whoever still maps it or its file.
  void discard() const;

private:
  void map(const Descriptor &file);

  SegmentAddress address_{};
  std::shared_ptr<SharedFile> file_;
  char *data_ = nullptr;
};

} // namespace gpuccl
