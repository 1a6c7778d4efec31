#include "core/part.hpp"

#include "connect/cluster.hpp"

namespace gpuccl {

Part::Part(const Communicator &whole, std::vector<int> members, gpuccl_tag_set tag_set)
    : ranks(std::move(members)), mpi([&] {
        gpuccl_communicator part{};
        part.size = static_cast<int>(ranks.size());
        part.handle = whole.mpi.handle;
        part.whole = &whole.mpi;
        part.ranks = ranks.data();
        part.rank = gpuccl_rank_in_part(&part, whole.mpi.rank);
        part.tag_set = tag_set;
        return part;
      }()),
      communicator(whole.process, mpi) {
  Settings &settings = communicator.node.settings = whole.node.settings;
  settings.algorithms.fill(Algorithm::automatic);
  settings.net = whole.cluster()->transport->kind();
}

} // namespace gpuccl
