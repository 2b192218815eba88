"""What the sweeps share: exact derivatives from mpmath, and verdicts."""

import collections
import traceback
import warnings

import mpmath
import numpy as np

TOLERANCE = 1e-6
SMALLEST, LARGEST = 1e-305, 1e305


def slope(f, point, position, digits=50, fineness=22):
    """A central difference, with more digits for as long as it cancels. Zero if it is far below any float."""
    for extra in (0, 80, 340, 680):
        with mpmath.workdps(digits + extra):
            at = [mpmath.mpf(number) for number in point]
            step = (abs(at[position]) or 1) / mpmath.mpf(10) ** fineness
            above, below = (f(*at[:position], at[position] + h, *at[position + 1 :]) for h in (step, -step))
            noise = abs(above) * mpmath.mpf(10) ** (12 - digits - extra)
            if abs(above - below) > noise:
                return (above - below) / (2 * step)
            if noise / step <= SMALLEST * min(1, abs(above)):
                break
    return mpmath.mpf(0)


def is_representable(number):
    return mpmath.im(number) == 0 and abs(number) < LARGEST


def is_right(got, want, floor=SMALLEST):
    return abs(got - float(want)) <= TOLERANCE * abs(float(want)) + floor


def is_same(got, original):
    return is_right(got, original) or np.array_equal(got, original, equal_nan=True)


class Tally(collections.Counter):
    """Counts the verdicts, and keeps a line for each wrong one."""

    def __init__(self):
        super().__init__()
        self.wrong = []

    def refuse(self, error):
        if "a fault of its own" in str(error):
            self.judge(False, str(error))
        else:
            self["refused"] += 1

    def judge(self, is_good, line):
        self["right" if is_good else "wrong"] += 1
        if not is_good:
            self.wrong.append(line)


def swept(check, name):
    tally = Tally()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            check(name, tally)
        except Exception:
            tally.judge(False, traceback.format_exc(-3))
    return tally
