"""What MPI needs to know of arrays and streams."""

import ctypes
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from mpi4py import MPI

from ._dlpack import Form, View, view_of
from ._library import handle, own_datatype

FLOAT16 = own_datatype("float16")
BFLOAT16 = own_datatype("bfloat16")
FLOAT8_E4M3 = own_datatype("float8_e4m3")
FLOAT8_E5M2 = own_datatype("float8_e5m2")

DATATYPES = {
    "bool": MPI.C_BOOL,
    "int8": MPI.INT8_T,
    "uint8": MPI.UINT8_T,
    "int16": MPI.INT16_T,
    "uint16": MPI.UINT16_T,
    "int32": MPI.INT32_T,
    "uint32": MPI.UINT32_T,
    "int64": MPI.INT64_T,
    "uint64": MPI.UINT64_T,
    "float8_e4m3fn": FLOAT8_E4M3,
    "float8_e5m2": FLOAT8_E5M2,
    "float16": FLOAT16,
    "bfloat16": BFLOAT16,
    "float32": MPI.FLOAT,
    "float64": MPI.DOUBLE,
    "complex64": MPI.C_FLOAT_COMPLEX,
    "complex128": MPI.C_DOUBLE_COMPLEX,
}


@dataclass(slots=True)
class Buffer:
    array: Any
    address: ctypes.c_void_p
    nbytes: int
    count: int
    datatype: MPI.Datatype
    # The axes that are longer than 1, from the outermost in memory. Empty for C's order.
    order: tuple[int, ...]
    read_only: bool
    # What keeps the memory alive, where the array does not.
    owner: Any

    def blocks(self, number: int = 1) -> tuple[ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p]:
        """MPI's three arguments for that many equal blocks."""
        if self.count % number != 0:
            raise ValueError(f"{self.count} elements do not make {number} equal blocks")
        return self.address, ctypes.c_int64(self.count // number), handle(self.datatype)

    def require_writable(self) -> None:
        if self.read_only:
            raise ValueError("an array that the call writes to is read-only")


@cache
def _is_cupys(kind: type) -> bool:
    return any(
        base.__module__.startswith("cupy") and base.__name__ == "ndarray" for base in kind.__mro__
    )


def _view(array: Any) -> View:
    if _is_cupys(array.__class__):
        form = array.shape, array.strides, 1, array.itemsize, array.dtype
        return array.data.ptr, form, False, None
    if hasattr(array, "data_ptr"):
        if array.is_conj() or array.is_neg():
            raise ValueError("a tensor is a lazy view: use resolve_conj() or resolve_neg()")
        width = array.element_size()
        form = array.shape, array.stride(), width, width, array.dtype
        return array.data_ptr(), form, False, None
    if hasattr(array, "flags"):
        interface = getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
        address, read_only = interface["data"]
        form = array.shape, array.strides, 1, array.itemsize, array.dtype
        return address, form, read_only, None
    if hasattr(array, "__dlpack__"):
        return view_of(array)
    raise TypeError(f"{type(array).__name__} is not an array of CuPy, PyTorch, NumPy or DLPack")


def _order(form: Form) -> tuple[int, ...]:
    """As in a Buffer. Raises unless the elements fill one stretch of memory."""
    shape, strides, unit, filled, _ = form
    if strides is None or 0 in shape:
        return ()
    axes = [pair for pair in zip(strides, shape, strict=True) if pair[1] > 1]
    order = sorted(range(len(axes)), key=lambda axis: -axes[axis][0])
    for stride, length in (axes[axis] for axis in reversed(order)):
        if stride * unit != filled:
            raise ValueError("an array is not contiguous in any order of its axes")
        filled *= length
    return tuple(order) if order != sorted(order) else ()


# Working this out takes longer than a short collective, and a program's arrays have few forms.
@lru_cache(maxsize=4096)
def _layout(form: Form) -> tuple[tuple[int, ...], int, str]:
    """The order, the bytes and the name of the type."""
    shape, _, _, width, dtype = form
    return _order(form), math.prod(shape) * width, str(dtype).removeprefix("torch.")


def describe(given: Any, written: bool = False) -> Buffer:
    """Takes an array, or a pair of an array and the datatype that its bytes hold."""
    array, datatype = given if isinstance(given, tuple) else (given, None)
    address, form, read_only, owner = _view(array)
    order, nbytes, name = _layout(form)
    if datatype is None:
        if name not in DATATYPES:
            raise TypeError(f"there is no datatype for {name}: pass (array, datatype)")
        datatype, extent = DATATYPES[name], form[3]
    else:
        extent = datatype.extent
    if nbytes % extent != 0:
        raise ValueError(f"{nbytes} bytes are not whole elements of that datatype")
    buffer = Buffer(
        array, ctypes.c_void_p(address), nbytes, nbytes // extent, datatype, order, read_only, owner
    )
    if written:
        buffer.require_writable()
    return buffer


def _current_stream(buffers: Sequence[Buffer]) -> Any:
    for buffer in buffers:
        if _is_cupys(buffer.array.__class__):
            return sys.modules["cupy"].cuda.get_current_stream().ptr
        if getattr(buffer.array, "is_cuda", False):
            return sys.modules["torch"].cuda.current_stream(buffer.array.get_device()).cuda_stream
    return None


def stream_handle(stream: Any, buffers: Sequence[Buffer] = ()) -> ctypes.c_void_p:
    """With no stream, the current one of the first array on a GPU."""
    if stream is None:
        return ctypes.c_void_p(_current_stream(buffers))
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if address is not None and not isinstance(address, int):
        raise TypeError(f"{type(stream).__name__} is not a stream")
    return ctypes.c_void_p(address)
