import numpy as np
import pytest
from checker import check_raises, normal, sweep

GAPS = normal(3, 4)
GAPS[0, 1] = GAPS[:, 2] = GAPS[1, 1] = np.nan
CASES = {
    "sums": (lambda a: (np.nansum(a), np.nanprod(a, 0), np.nancumsum(a, 1), np.nancumprod(a)), GAPS),
    "extrema": (lambda a: (np.nanmax(a), np.nanmin(a, 0), np.nanargmax(a), np.nanargmin(a, 1)), GAPS),
    "moments": (lambda a: (np.nanmean(a, 0), np.nanvar(a, 0, ddof=1), np.nanstd(a, keepdims=True)), GAPS),
    "quantiles": (lambda a: (np.nanmedian(a, 0), np.nanpercentile(a, 30), np.median(a, 0)), GAPS),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


def test_a_slice_of_only_nan_has_no_argmax():
    check_raises(ValueError, lambda a: np.nanargmax(a, 0), GAPS)
