"""Lets pickles of format 1 find the classes that have moved since.

The function that `ravel_pytree` returns was stored with its template, whose classes are named by their modules. A bare
`pickle.loads` looks those up before any code of ours runs, so the old names have to be in `sys.modules`.
"""

import sys

from adlab.values import abstract, templates

_MOVED = {"adlab.frontend.templates": templates, "adlab.frontend.values": abstract}


def accept_format_1() -> None:
    sys.modules.update(_MOVED)
