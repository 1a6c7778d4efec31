#include "device/shared_segment.hpp"

#include "device/device.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace gpuccl {
namespace {

std::string path_of(const SegmentAddress &address) {
  return "/proc/" + std::to_string(address.pid) + "/fd/" + std::to_string(address.descriptor);
}

} // namespace

bool SegmentAddress::on_offer() const {
  struct stat status {};
  if (stat(path_of(*this).c_str(), &status) != 0) {
    return false;
  }
  // In another PID namespace, that path is some other process's file.
  errno = ESRCH;
  return status.st_ino == inode && static_cast<uint64_t>(status.st_size) == bytes;
}

SharedSegment::SharedSegment(const char *label, size_t bytes)
    : descriptor_(memfd_create(label, MFD_CLOEXEC)) {
  struct stat status {};
  if (descriptor_ < 0 || ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0 ||
      fstat(descriptor_, &status) != 0) {
    fail("create");
  }
  address_ = {status.st_ino, bytes, getpid(), descriptor_};
  map();
}

SharedSegment::SharedSegment(const SegmentAddress &address) : address_(address) {
  if (!address.on_offer()) {
    fail("find a peer's");
  }
  descriptor_ = open(path_of(address).c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor_ < 0) {
    fail("open a peer's");
  }
  map();
  withdraw();
}

SharedSegment::~SharedSegment() {
  munmap(data_, address_.bytes);
  withdraw();
}

void SharedSegment::withdraw() {
  if (descriptor_ >= 0) {
    close(descriptor_);
    descriptor_ = -1;
  }
}

void SharedSegment::map() {
  void *mapping = mmap(nullptr, address_.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (mapping == MAP_FAILED) {
    fail("map");
  }
  data_ = static_cast<char *>(mapping);
}

void SharedSegment::fail(const char *step) {
  const std::string cause = std::generic_category().message(errno);
  withdraw();
  throw DeviceError(std::string("cannot ") + step + " shared memory: " + cause);
}

} // namespace gpuccl
