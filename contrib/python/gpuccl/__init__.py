"""gpuccl's calls on streams, for mpi4py's communicators and dense arrays on a GPU.

An array may also be a pair of an array and an MPI datatype. With no stream, a call takes the
current one of the array's library. With no `recv`, it works in place. Elements are taken in the
order in which they lie in memory. Failures raise Error.
"""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mpi4py import MPI

from ._arrays import (
    BFLOAT16,
    FLOAT8_E4M3,
    FLOAT8_E5M2,
    FLOAT16,
    Buffer,
    describe,
    stream_handle,
)
from ._library import Error, RemoteError, c_int, handle, library, own_op, raise_if
from ._resources import CpuStream, Memory, Registration

__all__ = [
    "AVG", "BFLOAT16", "FLOAT8_E4M3", "FLOAT8_E5M2", "FLOAT16", "MAX", "MIN", "PROD", "SUM",
    "CpuStream", "Error", "Memory", "Registration", "RemoteError", "abort", "allgather",
    "allreduce", "alltoall", "alltoallv", "barrier", "bcast", "check", "gather", "group", "recv",
    "reduce", "reduce_scatter", "scatter", "send", "start",
]  # fmt: skip

SUM = own_op("sum")
PROD = own_op("prod")
MIN = own_op("min")
MAX = own_op("max")
AVG = own_op("avg")

_NARROW = (FLOAT16, BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2)
_FOR_NARROW = ((MPI.SUM, SUM), (MPI.PROD, PROD), (MPI.MIN, MIN), (MPI.MAX, MAX))
_IGNORED = (None, ctypes.c_int64(0), None)


class _Group(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        # Arrays and streams must last until their calls are launched.
        self.kept: list[Any] = []


_group = _Group()


def _enqueue(name: str, comm: MPI.Comm, stream: Any, buffers: Sequence[Buffer], *head: Any) -> None:
    if _group.depth > 0:
        _group.kept.append((buffers, stream))
    if isinstance(stream, CpuStream):
        stream.keep(buffers)
    on = stream_handle(stream, buffers)
    form = "enqueue" if name == "barrier" else "enqueue_c"
    raise_if(getattr(library, f"gpuccl_{name}_{form}")(*head, handle(comm), on))


def _peers(comm: MPI.Comm) -> int:
    if comm.is_inter:
        raise ValueError("this module's collectives do not take an intercommunicator")
    return comm.size


def _pair(send: Any, recv: Any, sent_blocks: int, received_blocks: int) -> tuple[Buffer, Buffer]:
    source = describe(send)
    target = source if recv is None else describe(recv)
    target.require_writable()
    if source.nbytes * received_blocks != target.nbytes * sent_blocks:
        raise ValueError(f"{source.nbytes} bytes to send do not fit {target.nbytes} to receive")
    if source.order != target.order:
        raise ValueError("the two arrays have their axes in different orders in memory")
    return source, target


def _reduction(source: Buffer, target: Buffer, op: MPI.Op) -> tuple[Any, ...]:
    if source.datatype != target.datatype:
        raise TypeError("the two arrays of a reduction have different types")
    if source.datatype in _NARROW:
        op = next((own for standard, own in _FOR_NARROW if op == standard), op)
    return source.address, *target.blocks(), handle(op)


def allreduce(
    comm: MPI.Comm,
    send: Any,
    recv: Any = None,
    op: MPI.Op = MPI.SUM,
    stream: Any = None,
) -> None:
    buffers = _pair(send, recv, 1, 1)
    _enqueue("allreduce", comm, stream, buffers, *_reduction(*buffers, op))


def reduce(
    comm: MPI.Comm,
    send: Any,
    recv: Any = None,
    op: MPI.Op = MPI.SUM,
    root: int = 0,
    stream: Any = None,
) -> None:
    _peers(comm)
    buffers = _pair(send, recv, 1, 1) if comm.rank == root else (describe(send), describe(send))
    _enqueue("reduce", comm, stream, buffers, *_reduction(*buffers, op), c_int(root))


def reduce_scatter(
    comm: MPI.Comm, send: Any, recv: Any, op: MPI.Op = MPI.SUM, stream: Any = None
) -> None:
    buffers = _pair(send, recv, _peers(comm), 1)
    _enqueue("reduce_scatter_block", comm, stream, buffers, *_reduction(*buffers, op))


def bcast(comm: MPI.Comm, array: Any, root: int = 0, stream: Any = None) -> None:
    buffer = describe(array, written=comm.rank != root)
    _enqueue("bcast", comm, stream, [buffer], *buffer.blocks(), c_int(root))


def allgather(comm: MPI.Comm, send: Any, recv: Any, stream: Any = None) -> None:
    source, target = buffers = _pair(send, recv, 1, _peers(comm))
    _enqueue("allgather", comm, stream, buffers, *source.blocks(), *target.blocks(comm.size))


def gather(comm: MPI.Comm, send: Any, recv: Any = None, root: int = 0, stream: Any = None) -> None:
    """Only the root needs `recv`."""
    ranks = _peers(comm)
    buffers = _pair(send, recv, 1, ranks) if comm.rank == root else (describe(send),)
    whole = buffers[-1].blocks(ranks) if comm.rank == root else _IGNORED
    _enqueue("gather", comm, stream, buffers, *buffers[0].blocks(), *whole, c_int(root))


def scatter(comm: MPI.Comm, send: Any, recv: Any, root: int = 0, stream: Any = None) -> None:
    """Only the root needs `send`."""
    ranks = _peers(comm)
    buffers = _pair(send, recv, ranks, 1) if comm.rank == root else (describe(recv, written=True),)
    whole = buffers[0].blocks(ranks) if comm.rank == root else _IGNORED
    _enqueue("scatter", comm, stream, buffers, *whole, *buffers[-1].blocks(), c_int(root))


def alltoall(comm: MPI.Comm, send: Any, recv: Any = None, stream: Any = None) -> None:
    source, target = buffers = _pair(send, recv, 1, 1)
    ranks = _peers(comm)
    _enqueue("alltoall", comm, stream, buffers, *source.blocks(ranks), *target.blocks(ranks))


def _uneven(buffer: Buffer, counts: Sequence[int], ranks: int) -> tuple[Any, ...]:
    if len(counts) != ranks or min(counts) < 0 or sum(counts) > buffer.count:
        raise ValueError(f"{list(counts)} are not {ranks} counts within {buffer.count} elements")
    sizes, starts = (ctypes.c_int64 * ranks)(), (ctypes.c_int64 * ranks)()
    for rank, count in enumerate(counts):
        sizes[rank] = int(count)
        starts[rank] = starts[rank - 1] + sizes[rank - 1] if rank > 0 else 0
    return buffer.address, sizes, starts, handle(buffer.datatype)


def alltoallv(
    comm: MPI.Comm,
    send: Any,
    send_counts: Sequence[int],
    recv: Any,
    recv_counts: Sequence[int],
    stream: Any = None,
) -> None:
    """The blocks follow each other."""
    source, target = buffers = describe(send), describe(recv, written=True)
    ranks = _peers(comm)
    head = *_uneven(source, send_counts, ranks), *_uneven(target, recv_counts, ranks)
    _enqueue("alltoallv", comm, stream, buffers, *head)


def barrier(comm: MPI.Comm, stream: Any = None) -> None:
    _enqueue("barrier", comm, stream, [])


def send(comm: MPI.Comm, array: Any, dest: int, tag: int = 0, stream: Any = None) -> None:
    buffer = describe(array)
    _enqueue("send", comm, stream, [buffer], *buffer.blocks(), c_int(dest), c_int(tag))


def recv(
    comm: MPI.Comm, array: Any, source: int, tag: int = MPI.ANY_TAG, stream: Any = None
) -> None:
    buffer = describe(array, written=True)
    _enqueue("recv", comm, stream, [buffer], *buffer.blocks(), c_int(source), c_int(tag))


def start(request: MPI.Request, stream: Any = None) -> None:
    """Starts a persistent collective. With no stream, on the default one."""
    raise_if(library.gpuccl_start_enqueue(ctypes.byref(handle(request)), stream_handle(stream)))


@contextmanager
def group() -> Iterator[None]:
    """The calls inside run side by side, from its end. After an exception none of them does."""
    raise_if(library.gpuccl_group_start())
    _group.depth += 1
    try:
        yield
    except BaseException:
        library.gpuccl_group_cancel()
        raise
    else:
        raise_if(library.gpuccl_group_end())
    finally:
        _group.depth -= 1
        if _group.depth == 0:
            _group.kept.clear()


def abort(comm: MPI.Comm) -> None:
    """Frees the kernels that wait in the communicator, and fails it. Any thread may call."""
    raise_if(library.gpuccl_comm_abort(handle(comm)))


def check(comm: MPI.Comm) -> None:
    """Raises the error with which the communicator's calls on streams have failed, if they have."""
    error = ctypes.c_int()
    raise_if(library.gpuccl_comm_async_error(handle(comm), ctypes.byref(error)))
    raise_if(error.value)
