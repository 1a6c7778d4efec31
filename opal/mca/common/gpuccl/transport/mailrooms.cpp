#include "transport/mailrooms.hpp"

#include <algorithm>
#include <vector>

namespace gpuccl {
namespace {

constexpr unsigned era_shift = 32;

/// All that follows the data.
constexpr size_t reserved_bytes(Medium medium) {
  return (medium == Medium::arena ? Gpu::arena_bytes - sizeof(ArenaControl) : Peer::pinned_bytes) -
         data_bytes(medium);
}

void clear(Gpu &gpu, Medium medium, char *data) {
  const size_t bytes = reserved_bytes(medium);
  if (medium == Medium::window) {
    std::fill_n(gpu.self().window() + data_bytes(medium), bytes, 0);
    return;
  }
  const std::vector<char> zeros(bytes);
  gpu.device().copy_engine().copy_and_wait({zeros.data(), data + data_bytes(medium), bytes});
}

} // namespace

Extent lines_of(Medium medium, Protocol protocol) {
  const size_t ll128_bytes = medium == Medium::arena ? size_t{4} << 20 : 0;
  const size_t ll_bytes = reserved_bytes(medium) - sizeof(Mailroom) - ll128_bytes;
  const size_t first = data_bytes(medium) + sizeof(Mailroom);
  return protocol == Protocol::ll ? Extent{first, ll_bytes} : Extent{first + ll_bytes, ll128_bytes};
}

void keep_within_era(uint64_t &epoch, uint32_t generations) {
  epoch = std::max(epoch, (epoch + generations) >> era_shift << era_shift);
}

char *open_mailroom(Gpu &gpu, Medium medium) {
  char *data = medium == Medium::arena ? gpu.unexported_arena() + sizeof(ArenaControl)
                                       : gpu.pinned_window(gpu.self());
  std::optional<uint64_t> &era = gpu.mailroom_eras().at(static_cast<size_t>(medium));
  if (era != gpu.arena_epoch() >> era_shift) {
    clear(gpu, medium, data);
    era = gpu.arena_epoch() >> era_shift;
  }
  return data;
}

} // namespace gpuccl
