"""An imitation that differs from its original in its dtype, or in what it accepts, is not believed."""

import numpy as np
import pytest

import adlab
from adlab.values import registry

X = np.array([0.7, -1.3, 2.1])


@pytest.fixture
def imitate(monkeypatch):
    """Registers a faulty imitation of `np.ptp`, made of another function of the library's."""
    return lambda other: monkeypatch.setitem(registry._functions, np.ptp, registry.implementation_of(other))


def test_another_kind_of_result_is_left_to_python(imitate):
    imitate(np.argmax)
    assert adlab.jit(lambda x: np.ptp(x))(X) == np.ptp(X)
    with pytest.raises(adlab.CompileError, match="these kinds of argument"):
        adlab.grad(lambda x: np.ptp(x) * 2)(X)


def test_what_the_original_rejects_raises_its_error(imitate):
    imitate(np.max)
    with pytest.raises(TypeError, match="boolean subtract"):
        adlab.jit(lambda x: np.ptp(x > 0))(X)


def test_an_error_that_the_original_does_not_raise_is_not_raised(imitate):
    imitate(np.ravel)
    assert adlab.jit(lambda x: np.ptp(x, 0) + 1)(X) == np.ptp(X) + 1


def test_a_large_size_is_not_tried():
    def f(x, is_wanted):
        return np.ones((10**6, 10**6)).sum() * x if is_wanted > 0 else x

    assert adlab.grad(f)(0.7, -1.0) == 1
