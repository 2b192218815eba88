"""Advice under Python's own exceptions, for the few whose messages send a newcomer the wrong way."""

from __future__ import annotations

import re

import numpy as np

_HINTS = {
    r"bitwise_xor|for \^": "`^` is exclusive or: write a power with `**`",
    "truth value of an array": (
        "`if`, `and`, `max` and `min` take one number: for each element, use `np.where`, `&` or `np.maximum`"
    ),
    "converted to Python scalars": "`math` and `float` take one number: for an array, use `np.sin` and so on",
    "cannot be interpreted as an integer": "a count must be an `int`, and has no gradient: make it another parameter",
    "only integers, slices": "`/` gives a float: write an index with `//` or `int(...)`",
    "list assignment index": "a list grows with `append`; or start from `np.zeros(n)`",
    "cannot access local variable": "give it a value first, such as `0.0` before the loop that adds to it",
}


def hint_for(error: Exception) -> str:
    missing = re.match(r"name '(\w+)' is not defined", str(error)) if isinstance(error, NameError) else None
    if missing and missing[1] == "np":
        return "add `import numpy as np`"
    if missing and isinstance(vars(np).get(missing[1]), np.ufunc | float):
        return f"write `np.{missing[1]}`"
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, str(error))), "")
