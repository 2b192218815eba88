"""Calls one boundary program twice, under adlab and in plain Python on a fresh copy of its module, and compares.

They must agree on the value, on the gradient by central differences, on any error that leaves, and on all the state.
"""

import math
import random
import re
import sys
import threading
import types
from typing import Any, NamedTuple

import numpy as np
from boundary_generator import write_program

import adlab


class Outcome(NamedTuple):
    value: Any
    gradient: Any
    error: Any
    state: dict


def load(code):
    module = types.ModuleType("boundary_program")
    exec(code, vars(module))
    return module


def snapshot(value):
    """A copy made of dicts, lists, strings and numbers."""
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple | type({}.values())):
        return [snapshot(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, np.random.Generator):
        return str(value.bit_generator.state)
    if isinstance(value, type(threading.Lock()) | type(threading.RLock())):
        return repr(value).startswith("<locked")
    if isinstance(value, types.GeneratorType):
        return "finished" if value.gi_frame is None else value.gi_frame.f_locals.get("j")
    if hasattr(value, "toarray"):
        return value.toarray().tolist()
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return snapshot(vars(value)) if hasattr(value, "__dict__") else value


def is_close(got, want, tolerance=1e-9):
    if isinstance(want, dict):
        return isinstance(got, dict) and is_close(list(got.items()), list(want.items()))
    if isinstance(want, list | tuple):
        return isinstance(got, list | tuple) and len(got) == len(want) and all(map(is_close, got, want))
    if isinstance(want, int | float):
        return isinstance(got, int | float) and bool(np.isclose(got, want, tolerance, tolerance, equal_nan=True))
    return got == want


def observe(module, function, x):
    """One call of a function that gives a value and a gradient."""
    arguments, value, gradient, left = module.arguments(), None, None, None
    try:
        value, gradient = function(x, *arguments)
    except adlab.CompileError:
        raise
    except Exception as error:
        fields = {name: field for name, field in vars(error).items() if not name.startswith("_")}
        # Since Python 3.14, `math` words each domain error in its own way.
        left = [type(error).__name__, re.sub("^expected a.*, got .*", "math domain error", str(error)), fields]
    state = {name: item for name, item in vars(module).items() if name.isupper()} | {"arguments": arguments}
    return Outcome(*map(snapshot, (value, gradient, left, state)))


def calls(module, function, points):
    for x in points:
        yield observe(module, function, x)
        module.change()


def last_plain_call(code, points):
    module = load(code)
    return list(calls(module, lambda *arguments: (module.loss(*arguments), None), points))[-1]


def expected(code, points):
    """What the last of these calls gives in plain Python. It has no gradient at a kink or a jump."""
    *earlier, x = points
    outcome = last_plain_call(code, points)
    if outcome.error:
        return outcome
    values = [last_plain_call(code, [*earlier, x + step]).value for step in (1e-5, -1e-5, 2e-6, -2e-6)]
    if None in values:
        return outcome
    coarse, fine = (values[0] - values[1]) / 2e-5, (values[2] - values[3]) / 4e-6
    return outcome._replace(gradient=fine) if math.isclose(coarse, fine, rel_tol=1e-6, abs_tol=1e-6) else outcome


def differences(got, want):
    if not is_close(got.error, want.error):
        yield f"the error is {got.error}, not {want.error}"
    if not is_close(got.value, want.value):
        yield f"the value is {got.value}, not {want.value}"
    if want.gradient is not None and not is_close(got.gradient, want.gradient, 1e-5):
        yield f"the gradient is {got.gradient}, not {want.gradient}"
    for name in sorted(got.state | want.state):
        if not is_close(got.state.get(name), want.state.get(name)):
            yield f"{name} is {got.state.get(name)}, not {want.state.get(name)}"


def points_of(seed):
    rng = random.Random(f"points {seed}")
    return [rng.uniform(0.3, 1.5) for _ in range(2)]


def compile_program(seed, folder):
    path = folder / f"boundary_{seed}.py"
    path.write_text(write_program(seed))
    return compile(path.read_text(), str(path), "exec")


def judge(seed, folder):
    """Gives "right", "refused" or "wrong", and the reason."""
    code, points = compile_program(seed, folder), points_of(seed)
    wanted = [expected(code, points[:1]), expected(code, points)]
    module = sys.modules["boundary_program"] = load(code)
    try:
        for number, got in enumerate(calls(module, adlab.value_and_grad(module.loss), points)):
            if found := list(differences(got, wanted[number])):
                return "wrong", f"call {number + 1}, at x = {points[number]}: {'; '.join(found)}"
    except adlab.CompileError as error:
        return "refused", str(error)
    finally:
        del sys.modules["boundary_program"]
    return "right", f"{sum(want.gradient is not None for want in wanted)} gradients"
