"""Lets pickles of format 1 find what has moved since.

They name each class by the module that defined it, even the classes of the template inside what `ravel_pytree` returns.
A bare `pickle.loads` looks those up before any code of ours runs, so the old names have to be in `sys.modules`.
"""

import importlib
import sys
import types

_MOVED = {
    "adlab.api.autodiff": "adlab.transforms.autodiff",
    "adlab.frontend.code": "adlab.source.code",
    "adlab.frontend.scopes": "adlab.source.scopes",
    "adlab.frontend.templates": "adlab.values.templates",
    "adlab.frontend.values": "adlab.values.abstract",
}
"""Where each module's classes are now."""


def accept_format_1() -> None:
    for old, new in _MOVED.items():
        module = sys.modules.setdefault(old, types.ModuleType(old))
        for name, value in vars(importlib.import_module(new)).items():
            if isinstance(value, type):
                vars(module).setdefault(name, value)
