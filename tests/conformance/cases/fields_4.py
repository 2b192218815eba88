"""Programs from twenty fields, from magnetic resonance to music."""

import bisect
import functools
import itertools
import math
import statistics
import warnings
from collections import defaultdict
from dataclasses import astuple, dataclass, field

import numpy as np
import scipy.linalg as la
from casekit import case
from numpy.polynomial import Polynomial
from scipy import special, stats


@case(lambda rng: (rng.uniform(10, 60, 5), (900.0, 80.0)), wrt=(0, 1))
def mri_bloch_signal(flips, relaxation):
    T1, T2 = relaxation
    E1, E2 = np.exp(-10 / T1), np.exp(-10 / T2)
    M = np.zeros((3, 4))
    M[2, :] = 1
    signal = np.array([])
    for a in np.radians(flips):
        M = np.array([[1, 0, 0], [0, np.cos(a), np.sin(a)], [0, -np.sin(a), np.cos(a)]]) @ M
        Mxy = (M[0] + 1j * M[1]) * E2 * np.exp(1j * np.linspace(-1, 1, 4))
        M[0], M[1] = Mxy.real, Mxy.imag
        M[2] = 1 + (M[2] - 1) * E1
        signal = np.append(signal, abs(Mxy.mean()))
    return signal.std() + signal[-1]


@case(lambda rng: (rng.normal(0, 0.2, 3), np.array([500.0, -0.1, 0.02]), rng.normal(size=(5, 3))), wrt=(0, 1, 2))
def camera_reprojection(rotation_vector, intrinsics, points):
    angle = np.linalg.norm(rotation_vector)
    cross = np.cross(np.eye(3), rotation_vector / angle)
    rotation = np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross
    pose = np.concatenate([rotation, [[0.1], [0.0], [6.0]]], axis=1)
    camera = np.insert(points, 3, 1.0, axis=1) @ pose.T
    xy = camera[:, :2] / camera[:, 2:]
    focal, *distortion = intrinsics
    r2 = np.einsum("...i,...i", xy, xy)
    xy *= Polynomial([1, *distortion])(r2)[:, None]
    observed = np.random.RandomState(0).uniform(-80, 80, xy.shape)
    return special.huber(30.0, focal * xy - observed).mean()


@case(lambda rng: ({"s": 0.08, "h": 0.3, "mutation": 0.01},))
def wright_fisher_fixation(params):
    copies = 6
    states = np.arange(copies + 1)
    p = states / copies
    s, h = params["s"], params["h"]
    favoured = p**2 * (1 + s) + p * (1 - p) * (1 + h * s)
    p = favoured / (favoured + p * (1 - p) * (1 + h * s) + (1 - p) ** 2)
    p = p + params.get("mutation", 0.0) * (1 - 2 * p)
    transition = np.exp(stats.binom.logpmf(k=states, n=copies, p=p[:, None]))
    transient = transition[1:-1, 1:-1]
    fundamental = la.inv(np.eye(*transient.shape) - transient)
    return (fundamental @ transition[1:-1, -1])[0] + 0.01 * fundamental[0].sum()


@case(lambda rng: (rng.uniform(100, 200, 7), 2.0), wrt=(0, 1))
def shallow_ice_glacier(thickness, softness):
    H = np.copy(thickness)
    bed = 2000 - 60.0 * np.arange(H.size)
    dx, t, years = 500.0, 0.0, 2.0
    while t < years:
        surface = bed + H
        slope = np.ediff1d(surface) / dx
        D = 1e-5 * softness * (0.5 * (H[:-1] + H[1:])) ** 5 * np.abs(slope) ** 2
        dt = min(0.2 * dx**2 / D.max(), years - t)
        flux = np.r_[0, -D * slope, 0]
        H += dt * (np.minimum(0.007 * (surface - 1950), 2) - np.diff(flux) / dx)
        H[H < 0] = 0
        t += dt
    return np.sum(H * np.arange(H.size)) / np.sum(H)


@case(lambda rng: ([[rng.uniform(8, 14), rng.uniform(20, 28)] for _ in range(8)], 0.6), wrt=(0, 1))
def crop_biomass(weather, extinction):
    degree_days, leaf_area, biomass = 0, 0.4, 0
    for low, high in weather:
        average = (low + high) / 2
        degree_days += max(average - 8, 0)
        stage = "leafy" if degree_days < 45 else "filling"
        sunlight = 0.16 * math.sqrt(high - low) * 30
        growth = 1.4 * sunlight * (1 - math.e ** (-extinction * leaf_area))
        biomass += growth
        match stage:
            case "leafy":
                leaf_area += 0.02 * growth
            case "filling":
                leaf_area *= 0.97
    print("Biomass is %.1f g/m2" % biomass)
    return biomass


@dataclass
class Stack:
    x: float
    y: float
    height: float
    emission: float = 50.0

    def __post_init__(self):
        if not all(map(math.isfinite, astuple(self))):
            raise ValueError("stack parameters must be finite")

    def concentration(self, x, y, wind):
        downwind = x - self.x
        sy, sz = 0.08 * downwind / np.sqrt(1 + 1e-4 * downwind), 0.06 * downwind / np.sqrt(1 + 1.5e-3 * downwind)
        return 2 * self.emission / wind * stats.norm.pdf(y, self.y, sy) * stats.norm.pdf(self.height, scale=sz)


@case(lambda rng: ([{"x": 0.0, "y": 10.0, "height": 30.0}, {"x": 80.0, "y": -25.0, "height": 45.0}], 4.0), wrt=(0, 1))
def gaussian_plume_exposure(sources, wind):
    y, x = np.mgrid[-50:51:50, 400:1001:300]
    stacks = [Stack(**source) for source in sources]
    ground = 1e6 * sum(stack.concentration(x, y, wind) for stack in stacks)
    return np.log(ground.max(axis=(0, 1)) + ground.mean())


@case(lambda rng: (rng.uniform(1.5, 3, 3), np.array([0.5, 0.3, 0.2])), wrt=(0, 1))
def distillation_tray_stepping(volatility_steps, distillate):
    volatility = np.flip(np.cumprod(volatility_steps))
    reflux = 2.5

    def tray(vapour, _):
        liquid = vapour / volatility
        liquid = liquid / sum(liquid)
        return (reflux * liquid + distillate) / (reflux + 1)

    *_, feed = profile = list(itertools.accumulate(range(5), tray, initial=distillate))
    fenske = math.log(distillate[0] / distillate[1] * feed[1] / feed[0], volatility[0] / volatility[1])
    return fenske + np.asarray(profile)[:, 0].mean()


@case(lambda rng: (rng.uniform(0.3, 1.5, (3, 3)),))
def ising_transfer_matrix(couplings):
    spins = np.array(list(itertools.product([-1, 1], repeat=3)))
    vertical, horizontal, fields = couplings / 2.3
    within = (spins * np.roll(spins, -1, axis=1)) @ vertical + spins @ fields
    between = functools.reduce(np.kron, [np.exp(j * np.array([[1, -1], [-1, 1]])) for j in horizontal])
    half = np.exp(within / 2)
    *_, second, first = np.linalg.eigvalsh(half[:, None] * between * half)
    correlation_length = 1 / np.log(first / second)
    return -2.3 * np.log(first) / 3 + correlation_length


@case(lambda rng: (rng.normal(0.3, 0.5, 6), -1.5), wrt=(0, 1))
def random_effects_meta_analysis(effects, log_tau):
    variances = np.array([0.04, 0.09, 0.02, 0.12, 0.05, 0.07])
    study = np.array([0, 0, 1, 2, 2, 2])
    blocks = [np.diag(variances[study == s]) + np.exp(2 * log_tau) for s in np.unique(study)]
    covariance = la.block_diag(*blocks)
    factor = la.cho_factor(covariance, lower=True, check_finite=False)
    weights = la.cho_solve(factor, np.ones_like(effects))
    pooled = weights @ effects / weights.sum()
    residual = effects - pooled
    _, logdet = np.linalg.slogdet(covariance)
    reml = logdet + np.log(weights.sum()) + residual @ la.cho_solve(factor, residual)
    return reml / 2 + special.erfc(abs(pooled) * np.sqrt(weights.sum() / 2))


@case(lambda rng: (rng.uniform(20000, 120000, 6).tolist(), [0.1, 0.22, 0.35]), wrt=(0, 1))
def income_tax_gini(incomes, rates):
    thresholds = [0, 30000, 75000]
    net = []
    for income in incomes:
        band = bisect.bisect_right(thresholds, income) - 1
        tax = (income - thresholds[band]) * rates[band]
        for lower in range(band):
            tax += (thresholds[lower + 1] - thresholds[lower]) * rates[lower]
        net += [income - tax]
    net.sort()
    n = len(net)
    gini = 2 * sum(rank * x for rank, x in enumerate(net, start=1)) / (n * sum(net)) - (n + 1) / n
    return gini + statistics.median(net) / statistics.mean(net)


@case(lambda rng: (np.vstack([np.eye(3), -np.eye(3)]) + rng.normal(0, 0.1, (6, 3)),))
def mesh_mean_curvature(vertices):
    faces = np.array(list(itertools.product((0, 3), (1, 4), (2, 5))))
    laplacian = np.zeros_like(vertices)
    for shift in range(3):
        i, j, k = np.roll(faces, shift, axis=1).T
        a, b = vertices[i] - vertices[k], vertices[j] - vertices[k]
        double_area = np.linalg.norm(np.cross(a, b), axis=1)
        pull = ((a * b).sum(1) / double_area)[:, None] * (a - b) / 2
        np.add.at(laplacian, i, pull)
        np.subtract.at(laplacian, j, pull)
    mass = np.bincount(faces.ravel(), weights=np.repeat(double_area / 6, 3), minlength=len(vertices))
    volume = np.abs(np.linalg.det(vertices[faces])).sum() / 6
    return np.sum(np.sum(laplacian**2, axis=1) / mass) / 4 + volume


@case(lambda rng: (rng.normal(1, 1.2, 7),))
def hamming_belief_propagation(llr):
    checks = [{0, 1, 2, 4}, {1, 2, 3, 5}, {0, 2, 3, 6}]
    to_bit = defaultdict(float)

    def belief(bit, skip=None):
        return llr[bit] + sum(to_bit[c, bit] for c, bits in enumerate(checks) if bit in bits and c != skip)

    for _ in range(3):
        to_check = {(c, b): math.tanh(belief(b, skip=c) / 2) for c, bits in enumerate(checks) for b in bits}
        to_bit.update({(c, b): 2 * math.atanh(math.prod(to_check[c, o] for o in checks[c] - {b})) for c, b in to_check})
    return sum(math.log1p(math.exp(-belief(bit))) for bit in range(7))


@case(lambda rng: (np.array([0.4, 0.3, 1.2]), rng.uniform(0.2, 1.5, 8).cumsum()), wrt=(0, 1))
def hawkes_order_arrivals(theta, times):
    if (theta <= 0).any() or not np.all(np.diff(times) > 0):
        raise ValueError("rates must be positive and times increasing")
    baseline, jump, decay = theta
    if jump / decay > 0.9:
        warnings.warn("process is nearly explosive", stacklevel=2)
    lag = times[:, None] - times
    past = np.tri(len(times), k=-1, dtype=bool)
    kernel = np.zeros(lag.shape)
    kernel[past] = jump * np.exp(-decay * lag[past])
    horizon = times[-1] + 1
    compensator = baseline * horizon - jump / decay * np.expm1(-decay * (horizon - times)).sum()
    return np.log(baseline + kernel.sum(-1)).sum() - compensator


@case(lambda rng: (rng.uniform(-4, -3.5), rng.uniform(-2.7, -2.2), rng.uniform(20, 60, 3)), wrt=(0, 1, 2))
def aquifer_pumping_test(log_storage, log_transmissivity, radii):
    storage, transmissivity = 10**log_storage, 10**log_transmissivity
    t = np.logspace(2, 4, 4)
    R, T = np.meshgrid(radii, t)
    u = R**2 * storage / (4 * transmissivity * T)
    image = (400 - R) ** 2 * storage / (4 * transmissivity * T)
    drawdown = 0.01 / (4 * np.pi * transmissivity) * (special.exp1(u) - special.exp1(image))
    leakage = transmissivity / 1e-7
    steady = 0.01 / (2 * np.pi * transmissivity) * special.k0(radii / np.sqrt(leakage))
    misfit = drawdown - np.tile(steady, (len(t), 1))
    return np.linalg.norm(misfit, "fro")


@dataclass
class Task:
    duration: float
    after: list = field(default_factory=list)

    @functools.cached_property
    def finish(self):
        return self.duration + max((task.finish for task in self.after), default=0)


@case(lambda rng: (rng.uniform(2, 9, 5), 0.25), wrt=(0, 1))
def project_deadline_risk(estimates, spread):
    plan = {"design": [], "permits": [], "build": ["design", "permits"], "kit": ["design"], "open": ["build", "kit"]}
    tasks = {}
    for (name, needs), days in zip(plan.items(), estimates):
        tasks[name] = Task(days, [tasks[need] for need in needs])
    task, variance = tasks["open"], 0
    while task is not None:
        variance += (spread * task.duration) ** 2
        task = max(task.after, key=lambda t: t.finish, default=None)
    return 1 - statistics.NormalDist(tasks["open"].finish, variance**0.5).cdf(18)


@case(lambda rng: (rng.uniform(0.2, 1, (6, 4)), rng.uniform(0.2, 1, (2, 6))), wrt=(0, 1))
def hyperspectral_unmixing(pixels, endmembers):
    cube = pixels.T.reshape(2, 2, -1)
    abundances = (cube @ np.linalg.pinv(endmembers)).clip(min=0.01)
    abundances /= abundances.sum(axis=2, keepdims=True)
    fitted = np.tensordot(abundances, endmembers, axes=([2], [0]))
    cosine = np.vecdot(cube, fitted) / (np.linalg.norm(cube, axis=2) * np.linalg.norm(fitted, axis=2))
    bands = np.moveaxis(cube, -1, 0)
    ndvi = (bands[4] - bands[2]) / (bands[4] + bands[2])
    band_covariance = np.cov(cube.reshape(-1, 6), rowvar=False)
    return np.arccos(cosine.clip(-1, 1)).mean() + ndvi.var() + np.linalg.norm(band_covariance, 2)


@case(lambda rng: ([[0.0, 5.0], [400.0, 40.0], [850.0, -30.0], [300.0, 260.0]], 0.06), wrt=(0, 1))
def wind_farm_wakes(layout, expansion):
    power = 0
    for direction, frequency in {0: 0.6, 20: 0.3, 170: 0.1}.items():
        turned = [complex(x, y) * np.exp(-1j * math.radians(direction)) for x, y in layout]
        for me in turned:
            deficits = []
            for other in turned:
                if other is me or other.real >= me.real:
                    continue
                width = 40 + expansion * (me - other).real
                deficits.append(0.55 * (40 / width) ** 2 * math.exp(-(((me - other).imag / width) ** 2)))
            speed = 9 * (1 - math.hypot(*deficits))
            power += frequency * min(0.0014 * speed**3, 2.0)
    return power


@case(lambda rng: (rng.normal(size=(3, 3)), rng.normal(size=(3, 3))), wrt=(0, 1))
def quantal_response_equilibrium(row_payoffs, column_payoffs):
    def damped(step):
        @functools.wraps(step)
        def wrapper(*state):
            return tuple((old + new) / 2 for old, new in zip(state, step(*state)))

        return wrapper

    @damped
    def respond(x, y):
        return special.softmax(row_payoffs @ y), special.softmax(x @ column_payoffs)

    x, y = functools.reduce(lambda state, _: respond(*state), range(10), (np.ones(3) / 3,) * 2)
    return max(row_payoffs @ y) + max(x @ column_payoffs) - x @ (row_payoffs + column_payoffs) @ y


@case(lambda rng: (np.array([2.5, 0.9, 1.4]), rng.integers(0, 9, 10), rng.uniform(0.5, 2, 10)))
def rna_seq_zero_inflation(params, counts, depth):
    mean, dropout_logit, dispersion = params[0], -params[1], params[2]
    mu = mean * depth / np.exp(np.mean(np.log(depth)))
    log_nb = stats.nbinom.logpmf(counts, n=dispersion, p=dispersion / (dispersion + mu))
    dropout = special.expit(dropout_logit)
    with np.errstate(divide="ignore"):
        log_zero = np.log(dropout) + np.log(counts == 0)
    likelihood = np.logaddexp(log_zero, np.log1p(-dropout) + log_nb)
    prior = stats.gamma.logpdf(dispersion, a=2, scale=1.5) + stats.beta(2, 5).logpdf(dropout)
    return -(likelihood.sum() + prior).item()


class Note:
    def __init__(self, cents):
        self.cents = cents

    @property
    def frequency(self):
        return 261.63 * 2 ** (self.cents / 1200)

    def __iter__(self):
        for n in range(1, 4):
            yield n * self.frequency, 0.88**n

    @staticmethod
    def roughness(first, second):
        (low, a), (high, b) = sorted([first, second])
        gap = 0.24 * (high - low) / (0.021 * low + 19)
        return a * b * (math.exp(-3.5 * gap) - math.exp(-5.75 * gap))


@case(lambda rng: (np.array([400.0, 690.0, 1010.0]) + rng.normal(0, 2, 3),))
def chord_dissonance(tuning):
    chord = [Note(0), *map(Note, tuning)]
    partials = itertools.chain.from_iterable(chord)
    roughness = sum(Note.roughness(*pair) for pair in itertools.combinations(partials, 2))
    detuning = tuning - 100 * np.round(tuning / 100)
    return roughness + 1e-3 * np.dot(detuning, detuning)
