"""The fit's estimators against plain formulas, and in simulations whose truth is known.

Run this file as a script, with a number of simulations, for a larger run.
"""

import sys

import numpy as np
import pandas as pd
import pytest

from memling.responses.fit import correlation as estimators
from memling.responses.fit.correlation import (
    compute_correlations,
    draw_half_splits,
    estimate_ceiling,
    estimate_correlation,
    estimate_held_out_correlation,
)

SIMULATION_COUNT = 150
CANDIDATE_COUNT = 24
MAX_MISS_RATE = 0.09
"""5%, and two of its standard errors in this many simulations."""
CASES = {
    "unlike candidates": (1, 0, 0),
    "sentences": (1, 0.8, 0),
    "words": (6, 0.8, 0),
    "a real relation": (6, 0.8, 0.6),
}
"""The points in an item, the candidates' correlation with each other, and the people's with what those share."""


@pytest.fixture
def reduced_split_count(monkeypatch):
    monkeypatch.setattr(estimators, "SPLIT_COUNT", 20)


def draw_nested_normals(rng, items, columns):
    """Standard normal columns, with half of their variance between items."""
    return (rng.normal(size=(items.max() + 1, columns))[items] + rng.normal(size=(len(items), columns))) / np.sqrt(2)


def compute_miss_rate(estimates, truth):
    return np.mean([not low <= truth <= high for _, low, high in estimates])


def simulate_best_of_many(count, case, simulations):
    """The held-out estimates of simulated studies, and the true correlation of every candidate."""
    points_per_item, shared, relation = CASES[case]
    rng = np.random.default_rng(count)
    items = np.repeat(np.arange(count), points_per_item)
    estimates = []
    for _ in range(simulations):
        common, noise = draw_nested_normals(rng, items, 2).T
        candidates = np.sqrt(shared) * common[:, None] + np.sqrt(1 - shared) * draw_nested_normals(
            rng, items, CANDIDATE_COUNT
        )
        people = relation * common + np.sqrt(1 - relation**2) * noise
        estimates.append(estimate_held_out_correlation(people, candidates, items))
    return estimates, relation * np.sqrt(shared)


@pytest.mark.parametrize("count", [13, 20, 120])
@pytest.mark.parametrize("case", CASES)
def test_held_out_interval_has_nominal_coverage_after_selection(reduced_split_count, count, case):
    estimates, truth = simulate_best_of_many(count, case, SIMULATION_COUNT)
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(truth, abs=0.06)
    assert compute_miss_rate(estimates, truth) <= MAX_MISS_RATE
    if truth:
        assert np.mean([estimate.low > 0 for estimate in estimates]) > 0.7


@pytest.mark.parametrize("count", [13, 20, 120])
@pytest.mark.parametrize(("points_per_item", "truth"), [(1, 0), (6, 0), (6, 0.5)])
def test_baseline_interval_has_nominal_coverage(count, points_per_item, truth):
    rng = np.random.default_rng(count)
    items = np.repeat(np.arange(count), points_per_item)
    estimates = []
    for _ in range(4 * SIMULATION_COUNT):
        baseline, noise = draw_nested_normals(rng, items, 2).T
        estimates.append(estimate_correlation(truth * baseline + np.sqrt(1 - truth**2) * noise, baseline, items))
    assert 0.025 < compute_miss_rate(estimates, truth) < 0.08


@pytest.mark.parametrize(("count", "points_per_item"), [(13, 6), (20, 2), (120, 1)])
def test_partial_correlation_is_zero_when_baselines_explain_the_relation(reduced_split_count, count, points_per_item):
    rng = np.random.default_rng(count)
    items = np.repeat(np.arange(count), points_per_item)
    estimates = []
    for _ in range(SIMULATION_COUNT):
        baselines = draw_nested_normals(rng, items, 4)
        both = baselines.mean(axis=1, keepdims=True)
        candidates = (
            2 * both + draw_nested_normals(rng, items, 1) + 0.4 * draw_nested_normals(rng, items, CANDIDATE_COUNT)
        )
        estimates.append(
            estimate_held_out_correlation(
                (2 * both + draw_nested_normals(rng, items, 1))[:, 0], candidates, items, baselines
            )
        )
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(0, abs=0.06)
    assert compute_miss_rate(estimates, 0) <= MAX_MISS_RATE


@pytest.mark.parametrize("controls", [0, 2])
def test_block_sums_equal_a_loop_over_splits(controls):
    rng = np.random.default_rng(0)
    items = np.repeat(np.arange(14), 3)
    values, baselines = draw_nested_normals(rng, items, 6), draw_nested_normals(rng, items, controls)
    blocks = np.random.default_rng(0).permutation(14)[items]

    def compute_partial_correlations(rows):
        design = np.column_stack([np.ones(rows.sum()), baselines[rows]])
        residuals = values[rows] - design @ np.linalg.lstsq(design, values[rows], rcond=None)[0]
        return np.corrcoef(residuals.T)[0, 1:]

    halves = [half[blocks] == side for half in draw_half_splits(14) for side in (0, 1)]
    expected = np.mean(
        [compute_partial_correlations(~half)[compute_partial_correlations(half).argmax()] for half in halves]
    )
    assert estimate_held_out_correlation(values[:, 0], values[:, 1:], items, baselines).value == pytest.approx(expected)


def test_constant_candidate_has_zero_correlation():
    people = np.arange(12.0) ** 2
    candidates = np.column_stack([np.full(12, 0.1), np.arange(12.0)])
    assert compute_correlations(people, candidates) == pytest.approx([0, np.corrcoef(people, candidates[:, 1])[0, 1]])
    assert estimate_held_out_correlation(people, candidates[:, :1], np.arange(12)) == (0, 0, 0)


def test_with_complete_data_the_ceiling_is_the_root_of_cronbachs_alpha():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame(rng.normal(size=(60, 1)) + 3 * rng.normal(size=10) + 2 * rng.normal(size=(60, 10)))
    alpha = 10 / 9 * (1 - scores.var().sum() / scores.sum(axis=1).var())
    assert estimate_ceiling(scores) == pytest.approx(np.sqrt(alpha), abs=0.01)


@pytest.mark.parametrize("design", ["complete", "two lists", "scattered"])
def test_ceiling_equals_the_correlation_of_a_perfect_predictor(design):
    rng = np.random.default_rng(0)
    ceilings, reached = [], []
    for _ in range(30):
        truth = rng.normal(size=120)
        scores = pd.DataFrame(truth[:, None] + rng.normal(size=12) + 2 * rng.normal(size=(120, 12)))
        if design == "two lists":
            scores = scores.where(np.add.outer(np.arange(120), np.arange(12)) % 2 == 0)
        elif design == "scattered":
            scores = scores.where(rng.random(scores.shape).argsort(axis=1) < rng.integers(2, 7, (120, 1)))
        ceilings.append(estimate_ceiling(scores))
        reached.append(np.corrcoef(truth, scores.mean(axis=1))[0, 1])
    assert np.mean(ceilings) == pytest.approx(np.mean(reached), abs=0.04)


def test_ceiling_is_nan_without_repeated_points():
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)))
    scores.iloc[10:, 1:] = np.nan
    assert np.isnan(estimate_ceiling(scores))


if __name__ == "__main__":
    for case in CASES:
        for count in (13, 20, 120):
            estimates, truth = simulate_best_of_many(count, case, int(sys.argv[1]))
            above = np.mean([estimate.low > truth for estimate in estimates])
            print(
                f"{case}, {count} items: coverage {1 - compute_miss_rate(estimates, truth):.1%}, too high {above:.1%}"
            )
