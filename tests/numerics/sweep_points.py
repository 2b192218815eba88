"""Every scalar op that has a rule, and functions built on them, at 0, infinity and ties, in each mode to second order.

The modes must agree with each other, and with the limit where there is one. At a kink the gradient must lie between
the slopes beside it. A NaN is counted apart. It is allowed only where the value or the limit is not finite, and for the
second derivative of a gamma or beta quantile at an end.
"""

import itertools
import math

import mpmath as mp
import numpy as np
from composites import COMPOSITES, POINTS
from exact_functions import EXACT

import adlab
from adlab.ir.ops import SCALAR_OPS, SPECIAL
from adlab.ir.ops.partials import Partials
from adlab.library.core import scalar_op

INF, ORDINARY = math.inf, (0.4, 0.7, 2.5, 0.3)
_ALIASES = {"lgamma": "gammaln", "tgamma": "gamma", "pow": "power", "div": "divide", "unscale": "divide"}
_ARITHMETIC = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    **dict.fromkeys(("mul", "scale", "scale_root"), lambda x, y: x * y),
    "neg": lambda x: -x,
    "abs": lambda x: abs(x),
    "min": lambda x, y: min(x, y),
    "max": lambda x, y: max(x, y),
    "copysign": lambda x, y: abs(x) * mp.sign(y),
    "fmod": lambda x, y: mp.sign(x) * mp.fmod(abs(x), abs(y)),
    "nextafter": lambda x, y: x,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
}
_LEFT_OUT = {(name, -INF) for name in ("beta", "betaln", "binom", "poch")}  # Gamma has poles all the way.
_LEFT_OUT |= {("hyp1f1", INF), ("hyp1f1", -INF)}  # SciPy does not return.
_LEFT_OUT |= {(name, end) for name in ("sindg", "cosdg", "tandg") for end in (INF, -INF)}  # Periodic.
_PARTS = ("complex", "real", "imag", "tanh_slope")  # Swept by way of the composites, and of `tanh`.
_REFUSED = ("ellipkinc", "ellipeinc")  # The library differentiates another form, which sweep_functions.py covers.
_SLOPED = [name for name, op in SCALAR_OPS.items() if isinstance(op.derivative, Partials)]
NAMES = [*(name for name in _SLOPED if name not in (*_PARTS, *_REFUSED)), *COMPOSITES]


def derivative(mode, f, level):
    """By the element of x that `at[level]` names."""
    if mode == "reverse":
        return lambda x, at: adlab.grad(f)(x, at)[at[level]]
    return lambda x, at: adlab.jvp(lambda y: f(y, at), (x,), (np.eye(len(x))[at[level]],))[1]


def in_every_mode(f):
    first = {(mode,): derivative(mode, lambda x, at: f(x), 0) for mode in ("reverse", "forward")}
    second = {(mode, *inner): derivative(mode, g, 1) for inner, g in first.items() for mode in ("reverse", "forward")}
    return {modes: adlab.jit(g) for modes, g in (first | second).items()}


def compare(compiled, x, at, bounds, tally, may_be_nan=False):
    """`bounds` are the least and the most that the derivative may be, or None if it has no limit."""
    got = {}
    for modes in (modes for modes in compiled if len(modes) == len(at)):
        try:
            got[" over ".join(modes)] = float(compiled[modes](np.array(x), np.array([*at, 0][:2])))
        except adlab.CompileError as error:
            tally.refuse(error)
    if not got:
        return
    numbers = np.array(list(got.values()))
    is_within = np.full(len(got), True) if bounds is None else (bounds[0] <= numbers) & (numbers <= bounds[1])
    may_be_nan |= bounds is None or not np.isfinite(bounds).all()
    if may_be_nan and np.isnan(numbers).any() and np.all(np.isnan(numbers) | (np.isinf(numbers) & is_within)):
        tally["NaN"] += 1
        return
    is_good = np.allclose(numbers, numbers[:1], 1e-9, 1e-12) and is_within.all()
    tally.judge(is_good, f"at {x}, by {at}: {list(got.values())}, not in {bounds}")


def limit(formula, point, moved, side, at):
    """Of a derivative, as one argument comes to its place from one side. NaN if there is none."""
    found = []
    for power in (12, 24):
        with mp.workdps(90):
            x, near = list(map(mp.mpf, point)), mp.exp(-2.3 * power)
            x[moved] = side / near if math.isinf(point[moved]) else x[moved] + side * near
            steps = [near / 1e6 if abs(x[moved]) < 2 else mp.mpf(1e-18) for k in range(len(x))]

            def difference(x, at, steps=steps):
                if not at:
                    return formula(*x)
                k, h = at[0], steps[at[0]]
                above, below = (difference([*x[:k], x[k] + way * h, *x[k + 1 :]], at[1:]) for way in (1, -1))
                return (above - below) / (2 * h)

            try:
                found.append(difference(x, at))
            except (ValueError, TypeError, ArithmeticError, mp.libmp.NoConvergence):
                return math.nan
    if any(mp.im(each) or mp.isnan(each) for each in found):
        return math.nan
    far, close = map(mp.re, found)
    if abs(far - close) < 1e-5 * (abs(close) + 0.1):
        return float(close)
    return (
        0.0 if abs(close) < abs(far) / 1.3 else math.copysign(INF, close) if close * far >= 1.3 * far**2 else math.nan
    )


def around(low, high, tolerance):
    return tuple(
        end + way * tolerance * (1 + abs(end)) if abs(end) < INF else end for end, way in ((low, -1), (high, 1))
    )


def exact_form(name):
    """An op's formula in mpmath, and its number of operands."""
    if name in _ARITHMETIC:
        return _ARITHMETIC[name], _ARITHMETIC[name].__code__.co_argcount
    found = EXACT.get(_ALIASES.get(name, name)) or EXACT.get(f"arc{name.removeprefix('a')}")
    assert found, f"give `{name}` a formula: in exact_functions.py if NumPy or SciPy has it, or else in _ARITHMETIC"
    return found[0], len(found) - 1


def check_op(name, tally):
    formula, count = exact_form(name)
    # The first operands of most special functions are orders or shapes, which stay where they are.
    fixed = (
        ORDINARY[: count - 1] if name in SPECIAL and name not in ("beta", "betaln", "binom", "poch", "owens_t") else ()
    )
    fixed = {"zeta": (2.5,), "expn": (3.0,)}.get(name, fixed)
    free = count - len(fixed)

    def f(x, positions=tuple(range(free))):
        return scalar_op(name, *fixed, *(x[k] for k in positions))

    def value(*x):
        return SCALAR_OPS[name].evaluate(*map(np.float64, (*fixed, *x)))

    compiled, ordinary = in_every_mode(f), ORDINARY[:free]
    places = [(k, place) for k in range(free) for place in (0.0, 1.0, -1.0, INF, -INF)] + [(0, ordinary[-1])]
    for moved, place in (each for each in places if (name, each[1]) not in _LEFT_OUT):
        x = (*ordinary[:moved], place, *ordinary[moved + 1 :])
        sides = [math.copysign(1, place)] if math.isinf(place) else [1, -1]
        beside = {side: 1e9 * side if math.isinf(place) else place + 1e-9 * side for side in sides}
        sides = [side for side in sides if not np.isnan(value(*x[:moved], beside[side], *x[moved + 1 :]))]
        if np.isnan(value(*x)) or not sides:
            continue
        # A function that is infinite whatever the other argument is has no derivative by that one.
        is_infinite = np.isinf(value(*x))
        varied, is_kink = [moved] if is_infinite else range(free), False
        for at in (*itertools.product(varied), *itertools.product(varied, repeat=2)):
            limits = [limit(lambda *y: formula(*map(mp.mpf, fixed), *y), x, moved, side, at) for side in sides]
            has_none = np.isnan(limits).any() or (is_kink and len(at) == 2)
            is_kink |= len(at) == 1 and 1e-3 < np.ptp(limits) < INF
            is_quantile_curvature = name.endswith(("incinv", "inccinv")) and len(at) == 2
            bounds = None if has_none else around(min(limits), max(limits), 1e-5)
            compare(compiled, x, at, bounds, tally, is_infinite or is_quantile_curvature)
    for x in itertools.product((0.0, INF), repeat=2) if free == 2 else ():
        for at in ((0,), (1,), (0, 0), (0, 1), (1, 1)) if np.isfinite(value(*x)) else ():
            compare(compiled, x, at, None, tally)


def check_composite(name, tally):
    f, step = COMPOSITES[name], 1e-5
    compiled = in_every_mode(f)
    for x in map(np.array, POINTS):
        if not np.isfinite(f(x)):
            continue
        units = step * np.eye(len(x))

        def second(y, i, j, units=units):
            return (
                f(y + units[i] + units[j])
                - f(y + units[i] - units[j])
                - f(y - units[i] + units[j])
                + f(y - units[i] - units[j])
            ) / (4 * step**2)

        pairs = list(itertools.product(range(len(x)), repeat=2))
        sides = np.array([[(f(x + way * unit) - f(x)) / (way * step) for way in (1, -1)] for unit in units])
        nearby = [x, *(x + 10 * step * way * np.array([1, -2.3, 3.7])[::turn] for way in (1, -1) for turn in (1, -1))]
        curvatures = np.array([[second(y, *pair) for y in nearby] for pair in pairs])
        is_smooth = np.all(np.ptp(sides, axis=1) < 1e-3) and np.all(np.ptp(curvatures, axis=1) < 0.03)
        beside = [x + 10 * step * np.array(way) for way in itertools.permutations((1, -2.3, 3.7))]
        for k, unit in enumerate(units):
            both = [*sides[k], *(slope for y in beside if np.isfinite(slope := (f(y + unit) - f(y)) / step))]
            is_tame = np.all(np.abs(both) < 100)
            compare(compiled, tuple(x.tolist()), (k,), around(min(both), max(both), 1e-3) if is_tame else None, tally)
        for pair, (centre, *_) in zip(pairs, curvatures, strict=True):
            compare(compiled, tuple(x.tolist()), pair, around(centre, centre, 0.01) if is_smooth else None, tally)


def check(name, tally):
    (check_composite if name in COMPOSITES else check_op)(name, tally)
