"""Small forms of the faults that random programs have found."""

import numpy as np
from checker import check, normal


def test_a_fixed_element_whose_subscript_is_computed_inside_the_loop():
    def repeated(b, n):
        c = np.zeros(len(b))
        c[1] = b[0]
        for _ in range(n):
            np.add.at(b, [0, 2, 0], c[1:])
        return b[0] * b[2]

    check(repeated, normal(4), 3)
