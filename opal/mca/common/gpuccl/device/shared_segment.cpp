#include "device/shared_segment.hpp"

#include "device/device.hpp"

#include <map>
#include <mutex>
#include <sys/mman.h>

namespace gpuccl {
namespace {

/// A file's memory lasts until the last of its segments is unmapped, so it takes only so many.
constexpr unsigned segments_per_file = 64;

struct NewestFile {
  std::weak_ptr<SharedFile> file;
  uint64_t bytes = 0;
  unsigned segments = 0;
};

} // namespace

SharedSegment::SharedSegment(const char *label, size_t bytes) {
  static std::mutex mutex;
  // Never destroyed: a program may call MPI from an exit handler.
  static auto &by_label = *new std::map<std::string, NewestFile>;
  const std::lock_guard lock(mutex);
  NewestFile &newest = by_label[label];
  file_ = newest.file.lock();
  if (file_ == nullptr || newest.segments == segments_per_file ||
      file_->process != this_process()) {
    newest = {file_ = SharedFile::create(label)};
  }
  const uint64_t end = newest.bytes + round_up<uint64_t>(bytes, sysconf(_SC_PAGESIZE));
  if (ftruncate(file_->descriptor.number, static_cast<off_t>(end)) != 0) {
    fail_to_share("create");
  }
  address_ = {file_->process, file_->key, std::exchange(newest.bytes, end), bytes};
  ++newest.segments;
  map(file_->descriptor);
}

SharedSegment::SharedSegment(const SegmentAddress &address) : address_(address) {
  map(SharedFile::open(address.process, address.key));
}

SharedSegment::~SharedSegment() { munmap(data_, address_.bytes); }

void SharedSegment::discard() const { madvise(data_, address_.bytes, MADV_REMOVE); }

void SharedSegment::map(const Descriptor &file) {
  void *mapping = mmap(nullptr, address_.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number,
                       static_cast<off_t>(address_.offset));
  if (mapping == MAP_FAILED) {
    fail_to_share("map");
  }
  data_ = static_cast<char *>(mapping);
}

} // namespace gpuccl
