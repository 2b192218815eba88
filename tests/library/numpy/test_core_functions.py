import numpy as np
import pytest
from checker import check, check_raises, normal, sweep

CASES = {
    "sum": (
        lambda a: (a.sum(), np.sum(a, 0), a.sum(axis=(0, 2), keepdims=True), a.sum(-1, initial=2)),
        normal(2, 3, 4),
    ),
    "matmul": (lambda a, b: (a @ b, a[0] @ b, a[0, 0] @ b, a @ b[:, 0]), normal(2, 3, 4), normal(4, 5)),
    "large matmul": (lambda a, b: (a @ b, b.T @ a.T, a[::2] @ b[:, ::3]), normal(17, 9), normal(9, 11)),
    "matrix and vector": (
        lambda a, v: (a @ v, v @ a.T, a.T @ (a @ v), v[::-1] @ a.T, a[:, :1] @ v[None]),
        normal(17, 9),
        normal(9),
    ),
    "reshape": (lambda a: (a.reshape(-1), a.T.reshape(len(a), -1), a.reshape(-1, len(a), order="F")), normal(2, 3, 4)),
    "ravel": (lambda a: (a.ravel(), a.T.flatten(), np.ravel(a, "F")), normal(2, 3, 4)),
    "axes": (lambda a: (a.transpose(1, 0, 2), a.swapaxes(0, -1), np.moveaxis(a, 0, -1)), normal(2, 3, 4)),
    "slices": (lambda a: (a[1:, ::-2, None], a[..., -1], a[:-1, 5:1:-1], a[-9:9]), normal(2, 3, 4)),
    "fancy": (lambda a: (a[[0, 0], :, [1, 0]], a[:, [[0], [0]], 0], a[a > 0]), normal(2, 3, 4)),
    "array": (lambda a: (np.array([a, 2 * a]), np.array([[a[0], 1], (2, a[-1])]), np.full((2, len(a)), a)), normal(3)),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_reshape_is_a_view_exactly_when_numpy_makes_one():
    def write_through(a, rows):
        a[:, ::2].reshape(rows, -1)[0, 0] = 7.0
        return a

    for shape in [(4, 6), (4, 5), (2, 1)]:
        for rows in (1, 2):
            check(write_through, normal(*shape), rows)


def test_ragged_rows_are_refused():
    check_raises(ValueError, lambda a, b: np.array([a, b]), normal(3), normal(1))
