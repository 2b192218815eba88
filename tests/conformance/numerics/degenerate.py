"""Smooth functions, at repeated eigenvalues or singular values. A clear error is acceptable; a wrong number is not."""

import numpy as np
from casekit import case


def at(*values):
    return lambda rng: tuple(np.array(v, dtype=float) if isinstance(v, list) else v for v in values)


def score(a):
    """Weighs every element differently."""
    flat = np.ravel(a)
    return np.sum(np.cos(np.arange(flat.size) + 0.3) * flat)


DIRECTION = np.array([0.3, 0.5, 0.7])


def exponential_by_eigh(a):
    w, v = np.linalg.eigh(a)
    return (v * np.exp(w)) @ v.T


@case(lambda rng: (np.outer(DIRECTION, DIRECTION),))
def matrix_function_by_eigh_at_rank_one(a):
    return score(exponential_by_eigh(a))


@case(lambda rng: (np.float32(np.eye(3) + np.outer(DIRECTION, DIRECTION)),))
def float32_matrix_function_by_eigh_at_a_repeated_eigenvalue(a):
    return score(exponential_by_eigh(a))


@case(lambda rng: (np.outer(DIRECTION, [1.0, 2.0, 3.0]),))
def matrix_function_by_eig_at_rank_one(a):
    w, v = np.linalg.eig(a)
    return score(((v * np.exp(w)) @ np.linalg.inv(v)).real)


@case(at([[0.0, 1.0], [-1.0, -2.0]]), expect=([[0.0, -2.0], [2.0, -4.0]],))
def eigenvalues_of_a_critically_damped_oscillator(a):
    return np.sum(np.linalg.eigvals(a) ** 2).real


@case(lambda rng: (np.eye(3),))
def nearest_rotation_by_svd_at_rest(deformation):
    u, _, vt = np.linalg.svd(deformation)
    return score(u @ vt)
