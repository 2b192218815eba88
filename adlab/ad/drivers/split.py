"""Split reverse mode: one forward pass, and then any number of reverse passes, each in one or more directions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from adlab.ad.buffers import (
    call,
    duplicate,
    like,
    when,
    written_params,
    zeros_like,
)
from adlab.ad.context import Derivative
from adlab.ad.drivers.interface import ends_of, new_body, separated, tangent_slot
from adlab.ad.drivers.reusable_tape import Columns, Holds, clear, lengths_of
from adlab.ad.drivers.reverse_mode import ReverseMode
from adlab.ad.drivers.rounds import ROUNDS, ReverseRound
from adlab.ad.drivers.transpose import pushforward_of
from adlab.ad.drivers.vjp import add_cotangents
from adlab.ad.forward import Linearizer, Mask, has_tangent
from adlab.ad.prepare import for_reverse
from adlab.analysis.alias import EFFECTS
from adlab.ir.builder import Builder
from adlab.ir.core import Const, Function, Op, Role, Site, Value
from adlab.ir.rewrite import Redirector, rewrite_program
from adlab.ir.types import BOOL, Array, List, is_reference


@dataclass(frozen=True, eq=False)
class Halves:
    """`forward` maps the primal's parameters to its results and then a *state*, which `pull` takes."""

    forward: Function
    reverse: Function
    width: int
    """The directions in one reverse pass."""
    plain: int
    """How much of the state there would be for one direction."""
    restores: bool
    """Whether a reverse pass writes to primal arrays for a while, as a checkpoint does."""

    def pull(self, b: Builder, state: Sequence[Value], directions: Sequence[Sequence[Value]]) -> list[list[Value]]:
        """For each of `width` directions, from a cotangent of each output to the gradient by each input."""
        first, *others = directions
        further = [seed for seeds in zip(*others, strict=True) for seed in seeds]
        made = call(b, self.reverse, [*state[: self.plain], *first, *state[self.plain :], *further])
        count = len(made) // self.width
        return [made[:count], *(made[count + d :: len(others)] for d in range(len(others)))]


def split(
    primal: Function, wrt: Sequence[int], outputs: Sequence[int], site: Site, width: int = 1, lasting: bool = False
) -> Halves:
    """The arguments are as for `pull_back`. With `lasting`, the caller may overwrite anything between the halves.

    A program with a rule or a checkpoint gets one direction, whatever the `width`: a rule need not be linear.
    """
    primal = _with_threads_rerun(for_reverse(primal))
    ends, written = ends_of(primal), written_params(primal)
    # Copying an array that is only read is cheaper than taping every read of it.
    copied = [k for k, p in enumerate(primal.body.params) if lasting and isinstance(p.type, Array) and k not in written]
    overwritten = tuple(lasting and is_reference(end.type) and k not in copied for k, end in enumerate(ends))
    mode = ReverseMode(primal, wrt, outputs, overwritten=overwritten)
    splitter = _Splitter(mode, wrt, outputs, site)
    forward, columns = splitter.forward(copied), splitter.columns
    halves = Halves(forward, splitter.reverse(), 1, len(splitter.state), columns.has_checkpoints)
    if width > 1 and not (columns.has_rules or columns.has_checkpoints):
        halves = _widened(halves, tuple(value in splitter.shadows for value in splitter.state), width)
    ROUNDS[halves.forward] = ReverseRound(mode.derivatives)
    return halves


def _widened(halves: Halves, is_shadow: Mask, width: int) -> Halves:
    """The reverse pass is linear in its seeds, so its tangent along other seeds is the reverse pass for those."""
    linearizer, forward, reverse = Linearizer(width - 1, pushforward_of), halves.forward, halves.reverse
    results = (False,) * (len(forward.body.results) - halves.plain) + is_shadow
    seeds = (True,) * (len(reverse.body.params) - halves.plain)
    return replace(
        halves,
        forward=linearizer.linearize(forward, (False,) * len(forward.body.params), results),
        reverse=linearizer.linearize(reverse, is_shadow + seeds, tuple(map(has_tangent, reverse.body.results))),
        width=width,
    )


class _Splitter:
    """It calls the derivative as `ReverseMode.emit` does, but with lists that can be read again in place of a tape."""

    def __init__(self, mode: ReverseMode, wrt: Sequence[int], outputs: Sequence[int], site: Site) -> None:
        self.mode, self.wrt, self.outputs, self.site = mode, wrt, outputs, site
        self.derivative, self.primal = mode.derivative, mode.derivative.primal
        b = new_body(like([self.primal.body.params[k] for k in mode.shadowed]), replace(site, role=Role.SHADOW))
        b.block.results = [zeros_like(b, param, as_shadow=True) for param in b.block.params]
        self.new_shadows = Function("new_shadows", b.block, self.primal.source)
        self.columns = Columns(self.derivative, [self.new_shadows])

    def forward(self, copied: Sequence[int]) -> Function:
        """Also sets the values that `reverse` needs, which together are the `state`."""
        primal, mode, derivative, columns = self.primal, self.mode, self.derivative, self.columns
        b, count = new_body(like(primal.body.params), self.site), len(primal.body.results)
        args = separated(b, primal, b.block.params, [k for k in self.wrt if k not in copied])
        read = {k - 1 for k in derivative.reverse_takes}.union(self.wrt, _may_be_kept(derivative))
        args = [duplicate(b, arg) if k in copied and k in read else arg for k, arg in enumerate(args)]
        self.lists = columns.new_lists(b)
        shadows = columns.call(b, self.new_shadows, [args[k] for k in mode.shadowed], self.lists, None)
        inputs = dict(enumerate([*args, *shadows], 1))
        taken = [inputs[k] for k in derivative.augmented_takes if k]
        made = columns.call(b, derivative.augmented, taken, self.lists, None)
        self.adjoints = dict(zip([*mode.shadowed, *mode.returned], [*shadows, *made[count:]], strict=True))
        self.inputs = [inputs[k] for k in derivative.reverse_takes if k]
        self.to_clear = {
            items: lengths_of(b, items) if isinstance(column.element, List) else None
            for column, items in self.lists.items()
            if column.holds is Holds.TO_CLEAR
        }
        self.is_used = b.alloc(BOOL, [], zero=True)
        self.shadows = {*self.adjoints.values(), *(v for c, v in self.lists.items() if c.holds is not Holds.VALUES)}
        kept = [*self.inputs, *self.adjoints.values(), *self.lists.values(), *filter(None, self.to_clear.values())]
        self.state = list(dict.fromkeys([*kept, self.is_used]))
        b.block.results = [*made[:count], *self.state]
        return Function(f"{primal.name}_vjp", b.block, primal.source)

    def reverse(self) -> Function:
        ends, own = ends_of(self.primal), dict(zip(self.state, like(self.state), strict=True))
        seeds = {k: tangent_slot(ends[k]) for k in self.outputs}
        b = new_body([*own.values(), *seeds.values()], self.site)
        adjoints = {k: own[shadow] for k, shadow in self.adjoints.items()}

        def clear_all() -> None:
            for items, lengths in self.to_clear.items():
                clear(b, own[items], lengths and own[lengths])

        when(b, b.load(own[self.is_used], []), clear_all)
        b.store(own[self.is_used], [], Const(BOOL, True))
        args = [*(own[value] for value in self.inputs), *add_cotangents(b, seeds, adjoints)]
        lists = {column: own[items] for column, items in self.lists.items()}
        scalars = self.columns.call(b, self.derivative.reverse, args, lists, self.columns.rewound(b, lists))
        adjoints |= zip(self.mode.scalars, scalars, strict=True)
        b.block.results = [duplicate(b, adjoints[k], Role.ADJOINT) for k in self.wrt]
        return Function(f"{self.primal.name}_pullback", b.block, self.primal.source)


def _may_be_kept(derivative: Derivative) -> list[int]:
    """The parameters that the tape, a result or another parameter may point to once the forward pass is over."""
    takes, points_to = derivative.augmented_takes, EFFECTS[derivative.augmented].points_to
    return [takes[k] - 1 for end, sources in enumerate(points_to) for k in sources if k >= 0 and k != end]


def _with_threads_rerun(main: Function) -> Function:
    has_threads = any("threads" in op.attrs for function in main.reachable() for op in function.body.walk())
    return rewrite_program(main, _Rerunner) if has_threads else main


class _Rerunner(Redirector):
    """The threads' own tapes can be read only once, so each `prange` loop becomes a checkpoint."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if "threads" not in op.attrs:
            return super().rewrite(op)
        callee, types = op.attrs["callee"], [result.type for result in op.results]
        b = new_body(like(callee.body.params), self.b.site)
        shared = b.emit("call", b.block.params, types, callee=self.copies[callee], threads=op.attrs["threads"])
        b.block.results = list(shared.results)
        loop = Function(callee.name, b.block, callee.source)
        return self.b.emit("call", self.values(op.args), types, callee=loop, checkpoint=True).results
