"""Which passes run before AD, and which after. A new pass goes in one of these lists, and its cases in tests/ir."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from adlab.backend.build import Build
from adlab.ir.core import Function
from adlab.ir.verify import verify
from adlab.passes.auto_parallel import parallelise_loops
from adlab.passes.fuse import fuse
from adlab.passes.inline import inline
from adlab.passes.licm import hoist_invariants
from adlab.passes.long_sums import block_long_sums
from adlab.passes.loop_versioning import version_loops
from adlab.passes.matmul import expand_matmuls
from adlab.passes.prange import outline_prange_loops
from adlab.passes.simplify import simplify
from adlab.passes.sink_zero_fills import sink_zero_fills
from adlab.passes.squares import smooth_squares
from adlab.passes.unroll import unroll_short_loops
from adlab.support import settings

_PLAIN = Build(guarded=False, is_draft=False, is_threaded=False)


@dataclass(frozen=True)
class Pass:
    """`run` takes a function, then the fields of the `Build` that `options` names, and gives a new function."""

    name: str
    run: Callable[..., Function]
    options: tuple[str, ...] = ()
    is_wanted: Callable[[Build], bool] = lambda _: True


BEFORE_AD = [
    Pass("simplify", simplify),
    Pass("fuse", fuse),
    Pass("squares", smooth_squares),
    Pass("licm", hoist_invariants),
    Pass("prange", outline_prange_loops),
]
"""These may know a callee's `EFFECTS`, and nothing else of it: the result outlives the callee's edits."""

_MATMUL = Pass("matmul", expand_matmuls, options=("guarded",))
_LONG_SUMS = Pass("long_sums", block_long_sums, options=("is_concurrent",))

AFTER_AD = [
    Pass("inline", inline),
    Pass("sink_zero_fills", sink_zero_fills),
    _MATMUL,
    Pass("unroll", unroll_short_loops),
    Pass("auto_parallel", parallelise_loops, is_wanted=lambda build: build.is_threaded),
    Pass("loop_versioning", version_loops),
    _LONG_SUMS,
]
"""For the same reason, these know nothing at all of a callee that is not inlined."""

AFTER_AD_IN_DRAFT = [_MATMUL, _LONG_SUMS]
"""Only what the backend needs, and what keeps results accurate."""


def checked(function: Function) -> Function:
    """With ADLAB_VERIFY set, as it is in the tests, the result of every pass is verified."""
    if settings.verifies():
        verify(function)
    return function


def run_passes(function: Function, passes: Iterable[Pass], build: Build = _PLAIN) -> Function:
    function = checked(function)
    for each in passes:
        if each.is_wanted(build):
            function = checked(each.run(function, *(getattr(build, option) for option in each.options)))
    return function


def optimise_before_ad(function: Function) -> Function:
    return run_passes(function, BEFORE_AD)


def after_ad(function: Function, build: Build) -> Function:
    """The final form."""
    return run_passes(function, AFTER_AD_IN_DRAFT if build.is_draft else AFTER_AD, build)
