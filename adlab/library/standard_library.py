"""The parts of `heapq`, `bisect` and `statistics` that numerical code passes its numbers through."""

from __future__ import annotations

import bisect
import heapq
import math
import statistics
from typing import Any

import numpy as np

from adlab.frontend.registry import implements


def _sink(heap: Any, position: Any) -> None:
    while 2 * position + 1 < len(heap):
        child = 2 * position + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        if heap[position] < heap[child]:
            break
        heap[position], heap[child] = heap[child], heap[position]
        position = child


@implements(heapq.heappush)
def _heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    position = len(heap) - 1
    while position > 0 and heap[position] < heap[(position - 1) // 2]:
        parent = (position - 1) // 2
        heap[position], heap[parent] = heap[parent], heap[position]
        position = parent


@implements(heapq.heappop)
def _heappop(heap: Any) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@implements(heapq.heapreplace)
def _heapreplace(heap: Any, item: Any) -> Any:
    least, heap[0] = heap[0], item
    _sink(heap, 0)
    return least


@implements(heapq.heappushpop)
def _heappushpop(heap: Any, item: Any) -> Any:
    return _heapreplace(heap, item) if heap and heap[0] < item else item


@implements(heapq.heapify)
def _heapify(heap: Any) -> None:
    for position in reversed(range(len(heap) // 2)):
        _sink(heap, position)


@implements(heapq.nsmallest)
def _nsmallest(n: Any, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


@implements(heapq.nlargest)
def _nlargest(n: Any, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisect(a: Any, x: Any, lo: Any, hi: Any, key: Any, after_equals: Any) -> Any:
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        lo, hi = (middle + 1, hi) if (not x < item if after_equals else item < x) else (lo, middle)
    return lo


@implements(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(a, x, lo, hi, key, True)


@implements(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(a, x, lo, hi, key, False)


@implements(bisect.insort_right)
def _insort(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, True), x)


def _sample(data: Any, fewest: Any = 1) -> Any:
    values = np.array(list(data), float)
    if len(values) < fewest:
        raise statistics.StatisticsError(f"this statistic needs at least {fewest} data points")
    return values


@implements(statistics.fmean, statistics.mean)
def _mean(data: Any, weights: Any = None) -> Any:
    return float(np.average(_sample(data), weights=None if weights is None else _sample(weights)))


@implements(statistics.geometric_mean)
def _geometric_mean(data: Any) -> Any:
    return math.exp(_mean(map(math.log, data)))


@implements(statistics.harmonic_mean)
def _harmonic_mean(data: Any) -> Any:
    return 1 / _mean(1 / _sample(data))


@implements(statistics.median)
def _median(data: Any) -> Any:
    return float(np.median(_sample(data)))


@implements(statistics.variance)
def _variance(data: Any) -> Any:
    return float(np.var(_sample(data, 2), ddof=1))


@implements(statistics.pvariance)
def _pvariance(data: Any) -> Any:
    return float(np.var(_sample(data)))


@implements(statistics.stdev)
def _stdev(data: Any) -> Any:
    return math.sqrt(_variance(data))


@implements(statistics.pstdev)
def _pstdev(data: Any) -> Any:
    return math.sqrt(_pvariance(data))


@implements(statistics.NormalDist)
class NormalDist:
    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        if sigma < 0:
            raise statistics.StatisticsError("sigma must be non-negative")
        self.mean, self.stdev, self.variance = float(mu), float(sigma), float(sigma) ** 2

    def zscore(self, x: Any) -> Any:
        return (x - self.mean) / self.stdev

    def pdf(self, x: Any) -> Any:
        return math.exp(-0.5 * self.zscore(x) ** 2) / (self.stdev * math.sqrt(math.tau))

    def cdf(self, x: Any) -> Any:
        return 0.5 * math.erfc(-self.zscore(x) / math.sqrt(2))

    def inv_cdf(self, p: Any) -> Any:
        from scipy.special import ndtri  # Slow to import, so only when needed.

        if not 0 < p < 1:
            raise statistics.StatisticsError("p must be in the range 0.0 < p < 1.0")
        return self.mean + self.stdev * float(ndtri(p))
