#include "connect/bootstrap.hpp"

#include "core/watchdog.hpp"

#include <array>
#include <random>

namespace gpuccl {

Bootstrap::Bootstrap(Node &node, gpuccl_communicator &communicator,
                     std::shared_ptr<Failure> failure)
    : node_(node), communicator_(communicator), failure_(std::move(failure)) {
  const gpuccl_host &host = node.process.host;
  Introduction mine{};
  mine.host = mine.real_host = host_id();
  mine.world_rank = host.world_rank;
  mine.has_rdma_device = Network::has_rdma_device();
  read_settings(mine);
  if (const Layout &layout = mine.settings.layout; layout.nodes > 0) {
    mine.layout_gpu = layout.gpu_of(host.world_rank, host.world_size);
    mine.host = mine.layout_gpu / layout.gpus;
    mine.gpu = mine.layout_gpu;
  } else if (const std::shared_ptr<Device> device = node.process.local.device()) {
    mine.gpu = device->facts().identity;
  }
  if (node.rank == 0) {
    std::random_device random;
    mine.unique_id = uint64_t{random()} << 32 | random();
  }
  try {
    fault_point(Fault::segment);
    mine.page = node.process.local.self()->address();
    if (node.rank == 0 && communicator.size <= max_node_ranks) {
      mine.control = node.control.emplace(communicator.size).segment().address();
    }
    mine.has_shared_memory = true;
  } catch (const std::exception &cause) {
    give_up(cause);
  }
  round_.emplace(host, communicator, gpuccl_set_up_tag, mine);
}

void Bootstrap::read_settings(Introduction &mine) {
  // A part has been given those of its whole.
  mine.settings = node_.settings;
  mine.settings_valid = communicator_.whole != nullptr;
  if (mine.settings_valid) {
    return;
  }
  try {
    node_.settings = Settings::read();
    node_.settings.schedules_digest = node_.process.topologies.schedules_digest();
    node_.settings.tuning_digest = node_.process.topologies.tuning_digest();
    if (std::array<char, 256> word{};
        node_.process.host.info_of(&communicator_, "coll_gpuccl_net", word.data(), word.size())) {
      node_.settings.net = transport_named(word.data(), "the info key coll_gpuccl_net");
    }
    mine.settings = node_.settings;
    mine.settings_valid = true;
  } catch (const Error &error) {
    error_ = error;
  }
}

bool Bootstrap::advance() {
  while (round_->advance()) {
    if (stage_ == Stage::verdicts) {
      if (!std::ranges::all_of(mates_, [&](int rank) { return round_->record<bool>(rank); })) {
        node_.control.reset();
      }
      if (node_.control) {
        node_.control->segment().withdraw();
      }
      return true;
    }
    stage_ == Stage::introductions ? after_introductions() : after_attempt();
    if (error_) {
      return true;
    }
  }
  return false;
}

void Bootstrap::split_crowded_nodes() {
  std::unordered_map<uint64_t, int> seated;
  for (Introduction &other : introductions_) {
    other.host += static_cast<uint64_t>(seated[other.host]++ / max_node_ranks) << 32;
  }
}

void Bootstrap::after_introductions() {
  introductions_ = round_->records<Introduction>();
  if (!settings_agree()) {
    return;
  }
  split_crowded_nodes();
  for (int rank = 0; rank < communicator_.size; ++rank) {
    if (introductions_[rank].host == introductions_[communicator_.rank].host) {
      mates_.push_back(rank);
    }
  }
  node_.id = introductions_[0].unique_id;
  // The network knows peers by their world ranks, so the ranks of several jobs stay staged.
  if (std::ssize(mates_) == communicator_.size || !node_.process.host.in_one_job(&communicator_)) {
    return join_node(std::ssize(mates_) == communicator_.size ? introductions_[0].control
                                                              : SegmentAddress{});
  }
  form_cluster();
  try_transport();
}

bool Bootstrap::settings_agree() {
  for (int rank = 0; rank < communicator_.size && !error_; ++rank) {
    const Introduction &other = introductions_[rank];
    if (!other.settings_valid) {
      error_.emplace(gpuccl_bad_parameter, "rank " + std::to_string(rank) + " has a bad parameter");
    } else if (const auto name = introductions_[0].settings.conflict_with(other.settings)) {
      error_.emplace(gpuccl_bad_parameter, "coll_gpuccl_" + *name +
                                               " differs between ranks 0 and " +
                                               std::to_string(rank));
    }
  }
  return !error_;
}

std::vector<int> Bootstrap::nodes() const {
  std::unordered_map<uint64_t, int> numbers;
  std::vector<int> nodes;
  for (const Introduction &other : introductions_) {
    nodes.push_back(numbers.try_emplace(other.host, numbers.size()).first->second);
  }
  return nodes;
}

std::optional<planner::Placement> Bootstrap::placement() const {
  Arrangement arrangement{.gpus = {}, .unreached = {}, .nodes = nodes()};
  for (const Introduction &other : introductions_) {
    if (!other.gpu) {
      return {};
    }
    arrangement.gpus.push_back(*other.gpu);
  }
  return arrangement.placement();
}

void Bootstrap::form_cluster() {
  const int me = communicator_.rank;
  std::vector<Cluster::Member> members;
  for (const Introduction &other : introductions_) {
    members.push_back({other.world_rank});
  }
  Process &process = node_.process;
  cluster_ = std::make_shared<Cluster>(process, node_.id, me, std::move(members),
                                       process.topologies.planner_for(nodes(), me), failure_);
  for (int rank = 0; rank < communicator_.size; ++rank) {
    const Introduction &other = introductions_[rank];
    if (rank != me && other.real_host == introductions_[me].real_host && other.has_shared_memory &&
        is_alive(other.page.process)) {
      cluster_->in_sight.emplace_back(rank, other.page);
    }
  }
  process.network.enlist(cluster_);

  // Without RDMA, Open MPI's own transports are as quick, and the user has set those up.
  candidates_ = {node_.settings.net.value_or(net::Kind::pml)};
  if (!node_.settings.net && std::ranges::all_of(introductions_, &Introduction::has_rdma_device)) {
    candidates_.clear();
    for (size_t kind = 0; kind < net::kind_names.size(); ++kind) {
      candidates_.push_back(static_cast<net::Kind>(kind));
    }
  }
  node_.rank = static_cast<int>(std::ranges::find(mates_, me) - mates_.begin());
  node_.control.reset();
  try {
    if (node_.rank == 0 && mates_.size() > 1) {
      node_.control.emplace(static_cast<int>(mates_.size()));
    }
  } catch (const std::exception &cause) {
    give_up(cause);
  }
}

void Bootstrap::try_transport() {
  Attempt mine{node_.control ? node_.control->segment().address() : SegmentAddress{}, true};
  try {
    cluster_->transport = &node_.process.network.open(candidates_.front());
    if (candidates_.size() > 1 && !cluster_->transport->uses_rdma()) {
      throw std::runtime_error("it would not use RDMA here");
    }
  } catch (const std::exception &cause) {
    mine.opened = false;
    cause_ = cause.what();
  }
  stage_ = Stage::transport;
  round_.emplace(node_.process.host, communicator_, gpuccl_set_up_tag, mine);
}

void Bootstrap::after_attempt() {
  int lacking = round_->record<Attempt>(communicator_.rank).opened ? 0 : communicator_.rank;
  while (lacking < communicator_.size && round_->record<Attempt>(lacking).opened) {
    ++lacking;
  }
  if (lacking == communicator_.size) {
    return join_node(round_->record<Attempt>(mates_[0]).control);
  }
  const std::string name(net::name_of(candidates_.front()));
  if (candidates_.size() == 1) {
    error_.emplace(gpuccl_bad_parameter,
                   "coll_gpuccl_net is \"" + name + "\", but " +
                       name_of_rank(node_.process.host, &communicator_, lacking) +
                       " cannot use that" + (lacking == communicator_.rank ? ": " + cause_ : ""));
    return;
  }
  if (lacking == communicator_.rank) {
    node_.process.warn("Collectives between nodes do not use " + name, cause_);
  }
  candidates_.erase(candidates_.begin());
  try_transport();
}

void Bootstrap::join_node(const SegmentAddress &control) {
  bool joined = control.bytes > 0 && std::ranges::all_of(mates_, [&](int rank) {
                  return introductions_[rank].has_shared_memory;
                });
  try {
    LocalContext &local = node_.process.local;
    if (joined) {
      fault_point(Fault::segment);
    }
    for (const int rank : joined ? mates_ : std::vector<int>()) {
      const Introduction &other = introductions_[rank];
      node_.members.push_back(
          {rank == communicator_.rank ? local.self() : local.connect(other.page), rank,
           other.layout_gpu});
      node_.transports &=
          other.settings.zero_copy != ZeroCopy::nowhere ? ~0U : ~unsigned{zero_copy};
    }
    if (joined && node_.rank != 0) {
      node_.control.emplace(node_.ranks(), node_.rank, control);
    }
  } catch (const std::exception &cause) {
    give_up(cause);
    joined = false;
  }
  stage_ = Stage::verdicts;
  round_.emplace(node_.process.host, communicator_, gpuccl_set_up_tag, joined);
}

void Bootstrap::give_up(const std::exception &cause) {
  node_.process.warn("Collectives on GPU buffers will be staged through the host", cause.what());
}

} // namespace gpuccl
