"""What to write in place of a function that adlab cannot differentiate."""

from __future__ import annotations

from typing import Any

from adlab.frontend.host import name_of
from adlab.ir.errors import CompileError

_RULE = "wrap it in a function of yours with a rule from `adlab.custom_vjp`"
_OWN_STEPS = "write the time steps as a loop of your own, such as Runge-Kutta"
_PLAIN_NUMPY = "adlab differentiates plain NumPy: write this with `np`"
# By package, or by package and name. The longest that fits is taken.
_INSTEAD = {
    "scipy.optimize": "write the iteration as a loop of your own, such as Newton's method",
    "scipy.integrate": _OWN_STEPS,
    **dict.fromkeys(
        (f"scipy.integrate.{name}" for name in ("quad", "dblquad", "tplquad", "nquad", "quad_vec", "fixed_quad")),
        "evaluate the integrand on a fixed grid, and use `np.trapezoid` or `scipy.integrate.simpson`",
    ),
    "scipy.interpolate": "use `np.interp`, or evaluate the polynomial yourself",
    "scipy.ndimage": "use `np.convolve`, `scipy.signal.convolve2d`, or sums of slices",
    "scipy.sparse": "use a dense array, or loop over the indices of the entries",
    "scipy.spatial": "use `scipy.spatial.distance.cdist`, or broadcasting",
    "scipy.stats": "write out its formula with NumPy and `scipy.special`",
    "pandas": "keep differentiated values in NumPy arrays, taking columns out with `.to_numpy()`",
    "sklearn": "write out its formula with NumPy",
    "sympy": "sympy's functions are for symbols: use those of `math` or NumPy",
    **dict.fromkeys(("torch", "jax", "jaxlib", "autograd"), _PLAIN_NUMPY),
    **dict.fromkeys(("decimal", "fractions", "mpmath"), "compute with floats"),
    **dict.fromkeys(("builtins.eval", "builtins.exec"), "write the expression in a function"),
}


def refusal_of(function: Any) -> CompileError:
    name = name_of(function)
    home = getattr(function, "__module__", None) or getattr(type(function), "__module__", "")
    public = [part for part in str(home).split(".") if not part.startswith("_")] or [str(home).lstrip("_")]
    keys = (".".join([*public[:2], name]), ".".join(public[:2]), public[0])
    instead = next((_INSTEAD[key] for key in keys if key in _INSTEAD), "write it with the supported NumPy functions")
    shown = name.removesuffix(".__call__").removesuffix(".__init__")
    return CompileError(f"adlab cannot differentiate `{shown}`", hint=f"{instead}; or {_RULE}")
