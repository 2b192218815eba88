"""A quick sample of the programs that cross into CPython and raise. `long_run.py` runs thousands."""

import boundary_oracle
import pytest
from boundary_oracle import compile_program, expected, judge, points_of

import adlab

SEEDS = range(40)
PROGRAM = """
CALLS = [0]
arguments, change = list, list

def loss(x):
    CALLS[0] += 1
    if CALLS[0] == 2:
        raise ValueError("second call")
    return x * x
"""


def test_none_is_wrong_and_at_most_a_fifth_is_refused(tmp_path, quick):
    found, seeds = {"right": [], "refused": [], "wrong": []}, SEEDS[:15] if quick else SEEDS
    for seed in seeds:
        verdict, detail = judge(seed, tmp_path)
        found[verdict].append(f"seed {seed}: {detail}")
    assert not found["wrong"], "\n".join(found["wrong"])
    assert len(found["refused"]) <= len(seeds) / 5, "\n".join(found["refused"])


def test_most_calls_have_a_gradient_and_some_raise(tmp_path):
    outcomes = [expected(compile_program(seed, tmp_path), points_of(seed)) for seed in SEEDS]
    assert sum(outcome.gradient is not None for outcome in outcomes) > len(SEEDS) / 2
    assert any(outcome.error for outcome in outcomes)


@pytest.mark.parametrize(
    ("ours", "verdict", "reason"),
    [
        ("loss(x), 2 * x", "right", "1 gradients"),
        ("loss(x) + 1e-6, 2 * x", "wrong", "the value"),
        ("loss(x), 2.001 * x", "wrong", "the gradient"),
        ("x * x, 2 * x", "wrong", "CALLS"),
        ("loss(x) if CALLS == [0] else float('second call'), 2 * x", "wrong", "the error"),
    ],
)
def test_each_kind_of_difference_is_caught(ours, verdict, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(boundary_oracle, "write_program", lambda seed: f"{PROGRAM}\nloss.ours = lambda x: ({ours})")
    monkeypatch.setattr(adlab, "value_and_grad", lambda loss: loss.ours)
    found, detail = judge(0, tmp_path)
    assert found == verdict
    assert reason in detail
