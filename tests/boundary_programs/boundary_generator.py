"""Writes seeded programs that share state with CPython, raise errors and handle them.

A program defines `loss(x, ...)`, `arguments()` for the rest of a call, and `change()` to run between two calls. It
draws on one or two pieces of state, so that even in a few statements the reads and writes of both sides meet.
"""

import random
import re
import textwrap

import boundary_parts as parts

LEAK_EVERY = 10
MOST_HOST_CALLS = 2
"""Distinct calls into CPython, each of which may cost a compilation."""


def leaks(seed):
    """Whether Python code reads a differentiated value from outside state, so that a refusal is to be expected."""
    return seed % LEAK_EVERY == LEAK_EVERY - 1


def indent(text):
    return textwrap.indent(text, "    ")


def mentions(text, name):
    return re.search(rf"(?<![\w.]){name}\b", text) is not None


def declare_globals(function):
    """Gives a function the `global` statement that its assignments need."""
    names = sorted(set(re.findall(r"^ +([A-Z]+)(?:, [A-Z]+)? [-+*]?= ", function, re.MULTILINE)))
    if ", STEPS = " in function and "STEPS" not in names:
        names.append("STEPS")
    return function.replace(":\n", f":\n    global {', '.join(names)}\n", 1) if names else function


class Writer:
    def __init__(self, seed):
        self.rng, self.leaks = random.Random(seed), leaks(seed)
        self.families = self.rng.sample(parts.FAMILIES, self.rng.choice([1, 1, 2]))
        self.special = self.rng.choices([None, parts.COLUMNS, parts.SPARSE], [87, 10, 3])[0]
        if self.special:
            self.families = [self.special, self.families[0]]
        self.helpers, self.host_calls, self.raised, self.local_places = {}, set(), [], []
        self.side = "loss"  # Or "helper", which has source, or "python", which runs in CPython.
        self.loops, self.statements_left = 0, self.rng.randint(2, 5)

    def chance(self, probability):
        return self.rng.random() < probability

    def fill(self, template):
        def call(match):
            self.host_calls.add(match[1])
            return ""

        text = re.sub(r"@(\w+)(?=\()", call, template)
        text = re.sub(r"\$([a-z]+)", lambda match: self.hole(match[1]), text)
        if self.side != "loss":
            for argument, name in parts.ARGUMENTS.items():
                text = re.sub(rf"(?<![\w.]){argument}\b", name, text)
        return text

    def pick(self, templates):
        """Fills one of the templates, keeping within the budget of calls into CPython."""
        affordable = [template for template in templates if self.can_afford(template)]
        return self.fill(self.rng.choice(affordable or parts.UPDATES))

    def can_afford(self, template):
        calls = re.findall(r"@(\w+)\(|\$(get|put|check|key|fold|refill)\b", template)
        return not calls or len(self.host_calls | {"".join(call) for call in calls}) <= MOST_HOST_CALLS

    def hole(self, name):
        family = self.rng.choice(self.families)
        match name:
            case "k":
                return f"{self.rng.uniform(0.2, 1.5):.2f}"
            case "t":  # No other constant has as many digits, so a comparison meets no tie.
                return f"{self.rng.uniform(0.5, 1.2):.3f}7"
            case "n":
                return "i" if self.loops and self.side == "loss" else "STEPS"
            case "a":
                return self.pick(parts.ACTIVE)
            case "p":
                return self.pick(parts.PASSIVE)
            case "c":
                return self.pick(parts.CONDITIONS if self.side == "loss" else parts.CONDITIONS[-2:])
            case "r" if family.reads and self.chance(0.25):
                return self.pick(family.reads)
            case "r" | "w":
                if self.side == "loss" and self.local_places and self.chance(0.4):
                    return self.rng.choice(self.local_places)
                return self.rng.choice(self.rng.choice(family.places))
            case "write":
                if self.side == "python" and family.python_writes and self.chance(0.9 if self.special else 0.25):
                    return self.pick(family.python_writes)
                return self.pick(family.writes if family.writes and self.chance(0.3) else parts.WRITES)
            case "callback":
                return self.helper(self.rng.choice(["callback", "counting_callback"]), has_source=self.chance(0.7))
            case "key" | "fold":
                return self.host_helper(name, 0.5)
            case "check":
                if "check" not in self.helpers:
                    self.check_raises = self.rng.choice(list(parts.RAISES))
                self.raised.append(self.check_raises)
                return self.host_helper(name, 0.8, error=parts.RAISES[self.check_raises]) + "()"
            case _:
                return self.host_helper(name, 0.9) + "()"

    def host_helper(self, name, probability, **fields):
        if name not in self.helpers and self.chance(probability):
            self.host_calls.add(name)
        return self.helper(name, name not in self.host_calls, **fields)

    def helper(self, name, has_source, **fields):
        if name not in self.helpers:
            self.define(name, parts.HELPERS[name].format(name=name, **fields), has_source)
        return name

    def define(self, name, template, has_source):
        outer, self.side = self.side, "helper" if has_source and name != "change" else "python"
        text = declare_globals(self.fill(template))
        self.helpers[name], self.side = text if has_source else f"exec('''\n{text}\n''')", outer

    def block(self, depth):
        return "\n".join(self.statement(depth) for _ in range(1 + (self.statements_left > 1 and self.chance(0.4))))

    def statement(self, depth):
        self.statements_left -= 1
        kinds = {self.update: 3, self.write: 2, self.crossing: 4, self.risk: 0.4}
        if depth < 2 and self.statements_left > 0:
            kinds |= {self.attempt: 4, self.managed: 2.5, self.branch: 0.7, self.loop: 0 if self.loops else 2}
        return self.rng.choices(list(kinds), list(kinds.values()))[0](depth + 1)

    def update(self, depth=0):
        uses = self.rng.choice(self.families).uses
        return self.pick(uses if uses and self.chance(0.35) else parts.UPDATES)

    def write(self, depth=0):
        return self.fill("$write")

    def crossing(self, depth=0):
        return self.pick(parts.CROSSINGS)

    def risk(self, depth=0):
        kind, template = self.rng.choice([risk for risk in parts.RISKS if self.can_afford(risk[1])])
        self.raised += [kind] if kind else []
        return self.fill(template)

    def branch(self, depth):
        return f"if {self.fill('$c')}:\n{indent(self.block(depth))}"

    def loop(self, depth):
        self.loops += 1
        body = self.attempt(depth) if self.chance(0.5) else self.block(depth)
        self.loops -= 1
        if self.chance(0.75):
            return f"for i in range({self.rng.randint(2, 4)}):\n{indent(body)}"
        return f"i = -1\nwhile i < 2:\n    i += 1\n{indent(body)}"

    def jump(self):
        return self.pick(["break", "continue"] * 2 * self.loops + ["return y * $r"])

    def risky_block(self, depth):
        """A block that may raise, and the class of one error that it raises."""
        self.statements_left -= 1
        lines = [self.risk()]
        kind = self.raised[-1]
        if self.chance(0.7):
            lines.insert(self.rng.randint(0, 1), self.statement(depth))
        if self.chance(0.12):
            lines.append(f"if {self.fill('$c')}:\n    {self.jump()}")
        return indent("\n".join(lines)), kind

    def catching(self, kind):
        others = [parts.BASES.get(kind, kind), "Exception", f"({kind}, OSError)", "OSError"]
        return self.rng.choices([kind, *others], [12, 3, 2, 2, 1])[0]

    def handler(self, kind):
        if kind == "Diverged" and self.chance(0.6):
            return "except Diverged as error:\n    y += error.size * x + error.step"
        endings = [[], [self.jump()], ["raise"], ['raise RuntimeError("gave up") from None']]
        ending = self.rng.choices(endings, [14, 4, 1, 1])[0]
        first = self.rng.choices([self.update, self.write, self.crossing, str], [5, 3, 1, 1])[0]()
        return f"except {self.catching(kind)}:\n" + indent("\n".join([first, *ending]).strip() or "pass")

    def attempt(self, depth):
        start = len(self.raised)
        body, kind = self.risky_block(depth)
        clauses = [f"try:\n{body}"]
        if self.chance(0.9):
            clauses += [self.handler(kind) for kind in list(dict.fromkeys([kind, *self.raised[start:]]))[:2]]
            if self.chance(0.2):
                clauses.append(f"else:\n{indent(self.update())}")
        if len(clauses) == 1 or self.chance(0.25):
            last = self.rng.choices([self.write, self.update, self.crossing], [3, 1, 1])[0]()
            clauses.append(f"finally:\n{indent(last)}")
        return "\n".join(clauses)

    def managed(self, depth):
        manager = self.rng.choice("lock depth override careless ignore suppress forgiving".split())
        if manager == "lock" and ("lock" in self.host_calls or not self.can_afford("@lock(")):
            manager = "depth"  # A lock that is taken twice would hang.
        if manager == "lock":
            self.host_calls.add("lock")
        if manager in ("ignore", "suppress", "forgiving") or self.chance(0.5):
            body, kind = self.risky_block(depth)
        else:
            body, kind = indent(self.block(depth)), None
        match manager:
            case "lock":
                head = "RLOCK" if self.loops else "LOCK"  # So a missed release is a verdict, and not a hang.
            case "depth":
                head, body = "DEPTH as depth", f"    y += depth.level * x\n{body}"
            case "ignore":
                head = f"Ignore({self.catching(kind)})"
            case "suppress":
                head = f"contextlib.suppress({self.catching(kind)})"
            case _:
                place = self.rng.choice(self.rng.choice(self.families).places)[1]
                has_source = self.chance(0.8) or not self.can_afford(f"@{manager}(")
                self.host_calls |= set() if has_source or manager in self.helpers else {manager}
                self.helper(manager, has_source, place=place, kind=kind)
                head = self.fill("override($k)") if manager == "override" else f"{manager}()"
        statement = f"with {head}:\n{body}"
        if kind and manager in ("lock", "depth", "override", "careless") and self.chance(0.6):
            return f"try:\n{indent(statement)}\n{self.handler(kind)}"
        return statement

    def leak(self):
        ours, theirs = self.rng.choice(self.families[-1].places)
        self.host_calls.add("peek")
        self.define("peek", f"def peek():\n    return math.sin({theirs})", has_source=False)
        return self.fill(f"{ours} = $a\n" + self.rng.choice(parts.LEAKS).format(peek="peek", place=theirs))

    def body(self):
        opening, lines = [self.fill("y = x * $r")], []
        if (alias := self.families[-1].local_alias) and self.chance(0.3):
            opening.append(alias[0])
            self.local_places.append(alias[1])
        if self.special:
            lines.append(self.pick(self.special.uses))
        if self.leaks:
            lines.append(self.leak())
        self.statements_left -= len(lines)
        while self.statements_left > 0:
            lines.append(self.statement(0))
        if not self.host_calls and not self.raised:
            lines.append(self.crossing())
        self.rng.shuffle(lines)
        if self.chance(0.2):
            lines.insert(len(lines) - self.chance(0.2), self.rng.choice(parts.RECORDS))
        return "\n".join([*opening, *lines, self.fill("return y + x * $r")])

    def program(self):
        body = self.body()
        passed = {name: value for name, value in parts.ARGUMENTS.items() if mentions(body, name)}
        if mentions(body, "loader"):
            self.define("batches", parts.HELPERS["batches"].format(name="batches"), self.chance(0.7))
            passed["loader"] = "batches()"
        self.define("change", "def change():\n    STEPS += 1\n    $write\n    $write", has_source=True)
        loss = declare_globals(f"def loss({', '.join(['x', *passed])}):\n{indent(body)}")
        pieces = [*self.helpers.values(), f"def arguments():\n    return [{', '.join(passed.values())}]", loss]
        for name, definition in reversed(parts.DEFINITIONS.items()):
            if mentions("\n".join(pieces), name):
                pieces.insert(0, definition)
        return "\n\n".join(pieces) + "\n"


def write_program(seed):
    return Writer(seed).program()
