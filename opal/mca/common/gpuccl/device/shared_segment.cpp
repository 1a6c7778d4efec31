#include "device/shared_segment.hpp"

#include "device/device.hpp"

#include <fcntl.h>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace gpuccl {
namespace {

std::string path_of(const SegmentAddress &address) {
  return "/proc/" + std::to_string(address.pid) + "/fd/" + std::to_string(address.descriptor);
}

/// A file's memory lasts until the last of its segments is unmapped, so it takes only so many.
constexpr unsigned segments_per_file = 64;

[[noreturn]] void fail(const char *step) {
  throw DeviceError(std::string("cannot ") + step +
                    " shared memory: " + std::generic_category().message(errno));
}

} // namespace

struct SharedSegment::File {
  File(int opened, const char *step) : descriptor(opened) {
    if (descriptor < 0) {
      fail(step);
    }
  }
  File(const File &) = delete;
  File &operator=(const File &) = delete;
  ~File() { close(descriptor); }

  const int descriptor;
  uint64_t bytes = 0;
  unsigned segments = 0;
};

bool SegmentAddress::on_offer() const {
  struct stat status {};
  if (stat(path_of(*this).c_str(), &status) != 0) {
    return false;
  }
  // In another PID namespace, that path is some other process's file.
  errno = ESRCH;
  return status.st_ino == inode && static_cast<uint64_t>(status.st_size) >= offset + bytes;
}

SharedSegment::SharedSegment(const char *label, size_t bytes) {
  static std::mutex mutex;
  // Never destroyed: a program may call MPI from an exit handler.
  static auto &newest = *new std::map<std::string, std::weak_ptr<File>>;
  const std::lock_guard lock(mutex);
  file_ = newest[label].lock();
  if (file_ == nullptr || file_->segments == segments_per_file) {
    newest[label] = file_ = std::make_shared<File>(memfd_create(label, MFD_CLOEXEC), "create");
  }
  const uint64_t end = file_->bytes + round_up<uint64_t>(bytes, sysconf(_SC_PAGESIZE));
  struct stat status {};
  if (ftruncate(file_->descriptor, static_cast<off_t>(end)) != 0 ||
      fstat(file_->descriptor, &status) != 0) {
    fail("create");
  }
  address_ = {status.st_ino, std::exchange(file_->bytes, end), bytes, getpid(), file_->descriptor};
  ++file_->segments;
  map(*file_);
}

SharedSegment::SharedSegment(const SegmentAddress &address) : address_(address) {
  if (!address.on_offer()) {
    fail("find a peer's");
  }
  map({open(path_of(address).c_str(), O_RDWR | O_CLOEXEC), "open a peer's"});
}

SharedSegment::~SharedSegment() { munmap(data_, address_.bytes); }

void SharedSegment::discard() const { madvise(data_, address_.bytes, MADV_REMOVE); }

void SharedSegment::map(const File &file) {
  void *mapping = mmap(nullptr, address_.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor,
                       static_cast<off_t>(address_.offset));
  if (mapping == MAP_FAILED) {
    fail("map");
  }
  data_ = static_cast<char *>(mapping);
}

} // namespace gpuccl
