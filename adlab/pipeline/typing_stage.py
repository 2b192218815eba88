"""The first stage: a Python call to typed IR, and the test of whether a later call fits it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any
from weakref import WeakKeyDictionary

import adlab.library  # noqa: F401
from adlab.boundary.from_python import Place, PythonDescriber
from adlab.boundary.shares import find_shared
from adlab.cache.equivalence import Portraits, stamps_of, take_portraits, things_in
from adlab.cache.reuse import Memory
from adlab.cache.specialisation import Specialisation
from adlab.frontend.advice import fail_as_objective
from adlab.frontend.host import name_of
from adlab.frontend.interpreter import Interpreter
from adlab.frontend.specialise import Specialiser
from adlab.ir.errors import CompileError
from adlab.ir.types import F64
from adlab.source.code import Code
from adlab.support.deep_stack import on_deep_stack
from adlab.support.limits import require_few_inputs
from adlab.values.abstract import Arr, Either, Num, Opaque, is_mixed, number_type, python_type
from adlab.values.exceptions import LESSONS, Lessons, NeedsStatic, Restart
from adlab.values.profile import Profile
from adlab.values.templates import Known, Parts, Template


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


class _Tally(PythonDescriber):
    """Gives up as soon as it has met too many leaves."""

    def _leaf(self, value: Any, template: Template) -> Template:
        require_few_inputs(len(self.leaves) + 1)
        return super()._leaf(value, template)


class _Typing(Arguments):
    """Refuses a place that holds too much before taking any of it, so that Python can run its reader."""

    def __init__(self, call: Call, pins: Collection[int]) -> None:
        super().__init__(call, pins)
        require_few_inputs(len(self.leaves))

    def read(self, place: Place) -> Template:
        _Tally().read(place)
        return super().read(place)


class TypedCall:
    def __init__(self, specialisation: Specialisation, pins: frozenset[int]) -> None:
        self.specialisation, self.pins = specialisation, pins
        self.stamps = stamps_of(specialisation.receipt.portraits)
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
        if arguments.template != self.specialisation.arguments or not all(stamp.holds() for stamp in self.stamps):
            return None
        for place, template, same in self._guards:
            if place.read() is not same and arguments.read(place) != template:
                return None
        return arguments

    def call_graph(self) -> dict[str, list[str]]:
        """The user's functions, each with those that it calls, directly or through a transform or the library."""

        def named_callees(made: Specialisation) -> Iterator[str]:
            for callee in made.callees():
                yield from [callee.qualname] if callee.qualname else named_callees(callee)

        graph: dict[str, dict[str, None]] = {}
        for made in self.specialisation.reachable():
            if made.qualname:
                graph.setdefault(made.qualname, {}).update(dict.fromkeys(named_callees(made)))
        return {name: list(callees) for name, callees in graph.items()}


_NEVER = object()
_memory = Memory()
_last_needs: WeakKeyDictionary[Specialisation, tuple[frozenset[int], Lessons]] = WeakKeyDictionary()
"""What each program turned out to need, so that it can be reused without finding that out again."""


@on_deep_stack
def type_call(
    call: Call, returns: Returns, profile: Profile, interpreter: type[Interpreter] = Interpreter
) -> TypedCall:
    """What another kind of `interpreter` makes is kept apart from real programs."""

    def run(cx: Interpreter, received: Any) -> Any:
        find_shared(cx, received)
        *args, keywords, function = received
        result = cx.call(function, *(args[call.order.index(k)] for k in range(len(args))), **dict(keywords))
        return result if returns is Returns.ANYTHING else _as_objective(cx, result, returns)

    def typed(made: Specialisation, pins: frozenset[int]) -> TypedCall:
        memory.keep(made)
        _last_needs[made] = pins, LESSONS.get()
        return TypedCall(made, pins)

    memory, key = _memory if interpreter is Interpreter else Memory(), _key(call, returns)
    pins, lessons = next((_last_needs[made] for made in memory.recall(key) if made in _last_needs), ((), Lessons()))
    if pins or lessons != Lessons():
        LESSONS.set(replace(lessons, wider=dict(lessons.wider), observed={*lessons.observed}))
        caller = functools.partial(_Typing, call, pins)
        if made := Specialiser(interpreter, profile, memory).reuse(caller().template, caller, key):
            return typed(made, frozenset(pins))

    pins, specialiser = frozenset(), Specialiser(interpreter, profile, memory)
    LESSONS.set(Lessons())
    while True:
        try:
            caller = functools.partial(_Typing, call, pins)
            return typed(specialiser.specialise(key[0], caller().template, caller, run, key), pins)
        except Restart:
            continue
        except NeedsStatic as need:
            if need.pins <= pins:
                if need.error.at in LESSONS.get().observed:
                    raise need.error from None
                LESSONS.get().observed.add(need.error.at)
            pins |= need.pins


def is_familiar(call: Call, returns: Returns) -> bool:
    """Whether this process has typed a program like it, and so may have most of its IR."""
    namespaces = set(map(id, namespaces_of(call)))  # IR is of no use to a copy of the function with other globals.
    return any(namespaces <= made.receipt.portraits.keys() for made in _memory.recall(_key(call, returns)))


def namespaces_of(call: Call) -> list[dict[str, Any]]:
    """The globals of the user's functions that the call names."""
    portraits = Portraits()
    take_portraits(portraits, things_in(Arguments(call, ()).template))
    return [thing.namespace for thing, _ in portraits.values() if isinstance(thing, Code)]


def _key(call: Call, returns: Returns) -> tuple[str, Returns, tuple[int, ...]]:
    return name_of(call.function).rpartition("<locals>.")[2].strip("<>"), returns, tuple(call.order)


def _as_objective(cx: Interpreter, result: Any, returns: Returns) -> Any:
    """(the value, anything else). The value is always dynamic, and so is the function's first result."""
    result = cx.widest(result) if is_mixed(result) else result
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
        fail_as_objective(cx, result, returns.value)
    return Num(cx.ir(result, kind[0] if kind[0].is_inexact else F64), kind[1]), None
