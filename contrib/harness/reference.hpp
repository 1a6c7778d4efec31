// What MPI says that one rank must send and receive, worked out with no communication of data.
#pragma once

#include "contrib/harness/spec.hpp"

namespace harness {

/// Ranks are named by their world ranks throughout.
struct Ranks {
  /// Collective over `comm`, if it has a topology.
  explicit Ranks(MPI_Comm comm);

  MPI_Comm comm;
  int rank = 0;
  bool inter = false;
  std::vector<int> local;
  /// The same as `local` on an intracommunicator.
  std::vector<int> remote;

  struct Neighbor {
    /// Negative for MPI_PROC_NULL.
    int id;
    /// For a source, which of its blocks comes here.
    int block;
  };
  std::vector<Neighbor> sources;
  std::vector<Neighbor> targets;

  [[nodiscard]] int me() const { return local[rank]; }
};

/// A block: the elements from `offset` on of those ranks' block `block`, reduced in order.
struct Content {
  size_t count;
  /// None for a block that the call must leave alone.
  std::vector<int> ids;
  int block = 0;
  size_t offset = 0;
};

struct Reference {
  Reference(const Spec &spec, const Ranks &ranks);

  /// Empty for a buffer that the call must ignore.
  std::vector<Content> send;
  std::vector<Content> recv;
  /// The root argument.
  int root = 0;
  bool is_root = false;
  bool in_place = false;
  /// Each rank's part of a Reduce_scatter.
  std::vector<int> parts;
};

/// One period of the block's values. They repeat, with a prime period, to be quick to make.
std::vector<char> values_of(const Spec &spec, const Content &content);

} // namespace harness
