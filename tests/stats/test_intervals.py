import numpy as np
import pytest
from scipy import stats

from memling.stats.intervals import (
    compute_crossed_interval,
    compute_mean_interval,
    compute_proportion_interval,
    compute_wilson_interval,
)


@pytest.mark.parametrize(("success_count", "n"), [(0, 10), (7, 10), (64, 64), (512, 1000)])
def test_wilson_agrees_with_scipy(success_count, n):
    assert compute_wilson_interval(success_count / n, n) == pytest.approx(
        tuple(stats.binomtest(success_count, n).proportion_ci(method="wilson"))
    )


@pytest.mark.parametrize(("by_run", "by_item"), [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("items", [13, 20, 120])
def test_crossed_interval_has_nominal_coverage(items, by_run, by_item):
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(600, 8, items)) + by_run * rng.normal(size=(600, 8, 1))
    tables += by_item * rng.normal(size=(600, 1, items))
    coverage = np.mean([low <= 0 <= high for low, high in map(compute_crossed_interval, tables)])
    assert 0.93 < coverage < 0.99


def test_identical_runs_give_the_t_interval_over_items():
    items = np.array([1.0, 4.0, 2.0, 8.0])
    expected = tuple(stats.ttest_1samp(items, 0).confidence_interval())
    assert compute_crossed_interval(np.tile(items, (3, 1))) == pytest.approx(expected)


def test_one_run_has_no_interval():
    assert np.isnan(compute_crossed_interval(np.ones((1, 5)))).all()


@pytest.mark.parametrize("n", [13, 20, 120])
def test_wilson_and_mean_intervals_have_nominal_coverage(n):
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.05, 0.95, 4000)
    low, high = compute_wilson_interval(rng.binomial(n, probabilities) / n, n)
    assert 0.94 < np.mean((low <= probabilities) & (probabilities <= high)) < 0.97
    shares = rng.binomial(10, rng.beta(2, 3, (1000, n))) / 10
    assert 0.93 < np.mean([low <= 0.4 <= high for low, high in map(compute_mean_interval, shares)]) < 0.97


@pytest.mark.parametrize("n", [13, 20, 120])
@pytest.mark.parametrize("rate", [0.05, 0.4])
def test_proportion_interval_keeps_coverage_near_zero(n, rate):
    rng = np.random.default_rng(0)
    shares = rng.binomial(10, rng.beta(10 * rate, 10 * (1 - rate), (1000, n))) / 10
    assert np.mean([low <= rate <= high for low, high in map(compute_proportion_interval, shares)]) > 0.93
    assert compute_proportion_interval(np.ones(n))[0] < 0.98
