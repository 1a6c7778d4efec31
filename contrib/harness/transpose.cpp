#include "contrib/harness/transpose.hpp"

#include <complex>
#include <cstring>

namespace harness {
namespace {

constexpr std::array axes{0, 2};

} // namespace

Transpose::Transpose(int edge, MPI_Comm comm, const Allocator &allocate)
    : edge_(edge), comm_(comm) {
  MPI_Comm_rank(comm, &rank_);
  MPI_Comm_size(comm, &size_);
  if (edge % size_ != 0) {
    throw std::invalid_argument("the ranks do not divide the edge of the cube");
  }
  const int part = edge / size_;
  const std::vector<char> input = slab(axes[0]);
  for (size_t side = 0; side < 2; ++side) {
    regions_.at(side) = allocate(input.size());
    regions_.at(side).upload(input.data());
    for (int peer = 0; peer < size_; ++peer) {
      std::array sizes{edge, edge, edge};
      std::array starts{0, 0, 0};
      const std::array piece{part, edge, part};
      sizes.at(axes.at(side)) = part;
      starts.at(axes.at(1 - side)) = peer * part;
      MPI_Datatype &type = types_.at(side).emplace_back();
      MPI_Type_create_subarray(3, sizes.data(), piece.data(), starts.data(), MPI_ORDER_C,
                               MPI_C_DOUBLE_COMPLEX, &type);
      MPI_Type_commit(&type);
    }
  }
  ones_.assign(size_, 1);
  zeros_.assign(size_, 0);
}

Transpose::~Transpose() {
  for (auto &types : types_) {
    for (MPI_Datatype &type : types) {
      MPI_Type_free(&type);
    }
  }
}

int Transpose::run() {
  return MPI_Alltoallw(regions_[0].start.get(), ones_.data(), zeros_.data(), types_[0].data(),
                       regions_[1].start.get(), ones_.data(), zeros_.data(), types_[1].data(),
                       comm_);
}

bool Transpose::right() const {
  std::vector<char> found(regions_[1].bytes);
  regions_[1].download(found.data());
  return found == slab(axes[1]);
}

std::vector<char> Transpose::slab(int axis) const {
  const size_t edge = edge_;
  const size_t part = edge / size_;
  std::vector<char> bytes(edge * edge * part * sizeof(std::complex<double>));
  for (size_t i = 0; i < edge * edge * part; ++i) {
    const size_t place =
        axis == 0 ? rank_ * edge * edge * part + i : i / part * edge + rank_ * part + i % part;
    const std::complex value(static_cast<double>(place), -static_cast<double>(place));
    std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
  }
  return bytes;
}

} // namespace harness
