// Random legal programs, with gpuccl's default mappings: all forms over overlapping communicators,
// with point-to-point between the calls, late ranks, fresh buffers, and long runs of one call.
#include "test/mpi/groups.hpp"
#include "test/mpi/random_calls.hpp"
#include "test/mpi/spreads.hpp"

#include <list>
#include <thread>

namespace {

using namespace std::chrono_literals;

class WholeProgram : public testing::Test, protected RandomCalls {
protected:
  void run(Parameters parameters, bool across_nodes) {
    parameters["zero_copy"] = "auto";
    const Group settings(parameters);
    across_nodes_ = across_nodes;
    for (size_t index = 0; index < groups_.size(); ++index) {
      make_group(index);
    }
    const int steps = world_size() > 4 ? 80 : 200;
    for (int step = 0; step < steps; ++step) {
      SCOPED_TRACE("step " + std::to_string(step));
      if (step % 70 == 35 && common_() % world_size() == static_cast<uint64_t>(world_rank())) {
        std::this_thread::sleep_for(300ms);
      }
      const uint64_t choice = common_() % 16;
      if (step % 100 == 50) {
        repeat_a_sum(step);
      } else if (choice == 0) {
        finish_all();
        make_group(common_() % groups_.size());
      } else if (choice < 3) {
        pass_a_message(step);
      } else {
        make_call(choice == 3);
      }
      while (pending_.size() > own_() % 8) {
        finish(std::next(pending_.begin(), static_cast<ptrdiff_t>(own_() % pending_.size())));
      }
    }
    finish_all();
    std::ranges::for_each(groups_, [](auto &group) { group.reset(); });
  }

private:
  enum Shape : uint8_t { grid, shuffled, halves, all_but_first, all_but_last, two_groups, shapes };
  struct Pending {
    Pending(const Spec &spec, const Ranks &ranks) : what(describe(spec)), trial(spec, ranks) {}
    std::string what;
    Trial trial;
  };

  void make_group(size_t shape) {
    groups_.at(shape).reset();
    MPI_Comm comm = MPI_COMM_NULL;
    if (shape == grid || shape == shuffled) {
      comm = shape == grid ? make_grid() : make_shuffled();
    } else if (shape == two_groups) {
      comm = world_size() > 1 ? make_intercommunicator() : MPI_COMM_NULL;
    } else {
      const int absent = shape == all_but_first ? 0 : world_size() - 1;
      const int colour = shape == halves          ? world_rank() % 2
                         : world_rank() == absent ? MPI_UNDEFINED
                                                  : 0;
      MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &comm);
    }
    if (comm != MPI_COMM_NULL) {
      groups_.at(shape).emplace(comm);
    }
  }

  Spec random_call(size_t shape, bool enqueued) {
    gpuccl_kind kind = gpuccl_allreduce;
    do {
      kind = static_cast<gpuccl_kind>(common_() % gpuccl_reduce_local);
    } while ((needs_topology(kind) && shape != grid) ||
             (shape == two_groups && (kind == gpuccl_scan || kind == gpuccl_exscan)));
    Spec spec = random_spec(kind, across_nodes_);
    spec.extreme = false;
    const bool on_host = common_() % 3 == 0;
    for (Side *side : {&spec.send, &spec.recv}) {
      if (enqueued || on_host) {
        side->allocate = allocator(enqueued ? Memory::device : Memory::host);
      }
    }
    if (enqueued) {
      spec.form = Form::enqueued;
      spec.stream = stream_.get();
    }
    return spec;
  }

  void make_call(bool on_a_stream) {
    const size_t shape = common_() % shapes;
    const bool enqueued = on_a_stream && shape != two_groups && (!across_nodes_ || has_threads());
    const Spec spec = random_call(shape, enqueued);
    const uint64_t runs = spec.form == Form::persistent ? 1 + common_() % 3 : 1;
    if (enqueued) {
      // A rank that waits for its stream is outside MPI, so no peer may need its progress.
      finish_all();
      MPI_Barrier(MPI_COMM_WORLD);
    }
    const std::optional<Group> &group = groups_.at(shape);
    if (!group) {
      return;
    }
    Pending &call = pending_.emplace_back(spec, group->ranks);
    SCOPED_TRACE(call.what);
    for (uint64_t run = 1; run < runs; ++run) {
      Group::expect(call.trial);
      call.trial.refill();
    }
    EXPECT_EQ(call.trial.start(), MPI_SUCCESS);
    if (enqueued) {
      finish_all();
    }
  }

  void finish(std::list<Pending>::iterator call) {
    EXPECT_EQ(call->trial.wait(), MPI_SUCCESS) << call->what;
    EXPECT_EQ(call->trial.check(), "") << call->what;
    pending_.erase(call);
  }
  void finish_all() {
    while (!pending_.empty()) {
      finish(pending_.begin());
    }
  }

  /// A receive of any tag would take one of gpuccl's own messages, if it could.
  void pass_a_message(int step) {
    MPI_Comm comm = step % 2 == 0 ? MPI_COMM_WORLD : groups_[grid].value().ranks.comm;
    const int previous = (world_rank() + world_size() - 1) % world_size();
    const std::vector<int> sent(1 + common_() % 30000, step + world_rank());
    std::vector<int> received(sent.size());
    const auto count = static_cast<int>(sent.size());
    MPI_Status status;
    MPI_Sendrecv(sent.data(), count, MPI_INT, (world_rank() + 1) % world_size(), step,
                 received.data(), count, MPI_INT, previous, MPI_ANY_TAG, comm, &status);
    EXPECT_EQ(status.MPI_TAG, step);
    EXPECT_EQ(received, std::vector(sent.size(), step + previous));
  }

  /// The terms are such that each order of adding gives other bits.
  void repeat_a_sum(int step) {
    for (const Memory memory : {Memory::host, Memory::device}) {
      std::vector<double> terms(memory == Memory::host ? 4 : 1 + common_() % 3000);
      for (double &term : terms) {
        term =
            std::ldexp(1.0 / static_cast<double>(3 + own_() % 100), static_cast<int>(own_() % 40));
      }
      const Region input = Region::allocate(memory, terms.size() * sizeof(double));
      const Region output = Region::allocate(memory, input.bytes);
      input.upload(reinterpret_cast<const char *>(terms.data()));
      std::vector<double> first;
      int changes = 0;
      for (int call = 0; call < 200; ++call) {
        MPI_Allreduce(input.start.get(), output.start.get(), static_cast<int>(terms.size()),
                      MPI_DOUBLE, MPI_SUM, groups_.at(step / 100 % 2).value().ranks.comm);
        std::vector<double> sums(terms.size());
        output.download(reinterpret_cast<char *>(sums.data()));
        first = call == 0 ? sums : first;
        changes += sums != first ? 1 : 0;
      }
      EXPECT_EQ(changes, 0);
      EXPECT_GE(first[0], terms[0]);
    }
  }

  std::array<std::optional<Group>, shapes> groups_;
  std::list<Pending> pending_;
  std::shared_ptr<void> stream_ = streams().make_stream();
  bool across_nodes_ = false;
};

TEST_F(WholeProgram, OnTheMachineAsItIs) {
  const std::vector<Spread> all = spreads();
  run({}, !all.empty() && all[0].parameters.empty());
}

TEST_F(WholeProgram, WithAGpuForEachRank) {
  NEEDS(world_size() > 1, "needs two ranks");
  run({{"layout", "1x64"}}, false);
}

TEST_F(WholeProgram, AcrossNodes) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const Spread &spread : spreads()) {
    SCOPED_TRACE(spread.name);
    const uint64_t before = controls()->count("network_bytes");
    run(spread.parameters, true);
    EXPECT_GT(controls()->count("network_bytes"), before);
  }
}

} // namespace
