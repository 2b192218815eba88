import numpy as np
import pytest
from checker import check, check_raises, normal, sweep

A, V, EDGES = normal(3, 4), normal(7), np.array([-1.0, 0.0, 0.3, 2.0])
LABELS, OTHERS = np.array([2, 0, 2, 5, 0, 2, 1]), np.array([5, 7, 0, 7])
CASES = {
    "searchsorted": (
        lambda a, e: (np.searchsorted(e, a), e.searchsorted(0.0, "right"), np.digitize(a, e[::-1], True)),
        A,
        EDGES,
    ),
    "nonzero": (
        lambda a: (np.flatnonzero(a > 0), np.argwhere(a > 0), np.extract(a > 0, a), a.compress(a.sum(0) > 0, 1)),
        A,
    ),
    "unique": (lambda a, k: (np.unique(a), np.unique(k, True, True, True), np.unique_counts(k).counts), A, LABELS),
    "unique rows": (lambda a: np.unique(a[[0, -1, 0]], True, True, True, axis=0), A),
    "membership": (lambda v, k, m: (v[np.isin(k, m)], np.setdiff1d(k, m), np.union1d(v, m)), V, LABELS, OTHERS),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


@pytest.mark.long
def test_intersections():
    sweep(lambda s, k, m: (s, np.intersect1d(k, m, return_indices=True), np.setxor1d(k, m)), 1.0, LABELS, OTHERS)


def test_nan_sorts_last_and_is_one_value():
    a = np.array([1.0, np.nan, 0.0, np.nan, 1.0])
    check(
        lambda a: (np.unique(a), tuple(np.unique_all(a)), np.searchsorted(np.sort(a), a), np.isin(a, a)),
        a,
        gradient=False,
    )


def test_bins_out_of_order_raise():
    check_raises(ValueError, lambda v: np.digitize(v, v), V)
