"""Exceptions as control flow.

Nearly every line can raise, and nearly none ever does. So a line is first compiled with plain checks, which end the
run. If one fails in a program that catches errors or has state to write back, the `Profile` notes the line and the
class, and the program is compiled again. That line's checks are then *throws*: each takes a snapshot of what has
been assigned, and jumps to the nearest `catch`. Every function has one, and returns the exception to its caller.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, NoReturn

from adlab.frontend.control_flow import Machine, that_matter
from adlab.ir.builder import Operand, as_index, as_indices
from adlab.ir.core import Block, Value, literal
from adlab.ir.errors import CompileError, is_catchable, out_of_range
from adlab.ir.source import Span
from adlab.ir.types import Type
from adlab.passes.throws import lower_throws, throws_in
from adlab.support.limits import CountingBuilder
from adlab.values.abstract import Deferred, Either, Obj, assemble, number, parts_of, python_type
from adlab.values.exceptions import Diverged
from adlab.values.heap import Location, Mark, read
from adlab.values.templates import Describer, Template, hole_types, join, loosen


class Raised(NamedTuple):
    """An exception on its way to a handler."""

    exception: Any
    at: Span | None


@dataclass(frozen=True)
class _Catch:
    mark: Mark
    depth: int | None
    """For one with an `except` clause: how many branches and loops lie around it."""


@lru_cache(maxsize=4096)
def _makers(*key: Hashable) -> list[Callable[..., BaseException]]:
    return []


class Unwinder(Machine):
    def __init__(self) -> None:
        super().__init__(_ThrowingBuilder(self))
        self.may_throw = True
        """False inside a primitive, whose results cannot carry an exception."""
        self._catches: list[_Catch] = []
        self._generator: tuple[int, bool] | None = None
        """While a generator's own code runs: the number of catches around it, and whether it is the library's."""

    @contextmanager
    def in_generator(self, is_library: bool) -> Iterator[Callable[[Callable[[Any], Value]], Callable[[Any], Value]]]:
        """Gives a decorator for the consumer's code, which runs at each `yield` but is not part of the generator."""
        outer, own = self._generator, (len(self._catches), is_library)

        def suspended(consume: Callable[[Any], Value], item: Any) -> Value:
            self._generator = outer
            try:
                return consume(item)
            finally:
                self._generator = own

        self._generator = own
        try:
            yield lambda consume: partial(suspended, consume)
        finally:
            self._generator = outer

    def raised_before(self) -> Collection[type]:
        """The classes of the exceptions that runs have met at the line being compiled."""
        raise NotImplementedError

    def in_context(self, exception: Any) -> Any:
        raise NotImplementedError

    def is_thrown(self, cls: type, is_certain: bool = False) -> bool:
        """What is certain to raise inside a `try` need not wait for a run to show it."""
        if not (self.may_throw and is_catchable(cls)):
            return False
        return cls in self.raised_before() or (is_certain and any(c.depth == self.depth for c in self._catches))

    def fail(self, error: BaseException) -> NoReturn:
        if self.is_thrown(type(error), is_certain=True):
            self.throw(Raised(self.deferred(lambda: copy.copy(error), error, ()), self.b.site.span))
        super().fail(error)

    def refuse_if_reached(self, problem: str, hint: str) -> NoReturn:
        """Unlike raising the error, this spares a run that never gets here, and leaves nothing to Python."""
        self.fail(CompileError(problem, at=self.b.site.span, hint=hint))

    def deferred(self, make: Callable[..., BaseException], sample: BaseException, args: Sequence[Value]) -> Any:
        """`make(*args)`. Each visit to a line brings a new `make`, but templates that hold it must settle."""
        first = _makers(make.__code__, id(type(sample)), repr(sample))
        first += [] if first else [make]
        return self.in_context(Deferred(type(sample), first[0], tuple(map(number, args))))

    def throw(self, raised: Raised) -> NoReturn:
        if self._generator is not None and self._generator[0] == len(self._catches):
            raised = Raised(self.each_class(raised.exception, self._leaving_generator), raised.at)
        mark = self._catches[-1].mark
        written = self.heap.written_since(mark)
        raised, *values = _Snapshot(mark.time).of((raised, *written.values()))
        self.b.emit("throw", [], blocks=[Block()], raised=raised, written=dict(zip(written, values, strict=True)))
        raise Diverged

    def _leaving_generator(self, exception: Any, cls: type) -> Any:
        if not issubclass(cls, StopIteration):
            return exception
        if self._generator is not None and self._generator[1]:
            problem = "a function that is applied to each item raises `StopIteration`"
            self.refuse_if_reached(problem, "use a loop with `break`")
        return Deferred(RuntimeError, RuntimeError, ("generator raised StopIteration",))

    def rethrow(self, raised: Any) -> None:
        """Throw, unless `raised` is None."""
        self.if_raised(raised, self.throw, lambda: None)

    def if_raised(self, raised: Any, then: Callable[[Raised], Any], otherwise: Callable[[], Any]) -> Any:
        if isinstance(raised, Either):
            return self.split(raised, lambda variant: self.if_raised(variant, then, otherwise))
        return otherwise() if raised is None else then(raised)

    def each_class(self, exception: Any, use: Callable[[Any, type], Any]) -> Any:
        if isinstance(exception, Either):
            return self.split(exception, lambda variant: self.each_class(variant, use))
        return use(exception, python_type(exception))

    def catch(
        self,
        body: Callable[[], Any],
        on_error: Callable[[Raised], Any],
        on_result: Callable[[Any], Any] = lambda result: result,
        has_except: bool = False,
    ) -> Any:
        """`on_result(body())`, or `on_error` with everything as it was when the body threw."""
        mark, block, result, diverged = self.heap.mark(), Block(), None, False
        self._catches.append(_Catch(mark, self.depth if has_except else None))
        try:
            with self.b.inside(block):
                result = body()
        except Diverged:
            diverged = True
        finally:
            self._catches.pop()
        throws = throws_in(block)
        if not throws:
            self.b.block.ops += block.ops
            if diverged:
                raise Diverged
            return on_result(result)
        written = self.heap.undo(mark)
        if throws == block.ops[-1:]:  # It is known when compiling, so what is static stays so.
            self.b.block.ops += block.ops[:-1]
            self.heap.redo(throws[0].attrs["written"])
            return on_error(throws[0].attrs["raised"])
        failure = self._exit(mark, [(op.blocks[0], op.attrs["raised"], op.attrs["written"]) for op in throws])
        success = None if diverged else self._exit(mark, [(block, result, written)])
        count = len(block.results)
        lower_throws(block, failure.types)
        self.b.block.ops += block.ops
        raised, payload = block.results[count], block.results[count + 1 :]

        def handle() -> Any:
            return on_error(self._enter(failure, payload))

        if success is None:
            return handle()
        return self.branch(raised, handle, lambda: on_result(self._enter(success, block.results[:count])))

    def _exit(self, mark: Mark, ways: Sequence[tuple[Block, Any, dict[Location, Any]]]) -> _Exit:
        """Makes each block yield its value, and the state that goes with it, in one form."""
        locations = that_matter([at for *_, written in ways for at in written])
        states = [[value, *(written.get(at, read(at)) for at in locations)] for _, value, written in ways]
        templates = list(map(loosen, Describer(mark.time).describe_all(states[0])))
        for state in states[1:]:
            templates = list(map(join, templates, map(loosen, Describer(mark.time).describe_all(state))))
        for (block, *_), state in zip(ways, states, strict=True):
            self._yield(block, templates, state)
        return _Exit(locations, templates)

    def _enter(self, way: _Exit, values: Sequence[Value]) -> Any:
        holes = iter(values)
        value = self.build(way.templates[0], holes)
        self._assign(way.locations, way.templates[1:], holes)
        return value


@dataclass(frozen=True)
class _Exit:
    locations: list[Location]
    templates: list[Template]

    @property
    def types(self) -> list[Type]:
        return [type_ for template in self.templates for type_ in hole_types(template)]


class _Snapshot:
    """Copies the objects that were made inside a `catch`, which the code after a throw may go on to change."""

    def __init__(self, since: int) -> None:
        self._since = since
        self._copies: dict[Obj, Obj] = {}

    def of(self, value: Any) -> Any:
        if isinstance(value, Either):
            return Either(value.tag, self.of(value.variants))
        if not isinstance(value, Obj):
            return value if (parts := parts_of(value)) is None else assemble(type(value), list(map(self.of, parts)))
        if value.born >= self._since and value not in self._copies:
            twin = self._copies[value] = Obj(value.cls, {}, value.born)
            twin.frozen, twin.fields = value.frozen, {key: self.of(part) for key, part in value.fields.items()}
        return self._copies.get(value, value)


class _ThrowingBuilder(CountingBuilder):
    """Library code emits its checks here, at any depth of regions, without knowing whether they throw."""

    def __init__(self, machine: Unwinder) -> None:
        super().__init__()
        self._machine = machine

    def check(self, ok: Value, error: Callable[..., BaseException], *args: Operand) -> None:
        machine = self._machine
        if literal(ok) is True or not (machine.may_throw and machine.raised_before()):
            return super().check(ok, error, *args)
        sample = error(*range(1, len(args) + 1))
        if not machine.is_thrown(type(sample)):
            return super().check(ok, error, *args)
        with suppress(Diverged), self.inside(Block()) as failing:
            machine.throw(Raised(machine.deferred(error, sample, as_indices(args)), self.site.span))
        self.emit("if", [ok], [], [Block(), failing])

    def index(self, position: Operand, extent: Value, axis: int | None = None) -> Value:
        if not self._machine.is_thrown(IndexError):
            return super().index(position, extent, axis)
        position = as_index(position)
        fits = self.op("and", self.op("ge", position, self.op("neg", extent)), self.op("lt", position, extent))
        self.check(fits, lambda k, size: out_of_range(k, size, axis), position, extent)
        return super().index(position, extent, axis)
