// Calls on device memory that go through the host.
#include "test/mpi/groups.hpp"
#include "test/mpi/support.hpp"

#include <sys/mman.h>

namespace {

void try_every_collective(const Group &group) {
  for (int index = 0; index < gpuccl_kinds; ++index) {
    const auto kind = static_cast<gpuccl_kind>(index);
    if (group.ranks.inter &&
        (needs_topology(kind) || kind == gpuccl_scan || kind == gpuccl_exscan)) {
      continue;
    }
    for (int round = 0; round < 12; ++round) {
      Spec spec = spec_of(kind, group_elements * (round % 4 == 3 ? 40 : 2));
      const uint64_t mine = mix(spec.seed, world_rank());
      spec.form = static_cast<Form>(round % 3);
      spec.in_place = round % 2 == 1;
      spec.uneven = round >= 4;
      spec.root = round;
      spec.element = &element_named(round < 6 ? "double" : round < 9 ? "uint32" : "double_int");
      spec.op = round < 6 ? Op::sum : round < 9 ? Op::bxor : Op::maxloc;
      const auto layout = [](uint64_t random) { return static_cast<Layout>(random % 5); };
      spec.send = {allocator(mine % 8 == 0 ? Memory::host : Memory::device), 0, layout(mine / 8)};
      spec.recv = {allocator(mine / 40 % 8 == 0 ? Memory::host : Memory::device), 0,
                   layout(mine / 320)};
      Trial trial(spec, group.ranks);
      Group::expect(trial);
      trial.refill();
      Group::expect(trial);
    }
  }
}

TEST(Staging, EveryCollectiveAcrossNodes) {
  NEEDS(world_size() > 1, "needs two ranks");
  try_every_collective(Group(make_line(), {{"layout", "2x1"}}));
}

TEST(Staging, EveryCollectiveBetweenTwoGroups) {
  NEEDS(world_size() > 1, "needs two ranks");
  try_every_collective(Group(make_intercommunicator()));
}

TEST(Staging, PacksAnIrregularTypeInOneLaunch) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group(make_intercommunicator());
  for (const size_t groups : {2, 5000}) {
    Spec spec = spec_of(gpuccl_bcast, groups * group_elements);
    spec.send.layout = spec.recv.layout = Layout::shuffled;
    Trial trial(spec, group.ranks);
    const uint64_t before = launches();
    Group::expect(trial);
    const bool has_data = trial.reference().root != MPI_PROC_NULL;
    EXPECT_EQ(launches() - before, has_data ? 1U : 0U);
    EXPECT_TRUE(!has_data || last_path().ends_with("staged")) << last_path();
  }
}

TEST(Staging, ATypeMayStartOnEitherSideAndGoOnOnTheOther) {
  constexpr int count = 100;
  const std::array parts{Region::allocate(Memory::host, count),
                         Region::allocate(Memory::device, count)};
  for (const Region &base : parts) {
    std::array<MPI_Aint, 2> offsets{};
    for (size_t part = 0; part < parts.size(); ++part) {
      parts.at(part).upload(std::vector<char>(count, static_cast<char>(1 + world_rank())).data());
      offsets.at(part) = gpuccl::same_bits<MPI_Aint>(parts.at(part).start.get()) -
                         gpuccl::same_bits<MPI_Aint>(base.start.get());
    }
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed_block(2, count, offsets.data(), MPI_CHAR, &type);
    MPI_Type_commit(&type);
    EXPECT_EQ(MPI_Bcast(base.start.get(), 1, type, 0, MPI_COMM_WORLD), MPI_SUCCESS);
    MPI_Type_free(&type);
    for (const Region &part : parts) {
      std::vector<char> found(count);
      part.download(found.data());
      EXPECT_EQ(found, std::vector<char>(count, 1));
    }
  }
}

TEST(Staging, AbsoluteAddressesOnTheHostAndInTwoAllocations) {
  constexpr int count = 100;
  // The first is so far from the others that no gap in the address space is as wide.
  void *low = mmap(gpuccl::same_bits<void *>(uintptr_t{1} << 41), count, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::array parts{
      Region{{static_cast<char *>(low), [](char *at) { munmap(at, count); }}, count},
      Region::allocate(Memory::host, count), Region::allocate(Memory::device, count),
      Region::allocate(Memory::device, count)};
  std::array<MPI_Aint, parts.size()> addresses{};
  const auto contents = [](size_t part, int rank) {
    return std::vector<char>(count, static_cast<char>(10 * part + rank));
  };
  for (size_t part = 0; part < parts.size(); ++part) {
    parts.at(part).upload(contents(part, world_rank()).data());
    MPI_Get_address(parts.at(part).start.get(), &addresses.at(part));
  }
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(parts.size(), count, addresses.data(), MPI_CHAR, &type);
  MPI_Type_commit(&type);
  EXPECT_EQ(MPI_Bcast(MPI_BOTTOM, 1, type, 0, MPI_COMM_WORLD), MPI_SUCCESS);
  MPI_Type_free(&type);
  for (size_t part = 0; part < parts.size(); ++part) {
    std::vector<char> found(count);
    parts.at(part).download(found.data());
    EXPECT_EQ(found, contents(part, 0));
  }
}

} // namespace
