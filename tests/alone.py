"""Runs a script in a process of its own, since it may crash or hang, or needs a fresh start."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """\
import gc, math, os, signal, sys, threading, time
import numpy as np
import adlab

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts out ignoring it.

def model(x):  # Large enough that LLVM runs on a thread of its own.
    a = np.outer(x, x) + np.eye(len(x))
    return np.sum(np.linalg.solve(a, x)) + np.linalg.slogdet(a)[1] + np.sum(np.sort(x) * np.cumsum(x)) + np.std(x)

def shared(x):
    total = 0.0
    for i in adlab.prange(len(x)):
        total += x[i] * x[i]
    return total

X = np.linspace(0.1, 1, 5)

def is_right(function):
    slopes = [(function(X + step) - function(X - step)) / 2e-6 for step in 1e-6 * np.eye(len(X))]
    return np.allclose(adlab.grad(function)(X), slopes)

"""


def run_alone(folder, body, **settings):
    """Gives the words that it printed. It must leave nothing on standard error, as a thread that fails does."""
    (script := folder / "script.py").write_text(PRELUDE + textwrap.dedent(body))
    environment = os.environ | settings
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()
