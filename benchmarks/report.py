"""The tables and figures of docs/performance.md, from three runs of compare.py."""

from __future__ import annotations

import timeit
from statistics import geometric_mean

import numpy as np

Row = dict[str, dict[str, float]]
Table = dict[str, Row]

STREAMED = 200_000  # The size of `logsumexp`, which also has three arrays.
HEADINGS = (
    *("Workload", "adlab, µs", "Hand", "JAX", "PyTorch", "Speed-up", "On two cores", "Gain from the second"),
    *("First call, s", "JAX's first", "Growth", "JAX's growth"),
)


def speed_up(row: Row) -> float:
    return min(row[peer]["seconds"] for peer in ("jax", "torch") if peer in row) / row["adlab"]["seconds"]


def ratio(above: Row, below: Row, engine: str = "adlab", measure: str = "seconds") -> float:
    return above[engine][measure] / below[engine][measure]


def marked(gain: float) -> str:
    return f"**{gain:.2f}**" if gain < 1 else f"{gain:.2f}"


def seconds_to_add(count: int) -> float:
    """Nothing but trips through memory, which shows what outgrowing a cache costs on this machine."""
    a, b, c = np.ones((3, count))
    return min(timeit.repeat(lambda: np.add(a, b, out=c), number=5, repeat=20))


def cells(name: str, row: Row, on_two: Row | None, larger: Row | None) -> list[str]:
    times = [row[engine]["seconds"] * 1e6 if engine in row else 0 for engine in ("adlab", "hand", "jax", "torch")]
    return [
        f"`{name}`",
        *(f"{time:,.{int(time < 100)}f}" if time else "" for time in times),
        marked(speed_up(row)),
        *([marked(speed_up(on_two)), f"{ratio(row, on_two):.2f}"] if on_two else ["", ""]),
        *(f"{row[engine]['first']:.2f}" for engine in ("adlab", "jax")),
        *(f"{ratio(larger, row, engine):.1f}" if larger else "" for engine in ("adlab", "jax")),
    ]


def markdown(table: Table, two_cores: Table, larger: Table) -> str:
    rows = [HEADINGS, *(cells(name, row, two_cores.get(name), larger.get(name)) for name, row in table.items())]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---|" + "--:|" * (len(HEADINGS) - 1))
    lines += ["", "| Family | Geometric mean speed-up | On two cores |", "|---|--:|--:|"]
    for family in dict.fromkeys(name.partition(".")[0] for name in table):
        gains = ([speed_up(run[name]) for name in run if name.startswith(family)] for run in (table, two_cores))
        lines.append(f"| `{family}` | {' | '.join(f'{geometric_mean(part):.2f}' if part else '' for part in gains)} |")
    firsts = [row["adlab"]["first"] / row["jax"]["first"] for row in table.values()]
    lines += ["", f"- First call over JAX's: {geometric_mean(firsts):.2f} on average, {max(firsts):.2f} at worst."]
    if two_cores:
        shared = geometric_mean(ratio(row, table[name], measure="first") for name, row in two_cores.items())
        lines.append(f"- First call on two cores over that on one: {shared:.2f} on average.")
    for measure, title in (("megabytes", "Peak memory"), ("first", "First call")) if larger else ():
        growth = max(ratio(row, table[name], measure=measure) for name, row in larger.items())
        lines.append(f"- {title} with ten times the work: at most {growth:.1f}-fold.")
    growth = seconds_to_add(10 * STREAMED) / seconds_to_add(STREAMED)
    lines.append(f"- NumPy's `add` on {10 * STREAMED:,} floats over that on {STREAMED:,}: {growth:.1f}-fold.")
    return "\n".join(lines)
