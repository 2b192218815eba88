"""Programs from twenty fields, from climate to typography."""

import cmath
import heapq
import math
import statistics
from abc import ABC, abstractmethod
from collections import Counter, deque, namedtuple
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import combinations, islice
from operator import attrgetter

import numpy as np
from casekit import case
from scipy import linalg, special, stats


@case(lambda rng: (0.55, 560.0), wrt=(0, 1))
def energy_balance_climate(D, co2):
    n = 6
    edges, dx = np.linspace(0, 1, n + 1, retstep=True)
    x = (edges[1:] + edges[:-1]) / 2
    lam = D * (1 - edges[1:-1] ** 2) / dx**2
    L = np.diag(lam, 1) + np.diag(lam, -1)
    L[np.diag_indices(n)] -= L.sum(1)
    factors = linalg.lu_factor((10 + 2) * np.eye(n) - L)
    T = 25 - 40 * x**2
    for _ in range(8):
        albedo = np.interp(T, [-15, 0], [0.6, 0.3])
        heating = 340 * (1.24 - 0.72 * x**2) * (1 - albedo) - 210 + 5.35 * np.log(co2 / 280)
        T = linalg.lu_solve(factors, 10 * T + heating)
    return T.mean()


@case(lambda rng: (rng.uniform(0.5, 2, 3), rng.uniform(0.3, 0.8, 3)), wrt=(0, 1))
def leslie_population_growth(fecundity, survival):
    leslie = np.zeros((4, 4))
    leslie[0, 1:] = fecundity
    leslie[np.arange(1, 4), np.arange(3)] = survival
    values, vectors = np.linalg.eig(leslie)
    dominant = np.argmax(values.real)
    stable = np.abs(vectors[:, dominant])
    stable /= stable.sum()
    projected = np.linalg.matrix_power(leslie, 6) @ np.array([50, 0, 0, 0])
    mismatch = np.linalg.norm(projected / projected.sum() - stable, ord=1)
    return np.log(values[dominant].real) + mismatch


@case(lambda rng: (rng.normal(size=3), rng.normal(size=(10, 3)), rng.exponential(size=10), rng.random(10) < 0.7))
def cox_partial_likelihood(beta, covariates, time, event):
    beta = np.asarray(beta, dtype=float)
    if beta.shape != covariates.shape[1:]:
        raise ValueError("one coefficient per covariate is required")
    order = np.argsort(-time, kind="stable")
    risk = (covariates - covariates.mean(axis=0, keepdims=True))[order] @ beta
    log_at_risk = np.logaddexp.accumulate(risk)
    penalty = 0.1 * np.linalg.norm(beta, 1) + 0.05 * np.inner(beta, beta)
    return -np.sum(risk - log_at_risk, where=event[order]) + penalty


@case(lambda rng: ({edge: rng.uniform(1, 5) for edge in ["ab", "ac", "bc", "bd", "ce", "de"]},))
def closeness_by_dijkstra(lengths):
    graph = {}
    for (u, v), length in lengths.items():
        graph.setdefault(u, []).append((v, length))
        graph.setdefault(v, []).append((u, length))
    best = dict.fromkeys(graph, math.inf)
    best["a"] = 0
    queue = [(0, "a")]
    while queue:
        distance, node = heapq.heappop(queue)
        if distance > best[node]:
            continue
        for neighbour, length in graph[node]:
            if distance + length < best[neighbour]:
                best[neighbour] = distance + length
                heapq.heappush(queue, (best[neighbour], neighbour))
    return sum(1 / d for node, d in best.items() if node != "a")


@case(lambda rng: (rng.normal(size=32), np.array([0.25, 0.5, 0.2])), wrt=(0, 1))
def welch_spectral_flatness(signal, taps):
    filtered = np.convolve(signal, taps / taps.sum(), mode="same")
    frames = np.lib.stride_tricks.sliding_window_view(filtered, 8)[::4]
    frames = (frames - frames.mean(axis=-1, keepdims=True)) * np.hanning(8)
    psd = np.mean(np.abs(np.fft.rfft(frames, n=16, axis=-1)) ** 2, axis=0)
    psd[1:-1] *= 2
    frequency = np.fft.rfftfreq(16, d=1 / 100)
    band = psd[(frequency > 5) & (frequency < 40)]
    return np.exp(np.log(band).mean()) / band.mean() + np.average(frequency, weights=psd) / 100


@case(lambda rng: (rng.uniform(0.1, 0.5, (4, 4)),))
def transmission_tomography(mu):
    rays = [mu.sum(axis=0), np.rot90(mu).sum(axis=0)]
    for view in (mu, np.fliplr(mu)):
        rays.append([np.sqrt(2) * np.trace(view, offset=k) for k in range(-2, 3)])
    expected = 200 * np.exp(-np.hstack(rays))
    counts = np.random.default_rng(3).poisson(60, size=expected.shape)
    gy, gx = np.gradient(mu, 0.5)
    total_variation = np.sqrt(gx**2 + gy**2 + 1e-4).sum()
    return -stats.poisson.logpmf(counts, expected).sum() + 2 * total_variation


@case(lambda rng: (rng.uniform(0.1, 0.4, 3), rng.uniform(0.05, 0.15, 4)), wrt=(0, 1))
def ac_power_flow_losses(load, reactance):
    lines = [(0, 1), (1, 2), (2, 3), (0, 3)]
    Y = np.zeros((4, 4), dtype=complex)
    for k, ends in enumerate(lines):
        Y[np.ix_(ends, ends)] += np.array([[1, -1], [-1, 1]]) / complex(0.02, reactance[k])
    S = -load * (1 + 0.3j)
    V = np.ones(4, dtype=complex)
    for _ in range(6):
        V[1:] = np.linalg.solve(Y[1:, 1:], np.conj(S / V[1:]) - Y[1:, 0] * V[0])
    losses = np.real(np.sum(V * (Y @ V).conj()))
    return 100 * losses + np.ptp(np.angle(V, deg=True)) + np.abs(V).min()


@dataclass
class Car:
    position: float
    speed: float
    history: list = field(default_factory=list)

    def drive(self, acceleration, dt):
        self.speed = max(self.speed + acceleration * dt, 0.0)
        self.position += self.speed * dt
        self.history.append(acceleration)


@case(lambda rng: ({"desired": 28.0, "headway": 1.4, "accel": 1.1, "brake": 2.0},))
def intelligent_driver_platoon(driver):
    def follow(car, ahead, *, desired, headway, accel, brake):
        wanted = 2 + car.speed * headway + car.speed * (car.speed - ahead.speed) / (2 * math.sqrt(accel * brake))
        return accel * (1 - (car.speed / desired) ** 4 - (wanted / (ahead.position - car.position - 4.5)) ** 2)

    cars = sorted((Car(35.0 * k, 20.0 - k) for k in range(3)), key=attrgetter("position"), reverse=True)
    leader, *followers = cars
    for step in range(8):
        commands = [follow(car, ahead, **driver) for ahead, car in zip(cars, followers)]
        for car, command in zip(cars, [-1.5 if step < 4 else 0.5] + commands):
            car.drive(command, dt=0.5)
    discomfort = statistics.fmean(a * a for car in followers for a in car.history)
    return discomfort + 0.01 * (leader.position - cars[-1].position)


@case(lambda rng: (rng.uniform(2, 3, 3).tolist(), 0.9), wrt=(0, 1))
def call_centre_waiting(arrivals, service_rate):
    agents = [4, 5, 4]
    waits = []
    for i in range(3):
        c = agents[i]
        a = arrivals[i] / service_rate
        if a >= c:
            return float("inf")
        top = a**c / math.factorial(c) * c / (c - a)
        bottom = top
        for k in range(c):
            bottom += a**k / math.factorial(k)
        waits.append(top / bottom / (c * service_rate - arrivals[i]))
    return float(np.dot(waits, arrivals) / sum(arrivals))


@case(lambda rng: (rng.normal(size=(4, 2)), rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2))), wrt=(0, 2))
def soft_policy_evaluation(logits, transitions, reward):
    gamma = 0.9
    policy = special.softmax(logits, axis=1)
    assert np.allclose(policy.sum(axis=1), 1)
    chain = np.einsum("sa,sat->st", policy, transitions)
    bonus = special.entr(policy).sum(axis=1)
    value = np.linalg.solve(np.identity(4) - gamma * chain, (policy * reward).sum(1) + 0.1 * bonus)
    q = reward + gamma * transitions @ value
    greedy = q.argmax(axis=1)
    return value[0] - np.mean(q[np.arange(4), greedy] - value)


@case(lambda rng: ({word: rng.normal(size=3) for word in ["the", "cat", "sat", "on", "mat"]},))
def skip_gram_loss(vectors):
    tokens = "The cat sat on the mat".lower().split()
    counts = Counter(tokens)
    vocabulary = sorted(counts)
    noise = np.array([counts[word] for word in vocabulary]) ** 0.75
    rng = np.random.default_rng(0)
    loss = 0.0
    for i, word in enumerate(tokens):
        context = np.mean([vectors[w] for w in tokens[max(0, i - 2) : i] + tokens[i + 1 : i + 3]], axis=0)
        loss -= special.log_expit(vectors[word] @ context)
        for negative in rng.choice(vocabulary, size=2, p=noise / noise.sum()):
            loss -= special.log_expit(-vectors[negative] @ context)
    return loss / len(tokens)


class Component(ABC):
    def __init__(self, value):
        if value <= 0:
            raise ValueError(f"{type(self).__name__} needs a positive value")
        self.value = value

    @abstractmethod
    def impedance(self, omega): ...


class Resistor(Component):
    def impedance(self, omega):
        return self.value


class Capacitor(Component):
    def impedance(self, omega):
        return 1 / (1j * omega * self.value)


@case(lambda rng: (rng.uniform(0.5, 2, 3), rng.uniform(0.5, 2, 3)), wrt=(0, 1))
def rc_ladder_response(resistances, capacitances):
    stages = [(Resistor(r), Capacitor(c)) for r, c in zip(resistances, capacitances, strict=True)]
    error = 0
    for omega in (0.1, 0.3, 0.6):
        voltage, current = 1 + 0j, 0j
        for series, shunt in reversed(stages):
            current += voltage / shunt.impedance(omega)
            voltage += current * series.impedance(omega)
        gain, phase = cmath.polar(1 / voltage)
        error += (20 * math.log10(gain) + 3) ** 2 + math.cos(phase)
    return error


@case(lambda rng: (rng.uniform(0.2, 0.8, 7),))
def rna_partition_function(energies):
    sequence = "GGCAUCC"
    pairs = {"GC", "CG", "AU", "UA", "GU", "UG"}

    @cache
    def z(i, j):
        if j - i < 2:
            return 1.0
        total = z(i, j - 1)
        for k in range(i, j - 1):
            if sequence[k] + sequence[j] in pairs:
                total += z(i, k - 1) * z(k + 1, j - 1) * math.exp((energies[k] + energies[j]) / 0.616)
        return total

    return -0.616 * math.log(z(0, len(sequence) - 1))


@case(lambda rng: (rng.uniform(0.6, 1.2, 6), rng.uniform(0.02, 0.1, 6)), wrt=(0, 1))
def lifting_line_wing(chord, twist):
    N, span = len(chord), 8
    theta = np.arange(1, N + 1).reshape(-1, 1) * np.pi / (2 * N)
    n = np.arange(1, 2 * N, 2)
    mu = (2 * np.pi * chord / (4 * span)).reshape(N, 1)
    lhs = np.sin(theta * n) * (1 + mu * n / np.sin(theta))
    A = np.linalg.lstsq(lhs, mu * twist[:, None], rcond=None)[0].ravel()
    area = 2 * np.trapezoid(chord, -span / 2 * np.cos(theta[:, 0]))
    AR = span**2 / area
    CL = np.pi * AR * A[0]
    CD = 0.01 + np.pi * AR * np.sum(n * np.power(A, 2))
    return CL / CD


Bond = namedtuple("Bond", "maturity coupon price")


@case(lambda rng: (np.array([0.03, -0.01, 0.02, 1.8]),))
def nelson_siegel_fit(params):
    def zero_rate(level, slope, curve, tau, t):
        loading = -math.expm1(-t / tau) / (t / tau)
        return level + slope * loading + curve * (loading - math.exp(-t / tau))

    def cashflows(bond):
        yield from ((year, bond.coupon) for year in range(1, bond.maturity + 1))
        yield bond.maturity, 100

    rate = partial(zero_rate, *params)
    market = map(Bond._make, [(1, 2.0, 99.6), (3, 3.0, 100.2), (5, 3.5, 101.0)])
    return sum((sum(c * math.exp(-rate(t) * t) for t, c in cashflows(b)) - b.price) ** 2 for b in market)


@case(lambda rng: (rng.uniform(0.1, 0.9, (3, 3)), np.array([5.1, 6.2, 7.3, 101.0])), wrt=(0, 1))
def crystal_structure_factors(sites, cell):
    a, b, c, beta = cell
    off = a * c * np.cos(np.radians(beta))
    reciprocal = linalg.inv([[a**2, 0, off], [0, b**2, 0], [off, 0, c**2]])
    hkl = np.indices((2, 2, 3)).reshape(3, -1).T[1:]
    s2 = np.einsum("ni,ij,nj->n", hkl, reciprocal, hkl) / 4
    atoms = np.vstack([sites, (sites * [-1, 1, -1] + [0, 0.5, 0]) % 1.0])
    form = np.multiply.outer(np.exp(-6 * s2), np.tile([6, 7, 8], 2))
    factors = (form * np.exp(2j * np.pi * hkl @ atoms.T)).sum(axis=1)
    intensity = (factors * factors.conjugate()).real
    return np.corrcoef(intensity, np.arange(len(hkl))[::-1])[0, 1]


@dataclass(frozen=True)
class Cell:
    charge: float
    polarisation: float = 0.0
    temperature: float = 298.0

    @property
    def open_circuit(self):
        return np.interp(self.charge, [0, 0.2, 0.8, 1], [3.0, 3.5, 3.95, 4.2])


@case(lambda rng: (rng.uniform(1, 3, 8), 0.05), wrt=(0, 1))
def battery_discharge(currents, resistance):
    cell, energy, recent = Cell(charge=0.93), 0.0, deque(maxlen=3)
    for current in currents:
        r = resistance * np.exp(2000 * (1 / cell.temperature - 1 / 298))
        voltage = cell.open_circuit - current * r - cell.polarisation - 0.05 * np.arcsinh(current / 2)
        energy += voltage * current * 0.1
        recent.append(voltage)
        cell = replace(
            cell,
            charge=np.clip(cell.charge - current * 0.1 / 3, 0, 1),
            polarisation=0.7 * cell.polarisation + 0.006 * current,
            temperature=cell.temperature + 2 * current**2 * r,
        )
    return energy + sum(recent) / len(recent)


@case(lambda rng: (rng.uniform(0, 10, (5, 2)), rng.normal(size=5), 4.0), wrt=(0, 1, 2))
def ordinary_kriging(boreholes, grades, reach):
    def variogram(h):
        return np.select([h == 0, h < reach], [0, 0.1 + 1.5 * h / reach - 0.5 * (h / reach) ** 3], default=1.1)

    n = len(grades)
    system = np.ones((n + 1, n + 1))
    np.fill_diagonal(system, 0)
    separations = np.array([math.dist(p, q) for p, q in combinations(boreholes, 2)])
    i, j = np.triu_indices(n, k=1)
    system[i, j] = system[j, i] = variogram(separations)
    rhs = np.append(variogram(np.linalg.norm(boreholes - (5, 5), axis=-1)), 1)
    weights = linalg.solve(system, rhs)
    return weights[:-1] @ grades - np.sqrt(weights @ rhs)


@case(lambda rng: (rng.uniform(0.01, 0.99, (4, 3)),))
def palette_colour_contrast(rgb):
    linear = rgb.copy()
    dark = linear <= 0.04045
    linear[dark] /= 12.92
    linear[~dark] = ((linear[~dark] + 0.055) / 1.055) ** 2.4
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    xyz = linear @ to_xyz.T / to_xyz.sum(axis=1)
    fx, fy, fz = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    lab = np.stack((116 * fy - 16, 500 * (fx - fy), 200 * (fy - fz)), axis=1)
    differences = [np.linalg.norm(p - q) for p, q in combinations(lab, 2)]
    return min(differences) + 0.1 * np.median(differences)


@case(lambda rng: (np.array([[0, 0], [1, 2], [3, 2.5], [4, 0]]) + rng.normal(0, 0.2, (4, 2)),))
def bezier_glyph_outline(control):
    def de_casteljau(points, t):
        if len(points) == 1:
            return points[0]
        return de_casteljau([(1 - t) * p + t * q for p, q in zip(points, islice(points, 1, None))], t)

    velocity = 3 * np.diff(control, axis=0)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    length = area = 0.0
    for t, w in zip((nodes + 1) / 2, weights / 2):
        (x, y), (dx, dy) = de_casteljau(list(control), t), de_casteljau(list(velocity), t)
        length += w * np.hypot(dx, dy)
        area += w * (x * dy - y * dx) / 2
    return abs(area) / length**2
