#include "test/mpi/groups.hpp"

#include "test/mpi/support.hpp"

namespace {

MPI_Comm graph_of(const std::vector<std::pair<int, int>> &edges) {
  std::vector<int> sources;
  std::vector<int> targets;
  for (const auto &[from, to] : edges) {
    if (from == world_rank()) {
      targets.push_back(to);
    }
    if (to == world_rank()) {
      sources.push_back(from);
    }
  }
  const auto in = static_cast<int>(sources.size());
  const auto out = static_cast<int>(targets.size());
  const std::vector weights(in + out + 1, 1);
  sources.push_back(0); // The binding refuses null arrays.
  targets.push_back(0);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in, sources.data(), weights.data(), out,
                                 targets.data(), weights.data(), MPI_INFO_NULL, 0, &comm);
  return comm;
}

} // namespace

MPI_Comm make_grid() {
  MPI_Comm comm = MPI_COMM_NULL;
  std::array<int, 2> sizes{};
  const std::array periodic{0, 1};
  MPI_Dims_create(world_size(), 2, sizes.data());
  MPI_Cart_create(MPI_COMM_WORLD, 2, sizes.data(), periodic.data(), 0, &comm);
  return comm;
}

MPI_Comm make_line() {
  MPI_Comm comm = MPI_COMM_NULL;
  const int size = world_size();
  const int periodic = 0;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &comm);
  return comm;
}

MPI_Comm make_graph(unsigned seed) {
  std::vector<std::pair<int, int>> edges(size_t{2} * world_size());
  for (size_t edge = 0; edge < edges.size(); ++edge) {
    edges[edge] = {mix(seed, 2 * edge) % world_size(), mix(seed, 2 * edge + 1) % world_size()};
  }
  return graph_of(edges);
}

MPI_Comm make_ring_from(int first) {
  std::vector<std::pair<int, int>> edges;
  for (int rank = first; rank < world_size(); ++rank) {
    edges.emplace_back(rank, rank + 1 < world_size() ? rank + 1 : first);
  }
  return graph_of(edges);
}

MPI_Comm make_intercommunicator() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank() % 2, 7, &both);
  MPI_Comm_free(&half);
  return both;
}
