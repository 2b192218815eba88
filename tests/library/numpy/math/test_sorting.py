import numpy as np
import pytest
from checker import check, check_raises, normal, sweep

A, V = normal(3, 4), normal(7)
LABELS = np.array([2, 0, 2, 5, 0, 2, 1])


def sort_in_place(a):
    a.sort(0)
    a[0].partition(0)
    return a * a


CASES = {
    "sort": (lambda a: (np.sort(a), np.sort(a, None), a.argsort(0)), A),
    "in place": (sort_in_place, A),
    "partition": (lambda a: (np.partition(a, 1), np.argpartition(a, [0, -1], 0)), A),
    "lexsort": (lambda a, k: a[np.lexsort((a, k))], V, LABELS),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


@pytest.mark.parametrize("size", [12, 300])
def test_ties_and_nan_are_ordered_as_numpy_orders_them(size):
    a = np.round(normal(size))
    a[[1, 5]] = np.nan
    check(lambda a: (np.sort(a), np.argsort(a), np.argsort(a, stable=True)), a, gradient=False)


def test_long_arrays():
    check(lambda a: np.partition(a, 40), 100 * normal(300))
    sweep(lambda a: (np.sort(a), np.sort_complex(a + 1j)), 100 * normal(300))


def test_kth_out_of_range_raises():
    check_raises(ValueError, lambda a: np.partition(a, 9), V)
