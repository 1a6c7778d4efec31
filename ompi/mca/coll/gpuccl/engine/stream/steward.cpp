#include "engine/stream/steward.hpp"

#include "device/helper_thread.hpp"
#include "engine/messages.hpp"

namespace gpuccl::stream {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto tick = 20ms;
/// A graph may be replayed at any time, so its gate is polled: at once for a while after the last
/// call, and then between naps.
constexpr auto alert_time = 2ms;
constexpr auto nap = 50us;

thread_local bool is_steward = false;

// When a CUDA-aware pml ucx first meets a new sort of message after the program has chosen its GPU,
// it allocates and frees device memory. In the steward that would wait for the kernel that waits
// for the message. Managed memory is a new sort, and any other PML can read it too.
void acquaint_pml_with(Device &device, const gpuccl_host &host) {
  if (device.runtime().backend() != Backend::cuda) {
    return;
  }
  const Allocation bytes(device, 2, MemoryKind::managed);
  const int tag = gpuccl_set_up_tag + host.tag_shift;
  const gpuccl_message in{bytes.get(), 1, nullptr, host.world_rank, tag};
  const gpuccl_message out{bytes.get() + 1, 1, nullptr, host.world_rank, tag};
  std::array<void *, 2> requests{};
  check_message(host.receive(nullptr, &in, requests.data()));
  check_message(host.send(nullptr, &out, &requests[1]));
  for (void *request : requests) {
    for (gpuccl_status status{}; !host.request_finished(request, &status);) {
      host.progress();
    }
    host.free_request(request);
  }
}

} // namespace

bool Steward::is_this_thread() { return is_steward; }

Process &Steward::aside(Device &device) {
  gpuccl_host host = process_.host;
  host.tag_shift = gpuccl_pair_tag;
  std::call_once(acquainted_, acquaint_pml_with, device, host);
  const std::lock_guard lock(mutex_);
  if (aside_ == nullptr) {
    aside_ = std::make_unique<Process>(host, ProcessSettings::read(), process_.report, true);
    network_ = &aside_->network;
  }
  return *aside_;
}

Steward::~Steward() {
  if (aside_ != nullptr) {
    aside_->network.close();
  }
}

void Steward::stop() {
  thread_.request_stop();
  thread_.join();
  // What a failure has cut short cannot be taken back from Open MPI.
  static auto *const abandoned = new std::vector<std::shared_ptr<Errand>>;
  std::ranges::copy_if(errands_, std::back_inserter(*abandoned), &Errand::running);
  errands_ = new_ = spent_ = {};
}

void Steward::watch(Sentry &sentry) {
  const std::lock_guard lock(sentries_mutex_);
  sentries_.push_back(&sentry);
}

void Steward::forget(Sentry &sentry) {
  const std::lock_guard lock(sentries_mutex_);
  std::erase(sentries_, &sentry);
}

std::shared_ptr<void> Steward::take(std::shared_ptr<Errand> errand) {
  const std::lock_guard lock(mutex_);
  new_.push_back(errand);
  arrived_.notify_one();
  return {nullptr, [errand = std::move(errand)](void *) { errand->retired = true; }};
}

void Steward::take_stock() {
  std::unique_lock lock(mutex_);
  // One may be under way, and a new errand joins the others only at the end of one.
  const uint64_t wanted = wanted_passes_ = passes_ + (aside_ != nullptr ? 2 : 0);
  arrived_.notify_one();
  lock.unlock();
  while (passes_ < wanted) {
    std::this_thread::yield();
  }
}

void Steward::tidy() {
  std::vector<std::shared_ptr<Errand>> spent;
  const std::lock_guard lock(mutex_);
  spent.swap(spent_);
}

bool Steward::run_errands() {
  bool busy = false;
  for (const std::shared_ptr<Errand> &errand : errands_) {
    busy |= errand->advance();
  }
  const std::lock_guard lock(mutex_);
  for (std::shared_ptr<Errand> &errand : errands_) {
    if (errand->retired && !errand->running()) {
      spent_.push_back(std::move(errand));
    }
  }
  std::erase(errands_, nullptr);
  std::ranges::move(std::exchange(new_, {}), std::back_inserter(errands_));
  ++passes_;
  return busy;
}

// Also between calls: peers may need this rank's last messages, or ask after it.
void Steward::poll() {
  if (Network *network = network_) {
    process_.host.progress();
    try {
      if (const Network::Turn turn(*network); turn && network->listening()) {
        network->poll();
      }
    } catch (const std::exception &error) {
      process_.warn("The network of calls on streams has a fault", error.what());
    }
  }
}

void Steward::run(const std::stop_token &stop) {
  become_helper_thread("gpuccl-streams");
  is_steward = true;
  Clock::time_point last_tick;
  Clock::time_point last_busy;
  while (!stop.stop_requested()) {
    const Clock::time_point now = Clock::now();
    if (now - last_tick >= tick) {
      last_tick = now;
      const std::lock_guard lock(sentries_mutex_);
      std::ranges::for_each(sentries_, &Sentry::attend);
    }
    last_busy = run_errands() ? now : last_busy;
    poll();
    if (now - last_busy < alert_time) {
      std::this_thread::yield();
    } else {
      std::unique_lock lock(mutex_);
      const bool awaited = std::ranges::any_of(errands_, &Errand::awaits_stream);
      arrived_.wait_for(lock, stop, awaited ? Clock::duration(nap) : tick,
                        [&] { return !new_.empty() || passes_ < wanted_passes_; });
    }
  }
}

} // namespace gpuccl::stream
