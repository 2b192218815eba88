"""Writes seeded time-stepping programs on arrays long enough for the vectorised loops and the buffer passes."""

import random
import re

from generator import PARAMETERS

_HEADER = """\
import math
import numpy as np

N = {size}


def reset_globals():
    pass


def read_globals():
    return []


def relax(source, target, rate):
    for i in range(1, len(source) - 1):
        target[i] = source[i] + rate * math.sin(source[i - 1] - source[i + 1])
    return target[1]


def force(v, rate):
    return np.tanh(v * rate) - v[::-1] * 0.3
"""
_SETUP = {
    "c": ("c = np.zeros(len(a))", "c = a.copy()", "c = np.ones(N)", "c = np.empty_like(b); c[:] = t"),
    "w": ("w = np.zeros_like(m)", "w = m.copy()", "w = m.T * 0.5", "w = np.ones((N, N))"),
    "p": ("p = m[:, :3].copy()", "p = m[:, 1:4]", "p = np.stack([a, b], axis=1)"),
    "past": ("past = [a]", "past = [b.copy()]"),
}
_TEMPLATES = {
    "op": "+ | - | *",
    "f": "np.sin | np.tanh | np.cos",
    "k": "s | t | 0.3 | {V}[0] | {V}[-1] | {V}[step]",
    "j": "i | i | i | i - 1 | i + 1 | 0 | -1 | -i | (i + 2) % N | step",
    "inner": "1:-1 | 1:-1 | 2: | :-2",
    "shift": "1 | -1 | 2 | step",
    "span": "range(1, len({V}) - 1) | range(1, N - 1) | range(N - 2, 0, -1) | range(1, N - 1, 2) | range(step, N - 1)",
    "item": "{V}[{j}] | {V}[{j}] | {V}[i] | {M}[{j}, {j}] | {k}",
    "term": "{item} | {item} {op} {item} | math.sin({item} {op} {item}) | 0.5 * ({item} + {item}) "
    "| np.tanh({item}) * {item} | ({item} if {item} > 0.11 else 0.2 * {item})",
    "each": "{V}[{j}] = {term} | {V}[i] = {term} | {V}[{j}] += 0.3 * math.sin({term}) | {V}[i] *= math.cos({term}) "
    "| t += 0.1 * math.sin({term}) | s = math.sin({term}) | {M}[{j}, {j}] = {term} "
    "| if {item} > 0.23: {V}[{j}] = {term}",
    "array": "{V} | {V} | {V} | {V}[::-1] | np.roll({V}, {shift}) | {M}[step] | {M}[:, step] | past[-1] | p[:, 1]",
    "new": "{f}({array}) | {array} {op} {f}({array}) | {k} * {f}({array}) | np.exp(-{array} ** 2) "
    "| force({array}, {k}) "
    "| {f}({M} @ {array}) | np.maximum({array}, 0.07) | {array} / (1 + np.sum({array} ** 2)) | {array}.copy() "
    "| np.where({array} > 0.13, {array}, {k}) | {f}({M}).mean(axis=0) | {f}({array} @ {M}) | np.zeros(N)",
    "grid": "{M}[{inner}, {inner}]",
    "line": "for i in {span}:;     {each} | for i in {span}:;     {each};     {each} "
    "| for i in {span}:;     for q in range(1, N - 1):;"
    "         {M}[i, q] = math.sin({M}[i - 1, q] + {M}[i, q + 1] * {item}) "
    "| for i in {span}:;     for q in range(p.shape[1]):;         p[i, q] += 0.2 * math.sin(p[{j}, q] * {item}) "
    "| for i in {span}:;     d = p[i] - p[{j}];     t += 0.1 / (1 + d @ d) "
    "| {V} = {new} | {V} = {new} | {V} = {V} + 0.2 * ({new}) | {V} += 0.2 * ({new}) | {V}[:] = {new} "
    "| {V} *= {f}({array}) "
    "| {V}, {V} = {V}, {V} | a, b = b, a | {V}, {V} = {new}, {V} | {V}[{inner}] = {f}({V}[{inner}] {op} {V}[{inner}]) "
    "| {V}[1:-1] += 0.2 * ({V}[2:] - {V}[:-2]) | {V}[0] = {V}[-1] = {k} | {V}.fill({k}) | {f}({V}, out={V}) "
    "| s = relax({V}, {V}, {k}) | t += np.mean({new}) | s = math.sin({array} @ {array}) | past.append({new}) "
    "| past.append({V}) | {grid} = 0.4 * ({grid} + {grid}) | {M} = {f}({M} @ {M} / N) | m, w = w, m "
    "| {M}[step] = {new} "
    "| {M} = {M} + 0.1 * np.outer({array}, {array}) | {M} = {f}(np.roll({M}, {shift}, 0) - np.roll({M}, {shift}, 1))",
    "last": "np.mean({new}) | {V}[2] | np.sum({V} * {V}) / N | np.mean({M} ** 2) | s * t | sum(v[1] for v in past)",
}


class _Writer:
    def __init__(self, seed):
        self.random = rng = random.Random(f"stepper {seed}")
        self.templates = {kind: options.split(" | ") for kind, options in _TEMPLATES.items()}
        self.templates.update(V=rng.choice(["a", "ab", "ac", "abc"]), M=rng.choice(["m", "mw", "w"]))

    def __getitem__(self, kind):
        return self.random.choice(self.templates[kind]).format_map(self)

    def lines(self, count):
        return [line for _ in range(count) for line in self["line"].split("; ")]


def write_stepper(seed):
    """The source of a module whose `loss` takes `PARAMETERS`."""
    writer = _Writer(seed)
    rng = writer.random
    body = [
        "step = 1",
        *writer.lines(rng.choice([0, 0, 1])),
        "for step in range(n):",
        *("    " + line for line in writer.lines(rng.choice([1, 2, 2, 3, 4]))),
        *writer.lines(rng.choice([0, 0, 1])),
        f"return {writer['last']} + np.mean(np.sin({writer['V']}))",
    ]
    setup = [rng.choice(options) for name, options in _SETUP.items() if re.search(rf"\b{name}\b", "\n".join(body))]
    function = "\n    ".join([f"def loss({PARAMETERS}):", *setup, *body])
    return f"{_HEADER.format(size=rng.choice([5, 9, 19]))}\n\n{function}\n"
