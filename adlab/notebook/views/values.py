"""Numbers, arrays and structures, made small enough to show."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlab.boundary.from_python import dissolves, fields_of
from adlab.notebook.views.links import Data

_MOST_NUMBERS = 24
_MOST_POINTS = 240
_MOST_CELLS = 64
_MOST_CHILDREN = 40
_DEEPEST = 8
_NUMBERS = (float, complex, np.inexact, np.ndarray)
_LARGEST_ROUNDED = 1.797e308
"""A larger number may round to infinity, which JSON lacks."""
_MOST_SPELLED_OUT = 4


def in_bytes(size: int) -> str:
    power = min(4, (len(str(size)) - 1) // 3)
    return f"{size / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def in_seconds(seconds: float) -> str:
    rounded = float(f"{seconds:.3g}")
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if rounded >= pair[0]), (1e-9, "ns"))
    return f"{rounded / scale:.{3 if rounded < 1000 else 6}g} {unit}" if rounded >= 1e-9 else "0"


def brief(value: Any, digits: int = 5) -> str:
    """A few characters, for a node of a graph."""
    if isinstance(value, np.ndarray):
        if 0 < value.size <= _MOST_SPELLED_OUT:
            return _nested(value.tolist(), min(digits, 6) if value.dtype == np.float32 else digits)
        shape = "(" + "\N{MULTIPLICATION SIGN}".join(map(str, value.shape)) + ")"
        if value.dtype.kind != "f" or value.size > 100_000:
            return shape
        with np.errstate(all="ignore"):
            return f"{shape} norm {np.linalg.norm(value.ravel()):.3g}"
    if isinstance(value, list):
        return f"{len(value):,} items"
    if isinstance(value, float | complex | np.inexact):
        return f"{value:.{digits}g}"
    return str(value) if isinstance(value, str | int | np.integer | np.bool_ | None) else type(value).__name__


def room_for(shape: Sequence[int | None] | None) -> int:
    """About how many characters `brief` takes for such an array."""
    extents = [99 if extent is None else extent for extent in shape or ()]
    if 0 < (size := math.prod(extents)) <= _MOST_SPELLED_OUT:
        return 9 * size + 2 * len(extents)
    return len(f"({'x'.join(map(str, extents))}) norm 0.123")


def _nested(rows: Any, digits: int) -> str:
    return f"[{', '.join(_nested(row, digits) for row in rows)}]" if isinstance(rows, list) else brief(rows, digits)


def part_at(value: Any, path: list[str]) -> Any:
    """`path` has the keys that `describe` gave."""
    for key in path:
        value = (_children(value) or {})[key]
    return value


def _children(value: Any) -> dict[str, Any] | None:
    if isinstance(value, dict):
        return {str(key): child for key, child in value.items()}
    if isinstance(value, tuple | list):
        return dict(zip(getattr(value, "_fields", map(str, itertools.count())), value, strict=False))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return (fields_of(value) if dissolves(type(value)) else getattr(value, "__dict__", None)) or None


def numbers_in(value: Any) -> Iterator[NDArray[Any]]:
    """Those of each object once, however many others refer to it."""
    level, seen = [value], {id(value): value}
    for _ in range(_DEEPEST + 1):
        yield from (np.asarray(part) for part in level if isinstance(part, _NUMBERS))
        children = (c for part in level if not isinstance(part, _NUMBERS) for c in (_children(part) or {}).values())
        level = [child for child in children if isinstance(child, _NUMBERS) or _is_new(child, seen)]


def _is_new(value: Any, seen: dict[int, Any]) -> bool:
    count = len(seen)
    seen[id(value)] = value
    return len(seen) > count


def describe(value: Any, depth: int = 0, seen: dict[int, Any] | None = None) -> Data:
    """Numbers when it is small, a plot or a heat map when it is large, and a tree for a structure."""
    seen = {} if seen is None else seen
    if isinstance(value, list) and value and all(isinstance(item, float) for item in value):
        value = np.array(value)
    if isinstance(value, np.ndarray) and value.ndim:
        return _describe_array(value)
    if isinstance(value, _NUMBERS):
        return {"kind": "number", "text": brief(np.asarray(value).item(), 8)}
    children = _children(value) if depth < _DEEPEST else None
    if children is None:
        return {"kind": "number", "text": brief(value)}
    if not (isinstance(value, tuple) or _is_new(value, seen)):
        return {"kind": "number", "text": f"a {type(value).__name__} that is shown above"}
    first = itertools.islice(children.items(), _MOST_CHILDREN)
    shown = [[key, describe(child, depth + 1, seen)] for key, child in first]
    return {"kind": "tree", "type": type(value).__name__, "children": shown, "more": len(children) - len(shown)}


def _describe_array(array: NDArray[Any]) -> Data:
    about: Data = {"type": f"{array.dtype}{list(array.shape)}"}
    table = array.reshape(math.prod(array.shape[:-1]), array.shape[-1])
    if array.size <= _MOST_NUMBERS and max(table.shape) <= 8:
        return about | {"kind": "table", "rows": [[brief(number) for number in row] for row in table.tolist()]}
    return about | picture(table, min(table.shape) <= 1, _MOST_CELLS)


def picture(table: NDArray[Any], is_line: bool, most_cells: int) -> Data:
    """A plot or a heat map. Complex numbers are drawn by their size."""
    table = np.abs(table) if table.dtype.kind == "c" else table.astype(float, copy=False)
    finite = table[np.isfinite(table)]
    extremes = [float(finite.min()), float(finite.max())] if finite.size else [0.0, 0.0]
    table = (
        _thin(table.reshape(1, -1), 1, _MOST_POINTS) if is_line else _thin(_thin(table, 0, most_cells), 1, most_cells)
    )
    table = np.where(np.isfinite(table), table.clip(-_LARGEST_ROUNDED, _LARGEST_ROUNDED), table)
    rows = [[float(f"{x:.4g}") if math.isfinite(x) else None for x in row] for row in table.tolist()]
    return {"kind": "plot" if is_line else "heat", "rows": rows, "range": extremes}


def _thin(table: NDArray[Any], axis: int, most: int) -> NDArray[Any]:
    """Of each run of neighbours keep the one furthest from zero, so that no spike or NaN is lost."""
    if table.shape[axis] <= most:
        return table
    starts = np.linspace(0, table.shape[axis], most, endpoint=False).astype(int)
    low, high = np.minimum.reduceat(table, starts, axis), np.maximum.reduceat(table, starts, axis)
    return np.where(np.abs(low) > np.abs(high), low, high)


def describe_trouble(value: Any, gradients: list[Any]) -> str:
    """A sentence if there is a NaN or an infinity, else nothing."""
    for what, subject in (("gradient", gradients), ("value", value)):
        arrays = list(numbers_in(subject))
        nans, infinities = (sum(int(test(array).sum()) for array in arrays) for test in (np.isnan, np.isinf))
        counts = [(nans, "NaN", "NaNs"), (infinities, "infinity", "infinities")]
        if parts := [f"{count:,} {one if count == 1 else many}" for count, one, many in counts if count]:
            return f"The {what} has {' and '.join(parts)}."
    return ""
