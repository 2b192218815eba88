"""Lowering of scalar ops.

Primal arithmetic is exact IEEE, with no contraction. That matches CPython bit for bit, and it makes a
recomputed branch condition agree with the original, without which the tape would be misread.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from adlab.backend.emitter import Emitter, Parts, machine_types
from adlab.backend.vector_math import call_vector_form, has_vector_form
from adlab.ir.core import Op, Role, literal
from adlab.ir.declaration import require_cases
from adlab.ir.ops import LIBM, SCALAR_OPS, SPECIAL
from adlab.ir.ops.elementary import TANH_TAIL
from adlab.ir.ops.scalar import FLOATS, INTEGERS
from adlab.ir.types import BOOL, Scalar

LOOSE = "reassoc contract nsz "
_PURE = "willreturn memory(none)"


class _Site(NamedTuple):
    """Where one op is being written. `machine` is LLVM's name for the type of its operands."""

    out: Emitter
    op: Op
    machine: str
    flags: str = ""

    @property
    def is_signed(self) -> bool:
        return self.op.args[0].scalar.kind == "i"

    @property
    def sign(self) -> str:
        return "s" if self.is_signed else "u"

    def instruction(self, text: str, *args: str) -> str:
        return self.out.let(f"{text} {self.machine} {', '.join(args)}")

    def intrinsic(self, name: str, *args: str, flags: str = "") -> str:
        suffix = {"float": "f32", "double": "f64"}.get(self.machine, self.machine)
        return self.out.call(self.machine, f"llvm.{name}.{suffix}", [(self.machine, arg) for arg in args], flags=flags)


Lowering = Callable[..., str]
"""Takes a `_Site` and the operands, and gives the result."""


def lower_scalar(out: Emitter, op: Op, args: list[Parts], is_sum: bool) -> Parts:
    """`is_sum` marks a term of a loop's running total, which may be reordered."""
    name, type_ = op.name, op.args[-1].scalar
    machine = machine_types(type_)[0]
    if name in _ON_PARTS:
        return _ON_PARTS[name](_Site(out, op, machine), *args)
    flat = [part for arg in args for part in arg]
    if op.attrs.get("by_root"):
        return [_power_by_root(_Site(out, op, machine), flat[0], literal(op.args[1]))]
    if has_vector_form(name) and op.site.is_on_arrays:
        return [call_vector_form(out, name, machine, flat)]
    if not type_.is_inexact:
        return [_ON_INTEGERS[name](_Site(out, op, machine), *flat)]
    site = _Site(out, op, machine, LOOSE if op.site.role is Role.ADJOINT else "reassoc " if is_sum else "")
    return [_ON_FLOATS[name](site, *parts) for parts in zip(*args, strict=True)]


def _select(at: _Site, condition: Parts, then: Parts, otherwise: Parts) -> Parts:
    pairs = zip(then, otherwise, strict=True)
    return [at.out.let(f"select i1 {condition[0]}, {at.machine} {a}, {at.machine} {b}") for a, b in pairs]


def _cast(out: Emitter, x: str, source: Scalar, target: Scalar) -> str:
    (old,), (new,) = machine_types(source), machine_types(target)
    if old == new:
        return x
    if source.is_inexact and not target.is_inexact:
        # Narrow integers wrap from 64 bits, as NumPy's do. Saturating keeps NaN from being undefined.
        sign = "u" if (target.kind, target.size) == ("u", 8) else "s"
        wide = out.call("i64", f"llvm.fpto{sign}i.sat.i64.f{8 * source.size}", [(old, x)])
        return wide if new == "i64" else out.let(f"trunc i64 {wide} to {new}")
    widens, signed = target.size > source.size or source is BOOL, source.kind == "i"
    if source.is_inexact:
        instruction = "fpext" if widens else "fptrunc"
    elif target.is_inexact:
        instruction = "sitofp" if signed else "uitofp"
    else:
        instruction = "trunc" if not widens else "sext" if signed else "zext"
    return out.let(f"{instruction} {old} {x} to {new}")


def _float_instruction(name: str) -> Lowering:
    return lambda at, *args: at.instruction(f"{name} {at.flags}".rstrip(), *args)


def _instruction(text: str) -> Lowering:
    return lambda at, *args: at.instruction(text, *args)


def _intrinsic(name: str, flags: str = "") -> Lowering:
    return lambda at, *args: at.intrinsic(name, *args, flags=flags)


def _guarded(name: str, cancels: Callable[[_Site, str], str] | None) -> Lowering:
    """In a guarded build the result is zero if the first operand is, or if the second one `cancels` it."""

    def lower(at: _Site, x: str, y: str) -> str:
        result = _float_instruction(name)(at, x, y)
        if not at.out.module.guarded:
            return result
        is_zero = _is_zero(at, x)
        if cancels is not None:
            is_zero = at.out.let(f"or i1 {is_zero}, {cancels(at, y)}")
        return at.out.let(f"select i1 {is_zero}, {at.machine} 0.0, {at.machine} {result}")

    return lower


def _is_zero(at: _Site, x: str) -> str:
    return at.instruction("fcmp oeq", x, "0.0")


def _is_infinite(at: _Site, x: str) -> str:
    return at.instruction("fcmp oeq", at.intrinsic("fabs", x), "0x7FF0000000000000")


def _power_by_root(at: _Site, x: str, exponent: float) -> str:
    """`pow` takes -0 and minus infinity for positive, where `sqrt` does not."""
    size = at.intrinsic("fabs", x)
    is_end = at.out.let(f"or i1 {_is_zero(at, x)}, {_is_infinite(at, x)}")
    (base,) = _select(at, [is_end], [size], [x])
    result = at.intrinsic("sqrt", base)
    for _ in range(int(abs(exponent))):
        result = at.instruction("fmul", result, base)
    return result if exponent > 0 else at.instruction("fdiv", "1.0", result)


def _tanh_slope(at: _Site, x: str, tanh: str) -> str:
    size, larger = at.intrinsic("fabs", x), at.instruction("fadd", at.intrinsic("fabs", tanh), "1.0")
    decay = at.intrinsic("exp", at.instruction("fmul", size, "-2.0"))
    far = at.instruction("fmul", decay, at.instruction("fmul", larger, larger))
    near = at.instruction("fsub", "1.0", at.instruction("fmul", tanh, tanh))
    return _select(at, [at.instruction("fcmp ogt", size, str(TANH_TAIL))], [far], [near])[0]


def _libm(at: _Site, *args: str) -> str:
    return at.out.call(at.machine, at.op.name + "f" * (at.machine == "float"), [(at.machine, x) for x in args], _PURE)


def _ufunc(at: _Site, *args: str) -> str:
    """Run a ufunc's inner loop on one element."""
    out, name, count = at.out, at.op.name, len(args) + 1
    numbers, pointers, sizes = (out.stack(8 * count + 8) for _ in range(3))
    out.write(numbers, ["double"] * len(args), list(args))
    out.write(pointers, ["ptr"] * count, [out.offset(numbers, 8 * k) for k in range(count)])
    out.write(sizes, ["i64"] * (count + 1), ["1", *["0"] * count])
    out.module.declarations[f"@special_data.{name} = external constant ptr"] = None
    data = out.let(f"load ptr, ptr @special_data.{name}")
    operands = [("ptr", pointer) for pointer in (pointers, sizes, out.offset(sizes, 8), data)]
    out.call("void", f"special_loop.{name}", operands)
    return out.read(out.offset(numbers, 8 * len(args)), ["double"])[0]


def _arithmetic(at: _Site, x: str, y: str) -> str:
    out, op, machine = at.out, at.op, at.machine
    if not op.attrs.get("checked"):
        return at.instruction(op.name, x, y)
    pair = f"{{{machine}, i1}}"
    both = out.call(pair, f"llvm.s{op.name}.with.overflow.{machine}", [(machine, x), (machine, y)])
    out.require(out.let(f"xor i1 {out.let(f'extractvalue {pair} {both}, 1')}, true"), op, "overflow")
    return out.let(f"extractvalue {pair} {both}, 0")


def _magnitude(at: _Site, x: str) -> str:
    return at.out.call(at.machine, f"llvm.abs.{at.machine}", [(at.machine, x), ("i1", "false")]) if at.is_signed else x


def _broadcast_index(at: _Site, position: str, extent: str) -> str:
    return at.out.let(f"select i1 {at.instruction('icmp eq', extent, '1')}, i64 0, i64 {position}")


def _index(at: _Site, position: str, extent: str) -> str:
    out, op = at.out, at.op
    from_end = out.let(f"add i64 {position}, {extent}")
    wrapped = out.let(f"select i1 {out.let(f'icmp slt i64 {position}, 0')}, i64 {from_end}, i64 {position}")
    if op.attrs["checked"]:
        out.require(out.let(f"icmp ult i64 {wrapped}, {extent}"), op, "index", ["i64", "i64"], [position, extent])
    return wrapped


def _shift(out: Emitter, instruction: str, machine: str, x: str, count: str) -> str:
    """LLVM leaves a shift by the whole width undefined; NumPy shifts everything out."""
    bits = int(machine[1:])
    beyond = out.let(f"ashr {machine} {x}, {bits - 1}") if instruction == "ashr" else "0"
    within, shifted = out.let(f"icmp ult {machine} {count}, {bits}"), out.let(f"{instruction} {machine} {x}, {count}")
    return out.let(f"select i1 {within}, {machine} {shifted}, {machine} {beyond}")


def _divide(out: Emitter, machine: str, signed: bool, x: str, y: str) -> tuple[str, str]:
    """Floor division and its remainder. Dividing by 0 gives 0, and neither that nor -1 may trap."""

    def choose(condition: str, a: str, b: str) -> str:
        return out.let(f"select i1 {condition}, {machine} {a}, {machine} {b}")

    is_zero = out.let(f"icmp eq {machine} {y}, 0")
    is_minus_one = out.let(f"icmp eq {machine} {y}, -1") if signed else "false"
    divisor = choose(out.let(f"or i1 {is_zero}, {is_minus_one}"), "1", y)
    quotient, remainder = (
        out.let(f"{'s' if signed else 'u'}{kind} {machine} {x}, {divisor}") for kind in ("div", "rem")
    )
    if signed:
        signs_differ = out.let(f"icmp slt {machine} {out.let(f'xor {machine} {remainder}, {y}')}, 0")
        rounds_down = out.let(f"and i1 {signs_differ}, {out.let(f'icmp ne {machine} {remainder}, 0')}")
        quotient = choose(rounds_down, out.let(f"sub {machine} {quotient}, 1"), quotient)
        quotient = choose(is_minus_one, out.let(f"sub {machine} 0, {x}"), quotient)
        remainder = choose(rounds_down, out.let(f"add {machine} {remainder}, {y}"), remainder)
    return choose(is_zero, "0", quotient), remainder


_FROM_LIBRARIES: dict[str, Lowering] = dict.fromkeys(LIBM, _libm) | dict.fromkeys(SPECIAL, _ufunc)
_ON_FLOATS: dict[str, Lowering] = {
    **_FROM_LIBRARIES,
    **{name: _float_instruction(f"f{name}") for name in ("add", "sub", "mul", "div", "neg")},
    "scale": _guarded("fmul", _is_zero),
    "scale_root": _guarded("fmul", None),
    "unscale": _guarded("fdiv", _is_infinite),
    **{name: _instruction(f"fcmp o{name}") for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": _instruction("fcmp une"),
    "min": _intrinsic("minimum", flags="nsz "),
    "max": _intrinsic("maximum", flags="nsz "),
    "abs": _intrinsic("fabs"),
    "tanh_slope": _tanh_slope,
    **{name: _intrinsic(name) for name in "sqrt copysign floor ceil trunc rint sin cos exp log".split()},
}
_ON_INTEGERS: dict[str, Lowering] = {
    **dict.fromkeys(("add", "sub", "mul"), _arithmetic),
    **{name: _instruction(name) for name in ("and", "or", "xor")},
    **{name: _instruction(f"icmp {name}") for name in ("eq", "ne")},
    **dict.fromkeys(("lt", "le", "gt", "ge"), lambda at, x, y: at.instruction(f"icmp {at.sign}{at.op.name}", x, y)),
    **dict.fromkeys(("min", "max"), lambda at, x, y: at.intrinsic(at.sign + at.op.name, x, y)),
    "neg": lambda at, x: at.instruction("sub", "0", x),
    "not": lambda at, x: at.instruction("sub", "-1", x),
    "abs": _magnitude,
    "shl": lambda at, x, count: _shift(at.out, "shl", at.machine, x, count),
    "shr": lambda at, x, count: _shift(at.out, "ashr" if at.is_signed else "lshr", at.machine, x, count),
    "floordiv": lambda at, x, y: _divide(at.out, at.machine, at.is_signed, x, y)[0],
    "mod": lambda at, x, y: _divide(at.out, at.machine, at.is_signed, x, y)[1],
    "index": _index,
    "broadcast_index": _broadcast_index,
}
_ON_PARTS: dict[str, Callable[..., Parts]] = {
    "select": _select,
    "detach": lambda at, x, *like: x,
    "cast": lambda at, x: [_cast(at.out, x[0], at.op.args[0].scalar, at.op.result.scalar)],
    "complex": lambda at, re, im: [*re, *im],
    "real": lambda at, z: z[:1],
    "imag": lambda at, z: z[1:],
}
"""These take and give whole values, and a complex one has two parts."""
SCALAR_LOWERINGS = frozenset({*_ON_FLOATS, *_ON_INTEGERS, *_ON_PARTS})


def _require_lowerings(table: dict[str, Lowering], kinds: str, where: str) -> None:
    needed = {name for name, op in SCALAR_OPS.items() if set(op.kinds) & set(kinds)}
    require_cases({*table, *_ON_PARTS}, lambda op: op.name in needed, f"lowering in `{where}` in backend/scalars.py")


_require_lowerings(_ON_FLOATS, FLOATS, "_ON_FLOATS")
_require_lowerings(_ON_INTEGERS, INTEGERS, "_ON_INTEGERS")
