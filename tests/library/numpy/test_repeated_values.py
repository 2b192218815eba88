"""Repeated eigenvalues and singular values: the derivative is right, or it raises."""

import numpy as np
import pytest
from checker import check, normal
from numpy import linalg as la
from scipy import linalg

import adlab

TURN, OTHER_TURN, WEIGHTS = la.qr(normal(4, 4)).Q, la.qr(normal(4, 4, seed=1)).Q, normal(4, 4, seed=2)
SKEWED = np.eye(4) + normal(4, 4, seed=3) / 4
GAPS = (0, 1e-15, 1e-13, 1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-1)


def symmetric(*values):
    return (TURN * values) @ TURN.T


def by_eigh(a):
    w, v = la.eigh((a + a.T) / 2)
    return (v * np.exp(w)) @ v.T


def by_eig(a):
    w, v = la.eig(a)
    return ((v * np.exp(w)) @ la.inv(v)).real


def by_svd(a):
    _, s, vh = la.svd(a)
    return (vh.T * np.exp(s * s)) @ vh


def slopes(f, a, step=1e-5):
    units = step * np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([(f(a + unit) - f(a - unit)) / (2 * step) for unit in units], a.shape)


@pytest.mark.long
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 3e-3)])
@pytest.mark.parametrize(
    ("function", "smooth", "matrix"),
    [
        (by_eigh, lambda a: linalg.expm((a + a.T) / 2), lambda w: symmetric(*w)),
        (by_eig, linalg.expm, lambda w: (SKEWED * w) @ la.inv(SKEWED)),
        (by_svd, lambda a: linalg.expm(a.T @ a), lambda w: (TURN * w) @ OTHER_TURN),
    ],
)
def test_a_matrix_function_is_right_or_raises_at_every_gap(function, smooth, matrix, dtype, tolerance):
    gradient, refused = adlab.grad(lambda a: np.sum(WEIGHTS * function(a))), set()
    for base in (0.0, 0.5):
        for gap in GAPS:
            a = matrix(np.array([base, base + gap, 0.8, 1.0])).astype(dtype)
            want = slopes(lambda a: np.sum(WEIGHTS * smooth(a)), a.astype(float))
            try:
                assert la.norm(gradient(a) - want) <= tolerance * la.norm(want), (base, gap)
            except la.LinAlgError:
                refused.add(gap)
    assert 0 in refused
    assert max(refused) <= (1e-8 if dtype is np.float64 else 1e-3)


def test_a_function_that_is_zero_at_the_tie_raises():
    def f(a):
        w, v = la.eigh(a)
        return np.sum(WEIGHTS * ((v * np.log(1 + w / 100)) @ v.T))

    with pytest.raises(la.LinAlgError, match="repeated"):
        adlab.grad(f)(symmetric(0, 0, 0, 1))


@pytest.mark.parametrize("function", [by_eigh, by_eig, by_svd])
def test_forward_mode_raises_at_a_tie(function):
    with pytest.raises(la.LinAlgError, match="repeated"):
        adlab.jvp(function, (symmetric(0, 0, 0.5, 1),), (WEIGHTS,))


def off_the_diagonal(a):
    w, v = la.eigh(a)
    rebuilt = (v * np.log(1 + w)) @ v.T
    return rebuilt[0, 1] + rebuilt[2, 2]


def by_outer_products(a):
    u, s, vh = la.svd(a, full_matrices=False)
    return sum(u[0, k] * s[k] * vh[k, 1] + u[2, k] * s[k] * vh[k, 2] for k in range(len(s)))


@pytest.mark.long
@pytest.mark.parametrize("function", [off_the_diagonal, by_outer_products])
def test_a_tie_that_no_seed_reveals_raises(function):
    gradient = adlab.grad(function)
    for a in (np.diag([0.0, 0, 1]), np.diag([1e-20, 3e-20, 1])):
        with pytest.raises(la.LinAlgError, match="repeated"):
            gradient(a)
        with pytest.raises(la.LinAlgError, match="repeated"):
            adlab.jvp(function, (a,), (np.ones((3, 3)),))


def test_forward_mode_passes_a_tie_among_unused_vectors():
    def leading(a):
        w, v = la.eigh((a + a.T) / 2)
        return w[-1] * v[0, -1] ** 2

    a = symmetric(0, 0, 0.5, 1)
    assert adlab.jvp(leading, (a,), (WEIGHTS,))[1] == pytest.approx(np.sum(slopes(leading, a) * WEIGHTS), rel=1e-6)


@pytest.mark.long
def test_the_largest_value_has_a_second_derivative_beside_a_tie():
    def largest(a):
        return la.eigvalsh(a)[-1] + la.norm(a, 2)

    a, step, gradient = symmetric(0, 0, 0.5, 1), 1e-5 * WEIGHTS, adlab.grad(largest)
    np.testing.assert_allclose(adlab.hvp(largest)(a, 2 * step), gradient(a + step) - gradient(a - step), atol=1e-11)


@pytest.mark.long
def test_ties_among_unused_vectors_are_harmless():
    def leading_component(x):
        w, v = la.eigh(x.T @ x)
        return w[-1] / np.sum(w), v[:, -1] ** 2, la.svd(x.T @ x)[2][0] ** 2, la.pinv(x.T @ x, 1e-9)

    check(leading_component, normal(2, 5))


@pytest.mark.long
@pytest.mark.parametrize("gap", [0, 1e-11])
def test_subspaces_and_rotations_have_a_derivative(gap):
    def projector(a):
        v = la.eigh(a)[1][:, 2:]
        return v @ v.T

    def rotation(a):
        u, _, vh = la.svd(a)
        return u @ vh

    check(projector, symmetric(0, gap, 1, 1 + gap))
    check(rotation, TURN + gap * WEIGHTS)


def test_a_zero_singular_value_is_tied_with_the_null_space():
    def rebuilt(a):
        u, s, vh = la.svd(a, full_matrices=False)
        return np.sum(WEIGHTS[:, :2] * ((u * np.log(1 + s)) @ vh))

    with pytest.raises(la.LinAlgError, match="repeated"):
        adlab.grad(rebuilt)(np.outer(normal(4), [1.0, 0.3]))


@pytest.mark.long
@pytest.mark.parametrize("a", [np.eye(3), TURN[:, :2], TURN[:3], np.diag([1.0, 1, 2])])
def test_polar_decomposition_at_rest(a):
    check(lambda a: (linalg.polar(a), linalg.polar(a * (1 + 2j), "left")), a)


@pytest.mark.long
def test_polar_decomposition_has_higher_derivatives_at_rest():
    def energy(a):
        return np.sum(WEIGHTS[:, :3] * linalg.polar(a)[0])

    a, step, gradient = TURN[:, :3], 1e-5 * normal(4, 3), adlab.grad(energy)
    np.testing.assert_allclose(adlab.hvp(energy)(a, 2 * step), gradient(a + step) - gradient(a - step), atol=1e-11)
    with pytest.raises(la.LinAlgError, match="deficient rank"):
        gradient(np.ones((4, 3)))


@pytest.mark.long
def test_a_defective_matrix_is_right_or_raises():
    gradient = adlab.grad(lambda a: np.sum(np.exp(la.eigvals(a))).real)
    for size, value, gap in np.ndindex(2, 2, len(GAPS)):
        block = np.diag([*(value + GAPS[gap] * np.arange(3)), 2.0]) + np.diag(np.arange(3) <= size, 1)
        for a in (block, block.T, SKEWED @ block @ la.inv(SKEWED)):
            try:
                np.testing.assert_allclose(gradient(a), linalg.expm(a).T, atol=1e-5, err_msg=str(a))
            except la.LinAlgError:
                assert GAPS[gap] < 1e-2


@pytest.mark.parametrize(
    "a",
    [
        np.diag([0.9, 0.8, 0.7], -1) + np.diag([1.2, 0, 0, 0]) + np.diag([1.5, 0, 0], 1),
        SKEWED @ (np.diag([2.0, 1, 1, 1]) + np.diag([0, 1.0, 1], 1)) @ la.inv(SKEWED),
    ],
)
def test_a_simple_eigenvalue_beside_defective_ones(a):
    check(lambda a: np.max(la.eigvals(a).real), a)


def test_bad_scaling_is_no_defect():
    a = np.array([[1.0, 1e12], [1e-12, 3.0]])
    np.testing.assert_allclose(adlab.grad(lambda a: np.sum(la.eigvals(a) ** 2).real)(a), 2 * a.T)
