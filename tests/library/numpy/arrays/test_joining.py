import numpy as np
import pytest
from checker import check, check_raises, normal, sweep

CASES = {
    "concatenate": (
        lambda a, b: (np.concatenate([a, b]), np.concatenate((a, a), -1), np.concatenate([a, [1, 2]], None)),
        normal(2, 3),
        normal(4, 3),
    ),
    "stacks": (
        lambda a, v: (np.stack([v, v * v], -1), np.vstack([a, v]), np.hstack([v, 1, v]), np.column_stack([v, a.T])),
        normal(2, 3),
        normal(3),
    ),
    "lists of run-time length": (
        lambda a: (np.concatenate([a[k, :k] for k in range(len(a))]), np.stack([row * 2 for row in a], 1)),
        normal(3, 4),
    ),
    "split": (lambda a: (np.split(a, 2, 1), np.array_split(a, 2), np.hsplit(a, [1, 9])), normal(3, 4)),
    "delete": (lambda a: (np.delete(a, -1, 0), np.delete(a, [0, 0], 1), np.delete(a, slice(1, None, 2))), normal(3, 4)),
    "insert": (lambda a: (np.insert(a, 1, a[:, 0], 1), np.insert(a, [1, 0, -1], 7)), normal(3, 4)),
}
VARIANTS = {
    "more stacks": lambda a: (np.dstack([a, a]), np.hstack(a), np.append(a, 1), np.append(a, a, 1), np.unstack(a)),
    "dtype and out": lambda a: (
        np.stack([a > 0, a < 1], dtype=int),
        np.concatenate([a[0] * 2, a[1] * 3], out=a.reshape(-1)[:8]),
    ),
    "block": lambda a: (np.block([[a, a[:, :1]], [a[0], 1]]), np.block([a[0, 0], 2]), np.block(a)),
    "block of run-time length": lambda a: np.block([[x * a for x in row] for row in a]),
    "mixed list": lambda a: np.hstack([row if row[0] > 0 else np.arange(2) for row in a]),
    "r_": lambda a: (np.r_[a[0], 1, 2:5, 0 : a[0, 0] : 3j], np.r_["1,2,0", a[0], a[1]], np.r_["-1", a, a], np.r_[1, 2]),
    "c_": lambda a: (np.c_[a, a[:, 0], 0:3], np.c_[1, a[0, 0]], np.r_[a[0].astype(np.float32) > 0, 1.5]),
    "other splits": lambda a: (np.vsplit(a, len(a)), np.dsplit(a[None], 2), np.split(a[0], np.arange(len(a)))),
    "insert several": lambda a: (np.insert(a, [1], a, 0), np.insert(a[0], slice(0, 4, 2), a[1, :2])),
    "delete by mask": lambda a: (np.delete(a, a[0] > 0, 1), np.delete(a, [])),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_match_numpy(name):
    sweep(VARIANTS[name], normal(3, 4))


def test_pieces_of_a_split_are_views():
    def write_through(a):
        _, right = np.split(a, 2)
        right *= a[0]
        return a

    check(write_through, normal(6))


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (ValueError, lambda a: np.concatenate([a, a[:, :1]])),
        (ValueError, lambda a: np.concatenate([a, a[0]])),
        (ValueError, lambda a: np.stack([a[0, :k] for k in range(len(a))])),
        (ValueError, lambda a: np.vstack([row for row in a if row[0] > 99])),
        (TypeError, lambda a: np.concatenate([a], dtype=int)),
        (ValueError, lambda a: np.split(a, 2)),
        (IndexError, lambda a: np.delete(a, 3, 0)),
        (IndexError, lambda a: np.insert(a, 4, 0, 0)),
    ],
)
def test_bad_input_raises_as_in_numpy(error, function):
    check_raises(error, function, normal(3, 4))
