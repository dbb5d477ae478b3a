"""The tables of effects, and their intervals under the null."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from memling.recall.analysis.effect import build_effect_table, build_error_curve_table, build_hearing_table
from memling.stats.intervals import compute_crossed_interval, compute_error_rate_interval

ITEMS = [13, 20, 120]
GRIDS = {"2 runs": (1, 2), "quick": (2, 2), "paper": (4, 10)}
"""The numbers of capacities and of runs of each."""


def test_effect_pools_only_the_tests_in_the_window():
    # For each epoch, the errors of items a and b, high and then low. Only epoch 2 has 20% to 60% error.
    errors = {1: [1, 1, 0, 1], 2: [0, 1, 0, 0], 3: [0, 0, 0, 0]}
    cells = [("a", "high", "verified"), ("a", "low", "verified"), ("b", "high", "no"), ("b", "low", "no")]
    trials = pd.DataFrame(
        [
            (30, run, epoch, *cell, error)
            for run in "xy"
            for epoch in errors
            for cell, error in zip(cells, errors[epoch], strict=True)
        ],
        columns=["hidden", "run", "epoch", "item", "condition", "status", "error"],
    )
    effect = build_effect_table(trials).set_index("subset")
    assert effect.loc["all", ["error_reference", "error_condition", "difference"]].tolist() == [0, 50, 50]
    assert effect.loc["all", "low"] < 0 < effect.loc["all", "high"]
    assert effect.loc["verified", "difference"] == 100 and np.isnan(effect.loc["verified", "low"])
    assert build_effect_table(trials[trials["epoch"] != 2]).empty
    assert build_effect_table(trials.assign(condition="other")).empty
    three = pd.concat([trials, trials[trials["condition"] == "low"].query("item == 'a'").assign(condition="mid")])
    contrasts = build_effect_table(three).query("subset == 'all'")
    assert contrasts[["condition", "reference", "items", "difference"]].to_numpy().tolist() == [
        ["low", "high", 2, 50],
        ["mid", "high", 1, 100],
    ]


def simulate_errors(rng, items, capacities, runs, effect=0.0):
    """Binary errors, as hearings by capacities by runs by tests by items by conditions.

    Models improve with tests and capacity. Items, runs and capacities differ, also in how they take each condition and
    each hearing, but on average neither of those matters.
    """
    shape = (2, capacities, runs, 4, items, 2)
    hearing, capacity, run, test, item, condition = range(6)

    def sample_noise(sd, *axes):
        return rng.normal(0, sd, [size if axis in axes else 1 for axis, size in enumerate(shape)])

    logits = np.linspace(1, -2, 4)[:, None, None] + np.linspace(0, -0.6, capacities)[:, None, None, None, None]
    logits = (
        logits
        + sample_noise(1, item)
        + sample_noise(0.5, item, condition)
        + sample_noise(0.3, capacity, item, condition)
    )
    logits = logits + sample_noise(0.3, hearing, item, condition) + sample_noise(0.3, capacity, run, test)
    logits = logits + sample_noise(0.3, hearing, capacity, run, condition) + np.array([0, effect])
    return (rng.random(shape) < expit(logits)).astype(float)


def to_trials(errors):
    capacity, run, test, item, condition = np.indices(errors.shape).reshape(5, -1)
    columns = {"hidden": capacity, "run": 100 * capacity + run, "epoch": test, "item": item, "error": errors.ravel()}
    return pd.DataFrame(columns | {"condition": np.array(["high", "low"])[condition]})


def average_in_window(errors):
    """Each run's mean error over its capacity's tests in the window, as (..., runs, items, conditions).

    Any axes before the capacity are pooled to find the window. A capacity that misses it gives NaN.
    """
    overall = errors.mean((-4, -2, -1)).reshape(-1, errors.shape[-5], errors.shape[-3]).mean(0)
    inside = np.where((overall >= 0.2) & (overall <= 0.6), 1.0, 0.0)
    weights = inside / np.where(inside.any(1), inside.sum(1), np.nan)[:, None]
    cells = np.einsum("...crtik,ct->...crik", errors, weights)
    return 100 * cells.reshape(*cells.shape[:-4], -1, *cells.shape[-2:])


def compute_intervals(errors):
    """The three intervals of the tables, without pandas, which is too slow for thousands of simulations."""
    effects = [np.diff(average_in_window(hearing))[..., 0] for hearing in errors]
    with_words, with_chunks = average_in_window(errors).mean(-1)
    differences = (effects[0], with_chunks - with_words, effects[1] - effects[0])
    return np.array([compute_crossed_interval(cells[~np.isnan(cells).any(1)]) for cells in differences])


@pytest.mark.parametrize("grid", GRIDS)
def test_simulated_intervals_are_those_of_the_tables(grid):
    errors = simulate_errors(np.random.default_rng(0), 13, *GRIDS[grid])
    words, chunks = map(to_trials, errors)
    tables = pd.concat([build_effect_table(words), build_hearing_table(words, chunks)])
    assert tables[["low", "high"]].to_numpy() == pytest.approx(compute_intervals(errors))
    curve = build_error_curve_table(words).query("hidden == 0 and epoch == 1 and condition == 'low'")
    assert curve[["low", "high"]].to_numpy()[0] / 100 == pytest.approx(
        compute_error_rate_interval(errors[0, 0, :, 1, :, 1])
    )


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("items", ITEMS)
def test_false_positive_rate_is_nominal_under_the_null(items, grid):
    rng = np.random.default_rng(items)
    low, high = np.array([compute_intervals(simulate_errors(rng, items, *GRIDS[grid])) for _ in range(500)]).T
    false_positives = ((low > 0) | (high < 0)).mean(1)
    # That is 5%, and two standard errors of the simulation.
    assert (false_positives <= 0.07).all(), false_positives
    assert np.isnan(low).mean() < 0.1


def test_true_effect_is_detected():
    rng = np.random.default_rng(0)
    lows = [compute_intervals(simulate_errors(rng, 20, *GRIDS["paper"], effect=1.0))[0, 0] for _ in range(50)]
    assert np.mean(np.array(lows) > 0) > 0.9


@pytest.mark.parametrize(("item_sd", "run_sd"), [(2.0, 0.3), (0.5, 0.7)])
@pytest.mark.parametrize("runs", [2, 10])
@pytest.mark.parametrize("items", ITEMS)
def test_error_interval_covers_true_rate(items, runs, item_sd, run_sd):
    rng = np.random.default_rng(items)
    for logit in (-0.5, -3):
        truth = expit(rng.normal(logit, np.hypot(item_sd, run_sd), 200_000)).mean()
        logits = rng.normal(logit, item_sd, (600, 1, items)) + rng.normal(0, run_sd, (600, runs, 1))
        errors = (rng.random(logits.shape) < expit(logits)).astype(float)
        low, high = np.array([compute_error_rate_interval(table) for table in errors]).T
        assert ((low <= truth) & (truth <= high)).mean() >= 0.92


def test_error_interval_has_positive_width_at_zero_errors():
    assert compute_error_rate_interval(np.zeros((10, 13))) == pytest.approx((0, 0.228), abs=1e-3)
    assert np.isnan(compute_error_rate_interval(np.ones((1, 13)))).all()
