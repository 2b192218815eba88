"""Array programs large enough for threads, one for each way in which a loop's trips can meet."""

import numpy as np


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def totals(x):
    top = np.max(x)
    return top + np.log(np.sum(np.exp(x - top))) + np.min(np.sin(x))


def bias(b, x):
    return np.sum(np.tanh(x * b + b[0]) ** 2)


def pairs(r):
    return np.sum(1 / np.sqrt(1 + np.sum((r[:, None] - r[None]) ** 2, axis=2)))


def stencil(u):
    return np.sum(np.sqrt(1 + (u[2:, 1:] - u[:-2, 1:]) ** 2 + (u[1:-1, 1:] - u[1:-1, :-1]) ** 2))


def far_stencil(u):
    half = len(u) // 3
    return np.sum(np.sin(u[half:] * u[:-half]))


def mirrored(u):
    return np.sum(np.sin(u * u[::-1] + 2 * u))


def scatter(effects, x):
    return np.sum(np.cos(effects[np.arange(len(x)) % len(effects)] * x))


def repeated(row, x):
    return np.sum(np.sin(np.broadcast_to(row, x.shape) * x))


def windows(u):
    return np.sum(np.sin(np.lib.stride_tricks.sliding_window_view(u, 40)) ** 2)


def stepping(u):
    u = u.copy()
    for _ in range(3):
        u[1:-1] += 0.1 * np.tanh(u[2:] - u[:-2])
    return np.sum(np.concatenate([u, np.cos(u)]) ** 2)


def recurrence(x):
    return np.sum(np.sin(np.cumsum(np.sin(x)) * 1e-3))


def columns(x):
    return np.sum(np.sum(np.exp(0.1 * x), axis=0) ** 2) + np.sum(np.cos(x.T)[::2] ** 3)


CASES = {
    totals: [normal(1_100_003)],
    bias: [normal(50), normal(9001, 50)],
    pairs: [normal(401, 3)],
    stencil: [normal(701, 500)],
    far_stencil: [normal(400_001)],
    mirrored: [normal(400_001)],
    scatter: [normal(37), normal(400_001)],
    repeated: [normal(50), normal(9001, 50)],
    windows: [normal(20_001)],
    stepping: [normal(700_001)],
    recurrence: [normal(400_001)],
    columns: [normal(901, 500)],
}
