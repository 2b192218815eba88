"""Runs the trips of a `prange` loop on several threads. Each makes a native call of its own, without the GIL.

So each has its own pool and tape, and sees the caller's arrays as borrowed memory, with no counts to race on.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

_state = threading.local()


def thread_count() -> int:
    """`ADLAB_NUM_THREADS`, or else the cores that this process may use."""
    if setting := os.environ.get("ADLAB_NUM_THREADS"):
        return max(1, int(setting))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(workers, "adlab", initializer=lambda: setattr(_state, "is_worker", True))


def run_in_threads(
    program: Callable[[Sequence[Any]], list[Any]], written: Sequence[int], private: Sequence[int], *args: Any
) -> list[Any]:
    """`program(start, stop, ...)` gives sums. It adds to the arrays at `private`, and writes those at `written`."""
    start, stop = args[:2]
    threads = thread_count()
    count = min(threads, stop - start)
    if count < 2 or getattr(_state, "is_worker", False) or _is_entangled(args, written):
        return program(args)
    bounds = [start + (stop - start) * k // count for k in range(count + 1)]
    shares = [[bounds[k], bounds[k + 1], *args[2:]] for k in range(count)]

    def run(share: list[Any]) -> list[Any]:
        for k in private:
            share[k] = _zeros_with_strides(share[k])
        return program(share)

    pool, futures = _pool(threads - 1, os.getpid()), list[Future[list[Any]]]()
    try:
        futures.extend(pool.submit(run, share) for share in shares[1:])
        sums = [program(shares[0])]
    finally:
        _outlast(futures)
    # In the order of the trips, so that the result, or the error, is the same on every run.
    sums += [future.result() for future in futures]
    for share in shares[1:]:
        for k in private:
            _distinct(args[k])[...] += _distinct(share[k])
    return [sum(terms) for terms in zip(*sums, strict=True)]


def _outlast(futures: Sequence[Future[Any]]) -> None:
    """The threads use memory that the caller frees if it fails, so even Ctrl-C must wait for them."""
    interrupt = None
    while not all(future.done() for future in futures):
        try:
            wait(futures)
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt is not None:
        raise interrupt


def _is_entangled(args: Sequence[Any], written: Sequence[int]) -> bool:
    """The trips were shown to be independent only if no written array is also another argument."""
    arrays = [(k, arg) for k, arg in enumerate(args) if isinstance(arg, np.ndarray)]
    return any(k != j and np.may_share_memory(args[k], other) for k in written for j, other in arrays)


def _distinct(array: NDArray[Any]) -> NDArray[Any]:
    """Without the repeats of a broadcast."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def _zeros_with_strides(array: NDArray[Any]) -> NDArray[Any]:
    reaches = [max(n - 1, 0) * stride // array.itemsize for n, stride in zip(array.shape, array.strides, strict=True)]
    buffer = np.zeros(sum(map(abs, reaches)) + 1, array.dtype)
    return as_strided(buffer[-sum(reach for reach in reaches if reach < 0) :], array.shape, array.strides)
