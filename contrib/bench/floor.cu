// The least that ranks on one NVIDIA GPU need for an Allreduce or an Alltoall: buffers are mapped
// once, nothing is checked in a call, and rank 0 launches one kernel. It times as gpuccl-bench
// does, and prints the same first columns. It shares no code with gpuccl.
#include <algorithm>
#include <cstdio>
#include <mpi.h>

namespace {

constexpr size_t buffer_bytes = size_t{1} << 30;
constexpr int most_ranks = 8;
constexpr unsigned threads = 256;

struct Board {
  struct alignas(128) Flag {
    volatile unsigned call;
  } arrived[most_ranks], done;
};

struct Work {
  float4 *in[most_ranks];
  float4 *out[most_ranks];
  size_t vectors;
  unsigned *finished_blocks;
  Board *board;
  unsigned call;
};

void require(bool condition, const char *complaint) {
  if (!condition) {
    std::fprintf(stderr, "floor: %s\n", complaint);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

template <int Ranks, bool Reduces> __global__ void serve(Work work) {
  const size_t units = work.vectors * (Reduces ? 1 : Ranks);
  for (size_t unit = blockIdx.x * threads + threadIdx.x; unit < units;
       unit += gridDim.x * threads) {
    float4 values[Ranks];
    float4 sum{};
    for (int rank = 0; rank < Ranks; ++rank) {
      const float4 value = values[rank] = work.in[rank][unit];
      sum = {sum.x + value.x, sum.y + value.y, sum.z + value.z, sum.w + value.w};
    }
    for (int rank = 0; rank < Ranks; ++rank) {
      if (Reduces) {
        work.out[rank][unit] = sum;
      } else {
        work.out[unit / work.vectors][rank * work.vectors + unit % work.vectors] = values[rank];
      }
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    if (gridDim.x == 1 || atomicInc(work.finished_blocks, gridDim.x - 1) == gridDim.x - 1) {
      work.board->done.call = work.call;
    }
  }
}

__global__ void fill(float4 *vectors, float value) {
  vectors[size_t{blockIdx.x} * threads + threadIdx.x] = {value, value, value, value};
}

class Floor {
public:
  Floor() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    require(ranks_ == 2 || ranks_ == 4 || ranks_ == 8, "this takes 2, 4 or 8 ranks");
    share(work_.in, rank_ + 1);
    share(work_.out, 0);
    share_board();
    check(cudaMalloc(&work_.finished_blocks, sizeof(unsigned)));
    check(cudaMemset(work_.finished_blocks, 0, sizeof(unsigned)));
    check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, 0));
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cudaDeviceSynchronize());
  }

  template <bool Reduces> void sweep() {
    if (rank_ == 0 && Reduces) {
      std::puts("collective,ranks,bytes,avg_us");
    }
    const size_t blocks = Reduces ? 1 : ranks_;
    for (size_t bytes = sizeof(float4); bytes * blocks <= buffer_bytes; bytes *= 2) {
      work_.vectors = bytes / sizeof(float4);
      const int calls = std::clamp<size_t>(buffer_bytes / bytes / blocks, 10, 1000);
      double seconds = 0;
      for (int index = -calls / 10; index < calls; ++index) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        call<Reduces>();
        seconds += index >= 0 ? MPI_Wtime() - start : 0;
      }
      MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      if (rank_ == 0) {
        float4 last{};
        check(cudaMemcpy(&last, work_.out[ranks_ - 1] + work_.vectors * blocks - 1, sizeof last,
                         cudaMemcpyDeviceToHost));
        require(last.w == (Reduces ? ranks_ * (ranks_ + 1) / 2 : ranks_), "a result is wrong");
        std::printf("%s,%d,%zu,%.2f\n", Reduces ? "allreduce" : "alltoall", ranks_, bytes,
                    seconds / calls / ranks_ * 1e6);
      }
    }
  }

private:
  void share(float4 **buffers, float value) const {
    cudaIpcMemHandle_t handles[most_ranks];
    check(cudaMalloc(&buffers[rank_], buffer_bytes));
    fill<<<buffer_bytes / sizeof(float4) / threads, threads>>>(buffers[rank_], value);
    check(cudaIpcGetMemHandle(&handles[rank_], buffers[rank_]));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles, sizeof *handles, MPI_BYTE, MPI_COMM_WORLD);
    for (int peer = 1; rank_ == 0 && peer < ranks_; ++peer) {
      check(cudaIpcOpenMemHandle(reinterpret_cast<void **>(&buffers[peer]), handles[peer],
                                 cudaIpcMemLazyEnablePeerAccess));
    }
  }

  void share_board() {
    constexpr size_t page = 4096;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Aint bytes = 0;
    int unit = 0;
    char *base = nullptr;
    MPI_Win_allocate_shared(rank_ == 0 ? 2 * page : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                            &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &base);
    board_ = reinterpret_cast<Board *>(base + page - reinterpret_cast<size_t>(base) % page);
    board_->arrived[rank_].call = board_->done.call = 0;
    check(cudaHostRegister(board_, page, cudaHostRegisterMapped));
    check(cudaHostGetDevicePointer(&work_.board, board_, 0));
  }

  template <bool Reduces> void call() {
    board_->arrived[rank_].call = ++work_.call;
    if (rank_ == 0) {
      for (int peer = 0; peer < ranks_; peer += board_->arrived[peer].call == work_.call ? 1 : 0) {
      }
      const size_t units = work_.vectors * (Reduces ? 1 : ranks_);
      const unsigned blocks = std::clamp<size_t>(units / threads, 1, 8 * multiprocessors_);
      const auto kernel = ranks_ == 2   ? serve<2, Reduces>
                          : ranks_ == 4 ? serve<4, Reduces>
                                        : serve<8, Reduces>;
      kernel<<<blocks, threads, 0, stream_>>>(work_);
    }
    while (board_->done.call < work_.call) {
    }
  }

  int rank_ = 0;
  int ranks_ = 0;
  int multiprocessors_ = 0;
  Work work_{};
  Board *board_ = nullptr;
  cudaStream_t stream_ = nullptr;
};

} // namespace

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  Floor floor;
  floor.sweep<true>();
  floor.sweep<false>();
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
