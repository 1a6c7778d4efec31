#include "core/node_queue.hpp"

#include "core/watchdog.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace gpuccl {

using Outcome = Call::Outcome;

void NodeQueue::add(Call &call) {
  const std::lock_guard lock(mutex_);
  if (communicator_.leaves_to_stock(call.collective.call.kind)) {
    call.finish(Outcome::for_stock);
  } else if (communicator_.is_set_up() && communicator_.cluster() != nullptr) {
    call.finish(Outcome::for_cluster);
  } else {
    agenda_.add(call);
  }
}

bool NodeQueue::advance(bool uses_mpi) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  try {
    while (lock && !agenda_.empty()) {
      if (!uses_mpi &&
          (stage_ == Stage::set_up || stage_ == Stage::probe || stage_ == Stage::connect)) {
        return false;
      }
      if (stage_ != Stage::set_up && communicator_.failure() != nullptr) {
        end_calls();
        break;
      }
      const Stage last = std::exchange(stage_, step());
      // Before the ranks vote again, the caller gets a turn: what they lack may be up to it.
      const bool again =
          stage_ == Stage::offer && (last == Stage::choose || last == Stage::confirm);
      if (stage_ == last || again) {
        break;
      }
    }
  } catch (const std::exception &error) {
    communicator_.fail(failure_of(node_.process.host, communicator_.mpi, error));
  }
  return true;
}

bool NodeQueue::is_voting() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock && (stage_ == Stage::offer || stage_ == Stage::choose || stage_ == Stage::confirm);
}

void NodeQueue::end_calls() {
  if (Messages *messages = stage_ == Stage::connect ? node_.connections->messages()
                           : stage_ == Stage::probe ? probe_->messages()
                                                    : nullptr) {
    messages->abandon();
  }
  if (binding_) {
    binding_->abandon();
  }
  stage_ = drop_batch();
  agenda_.finish_if(Outcome::failed, [&](Call &call) {
    call.error = communicator_.error_for(call.collective.call.kind);
    return true;
  });
}

std::vector<int> NodeQueue::look_around(const Call &call) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || communicator_.failure() != nullptr) {
    return {};
  }
  if (stage_ == Stage::set_up) {
    return communicator_.awaited();
  }
  if (communicator_.cluster() != nullptr || !node_.control) {
    return {};
  }
  std::vector<int> awaited;
  const bool in_vote = !node_.control->everyone_posted();
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (!is_alive(node_.peer(rank).address().process)) {
      communicator_.fail(
          {gpuccl_remote, name_of_rank(node_.process.host, &communicator_.mpi, rank) +
                              " is lost (shm: " + process_ended + ")"});
    }
    if (call.absent != 0 ? (call.absent >> rank & 1) != 0
                         : in_vote && !node_.control->has_posted(rank)) {
      awaited.push_back(rank);
    }
  }
  return awaited;
}

NodeQueue::Stage NodeQueue::step() {
  switch (stage_) {
  case Stage::set_up: return set_up();
  case Stage::offer: return offer();
  case Stage::choose: return node_.control->everyone_posted() ? choose() : stage_;
  case Stage::probe: return probe_->advance() ? drop_batch() : stage_;
  case Stage::connect:
    return node_.connect(communicator_.mpi, *connecting_, 0) ? drop_batch() : stage_;
  case Stage::order: return !exposed() || announce_order() ? bind() : stage_;
  case Stage::confirm:
    return may_run_unconfirmed() ? start() : node_.control->everyone_posted() ? confirm() : stage_;
  default:
    // A rank that ran unconfirmed must still see that vote end before it posts in the next.
    return node_.control->everyone_posted() && advance_run() ? finish_batch(Outcome::done) : stage_;
  }
}

NodeQueue::Stage NodeQueue::set_up() {
  if (!communicator_.set_up()) {
    return Stage::set_up;
  }
  agenda_.finish_if(Outcome::for_stock, [&](const Call &call) {
    return communicator_.leaves_to_stock(call.collective.call.kind);
  });
  agenda_.finish_if(Outcome::for_cluster,
                    [&](const Call &) { return communicator_.cluster() != nullptr; });
  return Stage::offer;
}

NodeQueue::Stage NodeQueue::offer() {
  agenda_.post();
  offer_vote_ = node_.control->votes();
  if (exposed()) {
    announce_order(); // While the offers travel.
  }
  return Stage::choose;
}

NodeQueue::Stage NodeQueue::repeat() {
  for (Agreed &agreed : agenda_.agree_as_before()) {
    agreed.call->path = agreed.plan.path;
    batch_.push_back(&agreed);
  }
  binding_.emplace(node_, batch_);
  return Stage::order;
}

NodeQueue::Stage NodeQueue::choose() {
  const bool as_before = agenda_.all_as_before();
  if (as_before && replay_.state == Replay::State::ready) {
    return repeat();
  }
  replay_ = {};
  const size_t posted = agenda_.posted();
  for (Agreed &agreed : agenda_.agree()) {
    consider(agreed);
  }
  if (batch_.empty()) {
    return Stage::offer;
  }
  if (const Agreed &first = *batch_.front(); first.plan.way == NodePlan::Way::probe) {
    probe_ =
        std::make_unique<Probe>(node_, communicator_.mpi, first.own().gpu(), first.plan.offers);
    return Stage::probe;
  }
  if (const Agreed &first = *batch_.front(); first.plan.way == NodePlan::Way::connect) {
    connecting_ = first.own().gpu();
    return Stage::connect;
  }
  if (way_of(batch_) == NodePlan::Way::all_pairs) {
    return start_all_pairs();
  }
  exposed_ranks_ = 0;
  alone_ = true;
  bool repeatable = as_before && batch_.size() == posted;
  for (const Agreed *agreed : batch_) {
    const NodePlan &plan = agreed->plan;
    exposed_ranks_ |= way_of(batch_) == NodePlan::Way::pipeline ? plan.exposed_ranks : 0;
    repeatable &= plan.all_mapped() && plan.on_gpu;
    alone_ &= plan.all_mapped() && plan.servers.count == 1 && plan.servers.includes(node_.rank);
  }
  replay_.state = repeatable ? Replay::State::recording : Replay::State::none;
  binding_.emplace(node_, batch_);
  return Stage::order;
}

void NodeQueue::consider(Agreed &agreed) {
  NodePlan &plan = agreed.plan;
  try {
    plan.choose(node_);
  } catch (const Error &error) {
    agreed.call->error = error; // All ranks find this alike.
    return agenda_.finish(*agreed.call, Outcome::failed);
  }
  agreed.call->path = plan.path;
  if (plan.way == NodePlan::Way::stock) {
    agenda_.finish(*agreed.call, Outcome::for_stock);
  } else if (plan.way == NodePlan::Way::with_vote) {
    deliver_inline(agreed);
    agenda_.finish(*agreed.call, Outcome::done);
  } else if (batch_.empty() || Pipeline::has_room(batch_, plan)) {
    agreed.passage_offset = batch_.empty() ? 0 : batch_.back()->passage_end();
    batch_.push_back(&agreed);
  }
}

void NodeQueue::deliver_inline(const Agreed &agreed) const {
  const NodePlan &plan = agreed.plan;
  const Description &description = agreed.own().description();
  std::array<View, max_node_ranks> send;
  std::array<View, max_node_ranks> recv;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const BufferShape &shape = plan.shapes[rank][send_side];
    send[rank] = {shape.table != nullptr ? View::Order::packed : View::Order::even,
                  plan.offers[rank].input(), shape.block_bytes, 0, &shape};
  }
  recv[node_.rank] =
      View::in_place(description.buffers[recv_side].first, plan.shapes[node_.rank][recv_side], 0);
  Launcher launcher(nullptr, description.reduction, Queue::aside);
  deliver(plan.transfers, node_.rank, {send, recv, 0, SIZE_MAX}, launcher);
  launcher.finish();
}

// Our own kernels queue behind the program's. Only peers' need the host to look, which is slow.
bool NodeQueue::announce_order() {
  // A batch of several has no blocking call, and only that may be early.
  if (ordered_vote_ != offer_vote_ &&
      (batch_.empty() ? agenda_.ordered() : batch_.front()->call->ordered())) {
    ordered_vote_ = offer_vote_;
    node_.control->promise(ControlSegment::Counter::ordered, ordered_vote_, 0);
  }
  return ordered_vote_ == offer_vote_;
}

NodeQueue::Stage NodeQueue::bind() {
  if (replay_.state != Replay::State::ready) {
    binding_->bind();
  }
  node_.control->post(binding_->confirmation());
  return Stage::confirm;
}

// Where one rank alone has anything to bind, it need only know that the buffers are ready.
bool NodeQueue::may_run_unconfirmed() const {
  const Confirmation &mine = binding_->confirmation();
  bool may = alone_ && mine.lost == 0 && !mine.declines;
  for (uint64_t ranks = exposed_ranks_; may && ranks != 0; ranks &= ranks - 1) {
    may = node_.control
              ->promised(ControlSegment::Counter::ordered, std::countr_zero(ranks), offer_vote_)
              .has_value();
  }
  return may;
}

NodeQueue::Stage NodeQueue::confirm() {
  bool again = !binding_->note_passages();
  bool declined = false;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto confirmation = node_.control->ballot<Confirmation>(rank);
    if (confirmation.lost != 0) {
      node_.lose(confirmation.lost, rank == node_.rank, binding_->cause());
    }
    again |= confirmation.again || confirmation.lost != 0;
    declined |= confirmation.declines;
  }
  if (declined) {
    replay_ = {};
    return finish_batch(Outcome::for_stock);
  }
  if (again) {
    replay_ = {};
    return drop_batch();
  }
  return start();
}

NodeQueue::Stage NodeQueue::start() {
  if (const Agreed &first = *batch_.front(); way_of(batch_) == NodePlan::Way::schedule) {
    first.call->path = first.plan.schedule.path;
    schedule_run_ = &binding_->schedule_run();
    schedule_run_->start(queue());
  } else {
    pipeline_.emplace(node_, batch_, *binding_, queue(), replay_).advance();
  }
  return Stage::run;
}

// It has nothing to bind, so it needs no second vote.
NodeQueue::Stage NodeQueue::start_all_pairs() {
  const Agreed &agreed = *batch_.front();
  agreed.call->path.transports = arena;
  exposed_ranks_ = 0;
  all_pairs_.emplace(agreed, *node_.connections, queue());
  return Stage::run;
}

bool NodeQueue::advance_run() {
  return pipeline_    ? pipeline_->advance()
         : all_pairs_ ? all_pairs_->advance()
                      : schedule_run_->advance();
}

NodeQueue::Stage NodeQueue::finish_batch(Outcome outcome) {
  binding_.reset();
  if (replay_.state == Replay::State::recording) {
    replay_.state = Replay::State::ready;
  }
  std::for_each(batch_.rbegin(), batch_.rend(),
                [&](const Agreed *agreed) { agenda_.finish(*agreed->call, outcome); });
  return drop_batch();
}

NodeQueue::Stage NodeQueue::drop_batch() {
  probe_.reset();

  schedule_run_ = nullptr;
  all_pairs_.reset();
  pipeline_.reset();
  binding_.reset();
  batch_.clear();
  return Stage::offer;
}

} // namespace gpuccl
