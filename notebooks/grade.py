"""Checks for the course's exercises. Each prints "Right" or "Not yet", and none raises.

Reading this file will spoil some of the answers.
"""

import functools
import math
import traceback

import numpy as np

import adlab

_UNFILLED = "replace each `...` with your answer, and run the cell again."


class _NotYet(Exception):
    pass


def _exercise(check):
    """`check` returns a remark on a right answer, and raises on a wrong one."""

    @functools.wraps(check)
    def report(*answers):
        try:
            with np.errstate(all="ignore"):
                print(f"✓ Right. {check(*map(_filled, answers))}")
        except _NotYet as reason:
            print(f"✗ Not yet: {reason}")
        except Exception as error:
            print(f"✗ Not yet: {_describe(error)}")

    return report


def _describe(error):
    if "ellipsis" in str(error).lower():
        return _UNFILLED
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "ipykernel_" in frame.filename]
    where = f"`{frames[-1].line}`" if frames else "trying your answer"
    return f"{where} raised {type(error).__name__}: {error}"


def _filled(answer):
    if answer is ...:
        raise _NotYet(_UNFILLED)
    if isinstance(answer, (tuple, list, dict)):
        for part in answer.values() if isinstance(answer, dict) else answer:
            _filled(part)
    return answer


def _require(condition, reason):
    if not condition:
        raise _NotYet(reason)


def _same(what, got, wanted, hint="", tolerance=1e-6):
    _require(_filled(got) is not None, f"{what} is None. Is a `return` missing?")
    _require(
        np.shape(got) == np.shape(wanted), f"{what} has shape {np.shape(got)}, and should have {np.shape(wanted)}."
    )
    if not np.allclose(got, wanted, rtol=tolerance, atol=tolerance):
        got, wanted = ((np.round(v, 7) + 0.0).tolist() for v in (got, wanted))
        raise _NotYet(f"{what} is {got}, and should be {wanted}. {hint}")


def _slopes(f, x, h=1e-6):
    """The gradient of `f` at a number or an array, by central differences."""
    x = np.asarray(x, dtype=float)
    nudges = h * np.eye(x.size).reshape(x.size, *x.shape)
    return np.reshape([(f(x + nudge) - f(x - nudge)) / (2 * h) for nudge in nudges], x.shape)


def _iterate(step, state, n):
    for _ in range(n):
        state = step(state)
    return state


def _tape_within(limit, function, *arguments):
    used = adlab.explain(function, *arguments).tape_bytes
    _require(used <= limit, f"the value is right, but the tape takes {used:,} bytes, and {limit:,} are allowed.")
    return used


# 1. Why reverse mode


@_exercise
def central_difference(answer):
    _same("for sin at 1 with h = 0.1, your slope", answer(math.sin, 1.0, 0.1), math.cos(1) * math.sin(0.1) / 0.1)
    return f"With h = 1e-5, its error for sin at 1 is {abs(answer(math.sin, 1.0, 1e-5) - math.cos(1)):.0e}."


@_exercise
def iterate_forward(answer):
    def plain(x, n):
        return _iterate(lambda y: math.sin(x * y), 1.0, n)

    for n in (1, 2, 7):
        y, y_dot = answer(1.3, n)
        _same(f"at x = 1.3, n = {n}, y", y, plain(1.3, n))
        slope = _slopes(functools.partial(plain, n=n), 1.3)
        _same(f"at x = 1.3, n = {n}, y_dot", y_dot, slope, "Both x and y change, so use the product rule.")
    return "That is all there is to forward mode."


@_exercise
def modes(answer):
    for (problem, mode), wanted in zip(answer.items(), ("reverse", "forward", "reverse"), strict=True):
        _require(mode == wanted, f'count the inputs and the outputs of "{problem}".')
    return "Start from the end that has fewer."


# 2. The typed IR and the adjoint rules


@_exercise
def g_by_hand(answer):
    for point in ((0.5, 2.0), (1.5, -0.3)):
        wanted = _slopes(lambda p: math.exp(p[0] * p[1]) / (p[0] + p[1]), point)
        _same(f"at {point}, (d_x, d_y)", answer(*point)[1:], wanted, "Find d_b, d_s and d_a first.")
    return "You have done what the compiler does."


@_exercise
def h_by_hand(answer):
    for x in (0.8, 1.7):
        wanted = _slopes(lambda x: x * x * math.sin(x * x), x)
        _same(f"at {x}, d_x", answer(x)[1], wanted, "Which value is used twice?")
    return "Routes add."


@_exercise
def matvec_reverse(answer):
    A, x, d_y = np.array([[1.0, 2.0, 3.0], [-1.0, 0.5, 4.0]]), np.array([2.0, -1.0, 3.0]), np.array([0.5, 2.0])
    d_A, d_x = answer(A, x, d_y)
    _same("for a 2 by 3 matrix, d_A", d_A, _slopes(lambda A: d_y @ A @ x, A))
    _same("for a 2 by 3 matrix, d_x", d_x, _slopes(lambda x: d_y @ A @ x, x))
    return "That is the backward step of a neural network's layer."


# 3. Activity analysis


@_exercise
def active(answer):
    for name in "abcdefg":
        _require((name in answer) == (name in "bg"), f"think again about `{name}`. Is it varied? Is it useful?")
    return "Five of the seven need no adjoint."


@_exercise
def active_variables(answer):
    for length in (1, 2, 30):
        chain = ["x", *(f"v{k}" for k in range(length))]
        lines = [(chain[k + 1], {chain[k], "w"}) for k in reversed(range(length))] + [("unused", {"x"})]
        found = answer(lines, {"x"}, chain[-1])
        body = "; ".join(f"{target} = f({', '.join(sorted(operands))})" for target, operands in lines)
        where = f"in a loop over `{body}`" if length < 3 else f"in a chain of {length} lines"
        _require(found <= set(chain), f"{where}, {sorted(found - set(chain))} should be constant.")
        _require(found == set(chain), f"{where}, you miss {sorted(set(chain) - found)}. When can you stop sweeping?")
    return "Many of a compiler's analyses have this form."


@_exercise
def unpacked(answer):
    _same("the value", answer(2.0, 0.01, 30), 2 * math.prod(math.cos(0.01 * k) for k in range(30)))
    return f"1,000 trips take {_tape_within(8100, answer, 1.0, 0.001, 1000):,} bytes."


# 4. The tape


@_exercise
def floats_per_trip(answer):
    _require(len(answer) == 2, "give a number for each of the two functions.")
    for function, count in answer.items():
        stored = round(adlab.explain(function, 1.0, 1000).tape_bytes / 8000)
        _require(count == stored, f"in `{function.__name__}`, which values does a rule read?")
    return "The reverse of a linear step reads no values."


@_exercise
def pendulum_gradient(answer):
    def step(state):
        v = state[1] - 0.01 * math.sin(state[0])
        return state[0] + 0.01 * v, v

    wanted = _slopes(lambda x: _iterate(step, (x, 0.0), 200)[0], 1.0)
    _same("after 200 steps from 1.0, d_x", answer(1.0, 200), wanted, "Reverse `x += 0.01 * v` first.")
    return "Compare it with the Reverse stage of `pendulum`."


@_exercise
def geometric(answer):
    for x, n in ((0.9, 20), (-0.5, 3), (1.0, 7)):
        _same(f"at x = {x}, n = {n}, the value", answer(x, n), np.polyval(np.ones(n), x))
    return f"1,000 trips take {_tape_within(99, answer, 0.9, 1000)} bytes."


# 5. Branches and loops


@_exercise
def tent_gradient(answer):
    def plain(x, n):
        return _iterate(lambda x: 1.5 * min(x, 1 - x), x, n)

    for x, n in ((0.2, 1), (0.7, 1), (0.2, 6), (0.3, 9)):
        _same(f"at x = {x}, n = {n}, d_x", answer(x, n), _slopes(functools.partial(plain, n=n), x))
    return f"After 100 trips it is {answer(0.2, 100):.1e}."


@_exercise
def shortcut_slopes(answer):
    _require(answer["adlab gives"] == 0, "which lines run when x is 0? Differentiate only those.")
    _require(answer["it should be"] == 3, "the function equals x * y everywhere. What is the slope of that?")
    return "A right value does not make a right slope."


@_exercise
def mended_heron(answer):
    gradient = adlab.grad(answer)
    for a in (0.3, 1.0, 2.0):
        _same(f"at {a}, the value", answer(a), math.sqrt(a))
        _same(f"at {a}, the gradient", gradient(a), 0.5 / math.sqrt(a), "Make sure that a step always runs.")
    return "The stray dot is back on the curve."


# 6. Mutation and shadows


@_exercise
def tangle_gradient(answer):
    for i, (got, wanted) in enumerate(zip(answer, (3, 9, 0), strict=True)):
        _require(got == wanted, f"think again about a[{i}]. Which element of `a` is each element of `b`?")
    return "The shadow of `b` is `d_a[::-1]`."


@_exercise
def running_product_gradient(answer):
    a = np.array([2.0, 3.0, 0.5, 4.0])
    wanted = _slopes(lambda a: np.cumprod(a).sum(), a)
    _same(f"at {a}, d_a", answer(a.copy()), wanted, "The rule for a store has two parts.")
    return "Read, clear, and then add."


@_exercise
def blur_row(answer):
    x = np.array([1.0, 4.0, 9.0, 16.0])
    for k in (2, 0):
        wanted = _slopes(lambda x, k=k: math.sqrt(x[k] * x[k - 1]), x)
        _same(f"for k = {k}, d_x", answer(x.copy(), k), wanted, "The seed goes in the shadow of the output.")
    return "That is one row of the Jacobian."


# 7. Checkpointing


@_exercise
def best_block(length, megabytes):
    def memory(k):
        return 10_000 / k + 4 * k

    least = min(map(memory, range(1, 10_001)))
    _require(memory(length) == least, f"blocks of {length} need {memory(length):,.0f} MB, and less is possible.")
    _require(megabytes == least, "the length is right. Add the snapshots to the tape of one block.")
    return "That is a hundredth of the plain tape."


@_exercise
def checkpointed_gradient(answer):
    count = {"alive": 0, "peak": 0, "steps": 0}

    class State(float):
        def __init__(self, _):
            count["alive"] += 1
            count["peak"] = max(count["peak"], count["alive"])

        def __del__(self):
            count["alive"] -= 1

    def step(x):
        return x + 0.01 * math.sin(x)

    def forward(x):
        count["steps"] += 1
        return State(step(x))

    got = answer(forward, lambda x, d_next: d_next * (1 + 0.01 * math.cos(x)), State(1.0), 12, 20)
    _same("the gradient", got, _slopes(lambda x: _iterate(step, x, 240), 1.0))
    _require(count["peak"] <= 36, f"for 12 blocks of 20 you hold {count['peak']} states at once. About 32 will do.")
    _require(count["steps"] <= 480, f"for 240 steps you call `forward` {count['steps']} times. 480 will do.")
    return f"For 240 steps you held {count['peak']} states, and called `forward` {count['steps']} times."


@_exercise
def driven(answer):
    x, v = 1.0, 0.0
    for k in range(20_000):
        v += 1e-5 * (math.cos(1e-5 * k) - math.sin(x))
        x += 1e-5 * v
    _same("the value after 20,000 steps", answer(1.0, 20_000), x)
    return f"A million steps take {_tape_within(10_000, answer, 1.0, 1_000_000):,} bytes."


# 8. When gradients go wrong


@_exercise
def safe_length(answer):
    points = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 4.0], [6.0, 8.0]])
    value, gradient = adlab.value_and_grad(answer)(points)
    _same("the value", value, 10.0, tolerance=1e-10)
    _require(np.isfinite(gradient).all(), "the gradient by the repeated point is still not finite.")
    _same("the gradient by the two ends", gradient[[0, -1]], [[-0.6, -0.8], [0.6, 0.8]])
    return "The step of length zero now adds nothing."


@_exercise
def straight_through(answer):
    both = adlab.value_and_grad(answer)
    for x in (0.3, 2.8, -1.6):
        _same(f"at {x}, (value, gradient)", both(x), (round(x), 1.0), "What must be added to x to round it?")
    return "The value and the slope need not come from the same formula."


@_exercise
def cubic_root(answer):
    gradient = adlab.grad(lambda a: 3 * answer(a))
    for a in (2.0, -0.7):
        wanted = 3 * _slopes(answer, a)
        _same(f"at {a}, the gradient of 3 * cubic_root", gradient(a), wanted, "Differentiate both sides, and use d_r.")
    return "You have differentiated through a C library."


# 9. Second derivatives


def _bumpy(x):
    return x[0] ** 3 * x[1] + np.sin(x[1])


@_exercise
def hessian_times(answer):
    x, v = np.array([2.0, 0.5]), np.array([1.0, -3.0])
    hessian = np.array([[6 * x[0] * x[1], 3 * x[0] ** 2], [3 * x[0] ** 2, -math.sin(x[1])]])
    _same("your product", answer(_bumpy, x, v), hessian @ v, tolerance=1e-12)
    return "It matches the Hessian worked out on paper."


def _two_wells(x):
    return (x * x - 1) ** 2


@_exercise
def minimise(answer):
    for start in (0.1, -0.2):
        _same(f"for (x² - 1)² from {start}, the end", answer(_two_wells, start), np.sign(start), "Look at the signs.")
    return "It rolls off the hill, and into the nearer well."


# 10. Case studies


@_exercise
def causal_softmax(answer):
    scores = np.log([[1.0, 5.0, 2.0], [1.0, 3.0, 9.0], [2.0, 1.0, 1.0]])
    wanted = [[1, 0, 0], [0.25, 0.75, 0], [0.5, 0.25, 0.25]]
    _same("the matrix of weights", answer(scores.copy()), wanted, "Which score gives a weight of zero?")
    gradient = adlab.grad(lambda scores: answer(scores)[1, 0])(scores)
    _same("the gradient of weight [1, 0]", gradient, [[0, 0, 0], [0.1875, -0.1875, 0], [0, 0, 0]])
    return "No gradient reaches the future."


@_exercise
def centre_reverse(answer):
    d_y = np.array([1.0, 0.0, 5.0, 2.0])
    wanted = _slopes(lambda x: d_y @ (x - x.mean()), np.zeros(4))
    _same(f"for d_y = {d_y}, d_x", answer(d_y.copy()), wanted, "Each x reaches every y, through the mean.")
    return "Centring is its own reverse."


@_exercise
def all_at_once(answer):
    from scipy.stats import multivariate_normal  # Slow to import, and needed only here.

    p, points = np.array([0.5, -1.0, 0.2, 0.7, -0.3]), np.random.default_rng(0).normal(size=(2, 500))
    factor = np.array([[math.exp(p[2]), 0], [p[3], math.exp(p[4])]])
    _same("the value", answer(p, points), -multivariate_normal(p[:2], factor @ factor.T).logpdf(points.T).sum())
    return f"500 columns take {_tape_within(50_000, answer, p, points):,} bytes."
