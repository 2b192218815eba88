"""The examples of these pages carry their own assertions."""

import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("page", "least"), [("from-jax-and-enzyme.md", 6), ("monte-carlo.md", 5)])
def test_the_examples_run_in_order(page, least, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert sum("assert" in example for example in examples) >= least
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples))
    runpy.run_path(str(script))
