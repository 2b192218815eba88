"""The intrinsic behind `autodiff`, and the annotations that it reads."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from adlab.ad import buffers
from adlab.ad.drivers.interface import ends_of
from adlab.ad.drivers.jvp import push_forward
from adlab.ad.drivers.split import split
from adlab.ad.drivers.vjp import pull_back
from adlab.boundary.arguments import Returns
from adlab.boundary.from_python import Place
from adlab.frontend.objective import as_objective
from adlab.ir import core
from adlab.ir.core import Value
from adlab.ir.errors import CompileError
from adlab.ir.types import BOOL, Array, is_reference
from adlab.library.core import Cx
from adlab.transforms.staging import StagedCall, constant_result, whole_result
from adlab.transforms.structure import FloatDescriber, Structure
from adlab.values.abstract import Growable, Num, Obj, assemble, parts_of, python_type
from adlab.values.registry import storing_intrinsic


class Mode(enum.Enum):
    Reverse = enum.auto()
    ReverseWithPrimal = enum.auto()
    Forward = enum.auto()
    ForwardWithPrimal = enum.auto()

    def __reduce_ex__(self, protocol: object) -> Any:
        """By its public name, since the class has none."""
        return self.name


Reverse, ReverseWithPrimal, Forward, ForwardWithPrimal = Mode


class Const(NamedTuple):
    """An argument that is not differentiated."""

    value: Any


class Active(NamedTuple):
    """In reverse mode, an argument whose gradient is returned."""

    value: Any


class Duplicated(NamedTuple):
    """An argument and its shadow, which holds a tangent in forward mode and an adjoint in reverse."""

    value: Any
    shadow: Any


class BatchDuplicated(NamedTuple):
    """An argument and several shadows, one for each direction."""

    value: Any
    shadows: Sequence[Any]


_ANNOTATIONS = (Const, Active, Duplicated, BatchDuplicated)


def _number_or_nothing(cx: Cx, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    result = cx.call(function, *args, **kwargs)
    return (None, None) if result is None else as_objective(cx, result, Returns.SCALAR)


@storing_intrinsic
def autodiff_at(cx: Cx, mode: Any, function: Any, /, *args: Any) -> Any:
    if not isinstance(mode, Mode):
        cx.fail(TypeError("autodiff takes a mode first: Reverse, ReverseWithPrimal, Forward or ForwardWithPrimal"))
    is_forward = mode in (Forward, ForwardWithPrimal)
    body = whole_result if is_forward else _number_or_nothing
    if args and any(args[0] is annotation for annotation in _ANNOTATIONS):
        body, args = constant_result if args[0] is Const else body, args[1:]
    for position, arg in enumerate(args):
        if not isinstance(arg, _ANNOTATIONS):
            cx.fail(TypeError(f"wrap argument {position} in Const, Active, Duplicated or BatchDuplicated"))
        if isinstance(arg, Active) and is_forward:
            cx.fail(TypeError(f"argument {position} is Active, but forward mode needs its tangent: use Duplicated"))
        if not isinstance(arg, Const) and not Structure(cx, arg.value).positions:
            cx.fail(TypeError(f"argument {position} holds no real numbers: make it Const, or convert it to floats"))
    argnums = [k for k, arg in enumerate(args) if not isinstance(arg, Const)]
    call = _Call(cx, StagedCall(cx, function, [arg.value for arg in args], {}, argnums, body), args)
    derivative, value = call.forward() if is_forward else call.reverse()
    return (derivative, value) if mode in (ReverseWithPrimal, ForwardWithPrimal) else derivative


class _Call:
    def __init__(self, cx: Cx, staged: StagedCall, args: Sequence[Any]) -> None:
        self.cx, self.staged, self.args = cx, staged, args
        self.inputs = dict(zip((k for k, a in enumerate(args) if not isinstance(a, Const)), staged.inputs, strict=True))
        self.given = {
            k: [arg.shadow] if isinstance(arg, Duplicated) else cx.unpack(arg.shadows)
            for k, arg in enumerate(args)
            if isinstance(arg, Duplicated | BatchDuplicated)
        }
        self.is_batch = any(isinstance(arg, BatchDuplicated) for arg in args)
        self.width, *other_widths = {len(shadows) for shadows in self.given.values()} or {1}
        if other_widths or not self.width:
            cx.fail(ValueError("each duplicated argument must have the same number of shadows, and at least one"))
        wrt = iter(staged.wrt)
        self.leaves = {k: [next(wrt) for _ in structure.positions] for k, structure in self.inputs.items()}
        """For each argument, the positions of its real leaves among the staged function's parameters."""
        self.shadows: list[dict[int, Value]] = [self._shadows(direction) for direction in range(self.width)]
        self.written = [k for k in buffers.written_params(staged.function) if k in self.shadows[0]]
        self._refuse_overlaps()
        self._refuse_rebinding()

    def _shadows(self, direction: int) -> dict[int, Value]:
        found = {}
        for k, shadows in self.given.items():
            what = f"the shadow of argument {k}"
            for at, leaf in zip(
                self.leaves[k], self.inputs[k].match(shadows[direction], what, exact=True), strict=True
            ):
                buffers.require_same_extents(self.cx.b, leaf, self.staged.leaves[at], what)
                found[at] = leaf
        return found

    def _refuse_overlaps(self) -> None:
        b = self.cx.b

        def require_apart(shadow: Value, others: Sequence[Value], message: str) -> None:
            def apart(x: Value, y: Value) -> None:
                b.check(b.op("not", b.pure("overlaps", [x, y], BOOL)), lambda: ValueError(message))

            def apart_from_all(x: Value) -> None:
                for other in others:
                    buffers.each_array(b, other, lambda y: apart(x, y))

            buffers.each_array(b, shadow, apart_from_all)

        every = [(k, shadow) for shadows in self.shadows for k, shadow in shadows.items()]
        for number, (k, shadow) in enumerate(every):
            require_apart(shadow, self.staged.leaves, "a shadow overlaps a primal: make it with `make_zero`")
            if k in self.written:
                others = [other for at, (_, other) in enumerate(every) if at != number]
                require_apart(shadow, others, "the shadow of an array that the function writes overlaps another shadow")

    def _refuse_rebinding(self) -> None:
        describer = FloatDescriber()
        describer.describe(tuple(self.args[k].value for k in self.given))
        changed = [self.staged.objects[at[0]] for at in self.staged.made.changes if not isinstance(at, Place)]
        if any(obj in describer.objects for obj in changed):
            raise CompileError(
                f"`{self.staged.name}` assigns to a part of a duplicated argument, which its shadow cannot follow",
                hint="write into an array instead, as in `state.u[:] = ...`",
            )

    def _require_writable(self, shadow: Value) -> None:
        type_ = shadow.type
        while not isinstance(type_, Array) and is_reference(type_):
            type_ = type_.element  # type: ignore[union-attr]
        if isinstance(type_, Array) and not type_.writable:
            self.cx.fail(ValueError("a shadow is read-only"))

    def _per_direction(self, values: Sequence[Any]) -> Any:
        return tuple(values) if self.is_batch else values[0]

    def forward(self) -> tuple[Any, Any]:
        staged, width = self.staged, self.width
        product = staged.transformed(push_forward, staged.wrt, [*self.written, *staged.outputs()], staged.site, width)
        value, aux, tangents = staged.run(product, [shadows[k] for k in staged.wrt for shadows in self.shadows])
        results = []
        for direction, shadows in enumerate(self.shadows):
            stream = iter(tangents[direction::width])
            for k in self.written:
                self._replace(shadows[k], next(stream))
            results.append(Structure(self.cx, value, "fc").build(stream))
        return self._per_direction(results), aux if value is None else value

    def reverse(self) -> tuple[Any, Any]:
        staged, b, returned = self.staged, self.cx.b, self.staged.outputs()
        problem = staged.wrt, [*self.written, *returned], staged.site
        one = [core.Const(ends_of(staged.function)[k].type, 1) for k in returned]
        seeds = [[*(shadows[k] for k in self.written), *one] for shadows in self.shadows]
        if self.width == 1:
            value, aux, *adjoints = staged.run(staged.transformed(pull_back, *problem), seeds[0])
        else:
            halves = staged.transformed(split, *problem, self.width)
            value, aux, state = staged.run(halves.forward)
            batches = [seeds[k : k + halves.width] for k in range(0, self.width, halves.width)]
            adjoints = [found for batch in batches for found in halves.pull(b, state, batch)]
        gradients = [self._deliver(d, dict(zip(staged.wrt, found, strict=True))) for d, found in enumerate(adjoints)]
        by_argument = (
            self._per_direction([found[k] for found in gradients]) if isinstance(arg, Active) else None
            for k, arg in enumerate(self.args)
        )
        return tuple(by_argument), aux if value is None else value

    def _deliver(self, direction: int, adjoints: dict[int, Value]) -> dict[int, Any]:
        """Update the shadows, and give the gradients by the Active arguments."""
        b, shadows = self.cx.b, self.shadows[direction]

        def updated(k: int) -> Value:
            shadow = shadows[k]
            if not is_reference(shadow.type):
                return b.op("add", shadow, adjoints[k])
            if k in self.written:
                self._replace(shadow, adjoints[k])
            else:
                self._require_writable(shadow)
                buffers.each_element(b, shadow, adjoints[k], lambda x, y, at: b.accumulate(x, at, b.load(y, at)))
            return shadow

        for k, given in self.given.items():
            if (
                self._store(given[direction], self.inputs[k].build(map(updated, self.leaves[k])))
                is not given[direction]
            ):
                self.cx.fail(TypeError(f"the shadow of argument {k} has a number that cannot be updated: use Active"))
        active: Iterator[int] = (k for k in self.inputs if k not in self.given)
        return {k: self.inputs[k].build(adjoints[at] for at in self.leaves[k]) for k in active}

    def _replace(self, shadow: Value, contents: Value) -> None:
        self._require_writable(shadow)
        buffers.require_same_extents(self.cx.b, shadow, contents, "on return, a shadow")
        buffers.assign(self.cx.b, shadow, contents)

    def _store(self, old: Any, new: Any) -> Any:
        """Put the numbers of `new` into the containers of `old`. Gives `old`, unless it has to be replaced."""
        if isinstance(new, Num | Growable):
            return new
        if isinstance(new, Obj) and python_type(old) is not tuple:
            for key, part in new.fields.items():
                if key in old.fields and (stored := self._store(old.fields[key], part)) is not old.fields[key]:
                    self.cx.heap.write(old, key, stored)
            return old
        if not isinstance(new, Obj) and not parts_of(new):
            return old
        before = parts_of(old)
        if before is None or isinstance(new, Obj):
            self.cx.fail(TypeError("a shadow must have the same containers as its primal: make it with `make_zero`"))
        parts = list(map(self._store, before, parts_of(new) or ()))
        return old if all(a is b for a, b in zip(parts, before, strict=True)) else assemble(type(old), parts)
