import numpy as np
import pytest
from checker import check, normal, sweep

A = normal(3, 4)
CASES = {
    "reduce": (lambda a: (np.add.reduce(a), np.maximum.reduce(a, 1), np.multiply.reduce([a, a, a])), A),
    "from an identity": (
        lambda a: (np.logaddexp.reduce(a, None), np.hypot.reduce(a, where=a > -1), np.logical_and.reduce(a > 0)),
        A,
    ),
    "in order": (lambda a: (np.subtract.reduce(a, 1, keepdims=True), np.divide.reduce(a[0], initial=2.0)), A),
    "accumulate": (lambda a: (np.maximum.accumulate(a, 1), np.logaddexp.accumulate(a), np.add.accumulate(a > 0)), A),
    "reduceat": (lambda a: (np.add.reduceat(a, [0, 3, 1], 1), np.minimum.reduceat(a[0], [0, 2])), A),
    "outer": (lambda a: (np.subtract.outer(a[0], a), np.less.outer(a, 0.0)), A),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_integer_reductions():
    check(
        lambda s, n: (s, np.bitwise_and.reduce(n), np.gcd.reduce(n), np.bitwise_xor.accumulate(n)),
        1.0,
        np.array([12, 30, 6], np.uint8),
    )
