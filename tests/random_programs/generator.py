"""Writes seeded random programs with loops, branches, jumps, calls, views, aliasing and mutation.

Every vector has N elements and every matrix N by N, so that any two can be combined or swapped. A program draws on
the core templates and a few themes, over a few variables, so that even a short one makes its features meet.
"""

import random
import re
from collections import defaultdict

N = 4
PARAMETERS = "s, t, a, b, m, n"
HEADER = f"""\
import math
import numpy as np

N = {N}


class Box:
    def __init__(self, number, vector):
        self.number, self.vector = number, vector

    def stir(self, amount):
        self.vector[1] += amount * self.number
        self.number = math.cos(amount)
        return self.vector[0]

    @property
    def mirror(self):
        return self.vector[::-1]


def descend(v, x, k):
    if k <= 0:
        return x
    v[k % N] = math.sin(v[k - 1] * x)
    return descend(v[::-1], x + 0.3, k - 1) * v[0]


def differences(v):
    for k in range(1, len(v)):
        yield v[k] - v[k - 1]


def in_python(k):
    try:
        return 1 / k
    except ZeroDivisionError:
        return 0.5


def reset_globals():
    global calls, trail, store, shared
    calls, trail, store, shared = 0, [0.5], np.linspace(-0.6, 0.9, N), Box(0.4, np.linspace(0.8, -0.3, N))


def read_globals():
    return [calls, trail, store, shared.number, shared.vector]
"""

# By name: how a function sets a variable up, if it uses it, and how the result may then depend on it.
_VARIABLES = {
    "s": ("", "s"),
    "t": ("", "t * t"),
    "a": ("", "weigh(a)"),
    "b": ("", "weigh(b)"),
    "m": ("", "m[0, 1] * m[2, 0] + m[1, 2] * m[3, 3]"),
    "u": ("u = 0", "u"),
    "c": ("c = np.zeros(N)", "weigh(c)"),
    "w": ("w = np.ones((N, N))", "w[0, 1] * w[2, 0] + w[1, 2] * w[3, 3]"),
    "j": ("j = 1", "j * s"),
    "best": ("best = None", "(0.0 if best is None else best)"),
    "xs": ("xs = [s]", "sum(xs)"),
    "vs": ("vs = [a]", "vs[0][1] * vs[-1][2]"),
    "box": ("box = Box(t, b)", "box.number * box.vector[1]"),
    "table": ("table = dict(x=s, v=a)", "table['x'] * table['v'][2]"),
    "pair": ("pair = (t, b)", "pair[0] * pair[1][0]"),
    "act": ("act = math.sin", "act(t)"),
    "nudge": (
        "def nudge(x):\n    nonlocal t\n    t = math.sin(t * x)\n    a[0] += t\n    return a[1] * x",
        "t + a[0]",
    ),
    "calls": ("global calls", "calls * s"),
    "trail": ("", "trail[-1]"),
    "store": ("", "weigh(store)"),
    "shared": ("", "shared.number * shared.vector[1]"),
}
_WEIGH = "def weigh(v):\n    return v[0] * v[1] + 0.6 * v[2] - 0.3 * v[3]"

# Templates by kind, one to a line. `{kind}` is another template, and `{i}` a new loop counter.
_CORE = """
index: {counter} % N | {counter} % N - 1 | {counter} | {counter} - 1 | {counter} | 0 | -1 | 2
atom: {S} | {S} | {S} | {V}[{index}] | {V}[{index}] | {view}[{index}] | 0.7
scalar: {atom} | {atom} {op} {atom} | {atom} * {atom} | math.sin({scalar}) | np.tanh({scalar}) {op} {atom}
scalar: {atom} / (2 + {atom} ** 2) | ({atom} if {test} else {atom} * 0.5) | max({atom}, {atom} + 0.1)
view: {V} | {V} | {V} | {V}[::-1]
vector: {view} {op} {view} | {view} * {atom} | {view}.copy()
test: {atom} > 0.21 | {atom} < {atom} + 0.37 | ({index}) % 2 == 0 | {atom} > -0.4 and {atom} < 0.93
simple: {S} = {scalar} | {S} += {scalar} | {S} *= math.cos({scalar}) | {S}, {S} = {atom}, {atom}
simple: {view}[{index}] = {scalar} | {V}[{index}] {op}= {scalar} | {V} = {view} | {V} = {vector} | a, b = b, a
head: for {i} in range(n): | for {i} in range(1, N): | for {i} in range(n, 0, -1): | for {i} in range(0, n, 2):
head: for {i} in reversed(range(len({V}))): | {i} = 0; while {i} < n:;     {i} += 1
"""
_THEMES = {
    "arrays": """
scalar: np.sum({vector}) / 4 | ({vector}) @ {view} / 4 | np.max({view} + np.arange(N) / 7) | {view}.mean()
vector: np.sin({vector}) | np.where({view} > 0.13, {view}, {atom}) | {view} {op} 0.3 | np.cumsum({view}) / 2
simple: {V} {op}= np.tanh({vector}) | {view}[:] = {vector} | np.multiply({view}, {view}, out={view})
""",
    "slices": """
scalar: np.sum({view}[{index} :]) | {view}[: {index}].sum()
simple: {view}[1:] {op}= {view}[:-1] | {view}[:-1] = {view}[1:] {op} {view}[:-1]
simple: {view}[::2] = {view}[1:3]{copy}
simple: {view}[{index} :] *= {atom} | {view}[:] = {view}{copy} | {view}.reshape(2, 2).T[0] = {atom}
""",
    "matrices": """
atom: {M}[{index}, {index}] | {M}[{index}][{index}]
view: {M}[{index}] | {M}[:, {index}] | {M}.T[{index}, ::-1]
vector: {M} @ {view} / 4 | {M}.sum(axis=0) / 4 | np.diag({M}) * 0.5
simple: {M}[{index}, {index}] *= math.sin({scalar}) | {M} = {M}.T | {M}[1:, :2] = {atom} | {M} = {M}[::-1]
simple: {M}[{index}] = {view}{copy} | {matrix}
matrix: {M} = np.tanh({M} @ {M}) | {M} += np.sin({view}[:, None] * {view}) | {M} -= {M}.T * 0.5 | {M} *= {view}
head: for {i}, {V} in enumerate({M}):
""",
    "gathers": """
vector: {view}[[1, 1, 3, 0]] | np.roll({view}, {index}) | np.concatenate([{view}[2:], {view}[:2]])
vector: np.array([{atom}, {atom}, 0.2, {atom}])
simple: {view}[{view} > 0.31] = {atom} | np.add.at({view}, [0, 2, 0], {view}[1:]) | {view}[[3, 0]] += {view}[:2]
simple: {view}[[1, 1]] = {view}[2:]
""",
    "lists": """
atom: xs[-1] | xs[0]
view: vs[-1] | vs[0]
simple: xs.append({scalar}) | vs.append({vector}) | vs.append({view}) | xs[0] = {scalar} | vs[0] = {view}
simple: {S} = xs.pop() if len(xs) > 1 else {atom} | xs = [x * {atom} for x in xs] | vs.reverse()
""",
    "objects": """
atom: box.number
view: box.vector | box.mirror
simple: box.number = {scalar} | box.vector = {view} | box = Box({atom}, {view}) | {S} = box.stir({atom})
""",
    "records": """
atom: table['x'] | pair[0]
view: table['v'] | pair[1]
simple: table['x'] {op}= {scalar} | table['v'] = {view} | pair = ({atom}, {view}) | {S}, {V} = pair
""",
    "choices": """
scalar: act({atom})
view: ({V} if {S} > 0.17 else {V})
simple: best = {atom} if best is None else best * 0.5 + {atom} | best = None | act = math.cos | act = np.tanh
simple: {V}, {V} = {V}, {V} | {V} = {V} = {vector}
""",
    "functions": """
scalar: nudge({atom}) | descend({view}, {atom}, n) | (lambda x: x * {S})({atom}) | {atom} * nudge({atom})
simple: nudge({atom}) | descend({view}, {atom}, {index})
""",
    "iterators": """
scalar: sum(x * y for x, y in zip({view}, {view})) / 4 | sum(differences({view}))
head: for {i}, {S} in enumerate({view}): | for {i}, {S} in zip(range(n), {view}): | for {i} in (0, 2):
head: for {i}, {S} in enumerate(differences({view})):
""",
    "integers": """
index: j | j - 1
simple: j = (j + {index}) % N | j = int({atom} > 0.29) | j = int(np.argmax({view} + np.arange(N) / 7))
head: for {i} in range(j): | {i} = 0; while {i} < 3 and {test}:;     {i} += 1
head: {i} = 0; while True:;     {i} += 1;     if {i} > n:;         break
""",
    "globals": """
atom: trail[-1] | shared.number
view: store | shared.vector
simple: calls += 1 | trail.append({scalar}) | shared.number = {scalar} | {S} = shared.stir({atom})
""",
    "python": """
scalar: in_python({index}) * {atom}
""",
}


class Writer:
    def __init__(self, seed, for_numpy):
        self.random = rng = random.Random(seed)
        self.templates = defaultdict(list, op=list("+-*"), M=rng.choice(["m", "m", "mw"]), copy=[".copy()" * for_numpy])
        self.templates.update(S=rng.choice(["s", "st", "su", "stu"]), V=rng.choice(["a", "ab", "ac", "abc"]))
        for group in (_CORE, *(_THEMES[name] for name in rng.sample(list(_THEMES), rng.choice([1, 2, 2, 3, 5])))):
            for line in group.strip().splitlines():
                kind, _, options = line.partition(": ")
                self.templates[kind] += options.split(" | ") * (1 if group is _CORE else 2)
        self.helpers, self.counters, self.room = [], [], 0

    def __getitem__(self, kind):
        if kind == "i":
            return f"i{len(self.counters)}"
        return self.pick(*(self.counters or ["n"] if kind == "counter" else self.templates[kind]))

    def pick(self, *options):
        """One of the templates, with each `{kind}` in it filled in afresh."""
        return self.random.choice(options).format_map(self)

    def statement(self, depth):
        kind = self.random.random()
        if depth and kind < 0.3:
            return self.loop(depth)
        if depth and kind < 0.45:
            lines = [f"if {self['test']}:", *self.block(depth - 1)]
            return [*lines, "else:", *self.block(depth - 1)] if self.room > 0 and kind < 0.39 else lines
        self.room -= 1
        if kind > 0.8 and self.helpers:
            return [self.call(self.random.choice(self.helpers))]
        if 0.72 < kind < 0.8:
            jumps = ["break", "continue"] * 2 if self.counters else []
            return [f"if {self['test']}:", "    " + self.pick("return {scalar}, {view}", *jumps)]
        return [self["simple"]]

    def call(self, helper):
        return self.pick(f"{{S}}, {{V}} = {helper}({{atom}}, {{atom}}, {{view}}, {{view}}, m, n)")

    def loop(self, depth):
        head = self["head"].split("; ")
        self.counters.append(self["i"])
        body = self.block(depth - 1)
        self.counters.pop()
        return head + body

    def block(self, depth):
        lines = self.statement(depth)
        while self.room > 0 and self.random.random() < 0.6:
            lines += self.statement(depth)
        return ["    " + line for line in lines]

    def function(self, name, depth, size):
        """It has `size` simple statements. Its result depends on most of the variables that they use."""
        self.room, body = size, []
        while self.room > 0:
            body += self.statement(depth)
        if self.helpers and not _uses(body, self.helpers[-1]):
            body.append(self.call(self.helpers[-1]))
        observed = [term for name, (_, term) in _VARIABLES.items() if _uses(body, name) and self.random.random() < 0.8]
        body.append(f"return {' + '.join([self['atom'], *observed])}, {self['view']}")
        setup = [line for name, (start, _) in _VARIABLES.items() if _uses(body, name) for line in start.splitlines()]
        self.helpers.append(name)
        return "\n    ".join([f"def {name}({PARAMETERS}):", *setup, *body])


def _uses(lines, name):
    return re.search(rf"\b{name}\b", "\n".join(lines)) is not None


def write_program(seed, for_numpy=False):
    """The source of a module whose `loss` takes `PARAMETERS`. Most are short, and a few are long.

    NumPy reads elements that it has just written in `m[1] = m[:, 2]`, so its version copies the right side first.
    """
    writer = Writer(seed, for_numpy)
    size = min(2 + int(writer.random.lognormvariate(0.9, 0.8)), 30)
    count = writer.random.choice([0, 0, 0, 1]) + (size > 10)
    helpers = [writer.function(f"helper{k}", 1, writer.random.randint(1, 3)) for k in range(count)]
    loss = f"""def loss({PARAMETERS}):
    number, vector = main({PARAMETERS})
    return np.sin(number) + vector[1] * a[2] + b[0] * m[1, 1]"""
    return "\n\n\n".join([HEADER, _WEIGH, *helpers, writer.function("main", 3, size), loss]) + "\n"
