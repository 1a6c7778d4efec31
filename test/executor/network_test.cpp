// Lanes whose messages a courier carries, here a mock of a NIC that writes to device memory.
#include "test/executor/job.hpp"

#include <chrono>
#include <deque>
#include <map>

namespace gpuccl::test {
namespace {

/// Says that a message has arrived, but puts it in memory only at the flush.
class LateNic final : public net::Courier {
public:
  using Wire = std::map<std::tuple<int, int, uint32_t, uint32_t>, Bytes>;

  LateNic(Wire &wire, int rank) : wire_(wire), rank_(rank) {}

  net::RequestHandle send(int rank, uint32_t stream, uint32_t index, net::Span span) override {
    Bytes &payload = wire_[{rank_, rank, stream, index}] = Bytes(span.bytes);
    copy(span.data, payload.data(), span.bytes);
    return nullptr;
  }
  net::RequestHandle receive(int rank, uint32_t stream, uint32_t index, net::Span span) override {
    return expected_[{rank, rank_, stream, index}] =
               std::make_shared<net::NetRequest>(net::NetRequest{rank, 0, std::move(span)});
  }
  net::RequestHandle flush(int rank, net::Span span) override {
    return flushes_.emplace_back(
        std::make_shared<net::NetRequest>(net::NetRequest{rank, 0, std::move(span)}));
  }

  /// One flush at a time, so that a lane has every chance to read too early.
  void poll() {
    if (!flushes_.empty()) {
      const net::Span &span = flushes_.front()->span;
      copy(unflushed_.extract(span.data).mapped().data(), span.data, span.bytes);
      flushes_.front()->done = true;
      flushes_.pop_front();
      ++flushed;
    }
    std::erase_if(expected_, [&](const auto &entry) {
      if (auto message = wire_.extract(entry.first)) {
        unflushed_[entry.second->span.data] = std::move(message.mapped());
        entry.second->done = true;
      }
      return entry.second->done;
    });
  }

  unsigned flushed = 0;

private:
  Wire &wire_;
  int rank_;
  std::map<Wire::key_type, net::RequestHandle> expected_;
  std::map<const char *, Bytes> unflushed_;
  std::deque<net::RequestHandle> flushes_;
};

class NetworkJob : public Job {
protected:
  static constexpr int gpus = 2;

  static ExecutorEnds ends_among(int rank, std::span<const int> mates) {
    ExecutorEnds ends = ends_of(rank);
    ends.rank = rank % gpus;
    ends.inboxes[0] = {slots_of(mates[0], Medium::device), slots_of(mates[1], Medium::device)};
    return ends;
  }

  struct Rank {
    Rank(const Schedule &part, const SlotOptions &slot_options, const ScheduleCall &call,
         LateNic::Wire &wire)
        : mates{part.rank / gpus * gpus, part.rank / gpus * gpus + 1}, program(part, mates),
          nic(wire, part.rank), ends(ends_among(part.rank, mates)),
          run(gpu_of(part.rank), ends, program, slot_options, call, [&](size_t bytes) {
            const auto block = gpu_of(part.rank).slot_pool(true).take(bytes);
            return net::Span{block->data(), bytes, block};
          }) {}

    std::array<int, gpus> mates;
    ScheduleProgram program;
    LateNic nic;
    ExecutorEnds ends;
    ScheduleRun run;
  };

  void drive(const Parts &parts, const std::vector<ScheduleCall> &calls) override {
    set_epoch(latest_epoch());
    LateNic::Wire wire;
    std::deque<Rank> ranks;
    for (const Schedule &part : parts) {
      ranks.emplace_back(part, slot_options, calls[part.rank], wire);
    }
    for (Rank &rank : ranks) {
      rank.run.start(Queue::aside, &rank.nic);
      ends_of(rank.mates.at(rank.ends.rank)).epoch = rank.ends.epoch;
    }
    const auto deadline = std::chrono::steady_clock::now() + time_limit(30);
    for (bool finished = false; !std::exchange(finished, true);) {
      for (Rank &rank : ranks) {
        rank.nic.poll();
        finished &= rank.run.advance();
      }
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    }
    for (const Rank &rank : ranks) {
      flushed += rank.nic.flushed;
    }
  }

  unsigned flushed = 0;
};

// Field fault: stale bytes are read after a valid completion, and are passed on.
TEST_F(NetworkJob, NoLaneReadsAMessageBeforeItsFlush) {
  if (gpu_of(0).device().facts().orders_nic_writes) {
    GTEST_SKIP() << "needs a GPU that does not order a NIC's writes itself";
  }
  cramp();
  for (const Request &request :
       {Request{"rails", gpuccl_allreduce, 3, gpus}, Request{"ring", gpuccl_allgather, 3, gpus},
        Request{"tree", gpuccl_bcast, 3, gpus}, Request{"rail_tree", gpuccl_allreduce, 4, gpus},
        Request{"gathered", gpuccl_alltoall, 3, gpus}}) {
    flushed = 0;
    EXPECT_TRUE(solves(generate(request), Sizes{.count = 3001})) << request.method;
    EXPECT_GT(flushed, 0U);
  }
}

} // namespace
} // namespace gpuccl::test
