"""Random programs against plain CPython and finite differences.

`ADLAB_RANDOM_SEEDS=1000:3000` runs another range of seeds.
"""

import copy
import os
import runpy

import numpy as np
import pytest
from generator import N, write_program

import adlab

SEEDS = range(*map(int, os.environ.get("ADLAB_RANDOM_SEEDS", "0:120").split(":")))


def draw(rng):
    return [float(rng.normal()), float(rng.normal()), rng.normal(size=N), rng.normal(size=N), rng.normal(size=(N, N))]


def slope(loss, args, direction, step):
    ahead, behind = (loss(*(x + h * d for x, d in zip(args, direction)), N - 1) for h in (step, -step))
    return (ahead - behind) / (2 * step)


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_plain_python(seed, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(write_program(seed))
    loss = runpy.run_path(str(path), run_name="program")["loss"]
    compiled, rng = adlab.value_and_grad(loss, argnums=(0, 1, 2, 3, 4)), np.random.default_rng(seed)
    for _ in range(3):
        args, direction = draw(rng), draw(rng)
        coarse, fine = (slope(loss, args, direction, step) for step in (1e-6, 2e-7))
        if not (abs(fine) < 1e4 and coarse == pytest.approx(fine, rel=1e-6, abs=1e-6)):
            continue  # A kink or chaos, where no oracle can be trusted.
        ours, plain = copy.deepcopy(args), copy.deepcopy(args)
        value, gradients = compiled(*ours, N - 1)
        assert value == pytest.approx(loss(*plain, N - 1), rel=1e-8, abs=1e-8)
        for left, wanted in zip(ours, plain):
            np.testing.assert_allclose(left, wanted, rtol=1e-8, atol=1e-8)
        assert sum(np.sum(g * d) for g, d in zip(gradients, direction)) == pytest.approx(coarse, rel=2e-5, abs=2e-5)
    if compiled.last_compile is None:
        pytest.skip("no smooth point was drawn")
