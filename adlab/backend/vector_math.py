"""`exp`, `log`, `log1p`, `tanh`, `sin` and `cos` for whole-array code, in forms that vectorise.

Each is written once, without branches, and compiled for one lane and for several. All forms do the
same arithmetic, so a value recomputed by a scalar loop equals the one that a vector loop made.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from adlab.backend.emitter import Emitter, Module
from adlab.backend.jit import MachineCode, compile_module, host_features

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")
_PURE = "willreturn memory(none)"


class _Lanes:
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

    def two_to(self, shifted: str) -> str:
        return self.from_bits(self.bits("shl", self.bits("add", self.to_bits(shifted), self.bias), self.fraction_bits))


def _near_exp(v: _Lanes, x: str) -> tuple[str, str]:
    """exp(x) = 2**k * (1 + rest). Returns k plus the rounder, and the rest."""
    shifted, r = v.reduce(x, _LN2, 2)
    series = v.polynomial(r, [1 / math.factorial(n) for n in range(2, 14 if v.is_double else 8)])
    return shifted, v.fma(v.do("fmul", r, r), series, r)


def _exp(v: _Lanes, x: str) -> str:
    reach = 760.0 if v.is_double else 110.0
    shifted, rest = _near_exp(v, v.limit(v.limit(x, "ogt", reach), "olt", -reach))
    # 2**k goes on in two halves, since it may overflow or be subnormal where the result is not.
    k = v.do("fsub", shifted, v.rounder)
    half = v.fma(k, 0.5, v.rounder)
    first, second = v.two_to(half), v.two_to(v.do("fsub", shifted, v.do("fsub", half, v.rounder)))
    return v.do("fmul", v.fma(rest, first, first), second)


def _tanh(v: _Lanes, x: str) -> str:
    size = v.limit(v.intrinsic("fabs", x), "ogt", 20.0)
    shifted, rest = _near_exp(v, v.do("fadd", size, size))
    power = v.two_to(shifted)
    grown = v.fma(power, rest, v.do("fsub", power, 1.0))
    return v.intrinsic("copysign", v.do("fdiv", grown, v.do("fadd", grown, 2.0)), x)


def _log(v: _Lanes, x: str) -> str:
    is_tiny = v.do("fcmp olt", x, float(v.info.smallest_normal))
    normal = v.select(is_tiny, v.do("fmul", x, 2.0**60), x)
    # x = 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    lowest, whole = v.pattern(math.sqrt(0.5)), 2.0**v.fraction_bits
    moved = v.bits("add", v.to_bits(normal), v.pattern(1.0) - lowest)
    exponent = v.from_bits(v.bits("or", v.bits("lshr", moved, v.fraction_bits), v.pattern(whole)))
    k = v.do("fsub", exponent, v.select(is_tiny, whole + v.bias + 60, whole + v.bias))
    f = v.do("fsub", v.from_bits(v.bits("add", v.bits("and", moved, 2**v.fraction_bits - 1), lowest)), 1.0)
    # log(1 + f) = 2 atanh(s) = f - s * (f - tail), which keeps the leading term exact.
    s = v.do("fdiv", f, v.do("fadd", f, 2.0))
    z = v.do("fmul", s, s)
    series = v.polynomial(z, [2 / (2 * n + 1) for n in range(1, 11 if v.is_double else 5)])
    near_one = v.fma(s, v.fma(z, series, v.do("fmul", f, -1.0)), f)
    high = float(v.info.dtype.type(float(_LN2)))
    result = v.fma(k, high, v.fma(k, float(_LN2 - Fraction(high)), near_one))
    result = v.select(v.do("fcmp olt", x, math.inf), result, x)
    return v.select(v.do("fcmp ole", x, 0.0), v.select(v.do("fcmp oeq", x, 0.0), -math.inf, math.nan), result)


def _log1p(v: _Lanes, x: str) -> str:
    total = v.do("fadd", x, 1.0)
    lost = v.do("fdiv", v.do("fsub", x, v.do("fsub", total, 1.0)), total)
    result = v.do("fadd", _log(v, total), v.select(v.do("fcmp uno", lost, 0.0), 0.0, lost))
    return v.select(v.do("fcmp oeq", x, 0.0), x, result)


def _circular(v: _Lanes, x: str, name: str) -> str:
    shifted, r = v.reduce(x, _HALF_PI, 3)
    z, terms = v.do("fmul", r, r), range(1, 9 if v.is_double else 6)
    sine = v.fma(v.do("fmul", r, z), v.polynomial(z, [(-1) ** n / math.factorial(2 * n + 1) for n in terms]), r)
    cosine = v.fma(z, v.polynomial(z, [(-1) ** n / math.factorial(2 * n) for n in terms]), 1.0)
    quadrant = v.bits("add", v.to_bits(shifted), int(name == "cos"))
    size = v.select(v.bits("icmp eq", v.bits("and", quadrant, 1), 0), sine, cosine)
    result = v.from_bits(v.bits("xor", v.to_bits(size), v.bits("shl", v.bits("lshr", quadrant, 1), v.info.bits - 1)))
    result = v.select(v.do("fcmp oeq", x, 0.0), x, result) if name == "sin" else result
    # Three pieces of pi are too few for a huge angle, which the C library takes instead.
    is_huge = v.do("fcmp ogt", v.intrinsic("fabs", x), 2.0**28 if v.is_double else 2.0**14)
    any_huge = (
        is_huge if v.count == 1 else v.out.call("i1", f"llvm.vector.reduce.or.v{v.count}i1", [(v.flags, is_huge)])
    )
    with v.out.unless(v.out.let(f"xor i1 {any_huge}, true")):
        v.out.do(f"ret {v.floats} {v.select(is_huge, v.intrinsic(name, x), result)}")
        v.out.begin(v.out.fresh("unused"))
    return result


_FUNCTIONS: dict[str, Callable[[_Lanes, str], str]] = {"exp": _exp, "tanh": _tanh, "log": _log, "log1p": _log1p}
_FUNCTIONS |= {"sin": lambda v, x: _circular(v, x, "sin"), "cos": lambda v, x: _circular(v, x, "cos")}


def has_vector_form(name: str) -> bool:
    """They owe their accuracy to fused multiply-add, so a processor without it keeps to the C library."""
    return name in _FUNCTIONS and not host_features().isdisjoint(("fma", "neon"))


def _lane_counts(machine: str) -> list[int]:
    """Four floats fill only half of an AVX register, but that is the width of a loop that has doubles too."""
    if "avx2" not in host_features():
        return [2] if machine == "double" else [2, 4]
    return [4, 8, 16] if machine == "float" and "avx512f" in host_features() else [4, 8]


@cache
def compiled(name: str, machine: str) -> MachineCode:
    module, texts, symbols = Module(guarded=False), [], []
    for count in (1, *_lane_counts(machine)):
        v = _Lanes(Emitter(module), machine, count)
        v.out.do(f"ret {v.floats} {_FUNCTIONS[name](v, '%x')}")
        symbols.append(f"adlab_{name}_{v.suffix}")
        texts.append(v.out.function(f"define {v.floats} @{symbols[-1]}({v.floats} %x) nounwind", "unreachable"))
    return compile_module(module.text(texts), symbols, {}, optimise=False)


def call_vector_form(out: Emitter, name: str, machine: str, x: str) -> str:
    """A call to the scalar form, marked so that LLVM's vectoriser can swap in the others."""
    module, scalar, variants = out.module, f"adlab_{name}_{_Lanes(out, machine, 1).suffix}", []
    module.vector_forms[name, machine] = None
    for count in _lane_counts(machine):
        v = _Lanes(out, machine, count)
        symbol = f"adlab_{name}_{v.suffix}"
        module.declarations[f"declare {v.floats} @{symbol}({v.floats}) nounwind {_PURE}"] = None
        module.kept[symbol] = None
        variants.append(f"_ZGV_LLVM_N{count}v_{scalar}({symbol})")
    module.declarations[f"declare {machine} @{scalar}({machine}) nounwind speculatable {_PURE}"] = None
    return out.let(f'call {machine} @{scalar}({machine} {x}) "vector-function-abi-variant"="{",".join(variants)}"')
