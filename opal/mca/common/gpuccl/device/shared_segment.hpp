// Memory that processes on one node share. It has no name in any file system, so it takes no room
// in /dev/shm, and nothing is left of it after a kill.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuccl {

/// Lets another process open a segment, as long as its creator keeps it on offer.
struct SegmentAddress {
  uint64_t inode;
  uint64_t bytes;
  int32_t pid;
  int32_t descriptor;

  /// Whether this process can find it. Once it could, false means that its creator has ended or
  /// withdrawn it.
  [[nodiscard]] bool on_offer() const;
};

class SharedSegment {
public:
  /// Creates a segment of zeros. A page takes memory only once it is touched.
  SharedSegment(const char *label, size_t bytes);
  explicit SharedSegment(const SegmentAddress &address);
  SharedSegment(const SharedSegment &) = delete;
  SharedSegment &operator=(const SharedSegment &) = delete;
  ~SharedSegment();

  [[nodiscard]] char *data() const { return data_; }
  [[nodiscard]] const SegmentAddress &address() const { return address_; }
  /// Gives back the file descriptor. No further process can open the segment.
  void withdraw();

private:
  void map();
  [[noreturn]] void fail(const char *step);

  SegmentAddress address_{};
  int descriptor_ = -1;
  char *data_ = nullptr;
};

} // namespace gpuccl
