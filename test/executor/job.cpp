#include "test/executor/job.hpp"

#include "device/runtimes.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <numeric>
#include <thread>

namespace gpuccl::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t inbox_bytes = SlotOptions().room + most_ranks * max_lanes * sizeof(Signals);

struct Process {
  std::shared_ptr<Peer> peer = std::make_shared<Peer>();
  std::atomic<uint64_t> launches = 0;
  Gpu gpu{best_runtime().open(0, nullptr), *peer, 1, launches};
  Slab::Handle state = gpu.slab().take(sizeof(ExecutorState));
  Slab::Handle on_device = gpu.slab().take(inbox_bytes);
  std::shared_ptr<PoolBlock> on_host = gpu.slot_pool(false).take(inbox_bytes);
  ExecutorEnds ends;
};

// Never destroyed, as a GPU runtime may be gone by then.
std::array<Process, most_ranks> &processes() {
  static auto *const all = [] {
    auto *const made = new std::array<Process, most_ranks>;
    for (unsigned rank = 0; Process & process : *made) {
      CopyEngine &engine = process.gpu.device().copy_engine();
      engine.clear(process.state->data(), sizeof(ExecutorState));
      engine.clear(process.on_device->data(), inbox_bytes);
      engine.wait();
      std::fill_n(process.on_host->data(), inbox_bytes, 0);
      process.ends.state = reinterpret_cast<ExecutorState *>(process.state->data());
      process.ends.signals_offset = SlotOptions().room;
      process.ends.rank = rank++;
      for (const Process &peer : *made) {
        process.ends.inboxes[0].push_back(peer.on_device->data());
        process.ends.inboxes[1].push_back(peer.on_host->data());
      }
    }
    return made;
  }();
  return *all;
}

/// One rank's part of a call.
class Caller {
public:
  Caller(const Schedule &part, const SlotOptions &slot_options, const ScheduleCall &call)
      : rank_(part.rank), program_(part),
        run_(gpu_of(rank_), ends_of(rank_), program_, slot_options, call) {}

  /// True once it has finished.
  bool poll() {
    if (Clock::now() > deadline_) {
      throw std::runtime_error("rank " + std::to_string(rank_) + " does not finish");
    }
    if (!std::exchange(started_, true)) {
      run_.start(Queue::aside);
    }
    return run_.advance();
  }

  [[nodiscard]] unsigned resumptions() const { return run_.resumptions(); }

private:
  int rank_;
  ScheduleProgram program_;
  ScheduleRun run_;
  bool started_ = false;
  Clock::time_point deadline_ = Clock::now() + time_limit(30);
};

void poll_in_threads(std::deque<Caller> &callers) {
  std::vector<std::future<void>> threads;
  threads.reserve(callers.size());
  for (Caller &caller : callers) {
    threads.push_back(std::async(std::launch::async, [&] {
      while (!caller.poll()) {
        std::this_thread::yield();
      }
    }));
  }
  for (std::future<void> &thread : threads) {
    thread.get();
  }
}

/// In bursts, so that a rank gets as far ahead as it may.
void poll_at_random(std::deque<Caller> &callers, std::mt19937_64 &random) {
  std::vector<size_t> unfinished(callers.size());
  std::iota(unfinished.begin(), unfinished.end(), 0);
  while (!unfinished.empty()) {
    std::swap(unfinished[random() % unfinished.size()], unfinished.back());
    Caller &caller = callers[unfinished.back()];
    for (uint64_t burst = 1 + random() % 4; burst > 0; --burst) {
      if (caller.poll()) {
        unfinished.pop_back();
        break;
      }
    }
  }
}

} // namespace

Gpu &gpu_of(int rank) { return processes().at(rank).gpu; }
ExecutorEnds &ends_of(int rank) { return processes().at(rank).ends; }
char *slots_of(int rank, Medium medium) {
  return ends_of(0).inboxes.at(static_cast<size_t>(medium)).at(rank);
}

uint64_t latest_epoch() {
  uint64_t latest = 0;
  for (const Process &process : processes()) {
    latest = std::max(latest, process.ends.epoch);
  }
  return latest;
}

void set_epoch(uint64_t epoch) {
  for (Process &process : processes()) {
    if (std::exchange(process.ends.epoch, epoch) != epoch) {
      copy(&epoch, &process.ends.state->epoch, sizeof epoch);
    }
  }
}

void copy(const void *from, void *to, size_t bytes) {
  Runtime &runtime = gpu_of(0).device().runtime();
  runtime.copy(runtime.locate(slots_of(0, Medium::device)),
               {static_cast<const char *>(from), static_cast<char *>(to), bytes});
}

std::vector<NamedCarriage> carriages() {
  return {{"SimpleOnDevices", {Protocol::simple}},
          {"LlOnDevices", {Protocol::ll}},
          {"Ll128OnDevices", {Protocol::ll128}},
          {"SimpleOnHosts", {Protocol::simple, Medium::host}},
          {"LlOnHosts", {Protocol::ll, Medium::host}},
          {"CopiedToDevices", {Protocol::simple, Medium::device, true}},
          {"CopiedToHosts", {Protocol::simple, Medium::host, true}}};
}

INSTANTIATE_TEST_SUITE_P(, CarriedJob, testing::ValuesIn(carriages()),
                         testing::PrintToStringParamName());

void Job::drive(const Parts &parts, const std::vector<ScheduleCall> &calls) {
  std::deque<Caller> callers;
  set_epoch(latest_epoch()); // The last job may have had fewer ranks.
  for (const Schedule &part : parts) {
    ScheduleCall call = calls[part.rank];
    call.spin_limit = spin_limit;
    ends_of(part.rank).sharers = parts.size();
    callers.emplace_back(part, slot_options, call);
  }
  while (first_rank && callers.at(*first_rank).resumptions() == 0) {
    callers.at(*first_rank).poll();
  }
  concurrent ? poll_in_threads(callers) : poll_at_random(callers, random);
  for (const Caller &caller : callers) {
    resumptions += caller.resumptions();
  }
}

testing::AssertionResult Job::solves(const Parts &parts, const Problem &problem) {
  std::vector<Allocation> memories;
  std::vector<ScheduleCall> calls;
  for (const Image &image : problem.images) {
    char *memory = memories.emplace_back(gpu_of(0).device(), image.before.size()).get();
    copy(image.before.data(), memory, image.before.size());
    calls.push_back(
        {problem.reduction, memory + image.input, memory + image.output, problem.block_bytes});
  }
  drive(parts, calls);
  for (const Schedule &part : parts) {
    Bytes memory(problem.images[part.rank].before.size());
    copy(memories[part.rank].get(), memory.data(), memory.size());
    if (const std::string fault = problem.fault_in(part.rank, memory); !fault.empty()) {
      return testing::AssertionFailure()
             << fault << ", with " << parts.size() << " ranks, blocks of " << problem.block_bytes
             << " bytes and slices of " << slot_options.slice_bytes;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Job::solves(const Parts &parts, Sizes sizes) {
  return solves(parts, make_problem(parts.at(0).shape, sizes, random));
}

void Job::cramp() {
  slot_options.slice_bytes = vector_bytes * (1 + random() % 100);
  slot_options.inbox_bytes = 0;
}

} // namespace gpuccl::test
