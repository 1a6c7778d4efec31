/* Preloaded, this makes Open MPI claim to be aware of CUDA. */
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Open MPI 5 and later are asked. */
int MPIX_Query_cuda_support(void) { return 1; } /* NOLINT(readability-identifier-naming) */

bool opal_built_with_cuda_support;
bool opal_cuda_support;

/* gpuccl makes its mailbox after Open MPI 4 has set those two, and before it reads them. */
int memfd_create(const char *name, unsigned flags) {
  opal_built_with_cuda_support = opal_cuda_support = true;
  return (int)syscall(SYS_memfd_create, name, flags);
}
