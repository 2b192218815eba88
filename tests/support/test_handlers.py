"""The exception of a signal handler comes out as itself, whatever its class and whenever it is raised."""

import inspect
import math
import os
import random
import runpy
import signal
import sys
import threading
import weakref

import numpy as np
import pytest

import adlab
from adlab.pipeline import diagnosis, session
from adlab.source import finding
from adlab.support import disk

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")

CLASSES = [TimeoutError, ValueError, RecursionError, SyntaxError, KeyError, SystemExit]


@pytest.fixture
def raises_on_signal():
    def install(error):
        def handler(*_):
            raise error

        signal.signal(signal.SIGUSR1, handler)
        return handler

    usual = signal.getsignal(signal.SIGUSR1)
    yield install
    signal.signal(signal.SIGUSR1, usual)


def fresh_loss(folder, scale):
    source = f"import math\ndef loss(x):\n    return math.sin(x * {scale}) * math.sqrt(4.0)\n"
    (path := folder / f"model{scale}.py").write_text(source)
    return runpy.run_path(str(path))["loss"]


def assert_comes_out(error, function, *args):
    with pytest.raises(type(error)) as caught:
        function(*args)
    assert caught.value is error


@pytest.mark.parametrize("cls", [*CLASSES, StopIteration])
@pytest.mark.parametrize(("owner", "name"), [(disk, "_checksum"), (disk, "_make_room"), (finding, "_twin_in")])
def test_where_errors_are_suppressed(owner, name, cls, raises_on_signal, monkeypatch, tmp_path, request):
    scale, error, original = 1 + request.node.callspec.indices["cls"] + len(name) * 10, cls(), getattr(owner, name)

    def signalled(*args):
        monkeypatch.setattr(owner, name, original)
        signal.raise_signal(signal.SIGUSR1)
        return original(*args)

    gradient, handler = adlab.grad(fresh_loss(tmp_path, scale)), raises_on_signal(error)
    monkeypatch.setattr(owner, name, signalled)
    assert_comes_out(error, gradient, 0.0)
    assert signal.getsignal(signal.SIGUSR1) is handler
    assert gradient(0.0) == 2 * scale


def test_while_a_refusal_is_explained(raises_on_signal, monkeypatch):
    raises_on_signal(error := TimeoutError())
    monkeypatch.setattr(diagnosis, "_find_the_others", lambda *_: signal.raise_signal(signal.SIGUSR1))
    assert_comes_out(error, adlab.grad(lambda x: float(repr(x))), 1.0)


@pytest.mark.filterwarnings("error")
def test_in_a_finaliser(raises_on_signal):
    def drop():
        with session.compiling():
            weakref.finalize(set(), signal.raise_signal, signal.SIGUSR1)

    raises_on_signal(error := TimeoutError())
    assert_comes_out(error, drop)


def test_a_handler_may_return_or_replace_itself(raises_on_signal):
    signal.signal(signal.SIGUSR1, lambda *_: signal.signal(signal.SIGUSR1, signal.SIG_IGN))
    with session.compiling():
        signal.raise_signal(signal.SIGUSR1)
    assert signal.getsignal(signal.SIGUSR1) is signal.SIG_IGN


def call_with_signal(gradient, moment):
    """Signals on entry to the Python function with that number. Gives how many there were."""
    count = 0

    def on_call(frame, *_):
        nonlocal count
        count += not frame.f_code.co_flags & inspect.CO_GENERATOR
        if count == moment:
            sys.settrace(None)
            signal.raise_signal(signal.SIGUSR1)

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        gradient(0.0)
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_at_any_moment_of_a_compile(raises_on_signal, tmp_path):
    length = min(call_with_signal(adlab.grad(fresh_loss(tmp_path, scale)), -1) for scale in (1000, 1001))
    rng = random.Random(0)
    for scale in range(1002, 1002 + int(os.environ.get("ADLAB_INTERRUPTIONS", "24"))):
        gradient = adlab.grad(fresh_loss(tmp_path, scale))
        raises_on_signal(error := rng.choice(CLASSES)())
        assert_comes_out(error, call_with_signal, gradient, rng.randrange(1, length * 19 // 20))
        assert gradient(0.0) == 2 * scale


def spin(x, n):
    while n != 0:
        x, n = math.sin(x), n - 1
    return x


def spin_in_threads(x, n):
    out = np.zeros(2)
    for k in adlab.prange(2):
        out[k] = spin(x, n)
    return out[1]


@pytest.mark.parametrize("function", [spin, spin_in_threads])
def test_in_a_native_run(function, raises_on_signal, monkeypatch):
    monkeypatch.setenv("ADLAB_NUM_THREADS", "2")
    compiled = adlab.jit(function)
    for cls in TimeoutError, IndexError:
        for _ in range(3):
            assert compiled(0.5, 3) == pytest.approx(function(0.5, 3))
        raises_on_signal(error := cls())
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1]).start()
        assert_comes_out(error, compiled, 0.5, -1)
