"""The `cmath` module: NumPy's arithmetic in complex128, with Python's exceptions."""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from adlab.frontend.registry import foldable, implements

foldable(*(function for function in vars(cmath).values() if callable(function) and not isinstance(function, type)))


def _from_ufunc(ufunc: Any, overflows: bool) -> Any:
    """An infinite result from a finite argument is either an overflow or a pole."""

    def function(z: Any) -> Any:
        result = ufunc(complex(z))
        if np.isfinite(z) and not np.isfinite(result):
            raise OverflowError("math range error") if overflows else ValueError("math domain error")
        return complex(result)

    return function


for _name in "exp sin cos tan sinh cosh tanh sqrt log10".split():
    implements(getattr(cmath, _name))(_from_ufunc(getattr(np, _name), overflows=_name != "log10"))
for _name in "sin cos tan sinh cosh tanh".split():
    implements(getattr(cmath, f"a{_name}"))(_from_ufunc(getattr(np, f"arc{_name}"), overflows=False))
_natural_log = _from_ufunc(np.log, overflows=False)


@implements(cmath.log)
def _log(z: Any, base: Any = None) -> Any:
    return _natural_log(z) if base is None else _natural_log(z) / _natural_log(base)


implements(cmath.phase)(lambda z: float(np.angle(complex(z))))
implements(cmath.polar)(lambda z: (abs(complex(z)), cmath.phase(z)))
implements(cmath.rect)(lambda r, phi: complex(r * np.cos(float(phi)), r * np.sin(float(phi))))
implements(cmath.isnan)(lambda z: bool(np.isnan(z)))
implements(cmath.isinf)(lambda z: bool(np.isinf(z)))
implements(cmath.isfinite)(lambda z: bool(np.isfinite(z)))
