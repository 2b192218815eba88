"""Functions of three numbers that are built on ops with kinks and poles, and the points at which they are swept."""

import math

import numpy as np
from scipy import special, stats
from scipy.spatial import distance

INF, WEIGHTS = math.inf, np.array([0.7, -1.3, 2.1])
POINTS = [
    (0.0, 0.0, 0.0),
    (0.0, 0.5, 0.0),
    (0.5, 0.0, 1.0),
    (0.5, 0.5, 0.2),
    (1.0, 1.0, 1.0),
    (-INF, 0.5, 0.5),
    (0.5, INF, 0.0),
]


def length(u):
    return np.linalg.norm(u)


def square(r):
    return r * r


def lengths(x):
    return np.hypot(x, x[::-1])


def rescaled(x):
    r = np.abs(x)
    r *= 2
    return np.sum(r**2) + np.sum(r[1:] ** 4)


COMPOSITES = {
    "np.abs": lambda x: WEIGHTS @ np.abs(x),
    "abs cubed": lambda x: np.sum(np.abs(x) ** 3),
    "complex abs": lambda x: abs(complex(x[0], x[1]) * x[2]) ** 2,
    "np.hypot": lambda x: np.hypot(x[0], x[2]) * x[1],
    "norm": lambda x: np.linalg.norm(x),
    "norm 1 and inf": lambda x: np.linalg.norm(x, 1) + np.linalg.norm(x, np.inf),
    "norm 3": lambda x: np.linalg.norm(x, 3),
    "norm squared": lambda x: np.linalg.norm(x) ** 2,
    "norm in a helper": lambda x: length(x) ** 2,
    "square in a helper": lambda x: square(length(x) / 2),
    "array from a helper": lambda x: np.sum(lengths(x) ** 2 * WEIGHTS),
    "array of lengths": rescaled,
    "gaussian of a norm": lambda x: np.exp(-(r := length(x)) * r),
    "cosine of a norm": lambda x: np.cos(np.linalg.norm(x)),
    "norm of sizes": lambda x: np.linalg.norm(np.abs(x)) ** 2,
    "root squared": lambda x: np.sqrt(np.sum(x * x)) ** 2,
    "cdist squared": lambda x: np.sum(distance.cdist(x[None, :2], x[None, 1:]) ** 2),
    "std": lambda x: np.std(x),
    "std squared": lambda x: np.std(x) ** 2,
    "np.max": lambda x: np.max(x) ** 2,
    "np.min": lambda x: np.min(x) * x[1],
    "builtin max": lambda x: max(x[0], x[1], x[2]) ** 2,
    "maximum": lambda x: np.sum(np.maximum(x, x[::-1]) * np.fmin(x, 0.5)),
    "sort": lambda x: np.sum(np.sort(x) ** 2),
    "median": lambda x: np.median(x) ** 2,
    "clip": lambda x: WEIGHTS @ np.clip(x, 0, 1) ** 2,
    "where": lambda x: np.sum(np.where(x > 0.1, np.sqrt(x) / x, x * x)),
    "prod": lambda x: np.prod(x),
    "cumprod": lambda x: WEIGHTS @ np.cumprod(x),
    "np.power": lambda x: x[0] ** (x[1] + 3) + (x[2] + 1) ** x[0],
    "whole powers": lambda x: np.sum(x ** np.arange(3)),
    "logaddexp": lambda x: np.logaddexp(x[0], x[1]) + np.logaddexp2(x[2], x[1]),
    "logsumexp": lambda x: special.logsumexp(x),
    "weighted logsumexp": lambda x: special.logsumexp(WEIGHTS, b=x),
    "softmax": lambda x: WEIGHTS @ special.softmax(x),
    "entropy of a softmax": lambda x: np.sum(special.entr(special.softmax(x))),
    "entropy of a mask": lambda x: np.sum(special.entr(np.exp(x) * np.array([0.0, 1.0, 1.0]))),
    "divergence of masks": lambda x: stats.entropy(np.exp(x) * np.array([0.0, 1.0, 1.0]), np.exp(-x * x) + 1),
    "xlogy": lambda x: special.xlogy(x[0], x[1] + 1) + special.xlog1py(0.0, x[2] - 1),
    "sigmoids": lambda x: np.sum(special.expit(x) + np.tanh(x) + np.arctan(x) + special.ndtr(x)),
    "sinc": lambda x: np.sum(np.sinc(x) + special.exprel(x)),
    "huber": lambda x: np.sum(special.huber(1.5, x) + special.pseudo_huber(1.5, x)),
}
