"""`prange` and `checkpointed`: plain ranges to Python, and marked loops to the compiler."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from adlab.ir.core import Block, Function, Value
from adlab.ir.types import INT
from adlab.library.core import Cx, as_integer
from adlab.values.abstract import is_static
from adlab.values.registry import implements, intrinsic


def prange(*bounds: int) -> range:
    """As `range`, but compiled code shares the trips among threads, in the gradient too.

    Trip `i` may add to sums, and write `a[i]`. A loop whose trips might depend on each other is refused.
    """
    return range(*bounds)


def checkpointed(steps: range, snapshots: int | None = None) -> range:
    """As `steps`, but a gradient keeps at most `snapshots` copies of the loop's state, and recomputes the rest.

    The default grows as the fourth root of the number of steps, and runs each about three more times.
    """
    _validate(steps, snapshots)
    return steps


def _validate(steps: range, snapshots: int | None) -> None:
    if not isinstance(steps, range):
        raise TypeError("checkpointed takes a range, as in `checkpointed(range(n))`")
    if snapshots is not None and snapshots < 1:
        raise ValueError("checkpointed needs at least one snapshot")


@intrinsic
def _mark(cx: Cx, schedule: str, counter: Any, detail: Any) -> None:
    """See `adlab.passes.outline`."""
    if schedule == "prange" and not is_static(counter):
        cx.parallel.add(cx.ir(counter))
    nothing = Function(schedule, Block([Value(INT), Value(INT)]))
    cx.b.emit("call", [cx.ir(counter), as_integer(cx, detail)], callee=nothing, schedule=schedule)


@implements(prange)
def _prange(*bounds: int) -> Iterator[int]:
    steps = range(*bounds)
    for k in range(len(steps)):
        item = steps.start + k * steps.step
        _mark("prange", k, item)
        yield item


@implements(checkpointed)
def _checkpointed(steps: range, snapshots: int | None = None) -> Iterator[int]:
    _validate(steps, snapshots)
    for k in range(len(steps)):
        _mark("checkpointed", k, 0 if snapshots is None else snapshots)
        yield steps.start + k * steps.step
