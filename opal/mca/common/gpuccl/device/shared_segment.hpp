// Memory that processes on one node share. It has no name in any file system, so it takes no room
// in /dev/shm, and nothing is left of it after a kill.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gpuccl {

/// Lets another process open a segment, as long as its creator keeps it on offer.
struct SegmentAddress {
  uint64_t inode;
  uint64_t offset;
  uint64_t bytes;
  int32_t pid;
  int32_t descriptor;

  /// Whether this process can find it. Once it could, false means that its creator has ended or
  /// withdrawn it. A segment that shares its file with others may be found for longer.
  [[nodiscard]] bool on_offer() const;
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
  struct File;

  void map(const File &file);

  SegmentAddress address_{};
  std::shared_ptr<File> file_;
  char *data_ = nullptr;
};

} // namespace gpuccl
