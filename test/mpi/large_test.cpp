// Buffers too large to hold a host image of.
#include "contrib/harness/transpose.hpp"
#include "test/mpi/support.hpp"

#include <unistd.h>

namespace {

// Field fault: products of counts and sizes that have 32 bits.
TEST(Large, ADisplacementPastFourGibibytes) {
  NEEDS(world_size() == 2, "needs exactly two ranks");
  constexpr int far = (1 << 29) + 5;
  for (const std::string algorithm : {"fused", "stock"}) {
    const Group group(Parameters{{"alltoallv_algorithm", algorithm}});
    const Region buffer = Region::allocate(Memory::device, (far + size_t{1}) * sizeof(double));
    const std::array counts{1, 1};
    const std::array places{far, 0};
    const auto cell = [&](int block) {
      return buffer.part(places.at(block) * sizeof(double), sizeof(double));
    };
    for (int block = 0; block < 2; ++block) {
      const double value = 10 * world_rank() + block;
      cell(block).upload(reinterpret_cast<const char *>(&value));
    }
    MPI_Alltoallv(MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, buffer.start.get(),
                  counts.data(), places.data(), MPI_DOUBLE, group.ranks.comm);
    EXPECT_TRUE(last_path().starts_with(algorithm));
    for (int block = 0; block < 2; ++block) {
      double value = -1;
      cell(block).download(reinterpret_cast<char *>(&value));
      EXPECT_EQ(value, 10 * block + world_rank());
    }
  }
}

/// Element i is `first` + i * `step`. It goes in and out a piece at a time.
struct Sequence {
  uint64_t first;
  uint64_t step;

  template <class Use> void in_pieces(const Region &region, Use use) const {
    std::vector<uint64_t> values;
    for (size_t at = 0; at < region.bytes; at += 4 * mib) {
      const Region piece = region.part(at, std::min(4 * mib, region.bytes - at));
      values.resize(piece.bytes / 8);
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = first + (at / 8 + i) * step;
      }
      use(piece, values);
    }
  }
  void fill(const Region &region) const {
    in_pieces(region, [](const Region &piece, std::vector<uint64_t> &values) {
      piece.upload(reinterpret_cast<char *>(values.data()));
    });
  }
  [[nodiscard]] bool fills(const Region &region) const {
    bool right = true;
    std::vector<uint64_t> found;
    in_pieces(region, [&](const Region &piece, const std::vector<uint64_t> &values) {
      found.resize(values.size());
      piece.download(reinterpret_cast<char *>(found.data()));
      right &= found == values;
    });
    return right;
  }
};

TEST(Large, AnAllreduceAndAnAllgatherPastFourGibibytes) {
  NEEDS_FULL_SCALE();
  NEEDS(world_size() == 2, "needs exactly two ranks");
  const size_t memory =
      on_gpu() ? device().facts().memory_bytes : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  NEEDS(memory > size_t{15} << 30, "needs 16 GiB of memory");
  constexpr int count = (1 << 29) + 6;
  const Region buffer = Region::allocate(Memory::device, count * sizeof(uint64_t));
  const Region own_half = buffer.part(world_rank() * buffer.bytes / 2, buffer.bytes / 2);
  for (const Way &way : ways()) {
    if (!on_gpu() && way.name != "1x1") {
      continue; // Each takes seconds there.
    }
    SCOPED_TRACE(way.name);
    const Group group(way.parameters);
    Sequence{7, world_rank() + 1U}.fill(buffer);
    const int64_t before = device_bytes_in_use();
    MPI_Allreduce(MPI_IN_PLACE, buffer.start.get(), count, MPI_UINT64_T, MPI_SUM, group.ranks.comm);
    EXPECT_TRUE(last_path().starts_with(way.path.substr(0, way.path.find("transports"))));
    EXPECT_TRUE(!on_gpu() || device_bytes_in_use() - before < static_cast<int64_t>(160 * mib));
    EXPECT_TRUE((Sequence{14, 3}.fills(buffer)));

    Sequence{world_rank() * uint64_t{count / 2}, 1}.fill(own_half);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer.start.get(), count / 2, MPI_UINT64_T,
                  group.ranks.comm);
    EXPECT_FALSE(last_path().starts_with("stock"));
    EXPECT_TRUE((Sequence{0, 1}.fills(buffer)));
  }
}

// Field fault: an FFT's transpose makes over a million small copies.
TEST(Large, ATransposeOfSubarraysTakesAFewLaunches) {
  NEEDS(world_size() == 2 || world_size() == 8, "needs two or eight ranks");
  const Group group(Parameters{{"layout", "1x1"}});
  group.expect(spec_of(gpuccl_alltoall, 1));
  Transpose transpose(256, group.ranks.comm, allocator(Memory::device));
  const uint64_t before = launches();
  EXPECT_EQ(transpose.run(), MPI_SUCCESS);
  EXPECT_EQ(last_path(), path("fused", "zero-copy"));
  EXPECT_LE(launches() - before, 6U);
  EXPECT_TRUE(transpose.right());
}

} // namespace
