"""The explorer as one HTML file: the same front end, with the answers to its requests worked out beforehand."""

from __future__ import annotations

import html
import json
import time

from adlab.notebook import assets
from adlab.notebook.explorer import Explorer
from adlab.notebook.views.links import Data

_MOST_FOLDINGS = 40
_SECONDS_PER_STAGE = 1.0
_SECONDS_TO_MEASURE = 10.0

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{styles}</style>
<body class="adlab-page">
<script type="application/json" id="saved">{saved}</script>
<script type="module">
{loader}
const saved = JSON.parse(document.getElementById("saved").textContent);
(await load(saved.modules, "saved.js")).show(saved, document.body);
</script>
</html>
"""


def as_page(explorer: Explorer) -> str:
    stages = {name: explorer.stage(name) for name in explorer.stages}
    explorer.meter.work(_SECONDS_TO_MEASURE)
    opening = explorer.opening()
    opening["summary"]["scalars"] = []  # Only the stepper shows the inputs' values, and a page has none.
    saved = {
        "modules": assets.modules(),
        "opening": opening,
        "stage": stages,
        "graph": {name: _foldings(explorer, name, s["graph"]) for name, s in stages.items() if s["graph"]},
        "tape": explorer.meter.describe(),
        "calls": explorer.recording.report and explorer.calls(),
        "changes": explorer.previous and {name: explorer.changes(name) for name in explorer.stages},
    }
    # With no `<` in it, nothing that the user wrote can end the script element.
    data = json.dumps(saved, separators=(",", ":")).replace("<", "\\u003c")
    return _PAGE.format(title=html.escape(explorer.call), styles=assets.styles(), saved=data, loader=assets.loader())


def _foldings(explorer: Explorer, name: str, first: Data) -> list[Data]:
    """A page has no Graphviz, so it carries the layouts that are fewest clicks away, each box opened at least once."""
    graphs, deadline = [first], time.perf_counter() + _SECONDS_PER_STAGE
    toggled: set[str] = set()
    for graph in graphs:
        for node in graph["nodes"]:
            if node["folds"] and node["id"] not in toggled:
                if len(graphs) >= _MOST_FOLDINGS or time.perf_counter() > deadline:
                    return graphs
                toggled.add(node["id"])
                graphs.append(explorer.graph(name, sorted({*graph["opened"]} ^ {node["id"]})))
    return graphs
