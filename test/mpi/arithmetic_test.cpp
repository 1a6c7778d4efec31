// What a reduction gives: on every path, for <gpuccl.h>'s handles, and when it must be
// reproducible.
#include "api/gpuccl.h"
#include "contrib/harness/narrow.hpp"
#include "test/mpi/groups.hpp"
#include "test/mpi/support.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace {

template <class T>
std::vector<T> allreduce(const Group &group, std::vector<T> values, MPI_Datatype type, MPI_Op op,
                         Memory memory) {
  const Region buffer = Region::allocate(memory, values.size() * sizeof(T));
  buffer.upload(reinterpret_cast<char *>(values.data()));
  EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, buffer.start.get(), static_cast<int>(values.size()), type,
                          op, group.ranks.comm),
            MPI_SUCCESS);
  buffer.download(reinterpret_cast<char *>(values.data()));
  return values;
}

/// The kernels' ways, and those that go through the host.
std::vector<Way> all_ways() {
  std::vector<Way> all = ways();
  all.push_back({"stock", {{"allreduce_algorithm", "stock"}}, ""});
  all.push_back({"two nodes", {{"layout", "2x1"}, {"reproducible", "1"}}, ""});
  return all;
}

// Field fault: half types are refused, or are rounded at each hop.
TEST(Arithmetic, NarrowSumsRoundOnce) {
  for (const Way &way : all_ways()) {
    const Group group(way.parameters);
    for (const Memory memory : {Memory::device, Memory::host}) {
      for (const size_t count : {1, 40001}) {
        const auto expect = [&](const NarrowFormat &format, MPI_Datatype type, float large) {
          const auto bits = [&](float value) {
            return std::vector(count, static_cast<uint16_t>(format.bits_of(value)));
          };
          EXPECT_TRUE(allreduce(group, bits(world_rank() == 0 ? large : 1), type, GPUCCL_SUM,
                                memory) == bits(large + static_cast<float>(world_size() - 1)))
              << way.name << ": " << last_path();
        };
        expect(float16_format(), GPUCCL_FLOAT16, 2048);
        expect(bfloat16_format(), GPUCCL_BFLOAT16, 256);
      }
    }
  }
}

TEST(Arithmetic, AnAverageOfLargeValuesDoesNotOverflow) {
  for (const Way &way : all_ways()) {
    const Group group(way.parameters);
    const auto expect_same = [&](auto value, MPI_Datatype type) {
      const std::vector values(100, value);
      EXPECT_EQ(allreduce(group, values, type, GPUCCL_AVG, Memory::device), values) << way.name;
    };
    expect_same(uint8_t{0x7e}, GPUCCL_FLOAT8_E4M3);
    expect_same(uint16_t{0x7bff}, GPUCCL_FLOAT16);
    expect_same(INT64_MIN, MPI_INT64_T);
    expect_same(UINT64_MAX, MPI_UINT64_T);
  }
}

TEST(Arithmetic, AnOperationThatTheTypeLacksIsAnError) {
  const Group group;
  std::array<long double, 4> buffer{};
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, GPUCCL_BFLOAT16, &pair);
  MPI_Type_commit(&pair);
  for (MPI_Datatype type : {MPI_LONG_DOUBLE, MPI_DOUBLE_INT, pair}) {
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, buffer.data(), 1, type, GPUCCL_AVG, group.ranks.comm),
              MPI_ERR_OP);
  }
  MPI_Type_free(&pair);
  // Bindings that lack a tensor's type pass its bytes, and a sum of those means nothing.
  for (MPI_Datatype type : {MPI_BYTE, MPI_CHAR}) {
    for (MPI_Op op : {GPUCCL_SUM, GPUCCL_AVG}) {
      EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, buffer.data(), 2, type, op, group.ranks.comm),
                MPI_ERR_OP);
    }
  }
}

/// Every reduction, form and root, with the handles of <gpuccl.h>.
void expect_ordered(const Group &group, Memory memory) {
  for (int index = 0; index < gpuccl_reduce_local; ++index) {
    const auto kind = static_cast<gpuccl_kind>(index);
    const bool scans = kind == gpuccl_scan || kind == gpuccl_exscan;
    for (int round = 0; reduces(kind) && !(scans && group.ranks.inter) && round < 12; ++round) {
      Spec spec = spec_of(kind, round % 4 == 3 ? 70001 : 1 + round, memory);
      spec.element = &element_named(
          std::array{"bfloat16", "int64", "float8_e4m3", "c_double_complex", "float16"}.at(round %
                                                                                           5));
      spec.op = spec.element->narrow != nullptr ? spec.element->ops.at(spec.seed % 5) : Op::avg;
      spec.form = static_cast<Form>(round % 3);
      spec.root = round;
      spec.in_place = round % 2 == 1;
      spec.uneven = spec.extreme = true;
      Trial trial(spec, group.ranks);
      for (int run = 0; run < 2; ++run, trial.refill()) {
        Group::expect(trial);
        const bool takes_part = kind != gpuccl_reduce || trial.reference().root != MPI_PROC_NULL;
        EXPECT_TRUE(!controls()->active() || !takes_part || last_path().starts_with("ordered"))
            << last_path();
      }
    }
  }
}

TEST(Arithmetic, OwnHandlesAcrossNodesAndBetweenGroups) {
  NEEDS(world_size() > 1, "needs two ranks");
  expect_ordered(Group(Parameters{{"layout", "2x1"}, {"reproducible", "1"}}), Memory::device);
  expect_ordered(Group(make_intercommunicator()), Memory::device);
}

TEST(Scenario, OwnHandlesWithGpucclOff) {
  EXPECT_FALSE(controls()->active());
  const Group before;
  MPI_Request pending = MPI_REQUEST_NULL;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_idup(before.ranks.comm, &copy, &pending);
  // Ranks take their first handle at different times, and stock calls go on around that.
  EXPECT_TRUE(world_rank() != 1 || GPUCCL_AVG != MPI_OP_NULL);
  Trial stock({.count = 5000,
               .form = Form::nonblocking,
               .send = {allocator(Memory::host)},
               .recv = {allocator(Memory::host)}},
              before.ranks);
  MPI_Wait(&pending, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
  stock.start();
  expect_ordered(before, Memory::host);
  EXPECT_EQ(stock.wait(), MPI_SUCCESS);
  EXPECT_EQ(stock.check(), "");
  expect_ordered(Group(copy), Memory::host);
  expect_ordered(Group(make_intercommunicator()), Memory::host);
  Spec local = spec_of(gpuccl_reduce_local, 100, Memory::host);
  for (const Op op : {Op::avg, Op::sum}) {
    local.op = op;
    before.expect(local);
  }
}

// Field fault: unsigned MIN acts as signed, and vector code saturates.
TEST(Arithmetic, IntegersAndQuadruplesAreRightInTheStockComponentToo) {
  const Group group(Parameters{{"allreduce_algorithm", "stock"}});
  for (const Element &element : elements()) {
    for (const Op op : element.ops) {
      Spec spec = spec_of(gpuccl_allreduce, 301);
      spec.element = &element;
      spec.op = op;
      // MPI leaves open what min and max make of NaN and -0.
      spec.extreme = std::ranges::count(element.ops, Op::bxor) > 0 || element.name == "char";
      spec.form = static_cast<Form>(spec.seed % 3);
      // In a complex product, the sign of a zero depends on the order.
      if (op != Op::prod || element.name.find("complex") == std::string::npos) {
        group.expect(spec);
        EXPECT_TRUE(last_path().ends_with("staged"));
      }
    }
  }
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
void add_floats(void *left, void *right, int *count, MPI_Datatype * /*type*/) {
  for (int i = 0; i < *count; ++i) {
    static_cast<float *>(right)[i] += static_cast<float *>(left)[i];
  }
}

void sum_in_parts(const Group &group, const Region &buffer, MPI_Op op) {
  size_t at = 0;
  for (const int part : {1, 1001, 30000, 38999}) {
    MPI_Request request = MPI_REQUEST_NULL;
    char *first = buffer.start.get() + std::exchange(at, at + part) * sizeof(float);
    if (part % 2 == 0) {
      MPI_Allreduce(MPI_IN_PLACE, first, part, MPI_FLOAT, op, group.ranks.comm);
    } else {
      MPI_Iallreduce(MPI_IN_PLACE, first, part, MPI_FLOAT, op, group.ranks.comm, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  }
}

// Field fault: the same data gives other bits at another size.
TEST(Arithmetic, ReproducibleSumsHaveTheSameBitsHoweverTheyAreMade) {
  constexpr size_t count = 70001;
  MPI_Op own_sum = MPI_OP_NULL;
  MPI_Op_create(add_floats, 1, &own_sum);
  for (MPI_Op op : {MPI_SUM, own_sum}) {
    // Opposite infinities make a NaN, which each processor spells in its own way.
    const auto input = [&](int rank, size_t i) {
      return op == MPI_SUM && i % 1000 == 0
                 ? (rank % 2 == 0 ? INFINITY : -INFINITY)
                 : static_cast<float>(mix(rank, i) % 2000001) / 7.0F - 1e5F;
    };
    std::vector<float> mine(count);
    std::vector<float> in_rank_order(count);
    for (size_t i = 0; i < count; ++i) {
      mine[i] = input(world_rank(), i);
      for (int rank = 0; rank < world_size(); ++rank) {
        in_rank_order[i] += input(rank, i);
      }
      in_rank_order[i] = std::isnan(in_rank_order[i]) ? NAN : in_rank_order[i];
    }
    for (Way way : all_ways()) {
      way.parameters["reproducible"] = "1";
      const Group group(way.parameters);
      for (const Memory memory : {Memory::device, Memory::managed, Memory::host}) {
        const Region buffer = Region::allocate(memory, count * sizeof(float));
        buffer.upload(reinterpret_cast<char *>(mine.data()));
        sum_in_parts(group, buffer, op);
        std::vector<char> result(buffer.bytes);
        buffer.download(result.data());
        EXPECT_EQ(std::memcmp(result.data(), in_rank_order.data(), result.size()), 0)
            << way.name << ": " << last_path();
      }
    }
  }
  MPI_Op_free(&own_sum);
}

// Field faults: an operation that does not commute gets its operands in the wrong order, or gets
// device pointers, on which it would fault here.
TEST(Arithmetic, TheProgramsOwnOperationSeesHostMemoryInRankOrder) {
  for (const std::string reproducible : {"0", "1"}) {
    const Group group(Parameters{{"reproducible", reproducible}});
    for (int index = 0; index < 3 * gpuccl_kinds; ++index) {
      Spec spec = spec_of(static_cast<gpuccl_kind>(index / 3), index % 2 == 0 ? 7 : 30000);
      spec.element = &element_named("uint32");
      spec.op = Op::matrix;
      spec.form = static_cast<Form>(index % 3);
      spec.root = index;
      if (reduces(spec.kind)) {
        const bool ordered = reproducible == "1" && spec.kind != gpuccl_reduce_local;
        group.expect(spec);
        EXPECT_TRUE(last_path().starts_with(ordered ? "ordered" : "stock")) << last_path();
      }
    }
  }
}

// Field fault: an operation that was freed in mid-call is used afterwards.
TEST(Arithmetic, AnOperationMayBeFreedInMidCall) {
  for (const std::string reproducible : {"0", "1"}) {
    const Group group(Parameters{{"reproducible", reproducible}});
    const Region buffer = Region::allocate(Memory::device, sizeof(float));
    float value = 1;
    buffer.upload(reinterpret_cast<char *>(&value));
    MPI_Op op = MPI_OP_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Op_create(add_floats, 1, &op);
    MPI_Iallreduce(MPI_IN_PLACE, buffer.start.get(), 1, MPI_FLOAT, op, group.ranks.comm, &request);
    MPI_Op_free(&op);
    MPI_Op_create([](void *, void *, int *, MPI_Datatype *) {}, 1, &op);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Op_free(&op);
    buffer.download(reinterpret_cast<char *>(&value));
    EXPECT_EQ(value, world_size());
  }
}

} // namespace
