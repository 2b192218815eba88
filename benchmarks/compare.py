#!/usr/bin/env python3
"""Time value and gradient together, adlab beside its peers.

    compare.py [--engines adlab,hand,jax,torch] [--scale S] [--cores N] [--json FILE] [--report] [GLOB ...]

Every pairing runs in a new process with an empty compile cache, pinned to the same cores.
The time is the best of several batches; engines must agree on the value and the gradient.
The peers need `pip install numba jax torch`; one that is not installed is left out.
"""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import importlib.util
import json
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import report
import workloads
from report import Table

PACKAGES = {"adlab": "adlab", "hand": "numba", "jax": "jax", "torch": "torch"}
ALL_CORES = sorted(os.sched_getaffinity(0))
BATCHES, BATCH_SECONDS = 12, 0.04


def flatten(result: Any) -> np.ndarray:
    if isinstance(result, (tuple, list)):
        return np.concatenate([flatten(part) for part in result])
    return np.asarray(result, dtype=float).ravel()


def prepare_adlab(name: str, args: tuple[Any, ...]) -> Any:
    compiled = importlib.import_module("adlab").value_and_grad(getattr(workloads, name))
    return lambda: compiled(*args)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(engine: str, name: str, scale: float) -> dict[str, Any] | None:
    args = workloads.arguments(name, scale)
    importlib.import_module(PACKAGES[engine])
    prepare = prepare_adlab if engine == "adlab" else importlib.import_module(f"peer_{engine}").prepare
    baseline, start = peak_megabytes(), time.perf_counter()
    call = prepare(name, args)
    if call is None:
        return None
    result = flatten(call())
    first = time.perf_counter() - start
    number = max(1, int(BATCH_SECONDS / min(timeit.repeat(call, number=1, repeat=3))))
    seconds = min(timeit.repeat(call, number=number, repeat=BATCHES)) / number
    return {"seconds": seconds, "first": first, "megabytes": peak_megabytes() - baseline, "result": result}


def measure_afresh(engine: str, name: str, scale: float) -> dict[str, Any] | None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ADLAB_CACHE_DIR"] = cache
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure, engine, name, scale).result()


def require_agreement(name: str, results: dict[str, np.ndarray]) -> None:
    (reference, want), *others = results.items()
    tolerance = 1e-3 if name in ("mlp", "attention") else 1e-8
    for engine, got in others:
        same_value = np.isclose(got[0], want[0], tolerance, 0)
        if not (same_value and np.linalg.norm(got[1:] - want[1:]) <= tolerance * np.linalg.norm(want[1:])):
            sys.exit(f"{name}: {engine} and {reference} disagree")


def summarise(table: Table) -> None:
    for family in workloads.FAMILIES:
        rows = [row for name, row in table.items() if name.startswith(family) and "adlab" in row]
        for peers in (("hand",), ("jax", "torch")):
            ratios = [
                min(row[peer]["seconds"] for peer in peers if peer in row) / row["adlab"]["seconds"]
                for row in rows
                if any(peer in row for peer in peers)
            ]
            if ratios:
                mean = statistics.geometric_mean(ratios)
                print(
                    f"{family}: adlab runs at {mean:.2f}x the speed of {' or '.join(peers)},",
                    f"at worst {min(ratios):.2f}x",
                )


def run(globs: list[str], engines: list[str], scale: float, cores: int) -> Table:
    os.sched_setaffinity(0, ALL_CORES[:cores])
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(cores)
    print(f"{f'scale {scale:g}, cores {cores}':22}", *(f"{engine + ' us (first s, MB)':>28}" for engine in engines))
    table = {}
    for family, names in workloads.FAMILIES.items():
        for name in names:
            if not any(fnmatch.fnmatch(f"{family}.{name}", glob) for glob in globs):
                continue
            row = {engine: m for engine in engines if (m := measure_afresh(engine, name, scale))}
            if row:
                require_agreement(name, {engine: m.pop("result") for engine, m in row.items()})
            cells = {e: f"{m['seconds'] * 1e6:.1f} ({m['first']:.2f}, {m['megabytes']:.0f})" for e, m in row.items()}
            print(f"{family + '.' + name:22}", *(f"{cells.get(engine, '-'):>28}" for engine in engines), flush=True)
            table[f"{family}.{name}"] = row
    summarise(table)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("globs", nargs="*", default=["*"], help="workload names, such as 'loops.*'")
    parser.add_argument("--engines", default=",".join(PACKAGES))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--json", type=Path)
    parser.add_argument("--report", action="store_true", help="also two cores and ten times the work, as Markdown")
    options = parser.parse_args()
    # OpenBLAS picks the kernels for this processor, and adlab gets the same limit on threads as its peers.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "ADLAB_NUM_THREADS"):
        os.environ.pop(variable, None)
    engines = [engine for engine in options.engines.split(",") if importlib.util.find_spec(PACKAGES[engine])]
    if options.report and not {"adlab", "jax"} <= set(engines):
        parser.error("--report needs adlab and JAX")
    table = run(options.globs, engines, options.scale, options.cores)
    if options.json:
        options.json.write_text(json.dumps(table, indent=1))
    if options.report:
        two_cores = run([name for name in table if name.startswith("arrays")], engines, options.scale, 2)
        larger = run([name for name in table if not name.startswith("tiny")], ["adlab", "jax"], 10 * options.scale, 1)
        print(f"\n{report.markdown(table, two_cores, larger)}")


if __name__ == "__main__":
    main()
