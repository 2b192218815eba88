import numpy as np
import pytest
from checker import check, check_raises, normal, sweep, uniform

A, V, W = normal(3, 6), normal(6), uniform(0.5, 2, 6)
LABELS = np.array([2, 0, 2, 5, 0, 1])
CASES = {
    "median": (lambda a: (np.median(a), np.median(a, 0), np.median(a, -1, keepdims=True)), A),
    "quantile": (lambda a, q: (np.quantile(a, q), np.percentile(a, [10, 50, 100], 1, keepdims=True)), A, 0.37),
    "bincount": (lambda k, w: (np.bincount(k), np.bincount(k, w, 8) * 1.0), LABELS, W),
    "histogram": (lambda v, w: (np.histogram(v, 3, density=True), np.histogram(v, [-1, 0, 0.5], weights=w)), V, W),
    "cov of two": (lambda v, w: (np.cov(v, w), np.cov(v, bias=True), np.corrcoef(v, w)), V, W),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    sweep(*CASES[name])


@pytest.mark.parametrize(
    "method",
    """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull
    median_unbiased normal_unbiased lower higher midpoint nearest""".split(),
)
def test_quantile_methods(method):
    check(lambda v, q: np.quantile(v, q, method=method), V, np.linspace(0, 1, 61), wrt=(0,))
    # Away from the steps, where single and double precision would pick different elements.
    sweep(lambda v: np.quantile(v, [0.137, 0.731], method=method), V)


def test_quantiles_over_several_axes():
    check(lambda a: (np.median(a, (2, 0), keepdims=True), np.quantile(a, [0.2, 0.7], (0, 1))), normal(3, 2, 5))


def test_single_precision_levels_keep_single_precision():
    check(lambda v, q: np.quantile(v, q), V.astype(np.float32), np.float32([0.3, 0.9]))


def test_weighted_quantiles():
    check(lambda a, w: np.quantile(a, [0, 0.3, 1], 1, method="inverted_cdf", weights=w), A, W)


def test_quantiles_of_integers():
    check(
        lambda q, k: (np.quantile(k, q), np.quantile(k, 1), np.median(k), np.percentile(k, 40, method="lower")),
        0.3,
        LABELS,
    )


@pytest.mark.long
def test_covariance_matrices():
    sweep(lambda a, w, k: (np.cov(a), np.cov(a.T, rowvar=False, fweights=k, aweights=w), np.corrcoef(a)), A, W, LABELS)


def test_a_covariance_matrix_can_be_used_as_one():
    check(lambda a: (np.cov(a) @ a, np.corrcoef(a)[0, 1], np.cov(a[:1])), A)


@pytest.mark.long
def test_histograms_of_several_dimensions():
    sweep(lambda a, w: (np.histogram2d(a[0], a[1], (2, 3), weights=w), np.histogramdd(a.T, 2, density=True)), A, W)


def test_histogram_with_a_range_or_a_rule():
    check(lambda v: (np.histogram(v, 4, (-1, 1)), np.histogram(v, "auto")), V)


def test_bad_input_raises_as_numpy_does():
    check_raises(ValueError, lambda v: np.quantile(v, 1.5), V)
    check_raises(ValueError, lambda k: np.bincount(k - 1), LABELS)
    check_raises(ValueError, lambda v: np.histogram(v / 0), V)
