"""One IR function for each Python function and each structure of arguments that it is called with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from adlab.frontend.host import Profile
from adlab.frontend.outside import Place
from adlab.frontend.signals import Diverged, NeedsStatic, roots_of
from adlab.frontend.templates import CallDescriber, Parts, Template, hole_types, join
from adlab.frontend.values import UNBOUND, Closure, Obj
from adlab.ir.core import Block, Function, Value
from adlab.ir.errors import CompileError
from adlab.passes.dead import drop_dead

if TYPE_CHECKING:
    from adlab.frontend.interpreter import Interpreter

_DEEPEST_NESTING = 40
_MOST_ROUNDS = 8


class Caller(Protocol):
    """The other side of a call: compiled code, or Python itself. Each request adds to its leaves."""

    def read(self, place: Place) -> Template: ...

    def pass_on(self, need: NeedsStatic, positions: list[int]) -> None:
        """The callee needs the leaves at these positions to be static."""


@dataclass(eq=False)
class Specialisation:
    """The function's parameters are the holes of `arguments`, then those of each capture.

    `outcome` is the template of (result, the new value of each of `changes`), or None if the function
    never returns. A change is to a `Place`, or to a key of the input object with that number.
    """

    function: Function
    arguments: Template
    captures: dict[Place, Template] = field(default_factory=dict)
    outcome: Parts | None = None
    changes: list[Place | tuple[int, Any]] = field(default_factory=list)
    freezes: list[int] = field(default_factory=list)
    qualname: str = ""
    """Of the user's function, if it is one."""
    finished: bool = False
    called_unfinished: bool = False


class Specialiser:
    def __init__(self, new_interpreter: Callable[[Specialiser, Inputs], Interpreter], profile: Profile) -> None:
        self.new_interpreter, self.profile = new_interpreter, profile
        self.known: dict[Template, list[Specialisation]] = defaultdict(list)
        self.in_order: list[Specialisation] = []
        self.compiling: list[Any] = []

    def specialise(
        self,
        name: str,
        arguments: Template,
        caller: Callable[[], Caller],
        run: Callable[[Interpreter, Any], Any],
        identity: Any = None,
    ) -> Specialisation:
        """Compile `run(cx, arguments)`. `caller()` starts a description of the call, up to its captures."""
        if len(self.compiling) > _DEEPEST_NESTING:
            raise CompileError(
                f"calls to `{name}` nest more than {_DEEPEST_NESTING} deep, each with arguments of a new structure",
                hint="recurse on numbers or arrays, or use a loop",
            )
        made = Specialisation(Function(name, Block()), arguments)
        start = len(self.in_order)
        self.in_order.append(made)
        self.known[arguments].append(made)
        self.compiling.append(identity)
        try:
            # A recursive call is first taken never to return, then to return what the last round did.
            for _ in range(_MOST_ROUNDS):
                assumed, made.called_unfinished = (dict(made.captures), made.outcome, list(made.changes)), False
                self._compile(made, caller(), run)
                if not made.called_unfinished or assumed == (made.captures, made.outcome, made.changes):
                    made.finished = True
                    return made
                self._forget(start + 1)
            raise CompileError(
                f"`{name}` returns a new structure at each depth of its recursion", hint="collect the parts in a list"
            )
        except BaseException:
            self._forget(start)
            raise
        finally:
            self.compiling.pop()

    def _forget(self, start: int) -> None:
        for stale in self.in_order[start:]:
            self.known[stale.arguments].remove(stale)
        del self.in_order[start:]

    def _compile(self, made: Specialisation, caller: Caller, run: Callable[[Interpreter, Any], Any]) -> None:
        inputs = Inputs(caller)
        cx = self.new_interpreter(self, inputs)
        arguments = inputs.receive(cx, made.arguments)
        for place in made.captures:
            inputs.read(cx, place)
        body = cx.b.block
        try:
            result = run(cx, arguments)
        except Diverged:
            made.outcome = None
        except NeedsStatic as need:
            caller.pass_on(need, [k for k, param in enumerate(body.params) if param in need.roots])
            raise
        else:
            changes = list(dict.fromkeys([*made.changes, *inputs.changes()]))
            values = (result, *map(inputs.current, changes))
            outcome: Template = CallDescriber(inputs.objects, general=made.called_unfinished).describe(values)
            if made.outcome is not None and changes == made.changes:
                outcome = join(made.outcome, outcome)
            assert isinstance(outcome, Parts)
            body.results = cx.flatten(outcome, values)
            made.outcome, made.changes = outcome, changes
        made.captures = inputs.captures
        made.freezes = [number for number, obj in enumerate(inputs.objects) if obj.frozen]
        made.function.source, made.qualname = (cx.code.source, cx.code.name) if cx.code else (None, "")
        made.function.body = drop_dead(Function("", body)).body


class Inputs:
    """A callee's view of what it is given, and of the places outside it, which are fetched on first use."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.captures: dict[Place, Template] = {}
        self.objects: list[Obj] = []
        self.places = Obj(dict, {}, born=0)
        self._received: dict[Any, Any] = {}
        self._body: Block | None = None

    def receive(self, cx: Interpreter, template: Template, name: str = "") -> Any:
        self._body = self._body or cx.b.block
        params = [Value(type_) for type_ in hole_types(template)]
        self._body.params += params
        first = len(self.objects)
        value = cx.build(template, iter(params), self.objects, name)
        for number, obj in enumerate(self.objects[first:], first):
            obj.born = 0
            self._received |= {(number, key): content for key, content in obj.fields.items()}
        return value

    def read(self, cx: Interpreter, place: Place) -> Any:
        if place not in self.captures:
            template = self.captures[place] = self.caller.read(place)
            self.places.fields[place] = self._received[place] = self.receive(cx, template, place.name)
        return self.places.fields[place]

    def current(self, change: Place | tuple[int, Any]) -> Any:
        return (
            self.places.fields[change]
            if isinstance(change, Place)
            else self.objects[change[0]].fields.get(change[1], UNBOUND)
        )

    def changes(self) -> Iterator[Place | tuple[int, Any]]:
        every: list[Place | tuple[int, Any]] = [*self.captures]
        every += [(number, key) for number, obj in enumerate(self.objects) for key in obj.fields]
        return (at for at in every if self.current(at) is not self._received.get(at, UNBOUND))


class CompiledCaller:
    def __init__(self, cx: Interpreter, describer: CallDescriber) -> None:
        self.cx, self.describer = cx, describer
        self.sent: list[tuple[Template, Any]] = []

    def send(self, value: Any) -> Template:
        self.sent.append((self.describer.describe(value), value))
        return self.sent[-1][0]

    def read(self, place: Place) -> Template:
        return self.send(self.cx.read_place(place))

    def pass_on(self, need: NeedsStatic, positions: list[int]) -> None:
        leaves = self.leaves()
        need.roots = roots_of(leaves[k] for k in positions)

    def leaves(self) -> list[Value]:
        return [ir for template, value in self.sent for ir in self.cx.flatten(template, value)]


def call_specialised(cx: Interpreter, closure: Closure, arguments: dict[str, Any]) -> Any:
    """Emit a call to the specialisation for these arguments, and apply its changes to the caller's objects."""
    specialiser, code = cx.specialiser, closure.code
    # A literal float is passed like any other, so that each new constant does not compile the callee again.
    passed = tuple(cx.dynamic(v) if isinstance(v, float) else v for v in arguments.values())
    call = (code, closure.cells, tuple(arguments), passed)
    general = code in specialiser.compiling

    def caller() -> CompiledCaller:
        side = CompiledCaller(cx, CallDescriber(general=general))
        side.send(call)
        return side

    def run(inner: Interpreter, received: Any) -> Any:
        return inner.run_function(Closure(code, received[1], (), ()), dict(zip(received[2], received[3], strict=True)))

    def fitting(candidates: Sequence[Specialisation]) -> tuple[Specialisation, CompiledCaller] | None:
        for candidate in candidates:
            side = caller()
            if all(side.read(place) == template for place, template in candidate.captures.items()):
                return candidate, side
        return None

    template = caller().sent[0][0]
    found = fitting(specialiser.known[template]) or fitting(
        [specialiser.specialise(_ir_name(code.name), template, caller, run, code)]
    )
    assert found is not None
    return _emit_call(cx, *found)


def _emit_call(cx: Interpreter, callee: Specialisation, side: CompiledCaller) -> Any:
    callee.called_unfinished |= not callee.finished
    types = [] if callee.outcome is None else hole_types(callee.outcome)
    results = cx.b.emit("call", side.leaves(), types, callee=callee.function).results
    if callee.outcome is None:
        raise Diverged
    objects = side.describer.objects
    result, *values = cx.build(callee.outcome, iter(results), list(objects))
    for change, value in zip(callee.changes, values, strict=True):
        if isinstance(change, Place):
            cx.write_place(change, value)
        else:
            cx.heap.write(objects[change[0]], change[1], value)
    for number in callee.freezes:
        objects[number].frozen = True
    return result


def _ir_name(qualified: str) -> str:
    return qualified.replace(".<locals>", "").replace("<lambda>", "lambda")
