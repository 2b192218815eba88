"""`ADLAB_RANDOM_SEEDS=1000:3000` runs another range of seeds, and `long_run.py` runs thousands."""

import os
import subprocess
import sys

import comparison
import long_run
import pytest
from comparison import compare
from generator import write_program

SEEDS = range(*map(int, os.environ.get("ADLAB_RANDOM_SEEDS", "0:300").split(":")))
BENT = """
import adlab
unbent, bend = loss, adlab.custom_jvp(lambda x: x)
bend.defjvp(lambda primals, tangents: (primals[0], 1.01 * tangents[0]))

def loss(*args):
    return bend(unbent(*args))
"""
CRASHING = """
import os, sys, types
compare = lambda seed, folder: os._exit(9) if seed == 1 else 1 / (seed - 2)
sys.modules["comparison"] = types.SimpleNamespace(compare=compare)
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_of_running_it_agrees(seed, tmp_path):
    if not compare(seed, tmp_path):
        pytest.skip("no smooth point was drawn")


def test_a_slightly_wrong_derivative_rule_is_caught(tmp_path, monkeypatch):
    """Both modes share the rule, so only finite differences can tell."""
    monkeypatch.setattr(comparison, "source_of", lambda seed, for_numpy=False: write_program(seed, for_numpy) + BENT)
    with pytest.raises(AssertionError, match="against finite differences"):
        compare(8, tmp_path)


def test_the_long_run_resumes_and_survives_a_crash(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CRASHING)
    log, environment = tmp_path / "run.log", {**os.environ, "PYTHONPATH": str(tmp_path)}
    for seeds in ("0:3", "0:4"):
        ran = subprocess.run([sys.executable, long_run.__file__, seeds, log], env=environment, timeout=120)
        assert ran.returncode == 1
    verdicts = [line.split("\t")[:2] for line in log.read_text().splitlines()]
    assert verdicts == [["0", "agrees"], ["1", "crashes"], ["2", "fails"], ["3", "agrees"]]
