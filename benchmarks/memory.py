"""The tape's size beside what the hand-written adjoint stores, and resident memory over many calls."""

import os
from pathlib import Path

import numpy as np
import workloads

import adlab

BY_HAND = {
    "ode_fit": lambda p, observed, dt: 64 * len(observed),
    "garch": lambda p, returns: 8 * len(returns),
    "lennard_jones": lambda r, cutoff: 0,
    "heat": lambda k, initial, steps: 8 * len(initial) * steps,
    "pendulum": lambda torques, dt: 8 * len(torques),
}
CALLS = 100_000


def resident_kilobytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def growth(function, *args):
    gradient = adlab.value_and_grad(function)
    for _ in range(1000):
        gradient(*args)
    before = resident_kilobytes()
    for _ in range(CALLS):
        gradient(*args)
    return resident_kilobytes() - before


def main():
    for name, stored in BY_HAND.items():
        args = workloads.arguments(name, 1)
        tape = adlab.explain(getattr(workloads, name), *args).tape_bytes
        print(f"{name:14} tape {tape:>9} bytes, by hand {stored(*args):>9}")
    a, h, observations = workloads.arguments("kalman", 0.003)
    print(f"over {CALLS} calls, resident memory grew by")
    print(f"  {growth(workloads.kalman, a, h, observations)} kB through the fast entry point")
    print(f"  {growth(workloads.kalman, a, h, np.asfortranarray(observations)[::-1])} kB through the general one")


if __name__ == "__main__":
    main()
