"""`ADLAB_RANDOM_SEEDS=1000:3000` runs another range of seeds, and `long_run.py` runs thousands."""

import os

import pytest
from comparison import compare

SEEDS = range(*map(int, os.environ.get("ADLAB_RANDOM_SEEDS", "0:300").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_of_running_it_agrees(seed, tmp_path):
    if not compare(seed, tmp_path):
        pytest.skip("no smooth point was drawn")
