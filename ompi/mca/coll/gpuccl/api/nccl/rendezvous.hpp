// How the ranks of a new communicator learn each other's ranks in MPI_COMM_WORLD. Each writes to
// the root that the id names, which answers when all have. The root need not be one of them, and a
// thread does its part while the program is elsewhere.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace gpuccl::nccl {

/// The start of an ncclUniqueId.
struct Id {
  static constexpr uint64_t own_magic = 0x316c6363757067;

  uint64_t magic;
  uint64_t job;
  uint64_t nonce;
  /// In MPI_COMM_WORLD.
  int root;
};

struct Join {
  uint64_t nonce;
  /// How many ranks come, of all colours.
  int expected;
  /// No two have the same. It decides between equal keys.
  int rank;
  int color;
  int key;
  int answer_tag = 0;
  bool withdraws = false;
};

/// This process will be the root for that nonce.
void host(uint64_t nonce);
/// No rank will come for it.
void forget(uint64_t nonce);
/// The ranks of this one's colour, in order. Once `aborted` is set, the rendezvous fails on all
/// ranks, unless it is complete.
std::vector<int> meet(int root, Join join, const std::atomic<bool> &aborted);
/// A tag of MPI_COMM_WORLD for making that communicator.
int creation_tag(uint64_t nonce);
void stop_hosting();

} // namespace gpuccl::nccl
