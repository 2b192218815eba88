"""Twenty small computations from science, engineering, statistics and finance."""

import itertools
import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
from casekit import case
from scipy import linalg, special, stats


@case(lambda rng: ([rng.uniform(2, 4), rng.uniform(0.1, 0.3), rng.uniform(5, 8)], 0.3), wrt=(0, 1))
def chemostat_productivity(kinetics, dilution):
    feed, half_saturation, inhibition = kinetics
    if dilution <= 0:
        raise ValueError("the dilution rate must be positive")
    tank = {"cells": 0.2, "sugar": feed}
    harvest = []
    for step in range(30):
        s = tank["sugar"]
        mu = 0.5 * s / (half_saturation + s + s**2 / inhibition)
        growth = mu * tank["cells"]
        tank["cells"] += 0.2 * (growth - dilution * tank["cells"])
        tank["sugar"] += 0.2 * (dilution * (feed - s) - growth / 0.45)
        if step >= 20:
            harvest.append(dilution * tank["cells"])
    return sum(harvest) / len(harvest)


@case(lambda rng: (rng.uniform(0.5, 2, 4), 0.8), wrt=(0, 1))
def sod_shock_tube(rho0, p_left):
    gam = 1.4
    N = 12
    U = np.zeros((3, N))
    U[0, :] = np.repeat(rho0, 3)
    U[2, : N // 2] = p_left / (gam - 1)
    U[2, N // 2 :] = 0.1 / (gam - 1)
    for _ in range(6):
        u = U[1, :] / U[0, :]
        p = (gam - 1) * (U[2, :] - 0.5 * U[0, :] * u**2)
        F = np.vstack([U[1, :], U[1, :] * u + p, u * (U[2, :] + p)])
        U[:, 1:-1] = 0.5 * (U[:, 2:] + U[:, :-2]) - 0.1 * (F[:, 2:] - F[:, :-2])
        U[:, 0] = U[:, 1]
        U[:, -1] = U[:, -2]
    return np.trapezoid(U[1, :] ** 2 / U[0, :], dx=1 / N)


@case(lambda rng: (rng.normal(size=(5, 4)), rng.normal(0, 0.5, (3, 4, 4))), wrt=(0, 1))
def causal_self_attention(tokens, weights):
    length, width = tokens.shape
    x = (tokens - tokens.mean(-1, keepdims=True)) / np.sqrt(tokens.var(-1, keepdims=True) + 1e-5)
    q, k, v = np.einsum("td,pde->pte", x, weights).reshape(3, length, 2, width // 2)
    scores = np.einsum("thd,shd->hts", q, k, optimize=True) / math.sqrt(width // 2)
    future = np.triu(np.ones((length, length), dtype=bool), k=1)
    scores[:, future] = -np.inf
    attention = special.softmax(scores, axis=-1)
    out = tokens + np.einsum("hts,shd->thd", attention, v).reshape(length, -1)
    out *= 0.5 * (1 + special.erf(out / np.sqrt(2)))
    targets = np.array([1, 3, 0, 2, 1])
    return -np.take_along_axis(special.log_softmax(out, axis=1), targets[:, None], axis=1).mean()


@dataclass
class Element:
    @property
    def matrix(self):
        return np.eye(2)

    def __call__(self, q):
        (a, b), (c, d) = self.matrix
        return (a * q + b) / (c * q + d)


@dataclass
class Gap(Element):
    length: float

    @property
    def matrix(self):
        return np.array([[1, self.length], [0, 1]])


@dataclass
class Lens(Element):
    focal: float

    @property
    def matrix(self):
        m = super().matrix
        m[1, 0] = -1 / self.focal
        return m


@case(lambda rng: (rng.uniform(50, 150, 2), rng.uniform(80, 200, 2), 0.4), wrt=(0, 1, 2))
def laser_beam_spot(focals, gaps, waist):
    wavelength = 1.064e-3
    bench = []
    for f, d in zip(focals, gaps, strict=True):
        bench += [Lens(focal=f), Gap(length=d)]
    q = 1j * math.pi * waist**2 / wavelength
    for element in bench:
        q = element(q)
    return math.sqrt(-wavelength / (math.pi * (1 / q).imag))


@case(lambda rng: (rng.uniform(0.01, 0.05, 4), 0.4), wrt=(0, 1))
def credit_default_swap_spread(hazards, recovery):
    def discount(rate, t):
        return math.exp(-rate * t)

    df = partial(discount, 0.03)
    quarterly = itertools.chain.from_iterable(itertools.repeat(h, 4) for h in hazards)
    survival = list(itertools.accumulate(quarterly, lambda s, h: s * math.exp(-h / 4), initial=1.0))
    periods = list(enumerate(itertools.pairwise(survival), start=1))
    protection = math.fsum(df((i - 0.5) / 4) * (a - b) for i, (a, b) in periods)
    annuity = math.fsum(df(i / 4) * (a + b) / 8 for i, (a, b) in periods)
    return 1e4 * (1 - recovery) * protection / annuity


@case(lambda rng: ([rng.uniform(25, 35), rng.uniform(15, 22), rng.uniform(8, 12)], 0.79), wrt=(0, 1))
def scuba_tissue_loading(depths, nitrogen):
    half_times = [5.0, 12.5, 27.0, 54.3]
    minutes = [12, 10, 8]
    tissues = [0.74] * 4
    for i in range(len(depths)):
        inspired = (1 + depths[i] / 10 - 0.0627) * nitrogen
        for j in range(4):
            tissues[j] = tissues[j] + (inspired - tissues[j]) * (1 - 2 ** (-minutes[i] / half_times[j]))
    worst = -999
    for j in range(4):
        a = 2 / half_times[j] ** (1 / 3)
        b = 1.005 - 1 / math.sqrt(half_times[j])
        ceiling = (tissues[j] - a) * b
        if ceiling > worst:
            worst = ceiling
    if worst > 2:
        print("Long decompression needed at %.2f bar" % worst)
    return worst


@case(lambda rng: (rng.uniform(0.8, 1.3, 6),))
def photonic_waveguide_index(profile):
    n = np.r_[1.44 * np.ones(3), 1.44 + 0.5 * profile, np.ones(3)]
    N = len(n)
    h = 0.15
    k0 = 2 * np.pi / 1.55
    e = np.ones(N - 1)
    D2 = (np.diag(e, -1) - 2 * np.eye(N) + np.diag(e, 1)) / h**2
    lam, V = linalg.eigh(D2 + np.diag((k0 * n) ** 2))
    idx = np.argsort(lam)[::-1]
    E = V[:, idx[0]]
    confinement = np.sum(E[3:9] ** 2) / np.dot(E, E)
    return np.sqrt(lam[idx[0]]) / k0 + 0.1 * confinement


@case(lambda rng: (rng.uniform(0.3, 1.5, 7), 0.85), wrt=(0, 1))
def weighted_pagerank_entropy(weights, damping):
    src = np.array([0, 0, 1, 2, 2, 3, 3])
    dst = np.array([1, 2, 2, 0, 3, 1, 4])
    out = np.bincount(src, weights=weights, minlength=5)
    dangling = out == 0
    rank = np.full(5, 0.2)
    for _ in range(15):
        new = np.zeros_like(rank)
        np.add.at(new, dst, rank[src] * weights / out[src])
        new += rank[dangling].sum() / rank.size
        rank = damping * new + (1 - damping) / rank.size
    return special.entr(rank).sum()


@dataclass
class Stand:
    diameters: list
    removed: list = field(default_factory=list)

    @property
    def basal_area(self):
        return sum(math.pi * (d / 200) ** 2 for d in self.diameters)

    def grow(self, vigour):
        crowding = math.exp(-2 * self.basal_area)
        self.diameters = [d + vigour * d**0.4 * crowding for d in self.diameters]

    def thin(self):
        self.diameters.sort(reverse=True)
        self.removed.append(self.diameters.pop())


@case(lambda rng: (rng.uniform(12, 35, 6), 0.5), wrt=(0, 1))
def forest_thinning_yield(diameters, vigour):
    stand = Stand(diameters.tolist())
    for year in range(1, 11):
        stand.grow(vigour)
        if year % 4 == 0:
            stand.thin()
    return sum(1.2e-4 * d**2.5 for d in stand.diameters + stand.removed)


@case(lambda rng: (rng.uniform(0.5, 1.1), rng.uniform(0.1, 0.5)), wrt=(0, 1))
def milankovitch_summer_insolation(mean_anomaly, eccentricity):
    def iterate(f, x):
        while True:
            yield x
            x = f(x)

    def anomaly(m):
        steps = iterate(lambda e: e - (e - eccentricity * math.sin(e) - m) / (1 - eccentricity * math.cos(e)), m)
        return next(b for a, b in itertools.pairwise(steps) if abs(a - b) < 1e-13)

    def insolation(m):
        e = anomaly(m)
        x, y = math.cos(e) - eccentricity, math.sqrt(1 - eccentricity**2) * math.sin(e)
        declination = math.asin(math.sin(math.radians(23.4)) * math.sin(math.atan2(y, x)))
        hour = math.acos(-math.tan(1.0) * math.tan(declination))
        height = hour * math.sin(1.0) * math.sin(declination) + math.cos(1.0) * math.cos(declination) * math.sin(hour)
        return height / math.hypot(x, y) ** 2

    return 1361 / math.pi * sum(map(insolation, (mean_anomaly + 0.3 * k for k in range(4)))) / 4


@case(lambda rng: ({"acid": rng.uniform(0.08, 0.12), "pKa": 4.76, "base": 0.1},))
def titration_curve_misfit(solution):
    readings = {5: 4.1, 10: 4.6, 15: 4.95}
    ka = pow(10, -solution["pKa"])
    error = 0
    for volume, measured in readings.items():
        acid = solution["acid"] * 25 / (25 + volume)
        sodium = solution["base"] * volume / (25 + volume)
        h = 1e-6
        count = 0
        while count < 25:
            balance = h + sodium - 1e-14 / h - acid * ka / (ka + h)
            slope = 1 + 1e-14 / h**2 + acid * ka / (ka + h) ** 2
            h -= balance / slope
            count += 1
        error += (-math.log10(h) - measured) ** 2
    return error


@case(lambda rng: (rng.uniform(20, 200, 3), rng.uniform(200, 600, 2)), wrt=(0, 1))
def magnetotelluric_sounding(rho, h):
    mu0 = 4e-7 * np.pi
    w = 2 * np.pi * np.logspace(-1, 2, 5)
    Z = np.sqrt(1j * w * mu0 * rho[-1])
    for j in range(len(h) - 1, -1, -1):
        k = np.sqrt(1j * w * mu0 / rho[j])
        Zj = k * rho[j]
        T = np.tanh(k * h[j])
        Z = Zj * (Z + Zj * T) / (Zj + Z * T)
    rhoa = np.abs(Z) ** 2 / (w * mu0)
    phi = np.angle(Z, deg=True)
    return np.linalg.norm(np.log10(rhoa) - 2) + np.mean((phi - 45) ** 2) / 100


@case(lambda rng: (rng.normal(size=(10, 3)), rng.normal(size=(10, 2))), wrt=(0, 1))
def canonical_correlation(x, y):
    if len(x) != len(y):
        raise ValueError(f"unequal sample sizes {len(x)} and {len(y)}")
    p = x.shape[1]
    cov = np.cov(x, y, rowvar=False)
    cov[np.diag_indices_from(cov)] += 1e-2
    lx = linalg.cholesky(cov[:p, :p], lower=True)
    ly = linalg.cholesky(cov[p:, p:], lower=True)
    half = linalg.solve_triangular(lx, cov[:p, p:], lower=True)
    whitened = linalg.solve_triangular(ly, half.T, lower=True)
    correlations = np.linalg.svd(whitened, compute_uv=False)
    return -0.5 * np.log1p(-(correlations**2)).sum()


class Controller:
    def __init__(self, gain):
        self.gain = gain

    def update(self, error):
        return self.gain * error


class InsulinPump(Controller):
    def __init__(self, gain, lead):
        super().__init__(gain)
        self.lead = lead
        self._history = deque([0.0], maxlen=3)

    def update(self, error):
        self._history.append(error)
        trend = self._history[-1] - self._history[0]
        return max(0.0, super().update(error) + self.lead * trend)


@case(lambda rng: (rng.uniform(0.01, 0.03), rng.uniform(0.01, 0.02)), wrt=(0, 1))
def artificial_pancreas_risk(gain, lead):
    pump = InsulinPump(gain, lead)
    glucose, action, risk = 160.0, 0.0, 0.0
    for t in range(20):
        action += 0.2 * (0.03 * pump.update(glucose - 110) - action)
        glucose += 6 * math.exp(-t / 5) - 0.02 * (glucose - 100) - action * glucose
        risk += 22.77 * (math.log(glucose) ** 1.084 - 5.381) ** 2
    return risk / 20


@case(lambda rng: (rng.uniform(1, 3, 4), 0.7), wrt=(0, 1))
def shapley_cost_share(demands, scale):
    players = range(len(demands))

    def cost(coalition):
        return sum(demands[i] for i in coalition) ** scale if coalition else 0.0

    def share(i):
        others = [j for j in players if j != i]
        groups = (c for r in players for c in itertools.combinations(others, r))
        return sum((cost((*c, i)) - cost(c)) / math.comb(len(others), len(c)) for c in groups) / len(players)

    return math.prod(cost((i,)) - share(i) for i in players)


@case(lambda rng: ({"noun": rng.uniform(0.3, 0.6), "attach": rng.uniform(0.2, 0.5)},))
def grammar_inside_probability(p):
    words = "she saw stars with telescopes".split()
    rules = [("S", "NP", "VP", 1.0), ("PP", "P", "NP", 1.0), ("NP", "NP", "PP", 1 - p["noun"])]
    rules.append(("VP", "V", "NP", 1 - p["attach"]))
    rules.append(("VP", "VP", "PP", p["attach"]))
    tags = {"saw": "V", "with": "P"}
    chart = defaultdict(float)
    for i, word in enumerate(words):
        tag = tags.get(word, "NP")
        chart[i, i + 1, tag] = p["noun"] / 3 if tag == "NP" else 1.0
    for width in range(2, len(words) + 1):
        for i in range(len(words) - width + 1):
            for k in range(i + 1, i + width):
                for parent, left, right, weight in rules:
                    chart[i, i + width, parent] += weight * chart[i, k, left] * chart[k, i + width, right]
    return math.log(chart[0, len(words), "S"], 2)


@case(lambda rng: (rng.uniform(0.8, 1.2, 3), 0.1), wrt=(0, 1))
def magnet_coil_uniformity(radii, offset):
    r, z = np.meshgrid(np.linspace(0.05, 0.25, 3), np.linspace(-0.2, 0.2, 4))
    z0 = np.array([-0.5, offset, 0.5])
    Bz = np.zeros(r.shape)
    for i in range(3):
        a = radii[i]
        dz = z - z0[i]
        Q = (a + r) ** 2 + dz**2
        m = 4 * a * r / Q
        K, E = special.ellipk(m), special.ellipe(m)
        Bz = Bz + (K + E * (a**2 - r**2 - dz**2) / ((a - r) ** 2 + dz**2)) / np.sqrt(Q)
    return np.std(Bz.flatten(order="F"), ddof=1) / np.mean(Bz)


@case(lambda rng: (rng.normal(0, 0.5, 3), rng.normal(0, 0.5, 2)), wrt=(0, 1))
def site_occupancy_survey(beta, alpha):
    rng = np.random.default_rng(11)
    habitat = np.column_stack([np.ones(8), rng.standard_normal((8, 2))])
    effort = rng.uniform(size=(8, 3))
    seen = (rng.random((8, 3)) < 0.3).astype(float)
    seen[[1, 5], [2, 0]] = np.nan
    psi = special.expit(habitat @ beta)
    detect = special.expit(np.polyval(alpha, effort))
    visited = ~np.isnan(seen)
    visits = stats.bernoulli.logpmf(np.nan_to_num(seen), detect)
    loglik = np.log(psi) + visits.sum(axis=1, where=visited)
    never = np.nansum(seen, axis=1) == 0
    loglik[never] = np.logaddexp(loglik[never], np.log1p(-psi[never]))
    return -loglik.sum() - stats.t.logpdf(beta, df=4, scale=2.5).sum()


Stream = namedtuple("Stream", "temperature pressure work")


@dataclass(frozen=True)
class Compressor:
    ratio: float
    efficiency: float = 0.85

    def process(self, s):
        rise = s.temperature * (self.ratio ** (2 / 7) - 1) / self.efficiency
        return Stream(s.temperature + rise, s.pressure * self.ratio, s.work - 1.005 * rise)


class Turbine(Compressor):
    def process(self, s):
        drop = s.temperature * self.efficiency * (1 - self.ratio ** (-2 / 7))
        return s._replace(temperature=s.temperature - drop, pressure=s.pressure / self.ratio, work=s.work + 1.1 * drop)


@case(lambda rng: (rng.uniform(2.5, 4, 2), 1500.0), wrt=(0, 1))
def gas_turbine_efficiency(ratios, firing):
    air = reduce(lambda s, c: c.process(s), map(Compressor, ratios), Stream(288.0, 1.0, 0.0))
    assert firing > air.temperature, "the combustor must heat the air"
    heat = 1.1 * (firing - air.temperature)
    hot = air._replace(temperature=firing, pressure=0.96 * air.pressure)
    return Turbine(hot.pressure, efficiency=0.9).process(hot).work / heat


@case(lambda rng: (rng.uniform(2900, 3100), 30.0), wrt=(0, 1))
def radiocarbon_calibration(age, error):
    calendar = np.arange(3000.0, 3500.0, 25.0)
    curve = 2800 + 0.9 * (calendar - 3000) + 20 * np.sin(calendar / 40)
    sigma = np.hypot(error, np.linspace(12, 18, calendar.size))
    density = stats.norm.pdf(age, loc=curve, scale=sigma)
    density /= density.sum()
    mean = np.average(calendar, weights=density)
    spread = np.sqrt(np.average((calendar - mean) ** 2, weights=density))
    median = np.interp(0.5, np.cumsum(density), calendar)
    return float(median - 1950 + 2 * spread)
