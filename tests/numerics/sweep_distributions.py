"""Every method of every distribution that adlab knows, out to probabilities of 1e-300, against mpmath.

A value must be mpmath's or SciPy's own, and a derivative mpmath's, unless the call raises.
"""

import functools

import mpmath as mp
import numpy as np
from exact import is_representable, is_right, is_same, slope
from exact_distributions import EXACT
from scipy import stats

import adlab
from adlab.library.scipy.stats.distributions import FORMULAS
from adlab.library.scipy.stats.families import FAMILIES

PROBABILITIES = (0.3, 1e-4, 1e-12, 1e-30, 1e-100, 1e-300)
NAMES = [
    f"{name}.{method}"
    for name, dist in vars(stats).items()
    if type(dist) in FAMILIES and name != "vonmises_line"
    for method in FORMULAS
    if hasattr(dist, method)
]


def digits_for(name, shapes):
    """A tail that ends at a number other than 0 lies in the last digits of x."""
    return 360 if any(0 < abs(end) < np.inf for end in getattr(stats, name).support(*shapes)) else 40


@functools.cache
def quantile(name, shapes, tail, q):
    """Where the tail holds `q`, or None if no float is near. For counts, the last one at which it holds as much."""
    (low, high), is_discrete = getattr(stats, name).support(*shapes), hasattr(getattr(stats, name), "pmf")
    low, high, outwards = mp.mpf(float(low)), mp.mpf(float(high)), 1 if tail == "sf" else -1

    def place(t):
        if mp.isinf(low):
            return mp.sinh(t) if mp.isinf(high) else high - mp.exp(-t)
        x = low + mp.exp(t) if mp.isinf(high) else low + (high - low) / (1 + mp.exp(-t))
        return min(mp.floor(x), high - 1) if is_discrete else x

    def excess(t):
        return mp.log(getattr(EXACT[name], tail)(place(t), *map(mp.mpf, shapes)) / q)

    with mp.workdps(40 if is_discrete else digits_for(name, shapes)):
        near, way = mp.mpf(0.01), outwards * mp.sign(excess(mp.mpf(0.01)))
        while excess(far := near + way * (1 + abs(near) / 4)) * way * outwards > 0:
            if abs(near := far) > 700:
                return place(near) if is_discrete else None
        inner, outer = (near, far) if way == outwards else (far, near)
        for _ in range(40 if is_discrete else 10):
            middle = (inner + outer) / 2
            inner, outer = (middle, outer) if excess(middle) > 0 else (inner, middle)
        return place(inner if is_discrete else mp.findroot(excess, (inner, outer), tol=1e-25))


def places(name, shapes):
    dist = getattr(stats, name)
    low, high = dist.support(*shapes)
    if EXACT[name].cdf is None:
        return [0, 1, shapes[0] // 3, shapes[0]] if hasattr(dist, "pmf") else [1e-20, 1e-4, -0.7, 3.0]
    found = (quantile(name, shapes, tail, q) for tail in ("cdf", "sf") for q in PROBABILITIES)
    floats = sorted({float(x) for x in found if x is not None and abs(x) < 1e305})
    if hasattr(dist, "pmf"):
        return [*floats, *(2 * k for k in floats[-1:] if 2 * k < high)]
    # One more on each side, where the probability itself underflows and only its logarithm is left.
    return [
        x for x in (*floats, floats[0] * (1.5 if floats[0] < 0 else 0.1), 1.5 * floats[-1]) if low + 1e-305 < x < high
    ]


@functools.cache
def with_slopes(name, formula, x, shapes):
    """The value, and its slopes by x and by each shape. None stands for a slope by a count."""
    f, is_discrete = getattr(EXACT[name], formula), hasattr(getattr(stats, name), "pmf")
    digits = 40 if is_discrete else digits_for(name, shapes)
    counts = [is_discrete, *(isinstance(shape, int) for shape in shapes)]
    with mp.workdps(digits):
        value = f(*map(mp.mpf, (x, *shapes)))
    fine = 14 + (digits - 40) * 97 // 100
    return value, [None if is_count else slope(f, (x, *shapes), k, digits, fine) for k, is_count in enumerate(counts)]


def times(factor, slopes):
    return [None if each is None else factor * each for each in slopes]


def exact_tail(name, tail, x, shapes):
    """Its value, its logarithm and its slopes, all from the smaller of the two tails."""
    other = "sf" if tail == "cdf" else "cdf"
    with mp.workdps(digits_for(name, shapes)):
        is_small = getattr(EXACT[name], tail)(*map(mp.mpf, (x, *shapes))) < 0.5
    value, slopes = with_slopes(name, tail if is_small else other, x, shapes)
    return (value, mp.log(value), slopes) if is_small else (1 - value, mp.log1p(-value), times(-1, slopes))


def expected(name, method, shapes):
    """Each point, with the value there and the slopes by it, by the shapes, and by `loc` and `scale`."""
    if method in ("ppf", "isf"):
        tail, other = ("cdf", "sf") if method == "ppf" else ("sf", "cdf")
        points = [(q, quantile(name, shapes, tail, q)) for q in PROBABILITIES]
        points += [(q, quantile(name, shapes, other, 1 - q)) for q in (1 - 1e-4, 1 - 1e-12)]
        for q, x in ((q, x) for q, x in points if x is not None and abs(x) > 1e-305):
            by_x, *by_shapes = exact_tail(name, tail, x, shapes)[2]
            yield q, x, [1 / by_x, *times(-1 / by_x, by_shapes), 1, x]
        return
    for x in places(name, shapes):
        is_density = method[-3:] in ("pdf", "pmf")
        if is_density:
            value, slopes = with_slopes(name, "density", x, shapes)
            logarithm = mp.log(value)
        else:
            value, logarithm, slopes = exact_tail(name, method.removeprefix("log"), x, shapes)
        if slopes[0] is not None:
            slopes = [*slopes, -slopes[0], -x * slopes[0] - value * is_density]
        yield (x, logarithm, times(1 / value, slopes)) if method.startswith("log") else (x, value, slopes)


def check(full_name, tally):
    name, method = full_name.split(".")
    dist = getattr(stats, name)
    placement = () if hasattr(dist, "pmf") else (0.0, 1.0)
    first = (0.5 if placement else 1, *EXACT[name].shapes[0], *placement)

    def function(*args):
        return getattr(dist, method)(*args)

    everything = [k for k, arg in enumerate(first) if isinstance(arg, float)]
    for positions in (everything, [k for k in everything if not 0 < k <= dist.numargs]):
        try:
            compiled = adlab.value_and_grad(function, tuple(positions or everything))
            compiled(*first)
            break
        except adlab.CompileError as error:
            tally.refuse(error)
    else:
        return
    for shapes in EXACT[name].shapes:
        for x, value, slopes in expected(name, method, shapes):
            args = (x if placement else int(x), *shapes, *placement)
            got, gradient = compiled(*args)
            is_good = is_right(got, value) or is_same(got, function(*args))
            tally.judge(is_good, f"at {args}: {got}, not {mp.nstr(value, 10)}")
            if not np.isfinite(got) and method in ("ppf", "isf"):
                tally["not finite in the original"] += 1
                continue
            for k, each in zip(positions, gradient, strict=True):
                if is_representable(slopes[k]):
                    tally.judge(is_right(each, slopes[k]), f"at {args}, by {k}: {each}, not {mp.nstr(slopes[k], 10)}")
