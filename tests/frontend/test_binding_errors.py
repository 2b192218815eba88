"""A call that does not fit a function's parameters raises in Python's own words."""

import pytest
from agreement import outcome

import adlab


def spring(x, stiffness, /, rest=0.0, *, damping, **more):
    return lambda: stiffness * (x - rest) + damping


@pytest.mark.parametrize(
    "program",
    [
        lambda x: spring(),
        lambda x: spring(x, 1.0),
        lambda x: spring(x, stiffness=1.0, damping=0.1),
        lambda x: spring(x, 1.0, 2.0, 3.0, damping=0.1),
        lambda x: spring(x, 1.0, 2.0, rest=3.0, damping=0.1),
        lambda x: (lambda y, /: y)(y=x),
    ],
)
def test_the_message_is_pythons(program):
    assert outcome(adlab.jit(program), 1.0) == outcome(program, 1.0)
    assert outcome(program, 1.0)[1][0] is TypeError
