"""The examples for people who come from JAX and Enzyme carry their own assertions."""

import re
import runpy
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "from-jax-and-enzyme.md"


def test_the_examples_run_in_order(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert sum("assert" in example for example in examples) >= 6
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples))
    runpy.run_path(str(script))
