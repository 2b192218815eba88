"""Monte-Carlo code, as it is written in finance."""

import subprocess
import sys

import numpy as np
import pytest

import adlab


def test_the_rate_of_a_discrete_draw_is_not_dropped():
    def mean_payout(p):
        return p * np.random.default_rng(0).binomial(10, p, 100_000).mean()

    try:
        slope = adlab.grad(mean_payout)(0.5)
    except adlab.CompileError as error:
        assert "binomial" in str(error)
    else:
        assert abs(slope - 10) < 0.5


def test_a_refusal_names_the_draw_that_caused_it():
    def f(p):
        rng = np.random.default_rng(1)
        shocks = rng.standard_normal(1000)
        return p[1] * np.mean(shocks * rng.poisson(p[0], 1000))

    with pytest.raises(adlab.CompileError) as refusal:
        adlab.grad(f)(np.array([2.0, 3.0]))
    assert "poisson" in str(refusal.value) and "standard_normal" not in str(refusal.value)


def test_check_reports_the_jump_that_a_barrier_hides():
    draws = np.random.default_rng(1).standard_normal((20_000, 20))

    def price(sigma):
        paths = 100 * np.exp(np.cumsum(sigma * draws / 20**0.5 - sigma**2 / 40, axis=1))
        return np.mean(np.maximum(paths[:, -1] - 100, 0) * (paths.max(axis=1) < 120))

    # The sample's slope is positive, and the price's is negative. The report must show the line that jumps.
    assert adlab.grad(price)(0.2) > 0 > price(0.21) - price(0.19)
    assert "paths.max(axis=1) < 120" in str(adlab.check(price, 0.2))


SCRIPT = """
import numpy as np, adlab
x = np.linspace(0, 1, 20)
def f(scale):
    return scale * np.polynomial.Polynomial.fit(x, np.sin(3 * x), 3)(x).sum()
assert np.isclose(adlab.grad(f)(1.1), f(1.0))
"""


def test_a_polynomial_fit_does_not_compile_for_ever(tmp_path):
    (tmp_path / "fit.py").write_text(SCRIPT)
    subprocess.run([sys.executable, tmp_path / "fit.py"], check=True, timeout=30)
