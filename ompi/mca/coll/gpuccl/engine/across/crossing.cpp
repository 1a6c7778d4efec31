#include "engine/across/crossing.hpp"

#include "engine/vigil.hpp"
#include "schedule/digest.hpp"

namespace gpuccl {
namespace {

using namespace std::chrono_literals;
using Outcome = Call::Outcome;

/// Time for the kernels of this node's other ranks to leave, which may write to this rank's arena.
constexpr auto least_draining = 100ms;
constexpr auto most_draining = 1s;

enum FirstVote : uint64_t { has_device = 1, is_unsuited = 2, is_in_place = 4, is_apart = 8 };
enum SecondVote : uint64_t { gave_way = 1, lacks_something = 2 };

} // namespace

Outcome Crossing::advance(bool polls_network) {
  const Network::Turn turn(cluster_.process.network);
  if (!turn) {
    return Outcome::pending;
  }
  try {
    if (polls_network) {
      cluster_.process.network.poll();
    }
    cluster_.check_transports();
    if (const std::optional<Error> error = node_.failure()) {
      cluster_.fail(*error);
    }
    for (bool moved = true; moved && !cluster_.has_failed() && outcome_ == Outcome::pending;) {
      const Stage last = std::exchange(stage_, step());
      moved = stage_ != last;
    }
  } catch (const std::exception &cause) {
    const auto *error = dynamic_cast<const Error *>(&cause);
    cluster_.fail(error != nullptr && error->kind() == gpuccl_mismatch
                      ? *error
                      : failure_of(call_.collective.host, call_.collective.communicator, cause));
  }
  if (cluster_.has_failed() && outcome_ == Outcome::pending && drained()) {
    call_.error = in_call(call_.collective.call.kind, cluster_.failure());
    outcome_ = Outcome::failed;
  }
  if (outcome_ != Outcome::pending) {
    clear();
  }
  return outcome_;
}

Crossing::Stage Crossing::step() {
  switch (stage_) {
  case Stage::begin: return begin();
  case Stage::order:
    if (packer_->bypasses_queue() && !call_.ordered()) {
      return stage_;
    }
    return itinerary_.large ? Stage::arrive : start_on_host();
  case Stage::arrive:
    // While another call has the lease, a vote would only have to be repeated.
    if (suits_device_run() && !cluster_.process.station.lease().is_free()) {
      return stage_;
    }
    vote_.emplace(*conversation_, ballot());
    return Stage::vote;
  case Stage::vote:
  case Stage::confirm: {
    const std::optional<uint64_t> votes = vote_->advance();
    return !votes ? stage_ : stage_ == Stage::vote ? decide(*votes) : confirm(*votes);
  }
  case Stage::lease: return take_lease();
  default: outcome_ = advance_run() ? Outcome::done : outcome_; return stage_;
  }
}

Crossing::Stage Crossing::begin() {
  conversation_.emplace(cluster_, id_, itinerary_.signature, itinerary_.root);
  packer_.emplace(call_.collective, call_.description, call_.gpu, queue());
  return Stage::order;
}

bool Crossing::suits_device_run() const {
  const auto is_plain = [&](Side side) {
    return packer_->shape(side).blocks == 0 ||
           (packer_->on_device(side) &&
            packer_->even_blocks(side, itinerary_.signature.block_bytes) != nullptr);
  };
  return is_plain(send_side) && is_plain(recv_side) &&
         ScheduleRun::supports(call_.description.reduction) && (node_.transports & executor) != 0;
}

uint64_t Crossing::ballot() const {
  const Collective &collective = call_.collective;
  const bool rooted = planner::has_root(itinerary_.kind);
  const bool in_place = collective.in_place || (rooted && collective.recv.blocks() == 0);
  const uint64_t placing = rooted && cluster_.rank != itinerary_.root ? 0
                           : in_place                                 ? uint64_t{is_in_place}
                                                                      : uint64_t{is_apart};
  return (collective.on_device() ? uint64_t{has_device} : 0) |
         (suits_device_run() ? 0 : uint64_t{is_unsuited}) | placing;
}

Crossing::Stage Crossing::decide(uint64_t votes) {
  if ((votes & has_device) == 0 && !node_.runs_host_in_kernels(call_.collective.call.kind)) {
    outcome_ = Outcome::for_stock;
    return stage_;
  }
  const bool in_place = (votes & is_in_place) != 0;
  if ((votes & is_unsuited) == 0 && in_place != ((votes & is_apart) != 0)) {
    on_device_ = itinerary_.schedule(cluster_, node_, in_place);
  }
  if (!on_device_) {
    return start_on_host();
  }
  planner::Digest id;
  id.add(cluster_.id, same_bits<uint64_t>(id_), ++attempts_);
  lease_id_ = id.value() >> 1;
  return Stage::lease;
}

Crossing::Stage Crossing::take_lease() {
  const Lease::Answer answer = cluster_.process.station.lease().request(*lease_id_);
  if (answer == Lease::Answer::wait) {
    return stage_;
  }
  uint64_t bits = answer == Lease::Answer::give_way ? uint64_t{gave_way} : 0;
  try {
    const size_t block_bytes = itinerary_.signature.block_bytes;
    ScheduleCall call{call_.description.reduction, packer_->even_blocks(send_side, block_bytes),
                      packer_->even_blocks(recv_side, block_bytes), block_bytes};
    call.place_roots_output(on_device_->program->shape, cluster_.rank);
    if (bits == 0) {
      device_run_.emplace(*conversation_, node_, *call_.gpu, *on_device_->program, call, queue());
    }
  } catch (const DeviceError &error) {
    node_.lose(executor, true, error.what());
    bits = lacks_something;
  }
  vote_.emplace(*conversation_, bits);
  return Stage::confirm;
}

Crossing::Stage Crossing::confirm(uint64_t votes) {
  if (votes == 0) {
    return Stage::run;
  }
  drop_lease();
  on_device_.reset();
  return Stage::arrive;
}

Crossing::Stage Crossing::start_on_host() {
  const Collective &collective = call_.collective;
  if (itinerary_.on_host) {
    packed_run_.emplace(*conversation_, *packer_, collective, *itinerary_.on_host->program,
                        itinerary_.signature.block_bytes);
  } else {
    exchange_.emplace(*conversation_, *packer_, collective);
  }
  return Stage::run;
}

bool Crossing::advance_run() {
  const bool moved = device_run_   ? device_run_->advance()
                     : packed_run_ ? packed_run_->advance()
                                   : exchange_->advance();
  if (!moved || !conversation_->quiet()) {
    return false;
  }
  if (device_run_) {
    set_path(on_device_, true, device_run_->transports());
  } else {
    const bool by_pieces = packer_->goes_by_pieces(send_side) || packer_->goes_by_pieces(recv_side);
    const unsigned from_device = by_pieces ? staged : packed;
    set_path(itinerary_.on_host, false, call_.collective.on_device() ? from_device : 0);
  }
  return true;
}

void Crossing::set_path(const std::optional<Scheduled> &scheduled, bool on_gpu,
                        unsigned transports) {
  const bool used_gpu = on_gpu || (transports & packed) != 0;
  call_.path = {scheduled ? scheduled->algorithm : Algorithm::exchange,
                used_gpu ? call_.gpu->device().runtime().backend() : Backend::cpu,
                static_cast<uint16_t>(transports | transport_of(cluster_.transport->kind())),
                Protocol::simple, static_cast<uint8_t>(scheduled ? scheduled->channels : 0)};
}

std::optional<Crossing::Standing> Crossing::look_around() {
  const Network::Turn turn(cluster_.process.network);
  if (!turn || !conversation_ || cluster_.has_failed()) {
    return {};
  }
  cluster_.check_processes();
  conversation_->ask_around(device_run_ ? device_run_->awaited_mates() : std::vector<int>());
  return Standing{conversation_->activity(), conversation_->culprits()};
}

bool Crossing::drained() {
  const auto now = std::chrono::steady_clock::now();
  if (std::exchange(stage_, Stage::drain) != Stage::drain) {
    failed_at_ = now;
    node_.post_failure(cluster_.failure());
    cluster_.spread_failure();
    if (conversation_) {
      conversation_->abandon();
    }
  }
  if (!conversation_) {
    return true;
  }
  const bool at_rest = (!device_run_ || device_run_->at_rest()) &&
                       (!packer_ || packer_->at_rest()) && conversation_->quiet();
  return now - failed_at_ >= (at_rest ? least_draining : most_draining);
}

void Crossing::drop_lease() {
  device_run_.reset();
  if (lease_id_) {
    cluster_.process.station.lease().release(*std::exchange(lease_id_, std::nullopt));
  }
}

void Crossing::clear() {
  drop_lease();
  exchange_.reset();
  packed_run_.reset();
  vote_.reset();
  conversation_.reset();
}

} // namespace gpuccl
