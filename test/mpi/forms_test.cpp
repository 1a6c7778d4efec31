// The form of a call does not change its path.
#include "contrib/harness/narrow.hpp"
#include "test/mpi/spreads.hpp"
#include "test/mpi/stream_support.hpp"

#include <cmath>
#include <fstream>
#include <gmock/gmock.h>

namespace {

enum Shape : uint8_t { blocking, nonblocking, persistent, on_stream, in_graph, shapes };

class Forms : public OnStream {
protected:
  /// Runs and checks the call, and returns its path.
  std::string run(const Group &group, Spec spec, int shape) const {
    spec.form = shape < on_stream ? static_cast<Form>(shape) : Form::enqueued;
    spec.stream = stream_;
    SCOPED_TRACE(describe(spec));
    Trial trial(spec, group.ranks);
    if (shape != in_graph) {
      Group::expect(trial);
      return last_path();
    }
    streams().begin_capture(stream_);
    EXPECT_EQ(trial.start(), MPI_SUCCESS);
    const auto graph = streams().end_capture(stream_);
    for (int replay = 0; replay < 2; ++replay, trial.refill()) {
      graph->replay(stream_);
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
    }
    return last_path();
  }

  /// All but the transports. In an exchange, a rank with no blocks has no device either.
  static std::string choice_in(const std::string &path) {
    return path.substr(0, path.find(path.starts_with("exchange ") ? "device=" : " transports="));
  }

  /// Returns the choice of the blocking call.
  std::string expect_one_choice(const Group &group, const Spec &spec) const {
    std::string choice = choice_in(run(group, spec, blocking));
    for (int shape = nonblocking; shape < shapes; ++shape) {
      EXPECT_EQ(choice_in(run(group, spec, shape)), choice)
          << "form " << shape << " of " << describe(spec);
    }
    return choice;
  }

  static std::vector<Spec> table() {
    std::vector<Spec> specs;
    for (const size_t count : {3, 20001, 300001}) {
      for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_reduce_scatter_block, gpuccl_reduce,
                                     gpuccl_allgather, gpuccl_bcast, gpuccl_alltoall}) {
        specs.push_back(spec_of(kind, count));
      }
      specs.emplace_back(spec_of(gpuccl_allreduce, count)).op = Op::avg;
      specs.emplace_back(spec_of(gpuccl_allreduce, count)).op = Op::max;
    }

    specs.push_back(spec_of(gpuccl_alltoallv, 20001));
    return specs;
  }
};

TEST_F(Forms, ChooseAlikeWithinANode) {
  NEEDS(size_ > 1 && size_ <= 4, "runs with two to four ranks");
  const Group group(Parameters{{"layout", "1x64"}, {"zero_copy", "auto"}});
  for (const Spec &spec : table()) {
    const std::string choice = expect_one_choice(group, spec);
    EXPECT_TRUE(choice.starts_with("direct ") ||
                (spec.count > 3 && choice.find("protocol=") != std::string::npos))
        << choice;
  }
}

TEST_F(Forms, FollowAForcedAlgorithmWithinANode) {
  NEEDS(size_ > 1, "needs two ranks");
  const Group group(Parameters{
      {"layout", "1x64"}, {"allreduce_algorithm", "tree"}, {"allgather_algorithm", "ring"}});
  Spec spec = spec_of(gpuccl_allreduce, 1001);
  EXPECT_TRUE(expect_one_choice(group, spec).starts_with("tree "));
  spec.op = Op::avg;
  spec.in_place = true;
  EXPECT_TRUE(expect_one_choice(group, spec).starts_with("tree "));
  EXPECT_TRUE(expect_one_choice(group, spec_of(gpuccl_allgather, 1001)).starts_with("ring "));
}

TEST_F(Forms, ChooseAlikeAcrossNodes) {
  NEEDS(size_ > 1 && has_threads(), "needs two ranks and --threads, as in the job tests");
  for (const Spread &spread : spreads()) {
    SCOPED_TRACE(spread.name);
    const Group group(spread.parameters);
    for (const Spec &spec : table()) {
      const std::string choice = expect_one_choice(group, spec);
      EXPECT_TRUE(spec.kind == gpuccl_alltoallv ? choice.starts_with("exchange ")
                                                : choice.find("protocol=") != std::string::npos)
          << choice;
      EXPECT_FALSE(last_call_used("packed") || last_call_used("staged")) << last_path();
      EXPECT_TRUE(last_call_used(spread.net)) << last_path();
    }
  }
}

TEST_F(Forms, ExchangeLongUnevenBlocksAcrossNodes) {
  NEEDS(size_ > 1 && has_threads(), "needs two ranks and --threads, as in the job tests");
  for (const Spread &spread : spreads()) {
    const Group group(spread.parameters);
    for (const gpuccl_kind kind : {gpuccl_alltoallv, gpuccl_gatherv, gpuccl_scatterv}) {
      // A lane has more pieces than slots.
      Spec spec = spec_of(kind, kind == gpuccl_alltoallv && spread.nodes == 2 ? 3000001 : 200001);
      spec.uneven = true;
      spec.root = size_ - 1;
      spec.in_place = spread.net == "pml";
      spec.recv.misalignment = sizeof(float);
      EXPECT_TRUE(expect_one_choice(group, spec).starts_with("exchange ")) << spread.name;
    }
  }
}

TEST_F(Forms, BlocksOfOtherLengthsAcrossNodesAreAnErrorOnAStream) {
  NEEDS(size_ == 2 && has_threads(), "runs with two ranks and --threads, as in the job tests");
  const Group group(Parameters{{"layout", "2x1"}});
  const Words sent(200);
  const Words received(200);
  const std::array sent_counts{100, me_ == 0 ? 99 : 100};
  const std::array counts{100, 100};
  const std::array starts{0, 100};
  gpuccl_alltoallv_enqueue(sent.data(), sent_counts.data(), starts.data(), MPI_UINT64_T,
                           received.data(), counts.data(), starts.data(), MPI_UINT64_T,
                           group.ranks.comm, stream_);
  EXPECT_EQ(outcome(group), MPI_ERR_NOT_SAME);
  EXPECT_THAT(
      gpuccl_last_error(),
      testing::StartsWith(
          "in alltoallv, rank 0 sends 792 bytes where rank 1 expects 800. The communicator is "));
}

// In a schedule each of the ranks' sums rounds once, and an average twice more.
TEST_F(Forms, NarrowSumsAndAveragesRunAsSchedulesAcrossNodesWithinTheirBound) {
  NEEDS(size_ > 1, "needs two ranks");
  const Group group(Parameters{{"layout", "2x4"}});
  const auto operand = [](const NarrowFormat &format, int rank, size_t index, float scale) {
    return format.bits_of(scale * static_cast<float>(1 + mix(rank, index) % 1000) / 1000);
  };
  for (const size_t count : {5, 300001}) {
    for (const bool is_brain : {false, true}) {
      for (const bool averages : {false, true}) {
        const NarrowFormat &format = is_brain ? bfloat16_format() : float16_format();
        const float scale = averages ? 60000 : 100; // The sum of these is beyond float16.
        std::vector<uint16_t> values(count);
        for (size_t index = 0; index < count; ++index) {
          values[index] = operand(format, me_, index, scale);
        }
        const Region buffer = Region::allocate(Memory::device, count * sizeof(uint16_t));
        buffer.upload(reinterpret_cast<const char *>(values.data()));
        MPI_Allreduce(MPI_IN_PLACE, buffer.start.get(), static_cast<int>(count),
                      is_brain ? GPUCCL_BFLOAT16 : GPUCCL_FLOAT16,
                      averages ? GPUCCL_AVG : GPUCCL_SUM, group.ranks.comm);
        EXPECT_NE(last_path().find("protocol="), std::string::npos) << last_path();
        EXPECT_EQ(last_call_used("packed"), count == 5) << last_path();
        buffer.download(reinterpret_cast<char *>(values.data()));
        double worst = 0;
        for (size_t index = 0; index < count; index += 1 + count / 1000) {
          double exact = 0;
          for (int rank = 0; rank < size_; ++rank) {
            exact +=
                format.value_of(operand(format, rank, index, scale)) / (averages ? size_ : 1.0);
          }
          const double error = std::abs(format.value_of(values[index]) / exact - 1);
          worst = error <= worst ? worst : error;
        }
        EXPECT_LE(worst, (size_ + 1) * std::ldexp(1.0, is_brain ? -8 : -11));
      }
    }
  }
}

TEST_F(Forms, AColumnCrossesNodesOnAStreamWithoutItsSpan) {
  NEEDS(size_ > 1 && has_threads(), "needs two ranks and --threads, as in the job tests");
  constexpr size_t span = 1024 * mib;
  const auto mapped_bytes = [] {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return static_cast<int64_t>(pages * 4096);
  };
  const Group group(Parameters{{"layout", "2x4"}});
  const Region matrix = Region::allocate(Memory::device, span);
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(512, 1, span / 512 / sizeof(Word), MPI_UINT64_T, &column);
  MPI_Type_commit(&column);
  const Words first(512, 7);
  const Words last(512);
  const auto there_and_back = [&](void *middle, int count, MPI_Datatype type) {
    gpuccl_bcast_enqueue(me_ == 0 ? first.data() : middle, me_ == 0 ? 512 : count,
                         me_ == 0 ? MPI_UINT64_T : type, 0, group.ranks.comm, stream_);
    if (me_ == size_ - 1) {
      gpuccl_send_enqueue(middle, count, type, 0, 0, group.ranks.comm, stream_);
    } else if (me_ == 0) {
      receive(last, size_ - 1, 0, group);
    }
    EXPECT_EQ(outcome(group), MPI_SUCCESS);
  };
  there_and_back(matrix.start.get(), 512, MPI_UINT64_T);
  last.region.upload(std::vector<char>(last.region.bytes).data());
  const int64_t before = mapped_bytes();
  there_and_back(matrix.start.get(), 1, column);
  EXPECT_TRUE(me_ != 0 || last.count_from(7));
  EXPECT_LT(mapped_bytes() - before, static_cast<int64_t>(span / 2));
  MPI_Type_free(&column);
}

class FormsScenario : public Forms {};

// Under a layout from the command line, as on real nodes.
TEST_F(FormsScenario, StreamsCrossNodesAfterAPlainInit) {
  EXPECT_FALSE(has_threads());
  const Group group;
  const uint64_t before = controls()->count("network_bytes");
  for (const size_t count : {3, 300001}) {
    EXPECT_NE(expect_one_choice(group, spec_of(gpuccl_allreduce, count)).find("protocol="),
              std::string::npos);
  }
  uint64_t sent = controls()->count("network_bytes") - before;
  MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_GT(sent, 300001 * sizeof(float));
  int exposed = 0;
  MPI_Win window = MPI_WIN_NULL;
  EXPECT_EQ(MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window),
            MPI_SUCCESS);
  MPI_Win_free(&window);
}

} // namespace
