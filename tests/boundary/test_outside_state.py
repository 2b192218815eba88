"""A call into Python may read and write all that came from Python. The answer is plain Python's, or a refusal."""

import types

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.sparse
from agreement import agrees, refused, sourceless

import adlab


def module(python, compiled):
    """A program whose helpers, in `python`, have no source. They share the globals of the function `compiled`."""

    def make():
        namespace = sourceless(python, types=types, scipy=scipy)
        loss = types.FunctionType(compiled.__code__, namespace)
        return loss, namespace.get("state", list)

    return make


# ruff: noqa: F821


def test_python_reads_what_compiled_code_has_assigned():
    def loss(x):
        global RATE
        for k in range(3):
            RATE, S.step, TABLE["k"] = k + 0.5, S.step + 1, 2.0 * k
            ITEMS.append(k)
            A[k] = k + 1
            x = x * read()
        return x

    python = """
RATE, S, TABLE, ITEMS, A = 0.0, types.SimpleNamespace(step=0), {"k": 1.0}, [], np.zeros(3)
def read(): return RATE + S.step + TABLE["k"] + len(ITEMS) + A.sum()
def state(): return [RATE, S.step, TABLE["k"], *ITEMS, *A]
"""
    agrees(module(python, loss), 0.7, 0.9)


def test_compiled_code_reads_what_python_has_assigned():
    def helper(x):
        advance()
        return x * S.rate

    def loss(x):
        total = np.sum(A * x * x)
        for _ in range(3):
            total += HELPER(x) * COUNT * len(ITEMS) + np.sum(A * x * x) + TABLE.get("new", 0.5) * S.Kind.level
        return total

    python = """
class Kind: level = 1.0
COUNT, S, ITEMS, A, TABLE = 0, types.SimpleNamespace(rate=1.0, Kind=Kind), [], np.full(2, 3.0), {}
def advance():
    global COUNT
    COUNT += 1; S.rate *= 0.5; ITEMS.append(S.rate); A[:] += 1; Kind.level += 1
    if COUNT == 2: TABLE["new"] = 4.0
def state(): return [COUNT, S.rate, *ITEMS, *A, *TABLE.values(), Kind.level]
"""

    def make():
        compiled, state = module(python, loss)()
        compiled.__globals__["HELPER"] = types.FunctionType(helper.__code__, compiled.__globals__)
        return compiled, state

    agrees(make, 0.7, 0.9)


def test_python_changes_the_lists_and_objects_that_it_is_given():
    def loss(x):
        items, box = [1.0], types.SimpleNamespace(n=0)
        for _ in range(3):
            grow(items, box, S)
            x = x * items[-1] + box.n * S.calls
        return x

    python = """
S = types.SimpleNamespace(calls=0)
def grow(items, box, s): items.append(items[-1] + 1); box.n += 2; s.calls += 1; S.calls += s.calls
def state(): return [S.calls]
"""
    agrees(module(python, loss), 0.7, 0.9)


def in_an_array(x):
    A[0] = x
    return scipy.integrate.quad(lambda t: read() * t, 0, 1)[0] + x


def in_a_dict(x):
    TABLE["k"] = x * x
    return read() + x


def through_a_setter(x):
    put(x)
    return read() + x


def read_back_here(x):
    put(x)
    return A[0] * x


def in_hidden_state(x):
    hide(x)
    return find() + x


def in_a_sparse_matrix(x):
    ENTRIES[:] = x
    return np.sum(M @ np.ones(3)) + x


def in_what_python_holds(x):
    M.data[:] = x
    return np.sum(M @ np.ones(3)) + x


LEAKS = """
A, TABLE, HIDDEN, M = np.ones(1), {"k": 1.0}, [], scipy.sparse.csr_array(np.eye(3))
ENTRIES = M.data
def read(): return A[0] * TABLE["k"]
def put(v): A[0] = v
def hide(v): HIDDEN.append(v)
def find(): return HIDDEN[-1]
"""


@pytest.mark.parametrize(
    "loss",
    [
        in_an_array,
        in_a_dict,
        through_a_setter,
        read_back_here,
        in_hidden_state,
        in_a_sparse_matrix,
        in_what_python_holds,
    ],
    ids=lambda f: f.__name__,
)
def test_a_derivative_that_would_pass_through_python_is_refused(loss):
    refused(module(LEAKS, loss), "derivative|cannot write", x=1.0)  # Even a store of the old value carries one.


def test_forward_mode_refuses_it_too():
    with pytest.raises(adlab.CompileError, match="derivative"):
        adlab.jvp(module(LEAKS, in_an_array)()[0], (1.0,), (1.0,))


@pytest.mark.parametrize("transform", [adlab.jacobian, lambda f: adlab.grad(adlab.checkpoint(f))])
def test_under_a_transform(transform):
    def loss(x):
        A[0] = 2.0
        total = np.sum(A * x * x) * read()
        S.k = 5.0
        scale()
        return total + A[0] * S.k * x * x

    python = """
A, S = np.ones(2), types.SimpleNamespace(k=1.0)
def read(): return A.sum()
def scale(): A[:] *= S.k; S.k = 0.5
def state(): return [*A, S.k]
"""
    compiled, state = module(python, loss)()
    assert transform(compiled)(1.0) == pytest.approx(2 * (9 + 5))
    assert state() == [10.0, 5.0, 0.5]


def test_python_may_look_at_differentiated_state_if_nothing_comes_of_it():
    def loss(x):
        U[:] = x
        for batch in loader():
            U[:] = np.sin(U) * batch
            monitor(U[0])
        return np.sum(U)

    python = """
U, SEEN = np.zeros(2), []
def loader(): yield from (np.full(2, k + 1.0) for k in range(3))
def monitor(v): SEEN.append(v + U[1])
def state(): return [*U, *SEEN]
"""
    agrees(module(python, loss), 0.7, 0.9)


def test_a_buffer_that_python_refills():
    def loss(x):
        total, first = 0.0, None
        for batch in loader():
            first = batch if first is None else first
            total += np.sum(x * x * batch * first)
        return total + x * first[0]

    python = """
def loader():
    buffer = np.zeros(2)
    for k in range(3):
        buffer[:] = k + 1
        yield buffer
"""
    agrees(module(python, loss), 0.7, 0.9)


def test_a_fresh_array_can_be_written():
    def loss(x):
        z, (a, b) = np.random.default_rng(0).standard_normal(3), pair()
        z *= x
        a[0], b[1] = x, x * x
        return z @ a + z @ b

    agrees(module("def pair(): return np.ones(3), np.ones((3, 1))[:, 0]", loss))


def test_python_keeps_an_array_that_compiled_code_goes_on_to_write():
    def loss(x):
        buffer = np.zeros(2)
        total = keep(buffer)
        for k in range(3):
            buffer[0] = k + 1
            x = x * total()
        return x

    agrees(module("def keep(a): return lambda: float(a.sum())", loss), 0.7, 0.9)


def test_python_keeps_a_list_that_either_side_goes_on_to_change():
    def here(x):
        items = [1.0]
        size = keep(items)
        items.append(2.0)
        return x * size(False)

    def there(x):
        items = [1.0]
        keep(items)(True)
        return x * len(items)

    python = "def keep(items): return lambda grows: items.append(0.0) if grows else len(items)"
    refused(module(python, here), "holds a copy")
    refused(module(python, there), "keeps a copy")


def test_the_users_code_behind_a_logger_or_print():
    def loss(x):
        for _ in range(2):
            LOG.warning("large")
            print(PROGRESS)
        return x * len(SEEN) * PROGRESS.shown

    python = """
import logging
class Tally(logging.Handler):
    def emit(self, record): SEEN.append(record.levelno)
class Progress:
    shown = 0
    def __str__(self): self.shown += 1; return "progress"
SEEN, LOG, PROGRESS = [], logging.Logger("fit"), Progress()
LOG.addHandler(Tally())
def state(): return [*SEEN, PROGRESS.shown]
"""
    agrees(module(python, loss), 0.7, 0.9)


def test_an_array_over_a_buffer_that_python_fills():
    def loss(x):
        y = np.sum(np.sin(x * A))
        SOURCE.readinto(RAW)
        return y + np.sum(A * x * x)

    python = "import io\nRAW, SOURCE = bytearray(np.ones(2)), io.BytesIO(np.arange(9.0))\nA = np.frombuffer(RAW)"
    agrees(module(python, loss), 0.7, 0.9)


def test_a_derivative_cannot_pass_through_a_file(tmp_path):
    def loss(x, path):
        np.savetxt(path, np.array([x, x]))
        return np.loadtxt(path)[0] + x

    def harmless(x, path):
        np.savetxt(path + ".log", np.array([x, x]))
        return np.loadtxt(path)[0] * x

    with pytest.raises(adlab.CompileError, match="depends on `x`"):
        adlab.grad(loss)(0.7, str(tmp_path / "state"))
    assert adlab.grad(harmless)(2.0, str(tmp_path / "state")) == 0.7


def test_what_changes_behind_a_copy_a_thread_or_a_file_is_refused(tmp_path):
    def patched(x):
        with mock.patch.object(S, "k", 3.0):
            return x * S.k

    def threaded(x):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(job)
        return x * A[0]

    def windowed(x):
        A[1] = x
        return np.sum(WINDOWS)

    def mapped(x):
        MAPPED[1] = x
        return np.fromfile(PATH).sum()

    python = f"""
from unittest import mock
from concurrent.futures import ThreadPoolExecutor
S, A, PATH = types.SimpleNamespace(k=1.0), np.ones(3), {str(tmp_path / "field")!r}
WINDOWS, MAPPED = np.lib.stride_tricks.sliding_window_view(A, 2), np.memmap(PATH, float, "w+", shape=3)
def job(): A[0] += 1
"""
    for loss, why in [(patched, "copy"), (threaded, "thread"), (windowed, "self-overlapping"), (mapped, "fromfile")]:
        refused(module(python, loss), why)


def test_python_is_called_as_often_as_without_adlab():
    def loss(x):
        for a, b, c in zip(ENDLESS, SHORT, [1.0, 2.0, 3.0]):
            x = x * a * b + c
        return np.sum(np.vectorize(ramp)(np.ones(2))) * x * next(ENDLESS)

    python = """
import itertools
ENDLESS, SHORT, CALLS = itertools.count(1.0), iter([0.5, 0.25]), []
def ramp(t): CALLS.append(t); return t
def state(): return CALLS
"""
    agrees(module(python, loss), 0.7, 0.9)


def test_globals_that_are_views_of_one_array():
    def loss(x):
        y = np.sum(W * x * x)
        TAIL[0] = y
        W[0] = 5.0
        return y + W[1] * x + np.sum(TAIL * x)

    agrees(module("W = np.arange(3.0)\nTAIL = W[1:]\ndef state(): return W", loss), 0.7, 0.9)


def test_a_call_that_never_settles_is_refused():
    def loss(x):
        for _ in range(10_000):
            x = x * fresh().value
        return x

    python = "def fresh(): return type('Novel', (), {'value': 1.0})()"
    refused(module(python, loss), "keeps giving")


@pytest.mark.parametrize("order", "CF")
def test_lapack_overwrites_what_it_is_allowed_to(order):
    def make():
        matrix, loads = np.array([[4.0, 1.0], [2.0, 3.0]], order=order), np.array([1.0, 2.0])

        def loss(x):
            rhs = loads * x
            factors = scipy.linalg.lu_factor(matrix, overwrite_a=True)
            scipy.linalg.lu_solve(factors, rhs, overwrite_b=True)
            scipy.linalg.cho_solve((matrix, True), rhs, overwrite_b=True)
            scipy.linalg.solve_triangular(matrix, loads, overwrite_b=True)
            return rhs @ matrix @ loads

        return loss, lambda: [*matrix.ravel(), *loads]

    agrees(make, 0.7, 0.9)
