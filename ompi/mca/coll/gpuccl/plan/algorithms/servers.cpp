#include "plan/algorithms/servers.hpp"

namespace gpuccl {

Servers choose_servers(Algorithm wanted, std::span<const uint64_t> gpus) {
  Servers servers;
  int able = 0;
  for (size_t rank = 0; rank < gpus.size(); ++rank) {
    int server = 0;
    if (gpus[rank] != no_gpu) {
      servers.linked |= able++ > 0 && gpus[rank] != gpus[servers.ranks[0]];
      while (server < servers.count && wanted != Algorithm::fused &&
             (wanted == Algorithm::direct || gpus[servers.ranks[server]] != gpus[rank])) {
        ++server;
      }
      if (server == servers.count) {
        servers.ranks[servers.count++] = static_cast<uint8_t>(rank);
      }
    }
    servers.of_rank[rank] = static_cast<uint8_t>(server);
  }
  servers.algorithm = wanted == Algorithm::fused || wanted == Algorithm::direct ? wanted
                      : servers.count == 1                                      ? Algorithm::fused
                      : servers.count == able                                   ? Algorithm::direct
                                              : Algorithm::fused_direct;
  return servers;
}

} // namespace gpuccl
