import numpy as np
import pytest
from checker import check, check_raises, normal, sweep

CASES = {
    "dot": (
        lambda a, b: (np.dot(a, b), a[0].dot(b[0]), np.dot(a[0, 0], b), np.dot(a, 2.0), np.dot(a[0, 0], b[0, :, 0])),
        normal(2, 3, 4),
        normal(2, 4, 5),
    ),
    "vectors": (
        lambda a, b: (np.inner(a, b), np.vdot(a, a), np.outer(a, b[0]), np.kron(a, b), np.kron(a[0], b)),
        normal(2, 3),
        normal(4, 3),
    ),
    "generalised ufuncs": (
        lambda a, v: (np.vecdot(a, v), np.vecdot(a, a, axis=1, keepdims=True), np.matvec(a, v), np.vecmat(v, a.mT)),
        normal(2, 3, 4),
        normal(4),
    ),
    "tensordot": (
        lambda a, b: (np.tensordot(a, b), np.tensordot(a, b, ([2, 1], [1, 0])), np.tensordot(a[0], b[0], 0)),
        normal(2, 3, 4),
        normal(3, 4, 2),
    ),
    "trace": (lambda a: (np.trace(a), a.trace(1, 2, 1), np.linalg.trace(a, offset=-1), a.mT), normal(2, 3, 4)),
    "cross": (
        lambda a, b: (np.cross(a, b), np.cross(a[0], b), np.cross(a.T, a.T**2, axis=0), np.linalg.cross(a, b)),
        normal(4, 3),
        normal(3),
    ),
    "einsum of one": (
        lambda a: [np.einsum(s, a) for s in ("iij", "iij->ji", "kji", "...j->...", "i...->...i")],
        normal(3, 3, 2),
    ),
    "einsum of two": (
        lambda a, b: [np.einsum(s, a, b) for s in ("bij,bjk->bki", "aij,bjk", "...ij,...jk->...", "bij,bjk->ik")],
        normal(2, 3, 4),
        normal(2, 4, 5),
    ),
    "einsum of several": (
        lambda a, v: (np.einsum("i,ij,kj,k,->", v, a, a, v, 2.0), np.einsum(a, [0, 1], v, [0], a, [0, 2], [2, 1])),
        normal(3, 4),
        normal(3),
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_complex_and_integer_operands():
    def products(x, y, counts):
        z = x + 1j * y
        return np.vdot(z, y + 2j), np.vecdot(z, z * z), np.einsum("ij,kj", z, counts), np.dot(counts, counts.T)

    check(products, normal(2, 3), normal(2, 3, seed=1), np.arange(6).reshape(2, 3))


def test_einsum_broadcasts_axes_of_length_one():
    check(
        lambda a, b: (np.einsum("...ij,...jk", a, b), np.einsum("bij,bjk->b", a, b)), normal(1, 3, 1), normal(2, 4, 5)
    )


def test_writes_reach_the_operand_and_out():
    def write(a, out):
        np.einsum("ii->i", a)[:] *= a[0]
        np.dot(a, a, out=out)
        return np.einsum("ij,jk->ki", a, out, out=out)

    check(write, normal(3, 3), np.zeros((3, 3)))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="NumPy no longer takes plane vectors")
def test_cross_of_plane_vectors():
    check(lambda a, b: (np.cross(a, b), np.cross(a, b[:2])), normal(4, 2), normal(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.dot(a, a),
        lambda a: np.tensordot(a, a[:1], (0, 0)),
        lambda a: np.vecdot(a, a[:, :1]),
        lambda a: np.einsum("ii", a),
        lambda a: np.einsum("ij,jk", a, a),
        lambda a: np.einsum("ij->k", a),
        lambda a: np.einsum("i", a),
    ],
)
def test_bad_shapes_and_subscripts_raise(function):
    check_raises(ValueError, function, normal(2, 3))
