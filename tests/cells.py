"""A stand-in for a notebook: cells that run in one namespace, each under a file name of its own."""

import itertools
import linecache
import sys
import textwrap
import traceback
import types

_numbers = itertools.count()


class Notebook:
    def __init__(self, *cells):
        self.module = types.ModuleType(f"notebook_{next(_numbers)}")
        sys.modules[self.module.__name__] = self.module
        self.run("import math\nimport numpy as np\nimport adlab")
        for cell in cells:
            self.run(cell)

    def run(self, cell):
        text, name = textwrap.dedent(cell) + "\n", f"<cell {next(_numbers)}>"
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
        exec(compile(text, name, "exec"), vars(self.module))
        return name

    def __getattr__(self, name):
        return getattr(self.module, name)


def lines_of(error):
    """The traceback's entries in cells, as (cell, line, function)."""
    entries = traceback.extract_tb(error.__traceback__)
    return [(entry.filename, entry.lineno, entry.name) for entry in entries if entry.filename.startswith("<cell")]
