"""Which passes run before AD, and which after."""

from __future__ import annotations

import functools
from collections.abc import Callable

from adlab.backend.build import Build
from adlab.ir.core import Function
from adlab.ir.rewrite import linked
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


def checked(function: Function) -> Function:
    """With ADLAB_VERIFY set, as it is in the tests, the result of every pass is verified."""
    if settings.verifies():
        verify(function)
    return function


def _through(function: Function, *passes: Callable[[Function], Function]) -> Function:
    for run in passes:
        function = checked(run(function))
    return function


def optimise_before_ad(function: Function) -> Function:
    """These passes may know a callee's `EFFECTS`, and nothing else of it: the result outlives the callee's edits."""
    return _through(checked(function), simplify, fuse, smooth_squares, hoist_invariants, outline_prange_loops)


def after_ad(function: Function, build: Build) -> Function:
    """The final form. For the same reason, these know nothing at all of a callee that is not inlined."""
    expand = functools.partial(expand_matmuls, guarded=build.guarded)
    in_blocks = functools.partial(block_long_sums, is_concurrent=build.is_concurrent)
    if build.is_draft:
        return _through(checked(function), linked, expand, in_blocks)
    share = [parallelise_loops] if build.is_threaded else []
    loops = unroll_short_loops, *share, version_loops
    return _through(checked(function), inline, sink_zero_fills, expand, *loops, in_blocks)
