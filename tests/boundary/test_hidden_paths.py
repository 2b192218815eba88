"""Ways between compiled code and Python that leave little trace."""

import math
import random
import sys
import tracemalloc
import types
import weakref

import numpy as np
import pytest
from agreement import agrees, refused, sourceless

import adlab
from adlab.boundary.snapshots import has_changed, shallow_copy

STORES = {
    "out": ("np.zeros(1)", "np.multiply(x, 1.0, out=B)", "B[0]"),
    "fill": ("np.zeros(1)", "B.fill(x)", "B[0]"),
    "view": ("np.zeros(2)", "v = B[1:]; v[:] = x", "B[1]"),
    "array": ("__import__('array').array('d', [0])", "B[0] = x", "B[0]"),
    "ctypes": ("__import__('ctypes').c_double()", "B.value = x", "B.value"),
    "context": ("__import__('contextvars').ContextVar('b')", "B.set(x)", "B.get()"),
    "text": ("__import__('io').StringIO()", "B.seek(0); B.write(repr(x))", "float(B.getvalue())"),
    "file": ("FOLDER", "np.save(f'{B}/run{1}', x)", "float(np.load(f'{B}/run{1}.npy'))"),
}


@pytest.mark.parametrize("kind", STORES)
def test_a_value_that_is_stored_again_keeps_its_derivative(kind, tmp_path):
    text = "B = {}\ndef put(x): {}\ndef get(): return {}".format(*STORES[kind])
    helpers = sourceless(text, FOLDER=str(tmp_path))
    put, get = helpers["put"], helpers["get"]

    def loss(x):
        put(x)
        return x + get()

    assert loss(0.7) == 1.4
    refused(lambda: [loss], "`get` has no Python source")


def test_a_helper_assigns_a_global_only_after_many_calls():
    def make():
        text = "RATE, calls = 1.0, []\ndef tick():\n global RATE\n calls.append(0)\n if len(calls) > 5: RATE *= 2"
        module = types.ModuleType("schedule")
        exec(text, vars(module))
        tick = module.tick

        def loss(x):
            total = 0.0
            for _ in range(9):
                tick()
                total += x * module.RATE
            return total

        return loss, lambda: [module.RATE]

    agrees(make)


@pytest.mark.parametrize("size", [3, 1000])
def test_a_helper_hands_another_the_means_to_assign_a_global(size):
    def make():
        module = types.ModuleType("schedule")
        text = "RATE, jobs, calls = 1.0, [], []\ndef double():\n global RATE\n RATE *= 2\n"
        text += "def plan():\n calls.append(0)\n if len(calls) == 4: jobs.append(double)\n"
        exec(text + "def work():\n len(table)\n for job in jobs: job()", vars(module))
        module.table = [[k] for k in range(size)]
        plan, work = module.plan, module.work

        def loss(x):
            total = 0.0
            for k in range(7):
                work()
                plan()
                try:  # noqa: SIM105
                    math.sqrt(3.5 - k)  # A restart.
                except ValueError:
                    pass
                total += x * module.RATE
            return total

        return loss, lambda: [module.RATE]

    agrees(make)


def test_after_many_calls_into_python_each_handler_still_runs():
    tick = sourceless("calls = []\ndef tick(): calls.append(0)")

    def f(x, calls, step=tick["tick"]):
        for _ in range(calls):
            step()
        caught = 0
        try:
            x = math.sqrt(-x)
        except ValueError:
            caught += 1
        try:
            x = math.log(x)
        except ValueError:
            caught += 10
        try:
            x = math.acos(x + 5)
        except ValueError:
            caught += 100
        return x, caught

    assert adlab.jit(f)(2.0, 21_000) == (math.log(2.0), 101)
    assert len(tick["calls"]) == 21_000


def test_python_returns_a_list_that_holds_itself():
    make = sourceless("def make(scale):\n ring = [scale]\n ring.append(ring)\n return ring")["make"]
    assert adlab.grad(lambda x, scale: x * len(make(scale)))(1.0, 3.0) == 2


def test_an_argument_is_filled_with_what_it_held():
    fill = sourceless("def fill(x, out): out[:] = x")["fill"]

    def loss(x):
        out = np.zeros(2)
        fill(x, out)
        return x + out[0]

    refused(lambda: [loss], "`fill` has no Python source", x=0.0)


def test_a_report_may_read_the_data():
    def make():
        text = "def report(k, v): history[k] = v / len(data) / len(rows)\ndef load(k): return rows[k]['y'][0]"
        data, history = np.arange(3.0), {}
        helpers = sourceless(text, data=data, history=history, rows=[{"y": [k + 1.0]} for k in range(400)])
        report, load = helpers["report"], helpers["load"]

        def loss(x):
            total = 0.0
            for k in range(3):
                total += x * data.sum() * load(k)
                report(k, total)
            return total

        return loss, lambda: list(history.values())

    agrees(make)


def test_state_is_linked_into_a_large_reach():
    def make():
        text = "def attach(): held.append(u)\ndef step():\n for a in held: a += len(rows)"
        u = np.zeros(2)
        helpers = sourceless(text, u=u, held=[], rows=[[k] for k in range(400)])
        attach, step = helpers["attach"], helpers["step"]

        def loss(x):
            total = 0.0
            for k in range(3):
                step()
                total += x * u[0]
                if k == 0:
                    attach()
            return total

        return loss, lambda: u

    agrees(make)


def test_a_weak_proxy_leads_to_its_object():
    class Model:
        rate = 1.0

    def make():
        model = Model()
        get = sourceless("def get(): return proxy.rate", proxy=weakref.proxy(model))["get"]

        def loss(x):
            model.rate = 5.0
            return x * get()

        return loss, lambda: [model.rate]

    agrees(make)


def test_a_relative_import_leads_to_its_module(monkeypatch):
    package, config = types.ModuleType("tides"), types.ModuleType("tides.config")
    package.config, package.__path__, config.RATE = config, [], 1.0
    for module in (package, config):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    get = sourceless("def get():\n from .config import RATE\n return RATE", __package__="tides")["get"]

    def loss(x):
        config.RATE = 5.0
        return x * get()

    assert adlab.grad(loss)(0.7) == 5.0


def test_a_write_is_undone_behind_an_alias():
    weights = np.ones(3)
    get = sourceless("def get(): return weights", weights=weights)["get"]

    def loss(x):
        alias = get()
        weights[0] = 5.0
        result = x * alias[0]
        weights[0] = 1.0
        return result

    refused(lambda: [loss], "still holds")


def test_python_takes_a_part_of_a_generator():
    first = sourceless("def first(items): return next(items)")["first"]

    def loss(x):
        items = (k + 1.0 for k in range(4))
        return x * (first(items) + sum(items))

    refused(lambda: [loss], "resumed")


def test_the_log_keeps_only_the_elements_that_were_written():
    grid = np.ones(50_000)
    poke = sourceless("def poke(k): grid[k] += 1", grid=grid)["poke"]

    def loss(x):
        total = 0.0
        for k in range(100):
            poke(k)
            total += x * grid[k]
        return total

    gradient = adlab.grad(loss)
    assert gradient(1.0) == 200
    tracemalloc.start()
    try:
        assert gradient(1.0) == 300
        assert tracemalloc.get_traced_memory()[1] < 20 * grid.nbytes
    finally:
        tracemalloc.stop()


def test_python_puts_a_local_array_in_a_field():
    recorder = types.SimpleNamespace(watched=None)
    watch = sourceless("def watch(recorder, array): recorder.watched = array")["watch"]

    def loss(x):
        load = np.zeros(3)
        watch(recorder, load)
        load[0] = 2.0
        return x * recorder.watched[0]

    refused(lambda: [loss], "still holds")


def test_python_is_given_a_generator_that_changes_state():
    first, counts = sourceless("def first(items): return next(items)")["first"], {"served": 0}

    def batches():
        for size in (3.0, 1.0):
            counts["served"] += 1
            yield size

    refused(lambda: [lambda x: x * first(batches()) * counts["served"]], "changes state")


def test_a_method_is_patched_on_an_object_that_python_returns():
    rng = random.Random(1)
    get = sourceless("def get(): return rng", rng=rng)["get"]
    gradient = adlab.grad(lambda x: x * get().gauss(2.0, 3.0))
    assert gradient(1.0) == pytest.approx(random.Random(1).gauss(2.0, 3.0))
    rng.gauss = lambda mu, sigma: 0.5
    assert gradient(1.0) == 0.5


def test_asking_for_an_objects_dict_is_no_change_to_it():
    class Record:
        def __new__(cls):
            return super().__new__(cls)

        def __init__(self):
            self.level = 1.5

    record = Record()
    before = shallow_copy(record)
    assert vars(record) == {"level": 1.5}
    assert not has_changed(record, before)
    record.level = 2.5
    assert has_changed(record, before)


LINKS = {
    "a global": ("TARGET = None", "global TARGET; TARGET = SPARE.pop()", "TARGET"),
    "a class variable": ("class Box: target = None", "Box.target = SPARE.pop()", "Box.target"),
    "a module": (
        "import types; BOX = types.ModuleType('box')",
        "BOX.it = SPARE.pop()",
        "(BOX.it if hasattr(BOX, 'it') else None)",
    ),
    "a list": ("BOX = [None]", "BOX[0] = SPARE.pop()", "BOX[0]"),
    "an array of objects": ("BOX = np.empty(1, object)", "BOX[0] = SPARE.pop()", "BOX[0]"),
}


@pytest.mark.parametrize("kind", LINKS)
def test_code_that_comes_to_reach_an_array_between_two_calls(kind):
    data = np.ones(2)
    text = "{0}\ndef link(): {1}\ndef bump(_):\n    if {2} is not None: {2}[0] += 1".format(*LINKS[kind])
    helpers = sourceless(text, SPARE=[data])
    link, bump = helpers["link"], helpers["bump"]

    @adlab.jit
    def run(a):
        total = 0.0
        for k in range(4):
            a[0] *= 2
            bump([k])
            total += a[0]
            if k == 1:
                link()
        return total

    assert run(data) == 2 + 4 + 9 + 19


def test_a_replayed_call_writes_to_the_same_array_after_its_operands_have_shifted():
    helpers = sourceless(
        "def make(k): return np.ones(2) if k else np.ones((2, 2))\ndef fill(first, a, b): a += 1; b *= 3"
    )
    make, fill = helpers["make"], helpers["fill"]

    def run():
        a, b = np.zeros(2), np.ones(2)
        for k in range(2):
            fill(make(k), a, b)
        return a, b

    np.testing.assert_array_equal(adlab.jit(run)(), run())


def test_results_of_one_call_keep_their_own_memory_orders():
    make = sourceless("def make(k): return np.zeros((2, 3), order='CF'[k])")["make"]

    def run():
        totals = np.zeros(2)
        for k in range(2):
            a = make(k)
            a.reshape(-1)[0] = 1.0
            totals[k] = a.sum()
        return totals

    np.testing.assert_array_equal(adlab.jit(run)(), [1, 0])


def test_a_vast_list_is_refused_before_it_is_walked(monkeypatch):
    monkeypatch.setattr("adlab.boundary.watch.reach._MOST_ITEMS", 100)
    count = sourceless("ITEMS = [None] * 101\ndef count(): return len(ITEMS)")["count"]
    with pytest.raises(adlab.CompileError, match="more than 100 items"):
        adlab.grad(lambda x: x * count())(1.0)
