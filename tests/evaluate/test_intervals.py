"""Simulations in which the truth is known: intervals must cover it, and equal models must seldom differ."""

import numpy as np
import pandas as pd
import pytest

from memling.evaluate.intervals import PairedSample, TaskSample, estimate_mean_change, estimate_mean_score
from memling.evaluate.metrics import METRICS, compute_metric
from memling.evaluate.tasks.acquisition import predict_leave_one_out
from memling.stats.paired import run_sign_test, run_wilcoxon_test

SIMULATIONS = 400
sizes = pytest.mark.parametrize("items", [13, 20, 120])


def sample_task(rng, metric):
    """The share of class 1, and each class's chance of being right."""
    return metric, rng.uniform(0.3, 0.7), rng.uniform(0.5, 0.97, 2)


def compute_true_score(metric, positive, right):
    shares = np.outer([1 - positive, positive], [1, 1]) * np.column_stack([1 - right, right])
    outcomes = {"label": np.array([0.0, 0, 1, 1]), "correct": np.array([0.0, 1, 0, 1])}
    return METRICS[metric].formula(shares.ravel(), *(outcomes[name] for name in METRICS[metric].outcomes))


def simulate_model_pair(rng, items, task, loss=0.0):
    """The items under two models that mostly find the same ones hard. The first is right less often by `loss`."""
    _, positive, right = task
    label = (rng.random(items) < positive).astype(int)
    hardness = rng.random(items)
    for_second = np.where(rng.random(items) < rng.uniform(0.2, 0.9), hardness, rng.random(items))
    credits = (hardness < right[label] - loss, for_second < right[label])
    return [pd.DataFrame(np.column_stack([label, credit]), columns=["label", "correct"]) for credit in credits]


def assert_about_95_percent(covered, max_coverage=0.99):
    """The lower bound allows three standard errors of the simulation itself."""
    assert 0.917 <= np.mean(covered) <= max_coverage


SUITES = [["accuracy"], ["f1"], ["mcc"], ["accuracy", "accuracy", "f1", "mcc"]]
suites = pytest.mark.parametrize("metrics", SUITES, ids=["accuracy", "f1", "mcc", "mixed"])


@sizes
@suites
def test_the_interval_of_a_task_or_a_suite_covers_its_true_score(items, metrics):
    rng, covered = np.random.default_rng(0), []
    for _ in range(SIMULATIONS):
        tasks = [sample_task(rng, metric) for metric in metrics]
        estimate = estimate_mean_score(
            [TaskSample(task[0], simulate_model_pair(rng, items, task)[0]) for task in tasks]
        )
        covered.append(estimate.low <= np.mean([compute_true_score(*task) for task in tasks]) <= estimate.high)
    assert_about_95_percent(covered)


@sizes
@pytest.mark.parametrize("tasks", [1, 12])
def test_accuracy_with_ties_is_covered(items, tasks):
    rng, covered = np.random.default_rng(0), []
    for _ in range(SIMULATIONS):
        tied, right = rng.uniform(0, 0.3), rng.uniform(0.5, 0.95)
        shares = [(1 - tied) * (1 - right), tied, (1 - tied) * right]
        tables = [pd.DataFrame({"correct": rng.choice([0, 0.5, 1], items, p=shares)}) for _ in range(tasks)]
        estimate = estimate_mean_score([TaskSample("accuracy", table) for table in tables])
        covered.append(estimate.low <= 100 * (tied / 2 + shares[2]) <= estimate.high)
    assert_about_95_percent(covered)


@sizes
@suites
@pytest.mark.parametrize("loss", [0, 0.2])
def test_the_paired_interval_covers_the_true_change(items, metrics, loss):
    rng, covered = np.random.default_rng(0), []
    for _ in range(SIMULATIONS):
        tasks = [sample_task(rng, metric) for metric in metrics]
        estimate = estimate_mean_change(
            [PairedSample(task[0], *simulate_model_pair(rng, items, task, loss)) for task in tasks]
        )
        changes = [compute_true_score(*task) - compute_true_score(*task[:2], task[2] - loss) for task in tasks]
        covered.append(estimate.low <= np.mean(changes) <= estimate.high)
    # With a dozen items, two equal models differ on so few that no interval can be near 95% and safe.
    assert_about_95_percent(covered, max_coverage=1 if items < 120 else 0.99)


@sizes
def test_the_error_in_months_is_covered(items):
    rng, coefficients, estimates = np.random.default_rng(0), 4, []
    for _ in range(3 * SIMULATIONS):
        design = np.column_stack([np.ones(items), rng.normal(size=(items, coefficients - 1))])
        ages = 24 + design[:, 1] + rng.normal(0, 2.5, items)
        errors = pd.DataFrame(
            {"error": np.abs(predict_leave_one_out(design, ages) - ages), "coefficients": coefficients}
        )
        estimates.append(estimate_mean_score([TaskSample("error_months", errors)]))
    expected_error = np.mean([estimate.value for estimate in estimates])
    assert_about_95_percent([estimate.low <= expected_error <= estimate.high for estimate in estimates])


@sizes
@pytest.mark.parametrize("test", [run_sign_test, run_wilcoxon_test])
def test_equal_models_seldom_differ_over_tasks(items, test):
    rng = np.random.default_rng(0)
    before, after = rng.binomial(items, rng.uniform(0.5, 0.95, 23), (2, SIMULATIONS, 23))
    assert np.mean([test(changes) < 0.05 for changes in 100 * (after - before) / items]) <= 0.065


def test_perfect_score_on_few_items_has_a_wide_interval():
    items = pd.DataFrame({"label": [0, 1] * 6, "correct": 1.0})
    for metric in ("accuracy", "f1", "mcc"):
        score, low, high = estimate_mean_score([TaskSample(metric, items)])
        assert score == compute_metric(metric, items) == high == pytest.approx(100) and low < 80
        assert estimate_mean_change([PairedSample(metric, items, items)]).high > 5
