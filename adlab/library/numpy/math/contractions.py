"""Sums of products over labelled axes: `einsum`, and the functions that are special cases of it."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from adlab.ir.errors import CompileError
from adlab.library.core import Cx, normal_axes, static, strided_view, strides_of
from adlab.library.numpy.math.products import delivered, in_common_type, is_dense, stacked_product
from adlab.values.registry import implements, intrinsic, method

Labels = tuple[int, ...]
"""One for each axis. The axes that an ellipsis stands for count back from -1."""
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _with_axes(a: Any, own: Any, wanted: Any) -> Any:
    """A view whose axes are `wanted`, with length 1 where `a` lacks one."""
    if own == wanted:
        return a
    ordered = np.transpose(a, tuple(own.index(label) for label in wanted if label in own))
    return np.asarray(ordered)[(*(slice(None) if label in own else None for label in wanted), ...)]


def _summed_to(a: Any, own: Any, needed: Any) -> Any:
    """The array and its labels, once the axes that are not `needed` are summed over."""
    axes = tuple(axis for axis, label in enumerate(own) if label not in needed)
    return np.sum(a, axes, a.dtype) if axes else a, tuple(label for label in own if label in needed)


def _as_matrices(a: Any, batch_rank: Any, row_rank: Any) -> Any:
    """After the batch, `row_rank` axes merge into rows and the others into columns."""
    if row_rank == 1 and a.ndim == batch_rank + 2:
        return a
    split = batch_rank + row_rank
    shape = (*a.shape[:batch_rank], math.prod(a.shape[batch_rank:split]), math.prod(a.shape[split:]))
    return (a if is_dense(a) else a.copy()).reshape(shape)


def _contract(a: Any, first: Any, b: Any, second: Any, needed: Any, broadcasts: Any = True) -> Any:
    """The product of two arrays, summed over the labels that are not `needed`, and its labels."""
    (a, first), (b, second) = _summed_to(a, first, needed + second), _summed_to(b, second, needed + first)
    batch = tuple(label for label in first if label in second and label in needed)
    inner = tuple(label for label in first if label not in needed)
    rows = tuple(label for label in first if label not in second)
    columns = tuple(label for label in second if label not in first)
    if not (inner and rows and columns):
        every = first + columns if len(first) >= len(second) else second + rows
        return _summed_to(_with_axes(a, first, every) * _with_axes(b, second, every), every, needed)
    a, b = _with_axes(a, first, batch + rows + inner), _with_axes(b, second, batch + inner + columns)
    before, after = a.shape[: -len(inner)], b.shape[-len(columns) :]
    if broadcasts:
        shared = np.broadcast_shapes(a.shape[-len(inner) :], b.shape[len(batch) : -len(columns)])
        a, b = np.broadcast_to(a, before + shared), np.broadcast_to(b, b.shape[: len(batch)] + shared + after)
    product = stacked_product(_as_matrices(a, len(batch), len(rows)), _as_matrices(b, len(batch), len(inner)))
    return product.reshape(product.shape[:-2] + before[len(batch) :] + after), batch + rows + columns


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = in_common_type((a, b))
    axes = static(axes, "`axes`")
    left, right = axes if isinstance(axes, tuple) else (tuple(range(-axes, 0)), tuple(range(axes)))
    left, right = normal_axes(left, a.ndim), normal_axes(right, b.ndim)
    if tuple(a.shape[axis] for axis in left) != tuple(b.shape[axis] for axis in right):
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned")
    first = tuple(range(a.ndim))
    second = tuple(left[right.index(axis)] if axis in right else a.ndim + axis for axis in tuple(range(b.ndim)))
    free = tuple(label for label in first + second if label not in left)
    product, labels = _contract(a, first, b, second, free, False)
    return np.asarray(_with_axes(product, labels, free))


@implements(np.dot)
@method(np.ndarray, "dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = in_common_type((a, b))
    has_number = a.ndim == 0 or b.ndim == 0
    if has_number and out is not None:  # Whether NumPy checks `out` then depends on the dtype and the rank.
        raise CompileError("adlab does not support `out` in `dot` with a number", hint="use `np.multiply`")
    if has_number:
        return a * b
    if out is not None and not (out.dtype == a.dtype and out.flags.c_contiguous):
        raise ValueError("output array is not acceptable (must have the right datatype, and be a C-Array)")
    result = delivered(a @ b if a.ndim == 1 or b.ndim <= 2 else _tensordot(a, b, (-1, -2)), out)
    return result if out is None or out.ndim else result[()]


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    b = np.asarray(b)
    return _dot(a, b.mT if b.ndim > 1 and np.ndim(a) > 0 else b)


def _read_term(term: str) -> list[Any]:
    if any(letter not in _LETTERS for letter in term.replace("...", "", 1)):
        raise ValueError(f"invalid subscripts '{term}' in einstein sum, subscripts must be letters")
    return [... if letter == "." else _LETTERS.index(letter) for letter in term.replace("...", ".")]


def _expand(term: Sequence[Any], spare: int) -> Labels:
    return tuple(label for item in term for label in (range(-spare, 0) if item is ... else [int(item)]))


def _label(terms: Sequence[Sequence[Any]], output: Sequence[Any] | None, ranks: Sequence[int]) -> tuple[Any, Labels]:
    if len(terms) != len(ranks):
        raise ValueError(f"einstein sum has subscripts for {len(terms)} operands, but {len(ranks)} were given")
    if any(item is not ... and not 0 <= item < len(_LETTERS) for term in (*terms, output or ()) for item in term):
        raise ValueError(f"subscript is not within the valid range [0, {len(_LETTERS)})")
    inputs = tuple(_expand(term, rank - len(term) + 1) for term, rank in zip(terms, ranks, strict=True))
    if list(map(len, inputs)) != list(ranks):
        raise ValueError("the subscripts of an einstein sum do not match the dimensions of an operand")
    used = [label for labels in inputs for label in labels]
    broadcast = {label for label in used if label < 0}
    if output is None:
        return inputs, tuple(sorted(broadcast | {label for label in used if used.count(label) == 1}))
    result = _expand(output, len(broadcast))
    if len(set(result)) < len(result) or not broadcast <= set(result) <= set(used):
        raise ValueError("the output subscripts of an einstein sum must be distinct, and come from the inputs")
    return inputs, result


@intrinsic
def _parse(cx: Cx, subscripts: Any, output: Any, ranks: tuple[int, ...]) -> tuple[Any, Labels]:
    """The labels of each operand and of the result, from a string or from sublists."""
    try:
        if isinstance(subscripts, str):
            left, arrow, right = subscripts.replace(" ", "").partition("->")
            subscripts, output = list(map(_read_term, left.split(","))), _read_term(right) if arrow else None
        return _label(subscripts, output, ranks)
    except ValueError as error:
        cx.fail(error)


@intrinsic
def _best_pair(cx: Cx, labels: tuple[Labels, ...], output: Labels) -> tuple[int, int, Labels]:
    """Which two to contract next, and the labels needed afterwards. Sizes are unknown, so rank stands for cost."""

    def needed(pair: tuple[int, int]) -> Labels:
        return output + tuple(label for k, own in enumerate(labels) if k not in pair for label in own)

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        first, second = (set(labels[k]) for k in pair)
        return len((first | second) & set(needed(pair))) - max(len(first), len(second)), len(first | second)

    best = min(itertools.combinations(range(len(labels)), 2), key=cost)
    return *best, needed(best)


def _diagonals(a: Any, own: Any) -> Any:
    """A view with one axis for each label, and those labels."""
    distinct = tuple(label for axis, label in enumerate(own) if own.index(label) == axis)
    if distinct == own:
        return a, own
    if a.shape != tuple(a.shape[own.index(label)] for label in own):
        raise ValueError(f"the axes that share a subscript differ in length, in an operand of shape {a.shape}")
    steps = strides_of(a)
    strides = tuple(sum(steps[axis] for axis, other in enumerate(own) if other == label) for label in distinct)
    return strided_view(a, 0, tuple(a.shape[own.index(label)] for label in distinct), strides), distinct


def _contract_all(terms: Any, output: Any) -> Any:
    if len(terms) == 1:
        total, remaining = _summed_to(terms[0][0], terms[0][1], output)
        return _with_axes(total, remaining, output)
    i, j, needed = _best_pair(tuple(labels for _, labels in terms), output)
    product = _contract(terms[i][0], terms[i][1], terms[j][0], terms[j][1], needed)
    return _contract_all((product, *terms[:i], *terms[i + 1 : j], *terms[j + 1 :]), output)


@implements(np.einsum)
def _einsum(
    *operands: Any, out: Any = None, dtype: Any = None, order: Any = "K", casting: Any = "safe", optimize: Any = False
) -> Any:
    if isinstance(operands[0], str):
        subscripts, output, given = static(operands[0], "the subscripts"), None, operands[1:]
    else:
        subscripts, given = static(operands[1::2], "the subscripts"), operands[:-1:2]
        output = static(operands[-1], "the subscripts") if len(operands) % 2 else None
    if not given:
        raise ValueError("must specify the einstein sum subscripts string and at least one operand")
    arrays = in_common_type(given, dtype)
    if not all(np.can_cast(np.asarray(operand).dtype, arrays[0].dtype, casting) for operand in given):
        raise TypeError(f"an operand of einsum cannot be cast to {arrays[0].dtype} according to the rule {casting!r}")
    inputs, labels = _parse(subscripts, output, tuple(array.ndim for array in arrays))
    if len(given) == 1 and out is None and labels and all(label in labels for label in inputs[0]):
        # With nothing to sum, NumPy gives a view whatever `order` and `dtype` ask for.
        return _contract_all((_diagonals(np.asarray(given[0]), inputs[0]),), labels)
    result = _contract_all(tuple(_diagonals(a, own) for a, own in zip(arrays, inputs, strict=True)), labels)
    if not labels:
        return delivered(np.asarray(result)[()], out)
    return delivered(result if order == "K" else np.asarray(result, order=order), out)
