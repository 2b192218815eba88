"""`vjp`: the forward pass now, and a pullback that owns its tape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from adlab.ad.buffers import require_same_extents, zeros_like
from adlab.ad.drivers.split import Halves, split
from adlab.api.compiled import jit
from adlab.boundary.residuals import Kept
from adlab.ir.core import Function, Site, Value
from adlab.ir.errors import CompileError
from adlab.ir.ops import HostCall
from adlab.ir.types import OBJECT, TAPE, List, Type
from adlab.library.core import Cx
from adlab.transforms.staging import StagedCall
from adlab.transforms.structure import Structure
from adlab.values import registry
from adlab.values.abstract import Opaque, Partial, Record
from adlab.values.registry import implements, storing_intrinsic
from adlab.values.templates import Hole, Parts, Template

_NOT_DIFFERENTIATED = CompileError("a tape is kept for Python only after AD")


@dataclass(frozen=True, eq=False)
class _Plan:
    """What a pullback knows when compiling: the types of its state, and the structure of each gradient."""

    halves: Halves
    state: tuple[Type, ...]
    gradients: Sequence[Template]

    @property
    def forward(self) -> Function:
        return self.halves.forward

    @property
    def template(self) -> Template:
        return Parts(tuple, tuple(map(Hole, self.state)))


registry.constants(_Plan)


def _plan(primal: Function, wrt: list[int], outputs: list[int], site: Site, gradients: list[Template]) -> _Plan:
    halves = split(primal, wrt, outputs, site, lasting=True)
    return _Plan(halves, tuple(v.type for v in halves.forward.body.results[len(primal.body.results) :]), gradients)


def _forward(cx: Cx, function: Any, primals: Sequence[Any]) -> tuple[Any, _Plan, list[Value], Any]:
    """The value, and what its pullback needs. The last of those, a zero, shows what a cotangent must be like."""
    staged = StagedCall(cx, function, primals, {}, range(len(primals)))
    plan = staged.transformed(_plan, staged.wrt, staged.outputs(), staged.site, [s.derivative for s in staged.inputs])
    value, _, state = staged.run(plan.forward)
    result = Structure(cx, value, "fc")
    return value, plan, state, result.build(zeros_like(cx.b, leaf) for leaf in result.primals)


def _reverse(cx: Cx, plan: _Plan, state: Callable[[], list[Value]], zero: Any, cotangent: Any) -> Any:
    like = Structure(cx, zero, "fc")
    seeds = like.match(cotangent, "the cotangent")
    for seed, primal in zip(seeds, like.primals, strict=True):
        require_same_extents(cx.b, seed, primal, "a cotangent")
    adjoints = iter(plan.halves.pull(cx.b, state(), [seeds])[0])
    return tuple(cx.build(template, adjoints) for template in plan.gradients)


@dataclass(frozen=True)
class _State(Record):
    """As a record it cannot be handed to Python, whose copies would part views from what they are views of."""

    values: tuple[Any, ...]


@storing_intrinsic
def _vjp(cx: Cx, function: Any, /, *primals: Any) -> Any:
    value, plan, state, zero = _forward(cx, function, primals)
    return value, Partial(_pull, (plan, _State(cx.build(plan.template, iter(state))), zero), ())


@storing_intrinsic
def _pull(cx: Cx, plan: _Plan, state: _State, zero: Any, cotangent: Any) -> Any:
    return _reverse(cx, plan, lambda: cx.flatten(plan.template, state.values), zero, cotangent)


def _is_pythons(type_: Type) -> bool:
    return _is_pythons(type_.element) if isinstance(type_, List) else type_ == OBJECT


def _boxed(cx: Cx, box: Value, values: Sequence[Value]) -> Value:
    for value in values:
        cx.b.emit("push", [box, value])
    return box


@storing_intrinsic
def _vjp_for_python(cx: Cx, function: Any, /, *primals: Any) -> Any:
    """The state stays in native memory, on a tape that Python holds."""
    value, plan, state, zero = _forward(cx, function, primals)
    native, objects = ([v for v in state if _is_pythons(v.type) is wanted] for wanted in (False, True))
    box = _boxed(cx, cx.b.emit("new_tape", [], [TAPE]).result, native)
    make = functools.partial(Kept, [v.type for v in native])
    keep = HostCall("keep the tape", make, lambda kept: [kept], _NOT_DIFFERENTIATED)
    return value, plan, Opaque(cx.b.emit("host", [box, *objects], [OBJECT], call=keep).result, Kept), zero


_LEND = HostCall("lend the tape", Kept.lend, list, _NOT_DIFFERENTIATED)


@storing_intrinsic
def _pull_for_python(cx: Cx, plan: _Plan, kept: Opaque, zero: Any, cotangent: Any) -> Any:
    def state() -> list[Value]:
        box, *objects = cx.b.emit("host", [kept.ir], [TAPE, *filter(_is_pythons, plan.state)], call=_LEND).results
        native = [cx.b.emit("pop", [box], [type_]).result for type_ in plan.state[::-1] if not _is_pythons(type_)]
        _boxed(cx, box, native[::-1])
        return [objects.pop(0) if _is_pythons(type_) else native.pop() for type_ in plan.state]

    return _reverse(cx, plan, state, zero, cotangent)


_compiled_vjp, _compiled_pull = jit(_vjp_for_python), jit(_pull_for_python)


class Pullback(Callable):  # type: ignore[misc, type-arg]
    """Compiled code does not look into a class with a foreign base, and so calls this in Python."""

    def __init__(self, plan: _Plan, kept: Kept, zero: Any) -> None:
        self._plan, self._kept, self._zero = plan, kept, zero

    def __call__(self, cotangent: Any) -> Any:
        with self._kept.lock:
            if self._kept.is_lent and self._plan.halves.restores:
                raise RuntimeError("an earlier call of this pullback stopped inside recomputed code: call `vjp` again")
            gradients = _compiled_pull(self._plan, self._kept, self._zero, cotangent)
            self._kept.is_lent = False
            return gradients

    def __repr__(self) -> str:
        return f"<adlab pullback of {self._plan.forward.name.removesuffix('_vjp')}>"


def vjp(function: Callable[..., Any], /, *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`function(*primals)`, and a pullback that maps a cotangent of it to a tuple with one for each primal.

    The pullback owns the tape, and runs only the reverse pass. It can be called any number of times, whatever has
    been overwritten since.
    """
    value, *held = _compiled_vjp(function, *primals)
    return value, Pullback(*held)


implements(vjp)(_vjp)
