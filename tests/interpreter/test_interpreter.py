"""The interpreter against native code, on the conformance programs.

Compiling them all takes minutes, so a sample runs unless ADLAB_ALL_CASES is set.
"""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import adlab
from adlab.interpreter.machine import Machine, Watch
from adlab.interpreter.memory import copy_values
from adlab.notebook.views.recording import record

CONFORMANCE = Path(__file__).parents[1] / "conformance"
sys.path += [str(CONFORMANCE), str(CONFORMANCE / "cases")]
for module in sorted((CONFORMANCE / "cases").glob("*.py")):
    importlib.import_module(module.stem)
CASES = {name: case for name, case in importlib.import_module("casekit").REGISTRY.items() if not case.raises}
SAMPLE = [name for k, name in enumerate(CASES) if k % 12 == 0 or name.startswith("mutation.")]
MOST_STEPS = 3_000_000


def recorded(function, *args, argnums=0):
    return record(adlab.grad(function, argnums), args, {}, on_copies=True)


def assert_close(ours, native):
    if isinstance(native, list):
        assert len(ours) == len(native)
        for pair in zip(ours, native):
            assert_close(*pair)
        return
    finite = np.abs(np.asarray(native, float))[np.isfinite(native)]
    tolerance = 1e-3 if np.asarray(ours).dtype == np.float32 else 1e-8
    np.testing.assert_allclose(ours, native, rtol=tolerance, atol=tolerance * (1e-3 + finite.max(initial=0)))


@pytest.mark.parametrize("name", CASES if os.environ.get("ADLAB_ALL_CASES") else SAMPLE)
def test_agrees_with_native_code(name):
    case = CASES[name]
    try:
        recording = recorded(case.function, *case.make_args(np.random.default_rng(0)), argnums=case.wrt)
    except adlab.CompileError as error:
        pytest.skip(f"does not compile: {error.problem}")
    machine = recording.machine()
    machine.run(500)
    machine, _ = machine.fork()  # Whatever a fork fails to copy or to keep shared shows in the result.
    machine.run(MOST_STEPS)
    if machine.results is None:
        pytest.skip("too long to interpret in a test")
    inputs, log = recording.fresh_inputs(), recording.log
    log.rewind()
    outputs = recording.program.native(inputs, log)
    assert_close(machine.results[0], outputs[0])
    native = recording.adjoints(inputs, outputs)
    for position, adjoint in recording.adjoints(machine.arguments, machine.results).items():
        assert_close(adjoint, native[position])


def layers(w, x):
    h = np.tanh(x @ w)
    h[1:, ::-1] *= h[:-1]
    return np.sum(np.exp(h - 1) * h)


def test_runs_the_typed_stage_too():
    w, x = np.random.default_rng(0).normal(size=(2, 3, 3))
    machine = Machine(recorded(layers, w, x).program.typed, [w, x])
    machine.run()
    assert machine.results[0] == pytest.approx(layers(w, x))


def test_a_fork_is_independent_of_its_original():
    w, x = np.random.default_rng(0).normal(size=(2, 40, 40))
    machine = recorded(layers, w, x).machine()
    machine.run(30_000)
    twin, _ = machine.fork()
    machine.run()
    assert twin.clock == 30_000
    twin.run()
    assert np.array_equal(twin.arguments[-1], machine.arguments[-1])
    assert np.allclose(twin.arguments[-1], adlab.grad(layers)(w, x))


def test_unwatched_loops_reach_the_same_states_as_single_steps():
    w, x = np.random.default_rng(0).normal(size=(2, 12, 12))
    quick = recorded(layers, w, x).machine()
    slow, every_instruction = quick.fork()[0], Watch(lambda *_: lambda *_: None)
    while quick.results is None:
        quick.run(quick.clock + 157)
        slow.run(slow.clock + 157, every_instruction)
        states = [
            (m.clock, m.frames[-1].position, m.frames[-1].last, [v for v in m.frames[-1].registers if np.isscalar(v)])
            for m in (quick, slow)
        ]
        assert states[0] == states[1]
    assert np.array_equal(quick.arguments[-1], slow.arguments[-1])


def test_a_hook_pauses_after_its_instruction():
    machine = recorded(lambda x: np.sin(x) * x, 2.0).machine()
    at_sine = Watch(lambda routine, k: (lambda *_: True) if getattr(routine.ops[k], "name", "") == "sin" else None)
    assert machine.run(watch=at_sine)
    frame = machine.frames[-1]
    assert frame[frame.op.result] == pytest.approx(np.sin(2.0))


def test_side_effects_are_replayed_not_repeated(capsys):
    def noisy(x, rng):
        print("once")
        return x * rng.normal()

    recording = recorded(noisy, 2.0, np.random.default_rng(0))
    machine = recording.machine()
    machine.run()
    assert machine.results[0] == recording.result.value
    assert capsys.readouterr().out == "once\n"


def test_errors_are_pythons():
    def at(x, k):
        return x[k * k]

    typed = recorded(at, np.ones(3), 1).program.typed
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        Machine(typed, [np.ones(3), 2]).run()
    with pytest.raises(OverflowError):
        Machine(typed, [np.ones(3), 2**40]).run()


def test_copies_overlap_as_the_originals_do():
    whole = np.arange(6.0)
    front, backwards = copy_values([whole[:4], whole[::-2]])
    front[3] = -1
    assert backwards.tolist() == [5, -1, 1] and whole[3] == 3
