"""Copies, pickles, the disk cache and saved pages: each stands alone, and holds only what it needs."""

import collections
import copy
import gc
import linecache
import os
import pickle
import subprocess
import sys
import textwrap
import types
import weakref

import cloudpickle
import numpy as np
import pytest

import adlab

CLONES = {
    "deepcopy": copy.deepcopy,
    "pickle": lambda thing: pickle.loads(pickle.dumps(thing)),
    "cloudpickle": lambda thing: pickle.loads(cloudpickle.dumps(thing)),
}


class Model:
    def __init__(self):
        self.w, self.k = np.ones(1), 1.0
        self.grad, self.curvature = adlab.grad(self.loss), adlab.hessian(self.loss)

    def loss(self, x):
        return self.k * self.w[0] * x * x


def cell(text):
    """Runs as in a notebook, so that its functions are pickled by value."""
    text = textwrap.dedent(text)
    name, namespace = f"<cell {abs(hash(text))}>", {"__name__": "__main__", "adlab": adlab, "np": np}
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), namespace)
    return types.SimpleNamespace(**namespace)


@pytest.mark.parametrize("how", CLONES)
def test_a_copied_model_differentiates_itself(how):
    original = Model()
    outside, model = CLONES[how]((adlab.grad(original.loss), original))
    model.w[0], model.k = 5.0, 2.0
    assert (model.grad(1.0), model.curvature(1.0), outside(1.0), original.grad(1.0)) == (20, 20, 20, 2)


@pytest.mark.parametrize("how", ["pickle", "cloudpickle"])
def test_a_closure_shares_its_data_with_the_rest_of_the_pickle(how):
    options, w = {"k": 1.0}, np.ones(1)
    options, w, gradient = CLONES[how]((options, w, adlab.grad(lambda x, o=options, w=w: o["k"] * w[0] * x)))
    options["k"], w[0] = 2.0, 3.0
    assert gradient(1.0) == 6


def test_a_shallow_copy_has_the_same_model():
    model = Model()
    gradient = copy.copy(model.grad)
    model.k = 3.0
    assert gradient(1.0) == 6


COUNTING = """
calls = np.zeros(1)

left_to_python = eval("lambda: calls[0]")

def counted(x):
    calls[0] += 1
    return x * calls[0]

def asking(x):
    return x * left_to_python() + 0 * calls[0]

def threaded(x):
    total = 0.0
    for i in adlab.prange(4):
        total += x * calls[0]
    return total
"""


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_loads_of_one_pickle_share_code_but_no_state(dumps, monkeypatch):
    monkeypatch.setenv("ADLAB_CACHE_LIMIT", "0")
    stored = dumps(adlab.grad(cell(COUNTING).counted))
    first, second = pickle.loads(stored), pickle.loads(stored)
    assert [first(1.0), first(1.0), second(1.0)] == [1, 2, 1]
    assert second.last_compile.compiled == ()


def test_shared_code_runs_on_threads_with_the_globals_of_its_own_load():
    stored = pickle.dumps(adlab.grad(cell(COUNTING).threaded))
    for k in range(3):
        gradient = pickle.loads(stored)
        gradient.__wrapped__.__globals__["calls"][0] = k
        assert gradient(1.0) == 4 * k
        assert k == 0 or gradient.last_compile.compiled == ()


def test_shared_code_calls_the_helper_of_its_own_load():
    stored = pickle.dumps(adlab.grad(cell(COUNTING).asking))
    for k in range(3):
        gradient = pickle.loads(stored)
        gradient.__wrapped__.__globals__["calls"][0] = k
        assert gradient(1.0) == k
        assert k == 0 or gradient.last_compile.compiled == ()


def test_old_loads_are_freed():
    stored = pickle.dumps(adlab.grad(cell(COUNTING).counted))
    arrays = []
    for _ in range(40):
        gradient = pickle.loads(stored)
        gradient(1.0)
        arrays.append(weakref.ref(gradient.__wrapped__.__globals__["calls"]))
    gc.collect()
    assert sum(array() is not None for array in arrays) < 10


SOURCES = {
    "beside it": "KEY = 'hunter2'\ndef f(x):\n    return 3 * x  # hunter2",
    "on its line": "KEY = 'hunter2'; f = (lambda x: 3 * x, 'hunter2')[0]",
    "around it": "def make(key='hunter2'):\n    k = 3\n    def f(x):\n        return k * x\n    return f\nf = make()",
    "in a branch": "if 'hunter2':\n    def f(x):\n        return 3 * x",
    "in its decorator": "def task(key):\n    return lambda f: f\n@task('hunter2')\ndef f(x):\n    return 3 * x",
    "in a lambda": "f = (lambda k, key='hunter2': lambda x: (k\n * x))(3)",
    "in its class": (
        "class Maker:\n    # hunter2\n    def make(self):\n        self.__k = 3\n"
        "        return lambda x: self.__k * x\nf = Maker().make()"
    ),
    "with annotations": (
        "from __future__ import annotations\nKEY = 'hunter2'\ndef f(x):\n"
        "    def inner(t: Unknown) -> float:\n        return 3 * t\n    return inner(x)"
    ),
}


@pytest.mark.parametrize("where", SOURCES)
@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_a_pickle_holds_only_the_source_that_it_needs(dumps, where):
    stored = dumps(adlab.grad(cell(SOURCES[where]).f))
    assert b"hunter2" not in stored
    assert pickle.loads(pickle.dumps(pickle.loads(stored)))(1.0) == 3


def test_a_dataclass_that_travels_by_value_can_be_made(script):
    sender = """
        import dataclasses
        @dataclasses.dataclass
        class Layer:
            k: float = 2.0
            w: list = dataclasses.field(default_factory=lambda: [3.0])
        open("stored", "wb").write(pickle.dumps(adlab.grad(lambda x: x * Layer().k * Layer(x).w[0])))
    """
    script(sender)
    assert script('print(pickle.loads(open("stored", "rb").read())(1.0))') == ["6.0"]


def test_a_pickled_unravel_holds_no_parameters():
    _, unravel = adlab.ravel_pytree({"w": np.array([31337.25])})
    assert np.float64(31337.25).tobytes() not in pickle.dumps(unravel)


@pytest.fixture
def script(tmp_path):
    def run(text, **settings):
        (tmp_path / "script.py").write_text("import adlab, pickle, sys, numpy as np\n" + textwrap.dedent(text))
        environment = {**os.environ, "ADLAB_CACHE_DIR": str(tmp_path / "cache"), **settings}
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().split()

    return run


def test_a_method_loads_where_its_class_is_not_defined(script):
    sender = """
        class Base:
            def loss(self, x):
                return self.act(x) * self.w[0]
        def square(x):
            return x * x
        class Model(Base):
            calls = np.zeros(1)
            def __init__(self):
                self.w, self.act, self.grad = np.ones(1), square, adlab.grad(self.loss)
            def loss(self, x):
                self.calls[0] += 1
                return super().loss(x) * self.calls[0]
        open("stored", "wb").write(pickle.dumps(Model().grad))
        model = pickle.loads(pickle.dumps(Model()))
        model.w = np.full(1, 5.0)
        print(model.grad(1.0))
    """
    receiver = """
        first, second = (pickle.loads(open("stored", "rb").read()) for _ in range(2))
        print(first(1.0), first(1.0), second(1.0), len(second.last_compile.compiled), "Model" in globals())
    """
    assert script(sender) == ["10.0"]
    assert script(receiver) == ["2.0", "4.0", "2.0", "0", "False"]


def test_the_disk_cache_holds_no_value_and_gives_no_stale_one(script, tmp_path):
    text = """
        import copy, math, os, time, types, scipy.constants
        key = os.environ["KEY"]
        if "MOON" in os.environ:
            scipy.constants.g, math.sin = 1.62, math.cos
        config = types.SimpleNamespace(k=2.0, key=key, raw=key.encode(), by_name={key: 1.0}, names=frozenset([key]))
        in_python = eval("lambda config: config.k")
        def f(x, key=key):
            return math.sin(x) * scipy.constants.g * in_python(config) + x * time.timezone, copy.copy(config)
        compiled = adlab.jit(f)
        value, kept = compiled(1.0)
        print(math.isclose(value, f(1.0)[0]), kept == config, bool(compiled.last_compile.compiled))
    """
    assert script(text, KEY="hunter2", TZ="UTC", MOON="1") == ["True", "True", "True"]
    assert script(text, KEY="hunter2", TZ="EST5") == ["True", "True", "True"]
    assert script(text, KEY="hunter2", TZ="EST5") == ["True", "True", "False"]
    assert not [path.name for path in tmp_path.glob("cache/*/*") if b"hunter2" in path.read_bytes()]


def test_a_patch_that_is_in_force_at_the_first_compile(script):
    text = """
        from unittest import mock
        from scipy import special
        slope = adlab.grad(lambda x: special.erf(x) + np.random.normal(x, 1.0))
        with mock.patch("scipy.special.erf", lambda t: 3 * t), mock.patch("numpy.random.normal", lambda a, b: 5 * a):
            print(slope(0.0))
        print(slope(0.0))
    """
    assert list(map(float, script(text))) == pytest.approx([8, 2 / np.sqrt(np.pi) + 1])


def test_a_saved_page_leaves_out_numbers_that_it_does_not_show(tmp_path):
    config = types.SimpleNamespace(k=2.0, salary=31337.25 + 1, number=918273 + 1, key="hunter" + "2")
    adlab.explain(lambda x, unused: config.k * x, 1.0, 424242.5 + 1).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert not [secret for secret in ("31338.25", "918274", "hunter2", "424243.5") if secret in page]


class Positive(collections.namedtuple("Positive", "a")):
    def __new__(cls, a):
        assert a > 0
        return super().__new__(cls, a)


class Forgetful:
    def __init__(self):
        self.kept, self.dropped = np.ones(2), 3.0

    def __getstate__(self):
        return {"kept": self.kept}


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_an_unravel_is_copied_whole_however_its_classes_pickle(copied):
    shared = Forgetful()
    _, unravel = adlab.ravel_pytree([Positive(2.0), shared, shared])
    first, second, third = copied(unravel)(np.arange(1.0, 5.0))
    assert (type(first), first.a, second.kept.tolist(), second.dropped) == (Positive, 1.0, [2.0, 3.0], 4.0)
    assert type(second) is Forgetful and third is second


def test_a_pullback_is_named_after_its_function():
    assert repr(adlab.vjp(np.sin, 1.0)[1]) == "<adlab pullback of sin>"
