"""The derivative of a call that is run again instead of taped.

Going forwards it takes a snapshot of each array that may change. In reverse it writes the snapshots back in
place, so that all aliasing is as it was, runs the ordinary derivative, and then restores what it found.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from adlab.ad.buffers import differ, duplicate, each_element, like, map_list, when, written_params
from adlab.ad.context import Derivative, Forward, Request
from adlab.ad.replay import bookmark, resuming
from adlab.ad.tape import Slot, TapeLayout
from adlab.analysis.alias import EFFECTS
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Op, Role, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.types import TAPE, Array, List, Scalar, is_reference

Derive = Callable[[Function, Request], Derivative]


class Recomputation:
    """Fills in `derivative`. `untaped` gives a function that passes shadows along but records nothing."""

    def __init__(self, derivative: Derivative, call: Op, taped: Derive, untaped: Derive, records_peak: bool) -> None:
        self.derivative, self.call, self.records_peak = derivative, call, records_peak
        primal, request = self.primal, self.request = derivative.primal, derivative.request
        body = primal.body
        self._refuse_lists()
        self.shadowed = [k for k, p in enumerate(body.params) if request.params[k] and is_reference(p.type)]
        self.written = written_params(primal)
        self.changing = [
            k
            for k, p in enumerate(body.params)
            if is_reference(p.type) and (k in self.written or request.overwritten[k])
        ]
        self.active_results = [r for r, active in zip(body.results, request.results, strict=True) if active]
        self.result_shadows = [r for r in self.active_results if is_reference(r.type)]
        at_once = replace(request, overwritten=(False,) * len(request.overwritten))
        self.inner = taped(primal, at_once)
        self.slots: list[Slot] = []
        self._forward(untaped(primal, at_once))
        self._reverse()

    def _refuse_lists(self) -> None:
        body = self.primal.body
        nested = any(isinstance(p.type, List) and isinstance(p.type.element, List) for p in body.params)
        changes = any(kind is type(body.params[k].type) is List for k, kind in EFFECTS[self.primal].writes)
        if nested or changes or any(isinstance(result.type, List) for result in body.results):
            raise self._list_error()

    def _list_error(self) -> CompileError:
        return CompileError(
            "recomputed code can read a flat list that is long or growing, but cannot change or return one",
            at=self.call.site.span,
            hint="use an array",
        )

    def _start(self, extra: Sequence[Value] = ()) -> tuple[Builder, list[Value]]:
        params = self.primal.body.params
        inputs = [
            Value(TAPE, "tape"),
            *like(params),
            *(Value(params[k].type, f"d_{params[k].name}") for k in self.shadowed),
        ]
        b = Builder(Block([*inputs, *extra]))
        b.site = Site(self.call.site.span, role=Role.TAPE)
        return b, inputs

    def _keep(self, b: Builder, value: Value, name: str, reason: str) -> None:
        value.name = value.name or name
        self.slots.append(Slot(value, b.block, (), reason, [self.call]))

    def _forward(self, untaped: Derivative) -> None:
        b, inputs = self._start()
        args = inputs[1 : 1 + len(self.primal.body.params)]
        lists = [value for value in inputs if isinstance(value.type, List)]
        for items in lists:
            if _holds_the_list_itself(items, args):
                self._keep(b, map_list(b, items, lambda item: item), items.name, "the list may change")
        for k in self.changing:
            reason = "the steps in between are run again from this snapshot, instead of being taped"
            self._keep(b, duplicate(b, args[k]), f"{args[k].name}_snapshot", reason)
        for mark in bookmark(b, self.primal):
            self._keep(b, mark, "log", "calls into Python must give the same answers again")
        lengths = [b.length(items) for items in lists]
        with b.acting_as(Role.PRIMAL):
            types = [value.type for value in (*self.primal.body.results, *self.result_shadows)]
            taken = [inputs[k] for k in untaped.augmented_takes]
            made = b.emit("call", taken, types, callee=untaped.augmented).results
            for items, length in zip(lists, lengths, strict=True):
                b.check(b.op("eq", b.length(items), length), self._list_error)
        for shadow in made[len(self.primal.body.results) :]:
            self._keep(
                b, shadow, "d_result", "the call is run again from a snapshot of its arguments, instead of being taped"
            )
        b.block.results = list(made)
        function = Function(self.primal.name, b.block, self.primal.source)
        self.derivative.tape = TapeLayout(Forward(function), self.slots)
        if hasattr(self.inner, "tape"):  # It has none yet if this call is part of its recursion.
            self.derivative.tape.forward.calls = self.inner.tape.forward.calls

    def _reverse(self) -> None:
        seeds = [Value(r.type, "d_result") for r in self.active_results if isinstance(r.type, Scalar)]
        b, inputs = self._start(seeds)
        popped = [b.emit("pop", inputs[:1], [slot.value.type], slot=slot).result for slot in reversed(self.slots)]
        count, kept = len(self.primal.body.params), popped[::-1]
        given = [kept.pop(0) if _holds_the_list_itself(value, inputs[1 : 1 + count]) else value for value in inputs[1:]]
        snapshots = [kept.pop(0) for _ in self.changing]
        cut = len(kept) - len(self.result_shadows)
        b.site = replace(b.site, role=Role.RECOMPUTE)
        present = {} if self.call.attrs.get("nested") else {k: duplicate(b, given[k]) for k in self.changing}
        for k, snapshot in zip(self.changing, snapshots, strict=True):
            _restore(b, given[k], snapshot)
        inputs[1:] = given
        b.block.results = self._there_and_back(b, inputs, kept[:cut], kept[cut:], seeds)
        for k, snapshot in present.items():
            _restore(b, given[k], snapshot)
        self.derivative.reverse.body = b.block

    def _there_and_back(
        self, b: Builder, inputs: list[Value], marks: list[Value], arrived: list[Value], seeds: list[Value]
    ) -> list[Value]:
        """`arrived` are the shadows that the results had the first time. Gives the scalar parameters' adjoints."""
        inner, body = self.inner, self.primal.body
        types = [value.type for value in (*body.results, *self.result_shadows)]
        with resuming(b, marks):
            made = b.emit("call", [inputs[k] for k in inner.augmented_takes], types, callee=inner.augmented).results
        if self.records_peak:  # The tape may now be larger than it was when the forward pass ended.
            b.emit("record_tape_peak", inputs[:1])
        with b.acting_as(Role.ADJOINT):
            for old, new in zip(arrived, made[len(body.results) :], strict=True):
                _move_adjoint(b, old, new)
            active = [p.type for p, is_active in zip(body.params, self.request.params, strict=True) if is_active]
            scalars = [type_ for type_ in active if isinstance(type_, Scalar)]
            args = [*(inputs[k] for k in inner.reverse_takes), *seeds]
            return list(b.emit("call", args, scalars, callee=inner.reverse).results)


def _holds_the_list_itself(value: Value, args: Sequence[Value]) -> bool:
    """Whether a shallow copy must stand in for it. Adjoints of numbers go into the real shadow list."""
    return isinstance(value.type, List) and (value in args or is_reference(value.type.element))


def _restore(b: Builder, value: Value, snapshot: Value) -> None:
    def put(target: Value, source: Value, at: list[Value]) -> None:
        old = b.load(source, at)
        if not isinstance(target.type, Array) or target.type.writable:
            b.store(target, at, old)
        else:  # It has changed only if it is a view of memory that can be written after all.
            when(b, differ(b, old, b.load(target, at)), lambda: b.store(target, at, old))

    each_element(b, value, snapshot, put)


def _move_adjoint(b: Builder, old: Value, new: Value) -> None:
    """If the result is a view of a parameter, the two shadows are the same memory, and this changes nothing."""

    def move(source: Value, target: Value, at: list[Value]) -> None:
        adjoint = b.load(source, at)
        b.store(source, at, Const(adjoint.type, 0))
        b.accumulate(target, at, adjoint)

    each_element(b, old, new, move)
