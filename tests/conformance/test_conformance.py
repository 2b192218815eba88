"""The conformance programs, each judged against plain CPython by `conformance/run.py`."""

import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
sys.path.insert(0, str(FOLDER))

import run  # noqa: E402

run.load(FOLDER / "cases")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", run.REGISTRY)
def test_agrees_with_plain_python(name):
    run.check(run.REGISTRY[name], "adlab")
