"""What MPI needs to know of arrays and streams."""

import ctypes
import math
import sys
from dataclasses import dataclass
from typing import Any

from mpi4py import MPI

from ._dlpack import View, view_of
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


@dataclass
class Buffer:
    array: Any
    address: ctypes.c_void_p
    count: int
    datatype: MPI.Datatype
    # The axes that are longer than 1, from the outermost in memory. Empty for C's order.
    order: tuple[int, ...]
    # What keeps the memory alive, where the array does not.
    owner: Any

    @property
    def nbytes(self) -> int:
        return self.count * self.datatype.extent

    def blocks(self, number: int = 1) -> tuple[ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p]:
        """MPI's three arguments for that many equal blocks."""
        if self.count % number != 0:
            raise ValueError(f"{self.count} elements do not make {number} equal blocks")
        return self.address, ctypes.c_int64(self.count // number), handle(self.datatype)


def _view(array: Any) -> View:
    if hasattr(array, "data_ptr"):
        if array.is_conj() or array.is_neg():
            raise ValueError("a tensor is a lazy view: use resolve_conj() or resolve_neg()")
        width = array.element_size()
        strides = [stride * width for stride in array.stride()]
        name = str(array.dtype).removeprefix("torch.")
        return View(array.data_ptr(), array.shape, strides, width, name)
    if hasattr(array, "flags"):
        interface = getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
        address, read_only = interface["data"]
        name = str(array.dtype)
        return View(address, array.shape, array.strides, array.itemsize, name, read_only)
    if hasattr(array, "__dlpack__"):
        return view_of(array)
    raise TypeError(f"{type(array).__name__} is not an array of CuPy, PyTorch, NumPy or DLPack")


def _order(view: View) -> tuple[int, ...]:
    """As in a Buffer. Raises unless the elements fill one stretch of memory."""
    if view.strides is None or 0 in view.shape:
        return ()
    axes = [pair for pair in zip(view.strides, view.shape, strict=True) if pair[1] > 1]
    order = sorted(range(len(axes)), key=lambda axis: -axes[axis][0])
    filled = view.width
    for stride, length in (axes[axis] for axis in reversed(order)):
        if stride != filled:
            raise ValueError("an array is not contiguous in any order of its axes")
        filled *= length
    return tuple(order) if order != sorted(order) else ()


def describe(given: Any, written: bool = False) -> Buffer:
    """Takes an array, or a pair of an array and the datatype that its bytes hold."""
    array, datatype = given if isinstance(given, tuple) else (given, None)
    view = _view(array)
    order, nbytes = _order(view), math.prod(view.shape) * view.width
    if written and view.read_only:
        raise ValueError("an array that the call writes to is read-only")
    if datatype is None:
        if view.dtype not in DATATYPES:
            raise TypeError(f"there is no datatype for {view.dtype}: pass (array, datatype)")
        datatype = DATATYPES[view.dtype]
    if nbytes % datatype.extent != 0:
        raise ValueError(f"{nbytes} bytes are not whole elements of that datatype")
    address = ctypes.c_void_p(view.address)
    return Buffer(array, address, nbytes // datatype.extent, datatype, order, view.owner)


def stream_handle(stream: Any, *arrays: Any) -> ctypes.c_void_p:
    """With no stream, the current one of the first array on a GPU."""
    for array in arrays:
        if stream is None and getattr(array, "is_cuda", False):
            stream = sys.modules["torch"].cuda.current_stream(array.device)
        elif stream is None and type(array).__module__.startswith("cupy"):
            stream = sys.modules["cupy"].cuda.get_current_stream()
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if address is not None and not isinstance(address, int):
        raise TypeError(f"{type(stream).__name__} is not a stream")
    return ctypes.c_void_p(address)
