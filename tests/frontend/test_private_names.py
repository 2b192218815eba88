"""Inside a class, Python renames variables such as `__k` just as it does attributes."""

import numpy as np
import pytest
from checker import check

__offset, _Model__offset = 100.0, 0.5


class Model:
    def __init__(self):
        self.__gain = 2.0

    def closure(self, __k=3.0):
        return lambda t: __k * self.__gain * t + __offset * t**2

    def variables(self, x):
        __total = 0.0

        def __add(n):
            nonlocal __total
            __total += x[n] ** 2
            return __add(n - 1) if n else len(__add.__name__)

        try:
            count = __add(len(x) - 1)
            raise ValueError(count)
        except ValueError as __error:
            self.__gain *= __error.args[0]
        match (x[0], x[1]):
            case (__first, __second):
                return sum(__v * __first for __v in (__second, 2.0)) * _Model__total * self.__gain  # noqa: F821

    def keywords(self, x):
        return x[0] * len(next(iter(dict(__k=1))))  # noqa: C408


MADE_OUTSIDE = Model().closure()


@pytest.mark.parametrize(
    "program",
    [
        lambda x: MADE_OUTSIDE(x),
        lambda x: Model().closure(_Model__k=x[0])(x),
        lambda x: Model().variables(x),
        lambda x: Model().keywords(x),
    ],
)
def test_like_cpython(program):
    check(program, np.array([0.5, 2.0]))
