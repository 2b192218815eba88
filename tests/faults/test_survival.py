"""False errors, hangs, crashes and growth. The dangerous ones run in a process of their own."""

import os
import subprocess
import sys
import tempfile
import textwrap

import numpy as np
import pandas as pd

import adlab


def run(source, seconds=120, **env):
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "program.py")
        with open(path, "w") as file:
            file.write("import collections, math, resource, sys, threading, time, numpy as np, adlab\n")
            file.write(textwrap.dedent(source))
        env = {**os.environ, "ADLAB_CACHE_LIMIT": "0", **env}
        try:
            done = subprocess.run([sys.executable, path], env=env, timeout=seconds, capture_output=True, text=True)
        except subprocess.TimeoutExpired:
            assert False, f"no answer in {seconds} s"
    assert done.returncode == 0, (done.returncode, done.stderr[-300:])


def test_a_fresh_array_from_python_can_be_written():
    def f(x, rng):
        z = rng.standard_normal(3)  # np.loadtxt, np.random.rand and a `try` helper's np.ones too.
        z *= 2
        return np.sum(z * x)

    assert np.isclose(adlab.grad(f)(1.0, np.random.default_rng(0)), f(1.0, np.random.default_rng(0)))


def test_query_with_a_local():
    def f(x, frame):
        limit = 1.5
        return x * frame.query("a > @limit").a.sum()

    try:
        assert adlab.grad(f)(1.0, pd.DataFrame({"a": [1.0, 2.0]})) == 2.0
    except adlab.CompileError:
        pass


def test_popleft_is_linear():
    run(
        """
        def f(x, n):
            queue, t = collections.deque([x * i for i in range(n)]), 0.0
            while queue:
                t = math.sin(t + queue.popleft())
            return t
        adlab.grad(f)(0.7, 10_000)
    """,
        ADLAB_MEMORY_LIMIT=str(10**8),
    )


def test_the_log_does_not_keep_a_copy_of_each_array_argument():
    run(
        """
        def peek(a, i):
            try: return float(a[i])
            except IndexError: return 0.0
        def f(x, a):
            t = 0.0
            for i in range(1000):
                t += x * peek(a, i)
            return t
        adlab.grad(f)(0.7, np.ones(100_000))
        peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])  # `ru_maxrss` is inherited.
        assert peak < 400_000, peak
    """,
        ADLAB_MEMORY_LIMIT=str(10**8),
    )


def test_a_builtin_method_of_a_class_does_not_compile_for_ever():
    run(
        """
        class Layer: pass
        def f(x): return x * len(Layer.__subclasses__())  # Or `Layer.mro()`.
        try: adlab.grad(f)(1.0)
        except adlab.CompileError: pass
    """,
        seconds=20,
    )


RECURSION = """
    def f(x, n): return x if n == 0 else math.sin(f(x, n - 1)) + 0.1 * f(x, 0)
    def work():
        f(0.5, {n})  # CPython is fine.
        try: adlab.grad(f)(0.5, {n})
        except RecursionError: pass
    sys.setrecursionlimit({limit})
    threading.stack_size({kb} * 1024)
    thread = threading.Thread(target=work); thread.start(); thread.join()
"""


def test_deep_recursion_on_a_1_mb_stack():
    run(RECURSION.format(n=10**5, limit=10**6, kb=1024))


def test_compiling_beside_a_large_array():
    run("""
        import mmap
        def g(x): return x * x
        def f(x): return x * x * 1.2345 + 0.25
        adlab.grad(g)(1.0)
        data, pages = np.zeros(400_000_000), []  # Never touched, so it takes only addresses.
        while not pages or np.frombuffer(pages[-1], np.uint8).ctypes.data > data.ctypes.data:
            pages.append(mmap.mmap(-1, 4096))
        del pages[0]  # One free page above the array, and all others below it.
        assert adlab.grad(f)(1.0) == 2.469
    """)


def test_threads_share_a_warm_gradient():
    run("""
        from concurrent.futures import ThreadPoolExecutor
        def f(x): return np.sum(x * x)
        g, x = adlab.grad(f), np.ones(5000)
        def work(_): return all(g(x)[0] == 2 for _ in range(1000))
        work(0)
        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(work, range(64)))
    """)


def test_drawing_from_two_threads_leaves_stderr_alone():
    run("""
        import os
        def f(x, n):
            y = 1.0
            for i in range(1, n):
                y *= math.sin(x * i)
            return y
        def draw(explanation):
            for _ in range(30):
                explanation.stages["reverse"].graph.pipe("svg")
        before = os.fstat(2)
        threads = [threading.Thread(target=draw, args=(adlab.explain(f, 0.7, 5),)) for _ in range(2)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        assert os.path.samestat(before, os.fstat(2))
    """)
