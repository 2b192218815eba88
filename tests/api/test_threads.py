"""Many threads at once get what one would, and leave the process as they found it."""

import gc
import math
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from alone import run_alone

import adlab
from adlab.boundary.native import NativeProgram

X = np.arange(1.0, 4.0)


@pytest.fixture(autouse=True)
def eager_switching():
    def state():
        return sys.stdout, os.fstat(2).st_ino, list(warnings.filters), gc.isenabled(), sys.getrecursionlimit()

    interval, before = sys.getswitchinterval(), state()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
    assert state() == before


def together(work, count=16):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda k: (barrier.wait(), work(k))[1], range(count)))


def test_a_warm_gradient():
    gradient, x = adlab.grad(lambda x: np.sum(x * x)), np.ones(5000)
    assert all(gradient(x)[0] == 2 for _ in range(3))
    assert all(together(lambda _: all(gradient(x)[0] == 2 for _ in range(1000))))


def test_a_cold_gradient_with_several_types():
    gradient, points = adlab.grad(lambda x: np.sum(x**2)), [X, X.astype(np.float32), 2.0]
    assert all(together(lambda k: all(np.allclose(gradient(x), 2 * x) for x in (points * 9)[k:])))


def test_a_rebuild_by_another_thread_does_not_let_a_nan_out(monkeypatch):
    gradient, x = adlab.grad(lambda x: np.sum(np.sqrt(x) * (x > 0))), np.array([0.0, 4.0])
    run = NativeProgram.__call__

    def overtaken(*args):
        monkeypatch.undo()
        results = run(*args)
        together(lambda _: gradient(x), count=1)
        return results

    monkeypatch.setattr(NativeProgram, "__call__", overtaken)
    assert gradient(x).tolist() == [0, 0.25]


def test_a_part_of_the_library_that_loads_on_first_use(tmp_path):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        from scipy.special import expit

        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(8) as pool:
            print(all(pool.map(is_right, [lambda x: np.sum(expit(x))] * 8)))
    """
    assert run_alone(tmp_path, body) == ["True"]


def rescued(x, k):
    try:
        return 2 * x[k]
    except IndexError:
        return 3 * x[0]


def test_an_error_that_another_version_met_first_is_still_caught():
    gradient, single = adlab.grad(rescued), X.astype(np.float32)
    for x, k in (X, 0), (single, 0), (single, 9), (X, 9):
        assert gradient(x, k).tolist() == [3 if k else 2, 0, 0]


def meeting(count):
    """A function without source, which Python runs. Each thread waits in its first call for all the others."""
    namespace = {"barrier": threading.Barrier(count), "local": threading.local()}
    exec("def meet(n):\n if not vars(local): local.met = barrier.wait(60)\n return n", namespace)
    return namespace["meet"]


def test_threads_that_meet_the_same_news_count_it_once():
    meet = meeting(32)
    gradient = adlab.grad(lambda x, k: rescued(x, meet(k)))
    assert together(lambda _: gradient(X, 9).tolist(), count=32) == [[3, 0, 0]] * 32


def test_one_pullback():
    _, pullback = adlab.vjp(lambda x: x**2, X)
    assert all(together(lambda k: all(np.array_equal(pullback(k * X)[0], 2 * k * X * X) for _ in range(10))))


def test_each_gets_its_own_error():
    gradient = adlab.grad(lambda x, k: x[k])

    def work(k):
        with pytest.raises(IndexError, match=f"index {k + 3} "):
            gradient(X, k + 3)
        return gradient(X, 0).tolist()

    assert together(work) == [[1, 0, 0]] * 16


def sines(x, n):
    y = 1.0
    for i in range(1, n):
        y *= math.sin(x * i)
    return y


def test_drawing_loses_no_other_output(capfd):
    graph = adlab.explain(sines, 0.7, 5).stages["reverse"].graph
    picture = graph.pipe("svg")
    work = together(lambda _: [(graph.pipe("svg") == picture, os.write(2, b"."))[0] for _ in range(10)], count=3)
    assert work == [[True] * 10] * 3
    assert capfd.readouterr().err == "." * 30


def test_checking_loses_no_other_output(capsys):
    def noisy(x):
        print("inside")
        return sines(x, 4)

    assert all(together(lambda _: (adlab.check(noisy, 0.7), print(".", end=""))[0], count=4))
    assert capsys.readouterr().out == "...."
