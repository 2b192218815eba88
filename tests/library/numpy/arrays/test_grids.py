import numpy as np
import pytest
from checker import sweep, uniform

CASES = {
    "linspace": lambda a: (np.linspace(a, 3, 4, axis=-1), np.linspace(0, a.sum(), len(a), False, retstep=True)),
    "logarithmic": lambda a: (np.logspace(0, a, 3), np.geomspace(-a, -9, 4, axis=1)),
    "meshgrid": lambda a: (np.meshgrid(a, a[1:]), np.meshgrid(a, [1, 2], 3.0, indexing="ij", sparse=True)),
}
VARIANTS = {
    "linspace": lambda a: (np.linspace(a[0], 2, 1), np.linspace(-3, 4, 5, dtype=int), np.logspace(0, 1, 3, base=a)),
    "mgrid": lambda a: (np.mgrid[:2, 1:6:2], np.mgrid[0 : a[0] : 3j, 0:1:0.4], np.ogrid[:2, -1:1:3j], np.mgrid[1:4]),
    "indices": lambda a: (np.indices((2, len(a))), np.fromfunction(lambda i, j, c: i * c + j, (2, 3), c=a)),
    "fromiter": lambda a: (np.fromiter((x * x for x in a), float), np.fromiter(a, float, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(CASES[name], uniform(0.5, 2, 3))


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_match_numpy(name):
    sweep(VARIANTS[name], uniform(0.5, 2, 3))
