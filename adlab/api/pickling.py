"""Pickling of compiled functions. The Python function travels, with its source, and compiles where it arrives."""

from __future__ import annotations

import copyreg
import functools
import io
import linecache
import marshal
import pickle
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from adlab.api.compiled import CompiledFunction, Gradient, Jit, grad, jit, value_and_grad
from adlab.api.shortcut import no_shortcut
from adlab.api.transforms import Derived
from adlab.api.travelling import send_sources

Recipe = tuple[Callable[..., Any], tuple[Any, ...]]


def _recipe(compiled: CompiledFunction) -> Recipe:
    if isinstance(compiled, Derived):
        return compiled.recipe
    if isinstance(compiled, Gradient):
        argnums = compiled._argnums[0] if compiled._is_single else compiled._argnums
        return value_and_grad if compiled._with_value else grad, (compiled._function, argnums, compiled._has_aux)
    return jit, (compiled._function,)


def _cook(blank: CompiledFunction, recipe: Recipe) -> None:
    """In two steps, because a recursive function refers to its own compiled form."""
    vars(blank).update(vars(recipe[0](*recipe[1])))
    blank.last_compile, blank._shortcut = None, no_shortcut


def _reduce(compiled: CompiledFunction) -> tuple[Any, ...]:
    filenames: set[str] = set()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, CompiledFunction):
                return object.__new__, (type(obj),), _recipe(obj), None, None, _cook
            if isinstance(obj, types.CodeType):
                filenames.add(obj.co_filename)
                # cloudpickle would drop the file name. Version 2 gives the same bytes each time.
                return marshal.loads, (marshal.dumps(obj, 2),)
            return super().reducer_override(obj)

    stream = io.BytesIO()
    Pickler(stream).dump(compiled)
    return _restore, (stream.getvalue(), {name: linecache.getlines(name) for name in sorted(filenames)})


def _restore(payload: bytes, sources: dict[str, list[str]]) -> CompiledFunction:
    for name, lines in sources.items():
        if lines and not linecache.getlines(name):
            linecache.cache[name] = (sum(map(len, lines)), None, lines, name)  # With no time, it is never dropped.
    return _load(payload)


@functools.lru_cache(maxsize=32)
def _load(payload: bytes) -> CompiledFunction:
    """A worker is sent the same function with every task, and should compile it once."""
    return pickle.loads(payload)  # type: ignore[no-any-return]


for _kind in (Jit, Gradient, Derived):
    copyreg.pickle(_kind, _reduce)
send_sources()
