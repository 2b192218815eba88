"""Twenty more small computations, each from a different field."""

import cmath
import heapq
import itertools
import math
import operator
import random
import statistics
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce

import numpy as np
from casekit import case
from scipy import linalg, special, stats


@case(lambda rng: ([rng.uniform(0.6, 1.4), rng.uniform(0.6, 1.4), rng.uniform(0.6, 1.4)], 0.8), wrt=(0, 1))
def bm25_ranking_loss(boosts, length_weight):
    documents = ["red apple pie apple", "green apple", "red wine and red cheese pie", "cheese pie"]
    query = ["red", "apple", "pie"]
    average = statistics.mean(len(d.split()) for d in documents)
    scores = []
    for d in documents:
        counts = Counter(d.split())
        norm = 1 - length_weight + length_weight * counts.total() / average
        score = 0
        for i in range(len(query)):
            if query[i] not in counts:
                continue
            n = len([other for other in documents if query[i] in other])
            idf = math.log(1 + (4 - n + 0.5) / (n + 0.5))
            score += boosts[i] * idf * counts[query[i]] * 2.2 / (counts[query[i]] + 1.2 * norm)
        scores.append(score)
    return math.log(sum([math.exp(s) for s in scores])) - scores[0]


@case(lambda rng: (rng.uniform(0.3, 0.7), rng.uniform(0.8, 1.2, 5)), wrt=(0, 1))
def journal_bearing_load(ecc, visc):
    n = 11
    th, dth = np.linspace(0, np.pi, n, retstep=True)
    H = lambda t: 1 + ecc * np.cos(t)
    mid = (th[:-1] + th[1:]) / 2
    c = H(mid) ** 3 / np.kron(visc, np.ones(2))
    ab = np.zeros((3, n - 2))
    ab[0, 1:] = c[1:-1]
    ab[1, :] = -(c[:-1] + c[1:])
    ab[2, :-1] = c[1:-1]
    p = linalg.solve_banded((1, 1), ab, 6 * dth * np.diff(H(mid)))
    p = np.hstack((0, p, 0))
    Wx = np.trapezoid(p * np.cos(th), th)
    Wy = np.trapezoid(p * np.sin(th), th)
    return np.sqrt(Wx**2 + Wy**2)


@case(lambda rng: (rng.normal(0, 0.5, (2, 2, 4)), rng.normal(size=(6, 4))), wrt=(0, 1))
def coupling_flow_likelihood(layers, data):
    z = data.copy()
    logdet = np.zeros(len(z))
    mask = np.arange(z.shape[1]) % 2 == 0
    for w in layers:
        log_scale, shift = np.split(z[:, mask] @ w, 2, axis=-1)
        np.tanh(log_scale, out=log_scale)
        z[:, ~mask] = z[:, ~mask] * np.exp(log_scale) + shift
        logdet += log_scale.sum(axis=1)
        mask = np.roll(mask, 1)
    base = stats.multivariate_normal.logpdf(z, mean=np.zeros(4), cov=np.eye(4))
    return -np.mean(base + logdet) / (4 * np.log(2))


class Section(ABC):
    @property
    @abstractmethod
    def area(self): ...

    @property
    @abstractmethod
    def perimeter(self): ...

    def conveyance(self, roughness=0.025):
        return self.area * (self.area / self.perimeter) ** (2 / 3) / roughness


@dataclass(frozen=True)
class Trapezoid(Section):
    width: float
    depth: float
    side: float = 1.5

    @cached_property
    def area(self):
        return self.depth * (self.width + self.side * self.depth)

    @property
    def perimeter(self):
        return self.width + 2 * self.depth * math.hypot(1, self.side)


@case(lambda rng: (rng.uniform(4, 6), rng.uniform(8, 12), 2.5), wrt=(0, 1, 2))
def canal_backwater_depth(width, discharge, weir_depth):
    section = Trapezoid(width, weir_depth)
    for _ in range(10):
        top = section.width + 2 * section.side * section.depth
        froude2 = discharge**2 * top / (9.81 * section.area**3)
        if froude2 >= 1:
            raise ValueError(f"supercritical flow at depth {section.depth:.2f} m")
        friction = (discharge / section.conveyance()) ** 2
        section = replace(section, depth=section.depth - 100 * (8e-4 - friction) / (1 - froude2))
    return section.depth


@case(lambda rng: (rng.uniform(0.55, 0.7), rng.uniform(0.3, 0.45)), wrt=(0, 1))
def tennis_set_probability(serve, receive):
    def game(p):
        q = 1 - p
        return p**4 * (1 + 4 * q + 10 * q**2) + 20 * (p * q) ** 3 * p**2 / (1 - 2 * p * q)

    hold, steal = map(game, (serve, receive))

    @cache
    def win(a, b):
        if a == b == 5:
            return hold * steal / (hold * steal + (1 - hold) * (1 - steal))
        if 6 in (a, b):
            return float(a > b)
        p = steal if (a + b) % 2 else hold
        return p * win(a + 1, b) + (1 - p) * win(a, b + 1)

    return win(0, 0)


@case(lambda rng: (rng.uniform(0.5, 2, 6).tolist(),))
def huffman_code_redundancy(frequencies):
    total = sum(frequencies)
    heap = []
    entropy = 0
    for i in range(len(frequencies)):
        p = frequencies[i] / total
        entropy -= p * math.log2(p)
        heapq.heappush(heap, (p, "abcdef"[i]))
    length = 0
    while len(heap) > 1:
        p1, name1 = heapq.heappop(heap)
        p2, name2 = heapq.heappop(heap)
        length += p1 + p2
        heapq.heappush(heap, (p1 + p2, name1 + name2))
    return length - entropy


@case(lambda rng: (rng.uniform(0.02, 0.15, (4, 4)), rng.uniform(50, 100, 4)), wrt=(0, 1))
def leontief_carbon_footprint(A, d):
    n = np.size(A, 0)
    if np.any(np.sum(A, 0) >= 1):
        raise ValueError("economy is not productive")
    L = np.linalg.inv(np.identity(n) - A)
    f = np.array([[0.9, 0.4, 0.1, 0.25]])
    x = L.dot(d.reshape(-1, 1))
    keep = np.setdiff1d(np.arange(n), [1])
    xr = linalg.solve(np.eye(n - 1) - A[np.ix_(keep, keep)], np.delete(d, 1))
    loss = 1 - xr.sum() / x.sum()
    return (f @ x).item() * loss


@case(lambda rng: (rng.normal(size=(6, 6)), rng.normal(size=(6, 6))), wrt=(0, 1))
def structural_similarity(image, reference):
    taps = np.hanning(5)[1:-1]
    window = np.outer(taps, taps) / taps.sum() ** 2

    def blur(a):
        patches = np.lib.stride_tricks.sliding_window_view(np.pad(a, 1, mode="reflect"), (3, 3))
        return np.tensordot(patches, window, axes=2)

    mx, my = blur(image), blur(reference)
    vx, vy, cxy = blur(image**2) - mx**2, blur(reference**2) - my**2, blur(image * reference) - mx * my
    span = np.ptp(reference)
    c1, c2 = np.square(np.array([0.05, 0.1]) * span)
    return np.mean((2 * mx * my + c1) * (2 * cxy + c2) / ((mx**2 + my**2 + c1) * (vx + vy + c2)))


@dataclass
class Point:
    x: float
    y: float

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return self + -1 * other

    def __rmul__(self, k):
        return Point(k * self.x, k * self.y)

    def __abs__(self):
        return math.hypot(self.x, self.y)

    @classmethod
    def polar(cls, r, angle):
        return cls(r * math.cos(angle), r * math.sin(angle))


@case(lambda rng: (rng.uniform(0.8, 1.1), rng.uniform(2.4, 2.7, 2)), wrt=(0, 1))
def four_bar_straightness(crank, links):
    coupler, rocker = links
    pivot = Point(2.0, 0.0)
    heights = []
    for degrees in range(90, 271, 30):
        pin = Point.polar(crank, math.radians(degrees))
        diagonal = pivot - pin
        opening = math.acos((coupler**2 + abs(diagonal) ** 2 - rocker**2) / (2 * coupler * abs(diagonal)))
        tracer = pin + 2 * Point.polar(coupler, math.atan2(diagonal.y, diagonal.x) + opening)
        heights.append(tracer.y)
    level = statistics.fmean(heights)
    return math.sqrt(sum((h - level) ** 2 for h in heights))


@case(lambda rng: (rng.uniform(0.5, 2, 3), 0.8), wrt=(0, 1))
def corrosion_impedance_fit(resistances, exponent):
    def series(*parts):
        return lambda w: sum(part(w) for part in parts)

    def parallel(*parts):
        return lambda w: 1 / sum(1 / part(w) for part in parts)

    def constant_phase(q):
        return lambda w: cmath.exp(-0.5j * math.pi * exponent) / (q * w**exponent)

    electrolyte, pore, transfer = ((lambda w, r=r: complex(r, 0)) for r in resistances)
    cell = series(electrolyte, parallel(constant_phase(0.01), series(pore, parallel(transfer, constant_phase(0.5)))))
    measured = {0.1: 3.4 - 0.2j, 1: 3.0 - 0.4j, 10: 2.3 - 0.3j, 100: 1.8 - 0.5j}
    return sum(abs(cell(w) / z - 1) ** 2 for w, z in measured.items())


@case(lambda rng: ({"speed": rng.uniform(0.8, 1.2), "turn": rng.uniform(0.2, 0.4), "noise": 0.2},))
def flocking_order_parameter(settings):
    rng = random.Random(4)
    birds = []
    for i in range(5):
        birds.append({"x": rng.uniform(0, 3), "y": rng.uniform(0, 3), "angle": rng.uniform(-2, 2)})
    for step in range(4):
        before = [dict(b) for b in birds]
        for bird in birds:
            pull = 0.0
            for other in before:
                distance = math.dist((bird["x"], bird["y"]), (other["x"] + 0.01, other["y"]))
                pull += math.exp(-distance) * math.sin(other["angle"] - bird["angle"])
            bird["angle"] += settings["turn"] * pull + rng.gauss(0, settings["noise"])
            bird["x"] += settings["speed"] * math.cos(bird["angle"])
            bird["y"] += settings["speed"] * math.sin(bird["angle"])
    east = sum(math.cos(b["angle"]) for b in birds)
    north = sum(math.sin(b["angle"]) for b in birds)
    return (east**2 + north**2) ** 0.5 / len(birds)


@case(lambda rng: (rng.uniform(1, 3, 3), rng.uniform(0.3, 0.8)), wrt=(0, 1))
def nmr_chemical_exchange(shifts, kex):
    R2 = 0.2
    dt = 0.25
    K = kex * (np.ones((3, 3)) - 3 * np.eye(3))
    P = linalg.expm((1j * np.diag(shifts) - R2 * np.eye(3) + K) * dt)
    M = np.ones((3, 1), dtype=complex) / 3
    fid = np.zeros(16, dtype=complex)
    for k in range(16):
        fid[k] = np.sum(M)
        M = P @ M
    fid[0] /= 2
    S = np.real(np.fft.fftshift(np.fft.fft(fid * np.hamming(32)[16:], 32)))
    f = np.fft.fftshift(np.fft.fftfreq(32, dt))
    return np.sum(f * S**2) / np.sum(S**2)


@case(lambda rng: (rng.normal(size=(9, 2)), rng.normal(size=(2, 2))), wrt=(0, 1))
def gaussian_mixture_em(x, means):
    n, d = x.shape
    covs = np.tile(np.eye(d), (len(means), 1, 1))
    weights = np.full(len(means), 1 / len(means))
    for _ in range(3):
        delta = x[:, np.newaxis] - means
        maha = np.einsum("nki,kij,nkj->nk", delta, np.linalg.inv(covs), delta)
        joint = np.log(weights) - 0.5 * (maha + np.linalg.slogdet(2 * np.pi * covs).logabsdet)
        evidence = special.logsumexp(joint, axis=1, keepdims=True)
        resp = np.exp(joint - evidence)
        mass = resp.sum(0)
        weights, means = mass / n, resp.T @ x / mass[:, None]
        delta = x[:, None, :] - means[None]
        covs = np.einsum("nk,nki,nkj->kij", resp / mass, delta, delta)
        covs[..., range(d), range(d)] += 0.1
    return evidence.mean()


class Stage:
    def __init__(self, propellant, *, isp, structure=0.1):
        self.propellant = propellant
        self.exhaust = 9.80665 * isp
        self.dry = structure * propellant**0.95

    @property
    def propellant(self):
        return self._propellant

    @propellant.setter
    def propellant(self, value):
        if not math.isfinite(value) or value < 0:
            raise ValueError("invalid propellant mass")
        self._propellant = value

    @property
    def mass(self):
        return self.dry + self.propellant


@case(lambda rng: (rng.uniform(0.8, 1.2, 3) * [400, 90, 15], 5.0), wrt=(0, 1))
def rocket_staging_margin(loads, payload):
    stack = [Stage(load, isp=isp) for load, isp in zip(loads, (290, 345, 440))]
    speed = 0.0
    while stack:
        before = payload + sum(map(operator.attrgetter("mass"), stack))
        burning = stack.pop(0)
        speed += burning.exhaust * math.log(before / (before - burning.propellant))
        burning.propellant = 0.0
    return speed / 9400 - 1


@case(lambda rng: (tuple(rng.uniform(0.2, 0.6, 3)), rng.uniform(8, 12, 12)), wrt=(0, 1))
def holt_winters_error(smoothing, sales):
    alpha, beta, gamma = smoothing

    def update(state, y):
        level, trend, (season, *rest), errors = state
        new = alpha * y / season + (1 - alpha) * (level + trend)
        slope = beta * (new - level) + (1 - beta) * trend
        seasons = (*rest, gamma * y / new + (1 - gamma) * season)
        return new, slope, seasons, errors + (y - (level + trend) * season,)

    start = sum(itertools.islice(sales, 4)) / 4
    *_, errors = reduce(update, sales[4:], (start, 0.0, tuple(y / start for y in sales[:4]), ()))
    return math.sqrt(sum(map(operator.mul, errors, errors)) / len(errors))


@case(lambda rng: ([[rng.uniform(80, 120), rng.uniform(-30, 30)] for _ in range(3)], 1.0), wrt=(0, 1))
def fatigue_crack_growth(blocks, crack_mm):
    cycles = [20000, 5000, 12000]
    a = crack_mm / 1000
    history = np.array([])
    for i in range(len(blocks)):
        amplitude = blocks[i][0]
        mean = blocks[i][1]
        ratio = (mean - amplitude) / (mean + amplitude)
        for j in range(5):
            shape = math.sqrt(1 / math.cos(math.pi * a / 0.1))
            k = shape * (mean + amplitude) * math.sqrt(math.pi * a) * (1 - ratio) ** 0.5
            a = a + cycles[i] / 5 * 1e-11 * math.pow(k, 3)
            if a > 0.04:
                print("failed in block", i, "at", round(a * 1000, 1), "mm")
                return 40.0
        history = np.append(history, a)
    return history[-1] * 1000


@case(lambda rng: (rng.uniform(1.5, 3), rng.uniform(1.3, 1.6)), wrt=(0, 1))
def mie_scattering_efficiency(x, m):
    n = np.arange(1, 7)
    psi = lambda k, z: np.sqrt(np.pi * z / 2) * special.jv(k + 0.5, z)
    xi = lambda k, z: psi(k, z) + 1j * np.sqrt(np.pi * z / 2) * special.yv(k + 0.5, z)
    mx = m * x
    D = psi(n - 1, mx) / psi(n, mx) - n / mx
    ta = D / m + n / x
    tb = D * m + n / x
    an = (ta * psi(n, x) - psi(n - 1, x)) / (ta * xi(n, x) - xi(n - 1, x))
    bn = (tb * psi(n, x) - psi(n - 1, x)) / (tb * xi(n, x) - xi(n - 1, x))
    Qsca = 2 / x**2 * np.sum((2 * n + 1) * (an * np.conj(an) + bn * np.conj(bn)))
    return Qsca.real


@case(lambda rng: (rng.uniform(0.5, 1.5, (8, 3)), 2.0), wrt=(0, 1))
def radiotherapy_plan_score(influence, fraction):
    labels = np.array(["tumour"] * 4 + ["lung"] * 3 + ["cord"])
    beams = np.array([24.0, 20.0, 18.0])
    dose = influence @ beams
    dose[labels != "tumour"] *= 0.4
    ratio = np.where(labels == "tumour", 10.0, 3.0)
    equivalent = dose * (fraction + ratio) / (2 + ratio)
    tumour = equivalent[np.flatnonzero(labels == "tumour")]
    d95, d5 = np.percentile(tumour, [5, 95])
    control = np.exp(-1e3 * np.exp(-0.15 * tumour)).prod() ** 0.25
    organ = np.linalg.norm(equivalent[np.isin(labels, ["lung", "cord"])], ord=4) / np.sqrt(2)
    complication = stats.norm.cdf(organ, loc=35, scale=8)
    return control * (1 - complication) - 0.1 * (d5 - d95) / np.median(tumour)


@dataclass(slots=True)
class Fishery:
    biomass: float
    growth: float
    capacity: float = 100.0

    def seasons(self, efforts):
        for effort in efforts:
            catch = -self.biomass * math.expm1(-0.3 * effort)
            self.biomass -= catch
            self.biomass *= math.exp(self.growth * (1 - self.biomass / self.capacity))
            yield effort, catch


@case(lambda rng: (rng.uniform(0.3, 1.5, 6), rng.uniform(0.3, 0.6)), wrt=(0, 1))
def fishery_present_value(efforts, growth):
    stock = Fishery(biomass=70.0, growth=growth)
    value = 0.0
    for year, (effort, catch) in enumerate(stock.seasons(efforts)):
        price = 5 * catch**-0.2
        value += (price * catch - 8 * effort) / 1.05**year
    shortfall = min(stock.biomass - 0.6 * stock.capacity, 0)
    return value - 0.1 * shortfall**2


@case(lambda rng: (rng.uniform(1, 3, 2), rng.uniform(0.5, 1.5), 0.2), wrt=(0, 1, 2))
def bayesian_trial_assurance(prior, concentration, margin):
    a, b = concentration * prior
    patients = 8

    def predictive(k):
        return math.comb(patients, k) * math.exp(special.betaln(a + k, b + patients - k) - special.betaln(a, b))

    def confidence(k):
        width = (1 - margin) / 12
        nodes = itertools.islice(itertools.count(margin + width / 2, width), 12)
        return width * sum(stats.beta.pdf(p, a + k, b + patients - k) for p in nodes)

    outcomes = {k: predictive(k) for k in filter(lambda k: k >= 3, range(patients + 1))}
    return sum(chance * confidence(k) for k, chance in outcomes.items())
