"""Each op on numbers is checked from its declaration, so a new one needs no test of its own to be covered."""

import importlib.util
from dataclasses import replace

import numpy as np
import pytest

import adlab
from adlab.ir.builder import Builder
from adlab.ir.core import Block, Const, Function, Op, Site, Value
from adlab.ir.declaration import NO_DERIVATIVE, OPS, PURE, Structural, declare, nothing
from adlab.ir.ops import SCALAR_OPS
from adlab.ir.ops.partials import Term
from adlab.ir.ops.scalar import FLOATS, scalar
from adlab.ir.types import BOOL, F64, INT, Array
from adlab.ir.verify import InvalidIR, verify
from adlab.library.core import scalar_op

POINTS = [(0.4, 0.7, 0.6, 0.3), (1.3, 0.45, 0.35, 0.2), (-0.6, 1.7, 0.8, 0.1)]
ON_FLOATS = [name for name, op in SCALAR_OPS.items() if "f" in op.kinds and op.result(F64) in (F64, BOOL)]
ON_INTEGERS = [name for name, op in SCALAR_OPS.items() if "i" in op.kinds]


def arity(name):
    type_ = F64 if "f" in SCALAR_OPS[name].kinds else INT
    return len(OPS[name].operands(Op(name, (Value(type_),), (), (), {}, Site())))


def evaluate(name, point):
    with np.errstate(all="ignore"):
        return float(SCALAR_OPS[name].evaluate(*map(np.float64, point)))


def declared_slope(name, point, k):
    """The builder folds constants, so a formula that is applied to constants gives a number."""
    rule, b = SCALAR_OPS[name].derivative, Builder(Block())
    if rule is NO_DERIVATIVE:
        return 0.0
    partial = rule.at(b, [Const(F64, x) for x in point], Const(F64, evaluate(name, point)))[k]
    return partial(Term(b, Const(F64, 1))).value.value if partial else 0.0


@pytest.mark.filterwarnings("ignore:floating point number truncated")
@pytest.mark.parametrize("name", ON_FLOATS)
def test_the_declared_derivative_is_that_of_the_declared_value(name):
    points = [np.array(point[: arity(name)]) for point in POINTS]
    points = [point for point in points if np.isfinite(evaluate(name, point))]
    assert points
    for point in points:
        for k, step in enumerate(1e-6 * np.eye(len(point))):
            try:
                slope = declared_slope(name, point, k)
            except adlab.CompileError as refusal:
                assert "no derivative" in str(refusal)
                continue
            difference = (evaluate(name, point + step) - evaluate(name, point - step)) / 2e-6
            assert slope == pytest.approx(difference, rel=1e-5, abs=1e-7), f"at {point}, by operand {k}"


@pytest.mark.filterwarnings("ignore:floating point number truncated")
@pytest.mark.parametrize(
    ("names", "points"),
    [
        (ON_FLOATS, [*POINTS, *np.random.default_rng(0).uniform(0.1, 1, (40, 4))]),
        (ON_INTEGERS, [(7, 2), (-7, 3), (0, 5), (4, 4)]),
    ],
    ids=["floats", "ints"],
)
def test_the_lowering_computes_the_declared_value(names, points):
    calls = tuple((name, tuple(range(arity(name)))) for name in names)
    every = adlab.jit(lambda x: [scalar_op(name, *(x[k] for k in positions)) for name, positions in calls])
    for point in map(np.array, points):
        with np.errstate(all="ignore"):
            expected = {name: float(SCALAR_OPS[name].evaluate(*point[list(at)])) for name, at in calls}
        for name, value in zip(names, map(float, every(point))):
            # Folding must not change a result. A library's function may differ from NumPy's in its last digit.
            tolerance = 1e-13 if SCALAR_OPS[name].is_costly else 0
            assert value == pytest.approx(expected[name], rel=tolerance, abs=0, nan_ok=True), f"{name} at {point}"


@pytest.fixture
def scratch_ops():
    before = set(OPS)
    yield
    for name in set(OPS) - before:
        del OPS[name]
        SCALAR_OPS.pop(name, None)


def import_again(module):
    spec = importlib.util.find_spec(module)
    spec.loader.exec_module(importlib.util.module_from_spec(spec))


def test_a_declaration_that_lacks_a_part_fails(scratch_ops):
    whole = {"meaning": "", "operands": nothing, "results": nothing, "effects": PURE, "aliasing": nothing}
    whole["derivative"] = NO_DERIVATIVE
    for part in whole:
        with pytest.raises(TypeError, match=part):
            declare(name="partial", **{key: value for key, value in whole.items() if key != part})
    with pytest.raises(TypeError, match="needs a rule"):
        scalar("sign", "x", FLOATS, np.sign, None)
    with pytest.raises(TypeError, match="1 partial derivatives for 2 operands"):
        scalar("mean", "x y", FLOATS, np.add, lambda x, y, out: (None,))
    with pytest.raises(ValueError, match="declared twice"):
        declare(name="add", **whole)


@pytest.mark.parametrize("stage", ["ad.reverse", "ad.forward", "interpreter.semantics", "backend.lower"])
def test_a_stage_that_lacks_a_case_for_an_op_fails_on_import(stage, scratch_ops):
    OPS["swap"] = replace(OPS["store"], name="swap", derivative=Structural(nothing))
    with pytest.raises(NotImplementedError, match="`swap` is declared, but has no"):
        import_again(f"adlab.{stage}")


def test_a_scalar_op_that_lacks_a_lowering_fails_on_import(scratch_ops):
    scalar("signum", "x", FLOATS, np.sign, NO_DERIVATIVE)
    with pytest.raises(NotImplementedError, match="`signum` is declared, but has no lowering in `_ON_FLOATS`"):
        import_again("adlab.backend.scalars")


X, N, A = Value(F64), Value(INT), Value(Array.strided(F64, 2))


@pytest.mark.parametrize(
    ("name", "args", "types", "attrs", "problem"),
    [
        ("sine", [X], [F64], {}, "is not declared"),
        ("sin", [X, X], [F64], {}, "where it needs"),
        ("sin", [N], [INT], {}, "does not apply to int64"),
        ("lt", [X, X], [F64], {}, "where it needs"),
        ("add", [X, X], [F64], {"exact": True}, "`exact`, which is not declared"),
        ("dim", [A], [INT], {}, "lacks the attribute `axis`"),
        ("load", [A, N], [F64], {}, "where it needs"),
        ("load", [X, N], [F64], {}, "where it needs"),
        ("if", [Const(BOOL, True)], [], {}, "has 0 blocks where it needs 2"),
        ("neg", [Value(F64)], [F64], {}, "out of scope"),
    ],
)
def test_the_verifier_holds_an_op_to_its_declaration(name, args, types, attrs, problem):
    b = Builder(Block([X, N, A]))
    b.emit(name, args, types, **attrs)
    with pytest.raises(InvalidIR, match=problem):
        verify(Function("f", b.block))
