#include "test/mpi/payload.hpp"

#include <cstring>

namespace {

constexpr size_t margin_bytes = 128;

MPI_Datatype make_type(Pieces pieces) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  switch (pieces) {
  case Pieces::bytes: return MPI_BYTE;
  case Pieces::doubles: return MPI_DOUBLE;
  case Pieces::vector: MPI_Type_vector(3, 2, 5, MPI_FLOAT, &type); break;
  case Pieces::backwards: MPI_Type_vector(4, 1, -3, MPI_DOUBLE, &type); break;
  case Pieces::subarray: {
    const std::array sizes{4, 3, 5};
    const std::array part{2, 2, 3};
    const std::array starts{1, 0, 2};
    MPI_Type_create_subarray(3, sizes.data(), part.data(), starts.data(), MPI_ORDER_C, MPI_SHORT,
                             &type);
    break;
  }
  case Pieces::irregular: {
    const std::array lengths{3, 2, 1, 5};
    const std::array<MPI_Aint, 4> offsets{40, 8, 1, 52};
    const std::array<MPI_Datatype, 4> types{MPI_CHAR, MPI_DOUBLE, MPI_CHAR, MPI_INT};
    MPI_Type_create_struct(4, lengths.data(), offsets.data(), types.data(), &type);
    break;
  }
  }
  MPI_Type_commit(&type);
  return type;
}

} // namespace

Payload::Payload(const Allocator &allocate, size_t least_bytes, uint64_t seed, Pieces pieces,
                 size_t misalignment)
    : type(make_type(pieces)) {
  int size = 0;
  MPI_Aint lowest = 0;
  MPI_Aint extent = 0;
  MPI_Type_size(type, &size);
  MPI_Type_get_extent(type, &lowest, &extent);
  count = static_cast<int>(gpuccl::divide_up<size_t>(least_bytes, size));
  bytes = static_cast<size_t>(count) * size;
  start_ = margin_bytes + misalignment;
  image_.resize(gpuccl::round_up(start_ + count * extent + margin_bytes, sizeof(uint64_t)));
  // A pattern of a prime length is quicker to make, and no wrong offset hides in it.
  std::array<char, 4099> pattern{};
  for (size_t at = 0; at < std::min(pattern.size(), image_.size()); ++at) {
    pattern.at(at) = static_cast<char>(mix(seed, at));
  }
  for (size_t at = 0; at < image_.size(); at += pattern.size()) {
    std::memcpy(&image_[at], pattern.data(), std::min(pattern.size(), image_.size() - at));
  }
  region = allocate(image_.size());
  region.upload(image_.data());
  data = region.start.get() + start_;
}

Payload::~Payload() {
  if (type != MPI_BYTE && type != MPI_DOUBLE && type != MPI_DATATYPE_NULL) {
    MPI_Type_free(&type);
  }
}

std::vector<char> Payload::packed() const {
  std::vector<char> row(bytes + 1);
  int position = 0;
  PMPI_Pack(&image_[start_], count, type, row.data(), static_cast<int>(bytes), &position,
            MPI_COMM_SELF);
  row.pop_back();
  return row;
}

testing::AssertionResult Payload::has_received(std::span<const char> message) const {
  std::vector<char> row = packed();
  std::ranges::copy(message.first(std::min(message.size(), bytes)), row.begin());
  row.push_back(0);
  std::vector<char> expected = image_;
  int position = 0;
  PMPI_Unpack(row.data(), static_cast<int>(bytes), &position, &expected[start_], count, type,
              MPI_COMM_SELF);
  std::vector<char> found(image_.size());
  region.download(found.data());
  if (found == expected) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "byte "
                                     << std::ranges::mismatch(found, expected).in1 - found.begin() -
                                            static_cast<ptrdiff_t>(start_)
                                     << " is wrong";
}

std::vector<char> message_of(size_t least_bytes, uint64_t seed, Pieces pieces,
                             size_t misalignment) {
  return Payload(Memory::host, least_bytes, seed, pieces, misalignment).packed();
}

size_t bytes_in(const MPI_Status &status) {
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  return count;
}

Messaging::Messaging() {
  const Payload sent(Memory::device, 1, 0);
  const Payload received(Memory::device, 1, 0);
  MPI_Sendrecv(sent.data, 1, MPI_BYTE, 0, 0, received.data, 1, MPI_BYTE, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
  MPI_Barrier(comm());
}

std::string path_to_next(const std::string &transport, size_t bytes) {
  const bool takes_turns =
      device().facts().time_sliced && world_size() > device().runtime().device_count();
  return transport == "staged" || (takes_turns && bytes <= 512 * kib)
             ? path("stock", "staged")
             : path("direct", world_size() == 1 ? "zero-copy" : transport);
}
