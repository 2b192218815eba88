"""A seeded sample of each sweep. `run.py` covers everything."""

import random

import pytest
import sweep_distributions
import sweep_functions
import sweep_points
from exact import swept
from exact_distributions import EXACT as DISTRIBUTIONS
from exact_functions import EXACT as FUNCTIONS

SLOW = ("truncnorm.", "beta.", "skewnorm.")  # In mpmath.
SIZES = {sweep_distributions: 6, sweep_functions: 10, sweep_points: 6}
SAMPLE = [
    pytest.param(sweep.check, name, id=f"{sweep.__name__}-{name}")
    for sweep, size in SIZES.items()
    for name in random.Random(0).sample(sorted(name for name in sweep.NAMES if not name.startswith(SLOW)), size)
]


@pytest.mark.parametrize(("check", "name"), SAMPLE)
def test_nothing_is_wrong(check, name):
    tally = swept(check, name)
    assert tally
    assert not tally.wrong


def test_whatever_is_registered_has_an_exact_formula():
    assert set(sweep_functions.NAMES) <= set(FUNCTIONS)
    assert {name.partition(".")[0] for name in sweep_distributions.NAMES} <= set(DISTRIBUTIONS)
    assert all(sweep_points.exact_form(name) for name in sweep_points.NAMES if name not in sweep_points.COMPOSITES)
