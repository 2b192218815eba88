"""Writes LLVM's arithmetic on one float or a vector of them, for `vector_math.py`."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from adlab.backend.emitter import Emitter
from adlab.ir.ops import SPECIAL

PURE = "willreturn memory(none)"


def call_library(out: Emitter, name: str, machine: str, args: Sequence[str]) -> str:
    """The C library's function on one element, or else the inner loop of SciPy's ufunc."""
    if name not in SPECIAL:
        # LLVM would turn `fmod` into an instruction that takes its operands not to be NaN.
        traits = f"nobuiltin {PURE}" if name == "fmod" else PURE
        return out.call(machine, name + "f" * (machine == "float"), [(machine, x) for x in args], traits)
    count = len(args) + 1
    numbers, pointers, sizes = (out.stack(8 * count + 8) for _ in range(3))
    out.write(numbers, ["double"] * len(args), list(args))
    out.write(pointers, ["ptr"] * count, [out.offset(numbers, 8 * k) for k in range(count)])
    out.write(sizes, ["i64"] * (count + 1), ["1", *["0"] * count])
    out.module.declarations[f"@special_data.{name} = external constant ptr"] = None
    data = out.let(f"load ptr, ptr @special_data.{name}")
    operands = [("ptr", pointer) for pointer in (pointers, sizes, out.offset(sizes, 8), data)]
    out.call("void", f"special_loop.{name}", operands)
    return out.read(out.offset(numbers, 8 * len(args)), ["double"])[0]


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

    def rational(self, x: str, coefficients: tuple[Sequence[float], Sequence[float]]) -> str:
        return self.do("fdiv", self.polynomial(x, coefficients[0]), self.polynomial(x, coefficients[1]))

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

    def is_abnormal(self, x: str) -> str:
        """Anything but a positive, normal number."""
        is_low = self.do("fcmp ult", x, float(self.info.smallest_normal))
        return self.either(is_low, self.do("fcmp oeq", x, math.inf))

    def in_double(self, form: Callable[[Lanes, str], str], x: str) -> str:
        if self.is_double:
            return form(self, x)
        wide = Lanes(self.out, "double", self.count)
        result = form(wide, self.out.let(f"fpext {self.floats} {x} to {wide.floats}"))
        return self.out.let(f"fptrunc {wide.floats} {result} to {self.floats}")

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
        """The rare lanes get the answer of the C library or SciPy, which never sees the others."""
        if self.count == 1:
            return self.seldom(is_rare, lambda: call_library(self.out, name, self.machine, args), result)
        return self.seldom(is_rare, lambda: self._lane_by_lane(is_rare, name, args), result)

    def _lane_by_lane(self, is_rare: str, name: str, args: Sequence[str]) -> str:
        """A loop over the set bits of the mask. The other lanes of its result mean nothing."""
        out, mask = self.out, f"i{self.count}"
        first, before = out.let(f"bitcast {self.flags} {is_rare} to {mask}"), out.label
        loop, done, rest, filled = out.fresh("lane"), out.fresh("done"), out.fresh(), out.fresh()
        out.do(f"br label %{loop}")
        out.begin(loop)
        waiting = out.let(f"phi {mask} [{first}, %{before}], [{rest}, %{loop}]")
        answers = out.let(f"phi {self.floats} [{args[0]}, %{before}], [{filled}, %{loop}]")
        lane = out.call(mask, f"llvm.cttz.{mask}", [(mask, waiting), ("i1", "true")])
        operands = [out.let(f"extractelement {self.floats} {x}, {mask} {lane}") for x in args]
        answer = call_library(out, name, self.machine, operands)
        out.do(f"{filled} = insertelement {self.floats} {answers}, {self.machine} {answer}, {mask} {lane}")
        out.do(f"{rest} = and {mask} {waiting}, {out.let(f'sub {mask} {waiting}, 1')}")
        out.do(f"br i1 {out.let(f'icmp eq {mask} {rest}, 0')}, label %{done}, label %{loop}")
        out.begin(done)
        return filled

    def where(self, test: str, then: Callable[[], str], otherwise: str, hint: str = "") -> str:
        """Like `select`, but `then` is worked out only if some lane needs it."""
        out, reduction = self.out, f"llvm.vector.reduce.or.v{self.count}i1"
        is_needed = test if self.count == 1 else out.call("i1", reduction, [(self.flags, test)])
        before, side, after = out.label, out.fresh("side"), out.fresh("after")
        out.do(f"br i1 {is_needed}, label %{side}, label %{after}{hint}")
        out.begin(side)
        mixed, last = self.select(test, then(), otherwise), out.label
        out.do(f"br label %{after}")
        out.begin(after)
        return out.let(f"phi {self.floats} [{otherwise}, %{before}], [{mixed}, %{last}]")

    def seldom(self, is_rare: str, rare: Callable[[], str], result: str) -> str:
        """A `where` that is kept off the usual path, which then saves no registers for it."""
        weights = self.out.module.node('!"branch_weights", i32 1, i32 2000')
        return self.where(is_rare, rare, result, f", !prof {weights}")

    def two_to(self, shifted: str) -> str:
        return self.from_bits(self.bits("shl", self.bits("add", self.to_bits(shifted), self.bias), self.fraction_bits))
