/* MPI's functions that no component can serve. They take effect where libgpuccl comes before
 * libmpi, and leave host memory to Open MPI. */
#include "mca/pml.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

static int takes_memory(const char *query, const char *backend) {
  int (*const own_answer)(void) = (int (*)(void))dlsym(RTLD_NEXT, query);
  return (own_answer != NULL && own_answer() != 0) || mca_coll_gpuccl_serves_sends(backend);
}

/* NOLINTBEGIN(readability-identifier-naming) */
EXPORTED int MPIX_Query_cuda_support(void) { return takes_memory(__func__, "cuda"); }
EXPORTED int MPIX_Query_rocm_support(void) { return takes_memory(__func__, "hip"); }
/* NOLINTEND(readability-identifier-naming) */

static MPI_Comm own_self = MPI_COMM_NULL;

/* A split, since a duplicate would call the program's attribute functions. */
static void make_own_self(void) {
  PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &own_self);
  PMPI_Comm_set_errhandler(own_self, MPI_ERRORS_RETURN);
}

/* A message to oneself copies between any two datatypes, in any memory. */
static int copy(const void *from, int from_count, MPI_Datatype from_type, void *to, int to_count,
                MPI_Datatype to_type) {
  static pthread_once_t made = PTHREAD_ONCE_INIT;
  static _Atomic unsigned copies;
  pthread_once(&made, make_own_self);
  const int tag = (int)(copies++ % SHRT_MAX); /* Apart from those of other threads. */
  return PMPI_Sendrecv(from, from_count, from_type, 0, tag, to, to_count, to_type, 0, tag, own_self,
                       MPI_STATUS_IGNORE);
}

static int raise_on(MPI_Comm comm, int result) {
  if (result != MPI_SUCCESS) {
    PMPI_Comm_call_errhandler(comm, result);
  }
  return result;
}

/* Zero for arguments that Open MPI should refuse. */
static MPI_Count bytes_of(int count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count > 0 && type != NULL && type != MPI_DATATYPE_NULL) {
#if MPI_VERSION >= 4
    PMPI_Type_size_c(type, &size);
#else
    PMPI_Type_size_x(type, &size);
#endif
  }
  return size * count;
}

/* The bytes of a copy between those elements and a packed buffer, if one is on a device and they
 * fit. */
static int bytes_to_serve(const void *elements, int count, MPI_Datatype type, const char *packed,
                          int size, const int *position) {
  const MPI_Count bytes = bytes_of(count, type);
  const bool fits = bytes > 0 && packed != NULL && position != NULL && *position >= 0 &&
                    bytes <= size - *position;
  return fits && (mca_coll_gpuccl_is_on_device(elements, count, type) ||
                  mca_coll_gpuccl_is_on_device(packed + *position, bytes, MPI_BYTE))
             ? (int)bytes
             : 0;
}

EXPORTED int MPI_Pack(const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf,
                      int outsize, int *position, MPI_Comm comm) {
  const int bytes = bytes_to_serve(inbuf, incount, datatype, outbuf, outsize, position);
  if (bytes == 0) {
    return PMPI_Pack(inbuf, incount, datatype, outbuf, outsize, position, comm);
  }
  *position += bytes;
  return raise_on(
      comm, copy(inbuf, incount, datatype, (char *)outbuf + *position - bytes, bytes, MPI_PACKED));
}

EXPORTED int MPI_Unpack(const void *inbuf, int insize, int *position, void *outbuf, int outcount,
                        MPI_Datatype datatype, MPI_Comm comm) {
  const int bytes = bytes_to_serve(outbuf, outcount, datatype, inbuf, insize, position);
  if (bytes == 0) {
    return PMPI_Unpack(inbuf, insize, position, outbuf, outcount, datatype, comm);
  }
  *position += bytes;
  return raise_on(comm, copy((const char *)inbuf + *position - bytes, bytes, MPI_PACKED, outbuf,
                             outcount, datatype));
}

EXPORTED int MPI_Sendrecv_replace(void *buf, int count, MPI_Datatype datatype, int dest,
                                  int sendtag, int source, int recvtag, MPI_Comm comm,
                                  MPI_Status *status) {
  const MPI_Count bytes = bytes_of(count, datatype);
  if (bytes == 0 || dest == MPI_PROC_NULL || source == MPI_PROC_NULL ||
      !mca_coll_gpuccl_is_on_device(buf, count, datatype)) {
    return PMPI_Sendrecv_replace(buf, count, datatype, dest, sendtag, source, recvtag, comm,
                                 status);
  }
  void *const packed = malloc(bytes);
  if (packed == NULL) {
    return raise_on(comm, MPI_ERR_NO_MEM);
  }
  /* One element's bytes in a row, since all of them may be more than an int counts. */
  MPI_Datatype row = MPI_DATATYPE_NULL;
  int result = bytes / count > INT_MAX ? MPI_ERR_COUNT
                                       : PMPI_Type_contiguous((int)(bytes / count), MPI_BYTE, &row);
  if (result == MPI_SUCCESS) {
    PMPI_Type_commit(&row);
    result = copy(buf, count, datatype, packed, count, row);
  }
  result = result != MPI_SUCCESS ? raise_on(comm, result)
                                 : PMPI_Sendrecv(packed, count, row, dest, sendtag, buf, count,
                                                 datatype, source, recvtag, comm, status);
  if (row != MPI_DATATYPE_NULL) {
    PMPI_Type_free(&row);
  }
  free(packed);
  return result;
}
