#include "core/network_run.hpp"

#include "core/hierarchical_run.hpp"
#include "core/mates_stage.hpp"
#include "core/watchdog.hpp"
#include "plan/schedule/cost_model.hpp"

namespace gpuccl {
namespace {

using namespace std::chrono_literals;
using Outcome = Call::Outcome;

/// Time for the news of a failure to leave, before the program can end the process.
constexpr auto least_draining = 100ms;
constexpr auto most_draining = 1s;

enum Ballot : uint64_t {
  has_device = 1,
  is_unsuited = 2,
  is_in_place = 4,
  is_apart = 8,
  has_other_calls = 16,
  has_lost_connections = 32,
  is_unprepared = 64
};

} // namespace

NetworkRun::NetworkRun(Communicator &communicator, const NetworkPlan &plan, Call &call, CallId id)
    : communicator_(communicator), plan_(plan), call_(call), id_(id) {}

NetworkRun::~NetworkRun() = default;

Outcome NetworkRun::advance(bool polls_network) {
  const std::unique_lock lock(cluster_.turns.mutex, std::try_to_lock);
  if (!lock) {
    return Outcome::pending;
  }
  try {
    if (polls_network) {
      cluster_.process.network.poll();
    }
    cluster_.check_transports();

    for (bool moved = true;
         moved && communicator_.failure() == nullptr && outcome_ == Outcome::pending;) {
      const Stage last = std::exchange(stage_, step());
      moved = stage_ != last;
    }
  } catch (const std::exception &cause) {
    const auto *error = dynamic_cast<const Error *>(&cause);
    const bool has_stages = hierarchical_run_ != nullptr || mates_stage_ != nullptr;
    communicator_.fail(
        error != nullptr && (error->kind() == gpuccl_mismatch || has_stages)
            ? *error
            : failure_of(call_.collective.host, call_.collective.communicator, cause));
  }
  if (cluster_.has_failed() && outcome_ == Outcome::pending && drained()) {
    call_.error = communicator_.error_for(call_.collective.call.kind);
    outcome_ = Outcome::failed;
  }
  if (outcome_ != Outcome::pending) {
    clear();
  }
  return outcome_;
}

NetworkRun::Stage NetworkRun::step() {
  switch (stage_) {
  case Stage::begin: return begin();
  case Stage::order:
    if (packer_->bypasses_queue() && !call_.ordered()) {
      return stage_;
    }
    if (!plan_.large) {
      return start_alone() ? Stage::run : start_on_host();
    }
    prepare_early();
    vote_.emplace(*context_, ballot());
    return Stage::vote;
  case Stage::vote:
  case Stage::confirm: {
    const std::optional<uint64_t> votes = vote_->advance();
    return !votes ? stage_ : stage_ == Stage::vote ? decide(*votes) : confirm(*votes);
  }
  case Stage::topology:
    return communicator_.find_topology(call_.gpu->device()) && !cluster_.has_failed()
               ? choose_on_device()
               : stage_;
  case Stage::number: return (turn_ = vote_->advance()) ? Stage::turn : stage_;
  case Stage::turn: return turn_ == cluster_.turns.current ? Stage::connect : stage_;
  case Stage::connect: return connect();
  default: outcome_ = advance_run() ? Outcome::done : outcome_; return stage_;
  }
}

NetworkRun::Stage NetworkRun::begin() {
  context_.emplace(cluster_, id_, plan_.signature, plan_.root);
  if (plan_.stock && call_.blocking()) {
    outcome_ = Outcome::for_stock;
    return stage_;
  }
  // Its messages will be on the program's communicator, which a rank that never comes may free.
  if (plan_.stock) {
    vote_.emplace(*context_, 0);
    return Stage::vote;
  }
  if (!plan_.large && start_stages()) {
    return Stage::run;
  }
  packer_.emplace(call_.collective, call_.description, call_.gpu, call_.queue);
  return Stage::order;
}

bool NetworkRun::start_stages() {
  GpuGroups *const groups = communicator_.gpu_groups(plan_.large);
  if (groups != nullptr &&
      node_.settings.algorithms[call_.collective.call.kind] < Algorithm::first_method &&
      HierarchicalRun::fits(*groups, call_.collective, plan_.large)) {
    hierarchical_run_ = std::make_unique<HierarchicalRun>(*groups, call_, id_.round, plan_.large);
  }
  return hierarchical_run_ != nullptr;
}

bool NetworkRun::suits_device_run() const {
  const auto is_reached = [&](Side side) {
    return call_.description.buffers[side].bytes == 0
               ? call_.gpu != nullptr
               : packer_->on_device(side) && !packer_->goes_by_pieces(side);
  };
  return is_reached(send_side) && is_reached(recv_side) &&
         ScheduleLaunch::supports(call_.description.reduction) &&
         ScheduleCall::in_own_buffers(call_.collective, plan_.signature.block_bytes);
}

bool NetworkRun::has_own_connections() const {
  const Connections *connections = node_.connections.get();
  return connections == nullptr || call_.gpu == nullptr ||
         connections->device() == call_.gpu->shared_device();
}

// Where all ranks manage this, one vote is enough. Only a root knows whether its call is in place.
void NetworkRun::prepare_early() {
  if (node_.connections == nullptr || !node_.connections->settled() || !has_own_connections() ||
      communicator_.gpu_groups(true) != nullptr || !suits_device_run()) {
    return;
  }
  on_device_ = plan_.on_device(communicator_, call_.collective.is_in_place_everywhere());
  try {
    if (on_device_) {
      prepare_on_connections();
    }
  } catch (const DeviceError &) {
    return; // It is tried again after the vote, which tells the others.
  }
}

void NetworkRun::prepare_on_connections() {
  prepare_kernel(
      *node_.connections, network_slots(*node_.connections, cluster_), [&](size_t bytes) {
        return cluster_.process.network.direct_memory(*cluster_.transport, *call_.gpu, bytes);
      });
}

uint64_t NetworkRun::ballot() const {
  const Collective &collective = call_.collective;
  const bool rooted = planner::has_root(plan_.kind);
  const bool in_place = collective.in_place || (rooted && collective.recv.blocks() == 0);
  const uint64_t placing = rooted && cluster_.rank != plan_.root ? 0
                           : in_place                            ? uint64_t{is_in_place}
                                                                 : uint64_t{is_apart};

  // A part does not count the calls of its whole.
  const bool has_others = communicator_.pending > 0 || communicator_.mpi.whole != nullptr;
  return (has_others ? uint64_t{has_other_calls} : 0) |
         (has_own_connections() ? 0 : uint64_t{has_lost_connections}) |
         (device_run_ ? 0 : uint64_t{is_unprepared}) |
         (collective.on_device() ? uint64_t{has_device} : 0) |
         (suits_device_run() ? 0 : uint64_t{is_unsuited}) | placing;
}

NetworkRun::Stage NetworkRun::decide(uint64_t votes) {
  const bool all_alike = ((votes & is_in_place) != 0) != ((votes & is_apart) != 0);
  if ((votes & is_unprepared) != 0 || !all_alike ||
      ((votes & is_in_place) != 0) != call_.collective.is_in_place_everywhere()) {
    device_run_.reset();
  }
  if (plan_.stock ||
      ((votes & has_device) == 0 && !node_.runs_host_in_kernels(call_.collective.call.kind))) {
    outcome_ = Outcome::for_stock;
    return stage_;
  }
  votes_ = votes;
  return (votes & is_unsuited) == 0 && all_alike ? Stage::topology : start_on_host();
}

NetworkRun::Stage NetworkRun::choose_on_device() {
  if (start_stages()) {
    return Stage::run;
  }
  if (!device_run_) {
    on_device_ = plan_.on_device(communicator_, (votes_ & is_in_place) != 0);
  }
  if (!on_device_) {
    return start_on_host();
  }
  if ((votes_ & has_other_calls) == 0) {
    return Stage::connect;
  }
  // All ranks have started it, so no call that gets a later turn is held up for good.
  vote_.emplace(*context_, cluster_.rank == 0 ? cluster_.turns.given++ : 0);
  return Stage::number;
}

void NetworkRun::prepare_kernel(Connections &connections, const SlotOptions &slot_options,
                                const ScheduleLaunch::DirectMemory &direct) {
  ScheduleCall call = *ScheduleCall::in_own_buffers(call_.collective, plan_.signature.block_bytes);
  call.place_roots_output(on_device_->program->shape, cluster_.rank);
  device_run_.emplace(*call_.gpu, connections.executor(), *on_device_->program, slot_options, call,
                      direct);
  connections_ = &connections;
}

// Its messages and its bits are those of the host's executor, so the other ranks need not know.
bool NetworkRun::start_alone() {
  const Collective &collective = call_.collective;
  auto &turns = cluster_.turns;
  // The GPU does not clear the padding of uneven blocks, on which another rank's CPU might trap.
  if (!plan_.on_host || collective.call.kind == gpuccl_reduce_scatter || turns.own_are_taken ||
      packer_->bypasses_queue() ||
      !cost::gpu_pays_alone(collective.bytes(), !collective.facts.pairwise,
                            cluster_.planning->mates.size() > 1) ||
      !suits_device_run() || (collective.in_place && !PackedRun::works_in_place(collective))) {
    return false;
  }
  try {
    if (turns.own_connections == nullptr ||
        turns.own_connections->device() != call_.gpu->shared_device()) {
      turns.own_connections = std::make_unique<Connections>(
          cluster_.process, communicator_.mpi, call_.gpu->shared_device(),
          Connections::Request{
              Connections::Use::plain_calls, {cluster_.rank}, node_.settings, SlotOptions().room});
    }
    if (!turns.own_connections->connect()) {
      return false;
    }
    on_device_ = plan_.on_host;
    prepare_kernel(*turns.own_connections, proxied_slots(collective.facts.element_bytes), {});
  } catch (const DeviceError &error) {
    cluster_.process.warn(staging_loss, error.what());
    return false;
  }
  turns.own_are_taken = true;
  context_->next_phase();
  device_run_->start(call_.queue, &*context_);
  return true;
}

NetworkRun::Stage NetworkRun::connect() {
  if (device_run_) {
    return confirm(0);
  }
  if ((std::exchange(votes_, 0) & has_lost_connections) != 0) {
    node_.connections.reset();
  }
  if (!node_.connect(communicator_.mpi, *call_.gpu, cluster_.room)) {
    return Stage::connect;
  }
  try {
    prepare_on_connections();
  } catch (const DeviceError &error) {
    node_.lose(executor, true, error.what());
  }
  vote_.emplace(*context_, device_run_ ? 0 : 1);
  return Stage::confirm;
}

NetworkRun::Stage NetworkRun::confirm(uint64_t votes) {
  if (votes != 0) {
    end_turn();
    return start_on_host();
  }
  context_->next_phase(false);
  device_run_->start(call_.queue, &*context_);
  return Stage::run;
}

// A kernel that waits would hold up the other calls in its queue, which a blocking call has none
// of.
HostPeer *NetworkRun::find_host_peer() {
  if (!call_.blocking() ||
      !PackedRun::suits_host_peer(*packer_, call_.collective, plan_.signature.block_bytes)) {
    return nullptr;
  }
  std::shared_ptr<HostPeer> &peer = cluster_.turns.host_peer;
  try {
    if (peer == nullptr || peer->device != call_.gpu->shared_device()) {
      peer = std::make_shared<HostPeer>(*call_.gpu);
    }
  } catch (const DeviceError &error) {
    cluster_.process.warn("Short calls between nodes take two kernels", error.what());
    return nullptr;
  }
  return peer.get();
}

NetworkRun::Stage NetworkRun::start_on_host() {
  const Collective &collective = call_.collective;
  if (plan_.on_host) {
    host_peer_ = find_host_peer();
    packed_run_.emplace(*context_, *packer_, collective, *plan_.on_host->program,
                        plan_.signature.block_bytes, host_peer_);
    return Stage::run;
  }
  // Blocks that are known to be short are not worth a further kernel.
  const bool has_stage = (plan_.large || !collective.has_even_blocks()) &&
                         communicator_.mpi.whole == nullptr &&
                         MatesStage::is_needed(cluster_, collective);
  exchange_.emplace(*context_, *packer_, collective, !has_stage);
  if (has_stage) {
    mates_stage_ = std::make_unique<MatesStage>(communicator_.mates(), call_, id_.round);
  }
  return Stage::run;
}

bool NetworkRun::advance_run() {
  if (hierarchical_run_ != nullptr) {
    const bool finished = hierarchical_run_->advance();
    call_.path = hierarchical_run_->path();
    return finished;
  }
  const bool moved = device_run_   ? device_run_->advance()
                     : packed_run_ ? packed_run_->advance()
                                   : exchange_->advance();
  if ((mates_stage_ != nullptr && !mates_stage_->run().advance()) || !moved || !context_->quiet()) {
    return false;
  }
  if (device_run_) {
    set_path(on_device_, true,
             transports_of(device_run_->launch(), *on_device_->program, *connections_));
  } else {
    set_host_path();
  }
  return true;
}

void NetworkRun::set_host_path() {
  const bool by_pieces = packer_->goes_by_pieces(send_side) || packer_->goes_by_pieces(recv_side);
  const unsigned from_device = by_pieces                               ? staged
                               : exchange_ && exchange_->went_direct() ? gpudirect
                                                                       : packed;
  const unsigned transports = (call_.collective.on_device() ? from_device : 0) |
                              (host_peer_ != nullptr ? unsigned{lines} : 0);
  set_path(plan_.on_host, (transports & (packed | gpudirect)) != 0,
           transports | (mates_stage_ != nullptr ? mates_stage_->run().path().transports : 0U));
}

void NetworkRun::set_path(const std::optional<Scheduled> &scheduled, bool on_gpu,
                          unsigned transports) {

  call_.path = {scheduled ? scheduled->algorithm : Algorithm::exchange,
                on_gpu ? call_.gpu->device().runtime().backend() : Backend::cpu,
                static_cast<uint16_t>(transports | transport_of(cluster_.transport->kind())),
                Protocol::simple, static_cast<uint8_t>(scheduled ? scheduled->channels : 0)};
}

std::optional<NetworkRun::Standing> NetworkRun::look_around() {
  const std::unique_lock lock(cluster_.turns.mutex, std::try_to_lock);
  if (!lock || !context_ || cluster_.has_failed()) {
    return {};
  }
  cluster_.check_processes();
  context_->ask_around(hierarchical_run_ != nullptr              ? hierarchical_run_->awaited()
                       : mates_stage_ != nullptr                 ? mates_stage_->run().awaited()
                       : stage_ == Stage::topology               ? communicator_.awaited()
                       : device_run_ || stage_ == Stage::connect ? on_device_->program->peers
                                                                 : std::vector<int>());
  return Standing{context_->activity() +
                      (hierarchical_run_ != nullptr ? hierarchical_run_->activity() : 0),
                  context_->culprits()};
}

bool NetworkRun::drained() {
  const auto now = std::chrono::steady_clock::now();
  if (const Stage last = std::exchange(stage_, Stage::drain); last != Stage::drain) {
    if (Messages *messages =
            last == Stage::connect && node_.connections ? node_.connections->messages() : nullptr) {
      messages->abandon();
    }
    if (last == Stage::topology) {
      communicator_.find_topology(call_.gpu->device()); // Withdraws its messages.
    }
    failed_at_ = now;
    node_.post_failure(cluster_.failure());
    cluster_.spread_failure();
    if (context_) {
      context_->abandon();
    }
  }
  if (!context_) {
    return true;
  }
  if ((hierarchical_run_ != nullptr && !hierarchical_run_->abandon(cluster_.failure())) ||
      (mates_stage_ != nullptr && !mates_stage_->run().abandon(cluster_.failure()))) {
    return false;
  }
  const bool at_rest = (!device_run_ || device_run_->at_rest()) &&
                       (!packer_ || packer_->at_rest()) &&
                       (host_peer_ == nullptr || host_peer_->at_rest()) && context_->quiet();
  return now - failed_at_ >= (at_rest ? least_draining : most_draining);
}

void NetworkRun::end_turn() {
  cluster_.turns.own_are_taken &= !(device_run_ && !plan_.large);
  device_run_.reset();
  cluster_.turns.current += std::exchange(turn_, std::nullopt) ? 1 : 0;
}

void NetworkRun::clear() {
  end_turn();
  hierarchical_run_.reset();
  mates_stage_.reset();
  exchange_.reset();
  packed_run_.reset();
  vote_.reset();
  context_.reset();
}

} // namespace gpuccl
