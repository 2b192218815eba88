"""Writes LLVM's arithmetic on one float or a vector of them, for `vector_math.py`."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from adlab.backend.emitter import Emitter


class Lanes:
    """Arithmetic on `count` floats at once. Operands are LLVM names, or Python numbers for every lane."""

    def __init__(self, out: Emitter, machine: str, count: int) -> None:
        self.out, self.machine, self.count, self.is_double = out, machine, count, machine == "double"
        self.info = np.finfo(np.float64 if self.is_double else np.float32)
        self.fraction_bits, self.bias, self.word = self.info.nmant, self.info.maxexp - 1, f"i{self.info.bits}"
        self.floats, self.words, self.flags = (
            t if count == 1 else f"<{count} x {t}>" for t in (machine, self.word, "i1")
        )
        self.suffix = f"{f'v{count}' if count > 1 else ''}f{self.info.bits}"
        self.rounder = 1.5 * 2.0**self.fraction_bits
        """Adding this rounds to a whole number, and leaves that number in the low bits."""

    def _splat(self, type_: str, text: str) -> str:
        return text if self.count == 1 else f"splat ({type_} {text})"

    def _float(self, x: str | float) -> str:
        return (
            x
            if isinstance(x, str)
            else self._splat(self.machine, f"0x{struct.pack('>d', self.info.dtype.type(x)).hex()}")
        )

    def do(self, instruction: str, x: str | float, y: str | float) -> str:
        return self.out.let(f"{instruction} {self.floats} {self._float(x)}, {self._float(y)}")

    def bits(self, instruction: str, x: str, y: str | int) -> str:
        return self.out.let(
            f"{instruction} {self.words} {x}, {y if isinstance(y, str) else self._splat(self.word, str(y))}"
        )

    def to_bits(self, x: str) -> str:
        return self.out.let(f"bitcast {self.floats} {x} to {self.words}")

    def from_bits(self, x: str) -> str:
        return self.out.let(f"bitcast {self.words} {x} to {self.floats}")

    def pattern(self, x: float) -> int:
        return int(self.info.dtype.type(x).view(f"i{self.info.bits // 8}"))

    def intrinsic(self, name: str, *args: str | float) -> str:
        return self.out.call(self.floats, f"llvm.{name}.{self.suffix}", [(self.floats, self._float(x)) for x in args])

    def fma(self, x: str | float, y: str | float, z: str | float) -> str:
        return self.intrinsic("fma", x, y, z)

    def select(self, test: str, then: str | float, otherwise: str | float) -> str:
        return self.out.let(
            f"select {self.flags} {test}, {self.floats} {self._float(then)}, {self.floats} {self._float(otherwise)}"
        )

    def limit(self, x: str, comparison: str, bound: float) -> str:
        """The bound where x is past it. NaN stays."""
        return self.select(self.do(f"fcmp {comparison}", x, bound), bound, x)

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """By Estrin's scheme, whose short chains of dependent operations keep the processor busy."""
        terms: list[str | float] = list(coefficients)
        while len(terms) > 1:
            pairs = [self.fma(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
            terms, x = [*pairs, *terms[2 * len(pairs) :]], self.do("fmul", x, x)
        return self._float(terms[0])

    def reduce(self, x: str, period: Fraction, pieces: int) -> tuple[str, str]:
        """x = k * period + r. Returns k plus the rounder, and r."""
        shifted = self.fma(x, float(1 / period), self.rounder)
        k = self.do("fsub", shifted, self.rounder)
        for _ in range(pieces):
            piece = float(self.info.dtype.type(float(period)))
            x, period = self.fma(k, -piece, x), period - Fraction(piece)
        return shifted, x

    def negated(self, x: str | float) -> str:
        return self.out.let(f"fneg {self.floats} {self._float(x)}")

    def either(self, a: str, b: str) -> str:
        return self.out.let(f"or {self.flags} {a}, {b}")

    def pieces(self, number: Fraction) -> tuple[float, float]:
        high = float(self.info.dtype.type(float(number)))
        return high, float(number - Fraction(high))

    def sum(self, large: str | float, small: str) -> tuple[str, str]:
        """The rounded sum, and what rounding lost. `large` may also be zero."""
        total = self.do("fadd", large, small)
        return total, self.do("fsub", small, self.do("fsub", total, large))

    def product(self, x: str, y: str | float) -> tuple[str, str]:
        """The rounded product, and what rounding lost."""
        rounded = self.do("fmul", x, y)
        return rounded, self.fma(x, y, self.negated(rounded))

    def except_where(self, is_rare: str, result: str, name: str, *args: str) -> str:
        """The rare lanes get the C library's answer."""
        return self.seldom(is_rare, lambda: self.intrinsic(name, *args), result)

    def seldom(self, is_rare: str, rare: Callable[[], str], result: str) -> str:
        """If any lane is rare, the function works out `rare` for those lanes, and returns at once."""
        out, reduction = self.out, f"llvm.vector.reduce.or.v{self.count}i1"
        any_rare = is_rare if self.count == 1 else out.call("i1", reduction, [(self.flags, is_rare)])
        with out.unless(out.let(f"xor i1 {any_rare}, true")):
            out.do(f"ret {self.floats} {self.select(is_rare, rare(), result)}")
            out.begin(out.fresh("unused"))
        return result

    def two_to(self, shifted: str) -> str:
        return self.from_bits(self.bits("shl", self.bits("add", self.to_bits(shifted), self.bias), self.fraction_bits))
