// One side of a message: a buffer, its datatype, and what Open MPI's own packing makes of it on the
// host.
#pragma once

#include "test/mpi/support.hpp"

#include <span>

enum class Pieces : uint8_t { bytes, doubles, vector, backwards, subarray, irregular };

class Payload {
public:
  /// The fewest elements that hold those bytes. The seed gives what the memory holds.
  Payload(const Allocator &allocate, size_t least_bytes, uint64_t seed,
          Pieces pieces = Pieces::bytes, size_t misalignment = 0);
  Payload(Memory memory, size_t least_bytes, uint64_t seed, Pieces pieces = Pieces::bytes,
          size_t misalignment = 0)
      : Payload(allocator(memory), least_bytes, seed, pieces, misalignment) {}
  Payload(const Payload &) = delete;
  Payload &operator=(const Payload &) = delete;
  ~Payload();

  [[nodiscard]] std::vector<char> packed() const;
  /// Whether the memory differs from what it was by just that message, with holes and margins.
  [[nodiscard]] testing::AssertionResult has_received(std::span<const char> message) const;

  Region region;
  char *data = nullptr;
  int count = 0;
  MPI_Datatype type = MPI_BYTE;
  size_t bytes = 0;

private:
  size_t start_ = 0;
  std::vector<char> image_;
};

/// What a Payload with those arguments sends.
std::vector<char> message_of(size_t least_bytes, uint64_t seed, Pieces pieces = Pieces::bytes,
                             size_t misalignment = 0);

inline int next_rank() { return (world_rank() + 1) % world_size(); }
inline int previous_rank() { return (world_rank() + world_size() - 1) % world_size(); }
size_t bytes_in(const MPI_Status &status);

/// A communicator whose ranks have all had a message on the device, and so take offers.
struct Messaging : Group {
  Messaging();
  [[nodiscard]] MPI_Comm comm() const { return ranks.comm; }
};

/// The path of a message of that size to the next rank, if it would otherwise take that transport.
std::string path_to_next(const std::string &transport, size_t bytes);
