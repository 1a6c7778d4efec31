"""What MPI needs to know of CuPy's, PyTorch's and NumPy's arrays and streams."""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any

from mpi4py import MPI

from ._library import c_int, handle, own_datatype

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

    @property
    def nbytes(self) -> int:
        return self.count * self.datatype.extent

    def blocks(self, number: int = 1) -> tuple[ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]:
        """MPI's three arguments for that many equal blocks."""
        if self.count % number != 0:
            raise ValueError(f"{self.count} elements do not make {number} equal blocks")
        return self.address, c_int(self.count // number), handle(self.datatype)


def describe(given: Any, written: bool = False) -> Buffer:
    """Takes an array, or a pair of an array and the datatype that its bytes hold."""
    array, datatype = given if isinstance(given, tuple) else (given, None)
    if hasattr(array, "data_ptr"):
        if array.is_conj() or array.is_neg():
            raise ValueError("a tensor is a lazy view: use resolve_conj() or resolve_neg()")
        address, contiguous, read_only = array.data_ptr(), array.is_contiguous(), False
    else:
        interface = getattr(array, "__cuda_array_interface__", None) or getattr(
            array, "__array_interface__", None
        )
        if interface is None or not hasattr(array, "flags"):
            raise TypeError(f"{type(array).__name__} is not an array of CuPy, PyTorch or NumPy")
        (address, read_only), contiguous = interface["data"], array.flags.c_contiguous
    if not contiguous:
        raise ValueError("an array is not contiguous")
    if written and read_only:
        raise ValueError("an array that the call writes to is read-only")
    if datatype is None:
        name = str(array.dtype).removeprefix("torch.")
        if name not in DATATYPES:
            raise TypeError(f"there is no datatype for {name}: pass (array, datatype)")
        datatype = DATATYPES[name]
    if array.nbytes % datatype.extent != 0:
        raise ValueError(f"{array.nbytes} bytes are not whole elements of that datatype")
    return Buffer(array, ctypes.c_void_p(address), array.nbytes // datatype.extent, datatype)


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
