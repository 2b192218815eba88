"""Makes a program, which may hold the output of an earlier round of AD, ready for the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from adlab.ad.binomial import CHECKPOINTED, run_scheduled
from adlab.ad.kinks import check_kinks
from adlab.ir.core import Block, Function, Op, Role, Value
from adlab.ir.rewrite import Redirector, Rewriter, rewrite_program
from adlab.passes.dce import eliminate_dead_code
from adlab.passes.outline import mark_of, outline
from adlab.passes.prange import Phase
from adlab.support.side_table import SideTable


def for_reverse(main: Function) -> Function:
    """Gives each `checkpointed` loop its schedule, and makes every op primal: to the next order, the last one's
    shadows and tapes are plain memory."""
    return _prepared[main]


def _prepare(main: Function) -> Function:
    return rewrite_program(check_kinks(main), _Preparer, lambda f: f.survey(_is_derivative) or f.survey(_has_schedule))


_prepared = SideTable(_prepare)


def has_derivatives(main: Function) -> bool:
    return any(function.survey(_is_derivative) for function in main.reachable())


def _is_derivative(body: Block) -> bool:
    return any(op.site.role is not Role.PRIMAL or "adjoint" in op.attrs for op in body.walk())


def _has_schedule(body: Block) -> bool:
    return any(mark_of(op, CHECKPOINTED) for op in body.walk())


def for_forward(main: Function) -> Function:
    return rewrite_program(check_kinks(main), _Unthreader, lambda f: any(map(_is_threaded_half, f.body.walk())))


def _is_threaded_half(op: Op) -> bool:
    return "threads" in op.attrs and op.attrs["threads"].phase is not Phase.ALONE


class _Unthreader(Redirector):
    """AD cannot follow values onto the threads' tapes, so higher orders use the caller's."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        return super().rewrite(replace(op, attrs={"callee": op.attrs["callee"]}) if _is_threaded_half(op) else op)


class _Preparer(_Unthreader):
    def __init__(self, copies: Mapping[Function, Function]) -> None:
        super().__init__(copies, Role.PRIMAL)

    def run(self, function: Function) -> Function:
        return _schedule_loops(super().run(function))


def _schedule_loops(function: Function) -> Function:
    return eliminate_dead_code(_Scheduler(function).run(function)) if _has_schedule(function.body) else function


class _Scheduler(Rewriter):
    def __init__(self, owner: Function) -> None:
        super().__init__()
        self.owner = owner

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (mark := mark_of(op, CHECKPOINTED)) is None:
            return self.copy(op)
        outlined, args = outline(op, mark, self.owner), self.values(op.args)
        steps = _schedule_loops(outlined.function)
        return run_scheduled(self.b, steps, [*args, *self.values(outlined.captures)], self.value(mark.args[1]))
