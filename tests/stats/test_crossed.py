import numpy as np
import pytest
from scipy import stats

from memling.stats.crossed import (
    LinearEstimate,
    TrialIndices,
    compute_bounded_interval,
    estimate_cell_means,
    estimate_slope,
)

DIFFERENCE = np.array([-1.0, 1.0])


def test_balanced_design_gives_clarks_quasi_f():
    rng, participant_count, item_count = np.random.default_rng(0), 10, 7
    scores = (
        rng.normal(size=(participant_count, item_count, 2))
        + rng.normal(size=(participant_count, 1, 2))
        + 2 * rng.normal(size=(item_count, 2))
    )
    participant, item, level = np.indices(scores.shape).reshape(3, -1)
    estimate = estimate_cell_means(scores.ravel(), TrialIndices(participant, item), level).estimate_contrast(DIFFERENCE)
    effect = scores @ DIFFERENCE
    residual = effect - effect.mean(0) - effect.mean(1, keepdims=True) + effect.mean()
    shared = (residual**2).sum() / (participant_count - 1) / (item_count - 1) / effect.size
    assert estimate.value == pytest.approx(effect.mean())
    assert estimate.variance == pytest.approx(stats.sem(effect.mean(1)) ** 2 + stats.sem(effect.mean(0)) ** 2 - shared)


def test_one_item_gives_welchs_test():
    group = np.repeat([0, 1], [5, 12])
    scores = np.random.default_rng(1).normal(size=17) * (3 - 2 * group)
    means = estimate_cell_means(scores, TrialIndices(np.arange(17), np.zeros(17, int)), group)
    welch = stats.ttest_ind(scores[5:], scores[:5], equal_var=False)
    assert (means.estimate_contrast(DIFFERENCE).df, means.estimate_contrast(DIFFERENCE).p) == pytest.approx(
        (welch.df, welch.pvalue)
    )
    assert means.run_f_test(np.eye(2) - 0.5).p == pytest.approx(welch.pvalue)


def test_one_participant_gives_the_paired_test_over_items():
    scores = np.random.default_rng(2).normal(size=(9, 2))
    item, level = np.indices(scores.shape).reshape(2, -1)
    estimate = estimate_cell_means(scores.ravel(), TrialIndices(np.zeros(18, int), item), level).estimate_contrast(
        DIFFERENCE
    )
    assert estimate.interval == pytest.approx(tuple(stats.ttest_rel(scores[:, 1], scores[:, 0]).confidence_interval()))


def test_slope_equals_regression_on_participant_means():
    rng = np.random.default_rng(3)
    participant = np.repeat(np.arange(8), np.arange(2, 10))
    ages, scores = rng.normal(size=8), rng.normal(size=len(participant))
    means = np.bincount(participant, scores) / np.bincount(participant)
    estimate = estimate_slope(scores, ages[participant], TrialIndices(participant, np.arange(len(scores)) % 9))
    assert estimate.value == pytest.approx(stats.linregress(ages, means).slope)


def test_bounded_interval_stays_below_max_score():
    low, high = compute_bounded_interval(LinearEstimate(2.9, 0.01, 10), 3, 11)
    assert 2 < low < 2.9 < high < 3
    assert compute_bounded_interval(LinearEstimate(1, np.nan, np.nan), 1, 12) == pytest.approx((0.7575, 1), abs=1e-4)
