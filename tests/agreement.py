"""Compares a compiled gradient with plain Python, on a program that builds its own state."""

import copy
import re

import numpy as np
import pytest

import adlab


def sourceless(text, **names):
    """The namespace of functions that only CPython can run."""
    namespace = {"__name__": "helpers", "np": np, **names}
    exec(text, namespace)
    return namespace


def outcome(function, x):
    try:
        return function(x), None
    except adlab.CompileError:
        raise
    except Exception as error:
        # Since Python 3.14, `math` words each domain error in its own way.
        return None, (type(error), re.sub("^expected a.*, got .*", "math domain error", str(error)))


def plainly(make, points):
    """What the last of these calls gives, and the state after it."""
    loss, state = make()
    for x in points:
        result = outcome(loss, x)
    return *result, copy.deepcopy(state())


def agrees(make, *points, step=1e-6):
    """`make()` gives a function of one number, and one that reads its state. It is called at each point in turn."""
    loss, state = make()
    compiled = adlab.value_and_grad(loss)
    for count, x in enumerate(points or (0.7,)):
        value, error, after = plainly(make, [*points[:count], x])
        got, raised = outcome(compiled, x)
        assert raised == error
        np.testing.assert_allclose(np.array(state(), float), np.array(after, float), rtol=1e-10)
        if error is None:
            above, below = (plainly(make, [*points[:count], x + h])[0] for h in (step, -step))
            assert got == pytest.approx((value, (above - below) / (2 * step)), rel=1e-6, abs=1e-8)


def stateless(loss):
    return lambda: (loss, list)


def refused(make, match, x=0.7):
    with pytest.raises(adlab.CompileError, match=match):
        adlab.grad(make()[0])(x)
