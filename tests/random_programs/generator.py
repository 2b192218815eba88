"""Writes seeded random programs with loops, branches, jumps, calls, views, aliasing and mutation.

Every vector has N elements and every matrix N by N, so that any two can be combined or swapped.
"""

import random

N = 4
SCALARS, VECTORS, MATRICES = ("s", "t", "u"), ("a", "b", "c"), ("m", "w")
PARAMETERS = "s, t, a, b, m, n"
_PROLOGUE = ["u = 0", "c = np.zeros(N)", "w = np.ones((N, N))", "best = None", "xs, vs = [s], [a]", "box = Box(t, b)"]
_HEADER = f"""\
import math
import numpy as np

N = {N}


class Box:
    def __init__(self, number, vector):
        self.number, self.vector = number, vector
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.helpers = []
        self.counters = []
        self.loops = 0

    def pick(self, *options):
        """One of the templates, with each `{kind}` in it filled in afresh."""
        return self.random.choice(options).format_map(self)

    def __getitem__(self, kind):
        simple = {"S": SCALARS, "V": VECTORS, "M": MATRICES, "op": "+-*"}
        return self.random.choice(simple[kind]) if kind in simple else getattr(self, kind)()

    def index(self):
        counter = self.random.choice(self.counters or ["n"])
        return self.pick(f"{counter} % N", f"{counter} % N - 1", "0", "-1", "2", *[counter, f"{counter} - 1"] * 2)

    def atom(self):
        return self.pick(
            "{S}", "{S}", "{V}[{index}]", "{V}[{index}]", "{M}[{index}, {index}]", "0.7", "xs[-1]", "box.number"
        )

    def scalar(self):
        return self.pick(
            *("{atom}", "{atom} {op} {atom}", "math.sin({scalar})", "np.tanh({scalar}) {op} {atom}"),
            *("{atom} / (2 + {atom} ** 2)", "({atom} if {test} else {atom} * 0.5)", "max({atom}, {atom} + 0.1)"),
            *("np.sum({vector}) / 4", "({vector}) @ {view} / 4", "np.max({view} + np.arange(N) / 7)"),
        )

    def view(self):
        return self.pick("{V}", "{V}", "{V}[::-1]", "{M}[{index}]", "{M}[:, {index}]", "vs[-1]", "vs[0]", "box.vector")

    def vector(self):
        return self.pick(
            *("{view} {op} {view}", "np.sin({vector})", "{view} * {atom}", "{M} @ {view} / 4", "{view}.copy()"),
            *(
                "np.where({view} > 0.13, {view}, {atom})",
                "{M}.sum(axis=0) / 4",
                "{view}[[1, 1, 3, 0]]",
                "{view} {op} 0.3",
            ),
        )

    def test(self):
        return self.pick(
            "{atom} > 0.21", "{atom} < {atom} + 0.37", "({index}) % 2 == 0", "{atom} > -0.4 and {atom} < 0.93"
        )

    def simple_statement(self):
        return self.pick(
            *(
                "{S} = {scalar}",
                "{S} = {scalar}",
                "{S} += {scalar}",
                "{S} *= math.cos({scalar})",
                "{S}, {S} = {atom}, {atom}",
            ),
            *("{V}[{index}] = {scalar}", "{V}[{index}] += {scalar}", "{M}[{index}, {index}] *= math.sin({scalar})"),
            *("{V} = {vector}", "{V} = {view}", "{V}, {V} = {V}, {V}", "a, b = b, a", "{V} {op}= np.tanh({vector})"),
            *("{view}[:] = {vector}", "{view}[1:] {op}= {view}[:-1]", "{view}[:-1] = {view}[1:] {op} {view}[:-1]"),
            *(
                "{M} = {M}.T",
                "{M} = np.tanh({M} @ {M})",
                "{M} += np.sin({view}[:, None] * {view})",
                "{M}[1:, :2] = {atom}",
            ),
            *("{view}[{view} > 0.31] = {atom}", "np.add.at({view}, [0, 2, 0], {view}[1:])"),
            *("xs.append({scalar})", "vs.append({vector})", "vs.append({view})", "xs[0] = {scalar}", "vs[0] = {view}"),
            *("{S} = xs.pop() if len(xs) > 1 else {atom}", "box.number = {scalar}", "box.vector = {view}"),
            *("box = Box({atom}, {view})", "best = {atom} if best is None else best * 0.5 + {atom}"),
        )

    def statement(self, depth):
        kind = self.random.random()
        if kind < 0.1 and self.helpers:
            name = self.random.choice(self.helpers)
            return [self.pick(f"{{S}}, {{V}} = {name}({{atom}}, {{atom}}, {{view}}, {{view}}, {{M}}, n)")]
        if kind < 0.6 or depth == 0:
            return [self.simple_statement()]
        if kind < 0.76:
            otherwise = ["else:", *self.block(depth - 1)] if self.random.random() < 0.5 else []
            return [f"if {self.test()}:", *self.block(depth - 1), *otherwise]
        if kind < 0.82:
            jumps = ["break", "continue"] * 2 if self.loops else []
            return [f"if {self.test()}:", "    " + self.pick("return {scalar}, {view}", *jumps)]
        return self.loop(depth)

    def loop(self, depth):
        counter = f"i{len(self.counters)}"
        steps = self.pick(
            "range(n)", "range(1, N)", "range(n, 0, -1)", "range(0, n, 2)", "reversed(range(len({V})))", ""
        )
        head = (
            [f"for {counter} in {steps}:"]
            if steps
            else [f"{counter} = 0", f"while {counter} < n:", f"    {counter} += 1"]
        )
        self.counters.append(counter)
        self.loops += 1
        body = self.block(depth - 1)
        self.loops -= 1
        self.counters.pop()
        return head + body

    def block(self, depth, most=3):
        return ["    " + line for _ in range(self.random.randint(1, most)) for line in self.statement(depth)]

    def function(self, name, depth, most):
        ending = self.pick(
            "return {scalar} + s * t + u + xs[0], {view}",
            "return sum(xs) + {scalar} + (0.0 if best is None else best), {vector}",
        )
        lines = [
            f"def {name}({PARAMETERS}):",
            *("    " + line for line in _PROLOGUE),
            *self.block(depth, most),
            "    " + ending,
        ]
        self.helpers.append(name)
        return "\n".join(lines)


def write_program(seed):
    """The source of a module whose `loss` takes `PARAMETERS`."""
    writer = Writer(seed)
    helpers = [writer.function(f"helper{k}", 1, 3) for k in range(writer.random.randint(0, 2))]
    loss = f"""def loss({PARAMETERS}):
    number, vector = main({PARAMETERS})
    return np.sin(number) + np.sum(np.sin(vector + a)) + np.sum(np.sin(m * b))"""
    return "\n\n\n".join([_HEADER, *helpers, writer.function("main", 3, 7), loss]) + "\n"
