"""Where compiled code could differ from CPython, and give a wrong result or lose data."""

import abc
import functools
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from scipy import special

import adlab


def agrees(f, *args):
    """The value is plain Python's, or the program is refused."""
    want = f(*args)
    try:
        got = adlab.value_and_grad(f)(*args)[0]
    except adlab.CompileError:
        return
    assert np.allclose(got, want), f"want {want}, got {got}"


def reading(state, index):
    for _ in range(3):
        yield state[index]


def test_zip_advances_its_generators_in_step():
    def f(x):
        state, total = np.array([x, 1.0]), 0.0
        for a, b in zip(reading(state, 0), reading(state, 1)):
            total += a * b
            state *= 2
        return total

    agrees(f, 0.7)


def test_cache_remembers_a_float_argument():
    def f(x):
        calls = [0]

        @functools.cache
        def weight(t):
            calls[0] += 1
            return t * x

        return (weight(0.5) + weight(0.5)) * calls[0]

    agrees(f, 0.7)


def test_an_error_releases_a_lock():
    lock = threading.Lock()

    def f(x):
        with lock:
            if x > 0:
                raise ValueError("out of range")
        return x

    with pytest.raises(ValueError, match="out of range"):
        adlab.grad(f)(0.7)
    assert not lock.locked()


class Journal:
    def __init__(self):
        self.calls, self.seen = 0, []


def test_an_error_keeps_the_changes_made_before_it():
    def f(x, journal):
        journal.calls += 1
        journal.seen.append(1.0)
        if x > 0:
            raise ValueError("out of range")
        return x

    journal = Journal()
    with pytest.raises(ValueError, match="out of range"):
        adlab.grad(f)(0.7, journal)
    assert (journal.calls, journal.seen) == (1, [1.0])


def test_the_caller_asked_numpy_to_raise():
    def f(x):
        return np.sum(np.log(x))

    with np.errstate(invalid="raise"), pytest.raises((FloatingPointError, adlab.CompileError)):
        adlab.grad(f)(np.array([-1.0, 2.0]))


def test_entropy_has_an_infinite_slope_at_zero():
    def f(p):
        return special.entr(p)

    assert adlab.grad(f)(0.0) == np.inf


def test_a_probability_that_stays_zero_gives_no_nan():
    def f(x):
        return np.sum(special.entr(x * np.array([0.0, 1.0])))

    assert np.allclose(adlab.grad(f)(0.7), -np.log(0.7) - 1)


def test_registering_a_virtual_subclass_is_seen():
    class Fast(abc.ABC):
        pass

    class Model:
        pass

    def f(x, model):
        return x * (2 if isinstance(model, Fast) else 3)

    gradient = adlab.grad(f)
    assert gradient(1.0, Model()) == 3
    Fast.register(Model)
    assert gradient(1.0, Model()) == 2


def test_two_loads_of_one_pickle_share_no_state():
    state = np.ones(1)

    def f(x):
        state[0] += 1
        return x * state[0]

    stored = pickle.dumps(adlab.grad(f))
    assert [pickle.loads(stored)(1.0) for _ in range(2)] == [2, 2]


SCRIPT = """
import pickle, adlab
PASSWORD = "not-for-" "other-people"
def square(x):
    return x * x
print(b"other-people" in pickle.dumps(adlab.grad(square)))
"""


def test_a_pickle_holds_no_unrelated_source(tmp_path):
    (tmp_path / "fit.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "fit.py"], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "False"
