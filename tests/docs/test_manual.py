"""The guide's example carries its own assertion."""

import re
import runpy
from pathlib import Path


def test_the_example_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "guide.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "example.py").write_text(example)
    assert runpy.run_path(str(tmp_path / "example.py"))["value"] == 11.0
