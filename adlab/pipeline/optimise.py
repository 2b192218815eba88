"""Which passes run before AD, and which after."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from adlab.ir.core import Function, Op, Value
from adlab.ir.verify import verify
from adlab.passes.dead import drop_dead
from adlab.passes.fuse import fuse
from adlab.passes.hoist import hoist
from adlab.passes.inline import inline
from adlab.passes.loops import speed_up_loops
from adlab.passes.matmul import expand_matmuls
from adlab.passes.parallel import outline_parallel_loops
from adlab.passes.simplify import Simplifier


def checked(function: Function) -> Function:
    """With ADLAB_VERIFY set, as it is in the tests, the result of every pass is verified."""
    if os.environ.get("ADLAB_VERIFY"):
        verify(function)
    return function


def _through(function: Function, *passes: Callable[[Function], Function]) -> Function:
    for run in passes:
        function = checked(run(function))
    return function


def before_ad(main: Function) -> Function:
    """A copy of the function and all that it calls, simplified, and with array expressions fused into loops."""
    copies = {function: replace(function) for function in main.reachable()}
    for function, copy in copies.items():
        copy.body = _through(checked(function), _Redirector(copies).run, drop_dead).body
        if (pullback := function.pullback) is not None:
            copy.pullback = functools.cache(lambda pullback=pullback: before_ad(pullback()))
        if (objection := function.objection) is not None:
            copy.objection = functools.cache(lambda used, given=objection: (found := given(used)) and before_ad(found))
    for copy in copies.values():
        copy.body = _through(copy, fuse, hoist, outline_parallel_loops).body
    return copies[main]


class _Redirector(Simplifier):
    def __init__(self, copies: dict[Function, Function]) -> None:
        super().__init__()
        self.copies = copies

    def copy(self, op: Op, **changes: object) -> Sequence[Value]:
        return (
            super().copy(op, callee=self.copies[op.attrs["callee"]])
            if op.name == "call"
            else super().copy(op, **changes)
        )


def after_ad(main: Function, guarded: bool, is_draft: bool = False) -> dict[Function, Function]:
    """The final form of the function, and of each that is still called once the small ones are inlined."""
    final: dict[Function, Function] = {}
    waiting, expand = [main], functools.partial(expand_matmuls, guarded=guarded)
    while waiting:
        if (function := waiting.pop()) not in final:
            final[function] = _through(checked(function), *([expand] if is_draft else [inline, expand, speed_up_loops]))
            waiting += final[function].callees()
    return final
