"""Programs from twenty fields, from cosmology to nutrition."""

import copy
import itertools
import logging
import math
import operator
import random
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, reduce
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from casekit import case
from numpy.polynomial import chebyshev
from scipy import linalg, special, stats

log = logging.getLogger(__name__)


@case(lambda rng: ({"h0": 70.0, "matter": 0.3, "w": -0.95}, np.sort(rng.uniform(0.1, 1.2, 5))))
def supernova_hubble_diagram(params, redshift):
    cosmo = SimpleNamespace(**params)
    z = np.linspace(0, redshift, 9, axis=-1)
    expansion = np.sqrt(cosmo.matter * (1 + z) ** 3 + (1 - cosmo.matter) * (1 + z) ** (3 * (1 + cosmo.w)))
    comoving = 299792.458 / cosmo.h0 * np.trapezoid(np.reciprocal(expansion), x=z, axis=1)
    modulus = 5 * np.log10((1 + redshift) * comoving) + 25
    covariance = 0.02 * np.eye(5) + 0.005
    return stats.multivariate_normal(mean=modulus, cov=covariance).logpdf(44 + 5.6 * np.log10(redshift))


@case(lambda rng: (rng.uniform(20, 60, 3), rng.uniform(-1, 1, 3), rng.uniform(-3, 3, 3)), wrt=(0, 1, 2))
def three_jet_invariant_mass(pt, eta, phi):
    momenta = np.array([np.sqrt((pt * np.cosh(eta)) ** 2 + 25), pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)])
    metric = np.diag([1, -1, -1, -1])
    total = momenta.sum(axis=1)
    mass = np.sqrt(total @ metric @ total)
    dphi = (np.subtract.outer(phi, phi) + np.pi) % (2 * np.pi) - np.pi
    separation = np.square(dphi) + np.square(eta[:, None] - eta)
    np.fill_diagonal(separation, np.inf)
    i, j = np.unravel_index(np.argmin(separation), separation.shape)
    return np.log(special.voigt_profile(mass - 125, 8.0, 2.0)) + np.arctanh(total[3] / total[0]) * separation[i, j]


@case(lambda rng: (rng.uniform(0.08, 0.12, 6), 1.2), wrt=(0, 1))
def reactor_criticality(absorption, D):
    N, h = len(absorption), 8.0
    ab = np.zeros((3, N))
    ab[0, 1:] = ab[2, :-1] = -D / h**2
    ab[1, :] = 2 * D / h**2 + absorption
    fission = np.array([0, 0.12, 0.13, 0.13, 0.12, 0])
    flux, k = np.ones(N), 1
    for _ in range(12):
        new = linalg.solve_banded((1, 1), ab, fission * flux / k)
        k *= np.vdot(fission, new) / np.vdot(fission, flux)
        flux = new / linalg.norm(new)
    log.debug("k_eff = %.5f", k)
    return k + 0.1 * flux.max() / flux.mean()


@case(lambda rng: (rng.normal(size=3), rng.normal(size=(8, 3, 3)), rng.integers(0, 3, 8), 0.7), wrt=(0, 3))
def nested_logit_mode_choice(taste, attributes, choice, dissimilarity):
    utility = attributes @ taste
    car, transit = np.split(utility, [1], axis=1)
    inclusive = special.logsumexp(transit / dissimilarity, axis=1, keepdims=True)
    upper = special.log_softmax(np.hstack((car, dissimilarity * inclusive)), axis=1)
    log_p = np.repeat(upper, [1, 2], axis=1)
    log_p[:, 1:] += transit / dissimilarity - inclusive
    return -log_p[range(len(choice)), choice].mean()


class Soil(Enum):
    SAND = 34
    CLAY = 22

    @property
    def friction(self):
        return math.tan(math.radians(self.value))


@dataclass(slots=True)
class Slice:
    weight: float
    incline: float
    soil: Soil

    def resistance(self, cohesion, safety):
        m = math.cos(self.incline) + math.sin(self.incline) * self.soil.friction / safety
        return (2 * cohesion + self.weight * self.soil.friction) / m


@case(lambda rng: (rng.uniform(2, 5, 5), 14.0, 9.0), wrt=(0, 1, 2))
def bishop_slope_stability(heights, radius, cohesion):
    slices = [
        Slice(weight=38 * h, incline=math.asin((2 * i - 1) / radius), soil=Soil.CLAY if i < 3 else Soil.SAND)
        for i, h in enumerate(heights)
    ]
    driving = sum(s.weight * math.sin(s.incline) for s in slices)
    safety = 1.0
    for _ in range(100):
        previous, safety = safety, sum(s.resistance(cohesion, safety) for s in slices) / driving
        if abs(safety - previous) < 1e-13:
            break
    else:
        raise RuntimeError("Bishop's iteration did not converge")
    return safety


@case(lambda rng: (rng.normal(size=(6, 3)), rng.normal(size=(6, 3))))
def protein_superposition(mobile, reference):
    p = mobile - mobile.mean(0)
    q = reference - reference.mean(0)
    u, _, vt = np.linalg.svd(p.T @ q)
    if np.linalg.det(u @ vt) < 0:
        u[:, -1] *= -1
    aligned = np.linalg.multi_dot([p, u, vt])
    deviation = np.linalg.norm(aligned - q, axis=1)
    return np.sqrt(np.mean(deviation**2)) - np.mean(1 / (1 + (deviation / 1.5) ** 2))


@case(lambda rng: (28.0, 0.6, 0.012), wrt=(0, 1, 2))
def golf_ball_carry(speed, angle, drag):
    ball = {"pos": [0, 0], "vel": [speed * math.cos(angle), speed * math.sin(angle)]}
    path = []
    dt = 0.2
    while ball["pos"][1] >= 0:
        path.append(copy.deepcopy(ball))
        v = math.sqrt(ball["vel"][0] ** 2 + ball["vel"][1] ** 2)
        ball["vel"][0] -= drag * v * ball["vel"][0] * dt
        ball["vel"][1] -= (9.81 + drag * v * ball["vel"][1]) * dt
        for axis in range(2):
            ball["pos"][axis] += ball["vel"][axis] * dt
    x0, y0 = path[-1]["pos"]
    x1, y1 = ball["pos"]
    return x0 + (x1 - x0) * y0 / (y0 - y1)


@case(lambda rng: (np.array([0.3, 0.15, 0.25, -0.08]),))
def dixon_coles_home_win(params):
    home, attack, defence, rho = params.tolist()
    lam, mu = math.exp(home + attack), math.exp(defence - attack)
    goals = np.arange(7)
    grid = np.outer(np.exp(stats.poisson.logpmf(goals, mu=lam)), np.exp(stats.poisson.logpmf(goals, mu=mu)))
    grid[:2, :2] *= [[1 - lam * mu * rho, 1 + lam * rho], [1 + mu * rho, 1 - rho]]
    grid /= grid.sum()
    outcome = {"home": np.tril(grid, -1).sum(), "draw": grid.trace(), "away": np.triu(grid, 1).sum()}
    odds = {"home": 2.1, "draw": 3.4, "away": 3.6}
    return outcome["home"] + max(outcome[k] * odds[k] - 1 for k in outcome)


@case(lambda rng: (rng.uniform(0.5, 1, 6), 0.55 * np.arange(6) + rng.normal(0, 0.03, 6)), wrt=(0, 1))
def phased_array_sidelobes(taper, positions):
    theta = np.deg2rad(np.arange(-80, 81, 10))
    steering = np.exp(-2j * np.pi * np.sin(theta)[:, None] * positions[None, :])
    w = taper.astype(complex)
    w *= steering[10]
    pattern = np.abs(steering @ w.conj())
    dB = 20 * np.log10(pattern / np.max(pattern))
    main = np.argmax(dB)
    sidelobes = np.delete(dB, np.s_[main - 1 : main + 2])
    return np.mean(np.sort(sidelobes)[-3:])


@case(lambda rng: (rng.normal(size=(3, 4)),))
def blahut_arimoto_capacity(scores):
    channel = np.exp(scores)
    channel /= channel.sum(axis=1)[:, np.newaxis]

    def improve(prior):
        gain = prior * np.exp(special.rel_entr(channel, prior @ channel).sum(axis=1))
        return gain / gain.sum()

    def iterate(f, x):
        while True:
            yield x
            x = f(x)

    prior = next(itertools.islice(iterate(improve, np.full(3, 1 / 3)), 8, None))
    output = prior @ channel
    return -(output * np.log2(output)).sum() + prior @ special.xlogy(channel, channel).sum(axis=1) / math.log(2)


class Block:
    def __init__(self, *parts):
        self.parts = parts

    def __call__(self, hours):
        return math.prod(part(hours) for part in self.parts)


class Redundant(Block):
    def __call__(self, hours):
        return 1 - reduce(operator.mul, (1 - part(hours) for part in self.parts))


@case(lambda rng: ({"pump": (1.5, 900.0), "valve": (2.2, 1500.0), "sensor": (1.1, 2500.0)},))
def system_reliability(weibulls):
    def unit(name):
        shape, life = weibulls[name]
        return lambda hours: 1 - stats.weibull_min.cdf(hours, shape, scale=life)

    train = Block(unit("pump"), unit("valve"))
    plant = Block(Redundant(train, train), unit("sensor"))
    shortest = min(life * math.gamma(1 + 1 / shape) for shape, life in weibulls.values())
    return plant(500) + plant(shortest)


@case(lambda rng: (rng.uniform(20, 30, 3), rng.uniform(4, 8, 3)), wrt=(0, 1))
def newsvendor_profit(orders, sigma):
    mean = np.array([22.0, 25.0, 28.0])
    z = (orders - mean) / sigma
    shortage = sigma * (stats.norm.pdf(z) - z * (1 - stats.norm.cdf(z)))
    sold = mean - shortage
    profit = 9 * sold + 1 * (orders - sold) - 4 * orders
    simulated = np.random.default_rng(11).normal(mean, sigma, size=(20, 3))
    outcomes = (8 * np.minimum(simulated, orders) - 3 * orders).sum(axis=1)
    print(f"expected profit {profit.sum():8.2f}")
    return profit.sum() + 0.2 * np.percentile(outcomes, 10)


@case(lambda rng: (rng.uniform(0.3, 1, 3), rng.uniform(0, 6, 3), 0.1), wrt=(0, 1, 2))
def tidal_constituents(amplitude, phase, trend):
    t = np.arange(0, 36, 3.0)
    speeds = 2 * np.pi / np.array([12.42, 12.0, 23.93])
    level = np.cos(np.outer(t, speeds) - phase).dot(amplitude) + trend * t / 24
    level[[3, 7]] = np.nan
    ok = ~np.isnan(level)
    p = np.polyfit(t[ok], level[ok], 1)
    detrended = level - np.polyval(p, t)
    return np.nanmax(detrended) - np.nanmin(detrended) + np.nanstd(detrended) + np.nanmean(level)


class Quaternion(NamedTuple):
    w: float
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0

    @classmethod
    def from_rotation(cls, vector):
        angle = np.linalg.norm(vector)
        return cls(np.cos(angle / 2), *(0.5 * np.sinc(angle / (2 * np.pi)) * vector))

    def __matmul__(self, other):
        u, v = np.array(self[1:]), np.array(other[1:])
        return Quaternion(self.w * other.w - u @ v, *(self.w * v + other.w * u + np.cross(u, v)))


@case(lambda rng: (rng.normal(0, 0.4, 3), np.array([4.0, 6.0, 7.0])), wrt=(0, 1))
def satellite_detumbling(initial_rate, inertia):
    rate, attitude = np.array(initial_rate), Quaternion(1.0)
    for _ in range(6):
        torque = np.clip(-2 * rate, a_min=-0.5, a_max=0.5)
        rate += 0.5 * (torque - np.cross(rate, inertia * rate)) / inertia
        attitude @= Quaternion.from_rotation(0.5 * rate)
    return 2 * math.acos(abs(attitude.w)) + 0.5 * inertia @ rate**2


@case(lambda rng: (rng.uniform(800, 1200, 4), rng.uniform(1.5, 2.5, 4)), wrt=(0, 1))
def shear_building_modes(k, m):
    M = np.diagflat(m)
    K = np.diag(k + np.append(k[1:], 0)) - np.diag(k[1:], 1) - np.diag(k[1:], -1)
    w2, Phi = linalg.eigh(K, M)
    T = 2 * np.pi / np.sqrt(w2)
    Sa = np.piecewise(T, [T < 0.15, T > 0.5], [lambda t: 1 + 10 * t, lambda t: 1.25 / t, 2.5])
    Gamma = Phi.T @ M @ np.ones(4)
    U = Phi * (Gamma * Sa * 9.81 / w2)
    drift = np.diff(U, axis=0, prepend=0)
    return np.sqrt(np.sum(drift**2, 1)).max()


@case(lambda rng: (rng.normal(size=(5, 2)), rng.normal(size=(5, 4))))
def tsne_embedding_cost(embedding, data):
    def squared_distances(points):
        norms = np.sum(np.square(points), axis=1)
        return np.add(np.add(-2 * np.dot(points, points.T), norms).T, norms)

    n = embedding.shape[0]
    p = np.exp(-squared_distances(data) / 4) * ~np.eye(n, dtype=bool)
    p = np.maximum(p / p.sum(), 1e-12)
    q = 1.0 / (1.0 + squared_distances(embedding))
    q.flat[:: n + 1] = 0.0
    q /= np.sum(q)
    np.maximum(q, 1e-12, out=q)
    return np.sum(p * np.log(p / q))


@case(lambda rng: (rng.normal(size=(4, 2)), rng.normal(size=(3, 2)), rng.normal(size=3)), wrt=(0, 1, 2))
def recommender_sgd_epoch(users, films, bias):
    ratings = [(0, 0, 5), (0, 2, 3), (1, 1, 4), (2, 0, 1), (2, 1, 2), (3, 2, 4)]
    random.Random(4).shuffle(ratings)
    p, q, b = users.copy(), films.copy(), list(bias)
    for user, film, stars in ratings:
        error = stars - (3 + b[film] + p[user].dot(q[film]))
        old = p[user, :].copy()
        p[user, :] += 0.05 * (error * q[film] - 0.1 * old)
        q[film, :] += 0.05 * (error * old - 0.1 * q[film])
        b[film] += 0.05 * error
    u, f, stars = map(np.array, zip(*ratings))
    predicted = 3 + np.take(b, f) + (p[u] * q[f]).sum(-1)
    return ((predicted - stars) ** 2).mean() ** 0.5


class GrowthModel:
    def __init__(self, alpha, beta):
        self.alpha, self.beta = alpha, beta

    @cached_property
    def steady_state(self):
        return (self.alpha * self.beta) ** (1 / (1 - self.alpha))

    def consumption(self, capital, coefficients):
        return np.exp(chebyshev.chebval(capital / self.steady_state - 1, coefficients))


@case(lambda rng: (np.array([-0.95, 0.33, -0.05]) + rng.normal(0, 0.01, 3), (0.33, 0.96)), wrt=(0, 1))
def euler_equation_errors(coefficients, calibration):
    model = GrowthModel(*calibration)
    capital = np.linspace(0.7 * model.steady_state, 1.3 * model.steady_state, num=5)
    today = model.consumption(capital, coefficients)
    saved = capital**model.alpha - today
    tomorrow = model.consumption(saved, coefficients)
    errors = 1 - model.beta * today / tomorrow * model.alpha * saved ** (model.alpha - 1)
    return np.log10(np.mean(errors**2))


@case(lambda rng: (rng.normal(size=(4, 4)), 0.5), wrt=(0, 1))
def vorticity_spectral_step(vorticity, viscosity):
    k = np.fft.fftfreq(4, 1 / 4)
    kx, ky = np.meshgrid(k, k, indexing="ij")
    k2 = kx**2 + ky**2
    w = np.fft.fft2(vorticity)
    for _ in range(3):
        psi = np.divide(w, k2, out=np.zeros_like(w), where=k2 != 0)
        u, v, wx, wy = (np.fft.ifft2(1j * a).real for a in (ky * psi, -kx * psi, kx * w, ky * w))
        w = (w - 0.1 * np.fft.fft2(u * wx + v * wy)) * np.exp(-0.1 * viscosity * k2)
    return 0.5 * np.mean(np.real(np.fft.ifft2(w)) ** 2)


@case(lambda rng: ({food: rng.uniform(80, 250) for food in ("oats", "milk", "beans")},))
def diet_plan_penalty(grams):
    table = {
        "oats": {"energy": 389, "protein": 17, "fibre": 11},
        "milk": {"energy": 61, "protein": 3.2},
        "beans": {"energy": 127, "protein": 9, "fibre": 6},
    }
    totals = {}
    for food, amount in grams.items():
        if not isinstance(amount, (int, float)) or math.isnan(amount):
            raise TypeError("amount of " + food + " must be a number, not " + str(amount))
        for nutrient in table[food]:
            totals[nutrient] = totals.get(nutrient, 0) + amount / 100 * table[food][nutrient]
    penalty = abs(totals.pop("energy") - 2000) / 2000
    for nutrient, needed in [("protein", 56), ("fibre", 30)]:
        if totals[nutrient] < needed:
            penalty += (1 - totals[nutrient] / needed) ** 2
    return penalty + 0.001 * sum(grams.values())
