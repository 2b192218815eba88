"""What the back end assumes of CPython's, NumPy's and SciPy's binaries. Each is checked before its first use."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from ctypes import byref, c_double, c_int, c_int64, c_size_t
from functools import cache

import numpy as np

from adlab.ir.errors import CompileError

_HEADER = object.__basicsize__
TYPE = _HEADER - 8
"""The offset of an object's class."""
DATA, RANK, SHAPE, DTYPE, FLAGS = (_HEADER + offset for offset in (0, 8, 16, 40, 48))
"""Offsets in NumPy's `PyArrayObject`."""
C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED, WRITABLE = 0x1, 0x2, 0x100, 0x400
_NO_DATA = ctypes.c_void_p()


class _UFunc(ctypes.Structure):
    """NumPy's `PyUFuncObject`, after the object header."""

    _fields_ = (
        *((name, c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("loops", ctypes.POINTER(c_size_t)),
        ("data", c_size_t),
        ("ntypes", c_int),
    )


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise CompileError(
            f"adlab cannot run here: {problem}", hint="use a usual 64-bit build of it, such as PyPI's or conda-forge's"
        )


@cache
def check_objects() -> None:
    """Compares what lies at each offset with what Python says. No pointer is followed until the other fields agree."""
    is_usual = sys.implementation.name == "cpython" and sys.byteorder == "little" and ctypes.sizeof(c_size_t) == 8
    _require(is_usual, "this Python is not a 64-bit, little-endian CPython")
    frozen = np.zeros((3, 5, 2), np.float32, order="F")
    frozen.flags.writeable = False
    for array in np.zeros((2, 7)), frozen, np.zeros(17, np.uint8)[1:].view(np.float64):
        _require(_word(id(array) + TYPE) == id(np.ndarray), "this Python lays out its objects in an unknown way")
        flags = array.flags
        wanted = {C_CONTIGUOUS: flags.c_contiguous, F_CONTIGUOUS: flags.f_contiguous}
        wanted |= {ALIGNED: flags.aligned, WRITABLE: flags.writeable}
        _require(
            np.ndarray.__basicsize__ >= FLAGS + 4
            and _word(id(array) + DATA) == array.ctypes.data
            and _word(id(array) + DTYPE) == id(array.dtype)
            and c_int.from_address(id(array) + RANK).value == array.ndim
            and all(bool(c_int.from_address(id(array) + FLAGS).value & bit) == is_set for bit, is_set in wanted.items())
            and tuple((c_int64 * array.ndim).from_address(_word(id(array) + SHAPE))) == array.shape,
            f"NumPy {np.__version__} lays out its arrays in an unknown way",
        )


def _word(address: int) -> int:
    return c_size_t.from_address(address).value


def ufunc_loop(ufunc: np.ufunc, types: str) -> tuple[int, int]:
    """The inner loop for `types`, and where its extra argument is kept."""
    fields = _UFunc.from_address(id(ufunc) + _HEADER)
    _require(
        type(ufunc) is np.ufunc
        and all(getattr(fields, name) == getattr(ufunc, name) for name in ("nin", "nout", "nargs", "ntypes")),
        f"NumPy {np.__version__} lays out its ufuncs in an unknown way",
    )
    position = ufunc.types.index(types)
    data = fields.data + position * ctypes.sizeof(c_size_t) if fields.data else ctypes.addressof(_NO_DATA)
    return fields.loops[position], data


def check_blas(address_of: Callable[[str], int]) -> None:
    """Scales a number, with a count that is 1 if it is read as 32 bits and negative if as 64. Either is safe."""
    number = c_double(1.0)
    _call(address_of("dscal"), c_int64(1 - 2**32), c_double(2.0), number, c_int64(1))
    _require(number.value == 2.0, "this SciPy's BLAS does not take 32-bit integers")


def check_lapack(address_of: Callable[[str], int]) -> None:
    """Asks for its version, in slots of 64 bits, and sees how much of one is written."""
    major = c_int64(-1)
    _call(address_of("ilaver"), major, c_int64(), c_int64())
    _require(major.value >> 32 == -1, "this SciPy's LAPACK does not take 32-bit integers")


def _call(address: int, *args: c_int64 | c_double) -> None:
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(args))(address)(*map(byref, args))
