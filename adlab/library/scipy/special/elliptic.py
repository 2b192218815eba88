"""The incomplete elliptic integrals.

SciPy gives the value. The derivatives are those of Carlson's symmetric forms, since the usual formulas
are 0/0 at m = 0 and at m = 1.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from adlab.library.core import detach, scalar_op
from adlab.library.ufuncs import kernel

_DUPLICATIONS = 24


def _carlson(a: Any, b: Any) -> Any:
    """R_F and R_D / 3 of (a**2, b**2, 1). Carrying the roots avoids a kink where one is zero."""
    c, total, weight = np.float64(1), np.float64(0), 1.0
    for _ in range(_DUPLICATIONS):
        total, weight = total + weight / (c * (c + a) * (c + b)), weight / 4
        a, b, c = np.sqrt((a + b) * (a + c)) / 2, np.sqrt((b + a) * (b + c)) / 2, np.sqrt((c + a) * (c + b)) / 2
    return 3 / (a + b + c), total + weight / (3 * a * b * c)


def _integral(op: str, complete: Any, is_second_kind: bool) -> Any:
    def symmetric_form(phi: Any, m: Any) -> Any:
        turns = np.rint(phi / math.pi)
        sine, cosine = np.sin(phi - turns * math.pi), np.cos(phi - turns * math.pi)
        first, second = _carlson(cosine, np.sqrt(cosine * cosine + (1 - m) * sine * sine))
        part = sine * (first - m * sine * sine * second) if is_second_kind else sine * first
        return part if turns == 0 else part + 2 * turns * complete(m)

    def function(phi: Any, m: Any) -> Any:
        phi, m = np.float64(phi), np.float64(m)
        return detach(scalar_op(op, detach(phi), detach(m)), symmetric_form(phi, m))

    return function


kernel(special.ellipkinc, kinds="f")(_integral("ellipkinc", special.ellipk, False))
kernel(special.ellipeinc, kinds="f")(_integral("ellipeinc", special.ellipe, True))
