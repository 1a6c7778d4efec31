#include "connect/connections.hpp"

#include "plan/schedule/cost_model.hpp"

namespace gpuccl {
namespace {

using stream::Counters;
using stream::P2pFifo;

/// At an inbox's end, one for each member.
using Proofs = std::array<uint64_t, stream::max_ranks>;

/// By member, as bits: those that it names, and those that name it.
std::vector<uint64_t> both_ways(std::vector<uint64_t> pairs) {
  for (size_t from = 0; from < pairs.size(); ++from) {
    for (size_t to = 0; to < pairs.size(); ++to) {
      pairs[to] |= (pairs[from] >> to & 1) << from;
    }
  }
  return pairs;
}

} // namespace

Slab::Handle make_counters(Gpu &gpu, unsigned lanes) {
  std::vector<char> bytes(sizeof(ExecutorState) + sizeof(Counters) +
                          size_t{lanes} * stream::most_line_workers * sizeof(uint16_t));
  Counters counters{};
  std::ranges::fill(counters.lanes,
                    Counters::Lane{first_generation, first_generation, first_generation, 0});
  std::memcpy(&bytes[sizeof(ExecutorState)], &counters, sizeof counters);
  return upload(gpu, bytes.data(), bytes.size());
}

Slab::Handle make_p2p_counts(Gpu &gpu, unsigned parts) {
  const std::vector<uint64_t> counts(size_t{2} * parts, first_generation);
  return upload(gpu, counts.data(), counts.size() * sizeof(uint64_t));
}

std::string writes_are_lost(int rank) {
  return "writes to the GPU memory of rank " + std::to_string(rank) +
         " do not arrive (an IOMMU or ACS can cause this)";
}

Connections::Connections(Process &process, gpuccl_communicator &communicator,
                         std::shared_ptr<Device> device, Request request)
    : process_(process), communicator_(communicator), device_(std::move(device)),
      request_(std::move(request)),
      own_(std::ranges::find(request_.ranks, communicator.rank) - request_.ranks.begin()),
      unreached_(request_.ranks.size()), distant_(request_.ranks.size()) {}

int Connections::tag() const {
  return request_.use == Use::pair      ? gpuccl_pair_tag
         : request_.use == Use::streams ? gpuccl_stream_connect_tag
                                        : gpuccl_connect_tag;
}

bool Connections::connect() {
  while (!settled()) {
    if (stage_ == Stage::topology) {
      if (!topology_->advance()) {
        return false;
      }
      planning_ = topology_->result();
      topology_.reset();
      stage_ = Stage::settled;
    } else if (round_) {
      if (!round_->advance()) {
        return false;
      }
      if (stage_ == Stage::wirings) {
        take_survey();
      } else {
        peers_ = round_->records<PeerInfo>();
      }
      round_.reset();
      stage_ = step();
    } else if (stage_ == Stage::apart) {
      stage_ = step();
    } else if (proof_ticket_ == 0 ||
               watch_.finished(&gpu_of(process_.local, *device_), proof_ticket_)) {
      round_.emplace(process_.host, communicator_, tag(), mine_, request_.ranks);
    } else {
      return false;
    }
  }
  return true;
}

Messages *Connections::messages() {
  return topology_ ? &topology_->messages() : round_ ? &round_->messages() : nullptr;
}

// Each stage but the last two ends in a round of Wirings or PeerInfos.
Connections::Stage Connections::step() {
  switch (stage_) {
  case Stage::apart: introduce(); return Stage::introductions;
  case Stage::introductions:
    if (!can_meet()) {
      return finish_memory();
    }
    if (spans_gpus()) {
      exchange_wirings();
      return Stage::wirings;
    }
    [[fallthrough]];
  case Stage::surveys: shape(); return try_medium(Medium::device);
  case Stage::wirings: return Stage::surveys;
  case Stage::offers:
    for (size_t member = 0; medium_ == Medium::device && member < peers_.size(); ++member) {
      if (member != own_ && peers_[member].working) {
        attempt([&] { loans_.push_back(borrow(process_.local, peers_[member].inbox)); });
      }
    }
    if (!all(&PeerInfo::working)) {
      return give_up_medium();
    }
    attempt([&] { write_to_peers(); });
    return Stage::writes;
  case Stage::writes:
    if (!all(&PeerInfo::working)) {
      return give_up_medium();
    }
    attempt([&] { inspect(); });
    return Stage::verdicts;
  default: return all(&PeerInfo::working) ? judge() : give_up_medium();
  }
}

void Connections::introduce() {
  const gpuccl_host &host = process_.host;
  const DeviceFacts &facts = device_->facts();
  if (const Layout &layout = request_.settings.layout; layout.nodes > 0) {
    mine_.node = layout.gpu_of(host.world_rank, host.world_size) / layout.gpus;
  }
  mine_.host = host_id();
  mine_.gpu = facts.identity;
  mine_.named_gpu = name_of_gpu(*device_, request_.settings.layout, host);
  mine_.process = this_process();
  mine_.status_page = request_.status_page;
  mine_.wanted_lanes = request_.settings.channels;
  mine_.multiprocessors = facts.multiprocessors;
  mine_.crowd = divide_up(host.local_size, device_->runtime().device_count());
  mine_.backend = device_->runtime().backend();
  mine_.time_sliced = facts.time_sliced;
  mine_.zero_copy = request_.settings.zero_copy != ZeroCopy::nowhere;
  Gpu &gpu = gpu_of(process_.local, *device_);
  mine_.generation = gpu.generation();
  mine_.room = cost::inbox_room(gpu.slab().lent_bytes());
}

bool Connections::can_meet() const {
  return std::ranges::all_of(peers_, [&](const PeerInfo &info) {
    return info.host == mine_.host && info.node == mine_.node && info.backend == mine_.backend;
  });
}

bool Connections::spans_gpus() const {
  return std::ranges::count(peers_, mine_.named_gpu, &PeerInfo::named_gpu) < std::ssize(peers_);
}

void Connections::exchange_wirings() {
  Wiring own{};
  try {
    own = process_.topologies.wiring_of(*device_);
  } catch (const DeviceError &) {
    own = {}; // The search for channels says why.
  }
  round_.emplace(process_.host, communicator_, tag(), own, request_.ranks);
}

void Connections::take_survey() {
  std::vector<uint64_t> gpus(peers_.size());
  std::ranges::transform(peers_, gpus.begin(), &PeerInfo::named_gpu);
  mine_.survey = survey(process_, request_.settings, mine_.backend, std::move(gpus),
                        round_->records<Wiring>(), static_cast<int>(own_), across_nodes());
  mine_.zero_copy &= mine_.survey.over_pcie == 0 || reads_over_pcie(request_.settings);
}

void Connections::shape() {
  const bool spins = request_.use != Use::plain_calls;
  const bool pretends_nodes = request_.settings.layout.nodes > 1;
  unsigned lanes = stream::max_lanes;
  size_t room = across_nodes() ? request_.network_room : SIZE_MAX;
  double bandwidth = mine_.survey.bandwidth;
  std::ranges::transform(peers_, distant_.begin(),
                         [](const PeerInfo &info) { return info.survey.distant; });
  distant_ = both_ways(distant_);
  for (const PeerInfo &info : peers_) {
    bandwidth = std::min(bandwidth, info.survey.bandwidth);
    const auto here = static_cast<unsigned>(std::ranges::count(peers_, info.gpu, &PeerInfo::gpu));
    const unsigned sharers = here > 1 || pretends_nodes ? std::max(here, info.crowd) : 1;
    lanes = std::min(lanes,
                     cost::most_team_lanes(info.multiprocessors / (info.time_sliced ? 1 : sharers),
                                           info.wanted_lanes, spins));
    room = std::min(room, info.room);
    executor_.takes_turns |= sharers > 1 && info.time_sliced;
    executor_.sharers = std::max(executor_.sharers, sharers);
  }
  if (spins && request_.use != Use::probe && executor_.takes_turns &&
      process_.host.local_rank == 0) {
    process_.warn("Calls on streams take over ten times as long as they need", lack_of_mps);
  }
  executor_.spinning_blocks = spins ? lanes : 0;
  team_.lanes = lanes;
  team_.rank = executor_.rank = own_;
  team_.ranks = peers_.size();
  if (request_.use == Use::probe) {
    return;
  }
  if (request_.use == Use::pair) {
    inbox_bytes_ = cost::send_parts(bandwidth, lanes, room) * sizeof(P2pFifo);
    return;
  }
  if (across_nodes() && !spins) {
    team_.lanes = 1; // A plain call is never a round there.
  } else {
    cost::shape_team(team_, room, executor_.takes_turns);
  }
  const bool alone = peers_.size() == 1;
  executor_.slots_offset = team_.areas_end();
  executor_.signals_offset =
      std::max(team_.slots_end(), team_.areas_end() + (alone ? 0 : request_.network_room));
  inbox_bytes_ =
      executor_.signals_offset + (alone ? 0 : peers_.size() * max_lanes * sizeof(Signals));
}

Connections::Stage Connections::try_medium(Medium medium) {
  medium_ = medium;
  if ((request_.transports & (medium == Medium::device ? arena : shm)) == 0) {
    return give_up_medium();
  }
  mine_.working = true;
  attempt([&] {
    Gpu &gpu = gpu_of(process_.local, *device_);
    gpu.require_kernels();
    if (counters_ == nullptr) {
      counters_ =
          has_team() ? make_counters(gpu, team_.lanes) : make_p2p_counts(gpu, P2pFifo::most_parts);
    }
    mine_.inbox = inboxes_.at(static_cast<size_t>(medium))
                      .emplace(process_.local, *device_, inbox_bytes_ + sizeof(Proofs),
                               medium == Medium::device, peers_.size() - 1)
                      .address();
  });
  return Stage::offers;
}

Connections::Stage Connections::give_up_medium() {
  inboxes_.at(static_cast<size_t>(medium_)).reset();
  addresses().clear();
  if (medium_ == Medium::host) {
    return finish_memory();
  }
  loans_.clear();
  return try_medium(Medium::host);
}

// A runtime may refuse a pair, and may also take one whose writes are lost. Two GPUs are tried
// once.
void Connections::write_to_peers() {
  Inbox &inbox = *inboxes_.at(static_cast<size_t>(medium_));
  const char *proof = counters_->data() + (has_team() ? sizeof(ExecutorState) : 0);
  Gpu &gpu = gpu_of(process_.local, *device_);
  Launcher launcher(&gpu, {}, Queue::aside);
  addresses().assign(peers_.size(), nullptr);
  addresses()[own_] = inbox.data();
  mine_.reached = uint64_t{1} << own_;
  for (size_t member = 0; member < peers_.size(); ++member) {
    const PeerInfo &info = peers_[member];
    const bool on_device = medium_ == Medium::device;
    const std::optional<Gpu::Reach> known =
        member == own_ ? Gpu::Reach::none
        : on_device    ? gpu.reaches(*process_.local.connect(info.inbox.segment), info.generation)
                       : std::optional<Gpu::Reach>();
    try {
      if (known != Gpu::Reach::none) {
        char *const theirs = addresses()[member] = inbox.map(info.inbox);
        mine_.reached |= uint64_t{known.has_value()} << member;
        if (!known && !(on_device && fault_strikes(Fault::peer_write))) {
          launcher.copy(proof, theirs + inbox_bytes_ + own_ * sizeof(uint64_t), sizeof(uint64_t));
        }
      }
    } catch (const DeviceError &error) {
      cause_ = error.what();
    }
  }
  proof_ticket_ = launcher.finish();
}

void Connections::inspect() {
  Proofs proofs{};
  device_->copy_engine().copy_and_wait(
      {addresses()[own_] + inbox_bytes_, reinterpret_cast<char *>(proofs.data()), sizeof proofs});
  mine_.writers = 0;
  for (size_t member = 0; member < peers_.size(); ++member) {
    mine_.writers |= uint64_t{proofs.at(member) == first_generation} << member;
  }
}

void Connections::remember_reach(uint64_t unreached) const {
  for (size_t member = 0; member < peers_.size(); ++member) {
    const auto is_in = [&](uint64_t members) { return (members >> member & 1) != 0; };
    if (member != own_) {
      gpu_of(process_.local, *device_)
          .set_reaches(*process_.local.connect(peers_[member].inbox.segment),
                       peers_[member].generation,
                       is_in(unreached)                ? Gpu::Reach::none
                       : is_in(distant_[own_])         ? Gpu::Reach::distant
                       : is_in(mine_.survey.over_pcie) ? Gpu::Reach::over_pcie
                                                       : Gpu::Reach::linked);
    }
  }
}

// If only some pairs fail on the device or are distant, schedules keep it for the others.
Connections::Stage Connections::judge() {
  std::vector<uint64_t> unreached(peers_.size());
  for (size_t from = 0; from < peers_.size(); ++from) {
    for (size_t to = 0; to < peers_.size(); ++to) {
      unreached[from] |= (~(peers_[to].writers >> from | peers_[from].reached >> to) & 1) << to;
    }
  }
  if (medium_ == Medium::device) {
    remember_reach(unreached[own_]);
  }
  if (unreached[own_] != 0 && cause_.empty()) {
    cause_ = writes_are_lost(request_.ranks[std::countr_zero(unreached[own_])]);
  }
  if (std::ranges::max(unreached) == 0 &&
      (medium_ == Medium::host || std::ranges::max(distant_) == 0)) {
    return finish_memory();
  }
  const auto is_cut_off = [&](uint64_t ranks) {
    return std::popcount(ranks) + 1 == std::ssize(peers_);
  };
  if (medium_ == Medium::host || std::ranges::any_of(unreached, is_cut_off) ||
      std::ranges::all_of(distant_, is_cut_off)) {
    return give_up_medium();
  }
  unreached_ = unreached;
  return try_medium(Medium::host);
}

Connections::Stage Connections::finish_memory() {
  // Host memory is tried only where some pair needs it.
  if (!has(Medium::host) && std::ranges::max(unreached_) != 0) {
    executor_.inboxes = {};
  }
  if (has(Medium::host) && has(Medium::device)) {
    executor_.host_links = both_ways(unreached_)[own_] | distant_[own_];
  }
  if (transport() == 0) {
    team_.rank = 0;
    team_.ranks = 1;
  }
  if (counters_ != nullptr && has_team()) {
    executor_.state = reinterpret_cast<ExecutorState *>(counters_->data());
    team_.counters = reinterpret_cast<Counters *>(executor_.state + 1);
  }
  if (!may_schedule()) {
    return Stage::settled;
  }
  topology_.emplace(process_, communicator_, tag(), *device_, request_.settings.layout,
                    request_.ranks,
                    Arrangement{.gpus = {}, .unreached = unreached_, .distant = distant_});
  return Stage::topology;
}

bool Connections::may_schedule() const {
  if (!has_team() || across_nodes() || transport() == 0) {
    return false;
  }
  bool may = spans_gpus();
  for (int kind = 0; kind < gpuccl_kinds; ++kind) {
    may |= process_.topologies.wants_schedules(request_.settings, static_cast<gpuccl_kind>(kind),
                                               static_cast<int>(peers_.size()));
  }
  return may;
}

template <class Step> void Connections::attempt(Step step) {
  try {
    step();
  } catch (const DeviceError &error) {
    mine_.working = false;
    cause_ = error.what();
  }
}

bool Connections::all(bool PeerInfo::*flag) const { return std::ranges::all_of(peers_, flag); }

unsigned Connections::transports_of(const ScheduleProgram &program) const {
  const uint64_t on_host = has(Medium::device) ? executor_.host_links : UINT64_MAX;
  unsigned used = 0;
  for (const ScheduleProgram::LaneTraffic &lane : program.lanes) {
    for (const uint16_t link : {lane.from_end.link, lane.to_end.link}) {
      if (link != Connection::to_proxy) {
        used |= (on_host >> link & 1) != 0 ? shm : arena;
      }
    }
  }
  return used;
}

std::span<char *const> Connections::inboxes() const {
  static constexpr std::array<char *, 1> alone{};
  return transport() == 0 ? std::span<char *const>(alone)
                          : executor_.inboxes.at(static_cast<size_t>(
                                has(Medium::host) ? Medium::host : Medium::device));
}

stream::P2pConnection Connections::connection(bool sends) const {
  const size_t other = peers_.size() - 1 - own_;
  stream::P2pConnection connection{};
  connection.counts = reinterpret_cast<uint64_t *>(counters_->data());
  connection.own = reinterpret_cast<P2pFifo *>(inboxes()[own_]);
  connection.far = reinterpret_cast<P2pFifo *>(inboxes()[other]);
  connection.peer = request_.ranks[other];
  connection.parts = inbox_bytes_ / sizeof(P2pFifo);
  connection.sends = sends;
  return connection;
}

} // namespace gpuccl
