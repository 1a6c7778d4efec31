/* The collectives that carry data. C, so that the MPI glue can use them. */
#ifndef GPUCCL_SCHEDULE_KINDS_H
#define GPUCCL_SCHEDULE_KINDS_H

/* clang-format off */
#define GPUCCL_FOR_EACH_KIND(X) \
  X(allgather) X(allgatherv) X(allreduce) X(alltoall) X(alltoallv) X(alltoallw) X(bcast) \
  X(exscan) X(gather) X(gatherv) X(reduce) X(reduce_scatter) X(reduce_scatter_block) X(scan) \
  X(scatter) X(scatterv) X(neighbor_allgather) X(neighbor_allgatherv) X(neighbor_alltoall) \
  X(neighbor_alltoallv) X(neighbor_alltoallw)
/* clang-format on */

#define GPUCCL_KIND_ENUMERATOR(name) gpuccl_##name,
enum gpuccl_kind { GPUCCL_FOR_EACH_KIND(GPUCCL_KIND_ENUMERATOR) gpuccl_reduce_local, gpuccl_kinds };

#endif
