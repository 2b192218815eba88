"""The gaps between floating-point numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from adlab.library.core import detach, select
from adlab.library.ufuncs import kernel


@kernel(np.spacing, kinds="f")
def _spacing(x: Any) -> Any:
    """A step function, so its derivative is zero."""
    outwards = select(x < 0, x.dtype.type(-np.inf), np.inf)
    return detach(np.nextafter(x, outwards) - x)
