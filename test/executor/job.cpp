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

constexpr std::chrono::seconds time_limit{30};

struct Process {
  std::shared_ptr<Peer> peer = std::make_shared<Peer>();
  std::atomic<uint64_t> launches = 0;
  Gpu gpu{best_runtime().open(0, nullptr), *peer, 1, launches};
};

/// One rank's part of a call.
class Caller {
public:
  Caller(const Schedule &part, const Carriage &carriage, const ScheduleCall &call)
      : rank_(part.rank), medium_(carriage.medium), program_(part),
        signals_in_(carriage.by_copy_engine ? Medium::window : medium_),
        run_(gpu_of(rank_), program_, carriage, call) {}

  [[nodiscard]] PeerEnd end() const {
    return {data_of(rank_, medium_), run_.epoch(), &gpu_of(rank_).self()};
  }

  /// True once it has finished.
  bool poll(std::span<const PeerEnd> ends) {
    if (Clock::now() > deadline_) {
      throw std::runtime_error("rank " + std::to_string(rank_) + " does not finish");
    }
    if (!std::exchange(started_, true)) {
      run_.start(ends, Queue::aside);
    }
    return run_.advance();
  }

  void note_signals() { last_signals_ = signals(); }
  [[nodiscard]] bool was_signalled_since() const {
    return !last_signals_.empty() && signals() != last_signals_;
  }
  [[nodiscard]] unsigned resumptions() const { return std::max(run_.launches(), 1U) - 1; }

private:
  [[nodiscard]] Bytes signals() const {
    Bytes bytes(program_.shape.most_lanes * sizeof(Signals));
    copy(mailroom_after(data_of(rank_, signals_in_), signals_in_), bytes.data(), bytes.size());
    return bytes;
  }

  int rank_;
  Medium medium_;
  ScheduleProgram program_;
  Medium signals_in_;
  ScheduleRun run_;
  bool started_ = false;
  Bytes last_signals_;
  Clock::time_point deadline_ = Clock::now() + time_limit;
};

void poll_in_threads(std::deque<Caller> &callers, std::span<const PeerEnd> ends) {
  std::vector<std::future<void>> threads;
  threads.reserve(callers.size());
  for (Caller &caller : callers) {
    threads.push_back(std::async(std::launch::async, [&] {
      while (!caller.poll(ends)) {
        std::this_thread::yield();
      }
    }));
  }
  for (std::future<void> &thread : threads) {
    thread.get();
  }
}

/// In bursts, so that a rank gets as far ahead as it may.
void poll_at_random(std::deque<Caller> &callers, std::span<const PeerEnd> ends,
                    std::mt19937_64 &random) {
  std::vector<size_t> unfinished(callers.size());
  std::iota(unfinished.begin(), unfinished.end(), 0);
  while (!unfinished.empty()) {
    std::swap(unfinished[random() % unfinished.size()], unfinished.back());
    Caller &caller = callers[unfinished.back()];
    for (uint64_t burst = 1 + random() % 4; burst > 0; --burst) {
      if (caller.poll(ends)) {
        caller.note_signals();
        unfinished.pop_back();
        break;
      }
    }
  }
}

} // namespace

Gpu &gpu_of(int rank) {
  // Never destroyed, as a GPU runtime may be gone by then.
  static auto *const processes = new std::array<Process, most_ranks>;
  return processes->at(rank).gpu;
}

char *data_of(int rank, Medium medium) {
  Gpu &gpu = gpu_of(rank);
  return medium == Medium::arena ? gpu.unexported_arena() + sizeof(ArenaControl)
                                 : gpu.pinned_window(gpu.self());
}

void copy(const void *from, void *to, size_t bytes) {
  Runtime &runtime = gpu_of(0).device().runtime();
  runtime.copy(runtime.locate(data_of(0, Medium::arena)),
               {static_cast<const char *>(from), static_cast<char *>(to), bytes});
}

std::vector<NamedCarriage> carriages() {
  return {{"SimpleInArenas", {Protocol::simple}},
          {"LlInArenas", {Protocol::ll}},
          {"Ll128InArenas", {Protocol::ll128}},
          {"SimpleInWindows", {Protocol::simple, Medium::window}},
          {"LlInWindows", {Protocol::ll, Medium::window}},
          {"CopiedToArenas", {Protocol::simple, Medium::arena, true}},
          {"CopiedToWindows", {Protocol::simple, Medium::window, true}}};
}

INSTANTIATE_TEST_SUITE_P(, CarriedJob, testing::ValuesIn(carriages()),
                         testing::PrintToStringParamName());

void Job::drive(const Parts &parts, const std::vector<ScheduleCall> &calls) {
  std::deque<Caller> callers;
  std::vector<PeerEnd> ends;
  for (const Schedule &part : parts) {
    ScheduleCall call = calls[part.rank];
    call.patience = patience;
    call.sharers = parts.size();
    ends.push_back(callers.emplace_back(part, carriage, call).end());
  }
  while (first_rank && callers.at(*first_rank).resumptions() == 0) {
    callers.at(*first_rank).poll(ends);
  }
  concurrent ? poll_in_threads(callers, ends) : poll_at_random(callers, ends, random);
  for (const Caller &caller : callers) {
    resumptions += caller.resumptions();
    if (caller.was_signalled_since()) {
      throw std::runtime_error("a signal came to a rank that had left");
    }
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
             << " bytes and slices of " << carriage.slice_bytes;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Job::solves(const Parts &parts, Sizes sizes) {
  return solves(parts, make_problem(parts.at(0).shape, sizes, random));
}

void Job::cramp() {
  carriage.slice_bytes = vector_bytes * (1 + random() % 100);
  carriage.inbox_bytes = 0;
}

} // namespace gpuccl::test
