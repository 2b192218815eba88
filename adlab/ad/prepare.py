"""Makes a program, which may hold the output of an earlier round of AD, ready for the next."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from adlab.ad.schedule import CHECKPOINTED, run_scheduled
from adlab.ir.core import Function, Op, Role, Value
from adlab.ir.rewrite import Rewriter
from adlab.passes.dead import drop_dead
from adlab.passes.outline import mark_of, outline
from adlab.passes.parallel import Phase


def for_reverse(main: Function) -> Function:
    """Gives each `checkpointed` loop its schedule, and makes every op primal: to the next order, the last one's
    shadows and tapes are plain memory."""
    is_ready = not has_derivatives(main) and not any(mark_of(op, CHECKPOINTED) for op in _ops(main))
    return main if is_ready else rewrite_program(main, _Preparer)


def has_derivatives(main: Function) -> bool:
    return any(op.site.role is not Role.PRIMAL or "adjoint" in op.attrs for op in _ops(main))


def _ops(main: Function) -> Iterator[Op]:
    return (op for function in main.reachable() for op in function.body.walk())


class Redirector(Rewriter):
    """Copies a function so that it calls the copies of its callees."""

    def __init__(self, copies: dict[Function, Function], role: Role | None = None) -> None:
        super().__init__(role=role)
        self.copies = copies

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.copy(op, callee=self.copies[op.attrs["callee"]]) if op.name == "call" else self.copy(op)


def for_forward(main: Function) -> Function:
    return rewrite_program(main, _Unthreader) if any(map(_is_threaded_half, _ops(main))) else main


def _is_threaded_half(op: Op) -> bool:
    return "threads" in op.attrs and op.attrs["threads"].phase is not Phase.ALONE


class _Unthreader(Redirector):
    """AD cannot follow values onto the threads' tapes, so higher orders use the caller's."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        return super().rewrite(replace(op, attrs={"callee": op.attrs["callee"]}) if _is_threaded_half(op) else op)


class _Preparer(_Unthreader):
    def __init__(self, copies: dict[Function, Function]) -> None:
        super().__init__(copies, Role.PRIMAL)

    def run(self, function: Function) -> Function:
        return _schedule_loops(super().run(function))


def _schedule_loops(function: Function) -> Function:
    is_marked = any(mark_of(op, CHECKPOINTED) for op in function.body.walk())
    return drop_dead(_Scheduler(function).run(function)) if is_marked else function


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


def rewrite_program(main: Function, rewriter: Callable[[dict[Function, Function]], Redirector]) -> Function:
    copies = {function: replace(function) for function in main.reachable()}
    for function, copy in copies.items():
        copy.body = rewriter(copies).run(function).body
    return copies[main]
