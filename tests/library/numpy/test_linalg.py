import numpy as np
import pytest
from checker import check, check_raises, normal, project, sweep
from numpy import linalg as la

import adlab


def dominant(*shape):
    """Well conditioned, and positive definite whichever triangle is read."""
    return normal(*shape) / 3 + 3 * np.eye(shape[-1])


SWEPT = {
    "solve": (lambda a, b: (la.solve(a, b), la.solve(a[..., ::-1], b[:, 0])), dominant(2, 4, 4), normal(4, 3)),
    "inverse and determinants": (lambda a: (la.inv(a), la.det(a), la.slogdet(-a)), normal(3, 3)),
    "cholesky": (lambda a: (la.cholesky(a), la.cholesky(a[0], upper=True)), dominant(2, 4, 4)),
    "eigh": (lambda a: (la.eigh(a), la.eigvalsh(a, "U")), normal(2, 4, 4)),
    "svd": (lambda a: (la.svd(a, full_matrices=False), la.svdvals(a.mT)), normal(2, 5, 3)),
    "qr": (lambda a: (la.qr(a), la.qr(a.T, "r")), normal(5, 3)),
    "lstsq": (la.lstsq, normal(5, 3), normal(5)),
    "pinv": (la.pinv, normal(2, 4, 3)),
    "vector norms": (
        lambda a: (la.norm(a), [la.norm(a, p, 1) for p in (0, 1, 3, -1.5, np.inf, -np.inf)]),
        normal(3, 4),
    ),
    "matrix norms": (
        lambda a: ([la.norm(a, p, (2, 0), True) for p in ("fro", "nuc", 1, -2, np.inf)], la.vector_norm(a, ord=1)),
        normal(2, 3, 4),
    ),
    "by the order of a norm": (lambda x, p: la.norm(x, p), normal(3), 2.0),
    "wide svd": (lambda a: (la.svd(a), la.svd(a[:, :3], hermitian=True)), normal(3, 4)),
    "complete qr": (lambda a: la.qr(a, "complete"), normal(4, 3)),
    "eig": (lambda a: (la.eig(a).eigenvectors, la.eigvals(a + a.T)), normal(4, 4)),
    "underdetermined": (lambda a, b: la.lstsq(a, b, rcond=-1), normal(3, 5), normal(3, 2)),
    "truncated": (lambda a: la.pinv(a, 0.3), normal(4, 4) / 9 + np.diag([4, 3, 2, 0.2])),
    "rank deficient": (lambda u, v: la.pinv(u @ v, rtol=1e-5), normal(4, 2), normal(2, 3)),
    "repeated singular values": (lambda a: (la.pinv(a), la.pinv(a, hermitian=True)), np.eye(3)),
    "singular determinant": (la.det, np.array([[0.0, 1, 2], [0, 3, 4], [0, 5, 7]])),
    "powers": (lambda a, n: (la.matrix_power(a, n), la.matrix_power(a, -2), la.matrix_power(a, 0)), dominant(3, 3), 5),
    "rank and condition": (lambda a: (la.matrix_rank(a), la.cond(a), la.cond(a[0], 1)), normal(2, 3, 3)),
    "chains": (lambda a, v: (la.multi_dot([a, a.T, a, v]), la.multi_dot((v, a.T, a))), normal(4, 3), normal(3)),
    "tensors": (
        lambda a, b: (la.tensorinv(a, 1), la.tensorsolve(a, b), la.matrix_norm(a)),
        normal(6, 2, 3),
        normal(6),
    ),
    "integers": (lambda x, a: (x * la.inv(a), la.norm(a), la.matrix_power(a, 2)), 2.0, np.array([[1, 2], [3, 5]])),
}

COMPLEX = {
    "systems": lambda z: (la.solve(z, z.T), la.det(z), la.slogdet(z), la.cholesky(z + 9 * np.eye(4)), la.norm(z)),
    "eigenvectors": lambda z: (la.eigh(z), la.eigh(z, "U"), la.eig(z)),
    "svd": lambda z: (la.svd(z[:3], False), la.svd(z[:, :2], False)),
    "least squares": lambda z: (la.qr(z[:3]), la.pinv(z[:, :3])),
}


@pytest.mark.long
@pytest.mark.parametrize("name", SWEPT)
def test_matches_numpy_in_every_layout(name):
    sweep(*SWEPT[name])


@pytest.mark.long
@pytest.mark.parametrize("name", COMPLEX)
def test_complex_matrices(name):
    function = COMPLEX[name]
    check(lambda x, y: function(x + 1j * y), normal(4, 4), normal(4, 4, seed=1))


def test_sizes_known_when_compiling():
    def small(x):
        two, three = np.eye(2) * x[0] + x[:2], np.eye(3)[::-1] * x[0] + x**2
        return la.inv(two), la.det(two), la.det(three), la.solve(three, x)

    check(small, normal(3))


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (la.inv, np.ones((3, 3))),
        (la.det, np.ones((2, 3))),
        (la.cholesky, -np.eye(2)),
        (la.svd, np.full((2, 2), np.nan)),
        (la.eigvals, np.full((2, 2), np.inf)),
        (la.qr, np.ones(3)),
    ],
)
def test_bad_matrices_raise(function, a):
    check_raises(la.LinAlgError, lambda a: function(a), a)


def test_norms_are_flat_at_zero():
    gradient = adlab.grad(lambda a: la.norm(a) + la.norm(a[0], 3) + la.norm(a, "nuc"))(np.zeros((2, 2)))
    assert not gradient.any()


def test_repeated_eigenvalues_matter_only_to_their_vectors():
    a = np.diag([1.0, 1.0, 3.0])
    check(lambda a: (np.sum(la.eigh(a)[0] ** 2), la.eigh(a)[1][:, -1] ** 2), a)
    with pytest.raises(la.LinAlgError, match="repeated"):
        adlab.grad(lambda a: project(la.eigh(a)[1]))(a)


def test_an_unselected_singular_matrix_poisons_nothing():
    def finite_part(a):
        sign, logarithm = la.slogdet(a)
        return np.sum(np.where(sign != 0, logarithm, 0))

    gradient = adlab.grad(finite_part)(np.stack([np.ones((2, 2)), np.eye(2)]))
    np.testing.assert_array_equal(gradient, [np.zeros((2, 2)), np.eye(2)])


@pytest.mark.long
def test_an_arbitrary_completion_of_a_basis_is_refused():
    def projector(a):
        null_space = la.svd(a).U[:, 2:]
        return null_space @ null_space.T

    check(projector, normal(5, 2))
    with pytest.raises(NotImplementedError, match="full_matrices"):
        adlab.grad(lambda a: la.svd(a).U[0, -1])(normal(5, 2))


def test_later_writes_do_not_reach_the_pullback():
    def overwrite(a, b):
        x = la.solve(a, b)
        a *= 2
        x *= x
        return x + la.solve(a, x)

    check(overwrite, dominant(3, 3), normal(3))


@pytest.mark.long
def test_forward_mode_has_tangents_for_all_but_the_free_columns():
    a, direction = normal(4, 2), normal(4, 2, seed=1)
    _, leading = adlab.jvp(lambda a: la.svd(a).U[0, 0], (a,), (direction,))
    assert leading == pytest.approx(np.sum(adlab.grad(lambda a: la.svd(a).U[0, 0])(a) * direction))
    with pytest.raises(la.LinAlgError, match="repeated"):
        adlab.jvp(lambda a: la.svd(a).U[0, 3], (a,), (direction,))


@pytest.mark.long
def test_second_derivative_of_a_singular_determinant():
    a, direction = np.array([[1.0, 2.0], [2.0, 4.0]]), np.array([[1.0, 2.0], [3.0, 4.0]])
    np.testing.assert_allclose(adlab.hvp(lambda a: la.det(a))(a, direction), [[4, -3], [-2, 1]], atol=1e-12)
