"""Applying the user's function to each element, vector or axis of an array."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from adlab.frontend.outside import Place
from adlab.frontend.registry import constants, implements, intrinsic, method
from adlab.library.core import Cx, normal_axis, static


def _stack_results(shape: Any, result_at: Any, first: Any, dtypes: Any) -> Any:
    """An array for each part of the tuples `result_at(index)`. `first` is the one at index 0, already computed."""
    outputs = tuple(np.empty((*shape, *np.shape(part)), dtypes[k]) for k, part in enumerate(first))

    def record(index: Any, parts: Any) -> None:
        for k, part in enumerate(parts):
            outputs[k][index] = part

    record((0,) * len(shape), first)
    for index in np.ndindex(shape):
        if sum(index):
            record(index, result_at(index))
    return outputs


@implements(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = normal_axis(axis, np.ndim(arr))
    vectors = np.moveaxis(arr, axis, -1)
    shape = vectors.shape[:-1]
    if 0 in shape:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")

    def result_at(index: Any) -> Any:
        return (np.asarray(func1d(vectors[index], *args, **kwargs)),)

    first = result_at((0,) * len(shape))
    (result,) = _stack_results(shape, result_at, first, (first[0].dtype,))
    return np.moveaxis(result, tuple(range(len(shape), result.ndim)), tuple(range(axis, axis + first[0].ndim)))


@implements(np.apply_over_axes)
def _apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    a = np.asarray(a)
    for axis in static(axes if np.ndim(axes) else (axes,), "the axes"):
        result = func(a, normal_axis(axis, a.ndim))
        if np.ndim(result) not in (a.ndim, a.ndim - 1):
            raise ValueError("function is not returning an array of the correct shape")
        a = result if np.ndim(result) == a.ndim else np.expand_dims(result, axis)
    return a


@intrinsic
def _core_ranks(cx: Cx, signature: Any, count: int) -> tuple[int, ...]:
    """How many trailing axes of each operand the function takes whole."""
    if signature is None:
        return (0,) * count
    inputs = re.findall(r"\((.*?)\)", cx.static(signature, "a signature").split("->")[0])
    if len(inputs) != count:
        cx.fail(TypeError(f"wrong number of positional arguments: expected {len(inputs)}, got {count}"))
    return tuple(len(re.findall(r"\w+", names)) for names in inputs)


def _call_vectorized(
    function: Any, otypes: Any, excluded: Any, signature: Any, cache: Any, args: Any, kwargs: Any
) -> Any:
    given = {**dict(enumerate(args)), **kwargs}
    names = tuple(name for name in given if excluded is None or name not in excluded)
    if not names:
        return function(*args, **kwargs)
    arrays, ranks = tuple(np.asarray(given[name]) for name in names), _core_ranks(signature, len(names))
    if any(a.ndim < ranks[k] for k, a in enumerate(arrays)):
        raise ValueError("an argument does not have enough dimensions for the signature")
    shape = np.broadcast_shapes(*(a.shape[: a.ndim - ranks[k]] for k, a in enumerate(arrays)))
    spread = tuple(np.broadcast_to(a, (*shape, *a.shape[a.ndim - ranks[k] :])) for k, a in enumerate(arrays))

    def call_at(index: Any, as_python: Any) -> Any:
        items = {name: spread[k][index].item() if as_python else spread[k][index] for k, name in enumerate(names)}
        merged = {**given, **items}
        return function(*(merged[k] for k in range(len(args))), **{name: merged[name] for name in kwargs})

    def result_at(index: Any, as_python: Any = signature is None) -> Any:
        result = call_at(index, as_python)
        return result if isinstance(result, tuple) else (result,)

    if 0 in shape:
        if otypes is None or signature is not None:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        outputs = tuple(np.empty(shape, dtype) for dtype in otypes)
    else:
        origin = (0,) * len(shape)
        first = result_at(origin, otypes is not None and signature is None)
        dtypes = tuple(np.asarray(part).dtype for part in first) if otypes is None else otypes
        if otypes is None and signature is None and not cache:  # NumPy's first call only finds the types.
            first = result_at(origin)
        outputs = _stack_results(shape, result_at, first, dtypes)
    return outputs if len(outputs) > 1 else outputs[0]


@implements(np.vectorize)
def _vectorize(
    pyfunc: Any = None,
    otypes: Any = None,
    doc: Any = None,
    excluded: Any = None,
    cache: Any = False,
    signature: Any = None,
) -> Any:
    if pyfunc is None:
        return lambda function: _vectorize(function, otypes, doc, excluded, cache, signature)
    return lambda *args, **kwargs: _call_vectorized(pyfunc, otypes, excluded, signature, cache, args, kwargs)


constants(np.vectorize)


@method(np.vectorize, "__call__")
@intrinsic
def _call_instance(cx: Cx, self: np.vectorize, /, *args: Any, **kwargs: Any) -> Any:
    function = cx.read_place(Place.of(self, "pyfunc"))  # Read like a global, so that what it holds is never stale.
    otypes = None if self.otypes is None else tuple(map(np.dtype, self.otypes))
    vectorized = cx.call(_vectorize, function, otypes, None, tuple(self.excluded), self.cache, self.signature)
    return cx.call(vectorized, *args, **kwargs)
