// NCCL or RCCL as a peer to measure against. The library is opened at run time.
#pragma once

#include "contrib/harness/trial.hpp"

namespace bench {

class Ccl {
public:
  /// Collective over MPI_COMM_WORLD.
  explicit Ccl(const std::string &file);
  Ccl(const Ccl &) = delete;
  Ccl &operator=(const Ccl &) = delete;
  ~Ccl();

  /// Whether it has such a call. A form with counts goes as the even one.
  static bool has(const harness::Spec &spec);
  /// Makes the trial's call on the spec's stream.
  void enqueue(harness::Trial &trial, const harness::Spec &spec, const harness::Ranks &ranks) const;

private:
  template <class... Arguments> void call(void *function, Arguments... arguments) const;
  [[nodiscard]] void *find(const char *name) const;
  void exchange(harness::Trial &trial, const harness::Spec &spec,
                const harness::Ranks &ranks) const;

  void *library_;
  void *comm_ = nullptr;
  void *all_reduce_ = find("ncclAllReduce");
  void *reduce_ = find("ncclReduce");
  void *reduce_scatter_ = find("ncclReduceScatter");
  void *broadcast_ = find("ncclBroadcast");
  void *all_gather_ = find("ncclAllGather");
  void *send_ = find("ncclSend");
  void *receive_ = find("ncclRecv");
  void *group_start_ = find("ncclGroupStart");
  void *group_end_ = find("ncclGroupEnd");
};

} // namespace bench
