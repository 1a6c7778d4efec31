#include "stream/p2p_writer.hpp"

#include <algorithm>

namespace gpuccl::stream {

void P2pWriter::add(P2pConnection connection, uint8_t in, const P2pWork &work,
                    unsigned most_blocks) {
  connection.in = in;
  connections_
      .try_emplace({connection.peer, connection.own, connection.sends}, Queued{connection, {}})
      .first->second.works.push_back(work);
  most_blocks_ = std::max(most_blocks_, most_blocks);
}

void P2pWriter::write(ProgramWriter &writer, Status *status,
                      const gpuccl_communicator &communicator) const {
  for (auto next = connections_.begin(); next != connections_.end();) {
    std::vector<P2pConnection> connections;
    std::vector<P2pWork> works;
    unsigned parts = 0;
    for (; next != connections_.end() && connections.size() < P2pConnection::most_in_job; ++next) {
      P2pConnection &connection = connections.emplace_back(next->second.connection);
      connection.first_work = works.size();
      connection.work_count = next->second.works.size();
      std::ranges::copy(next->second.works, std::back_inserter(works));
      parts += connection.parts;
    }
    const unsigned blocks = std::min(parts, most_blocks_);
    // As in the `pairwise` schedule, a pair's distance from sender to receiver gives its channels.
    for (P2pConnection &connection : connections) {
      const int ahead =
          (connection.peer - communicator.rank) * (connection.sends ? 1 : -1) % communicator.size;
      connection.channel =
          (ahead + communicator.size) % communicator.size * connection.parts % blocks;
    }
    writer.open_job(Job::Type::p2p, status);
    writer.append(std::span(connections));
    writer.append(std::span(works));
    writer.close_job(connections.size(), blocks);
  }
}

} // namespace gpuccl::stream
