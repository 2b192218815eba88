"""Compiled functions: `jit`, `grad` and `value_and_grad`."""

from __future__ import annotations

import functools
import gc
import inspect
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, overload

from adlab.api.gradients import GradientLayout, require_differentiable
from adlab.api.running import HostLog, Outcome, run
from adlab.api.shortcut import Shortcut, make_shortcut, no_shortcut
from adlab.api.tracebacks import users_frames
from adlab.backend.native import NativeProgram
from adlab.frontend import registry
from adlab.frontend.host import NewType, Profile
from adlab.frontend.outside import Place
from adlab.ir.errors import CompileError
from adlab.library.core import Cx
from adlab.pipeline.program import Program
from adlab.pipeline.typing_stage import Arguments, Call, Returns, type_call

Argnums = int | tuple[int, ...]
_MOST_PROGRAMS = 64
_COMPILER_FRAMES = 5000
_compiler_lock = threading.RLock()  # Neither the passes' caches nor LLVM's JIT are made for two threads.


@contextmanager
def _compiling() -> Iterator[None]:
    """The compiler recurses deeply, and makes many small objects but frees few, so collecting only costs time."""
    with _compiler_lock:
        collecting, limit = gc.isenabled(), sys.getrecursionlimit()
        gc.disable()
        sys.setrecursionlimit(max(limit, _COMPILER_FRAMES))
        try:
            yield
        except RecursionError:
            raise CompileError("this code nests too deeply to compile", hint="split it into functions") from None
        finally:
            sys.setrecursionlimit(limit)
            if collecting:
                gc.enable()


@dataclass(frozen=True)
class CompileReport:
    """The user's functions that a call typed and differentiated, those that it reused, and the time it took."""

    compiled: tuple[str, ...]
    reused: tuple[str, ...]
    seconds: float


@dataclass(eq=False)
class Version:
    """The program for one structure of arguments and globals."""

    program: Program
    layout: GradientLayout
    reuse: CompileReport
    used: NativeProgram | None = None
    shortcut: Shortcut | None = None


@dataclass
class Evaluation:
    """All that one call gave, and what gave it."""

    program: Program
    arguments: Arguments
    outcome: Outcome
    gradients: list[Any]


class CompiledFunction:
    """Compiles at the first call, and again when the arguments' types or the code change."""

    def __init__(self, function: Callable[..., Any], returns: Returns, argnums: tuple[int, ...] = ()) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not `{type(function).__name__}`")
        functools.update_wrapper(self, function, updated=())
        self.last_compile: CompileReport | None = None
        self._function, self._returns, self._argnums = function, returns, argnums
        self._versions: list[Version] = []
        self._profile: Profile = {}
        self._shortcut: Shortcut = no_shortcut

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return ((not kwargs and self._shortcut(args)) or self._in_general(args, kwargs))[0]

    def __repr__(self) -> str:
        return f"<adlab {type(self).__name__.lower()} {getattr(self, '__qualname__', self._function)}>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        if kwargs and self._argnums and max(self._argnums) >= len(args):
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if not all(-len(args) <= position < len(args) for position in self._argnums):
            raise TypeError(f"argnums={self._argnums} needs more arguments than the {len(args)} that were given")
        return Call(
            self._function, args, kwargs, tuple(dict.fromkeys(position % len(args) for position in self._argnums))
        )

    def _prepare(self, call: Call) -> tuple[Version, Arguments]:
        for version in self._versions:
            if (arguments := version.program.call.match(call)) is not None:
                self.last_compile = version.reuse
                return version, arguments
        with _compiling():
            version = self._compile(call)
        self._versions = [version, *self._versions[: _MOST_PROGRAMS - 1]]
        arguments = version.program.call.match(call)
        assert arguments is not None
        return version, arguments

    def _compile(self, call: Call) -> Version:
        start = time.perf_counter()
        for position, template in zip(call.wrt, Arguments(call, ()).template.parts, strict=False):
            require_differentiable(template, call.args[position], position)
        typed = type_call(call, self._returns, self._profile)
        layout = GradientLayout(Arguments(call, typed.pins).template.parts[: len(call.wrt)])
        program = Program(typed, None if self._returns is Returns.ANYTHING else layout.positions)
        names = tuple(dict.fromkeys(made.qualname for made in typed.functions if made.qualname))
        self.last_compile = CompileReport(names, (), time.perf_counter() - start)
        return Version(program, layout, CompileReport((), names, 0.0))

    def _in_general(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
        __tracebackhide__ = True
        try:
            evaluation = self._evaluate(args, kwargs)
        except Exception as error:
            raise error.with_traceback(users_frames(error))  # noqa: B904
        return evaluation.outcome.result, evaluation.gradients

    def _evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Evaluation:
        call, log = self._call(args, kwargs), HostLog()
        self._shortcut = no_shortcut  # While there is one, `last_compile` is that of its version.
        while True:
            version, arguments = self._prepare(call)
            try:
                outcome = run(version.program, arguments, log)
                break
            except NewType:
                self._versions = [other for other in self._versions if other is not version]
                log.rewind()
        self._note_use(version, call)
        by_position = dict(zip(call.wrt, version.layout.build(outcome.adjoints), strict=True))
        return Evaluation(version.program, arguments, outcome, [by_position[k % len(call.args)] for k in self._argnums])

    def _note_use(self, version: Version, call: Call) -> None:
        """A shortcut takes a few milliseconds to make, so a program gets one only once it is used again."""
        native = version.program.native
        if version.used is native and version.shortcut is None:
            with _compiler_lock:
                version.shortcut = make_shortcut(version.program, version.layout, call, self._argnums)
        elif version.used is not native:
            version.used, version.shortcut = native, None
        self._shortcut = version.shortcut or no_shortcut


class Jit(CompiledFunction):
    """The compiled primal."""


class Gradient(CompiledFunction):
    def __init__(self, function: Callable[..., Any], argnums: Argnums, has_aux: bool, with_value: bool) -> None:
        self._is_single = not isinstance(argnums, tuple | list)
        positions = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
        if not all(isinstance(position, int) for position in positions):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
        super().__init__(function, Returns.SCALAR_AND_AUX if has_aux else Returns.SCALAR, positions)
        self._has_aux, self._with_value = has_aux, with_value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        (value, aux), gradients = (not kwargs and self._shortcut(args)) or self._in_general(args, kwargs)
        gradient = gradients[0] if self._is_single else tuple(gradients)
        if self._with_value:
            return ((value, aux) if self._has_aux else value), gradient
        return (gradient, aux) if self._has_aux else gradient


registry.constants(CompiledFunction)


@registry.method(Jit, "__call__")
@registry.storing_intrinsic
def _call_jitted(cx: Cx, jitted: Jit, /, *args: Any, **kwargs: Any) -> Any:
    """Inside compiled code it is just the plain function."""
    return cx.call(cx.read_place(Place.of(jitted, "_function")), *args, **kwargs)


def jit(function: Callable[..., Any]) -> Jit:
    """`function`, compiled to native code."""
    return Jit(function, Returns.ANYTHING)


@overload
def grad(function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Gradient: ...
@overload
def grad(*, argnums: Argnums = 0, has_aux: bool = False) -> Callable[[Callable[..., Any]], Gradient]: ...
def grad(function: Callable[..., Any] | None = None, argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """The gradient of a function that returns a real number, compiled to native code.

    It is taken by the argument at `argnums`, and has that argument's structure; a tuple of positions
    gives a tuple of gradients. With `has_aux`, the function returns `(value, aux)` and the result is
    `(gradient, aux)`. It works as a decorator too, with or without options.
    """
    make = functools.partial(Gradient, argnums=argnums, has_aux=has_aux, with_value=False)
    return make if function is None else make(function)


@overload
def value_and_grad(function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Gradient: ...
@overload
def value_and_grad(*, argnums: Argnums = 0, has_aux: bool = False) -> Callable[[Callable[..., Any]], Gradient]: ...
def value_and_grad(function: Callable[..., Any] | None = None, argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """As `grad`, but the result is `(value, gradient)`, or `((value, aux), gradient)`."""
    make = functools.partial(Gradient, argnums=argnums, has_aux=has_aux, with_value=True)
    return make if function is None else make(function)
