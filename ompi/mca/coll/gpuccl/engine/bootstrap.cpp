#include "engine/bootstrap.hpp"

#include <array>
#include <random>
#include <unistd.h>

namespace gpuccl {
namespace {

struct Introduction {
  /// Rank 0's names the communicator.
  uint64_t unique_id;
  uint64_t host;
  int layout_gpu;
  Settings settings;
  bool settings_valid;
  bool has_shared_memory;
  SegmentAddress page;
  /// Rank 0's.
  SegmentAddress board;
};

uint64_t host_id() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return std::hash<std::string_view>{}(name.data());
}

} // namespace

Bootstrap::Bootstrap(Node &node, gpuccl_communicator &communicator)
    : node_(node), communicator_(communicator) {
  const gpuccl_host &host = node.process.host;
  Introduction mine{};
  mine.host = host_id();
  try {
    node.settings = Settings::read();
    node.settings.schedules_digest = node.process.atlas.schedules_digest();
    node.settings.tuning_digest = node.process.atlas.tuning_digest();
    mine.settings = node.settings;
    mine.settings_valid = true;
  } catch (const Error &error) {
    error_ = error;
  }
  if (const Layout &layout = mine.settings.layout; layout.nodes > 0) {
    mine.layout_gpu = layout.gpu_of(host.world_rank, host.world_size);
    mine.host = mine.layout_gpu / layout.gpus;
  }
  try {
    fault_point(Fault::segment);
    mine.page = node.process.station.self().address();
    if (node.rank == 0) {
      std::random_device random;
      mine.unique_id = uint64_t{random()} << 32 | random();
      mine.board = node.board.emplace(communicator.size).segment().address();
    }
    mine.has_shared_memory = true;
  } catch (const std::exception &cause) {
    give_up(cause);
  }
  introductions_.emplace(host, communicator, mine);
}

bool Bootstrap::advance() {
  if (!verdicts_) {
    if (!introductions_->advance()) {
      return false;
    }
    verdicts_.emplace(node_.process.host, communicator_, settings_agree() && connect());
  }
  if (!verdicts_->advance()) {
    return false;
  }
  for (int rank = 0; rank < communicator_.size; ++rank) {
    if (!verdicts_->record<bool>(rank)) {
      node_.board.reset();
    }
  }
  if (node_.board) {
    node_.board->segment().withdraw();
  }
  return true;
}

bool Bootstrap::settings_agree() {
  const Settings first = introductions_->record<Introduction>(0).settings;
  for (int rank = 0; rank < communicator_.size && !error_; ++rank) {
    const auto other = introductions_->record<Introduction>(rank);
    if (!other.settings_valid) {
      error_.emplace(gpuccl_bad_parameter, "rank " + std::to_string(rank) + " has a bad parameter");
    } else if (const auto name = first.conflict_with(other.settings)) {
      error_.emplace(gpuccl_bad_parameter, "coll_gpuccl_" + *name +
                                               " differs between ranks 0 and " +
                                               std::to_string(rank));
    }
  }
  return !error_;
}

bool Bootstrap::connect() {
  const auto first = introductions_->record<Introduction>(0);
  for (int rank = 0; rank < communicator_.size; ++rank) {
    const auto other = introductions_->record<Introduction>(rank);
    if (!other.has_shared_memory || other.host != first.host) {
      return false;
    }
  }
  try {
    fault_point(Fault::segment);
    Station &station = node_.process.station;
    node_.id = first.unique_id;
    node_.members.reserve(communicator_.size);
    for (int rank = 0; rank < communicator_.size; ++rank) {
      const auto other = introductions_->record<Introduction>(rank);
      node_.members.push_back(
          {rank == node_.rank ? &station.self() : &station.connect(other.page), other.layout_gpu});
      node_.transports &= other.settings.zero_copy ? ~0U : ~unsigned{zero_copy};
    }
    if (node_.rank != 0) {
      node_.board.emplace(communicator_.size, node_.rank, first.board);
    }
    return true;
  } catch (const std::exception &cause) {
    give_up(cause);
    return false;
  }
}

void Bootstrap::give_up(const std::exception &cause) {
  node_.process.warn("Collectives on GPU buffers will be staged through the host", cause.what());
}

} // namespace gpuccl
