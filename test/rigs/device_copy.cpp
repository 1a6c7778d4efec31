// Device memory for a Fortran program.
#include "contrib/harness/memory.hpp"

namespace {

harness::Region region;

} // namespace

extern "C" void *copy_to_device(const char *from, size_t bytes) {
  region = harness::Region::allocate(harness::Memory::device, bytes);
  region.upload(from);
  return region.start.get();
}

extern "C" void move_from_device(char *to) {
  region.download(to);
  region = {};
}
