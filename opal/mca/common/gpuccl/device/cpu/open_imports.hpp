// Peers' memory that the CPU back end has mapped. As on HIP, an export is known by its owner and
// its address alone: while one is open, a later allocation at that address gets the stale mapping.
#pragma once

#include "device/shared_segment.hpp"

#include <map>
#include <mutex>
#include <random>

namespace gpuccl::cpu {

struct Export {
  Export() = default;
  Export(const SegmentAddress &its_segment, const char *base) : segment(its_segment) {
    static const uint64_t owner = uint64_t{std::random_device()()} << 32 | std::random_device()();
    name = owner ^ reinterpret_cast<uint64_t>(base);
  }

  SegmentAddress segment;
  uint64_t name;
};

class OpenImports {
public:
  char *open(const Export &exported) {
    const std::lock_guard lock(mutex_);
    Entry &entry = entries_.try_emplace(exported.name, exported.segment).first->second;
    ++entry.users;
    return entry.segment.data();
  }
  void close(const char *mapping) {
    const std::lock_guard lock(mutex_);
    for (auto &[name, entry] : entries_) {
      if (entry.segment.data() == mapping && --entry.users == 0) {
        entries_.erase(uint64_t{name});
        return;
      }
    }
  }

private:
  struct Entry {
    explicit Entry(const SegmentAddress &address) : segment(address) {}

    SharedSegment segment;
    unsigned users = 0;
  };

  std::mutex mutex_;
  std::map<uint64_t, Entry> entries_;
};

} // namespace gpuccl::cpu
