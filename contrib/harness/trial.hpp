// Makes one collective call on fresh buffers, as often as wanted, and checks every byte of both.
#pragma once

#include "contrib/harness/laid_out.hpp"

#include <mpi-ext.h>

#if OMPI_MAJOR_VERSION >= 5
#define HARNESS_INIT(Name) MPI_##Name##_init
#else
#define HARNESS_INIT(Name) MPIX_##Name##_init
#endif

namespace harness {

class Trial {
public:
  /// Leaves the buffers filled.
  Trial(Spec spec, const Ranks &ranks);
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;
  ~Trial();

  /// Puts in data that differs from the last.
  void refill();
  /// The persistent request, made at the first call.
  MPI_Request &persistent_request();
  /// These return MPI's result. For the blocking form, start() does it all. An enqueued call
  /// that <gpuccl.h> lacks starts as a persistent one.
  int start();
  int wait();
  int run();
  /// After one run since the fill. Empty if all is right. A schedule rounds a sum of narrow
  /// floats `at_each_hop`.
  [[nodiscard]] std::string check(bool at_each_hop = false);

  [[nodiscard]] MPI_Request &request() { return request_; }
  [[nodiscard]] const Reference &reference() const { return reference_; }
  [[nodiscard]] LaidOut &send() { return send_; }
  [[nodiscard]] LaidOut &recv() { return recv_; }

private:
  [[nodiscard]] bool input_in_recv() const {
    return reference_.in_place && !reference_.recv.empty();
  }
  void fill();
  int call(Form form);

  Spec spec_;
  const Ranks &ranks_;
  Reference reference_;
  LaidOut send_;
  LaidOut recv_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

} // namespace harness
