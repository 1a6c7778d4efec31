// A host copy of a buffer that is on a device, with the same layout. Only the bytes that were added
// are ever copied, so the holes of a datatype are neither read nor written.
#pragma once

#include "device/runtimes.hpp"

#include <span>
#include <vector>

namespace gpuccl {

class Shadow {
public:
  explicit Shadow(const Runtimes &runtimes) : runtimes_(runtimes) {}
  Shadow(const Shadow &) = delete;
  Shadow &operator=(const Shadow &) = delete;
  ~Shadow();

  enum class Direction : uint8_t { in, out };

  void add(Direction direction, char *address, size_t bytes);
  /// Call after the last add(). Returns the address that stands in for `origin`.
  char *allocate(const char *origin);

  void copy(Direction direction) const;

private:
  /// Equal pieces at equal distances, which a GPU copies in one call.
  struct Run {
    char *first;
    size_t bytes;
    size_t rows;
    size_t stride;

    [[nodiscard]] size_t span() const { return (rows - 1) * stride + bytes; }
  };

  /// Pages that are near enough to each other for one mapping.
  struct Island {
    uintptr_t low = UINTPTR_MAX;
    uintptr_t high = 0;
  };

  std::vector<Island> find_islands();
  char *map(const Island &island, uintptr_t wanted);
  void map_apart(std::span<const Island> islands);
  void unmap();
  static void merge_last_piece(std::vector<Run> &runs);
  void copy(const Run &run, const Location &location, bool inward) const;

  const Runtimes &runtimes_;
  std::array<std::vector<Run>, 2> runs_;
  std::vector<std::span<char>> mappings_;
  uintptr_t shift_ = 0;
};

} // namespace gpuccl
