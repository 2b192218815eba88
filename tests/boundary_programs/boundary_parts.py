"""What the boundary programs are made of: outside state, the ways to reach it, and templates of statements.

In a template, `$a` is a differentiated expression, `$p` one that is not, `$r` a read of outside state, `$w` a place in
it, `$k` a constant, `$n` an integer known at run time, `$c` a condition, and `$write` a statement that changes the
state. `$get`, `$put` and `$check` call a helper that reads, writes or may raise. A call into CPython is marked `@name`.
"""

from typing import NamedTuple

# A program holds only the definitions that it names, in this order.
DEFINITIONS = {
    **{name: f"import {name}" for name in "contextlib functools math threading scipy".split()},
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "Inner": "class Inner:\n    def __init__(self, gain):\n        self.gain = gain",
    "Config": "class Config:\n    lr = 0.9\n\n    def __init__(self):\n        self.inner = Inner(1.2)",
    "Model": """\
class Model:
    def __init__(self):
        self.gain, self.w, self.options = 1.1, np.array([0.4, 1.3]), {"tol": 0.6}

    def decay(self):
        self.gain *= 0.8

    @property
    def double(self):
        return 2.0 * self.gain""",
    "Diverged": """\
class Diverged(RuntimeError):
    def __init__(self, step, size):
        super().__init__("the run diverged")
        self.step, self.size = step, size""",
    "BadInput": "class BadInput(ValueError):\n    pass",
    "STEPS": "STEPS = 1",
    "CALLS": "CALLS = 0",
    "RATE": "RATE = 0.8",
    "W": "W = np.array([0.5, 1.5, 0.9])",
    "ALIAS": "ALIAS = W",
    "TAIL": "TAIL = W[1:]",
    "PARAMS": 'PARAMS = {"k": 1.3, "b": 0.4}',
    "SETUP": 'SETUP = {"params": PARAMS}',
    "VALUES": "VALUES = PARAMS.values()",
    "LEVELS": "LEVELS = [0.7, 1.1, 0.3]",
    "SAME": "SAME = LEVELS",
    "CONFIG": "CONFIG = Config()",
    "INNER": "INNER = CONFIG.inner",
    "MODEL": "MODEL = Model()",
    "DATA": "DATA = np.array([1.2, 0.6, 0.8])",
    "MATRIX": "MATRIX = scipy.sparse.csr_matrix(np.array([[1.0, 0.0], [0.5, 0.7]]))",
    "ENTRIES": "ENTRIES = MATRIX.data",
    "FRAME": 'FRAME = pd.DataFrame({"a": [0.5, 1.5, 0.9], "b": [1.0, np.nan, 0.4]}, index=[2, 0, 1])',
    "TABLE": "TABLE = {0: 0.6, 1: 1.4}",
    "TEXTS": 'TEXTS = ["0.75", "n/a", "1.25"]',
    "HISTORY": "HISTORY = []",
    "BEST": 'BEST = {"loss": 9.0}',
    "OUT": "OUT = np.zeros(2)",
    "EVENTS": "EVENTS = []",
    "BUFFER": "BUFFER = np.zeros(2)",
    "RNG": "RNG = np.random.default_rng(5)",
    "LOCK": "LOCK = threading.Lock()",
    "RLOCK": "RLOCK = threading.RLock()",
    "Depth": """\
class Depth:
    def __init__(self):
        self.level, self.failures = 0, 0

    def __enter__(self):
        self.level += 1
        return self

    def __exit__(self, kind, error, traceback):
        self.level -= 1
        if kind is not None:
            self.failures += 1""",
    "DEPTH": "DEPTH = Depth()",
    "Ignore": """\
class Ignore:
    def __init__(self, kinds):
        self.kinds = kinds

    def __enter__(self):
        EVENTS.append(1)

    def __exit__(self, kind, error, traceback):
        EVENTS.append(2)
        return kind is not None and issubclass(kind, self.kinds)""",
    "limited": """\
def limited(v, most):
    if v > most:
        raise Diverged(3, v)
    return v * v""",
    "root": "def root(v):\n    return math.sqrt(v - 0.613)",
    "nested": "def nested(v):\n    try:\n        return root(v) * v\n    finally:\n        EVENTS.append(3)",
}
ARGUMENTS = {"model": "MODEL", "data": "DATA"}


class Family(NamedTuple):
    """One piece of outside state. Each pair of `places` names one number in two ways."""

    places: list
    reads: tuple = ()
    writes: tuple = ()
    uses: tuple = ()
    python_writes: tuple = ()
    """Changes of structure, which only helpers in CPython and the caller make."""
    local_alias: tuple = ()


FAMILIES = [
    Family([("RATE", "RATE")], writes=("RATE, STEPS = $p, STEPS + 1",)),
    Family(
        [("W[0]", "ALIAS[0]"), ("W[1]", "TAIL[0]"), ("ALIAS[2]", "TAIL[-1]")],
        reads=("W[$n % 3]", "W.sum()"),
        writes=("W[:] = $p", "TAIL *= 0.9", "W[$n % 3] = $p"),
        uses=("y += np.sum(W * x * x)", "y += np.dot(TAIL, TAIL) * $a"),
        python_writes=("W = W * $k", "W.fill($k)"),
        local_alias=("w = W", "w[1]"),
    ),
    Family(
        [('PARAMS["k"]', 'SETUP["params"]["k"]'), ('PARAMS["b"]', 'PARAMS["b"]')],
        reads=('PARAMS.get("extra", 0.5)', "sum(PARAMS.values())", "max(VALUES)"),
        writes=("PARAMS.update(k=$p)",),
        uses=("for name, value in PARAMS.items():\n    y += value * $a\n    PARAMS['b'] = $p",),
        python_writes=('PARAMS["extra"] = $k', "PARAMS = dict(PARAMS, k=$k)"),
        local_alias=("params = PARAMS", 'params["k"]'),
    ),
    Family(
        [("LEVELS[0]", "SAME[0]"), ("LEVELS[-1]", "SAME[-1]")],
        reads=("len(LEVELS)", "sum(SAME)"),
        writes=("LEVELS.append($p)", "SAME.reverse()"),
        uses=(
            "for level in LEVELS:\n    y = 0.5 * y + level * x",
            "y += functools.reduce(lambda total, v: total * 0.5 + v * x, LEVELS, 0.0)",
            "y += x * sorted(LEVELS, key=lambda v: abs(v - $r))[0]",
        ),
        python_writes=("LEVELS.sort()", "LEVELS.insert(0, $k)"),
        local_alias=("levels = LEVELS", "levels[0]"),
    ),
    Family(
        [("CONFIG.lr", "CONFIG.lr"), ("CONFIG.inner.gain", "INNER.gain")],
        reads=('vars(INNER)["gain"]', 'getattr(CONFIG, "extra", 0.5)'),
        writes=('setattr(CONFIG, "lr", $p)',),
        python_writes=("CONFIG.inner = Inner($k)", "CONFIG.extra = $k"),
        local_alias=("inner = CONFIG.inner", "inner.gain"),
    ),
    Family(
        [("model.gain", "MODEL.gain"), ("model.w[0]", "MODEL.w[0]"), ('model.options["tol"]', 'MODEL.options["tol"]')],
        reads=("model.double",),
        writes=("model.decay()", "model.w *= 0.9"),
        uses=("y += np.sum(model.w * x) * x",),
        python_writes=("MODEL.w = MODEL.w + $k",),
        local_alias=("w = model.w", "w[0]"),
    ),
    Family(
        [("data[0]", "DATA[0]"), ("data[2]", "DATA[-1]")],
        reads=("data[$n % 3]",),
        writes=("data[1:] = $p",),
        uses=("y += np.sum((data - x) ** 2)",),
        local_alias=("w = data[::-1]", "w[0]"),
    ),
]
SPARSE = Family([("ENTRIES[0]", "ENTRIES[0]")], uses=("y += @sparse(MATRIX @ np.array([x, 1.0]))[0] * x",))
COLUMNS = Family(
    [("RATE", "RATE")],
    uses=(
        'y += (x * @frame(FRAME["a"])).sum()',
        'y += ((@frame(FRAME["b"]) - x) ** 2).mean()',
        'y += (x * @frame(FRAME["a"]))[0] * x',
        'y += (x * @frame(FRAME["b"])).cumsum().iloc[-1]',
        'y += np.sum(x * x * @frame(FRAME["a"].to_numpy()))',
        'y += x * @frame(FRAME.loc[1, "a"])',
    ),
    python_writes=('FRAME.loc[1, "a"] = $k', 'FRAME["a"] = FRAME["a"] * $k', "FRAME = FRAME.sort_index()"),
)

ACTIVE = ("x", "x * x", "math.sin(y)", "x * math.cos(y)", "math.tanh(x * y)")
PASSIVE = ("$r", "$k", "0.5 * $r + $k", "math.cos($r)")
CONDITIONS = ("x > $t", "x < $t", "math.sin(y) > 0.317", "$r > $t", "$n % 2 == 0")
UPDATES = ("y += $r * $a", "y = 0.5 * y + $a * $r", "y *= math.cos(x * $r)", "y -= $k * $a")
WRITES = ("$w = $p", "$w *= 0.75", "$w += $k", "$w = $p", "STEPS += 1")
CROSSINGS = (
    *["$put", "$put\ny += $r * $a", "y += $a * $get", "y += $r * x * x\n$put", "$write\ny += $get * $a"] * 3,
    "y += $a * @quad(scipy.integrate.quad($callback, 0.0, 1.0)[0])",
    "$write\ny += x * @brentq(scipy.optimize.brentq($callback, -500.0, 500.0) + 0.01 * CALLS)",
    "y += x * @quad(scipy.integrate.quad(lambda t: t * $r, 0.0, $k)[0])",
    "y += x * sorted([0.3, 0.9, 1.6], key=$key)[0]",
    "y += x * functools.reduce($fold, [0.3, 0.9], $k)",
    "for batch in @loader(loader):\n    y += batch[0] * $a",
    "for batch in @loader(loader):\n    y += np.sum(batch * x * x) * $r\n    if $c:\n        break",
    "first = @loader(next(loader, BUFFER))\ny += first[1] * x * x\nnext(loader, None)\ny += first[0] * x",
    "for _ in range(2):\n    y += $refill[0] * x * x",
    "noise = @rng(RNG.standard_normal(2))\nnoise[0] = $a\ny += noise[0] * noise[1]",
)
# Each of these raises on some calls and not on others.
RISKS = (
    ("ValueError", 'if $c:\n    raise ValueError("out of range")'),
    ("BadInput", 'if $c:\n    raise BadInput(f"bad step {$n}")'),
    ("AssertionError", 'assert $c, "not allowed"'),
    ("ZeroDivisionError", "y += x / ($n % 2)"),
    ("ZeroDivisionError", "y += x * (7 // ($n % 3))"),
    ("ValueError", "y += math.log(x - $t)"),
    ("ValueError", "y += root(x) * $r"),
    ("ValueError", "y += nested(x)"),
    ("ValueError", "y += x * @float(float(TEXTS[$n % 3]))"),
    ("OverflowError", "y += x / math.exp(800.0 * ($n % 2))"),
    ("IndexError", "y += LEVELS[2 * $n] * x"),
    ("IndexError", "y += W[$n + 1] * $a"),
    ("KeyError", "y += TABLE[$n % 3] * $a"),
    ("KeyError", 'y += PARAMS["extra"] * x'),
    ("TypeError", "y += len(x)"),
    ("Diverged", "y += limited(x, $t)"),
    ("Diverged", "if $c:\n    raise Diverged($n, $a)"),
    *[(None, "y += $check * $a"), (None, "$check")] * 3,
)
RAISES = {
    "ValueError": 'ValueError("not converged")',
    "KeyError": 'KeyError("missing")',
    "Diverged": "Diverged(STEPS, $r)",
    "BadInput": 'BadInput("rejected")',
}
BASES = {
    "BadInput": "ValueError",
    "Diverged": "RuntimeError",
    **dict.fromkeys(["KeyError", "IndexError"], "LookupError"),
    **dict.fromkeys(["ZeroDivisionError", "OverflowError"], "ArithmeticError"),
}
# A differentiated value is left where no Python code reads it during the call.
RECORDS = ("HISTORY.append(y)", 'BEST["loss"] = min(BEST["loss"], y)', "OUT[0] = y")
LEAKS = (
    "y += $k * {peek}()",
    "y += scipy.integrate.quad(lambda t: t * {place}, 0.0, 1.0)[0]",
    "y += scipy.optimize.brentq(lambda t: t - {place}, -500.0, 500.0)",
)

HELPERS = {
    "get": "def {name}():\n    return $r * $k + $r",
    "put": "def {name}():\n    $write",
    "check": "def {name}():\n    $write\n    if $c:\n        raise {error}\n    return $r",
    "callback": "def {name}(t):\n    return t - math.cos($r)",
    "counting_callback": "def {name}(t):\n    CALLS += 1\n    return t - math.cos($r)",
    "key": "def {name}(v):\n    STEPS += 1\n    return abs(v - $r)",
    "fold": "def {name}(total, v):\n    $write\n    return 0.5 * total + v * $r",
    "refill": "def {name}():\n    BUFFER[:] = 0.5 * BUFFER + $r\n    return BUFFER",
    "batches": """\
def {name}():
    for j in range(3):
        BUFFER[:] = j + $r
        $write
        yield BUFFER""",
    "override": """\
@contextlib.contextmanager
def {name}(value):
    old = {place}
    {place} = value
    try:
        yield old
    finally:
        {place} = old""",
    "forgiving": """\
@contextlib.contextmanager
def {name}():
    try:
        yield
    except {kind}:
        $write""",
    "careless": "@contextlib.contextmanager\ndef {name}():\n    $write\n    yield\n    $write",
}
