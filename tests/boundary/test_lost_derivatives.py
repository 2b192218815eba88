"""A differentiated number that goes into Python, and comes back in disguise, must not pass for a constant."""

import os
import sqlite3
import subprocess
import sys
import types
from contextlib import closing

import numpy as np
import pytest
from agreement import refused, sourceless

import adlab

WRAPPERS = {
    "fraction": ("__import__('fractions').Fraction(x)", "float(w)"),
    "decimal": ("__import__('decimal').Decimal(x)", "float(w)"),
    "object": ("__import__('types').SimpleNamespace(x=x)", "w.x"),
    "closure": ("lambda: x", "w()"),
    "text": ("repr(x)", "float(w)"),
    "dict": ("{'x': x}", "w['x']"),
}


@pytest.mark.parametrize("kind", WRAPPERS)
@pytest.mark.parametrize("way", ["directly", "twice", "in a transform"])
def test_an_object_that_was_made_of_a_value_keeps_its_derivative(kind, way):
    text = "B, C = [], []\ndef wrap(x): return {}\ndef get(): w = B[-1]; return {}".format(*WRAPPERS[kind])
    helpers = sourceless(text + "\ndef put(w): B.append(w)\ndef park(w): C.append(w)\ndef fetch(): return C[-1]")
    wrap, put, get, park, fetch = (helpers[name] for name in ("wrap", "put", "get", "park", "fetch"))

    def loss(x):
        wrapped = wrap(x)
        if way == "twice":
            park(wrapped)
            wrapped = fetch()
        put(wrapped)
        return x * get()

    with pytest.raises(adlab.CompileError):
        adlab.jit(lambda x: 2 * adlab.grad(loss)(x))(3.0) if way == "in a transform" else adlab.grad(loss)(3.0)
    assert adlab.jit(loss)(3.0) == 9


FACTORIES = {
    "closure": "made = lambda: x",
    "default": "made = lambda x=x: x",
    "ufunc": "made = np.frompyfunc(lambda: x, 0, 1)",
    "redefined": "exec(f'def again(): return {x}', globals()); made = again",
    "generated": "made = eval(f'lambda: {x}')",
    "class": "made = type('Made', (), {'x': x, '__new__': lambda cls: cls.x})",
}


@pytest.mark.parametrize("kind", FACTORIES)
def test_code_that_python_makes_of_a_value_and_keeps_is_no_constant(kind):
    make = sourceless(f"kept = []\ndef make(x):\n {FACTORIES[kind]}\n kept.append(made)\n return made")["make"]

    def loss(x):
        return x * make(x)()

    refused(lambda: [loss], "`make` has no Python source")


def test_a_memoised_factory_may_be_given_a_constant():
    def kernel(width):
        return lambda r: np.exp(-r * r / width)

    get = sourceless("made = {}\ndef get(w): return made.setdefault(w, kernel(w))", kernel=kernel)["get"]
    assert adlab.grad(lambda x, width: get(width)(x))(1.0, 2.0) == pytest.approx(-np.exp(-0.5))


def module_of(text, monkeypatch):
    module = types.ModuleType("helpers")
    monkeypatch.setitem(sys.modules, "helpers", module)
    exec(text, vars(module))
    return module


DETOURS = {
    "a copy of a box": (
        "def make(): return [0.0]\ndef fill(b, x): b[0] = x\ndef snap(b): return {0: b[0]}\nB = [make()]\n"
        "def box(): return B[0]\ndef put(w): B.append(w)\ndef get(): return B[-1][0]",
        lambda h, x: (h.fill(b := h.box(), x), h.put(h.snap(b)), h.get())[-1],
    ),
    "a closure in a list": (
        "kept = []\ndef make(x):\n kept.append(lambda: x)\n return [kept[-1]]",
        lambda h, x: h.make(x)[0](),
    ),
    "generated, and then fetched": (
        "kept = []\ndef make(x): kept.append(eval(f'lambda: {x}'))\ndef get(): return kept[-1]",
        lambda h, x: (h.make(x), h.get()())[-1],
    ),
    "a closure whose cell is assigned": (
        "def make():\n k = 0.0\n def get(): return k\n def put(x):\n  nonlocal k; k = x; return get\n return put\n"
        "put = make()",
        lambda h, x: h.put(x)(),
    ),
    "a class with a name": ("class C: x = 0.0\ndef make(x):\n C.x = x\n return C", lambda h, x: h.make(x).x),
}


@pytest.mark.parametrize("name", DETOURS)
def test_a_value_that_comes_back_by_a_detour_is_no_constant(name, monkeypatch):
    text, detour = DETOURS[name]
    helpers = module_of(text, monkeypatch)
    with pytest.raises(adlab.CompileError, match=r"has no Python source|cannot differentiate"):
        adlab.grad(lambda x: x * detour(helpers, x))(3.0)
    assert adlab.jit(lambda x: x * detour(helpers, x))(3.0) == 9


HOMES = {
    "global": ("K = 0.0", "global K; K = x", lambda h: h.K),
    "class": ("class C: x = 0.0", "C.x = x", lambda h: h.C.x),
    "instance": ("class C: pass\nc = C(); c.x = 0.0", "c.x = x", lambda h: h.c.x),
    "dict": ("D = {'k': 0.0}", "D['k'] = x", lambda h: h.D["k"]),
    "list": ("L = [0.0]", "L.append(x)", lambda h: h.L[-1]),
    "array": ("import numpy\nA = numpy.zeros(2)", "A[1] = x", lambda h: h.A[1]),
    "new dict": ("D = {}", "D['k'] = {'x': [x]}", lambda h: h.D["k"]["x"][0]),
    "new array": ("import numpy\nD = {}", "D['k'] = numpy.full(2, x)", lambda h: h.D["k"][1]),
}


@pytest.mark.parametrize("home", HOMES)
def test_state_that_is_first_read_after_a_restart_keeps_its_derivative(home, monkeypatch):
    setup, store, read = HOMES[home]
    helpers = module_of(f"{setup}\ndef put(x):\n {store}\n return 'done'", monkeypatch)

    def loss(x):
        status = helpers.put(x)  # The first compile ends here, for want of its type.
        return x * read(helpers) + len(status)

    refused(lambda: [loss], "`put` has no Python source")


@pytest.mark.parametrize("home", HOMES)
def test_state_that_is_first_read_after_a_restart_may_hold_a_constant(home, monkeypatch):
    setup, store, read = HOMES[home]
    helpers = module_of(f"{setup}\ndef put(x):\n {store}\n return 'done'", monkeypatch)

    def loss(x, stored):
        status = helpers.put(stored)
        return x * read(helpers) + len(status)

    gradient = adlab.value_and_grad(loss)
    assert [gradient(3.0, 2.0), gradient(3.0, 5.0)] == [(10, 2), (19, 5)]


def test_a_field_that_a_report_left_alone_is_read_after_a_restart(monkeypatch):
    helpers = module_of("D = {'rate': 2.0, 'last': 0.0}\ndef report(x):\n D['last'] = x\n return 'done'", monkeypatch)

    def loss(x):
        status = helpers.report(x)
        return x * helpers.D["rate"] + len(status)

    assert adlab.value_and_grad(loss)(3.0) == (10, 2)


COPY = "import shutil, sys; shutil.copy(*sys.argv[1:])"


def by_argument(x, folder):
    subprocess.run([sys.executable, "-c", f"open({folder!r} + '/out', 'w').write('{x}')"], check=True)
    return float(np.loadtxt(folder + "/out"))


def by_two_files(x, folder):
    np.savetxt(folder + "/in", [x])
    subprocess.run([sys.executable, "-c", COPY, folder + "/in", folder + "/out"], check=True)
    return float(np.loadtxt(folder + "/out"))


def by_its_output(x, folder):
    with open(folder + "/in", "w") as deck:
        deck.write(f"{x}\n")
    return float(subprocess.check_output([sys.executable, "-c", f"print(open({folder!r} + '/in').read())"]))


@pytest.mark.parametrize("solver", [by_argument, by_two_files, by_its_output])
def test_a_value_that_passes_through_another_process(solver, tmp_path):
    folder = str(tmp_path)
    assert solver(3.0, folder) == 3
    refused(lambda: [lambda x: x * solver(x, folder)], "cannot differentiate")


def test_another_process_may_be_told_the_loss_while_older_data_is_read(tmp_path):
    np.savetxt(data := str(tmp_path / "data"), [2.0])
    os.utime(data, (0, 0))

    def loss(x):
        subprocess.run([sys.executable, "-c", "pass", str(x)], check=True)
        return x * float(np.loadtxt(data))

    assert adlab.grad(loss)(3.0) == 2


def test_a_value_that_passes_through_a_pipe():
    with open((ends := os.pipe())[0]) as source, open(ends[1], "w") as sink:

        def loss(x):
            sink.write(f"{x}\n")
            sink.flush()
            return x * float(source.readline())

        refused(lambda: [loss], "cannot differentiate")


def test_a_value_that_a_database_writes_to_its_file(tmp_path):
    path = str(tmp_path / "runs")

    def loss(x):
        with closing(sqlite3.connect(path, isolation_level=None)) as writer:
            writer.execute("create table runs(loss real)")
            writer.execute("insert into runs values (?)", (x,))
        with closing(sqlite3.connect(path)) as reader:
            return x * reader.execute("select loss from runs").fetchone()[0]

    refused(lambda: [loss], "cannot differentiate")


def test_a_value_whose_file_is_renamed(tmp_path):
    text = "import os\ndef commit(): os.replace(f'{DIR}/part', f'{DIR}/whole')\n"
    text += "def get(): return float(np.loadtxt(f'{DIR}/whole'))"
    helpers, part = sourceless(text, DIR=str(tmp_path)), str(tmp_path / "part")
    commit, get = helpers["commit"], helpers["get"]
    refused(lambda: [lambda x: (np.savetxt(part, [x]), commit(), x * get())[-1]], "`get` has no Python source")


def test_a_value_that_is_printed_to_a_file_opened_long_ago(tmp_path):
    with open(path := str(tmp_path / "values"), "w") as values:
        os.utime(path, (0, 0))

        def loss(x):
            print(x, file=values)
            values.flush()
            return x * float(np.loadtxt(path))

        refused(lambda: [loss], "cannot differentiate")


def test_a_value_that_becomes_a_new_attribute_of_a_module(monkeypatch):
    module_of("", monkeypatch)
    helpers = sourceless("import helpers\ndef put(x): helpers.rate = x\ndef get(): return helpers.rate")
    put, get = helpers["put"], helpers["get"]
    refused(lambda: [lambda x: (put(x), x * get())[1]], "`get` has no Python source")


def test_a_value_that_is_stored_and_fetched_under_one_string():
    text = "D = {}\ndef name(): return 'a' + str(len(D) * 0)\ndef put(k, x): D[k] = x\ndef get(k): return D[k]"
    helpers = sourceless(text)
    name, put, get = helpers["name"], helpers["put"], helpers["get"]

    def loss(x):
        key = name()
        put(key, x)
        return x * get(key)

    refused(lambda: [loss], "has no Python source")
