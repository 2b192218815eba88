"""`try`, `with` and `raise` mean what they do in Python, and the derivative follows the path taken."""

import contextlib
import json
import math
import threading
import traceback
import types
import warnings

import numpy as np
import pytest
from agreement import agrees, sourceless, stateless

import adlab


class Diverged(RuntimeError):
    def __init__(self, step, size):
        super().__init__("the run diverged")
        self.step, self.size = step, size


def domain(x):
    try:
        y = math.log(x)
    except ValueError:
        y = x * x
    else:
        y *= 3
    finally:
        x = x * 2
    return x * y


def scalar_or_array(x):
    def size(value):
        try:
            return len(value)
        except TypeError:
            return 1

    return x * size(x) + x * x * size(np.ones(3) * x)


def in_a_callee(x):
    def root(v):
        if v < 0:
            raise Diverged(3, v * v * v)
        return math.sqrt(v)

    total = 0.0
    for k in range(5):
        try:
            total += root(x - k + 2) * x
            if total > 8:
                break
        except Diverged as error:
            total += error.size * error.step
            continue
        finally:
            total *= 1.1
        total += 1
    return total


def partial_work_is_kept(x):
    items, a, n = [x], np.zeros(3), 0
    try:
        for k in range(int(x * x) + 3):
            items.append(items[-1] * x)
            n += 1
            a[k] = items[-1]
    except IndexError:
        a[0] *= n
    return sum(items) + a @ a


def several_classes(x):
    table = {"a": x}
    try:
        try:
            y = 1 / math.floor(x) + table["a" if x < 1.5 else "b"]
            assert x > 0, "negative"
        except ZeroDivisionError as error:
            raise ValueError(x * 3) from error
    except (KeyError, AssertionError):
        return x**3
    except ValueError as error:
        return error.args[0] * x
    return y * x


def finally_overrides(x):
    for k in range(3):
        try:
            if k == 1:
                math.sqrt(x)
            x = x * 1.5
        finally:
            if k == 1:
                break  # noqa: B012
    return x * x


def jitter(x):
    a = np.array([[1.0, x], [x, 1.0]])
    for extra in (0.0, 0.5, 4.0):
        try:
            return np.sum(np.linalg.cholesky(a + extra * np.eye(2)))
        except np.linalg.LinAlgError:
            pass
    return 0.0


def from_python(x):
    try:
        scale = json.loads("2.5" if x > 0 else "{")
    except json.JSONDecodeError as error:
        scale = error.pos + 3.0
    return scale * x * x


def recursive(x):
    def descend(v, depth):
        if v > 6:
            raise Diverged(depth, v)
        return v if depth == 4 else 1 + descend(v * 1.5, depth + 1)

    try:
        return descend(x, 0)
    except Diverged as error:
        return error.size * error.step


def gathered(x):
    a = np.arange(3.0) * x
    try:
        return np.sum(a[np.arange(3) + int(x)] ** 2)
    except IndexError:
        return np.sum(a)


def exhausted(x):
    items, total = iter([x, 2 * x]), 0.0
    while True:
        try:
            total += next(items) * x
        except StopIteration:
            return total


def exhausted_while_taping(x):
    items, total = iter([0.2, 0.5]), x
    while True:
        try:
            total = math.sin(total * next(items))
        except StopIteration:
            break
    return total


def suppressed(x):
    y = x
    with contextlib.suppress(ValueError), contextlib.nullcontext(2.0) as two:
        y *= two
        y *= math.acos(x)
    return y


def reraised(x):
    try:
        return math.sqrt(x)
    except ValueError:
        if x < -0.5:
            raise
        return x


def checkpointed(x):
    try:
        for _ in adlab.checkpointed(range(20)):
            x = x + 0.1 * math.log(x)
    except ValueError:
        x *= 2
    return x


def threaded(x):
    total = 0.0
    try:
        for k in adlab.prange(6):
            total += math.sqrt(x + 3 - k)
    except ValueError:
        total *= x
    return total


def inner_transforms(x):
    def roots(v):
        return np.array([math.sqrt(v), v**3])

    try:
        return adlab.grad(lambda v: math.log(v) * v)(x) + np.sum(adlab.jacobian(roots)(x))
    except ValueError:
        return x * x


@adlab.custom_vjp
def ruled(x):
    return math.sqrt(x)


ruled.defvjp(lambda x: (ruled(x), x), lambda x, g: (g / (2 * math.sqrt(x)),))


def with_a_rule(x):
    try:
        return ruled(x) * x
    except ValueError:
        return x**3


PROGRAMS = [
    *(domain, scalar_or_array, in_a_callee, partial_work_is_kept, several_classes, finally_overrides, jitter),
    *(from_python, recursive, gathered, exhausted, suppressed, reraised, checkpointed, threaded, with_a_rule),
    *(inner_transforms, exhausted_while_taping),
]


@pytest.mark.parametrize("loss", PROGRAMS, ids=lambda f: f.__name__)
def test_the_path_taken(loss):
    agrees(stateless(loss), 0.7, -0.3, 1.2, 2.6, -0.8, 0.4)


def test_forward_mode_and_second_order():
    for x in (0.7, -0.3):
        slope = adlab.grad(domain)(x)
        assert adlab.jvp(domain, (x,), (1.0,))[1] == pytest.approx(slope)
        assert adlab.grad(adlab.grad(domain))(x) == pytest.approx(6 / x if x > 0 else 12 * x)


def test_an_error_leaves_the_state_as_python_would():
    def make():
        journal, long, a, count = types.SimpleNamespace(calls=0, seen=[]), [0.0] * 40, np.zeros(2), 0

        def step(x):
            journal.seen.append(x)
            if x > 2:
                journal.calls += 100
                raise ValueError("out of range")
            return math.log(x)

        def loss(x):
            nonlocal count
            journal.calls += 1
            long.append(x)
            count += 2
            a[0] += 1
            y = step(x)
            a[1] += 1
            return y

        return loss, lambda: [journal.calls, count, *journal.seen, *long, *a]

    agrees(make, 0.7, -1.0, 3.0, 1.5, -2.0)


def test_an_error_keeps_its_traceback_and_its_fields():
    seen = []

    def inner(x):
        raise Diverged(4, x * 2)

    def loss(x):
        seen.append(1)
        return inner(x)

    with pytest.raises(Diverged, match="the run diverged") as caught:
        adlab.grad(loss)(1.5)
    assert (caught.value.step, caught.value.size, seen) == (4, 3.0, [1])
    assert [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)][-2:] == ["loss", "inner"]


def test_context_managers():
    def make():
        events, scale = [], [1.0]

        class Swallow:
            def __enter__(self):
                events.append(1)

            def __exit__(self, kind, error, frames):
                events.append(2 if kind is None else 3)
                return kind is ValueError

        @contextlib.contextmanager
        def scaled(factor):
            old, scale[0] = scale[0], factor
            try:
                yield factor * 2
            except OverflowError:
                events.append(4)
            finally:
                scale[0] = old

        def loss(x):
            y = x
            with Swallow(), scaled(x * x) as double:
                y += double * scale[0]
                y += math.sqrt(x) + math.exp(400 * x - 400) / math.exp(400 * x - 401) + 1 / (int(x) - 1)
            return y * scale[0]

        return loss, lambda: [*events, *scale]

    agrees(make, 0.7, -0.5, 4.1, 1.2, 0.6)


def test_a_generator_cleans_up_but_does_not_catch_its_consumers_error():
    def make():
        events = []

        def steps():
            try:
                yield from range(3)
            except ValueError:
                events.append(1)
            finally:
                events.append(2)

        def loss(x):
            total = 0.0
            try:
                for k in steps():
                    total += math.sqrt(x - k)
            except ValueError:
                events.append(3)
            return total

        return loss, lambda: events

    agrees(make, 2.5, 1.5)


def test_an_error_or_a_refusal_releases_a_lock():
    lock = threading.Lock()

    def loss(x, n):
        with lock:
            return math.log(x) * (n * n)

    with pytest.raises(ValueError, match="domain"):
        adlab.grad(loss)(-1.0, 2)
    assert not lock.locked()
    with pytest.raises(OverflowError, match="64"):
        adlab.grad(loss)(2.0, 2**40)
    assert not lock.locked()


def test_a_handler_does_not_take_a_limit_for_an_error():
    def loss(x, n):
        try:
            return x * (n * n) + x**0.5
        except Exception:
            return 0.0

    with pytest.raises(OverflowError, match="64 bits"):
        adlab.grad(loss)(1.0, 2**40)
    with pytest.raises(ValueError, match="complex"):
        adlab.grad(loss)(-1.0, 2)


def test_python_changes_state_and_then_raises():
    def make():
        state = types.SimpleNamespace(tries=0)
        attempt = sourceless("def attempt():\n s.tries += 1\n return 6 / (s.tries % 3 - 1)", s=state)["attempt"]

        def loss(x):
            try:
                x *= attempt()
            except ZeroDivisionError:
                x *= x
            return x * state.tries * attempt()

        return loss, lambda: [state.tries]

    agrees(make, 0.7, 0.8, 0.9)


def test_floating_point_errors_cannot_be_asked_for():
    def strict(x):
        with np.errstate(**{"all": "raise"}):
            return np.log(x)

    def filtered(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return np.log(x)

    filters, warm = list(warnings.filters), adlab.grad(lambda x: np.log(x))
    for loss in (strict, filtered):
        with pytest.raises(adlab.CompileError, match="floating-point"):
            adlab.grad(loss)(-1.0)
    assert warnings.filters == filters
    assert [warm(2.0) for _ in range(4)] == [0.5] * 4
    with np.errstate(invalid="raise"), pytest.raises(adlab.CompileError, match="invalid='raise'"):
        warm(-1.0)
    with np.errstate(all="ignore"):
        assert warm(4.0) == 0.25
