"""Keyword-only arguments of a function with a rule are constants."""

import numpy as np
import pytest

import adlab


@adlab.custom_vjp
def by_residuals(x, *, rate=2.0, shift=0.0):
    return np.sin(rate * x + shift)


by_residuals.defvjp(
    lambda x, *, rate, shift: (by_residuals(x, shift=shift, rate=rate), rate * np.cos(rate * x + shift)),
    lambda rate, cotangent: (rate * cotangent,),
)


@adlab.custom_vjp
def by_name(x, *, rate=2.0, shift=0.0):
    return np.sin(rate * x + shift)


by_name.defvjp(
    lambda x, **options: (by_name(x, **options), x),
    lambda x, cotangent, *, shift, rate=99.0: (rate * np.cos(rate * x + shift) * cotangent,),
)


@adlab.custom_jvp
def forward(x, *, rate=2.0, shift=0.0):
    return np.sin(rate * x + shift)


@forward.defjvp
def _(primals, tangents, *, rate, shift):
    return forward(primals[0], rate=rate, shift=shift), rate * np.cos(rate * primals[0] + shift) * tangents[0]


@pytest.mark.parametrize("wave", [by_residuals, by_name, forward])
def test_given_and_default_constants_reach_the_rule(wave):
    def f(x, rate):
        return wave(x, rate=rate) + wave(x, shift=0.5)

    assert adlab.grad(f)(0.7, 3.0) == pytest.approx(3 * np.cos(2.1) + 2 * np.cos(1.9))
    assert adlab.hessian(f)(0.7, 3.0) == pytest.approx(-9 * np.sin(2.1) - 4 * np.sin(1.9))
    with pytest.raises(adlab.CompileError, match="gives no derivative for"):
        adlab.grad(f, 1)(0.7, 3.0)


def test_constants_of_other_kinds():
    @adlab.custom_jvp
    def total(x, *, axis, weights, kind="plain"):
        return np.sum(x * weights, axis=axis) * (2 if kind == "double" else 1)

    total.defjvp(lambda primals, tangents, **options: (total(*primals, **options), total(*tangents, **options)))
    weights = np.array([1.0, 5.0])
    gradient = adlab.grad(lambda x: total(x, weights=weights, axis=0, kind="double")[1])(np.ones((3, 2)))
    assert gradient.tolist() == [[0, 10]] * 3


def test_a_rule_cannot_drop_a_constant():
    scaled = adlab.custom_jvp(lambda x, *, gain=1.0: gain * x)
    scaled.defjvp(lambda primals, tangents: (primals[0], tangents[0]))
    assert adlab.grad(lambda x: scaled(x))(1.0) == 1
    with pytest.raises(TypeError, match="gain"):
        adlab.grad(lambda x: scaled(x, gain=3.0))(1.0)
