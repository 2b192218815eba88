"""The loops behind `np.fft`, called by address. Their module is private, so they are tried out before first use."""

from __future__ import annotations

import ctypes
import importlib
from functools import cache
from typing import Any

import numpy as np

from adlab.backend import abi
from adlab.ir.errors import CompileError

_TYPES = {"fft": "Dd->D", "ifft": "Dd->D", "rfft_n_even": "dd->D", "rfft_n_odd": "dd->D", "irfft": "Dd->d"}


def loop_of(symbol: str) -> tuple[int, int]:
    """For `routine.f32` or `routine.f64`: the loop, and where its extra argument is kept."""
    routine, _, precision = symbol.partition(".")
    types = _TYPES[routine] if precision == "f64" else _TYPES[routine].translate(str.maketrans("Dd", "Ff"))
    return abi.ufunc_loop(getattr(importlib.import_module("numpy.fft._pocketfft_umath"), routine), types)


@cache
def is_usable() -> bool:
    """Whether each loop has the signature that `memory.py` assumes, and agrees with the public function."""
    try:
        module = importlib.import_module("numpy.fft._pocketfft_umath")
        signatures = {getattr(module, routine).signature for routine in _TYPES}
        if not signatures <= {"(n),()->(m)", "(m),()->(n)"}:
            return False
        return all(_agrees(routine, real) for routine in _TYPES for real in (np.float32, np.float64))
    except (AttributeError, CompileError, ImportError, ValueError):
        return False


def _agrees(routine: str, real: Any) -> bool:
    rows = np.arange(12, dtype=real).reshape(2, 6) ** 2
    rows = rows[:, : 5 if routine.endswith("odd") else 6] if routine.startswith("rfft") else rows + 1j * rows[::-1]
    wanted = getattr(np.fft, routine.partition("_")[0])(rows, norm="forward" if routine[0] == "i" else "backward")
    out, scale = np.zeros_like(wanted), np.array(2, real)
    loop, data = loop_of(f"{routine}.f{8 * scale.itemsize}")
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(loop)(
        (ctypes.c_void_p * 3)(rows.ctypes.data, scale.ctypes.data, out.ctypes.data),
        (ctypes.c_int64 * 3)(*rows.shape, out.shape[1]),
        (ctypes.c_int64 * 5)(rows.strides[0], 0, out.strides[0], rows.strides[1], out.strides[1]),
        ctypes.c_void_p.from_address(data),
    )
    return bool(np.allclose(out, 2 * wanted, atol=1e-2))
