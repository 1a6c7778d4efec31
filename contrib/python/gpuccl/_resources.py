"""Memory that peers map once, and the streams of the CPU back end."""

import ctypes
from typing import Any

from mpi4py import MPI

from ._arrays import Buffer, describe
from ._library import handle, library, pointer_from, raise_if


class Memory:
    """Bytes from gpuccl_alloc_mem, for cupy.asarray or torch.as_tensor. Making it is collective."""

    def __init__(self, comm: MPI.Comm, nbytes: int) -> None:
        self._address = ctypes.c_void_p()
        self.nbytes = nbytes
        size = ctypes.c_ssize_t(nbytes)
        raise_if(library.gpuccl_alloc_mem(size, handle(comm), ctypes.byref(self._address)))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self._address.value, False)
        return {"shape": (self.nbytes,), "typestr": "|u1", "data": data, "version": 2}

    def __del__(self) -> None:
        if self._address and not MPI.Is_finalized():
            library.gpuccl_free_mem(self._address)


class Registration:
    """Keeps an array alive, and mapped by its peers, until close(). Making it is collective."""

    def __init__(self, comm: MPI.Comm, array: Any) -> None:
        self._buffers: list[Buffer] = []
        buffer = describe(array)
        size = ctypes.c_ssize_t(buffer.nbytes)
        raise_if(library.gpuccl_register(buffer.address, size, handle(comm)))
        self._buffers.append(buffer)

    def close(self) -> None:
        """Waits for the GPU."""
        if self._buffers and not MPI.Is_finalized():
            buffer = self._buffers.pop()
            raise_if(library.gpuccl_deregister(buffer.address))

    def __enter__(self) -> "Registration":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    __del__ = close


class CpuStream:
    """For NumPy's arrays, on a machine with no GPU."""

    def __init__(self) -> None:
        self._handle = pointer_from("gpuccl_cpu_stream_create")
        self.ptr = self._handle.value
        self._kept: list[Any] = []

    def keep(self, arrays: Any) -> None:
        """Holds them until the next synchronize(), as NumPy frees with no regard for streams."""
        self._kept.append(arrays)

    def synchronize(self) -> None:
        done = len(self._kept)
        library.gpuccl_cpu_stream_synchronize(self._handle)
        del self._kept[:done]

    def __del__(self) -> None:
        library.gpuccl_cpu_stream_destroy(self._handle)
