import numpy as np
import pytest
from checker import check_raises, normal, sweep


def through_flat(a):
    a.flat[:: len(a) + 1] += 2
    a.flat[-1] = a.flat[0] ** 2
    a.flat[[0, -1]] = a[0] * 3
    return a


def put(a):
    np.put(a, [0, 20], a[0] * 2, mode="wrap")
    np.put_along_axis(a, np.zeros((len(a), 1), int), a[:, -1:] ** 2, 1)
    return a


def masked(a):
    np.putmask(a, a > 0, a[0] * 2)
    np.place(a, a < 0, a[0] ** 2)
    np.copyto(a, a[0] * 3, where=a > 0.5)
    return a


def diagonals(a):
    np.fill_diagonal(a, a[0] * 2)
    np.fill_diagonal(a.T[:, :2], 5, wrap=True)
    return a


CASES = {
    "take": lambda a: (a.take([[0], [-1]]), np.take(a, 0, 1), np.take(a, [-7, 9], 1, mode="clip")),
    "take_along_axis": lambda a: np.take_along_axis(a, (a > 0) * (len(a) - 1), 0),
    "read flat": lambda a: (a.flat[-1], a.T.flat[1::2], a.flat[a.ravel() > 0], sum(a.flat), np.array(a.flat)),
    "write flat": through_flat,
    "put": put,
    "masks": masked,
    "fill_diagonal": diagonals,
}
INDICES = {
    "triangles": lambda a: (np.tril_indices(3), np.triu_indices(2, 1, 4), a[np.triu_indices_from(a, -1)]),
    "more triangles": lambda a: (np.tril_indices_from(a, 1), np.mask_indices(3, np.triu, 1), np.tri(2, 3, -1, int)),
    "diagonal": lambda a: (np.diag_indices(2, 3), a[np.diag_indices_from(a[:, :3])], np.eye(2, 3, 1), np.identity(2)),
    "ix_": lambda a: (a[np.ix_([0, 2], a[0] > 0)], a[np.s_[1:, ::2]], a[np.index_exp[0]]),
    "unravel": lambda a: (np.unravel_index(7, a.shape), np.unravel_index([1, 11], (2, 3, 2), "F")),
    "ravel": lambda a: (
        np.ravel_multi_index((1, [2, 3]), a.shape),
        np.ravel_multi_index(([5], [-1]), a.shape, ("wrap", "clip"), "F"),
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(CASES[name], normal(3, 4))


@pytest.mark.parametrize("name", INDICES)
def test_indices_match_numpy(name):
    sweep(INDICES[name], normal(3, 4))


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (IndexError, lambda a: a.take(12)),
        (IndexError, lambda a: a.flat[12]),
        (IndexError, lambda a: a.flat[-13]),
        (IndexError, lambda a: a.put(12, 0)),
        (ValueError, lambda a: np.unravel_index(12, a.shape)),
        (ValueError, lambda a: np.ravel_multi_index((0, 4), a.shape)),
        (ValueError, lambda a: np.diag_indices_from(a)),
        (TypeError, lambda a: np.copyto(np.zeros(4, int), a[0])),
    ],
)
def test_bad_input_raises_as_in_numpy(error, function):
    check_raises(error, function, normal(3, 4))
