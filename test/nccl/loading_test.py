"""With the library in LD_PRELOAD, it starts MPI and mpi4py joins in. Otherwise it is loaded into a
process whose MPI takes no locks."""

import ctypes
import os
import subprocess
import sys

import mpi4py

INVALID_USAGE = 5
PATH = sys.argv[1]


class Id(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char * 128)]


preloaded = "LD_PRELOAD" in os.environ
if preloaded:
    assert ctypes.CDLL(PATH).ncclGetVersion(ctypes.byref(ctypes.c_int())) == 0
    # A child has the rank's environment, and must not start MPI as that rank again.
    child = f"import ctypes; exit(ctypes.CDLL({PATH!r}).ncclGetUniqueId((ctypes.c_char * 128)()))"
    assert subprocess.run([sys.executable, "-c", child]).returncode == INVALID_USAGE

mpi4py.rc.thread_level = "single"
from mpi4py import MPI  # noqa: E402

assert MPI.Query_thread() == (MPI.THREAD_MULTIPLE if preloaded else MPI.THREAD_SINGLE)
world, nccl, comm, unique = MPI.COMM_WORLD, ctypes.CDLL(PATH), ctypes.c_void_p(), Id()
assert world.rank > 0 or nccl.ncclGetUniqueId(ctypes.byref(unique)) == 0
world.Bcast([memoryview(unique).cast("B"), MPI.BYTE])
assert nccl.ncclCommInitRank(ctypes.byref(comm), world.size, unique, world.rank) == 0
value = ctypes.c_int8(world.rank + 1)
buffer, one = ctypes.byref(value), ctypes.c_size_t(1)
assert nccl.ncclAllReduce(buffer, buffer, one, 0, 0, comm, None) == 0
assert nccl.ncclCommDestroy(comm) == 0
print(f"The sum is {value.value}\n", end="")
