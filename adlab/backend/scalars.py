"""Lowering of scalar ops.

Primal arithmetic is exact IEEE, with no contraction. That matches CPython bit for bit, and it makes a
recomputed branch condition agree with the original, without which the tape would be misread.
"""

from __future__ import annotations

from adlab.backend.emitter import Emitter, Parts, machine_types
from adlab.backend.vector_math import call_vector_form, has_vector_form
from adlab.ir.core import Op, Role
from adlab.ir.ops import LIBM, SPECIAL
from adlab.ir.types import BOOL, Scalar

_PURE = "willreturn memory(none)"
_GUARDED = {"scale": "fmul", "scale_root": "fmul", "unscale": "fdiv"}
_FLOAT_BINARY = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", **_GUARDED}
_FLOAT_INTRINSICS = {
    "abs": "fabs",
    **{name: name for name in "sqrt copysign floor ceil trunc rint sin cos exp log".split()},
}
_FLOAT_TESTS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}
LOOSE = "reassoc contract nsz "


def lower_scalar(out: Emitter, op: Op, args: list[Parts], is_sum: bool) -> Parts:
    """`is_sum` marks a term of a loop's running total, which may be reordered."""
    name, type_ = op.name, op.args[-1].scalar
    (machine, *_), flat = machine_types(type_), [part for arg in args for part in arg]
    if name == "select":
        return [out.let(f"select i1 {flat[0]}, {machine} {a}, {machine} {b}") for a, b in zip(*args[1:], strict=True)]
    if name in ("detach", "complex"):
        return args[0] if name == "detach" else flat
    if name in ("real", "imag"):
        return [flat[name == "imag"]]
    if name == "cast":
        return [_cast(out, flat[0], type_, op.result.scalar)]
    if has_vector_form(name) and op.site.is_on_arrays:
        return [call_vector_form(out, name, machine, flat)]
    if type_.is_inexact:
        flags = LOOSE if op.site.role is Role.ADJOINT else "reassoc " if is_sum else ""
        return [_float(out, name, machine, list(parts), flags) for parts in zip(*args, strict=True)]
    return [_integer(out, op, machine, type_.kind == "i", flat)]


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


def _float(out: Emitter, name: str, machine: str, args: Parts, flags: str) -> str:
    x, y, typed = args[0], args[-1], [(machine, arg) for arg in args]
    if name in _FLOAT_BINARY:
        result = out.let(f"{_FLOAT_BINARY[name]} {flags}{machine} {x}, {y}")
        if name in _GUARDED and out.module.guarded:
            return out.let(f"select i1 {_has_zero_factor(out, name, machine, x, y)}, {machine} 0.0, {machine} {result}")
        return result
    if name == "neg":
        return out.let(f"fneg {flags}{machine} {x}")
    if name in _FLOAT_TESTS:
        return out.let(f"fcmp {_FLOAT_TESTS[name]} {machine} {x}, {y}")
    if name in ("min", "max"):
        intrinsic = f"llvm.{name}imum.f{32 if machine == 'float' else 64}"
        return out.call(machine, intrinsic, typed, flags="nsz ")
    if name in _FLOAT_INTRINSICS:
        return out.call(machine, f"llvm.{_FLOAT_INTRINSICS[name]}.f{32 if machine == 'float' else 64}", typed)
    if name in SPECIAL:
        return _ufunc(out, name, args)
    assert name in LIBM, name
    return out.call(machine, name + "f" * (machine == "float"), typed, _PURE)


def _has_zero_factor(out: Emitter, name: str, machine: str, x: str, y: str) -> str:
    first = out.let(f"fcmp oeq {machine} {x}, 0.0")
    if name == "scale_root":
        return first
    size, limit = (y, "0.0") if name == "scale" else (_float(out, "abs", machine, [y], ""), "0x7FF0000000000000")
    return out.let(f"or i1 {first}, {out.let(f'fcmp oeq {machine} {size}, {limit}')}")


def _ufunc(out: Emitter, name: str, args: Parts) -> str:
    """Run a ufunc's inner loop on one element."""
    count = len(args) + 1
    numbers, pointers, sizes = (out.stack(8 * count + 8) for _ in range(3))
    out.write(numbers, ["double"] * len(args), args)
    out.write(pointers, ["ptr"] * count, [out.offset(numbers, 8 * k) for k in range(count)])
    out.write(sizes, ["i64"] * (count + 1), ["1", *["0"] * count])
    out.module.declarations[f"@special_data.{name} = external constant ptr"] = None
    data = out.let(f"load ptr, ptr @special_data.{name}")
    operands = [("ptr", pointer) for pointer in (pointers, sizes, out.offset(sizes, 8), data)]
    out.call("void", f"special_loop.{name}", operands)
    return out.read(out.offset(numbers, 8 * len(args)), ["double"])[0]


def _integer(out: Emitter, op: Op, machine: str, signed: bool, args: Parts) -> str:
    name, x, y, sign = op.name, args[0], args[-1], "s" if signed else "u"
    typed = [(machine, arg) for arg in args]
    if name in ("index", "broadcast_index"):
        return _index(out, op, x, y)
    if op.attrs.get("checked"):
        pair = f"{{{machine}, i1}}"
        both = out.call(pair, f"llvm.s{name}.with.overflow.{machine}", typed)
        out.require(out.let(f"xor i1 {out.let(f'extractvalue {pair} {both}, 1')}, true"), op, "overflow")
        return out.let(f"extractvalue {pair} {both}, 0")
    if name in ("add", "sub", "mul", "and", "or", "xor"):
        return out.let(f"{name} {machine} {x}, {y}")
    if name in _FLOAT_TESTS:
        return out.let(f"icmp {'' if name in ('eq', 'ne') else sign}{name} {machine} {x}, {y}")
    if name in ("min", "max"):
        return out.call(machine, f"llvm.{sign}{name}.{machine}", typed)
    if name in ("neg", "not"):
        return out.let(f"sub {machine} {'0' if name == 'neg' else '-1'}, {x}")
    if name == "abs":
        return out.call(machine, f"llvm.abs.{machine}", [*typed, ("i1", "false")]) if signed else x
    if name in ("shl", "shr"):
        return _shift(out, "shl" if name == "shl" else "ashr" if signed else "lshr", machine, x, y)
    assert name in ("floordiv", "mod"), name
    return _divide(out, machine, signed, x, y)[name == "mod"]


def _index(out: Emitter, op: Op, position: str, extent: str) -> str:
    if op.name == "broadcast_index":
        return out.let(f"select i1 {out.let(f'icmp eq i64 {extent}, 1')}, i64 0, i64 {position}")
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
