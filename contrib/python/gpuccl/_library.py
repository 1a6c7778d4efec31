"""libgpuccl, its handles and its errors."""

import ctypes
from pathlib import Path
from typing import Any

from mpi4py import MPI

if not MPI.Is_initialized():
    raise ImportError("gpuccl must be imported after MPI is initialised")

# This file is in LIBDIR/gpuccl/python/gpuccl.
library = ctypes.CDLL(str(Path(__file__).resolve().parents[3] / "libgpuccl.so.0"))
library.gpuccl_last_error.restype = ctypes.c_char_p


class Error(RuntimeError):
    """A call has failed. `code` is MPI's."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


class RemoteError(Error):
    """Another rank, or the way to it, has failed or timed out."""


def raise_if(code: int) -> None:
    if code != MPI.SUCCESS:
        kind = RemoteError if code == library.gpuccl_err_remote() else Error
        raise kind(code, library.gpuccl_last_error().decode(errors="replace"))


def pointer_from(name: str) -> ctypes.c_void_p:
    function = getattr(library, name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function())


def handle(item: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(MPI._handleof(item))


def own_datatype(name: str) -> MPI.Datatype:
    return MPI.Datatype.f2py(library.MPI_Type_c2f(pointer_from(f"gpuccl_{name}")))


def own_op(name: str) -> MPI.Op:
    return MPI.Op.f2py(library.MPI_Op_c2f(pointer_from(f"gpuccl_{name}")))


def c_int(value: int) -> ctypes.c_int:
    if not -(2**31) <= value < 2**31:
        raise OverflowError(f"{value} is more than an int of MPI can hold")
    return ctypes.c_int(value)
