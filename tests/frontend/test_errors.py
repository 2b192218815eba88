"""Bad input gives a short error at the user's line, and spoils nothing."""

import importlib
import math
import subprocess
import sys
import traceback

import numpy as np
import pytest
from checker import check_raises

import adlab


class Meta(type): ...


def guarded(x):
    class Local(metaclass=Meta): ...

    return x * x


def test_unsupported_code_names_line_caret_caller_and_hint():
    def loss(x):
        return 2 * guarded(x)

    with pytest.raises(adlab.CompileError) as caught:
        adlab.grad(loss)(1.0)
    lines = str(caught.value).splitlines()
    assert lines[1].endswith(f"line {guarded.__code__.co_firstlineno + 1}, in guarded")
    assert lines[2:4] == ["    class Local(metaclass=Meta): ...", "    " + "^" * 32]
    assert f"line {loss.__code__.co_firstlineno + 1}" in lines[4]
    assert lines[-1].startswith("  hint:")


def test_index_error_shows_the_users_line_and_the_next_call_works():
    def loss(x, n):
        total = 0.0
        for i in range(n):
            total += x[i] ** 2
        return total

    gradient = adlab.grad(loss)
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3") as caught:
        gradient(np.ones(3), 4)
    assert traceback.extract_tb(caught.tb)[-1].line == "total += x[i] ** 2"
    assert gradient(np.ones(3), 2).tolist() == [2, 2, 0]


def test_writes_before_an_error_are_those_of_python():
    def fill(x):
        for i in range(5):
            x[i] = i

    x = np.zeros(3)
    with pytest.raises(IndexError):
        adlab.jit(fill)(x)
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("error", "function", "argument"),
    [
        (OverflowError, lambda x: math.exp(x), 1e4),
        (OverflowError, lambda x: x**3, 1e200),
        (ValueError, lambda x: math.log(x), 0.0),
        (ValueError, lambda x: int(x), math.nan),
        (ZeroDivisionError, lambda x: 1.5 % x, 0.0),
        (ZeroDivisionError, lambda x: x**-1, 0.0),
        (TypeError, lambda x: x + None, 1.0),
        (TypeError, lambda x: range(x), 1.0),
        (TypeError, lambda x: guarded(x, x), 1.0),
        (TypeError, lambda x: x[0], 1.0),
        (IndexError, lambda x: x[0, 0], np.ones(2)),
        (IndexError, lambda x: x[x[0]], np.ones(2)),
        (IndexError, lambda n: (1, 2)[n], 2),
        (KeyError, lambda x: {"a": x}["b"], 1.0),
        (AttributeError, lambda x: x.length, np.ones(2)),
        (NameError, lambda x: x * undefined_name, 1.0),  # noqa: F821
        (ValueError, lambda x: 1 if x else 0, np.ones(2)),
        (ValueError, lambda n: np.zeros(n), -1),
        (MemoryError, lambda n: np.ones(n)[n // 2], 2**45),
    ],
)
def test_raises_what_python_raises(error, function, argument):
    check_raises(error, function, argument)


@pytest.mark.parametrize(
    "function", [lambda n: n * n, lambda n: n**3, lambda n: n << 40, lambda n: math.factorial(n % 50)]
)
def test_integer_overflow_is_an_error_not_a_wrong_number(function):
    with pytest.raises(OverflowError):
        adlab.jit(function)(2**40 + 1)


@pytest.mark.parametrize(("argument", "advice"), [(3, r"float\(x\)"), (np.arange(3), "astype")])
def test_gradient_by_an_integer_says_how_to_convert(argument, advice):
    with pytest.raises(TypeError, match=advice):
        adlab.grad(lambda x: np.sum(x * 1.0))(argument)


def test_result_must_be_a_scalar():
    with pytest.raises(TypeError, match="sum it"):
        adlab.grad(lambda x: x * 2)(np.ones(2))


def test_write_through_shared_arguments_is_refused():
    def loss(a, b):
        a[0] = a[1] * 2
        return b[0]

    x = np.ones(2)
    with pytest.raises(adlab.CompileError, match="pass a copy"):
        adlab.grad(loss)(x, x)


def test_masked_array_is_not_read_as_plain():
    data = np.ma.masked_greater([1.0, 9.0], 5)
    with pytest.raises(adlab.CompileError, match="MaskedArray"):
        adlab.grad(lambda a: np.sum(a * data))(1.0)


def test_file_edited_since_import(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / "edited_model.py"
    path.write_text("def f(x):\n    return x * x\n")
    module = importlib.import_module("edited_model")
    path.write_text("def f(x):\n    return x + x + 0\n")
    with pytest.raises(adlab.CompileError, match="reload"):
        adlab.grad(module.f)(3.0)
    assert adlab.grad(importlib.reload(module).f)(3.0) == 2.0


ENDLESS = """
import _thread, math, signal, threading
import adlab

def spin(x):
    while x > 0:
        x = 1 + math.sin(x) ** 2
    return x

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
compiled = adlab.jit(spin)
compiled(-1.0)
try:
    threading.Timer(0.2, _thread.interrupt_main).start()
    compiled(1.0)
except KeyboardInterrupt:
    print("interrupted, then", compiled(-2.0))
"""


def test_endless_loop_can_be_interrupted(tmp_path):
    """In a process of its own, so that a failure cannot hang the others."""
    (tmp_path / "endless.py").write_text(ENDLESS)
    ran = subprocess.run([sys.executable, tmp_path / "endless.py"], capture_output=True, text=True, timeout=120)
    assert ran.stdout == "interrupted, then -2.0\n", ran.stderr


def test_matrix_function_through_repeated_eigenvalues_is_refused():
    def log_entry(a):
        w, v = np.linalg.eigh(a)
        return ((v * np.log(w)) @ v.T)[1, 0]

    with pytest.raises(np.linalg.LinAlgError, match="repeated"):
        adlab.grad(log_entry)(np.eye(2))
    # The lowest vector alone has a derivative, whatever the others do.
    lowest = adlab.grad(lambda a: np.linalg.eigh(a)[1][1, 0])(np.diag([1.0, 3.0, 3.0]))
    assert lowest[1, 0] == pytest.approx(-0.5)
