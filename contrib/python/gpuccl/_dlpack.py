"""Where an array's elements lie, and how DLPack tells of that."""

import ctypes
from typing import Any

# The shape; the strides, or None for C's order; their unit in bytes; an element's bytes; its type.
# These two are plain tuples, which are made five times as quickly as named ones.
Form = tuple[tuple[int, ...], tuple[int, ...] | None, int, int, Any]
# The address, the form, whether it is read-only, and what keeps the memory alive.
View = tuple[int, Form, bool, Any]


class _Tensor(ctypes.Structure):
    """DLTensor, with which a capsule's DLManagedTensor starts."""

    _fields_ = [
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("axes", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    ]


_KINDS = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_KINDS |= {10: "float8_e4m3fn", 12: "float8_e5m2"}

_tensor_in = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def view_of(array: Any) -> View:
    """The capsule stays unconsumed, so it gives the memory back when the view is dropped."""
    # JAX's own streams are out of reach.
    if hasattr(array, "block_until_ready"):
        array.block_until_ready()
    capsule = array.__dlpack__()
    tensor = _tensor_in(capsule, b"dltensor").contents
    width = tensor.bits * tensor.lanes // 8
    strides = tuple(tensor.strides[: tensor.axes]) if tensor.strides else None
    kind = _KINDS.get(tensor.code) if tensor.lanes == 1 else None
    name = kind.format(tensor.bits) if kind else f"DLPack's type {tensor.code}"
    shape = tuple(tensor.shape[: tensor.axes]) if tensor.axes > 0 else ()
    return tensor.data + tensor.offset, (shape, strides, width, width, name), False, capsule
