"""The first stage: a Python call to typed IR, and the test of whether a later call fits it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import adlab.library  # noqa: F401
from adlab.frontend.host import Profile, name_of
from adlab.frontend.interpreter import Interpreter
from adlab.frontend.outside import Place, PythonDescriber
from adlab.frontend.signals import LESSONS, Lessons, NeedsStatic, Restart
from adlab.frontend.specialise import Specialisation, Specialiser
from adlab.frontend.templates import Known, Parts, Template
from adlab.frontend.values import Arr, Either, Num, Opaque, number_type, python_type
from adlab.ir.errors import CompileError
from adlab.ir.types import F64


class Returns(Enum):
    ANYTHING = "anything"
    SCALAR = "a real number"
    SCALAR_AND_AUX = "a pair of a real number and anything else"


@dataclass(frozen=True)
class Call:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    wrt: tuple[int, ...] = ()

    @property
    def order(self) -> list[int]:
        """The positions of the arguments, as their templates and leaves are listed."""
        return [*self.wrt, *(k for k in range(len(self.args)) if k not in self.wrt)]


class Arguments(PythonDescriber):
    """A call's template and leaves. The differentiated arguments come first, and share no object with
    any other, so that each gets a partial derivative of its own."""

    def __init__(self, call: Call, pins: Collection[int]) -> None:
        super().__init__(pins)
        by_position: dict[int, Template] = {}
        for position in call.wrt:
            by_position[position] = self.describe(call.args[position])
            self.forget_sharing()
        self.differentiated = len(self.leaves)
        rest = [self.describe(arg) for position, arg in enumerate(call.args) if position not in by_position]
        others = (self.describe(tuple(call.kwargs.items())), self.describe(call.function))
        self.template = Parts(tuple, (*by_position.values(), *rest, *others))


class TypedCall:
    def __init__(
        self, specialisation: Specialisation, pins: frozenset[int], functions: Sequence[Specialisation]
    ) -> None:
        self.specialisation, self.pins, self.functions = specialisation, pins, functions
        self._guards: list[tuple[Place, Template, Any]] = [
            # A function or a module needs no describing: it is enough that it is the same one.
            (
                place,
                template,
                template.value if isinstance(template, Known) and number_type(template.value) is None else _NEVER,
            )
            for place, template in specialisation.captures.items()
        ]

    def match(self, call: Call) -> Arguments | None:
        arguments = Arguments(call, self.pins)
        if arguments.template != self.specialisation.arguments:
            return None
        for place, template, same in self._guards:
            if place.read() is not same and arguments.read(place) != template:
                return None
        return arguments


_NEVER = object()


def type_call(call: Call, returns: Returns, profile: Profile) -> TypedCall:
    def run(cx: Interpreter, received: Any) -> Any:
        *args, keywords, function = received
        result = cx.call(function, *(args[call.order.index(k)] for k in range(len(args))), **dict(keywords))
        return result if returns is Returns.ANYTHING else _as_objective(cx, result, returns)

    pins: frozenset[int] = frozenset()
    specialiser = Specialiser(Interpreter, profile)
    LESSONS.set(Lessons())
    while True:
        try:
            template = Arguments(call, pins).template
            name = name_of(call.function).rpartition("<locals>.")[2].strip("<>")
            made = specialiser.specialise(name, template, lambda pins=pins: Arguments(call, pins), run)  # type: ignore[misc]
            return TypedCall(made, pins, specialiser.in_order)
        except Restart:
            continue
        except NeedsStatic as need:
            if need.pins <= pins:
                if need.error.at in LESSONS.get().observed:
                    raise need.error from None
                LESSONS.get().observed.add(need.error.at)
            pins |= need.pins


def _as_objective(cx: Interpreter, result: Any, returns: Returns) -> Any:
    """(the value, anything else). The value is always dynamic, and so is the function's first result."""
    if isinstance(result, Either):
        return cx.split(result, lambda variant: _as_objective(cx, variant, returns))
    if returns is Returns.SCALAR_AND_AUX:
        if not (issubclass(python_type(result), tuple | list) and len(parts := cx.unpack(result)) == 2):
            cx.fail(
                TypeError(
                    f"with has_aux=True the function must return {returns.value}, not `{python_type(result).__name__}`"
                )
            )
        return _as_objective(cx, parts[0], Returns.SCALAR)[0], parts[1]
    if isinstance(result, Arr) and result.rank == 0:
        result = Num(cx.b.load(result.ir, []), False)
    if isinstance(result, Opaque) and result.ir.op is not None and result.ir.op.name == "host":
        refusal: CompileError = result.ir.op.attrs["call"].refusal
        raise refusal
    kind = number_type(result)
    if kind is None or kind[0].kind == "c":
        advice = {
            Arr: "sum it or pick one element",
            tuple: "pass has_aux=True if the first item is the one to differentiate",
        }
        hint = "take `.real` or `abs`" if kind else advice.get(type(result), "does every path end in a `return`?")
        cx.fail(TypeError(f"the function must return {returns.value}, not `{python_type(result).__name__}`: {hint}"))
    return Num(cx.ir(result, kind[0] if kind[0].is_inexact else F64), kind[1]), None
