#include "engine/meeting.hpp"

#include "engine/graph.hpp"
#include "engine/vigil.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace gpuccl {

using Outcome = Call::Outcome;

namespace {

bool can_meet(const gpuccl_host &host, gpuccl_communicator &communicator) {
  return !host.guest && communicator.remote_size == 0 &&
         (host.on_one_node(&communicator) ? communicator.size <= max_node_ranks
                                          : host.in_one_job(&communicator));
}

} // namespace

Meeting::Meeting(Process &process, gpuccl_communicator &communicator)
    : communicator_(communicator),
      meets_(can_meet(process.host, communicator)), node_{process, communicator.rank} {
  if (!meets_) {
    stage_ = Stage::offer;
    settled_ = true;
  }
}

Meeting::~Meeting() {
  if (const Cluster *cluster = cluster_so_far()) {
    node_.process.network.leave(cluster->id);
  }
}

Cluster *Meeting::cluster_so_far() const {
  return (bootstrap_ != nullptr ? bootstrap_->cluster() : cluster_).get();
}

// Open MPI ends two blocking calls early on a rank whose counts are zero. That only works if its
// neighbours' are zero too, but those in another part of the graph need not be.
bool Meeting::draws_everyone(const Collective &collective) {
  const gpuccl_call &call = collective.call;
  if (call.form != gpuccl_blocking || collective.neighbors.on_grid ||
      (call.kind != gpuccl_neighbor_allgather && call.kind != gpuccl_neighbor_alltoall)) {
    return true;
  }
  if (!graph_connected_) {
    graph_connected_ =
        meets_ && communicator_.size <= max_node_ranks && graph_is_connected(collective);
  }
  return *graph_connected_;
}

void Meeting::add(Call &call) {
  const std::lock_guard lock(mutex_);
  if (leaves_to_stock(call.collective.call.kind)) {
    call.finish(Outcome::for_stock);
  } else if (cluster_ != nullptr && !error_) {
    call.finish(Outcome::for_cluster);
  } else {
    agenda_.add(call);
  }
}

void Meeting::advance() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || agenda_.empty()) {
    return;
  }
  // A cluster's calls must hear of a failure there, so that it is passed on to other nodes.
  if (!failure_ && cluster_so_far() == nullptr) {
    failure_ = node_.failure();
  }
  try {
    while (!error_ && !failure_ && !agenda_.empty()) {
      const Stage last = std::exchange(stage_, step());
      // Before the ranks vote again, the caller gets a turn: what they lack may be up to it.
      const bool again =
          stage_ == Stage::offer && (last == Stage::choose || last == Stage::confirm);
      if (stage_ == last || again) {
        return;
      }
    }
  } catch (const std::exception &error) {
    fail(failure_of(node_.process.host, communicator_, error));
  }
  if (error_ || failure_) {
    clear_job();
    agenda_.finish_if(Outcome::failed, [&](Call &call) {
      call.error = in_call(call.collective.call.kind, error_ ? *error_ : *failure_);
      return true;
    });
  }
}

void Meeting::fail(const Error &error) {
  failure_ = failure_.value_or(error);
  node_.post_failure(error);
  if (bootstrap_ != nullptr) {
    bootstrap_->messages().abandon();
  }
  if (Cluster *cluster = cluster_so_far()) {
    cluster->fail(error);
  }
}

void Meeting::give_up(const Error &error) {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    fail(error);
  }
}

std::vector<int> Meeting::look_around(const Call &call) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || failure_ || cluster_ != nullptr || (bootstrap_ == nullptr && !node_.board)) {
    return {};
  }
  if (bootstrap_ != nullptr) {
    return bootstrap_->messages().awaited();
  }
  std::vector<int> awaited;
  const bool in_vote = !node_.board->everyone_posted();
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (!node_.peer(rank).address().on_offer()) {
      fail({gpuccl_remote, name_of_rank(node_.process.host, &communicator_, rank) +
                               " is lost (shm: " + process_ended + ")"});
    }
    if (call.absent != 0 ? (call.absent >> rank & 1) != 0
                         : in_vote && !node_.board->has_posted(rank)) {
      awaited.push_back(rank);
    }
  }
  return awaited;
}

Meeting::Stage Meeting::step() {
  switch (stage_) {
  case Stage::set_up: return set_up();
  case Stage::offer: return offer();
  case Stage::choose: return node_.board->everyone_posted() ? choose() : stage_;
  case Stage::probe: return probe_->advance() ? (clear_job(), Stage::offer) : stage_;
  case Stage::survey: return survey_->advance() ? (clear_job(), Stage::offer) : stage_;
  case Stage::order: return !exposed() || announce_order() ? Stage::bind : stage_;
  case Stage::bind:
    return replay_.state == Replay::State::ready || binding_->try_bind() ? post_confirmation()
                                                                         : stage_;
  case Stage::confirm:
    return may_run_unconfirmed() ? start() : node_.board->everyone_posted() ? confirm() : stage_;
  default:
    // A rank that ran unconfirmed must still see that vote end before it posts in the next.
    return node_.board->everyone_posted() && advance_run() ? finish_job(Outcome::done) : stage_;
  }
}

Meeting::Stage Meeting::set_up() {
  if (bootstrap_ == nullptr) {
    bootstrap_ = std::make_unique<Bootstrap>(node_, communicator_);
  }
  if (!bootstrap_->advance()) {
    return Stage::set_up;
  }
  error_ = bootstrap_->error();
  cluster_ = bootstrap_->cluster();
  bootstrap_.reset();
  settled_.store(true, std::memory_order_release);
  agenda_.finish_if(Outcome::for_stock,
                    [&](const Call &call) { return leaves_to_stock(call.collective.call.kind); });
  agenda_.finish_if(Outcome::for_cluster,
                    [&](const Call &) { return cluster_ != nullptr && !error_; });
  return Stage::offer;
}

Meeting::Stage Meeting::offer() {
  agenda_.post();
  offer_vote_ = node_.board->votes();
  if (exposed()) {
    announce_order(); // While the offers travel.
  }
  return Stage::choose;
}

Meeting::Stage Meeting::repeat() {
  for (Agreed &agreed : agenda_.agree_as_before()) {
    agreed.call->path = agreed.route.path;
    job_.push_back(&agreed);
  }
  binding_.emplace(node_, job_);
  return Stage::order;
}

Meeting::Stage Meeting::choose() {
  const bool as_before = agenda_.all_as_before();
  if (as_before && replay_.state == Replay::State::ready) {
    return repeat();
  }
  replay_ = {};
  const size_t posted = agenda_.posted();
  for (Agreed &agreed : agenda_.agree()) {
    consider(agreed);
  }
  if (job_.empty()) {
    return Stage::offer;
  }
  if (const Agreed &first = *job_.front(); first.route.way == Route::Way::probe) {
    probe_ = std::make_unique<Probe>(node_, first.own().gpu(), first.route.offers);
    return Stage::probe;
  }
  if (const Agreed &first = *job_.front(); first.route.way == Route::Way::survey) {
    survey_ = std::make_unique<Survey>(node_, *first.own().gpu(), first.route.offers);
    return Stage::survey;
  }
  exposed_ranks_ = 0;
  alone_ = true;
  bool repeatable = as_before && job_.size() == posted;
  for (const Agreed *agreed : job_) {
    const Route &route = agreed->route;
    exposed_ranks_ |= way_of(job_) == Route::Way::pipeline ? route.exposed_ranks : 0;
    repeatable &= route.all_mapped() && route.on_gpu;
    alone_ &= route.all_mapped() && route.servers.count == 1 && route.servers.includes(node_.rank);
  }
  replay_.state = repeatable ? Replay::State::recording : Replay::State::none;
  binding_.emplace(node_, job_);
  return Stage::order;
}

void Meeting::consider(Agreed &agreed) {
  Route &route = agreed.route;
  try {
    route.choose(node_);
  } catch (const Error &error) {
    agreed.call->error = error; // All ranks find this alike.
    return agenda_.finish(*agreed.call, Outcome::failed);
  }
  agreed.call->path = route.path;
  if (route.way == Route::Way::stock) {
    agenda_.finish(*agreed.call, Outcome::for_stock);
  } else if (route.way == Route::Way::with_vote) {
    deliver_from_board(agreed);
    agenda_.finish(*agreed.call, Outcome::done);
  } else if (job_.empty() || Pipeline::has_room(job_, route)) {
    agreed.passage_offset = job_.empty() ? 0 : job_.back()->passage_end();
    job_.push_back(&agreed);
  }
}

void Meeting::deliver_from_board(const Agreed &agreed) const {
  const Route &route = agreed.route;
  const Description &description = agreed.own().description();
  std::array<View, max_node_ranks> send;
  std::array<View, max_node_ranks> recv;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const BufferShape &shape = route.shapes[rank][send_side];
    send[rank] = {shape.table != nullptr ? View::Order::packed : View::Order::even,
                  route.offers[rank].input(), shape.block_bytes, 0, &shape};
  }
  recv[node_.rank] =
      View::in_place(description.buffers[recv_side].first, route.shapes[node_.rank][recv_side], 0);
  Launcher launcher(nullptr, description.reduction, Queue::aside);
  deliver(route.transfers, node_.rank, {send, recv, 0, SIZE_MAX}, launcher);
  launcher.finish();
}

// Our own kernels queue behind the program's. Only peers' need the host to look, which is slow.
bool Meeting::announce_order() {
  // A job of several has no blocking call, and only that may be early.
  if (ordered_vote_ != offer_vote_ &&
      (job_.empty() ? agenda_.ordered() : job_.front()->call->ordered())) {
    ordered_vote_ = offer_vote_;
    node_.board->promise(Board::Counter::ordered, ordered_vote_, 0);
  }
  return ordered_vote_ == offer_vote_;
}

Meeting::Stage Meeting::post_confirmation() {
  node_.board->post(binding_->confirmation());
  return Stage::confirm;
}

// Where one rank alone has anything to bind, it need only know that the buffers are ready.
bool Meeting::may_run_unconfirmed() const {
  const Confirmation &mine = binding_->confirmation();
  bool may = alone_ && mine.lost == 0 && !mine.declines;
  for (uint64_t ranks = exposed_ranks_; may && ranks != 0; ranks &= ranks - 1) {
    may = node_.board->promised(Board::Counter::ordered, std::countr_zero(ranks), offer_vote_)
              .has_value();
  }
  return may;
}

Meeting::Stage Meeting::confirm() {
  bool again = false;
  bool declined = false;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto confirmation = node_.board->ballot<Confirmation>(rank);
    if (confirmation.lost != 0) {
      node_.lose(confirmation.lost, rank == node_.rank, binding_->cause());
    }
    again |= confirmation.again || confirmation.lost != 0;
    declined |= confirmation.declines;
  }
  if (declined) {
    replay_ = {};
    return finish_job(Outcome::for_stock);
  }
  if (again) {
    replay_ = {};
    clear_job();
    return Stage::offer;
  }
  return start();
}

Meeting::Stage Meeting::start() {
  const Agreed &first = *job_.front();
  const Queue queue = first.call->blocking() ? Queue::default_stream : Queue::aside;
  if (way_of(job_) == Route::Way::schedule) {
    first.call->path = first.route.scheduled_path;
    schedule_run_ = &binding_->start_schedule(queue);
  } else if (way_of(job_) == Route::Way::relay) {
    relay_.emplace(node_, first, binding_->confirmation(), queue);
  } else {
    pipeline_.emplace(node_, job_, *binding_, queue, replay_).advance();
  }
  return Stage::run;
}

bool Meeting::advance_run() {
  return pipeline_ ? pipeline_->advance() : relay_ ? relay_->advance() : schedule_run_->advance();
}

Meeting::Stage Meeting::finish_job(Outcome outcome) {
  binding_.reset();
  if (replay_.state == Replay::State::recording) {
    replay_.state = Replay::State::ready;
  }
  std::for_each(job_.rbegin(), job_.rend(),
                [&](const Agreed *agreed) { agenda_.finish(*agreed->call, outcome); });
  clear_job();
  return Stage::offer;
}

void Meeting::clear_job() {
  probe_.reset();
  survey_.reset();
  schedule_run_ = nullptr;
  relay_.reset();
  pipeline_.reset();
  binding_.reset();
  job_.clear();
}

} // namespace gpuccl
