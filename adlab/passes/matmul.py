"""Turns each matrix product into inline loops, if it is known to be small, or a call to BLAS."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Op, Role, Value, literal
from adlab.ir.rewrite import Rewriter
from adlab.ir.types import BOOL, F32, Array, Scalar, scalar_type

_MOST_INLINE_TERMS = 256
_FEWEST_BLAS_TERMS = 200  # Below this, BLAS spends longer on its arguments than on the product.
_CHAR, _BLAS_INT = scalar_type("u1"), scalar_type("i4")


def expand_matmuls(function: Function, guarded: bool) -> Function:
    """With `guarded`, a zero adjoint times an infinity or NaN gives zero, which BLAS would not."""
    if not any(op.name == "matmul" for op in function.body.walk()):
        return function
    return _Expander(guarded).run(function)


class _Expander(Rewriter):
    def __init__(self, guarded: bool) -> None:
        super().__init__()
        self.guarded = guarded

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.name != "matmul":
            return self.copy(op)
        c, left, right = self.values(op.args)
        adjoint = op.attrs.get("adjoint", 0)
        extents = [literal(n) for n in (*self.b.shape(c), self.b.dim(left, 1))]
        if None not in extents and math.prod(extents) <= _MOST_INLINE_TERMS:
            _loops(self.b, c, left, right, adjoint)
        else:
            routine = _general_product(c.array.element, adjoint if self.guarded else 0)
            self.b.emit("call", [c, left, right], callee=routine, borrows=True)
        return ()


def _loops(b: Builder, c: Value, left: Value, right: Value, adjoint: int) -> None:
    def read(position: int, index: list[Value]) -> Value:
        with b.acting_as(b.site.role if adjoint in (0, position) else Role.RECOMPUTE):
            return b.load((c, left, right)[position], index)

    def element(at: list[Value], _: list[Value]) -> None:
        def term(k: Value, total: list[Value]) -> list[Value]:
            x, y = read(1, [at[0], k]), read(2, [k, at[1]])
            product = b.op("mul", x, y) if not adjoint else b.op("scale", *((x, y) if adjoint == 1 else (y, x)))
            return [b.op("add", total[0], product)]

        b.accumulate(c, at, b.loop(b.dim(left, 1), term, [Const(c.array.element, 0)], "k")[0])

    b.nest(b.shape(c), element)


@cache
def _general_product(element: Scalar, adjoint: int) -> Function:
    """For any sizes and strides. If `adjoint` marks an operand, BLAS is used only when the other is finite."""
    c, left, right = params = [Value(Array.strided(element, 2), name) for name in "cab"]
    b = Builder(Block(params))
    extents = [*b.shape(c), b.dim(left, 1)]
    tests = [b.op("ge", b.product(extents), _FEWEST_BLAS_TERMS), *(b.op("lt", n, 2**31) for n in extents)]
    if adjoint:
        tests.append(_is_finite(b, params[3 - adjoint]))

    def blas() -> Sequence[Value]:
        x, y = _for_blas(b, left), _for_blas(b, right)

        def through_a_copy() -> Sequence[Value]:
            total = b.alloc(element, extents[:2], zero=True)
            _gemm(b, total, x, y)
            b.nest(extents[:2], lambda at, _: b.accumulate(c, at, b.load(total, at)))
            return ()

        def flip(matrix: Value) -> Value:
            return b.transpose(matrix, (1, 0))

        def by_columns() -> Sequence[Value]:
            return b.branch(_has_rows(b, flip(c)), lambda: _gemm(b, flip(c), flip(y), flip(x)), through_a_copy)

        return b.branch(_has_rows(b, c), lambda: _gemm(b, c, x, y), by_columns)

    def loops() -> Sequence[Value]:
        _loops(b, c, left, right, adjoint)
        return ()

    b.branch(b.all(tests), blas, loops)
    for op in b.block.walk():
        if op.name == "for":
            op.attrs["cold"] = True  # Short or rare, so not worth vectorising.
    return Function("matmul", b.block)


def _is_finite(b: Builder, matrix: Value) -> Value:
    def both(at: list[Value], so_far: list[Value]) -> list[Value]:
        return [b.op("and", so_far[0], b.op("lt", b.op("abs", b.load(matrix, at)), math.inf))]

    return b.nest(b.shape(matrix), both, [Const(BOOL, True)])[0]


def _has_rows(b: Builder, matrix: Value) -> Value:
    """Whether it is row-major, with a leading dimension that BLAS accepts."""
    (rows, columns), (down, across) = b.shape(matrix), b.strides(matrix)
    spaced = b.op("and", b.op("ge", down, columns), b.op("lt", down, 2**31))
    return b.op(
        "and", b.op("or", b.op("eq", columns, 1), b.op("eq", across, 1)), b.op("or", b.op("eq", rows, 1), spaced)
    )


def _for_blas(b: Builder, matrix: Value) -> Value:
    fits = b.op("or", _has_rows(b, matrix), _has_rows(b, b.transpose(matrix, (1, 0))))
    return b.branch(fits, lambda: [matrix], lambda: [b.copy(matrix)])[0]


def _gemm(b: Builder, c: Value, left: Value, right: Value) -> Sequence[Value]:
    """BLAS is column-major, so it sees a row-major c as its transpose, and computes c.T += right.T @ left.T."""

    def leading(matrix: Value) -> Value:
        return b.select(b.op("eq", b.dim(matrix, 0), 1), b.dim(matrix, 1), b.strides(matrix)[0])

    def describe(matrix: Value) -> tuple[Value, Value]:
        has_rows = _has_rows(b, matrix)
        flag = b.select(has_rows, Const(_CHAR, ord("N")), Const(_CHAR, ord("T")))
        return flag, b.cast(b.select(has_rows, leading(matrix), leading(b.transpose(matrix, (1, 0)))), _BLAS_INT)

    (left_flag, left_step), (right_flag, right_step) = describe(left), describe(right)
    sizes = [b.cast(n, _BLAS_INT) for n in (b.dim(c, 1), b.dim(c, 0), b.dim(left, 1))]
    one = Const(c.array.element, 1)
    args = [
        right_flag,
        left_flag,
        *sizes,
        one,
        right,
        right_step,
        left,
        left_step,
        one,
        c,
        b.cast(leading(c), _BLAS_INT),
    ]
    b.emit("lapack", args, routine="sgemm" if c.array.element is F32 else "dgemm")
    return ()
