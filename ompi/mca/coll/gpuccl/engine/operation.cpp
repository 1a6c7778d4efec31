#include "engine/operation.hpp"

#include "algorithms/patterns.hpp"

#include <utility>

namespace gpuccl {

namespace {

bool needs_order(const Collective &collective, bool reproducible) {
  // A guest cannot start the stock component's calls late, as it does not give out their tags.
  if (!collective.facts.pairwise || collective.host.guest) {
    return true;
  }
  const gpuccl_element element = collective.reduction.value_or(Reduction{}).element;
  const bool exact = element >= GPUCCL_ELEMENT_I8 && element <= GPUCCL_ELEMENT_U64;
  return reproducible && reduces(collective.call.kind) && !exact;
}

thread_local Operation *in_stock_component = nullptr;

} // namespace

Operation::Operation(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call,
                     Meeting &meeting)
    : collective_(process, communicator, call),
      needs_order_(needs_order(collective_, meeting.reproducible())) {
  Locator locator(process.runtimes);
  collective_.locate(locator);
  const bool alone_on_host =
      communicator.size == 1 && !collective_.on_device() && !process.cpu_device;
  if (meeting.draws_everyone(collective_) && !alone_on_host &&
      !meeting.leaves_to_stock(call.kind) && Description::fits(collective_)) {
    meeting_ = &meeting;
    description_.emplace(collective_);
  }
}

void Operation::start(Starting &starting) {
  const gpuccl_call &call = collective_.call;
  const bool fresh = std::exchange(located_, false) && call.form != gpuccl_persistent;
  // The same address may be another allocation by now.
  const bool moved = !fresh && collective_.locate(starting.locator);
  vigil_ = {};
  ++starts_;
  if (collective_.on_device()) {
    range_.emplace(*collective_.place().runtime, title_of(call.kind, call.form));
  }
  if (meeting_ == nullptr) {
    return;
  }
  if (!call_ || moved || !call_->offer) {
    call_.emplace(collective_, *description_,
                  call.form == gpuccl_blocking ? 0 : static_cast<uint32_t>(-call.tag));
    call_->gpu = collective_.on_device() ? collective_.find_gpu() : nullptr;
  }
  if (call_->gpu != nullptr) {
    if (starting.order == nullptr) {
      starting.gpu = call_->gpu;
      starting.order = std::make_shared<StreamOrder>();
    }
    call_->order = starting.order;
  }
  call_->outcome.store(Call::Outcome::pending, std::memory_order_relaxed);
  in_meeting_ = true;
  meeting_->add(*call_);
}

std::optional<int> Operation::advance(const Meeting *&advanced) {
  const std::optional<int> result = take_step(advanced);
  if (result) {
    range_.reset();
  }
  return result;
}

std::optional<int> Operation::take_step(const Meeting *&advanced) {
  if (crossing_ != nullptr) {
    return conclude(crossing_->advance());
  }
  if (!in_meeting_) {
    return stock_request_ != nullptr || ordered_ != nullptr ? poll_stock() : start_stock();
  }
  if (call_->outcome.load(std::memory_order_acquire) == Call::Outcome::pending &&
      std::exchange(advanced, meeting_) != meeting_) {
    meeting_->advance();
  }
  return conclude(call_->outcome.load(std::memory_order_acquire));
}

std::optional<int> Operation::conclude(Call::Outcome outcome) {
  if (outcome == Call::Outcome::pending) {
    return {};
  }
  in_meeting_ = false;
  if (outcome == Call::Outcome::for_cluster) {
    return start_crossing();
  }
  crossing_.reset();
  call_->order.reset();
  if (outcome == Call::Outcome::failed) {
    throw Error(*call_->error);
  }
  if (outcome == Call::Outcome::for_stock) {
    return start_stock();
  }
  collective_.note(call_->path);
  return 0;
}

std::optional<int> Operation::start_crossing() {
  Cluster &cluster = meeting_->cluster();
  if (!itinerary_) {
    itinerary_ = Itinerary::of(cluster, meeting_->node(), collective_, *description_, needs_order_);
  }
  if (!*itinerary_) {
    return conclude(Call::Outcome::for_stock);
  }
  const Itinerary &itinerary = **itinerary_;
  const CallId id{call_->key, call_->blocking() ? ++cluster.blocking_calls : starts_};
  bool meets = Crossing::has_regular_vote(id);
  if (call_->blocking() && !meeting_->node().runs_host_in_kernels(collective_.call.kind)) {
    const Habits::Advice advice =
        cluster.habits.note(itinerary.signature, itinerary.bytes, collective_.on_device(), meets);
    if (advice == Habits::Advice::stock && !cluster.has_failed()) {
      return conclude(Call::Outcome::for_stock);
    }
    meets = advice == Habits::Advice::vote;
  }
  crossing_ = std::make_unique<Crossing>(cluster, meeting_->node(), itinerary, *call_, id, meets);
  return conclude(crossing_->advance());
}

std::optional<std::vector<int>> Operation::look_around() {
  if (crossing_ != nullptr) {
    auto standing = crossing_->look_around();
    if (!standing) {
      return {};
    }
    vigil_.note_activity(standing->activity);
    return std::move(standing->awaited);
  }
  if (in_meeting_) {
    return meeting_->look_around(*call_);
  }
  if (!itinerary_ || !*itinerary_ || !call_->blocking()) {
    return ordered_ != nullptr ? ordered_->awaited() : std::vector<int>();
  }
  if (inquiry_ == nullptr) {
    inquiry_ = std::make_unique<Inquiry>(meeting_->cluster(), **itinerary_);
  }
  try {
    return inquiry_->look_around();
  } catch (const Error &error) {
    stop_job(error);
  }
}

// Open MPI holds the buffers, and has no way to give them back.
void Operation::stop_job(const Error &error) const {
  collective_.host.say("error", in_call(collective_.call.kind, error).what());
  collective_.host.stop_job();
  std::abort();
}

void Operation::keep_watch() {
  const auto awaited = vigil_.due() ? look_around() : std::nullopt;
  const auto timeout = awaited ? vigil_.judge(collective_.host, collective_.communicator,
                                              name_of(collective_.call.kind), *awaited)
                               : std::nullopt;
  if (timeout && crossing_ != nullptr) {
    meeting_->cluster().fail(*timeout);
  } else if (timeout && in_meeting_) {
    meeting_->give_up(*timeout);
  } else if (timeout) {
    stop_job(*timeout);
  }
}

void Operation::watch_stock_call() {
  if (in_stock_component != nullptr) {
    in_stock_component->keep_watch();
  }
}

std::optional<int> Operation::start_stock() {
  Process &process = collective_.process;
  const gpuccl_call *call = &collective_.call;
  if (Staging::needed(collective_)) {
    staging_.emplace(collective_).copy_in();
    call = &staging_->call();
  }
  if (needs_order_) {
    ordered_ = std::make_unique<OrderedReduction>(collective_, *call);
    return {};
  }
  void *request = nullptr;
  Operation *const outer = std::exchange(in_stock_component, this);
  const int result = process.host.call_stock(&collective_.communicator, call,
                                             call->form == gpuccl_blocking ? nullptr : &request);
  in_stock_component = outer;
  if (result != 0 || request == nullptr) {
    return finish_stock(result);
  }
  stock_request_ = request;
  return {};
}

std::optional<int> Operation::poll_stock() {
  if (ordered_ != nullptr) {
    return ordered_->advance() ? std::optional(finish_stock(0)) : std::nullopt;
  }
  const gpuccl_host &host = collective_.process.host;
  gpuccl_status status{};
  if (!host.request_finished(stock_request_, &status)) {
    return {};
  }
  host.free_request(std::exchange(stock_request_, nullptr));
  return finish_stock(status.result);
}

int Operation::finish_stock(int result) {
  if (staging_ && result == 0) {
    staging_->copy_out();
  }
  // Noted last, because the stock component may make collective calls of its own.
  Path path = staging_ ? staging_->path() : Path{};
  path.algorithm = needs_order_ ? Algorithm::ordered : Algorithm::stock;
  collective_.note(path);
  inquiry_.reset();
  ordered_.reset();
  staging_.reset();
  return result;
}

} // namespace gpuccl
