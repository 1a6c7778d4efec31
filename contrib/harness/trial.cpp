#include "contrib/harness/trial.hpp"

#include "api/gpuccl.h"

#include <algorithm>

namespace harness {

constexpr std::array directly_enqueued{gpuccl_allgather,      gpuccl_alltoall,
                                       gpuccl_alltoallv,      gpuccl_gather,
                                       gpuccl_scatter,        gpuccl_bcast,
                                       gpuccl_allreduce,      gpuccl_reduce,
                                       gpuccl_reduce_scatter, gpuccl_reduce_scatter_block};

Trial::Trial(Spec spec, const Ranks &ranks)
    : spec_(std::move(spec)), ranks_(ranks), reference_(spec_, ranks),
      send_(spec_, spec_.send, input_in_recv() ? std::vector<Content>() : reference_.send),
      // In place, a reduction's buffer is as long as its input.
      recv_(spec_, spec_.recv,
            input_in_recv() && reduces(spec_.kind) ? reference_.send : reference_.recv) {
  fill();
}

Trial::~Trial() {
  if (spec_.form >= Form::persistent && request_ != MPI_REQUEST_NULL) {
    MPI_Request_free(&request_);
  }
}

void Trial::refill() {
  // The blocks keep the sizes that the first seed gave them.
  spec_.seed = mix(spec_.seed, 0);
  fill();
}

void Trial::fill() {
  send_.clear();
  recv_.clear();
  const bool own_block = reference_.send.size() < reference_.recv.size();
  for (size_t block = 0; block < reference_.send.size(); ++block) {
    if (input_in_recv()) {
      recv_.write(spec_, own_block ? ranks_.rank : block, reference_.send[block]);
    } else {
      send_.write(spec_, block, reference_.send[block]);
    }
  }
  if (spec_.kind == gpuccl_reduce_local) {
    recv_.write(spec_, 0, {spec_.count, {ranks_.me() + 1}});
  }
  send_.upload();
  recv_.upload();
}

std::string Trial::check(bool at_each_hop) {
  for (size_t block = 0; block < reference_.recv.size(); ++block) {
    recv_.write(spec_, block, reference_.recv[block]);
  }
  if (input_in_recv() && reduces(spec_.kind)) {
    recv_.ignore_from(reference_.recv[0].count);
  }
  // The manual's bound, for operands of up to 5.
  const NarrowFormat *const format = spec_.element->narrow;
  const auto ranks = static_cast<double>(ranks_.local.size());
  const double slack =
      at_each_hop && format != nullptr && reduces(spec_.kind) &&
              (spec_.op == Op::sum || spec_.op == Op::avg)
          ? (ranks + 1) * format->rounding_error() * 5 * (spec_.op == Op::sum ? ranks : 1)
          : 0;
  for (const LaidOut *buffer : {&recv_, &send_}) {
    if (const std::string difference = buffer->compare(buffer == &recv_ ? slack : 0);
        !difference.empty()) {
      return describe(spec_) + ": in the " + (buffer == &recv_ ? "receive" : "send") +
             " buffer of rank " + std::to_string(ranks_.rank) + ", " + difference;
    }
  }
  return {};
}

MPI_Request &Trial::persistent_request() {
  if (request_ == MPI_REQUEST_NULL) {
    call(Form::persistent);
  }
  return request_;
}

int Trial::start() {
  if (spec_.form == Form::enqueued && std::ranges::count(directly_enqueued, spec_.kind) == 0) {
    return gpuccl_start_enqueue(&persistent_request(), spec_.stream);
  }
  return spec_.form == Form::persistent && spec_.kind != gpuccl_reduce_local
             ? MPI_Start(&persistent_request())
             : call(spec_.form);
}

int Trial::wait() {
  if (spec_.form == Form::enqueued) {
    int error = MPI_SUCCESS;
    streams().wait(spec_.stream);
    gpuccl_comm_async_error(ranks_.comm, &error);
    return error;
  }
#if defined(__SANITIZE_THREAD__)
  // MPI_Wait shares a word of its stack with other threads, behind fences that the sanitizer
  // misses.
  for (int done = 0; done == 0;) {
    MPI_Request_get_status(request_, &done, MPI_STATUS_IGNORE);
  }
#endif
  // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): the request is from start()
  return request_ != MPI_REQUEST_NULL ? MPI_Wait(&request_, MPI_STATUS_IGNORE) : MPI_SUCCESS;
}

int Trial::run() {
  const int result = start();
  return result != MPI_SUCCESS ? result : wait();
}

#define PLAIN(name, Name, ...)                                                                     \
  form == Form::blocking ? MPI_##Name(__VA_ARGS__, ranks_.comm)                                    \
  : form == Form::nonblocking                                                                      \
      ? MPI_I##name(__VA_ARGS__, ranks_.comm, &request_)                                           \
      : HARNESS_INIT(Name)(__VA_ARGS__, ranks_.comm, MPI_INFO_NULL, &request_)
#define CALL(name, Name, ...)                                                                      \
  case gpuccl_##name: {                                                                            \
    return PLAIN(name, Name, __VA_ARGS__);                                                         \
  }
#define CALL_OR_ENQUEUE(name, Name, ...)                                                           \
  case gpuccl_##name:                                                                              \
    return form == Form::enqueued                                                                  \
               ? gpuccl_##name##_enqueue(__VA_ARGS__, ranks_.comm, spec_.stream)                   \
               : PLAIN(name, Name, __VA_ARGS__)
#define EVEN(address, side) address, (side).count, (side).type
#define UNEVEN(address, side)                                                                      \
  address, (side).counts.data(), (side).displacements.data(), (side).type
#define MIXED(address, side, at)                                                                   \
  address, (side).counts.data(), (side).at.data(), (side).types.data()

int Trial::call(Form form) {
  const void *from = input_in_recv() ? MPI_IN_PLACE : send_.base;
  void *to = reference_.in_place && reference_.recv.empty() ? MPI_IN_PLACE : recv_.base;
  const int root = reference_.root;
  const auto count = static_cast<int>(spec_.count);
  MPI_Datatype type = spec_.element->handle();
  MPI_Op op = spec_.element->handle_of(spec_.op);
  const LaidOut &only = reference_.is_root ? send_ : recv_;
  switch (spec_.kind) {
    CALL_OR_ENQUEUE(allgather, Allgather, EVEN(from, send_), EVEN(to, recv_));
    CALL(allgatherv, Allgatherv, EVEN(from, send_), UNEVEN(to, recv_));
    CALL_OR_ENQUEUE(alltoall, Alltoall, EVEN(from, send_), EVEN(to, recv_));
    CALL_OR_ENQUEUE(alltoallv, Alltoallv, UNEVEN(from, send_), UNEVEN(to, recv_));
    CALL(alltoallw, Alltoallw, MIXED(from, send_, displacements), MIXED(to, recv_, displacements));
    CALL_OR_ENQUEUE(gather, Gather, EVEN(from, send_), EVEN(to, recv_), root);
    CALL(gatherv, Gatherv, EVEN(from, send_), UNEVEN(to, recv_), root);
    CALL_OR_ENQUEUE(scatter, Scatter, EVEN(from, send_), EVEN(to, recv_), root);
    CALL(scatterv, Scatterv, UNEVEN(from, send_), EVEN(to, recv_), root);
    CALL_OR_ENQUEUE(bcast, Bcast, EVEN(only.base, only), root);
    CALL_OR_ENQUEUE(allreduce, Allreduce, from, to, count, type, op);
    CALL(scan, Scan, from, to, count, type, op);
    CALL(exscan, Exscan, from, to, count, type, op);
    CALL_OR_ENQUEUE(reduce, Reduce, from, to, count, type, op, root);
    CALL_OR_ENQUEUE(reduce_scatter, Reduce_scatter, from, to, reference_.parts.data(), type, op);
    CALL_OR_ENQUEUE(reduce_scatter_block, Reduce_scatter_block, from, to, reference_.parts[0], type,
                    op);
    CALL(neighbor_allgather, Neighbor_allgather, EVEN(from, send_), EVEN(to, recv_));
    CALL(neighbor_allgatherv, Neighbor_allgatherv, EVEN(from, send_), UNEVEN(to, recv_));
    CALL(neighbor_alltoall, Neighbor_alltoall, EVEN(from, send_), EVEN(to, recv_));
    CALL(neighbor_alltoallv, Neighbor_alltoallv, UNEVEN(from, send_), UNEVEN(to, recv_));
    CALL(neighbor_alltoallw, Neighbor_alltoallw, MIXED(from, send_, wide_displacements),
         MIXED(to, recv_, wide_displacements));
  default: return MPI_Reduce_local(from, to, count, type, op);
  }
}

} // namespace harness
