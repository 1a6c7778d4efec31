#include "core/operation.hpp"

#include "core/progress_thread.hpp"
#include "plan/algorithms/patterns.hpp"
#include "plan/schedule/cost_model.hpp"

#include <numeric>
#include <utility>

namespace gpuccl {

namespace {

thread_local Operation *in_stock_component = nullptr;

} // namespace

Operation::Operation(Communicator &communicator, NodeQueue &node_queue, const gpuccl_call &call)
    : communicator_(communicator), collective_(communicator.process, communicator.mpi, call),
      needs_order_(collective_.needs_order(communicator.reproducible && !call.internal)) {
  Process &process = communicator.process;
  Locator locator(process.runtimes);
  collective_.locate(locator);
  const bool alone_on_host =
      communicator.mpi.size == 1 && !collective_.on_device() && !process.cpu_device;
  if (!is_empty_ && !call.internal && communicator.draws_everyone(collective_) && !alone_on_host &&
      !communicator.leaves_to_stock(call.kind) && Description::fits(collective_)) {
    node_queue_ = &node_queue;
    description_.emplace(collective_);
  }
}

bool Operation::passes_untouched() const {
  return node_queue_ == nullptr && !is_empty_ && !needs_order_ &&
         collective_.place().runtime == nullptr &&
         (collective_.call.internal || reduces(collective_.call.kind));
}

void Operation::start(Starting &starting) {
  const gpuccl_call &call = collective_.call;
  started_ = collective_.process.report.now();
  const bool fresh = std::exchange(located_, false) && call.form != gpuccl_persistent;
  // The same address may be another allocation by now.
  const bool moved = !fresh && collective_.locate(starting.locator);
  stage_ = Stage::started;
  stock_run_.reset();
  watchdog_ = {};
  starts_ = starting.round.value_or(starts_ + 1);
  if (collective_.on_device()) {
    range_.emplace(*collective_.place().runtime, title_of(call.kind, call.form));
  }
  const bool renews = node_queue_ == nullptr || !call_ || moved || !call_->offer;
  if (renews) {
    gpu_ = collective_.on_device() ? collective_.find_gpu() : nullptr;
  }
  follow_default_stream(starting);
  if (node_queue_ == nullptr) {
    return;
  }
  if (renews) {
    call_.emplace(collective_, *description_).gpu = gpu_;
  }
  call_->order = order_;
}

void Operation::follow_default_stream(Starting &starting) {
  if (collective_.place().runtime == nullptr) {
    return order_.reset();
  }
  const Location place = collective_.place_of_default_stream(gpu_);
  if (starting.order == nullptr || starting.order->place().runtime != place.runtime ||
      starting.order->place().ordinal != place.ordinal) {
    starting.order = std::make_shared<StreamPosition>(position_on(gpu_, place));
    if (collective_.call.form != gpuccl_blocking) {
      starting.order->set(true);
    }
  }
  order_ = starting.order;
}

// A blocking call's kernels go into the default stream, unless they could be held up there. Any
// other call stays out until that has passed, where it holds up no later one.
bool Operation::enter() {
  if (stage_ != Stage::started) {
    return true;
  }
  const bool aside = collective_.call.form != gpuccl_blocking ||
                     (gpu_ != nullptr && gpu_->device().default_stream_may_be_held());
  const bool waits = aside || collective_.has_host_part_in_use();
  if (order_ != nullptr && waits && !order_->passed()) {
    return false;
  }
  stage_ = node_queue_ != nullptr ? Stage::node_queue : Stage::stock;
  if (node_queue_ != nullptr) {
    call_->queue = aside ? Queue::aside : Queue::default_stream;
    call_->outcome.store(Call::Outcome::pending, std::memory_order_relaxed);
    node_queue_->add(*call_);
  }
  return true;
}

std::optional<int> Operation::advance(Pass &pass) {
  const std::optional<int> result = take_step(pass);
  if (result) {
    range_.reset();
    order_.reset();
    if (call_) {
      call_->order.reset();
    }
  }
  return result;
}

bool Operation::awaits_launch(std::chrono::nanoseconds since_start) {
  return stage_ == Stage::node_queue && collective_.on_device() &&
         since_start < cost::wait_for_launch(collective_.bytes()) && node_queue_->is_voting();
}

bool Operation::advance_without_mpi(Pass &pass) {
  if (is_empty_ || !enter()) {
    return !is_empty_;
  }
  const auto is_pending = [&] {
    return stage_ == Stage::node_queue &&
           call_->outcome.load(std::memory_order_acquire) == Call::Outcome::pending;
  };
  return is_pending() && std::exchange(pass.advanced, node_queue_) != node_queue_ &&
         node_queue_->advance(false) && is_pending();
}

std::optional<int> Operation::take_step(Pass &pass) {
  if (is_empty_) {
    return finish({});
  }
  if (!enter()) {
    return {};
  }
  if (stage_ == Stage::network_run) {
    return conclude(network_run_->advance(!std::exchange(pass.polled_network, true)));
  }
  if (stage_ == Stage::stock) {
    return advance_stock();
  }
  if (call_->outcome.load(std::memory_order_acquire) == Call::Outcome::pending &&
      std::exchange(pass.advanced, node_queue_) != node_queue_) {
    node_queue_->advance();
  }
  return conclude(call_->outcome.load(std::memory_order_acquire));
}

std::optional<int> Operation::conclude(Call::Outcome outcome) {
  if (outcome == Call::Outcome::pending) {
    return {};
  }
  if (outcome == Call::Outcome::for_cluster) {
    return start_network_run();
  }
  network_run_.reset();
  if (outcome == Call::Outcome::failed) {
    throw Error(*call_->error);
  }
  if (outcome == Call::Outcome::for_stock) {
    stage_ = Stage::stock;
    return advance_stock();
  }
  return finish(call_->path);
}

// A stage is part of its whole's line in the report.
int Operation::finish(const Path &path) {
  path_ = path;
  if (communicator_.mpi.whole == nullptr) {
    collective_.note(path, collective_.process.report.now() - started_);
  }
  const bool shares_gpu =
      path.algorithm == Algorithm::fused || path.algorithm == Algorithm::fused_direct;
  if (shares_gpu && (path.transports & arena) != 0 && communicator_.mpi.rank == 0 &&
      communicator_.mpi.size > 1 && gpu_ != nullptr && gpu_->device().facts().time_sliced) {
    collective_.process.note_context_switch();
  }
  return 0;
}

std::optional<int> Operation::start_network_run() {
  if (communicator_.failure() != nullptr) {
    throw communicator_.error_for(collective_.call.kind);
  }
  Cluster &cluster = *communicator_.cluster();
  if (!plan_) {
    plan_ = NetworkPlan::of(communicator_, collective_, *description_);
  }

  const CallId id{call_->key, call_->blocking() ? ++cluster.blocking_calls : starts_};
  network_run_ = std::make_unique<NetworkRun>(communicator_, *plan_, *call_, id);
  stage_ = Stage::network_run;
  return conclude(network_run_->advance(false));
}

std::optional<std::vector<int>> Operation::look_around() {
  if (stage_ == Stage::started) {
    return {};
  }
  if (stage_ == Stage::network_run) {
    auto standing = network_run_->look_around();
    if (!standing) {
      return {};
    }
    watchdog_.note_activity(standing->activity);
    return std::move(standing->awaited);
  }
  if (stage_ == Stage::node_queue) {
    return node_queue_->look_around(*call_);
  }
  if (!plan_ || !call_->blocking() || (stock_run_ != nullptr && stock_run_->can_be_abandoned())) {
    return stock_run_ != nullptr ? stock_run_->awaited() : std::vector<int>();
  }
  if (inquiry_ == nullptr) {
    inquiry_ = std::make_unique<StallInquiry>(*communicator_.cluster(), *plan_);
  }
  try {
    return inquiry_->look_around();
  } catch (const Error &error) {
    stop_job(error);
  }
}

// Open MPI holds the buffers, and has no way to give them back.
void Operation::stop_job(const Error &error) const {
  say(collective_.host, "error", communicator_.mpi, in_call(collective_.call.kind, error));
  collective_.host.stop_job();
  std::abort();
}

void Operation::note_stall(std::vector<int> awaited) {
  // Once all have come to the call, any rank's kernel may be the one that is late.
  if (awaited.empty()) {
    awaited.resize(std::min(communicator_.mpi.size, max_node_ranks));
    std::iota(awaited.begin(), awaited.end(), 0);
    std::erase(awaited, communicator_.mpi.rank);
  }
  for (int &rank : awaited) {
    rank = collective_.host.world_rank_of(&communicator_.mpi, rank);
  }
  const bool ordered =
      (order_ == nullptr || order_->passed()) &&
      (gpu_ == nullptr ||
       gpu_->self().finished(std::exchange(ticket_at_last_look_, gpu_->last_ticket())));
  if (watchdog_.stalled_for() >= StalledCalls::least_wait) {
    collective_.process.stalled_calls.note({communicator_.mpi.id, ordered, std::move(awaited)});
  }
}

void Operation::keep_watch() {
  if (!watchdog_.due()) {
    return;
  }
  const auto awaited = look_around();
  if (2 * watchdog_.stalled_for() >= StalledCalls::least_wait && !ProgressThread::current() &&
      communicator_.mpi.remote_size == 0) {
    note_stall(awaited.value_or(std::vector<int>()));
  }
  const auto timeout = awaited ? watchdog_.judge(collective_.host, collective_.communicator,
                                                 name_of(collective_.call.kind), *awaited)
                               : std::nullopt;
  if (timeout && stage_ == Stage::stock &&
      !(stock_run_ != nullptr && stock_run_->can_be_abandoned())) {
    stop_job(*timeout);
  } else if (timeout) {
    communicator_.fail(*timeout);
  }
}

void Operation::watch_stock_call() {
  if (in_stock_component != nullptr) {
    in_stock_component->keep_watch();
  }
}

std::optional<int> Operation::advance_stock() {
  if (order_ != nullptr && !order_->passed()) {
    return {};
  }
  if (stock_run_ == nullptr) {
    stock_run_ = std::make_unique<StockRun>(collective_, gpu_, needs_order_);
  }
  if (stock_run_->can_be_abandoned() && communicator_.failure() != nullptr) {
    abandon(std::move(stock_run_));
    throw communicator_.error_for(collective_.call.kind);
  }
  const auto leave = [](Operation *) { in_stock_component = nullptr; };
  const bool blocks = collective_.call.form == gpuccl_blocking;
  const std::unique_ptr<Operation, decltype(leave)> watched(blocks ? in_stock_component = this
                                                                   : nullptr);
  const std::optional<int> result = stock_run_->advance();
  if (result) {
    finish(stock_run_->path());
    inquiry_.reset();
    stock_run_.reset();
  }
  return result;
}

} // namespace gpuccl
