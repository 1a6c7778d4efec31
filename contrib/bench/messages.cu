// Times MPI's sends and receives between NVIDIA GPUs, on any MPI, and prints CSV. It shares no code
// with gpuccl. usage: messages WAY [MEMORY]
//   WAY: device gives MPI the device buffers, with datatypes for a halo. packed packs a halo by one
//   kernel. staged also copies through pinned memory. host uses host buffers alone.
//   MEMORY: plain or pool.
#include <algorithm>
#include <array>
#include <cstdio>
#include <mpi.h>
#include <string>
#include <vector>

namespace {

constexpr size_t most_bytes = size_t{64} << 20;
constexpr int window = 64;
constexpr int neighbours = 26;

int rank = 0;
int ranks = 0;
std::string way;
bool from_pool = false;

void require(bool condition, const char *complaint) {
  if (!condition) {
    std::fprintf(stderr, "messages: %s\n", complaint);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

/// MPI gets `given`, which is the pinned copy if the program stages.
struct Buffer {
  explicit Buffer(size_t bytes) {
    check(from_pool ? cudaMallocAsync(&device, bytes, nullptr) : cudaMalloc(&device, bytes));
    check(cudaMemset(device, 0, bytes));
    given = way == "host" ? new char[bytes]() : device;
    if (way == "staged") {
      check(cudaMallocHost(&given, bytes));
    }
    check(cudaDeviceSynchronize());
  }
  void before_send(size_t bytes) const { copy(given, device, bytes); }
  void after_receive(size_t bytes) const { copy(device, given, bytes); }
  static void copy(char *to, const char *from, size_t bytes) {
    if (way == "staged") {
      check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    }
  }

  char *device = nullptr;
  char *given = nullptr;
};

/// Prints the median of five runs of about 5 ms, for each of a step's `parts`.
template <class Step> void measure(const char *name, size_t bytes, int parts, Step step) {
  const auto time = [&](int steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (int index = 0; index < steps; ++index) {
      step();
    }
    seconds = (seconds + MPI_Wtime()) / steps;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
  };
  time(3);
  const int steps = 1 + static_cast<int>(0.005 / time(2));
  std::array<double, 5> runs{};
  std::generate(runs.begin(), runs.end(), [&] { return time(steps); });
  std::sort(runs.begin(), runs.end());
  if (rank == 0) {
    std::printf("%s,%s,%zu,%.2f\n", name, way.c_str(), bytes, runs[2] / parts * 1e6);
  }
}

/// As OSU's latency, bw and bibw, between ranks 0 and 1. All give the time of one message.
void measure_pair(const Buffer &out, const Buffer &in, int bytes) {
  const int peer = rank < 2 ? 1 - rank : MPI_PROC_NULL;
  measure("latency", bytes, 2, [&] {
    for (int turn = 0; turn < 2; ++turn) {
      if (turn == rank) {
        out.before_send(bytes);
        MPI_Send(out.given, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
      } else {
        MPI_Recv(in.given, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        in.after_receive(bytes);
      }
    }
  });
  const int messages = std::min<size_t>(window, most_bytes / bytes);
  for (const bool both_ways : {false, true}) {
    measure(both_ways ? "bibw" : "bw", bytes, messages, [&] {
      std::vector<MPI_Request> requests;
      const bool receives = both_ways || rank == 1;
      for (int index = 0; receives && index < messages; ++index) {
        MPI_Irecv(in.given + index * bytes, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests.emplace_back());
      }
      for (int index = 0; (both_ways || rank == 0) && index < messages; ++index) {
        out.before_send(bytes);
        MPI_Isend(out.given + index * bytes, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests.emplace_back());
      }
      MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
      for (int index = 0; receives && index < messages; ++index) {
        in.after_receive(bytes);
      }
      MPI_Sendrecv(nullptr, 0, MPI_BYTE, peer, 1, nullptr, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
    });
  }
}

/// A face, an edge or a corner of a cube of doubles.
struct Box {
  int start[3];
  int size[3];
  int packed_at;

  __host__ __device__ int cells() const { return size[0] * size[1] * size[2]; }
};

struct Boxes {
  Box of[neighbours];
};

__global__ void pack(Boxes boxes, double *cube, int side, double *row, bool packs) {
  const Box &box = boxes.of[blockIdx.y];
  const int cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell < box.cells()) {
    const size_t x = box.start[0] + cell / box.size[2] / box.size[1];
    const size_t y = box.start[1] + cell / box.size[2] % box.size[1];
    double &own = cube[(x * side + y) * side + box.start[2] + cell % box.size[2]];
    packs ? row[box.packed_at + cell] = own : own = row[box.packed_at + cell];
  }
}

/// One layer of cells, on a periodic grid of all ranks.
class Halo {
public:
  explicit Halo(int inner)
      : side_(inner + 2), cube_(cube_bytes()), out_(row_bytes()), in_(row_bytes()) {
    std::array<int, 3> grid{};
    const std::array periodic{1, 1, 1};
    std::array<int, 3> here{};
    MPI_Dims_create(ranks, 3, grid.data());
    MPI_Cart_create(MPI_COMM_WORLD, 3, grid.data(), periodic.data(), 0, &comm_);
    MPI_Cart_coords(comm_, rank, 3, here.data());
    for (int index = 0, packed_at = 0; index < neighbours; ++index) {
      std::array<int, 3> there{};
      for (int axis = 0, digits = index + index / 13; axis < 3; ++axis, digits /= 3) {
        const int step = digits % 3 - 1;
        there[axis] = here[axis] + step;
        sent_.of[index].size[axis] = received_.of[index].size[axis] = step == 0 ? inner : 1;
        sent_.of[index].start[axis] = step > 0 ? inner : 1;
        received_.of[index].start[axis] = step == 0 ? 1 : step > 0 ? inner + 1 : 0;
      }
      sent_.of[index].packed_at = received_.of[index].packed_at = packed_at;
      packed_at += sent_.of[index].cells();
      MPI_Cart_rank(comm_, there.data(), &peers_[index]);
      types_[index] = {type_of(sent_.of[index]), type_of(received_.of[index])};
    }
    std::vector<double> cells(cube_bytes() / sizeof(double), rank + 1);
    check(cudaMemcpy(cube_.device, cells.data(), cube_bytes(), cudaMemcpyDefault));
    exchange();
    check(cudaMemcpy(cells.data(), cube_.device, cube_bytes(), cudaMemcpyDefault));
    for (int index = 0; index < neighbours; ++index) {
      const int *const at = received_.of[index].start;
      require(cells[(at[0] * side_ + at[1]) * side_ + at[2]] == peers_[index] + 1,
              "a halo is wrong");
    }
  }

  void exchange() {
    std::array<MPI_Request, 2 * neighbours> requests{};
    for (int index = 0; index < neighbours; ++index) {
      const Part part = part_of(index, in_, 1);
      MPI_Irecv(part.data, part.count, part.type, peers_[index], neighbours - 1 - index, comm_,
                &requests[index]);
    }
    pack_by_hand(sent_, out_, true);
    out_.before_send(row_bytes());
    for (int index = 0; index < neighbours; ++index) {
      const Part part = part_of(index, out_, 0);
      MPI_Isend(part.data, part.count, part.type, peers_[index], index, comm_,
                &requests[neighbours + index]);
    }
    MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
    in_.after_receive(row_bytes());
    pack_by_hand(received_, in_, false);
  }

private:
  struct Part {
    char *data;
    int count;
    MPI_Datatype type;
  };

  size_t cube_bytes() const { return sizeof(double) * side_ * side_ * side_; }
  size_t row_bytes() const { return sizeof(double) * 6 * side_ * side_; }

  MPI_Datatype type_of(const Box &box) const {
    const std::array sizes{side_, side_, side_};
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_subarray(3, sizes.data(), box.size, box.start, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
  }

  Part part_of(int index, const Buffer &row, int receives) const {
    const Box &box = sent_.of[index];
    return way == "device"
               ? Part{cube_.given, 1, types_[index][receives]}
               : Part{row.given + box.packed_at * sizeof(double), box.cells(), MPI_DOUBLE};
  }

  void pack_by_hand(const Boxes &boxes, const Buffer &row, bool packs) const {
    if (way != "device") {
      pack<<<dim3(side_ * side_ / 256 + 1, neighbours), 256>>>(
          boxes, reinterpret_cast<double *>(cube_.device), side_,
          reinterpret_cast<double *>(row.device), packs);
      check(cudaStreamSynchronize(nullptr));
    }
  }

  int side_;
  Buffer cube_;
  Buffer out_;
  Buffer in_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  Boxes sent_{};
  Boxes received_{};
  std::array<int, neighbours> peers_{};
  std::array<std::array<MPI_Datatype, 2>, neighbours> types_{};
};

} // namespace

int main(int argc, char **argv) {
  int gpus = 0;
  const char *const local_rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  // Before MPI_Init, as a GPU-aware UCX wants.
  cudaGetDeviceCount(&gpus);
  cudaSetDevice(local_rank != nullptr && gpus > 0 ? std::atoi(local_rank) % gpus : 0);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  way = argc > 1 ? argv[1] : "";
  from_pool = argc > 2 && argv[2] == std::string("pool");
  require(way == "device" || way == "packed" || way == "staged" || way == "host",
          "usage: messages device|packed|staged|host [plain|pool]");
  if (ranks == 2 && way != "packed") {
    const Buffer out(most_bytes);
    const Buffer in(most_bytes);
    for (const int bytes : {8, 1000, 24000, 100000, 1 << 20, 5000000, 16 << 20, 64 << 20}) {
      measure_pair(out, in, bytes);
    }
  }
  for (const int inner : {30, 128, 256}) {
    if (way != "host") {
      Halo halo(inner);
      measure("halo", inner, 1, [&] { halo.exchange(); });
    }
  }
  MPI_Finalize();
}
