"""95% intervals for a task's score, for the mean of several, and for the change between two models.

They cover the sampling of items. Most are adjusted Wald intervals: four pseudo-items are spread evenly over the
possible outcomes, and the delta method then gives the variance. This follows the intervals of Agresti and Coull for a
proportion, and of Price and Bonett for a mean, whose tasks share the pseudo-items. Unlike a percentile bootstrap,
it holds with a dozen items. One task's accuracy has Wilson's interval, and an error in months has Student's. A gain
in reading times has a jackknife over sentences, since the words of a sentence are not independent.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from memling.evaluate.metrics import METRICS, MONTHS, compute_metric
from memling.evaluate.reading_times.regression import REGRESSIONS
from memling.stats.estimate import Estimate, compute_jackknife_variance
from memling.stats.intervals import Floats, Z, compute_student_interval, compute_wilson_interval

INTERVAL_METHOD = "adjusted_wald"
"""The manifest's name for these intervals."""
PSEUDO_COUNT = 4
DIFFERENCE_STEP = 1e-6


class TaskSample(NamedTuple):
    """One task's scored items."""

    metric: str
    items: pd.DataFrame


class PairedSample(NamedTuple):
    """The same items of one task, under two models."""

    metric: str
    before: pd.DataFrame
    after: pd.DataFrame


def estimate_mean_score(samples: Sequence[TaskSample], weights: Sequence[float] | None = None) -> Estimate:
    """Estimate the mean score of tasks whose metrics have one unit. Tasks without items are excluded.

    Tasks have equal weight, unless `weights` are given. Those are for accuracies, each with at least one item.
    """
    samples = [sample for sample in samples if len(sample.items)]
    if not samples:
        return Estimate()
    metrics = [METRICS[sample.metric] for sample in samples]
    score = float(np.average([compute_metric(*sample) for sample in samples], weights=weights))
    if [sample.metric for sample in samples] == ["accuracy"]:
        low, high = compute_wilson_interval(score / 100, len(samples[0].items))
        return Estimate(score, 100 * float(low), 100 * float(high))
    if metrics[0].unit == MONTHS:
        return _estimate_mean_error(score, [sample.items for sample in samples])
    gains = [sample for sample in samples if sample.metric in REGRESSIONS]
    if len(gains) == len(samples):
        return _estimate_mean_gain(score, gains)
    moments = [
        _compute_adjusted_moments(
            metric.formula, _stack_outcomes(sample.items, metric.outcomes), PSEUDO_COUNT / len(samples)
        )
        for metric, sample in zip(metrics, samples, strict=True)
        if sample.metric not in REGRESSIONS
    ]
    moments += _compute_jackknife_moments(
        [(compute_metric(*sample), _compute_leave_one_out_gains(*sample)) for sample in gains]
    )
    return _build_wald_estimate(score, moments, float(np.mean([metric.minimum for metric in metrics])), 100, weights)


def estimate_mean_change(samples: Sequence[PairedSample], weights: Sequence[float] | None = None) -> Estimate:
    """Estimate the mean change in the tasks' scores, in points. `weights` are as for `estimate_mean_score`."""
    changes = [compute_metric(metric, after) - compute_metric(metric, before) for metric, before, after in samples]
    change = float(np.average(changes, weights=weights))
    count_samples = [sample for sample in samples if sample.metric not in REGRESSIONS]
    moments = [_compute_change_moments(sample, PSEUDO_COUNT / len(samples)) for sample in count_samples]
    moments += _compute_jackknife_moments(
        [_compute_gain_change(*sample) for sample in samples if sample.metric in REGRESSIONS]
    )
    max_change = float(np.mean([100 - METRICS[sample.metric].minimum for sample in samples]))
    return _build_wald_estimate(change, moments, -max_change, max_change, weights)


def _compute_change_moments(sample: PairedSample, pseudo_count: float) -> tuple[float, float]:
    metric = METRICS[sample.metric]

    def compute_change(weights: Floats, *outcomes: Floats) -> float:
        *labels, correct_before, correct_after = outcomes
        return metric.formula(weights, *labels, correct_after) - metric.formula(weights, *labels, correct_before)

    outcomes = np.hstack([_stack_outcomes(sample.before, metric.outcomes), _stack_outcomes(sample.after, ["correct"])])
    return _compute_adjusted_moments(compute_change, outcomes, pseudo_count)


def _stack_outcomes(items: pd.DataFrame, columns: Sequence[str]) -> Floats:
    return np.column_stack([items[name].to_numpy(float) for name in columns])


def _compute_adjusted_moments(
    formula: Callable[..., float], outcomes: Floats, pseudo_count: float
) -> tuple[float, float]:
    """Return the value and variance of `formula`, after spreading `pseudo_count` items over the possible outcomes."""
    counts = Counter(map(tuple, outcomes.tolist()))
    possible = list(product([0.0, 1.0], repeat=outcomes.shape[1]))
    columns = np.array([*counts, *possible]).T
    weights = np.array([*counts.values(), *[pseudo_count / len(possible)] * len(possible)])
    value = formula(weights, *columns)
    # The derivative of the value with respect to each outcome's count.
    slopes = (
        np.array([formula(weights + step, *columns) - value for step in DIFFERENCE_STEP * np.eye(len(weights))])
        / DIFFERENCE_STEP
    )
    total = weights.sum()
    return value, float(weights @ slopes**2) * total / (total - 1)


def _build_wald_estimate(
    value: float,
    moments: Sequence[tuple[float, float]],
    minimum: float,
    maximum: float,
    weights: Sequence[float] | None,
) -> Estimate:
    centres, variances = np.array(moments).T
    shares = np.ones(len(moments)) if weights is None else np.array(weights)
    shares = shares / shares.sum()
    centre, half_width = shares @ centres, Z * np.sqrt(shares**2 @ variances)
    return Estimate(value, np.clip(centre - half_width, minimum, value), np.clip(centre + half_width, value, maximum))


def _estimate_mean_error(score: float, tables: Sequence[pd.DataFrame]) -> Estimate:
    """Use Student's interval on the log scale, since absolute errors are skewed.

    Leave-one-out errors come from nearly the same fit, so each of its `coefficients` costs a degree of freedom.
    """
    sizes = np.array([len(items) - np.max(items.get("coefficients", 0)) for items in tables])
    if sizes.min() < 2:
        return Estimate(score)
    if score == 0:
        return Estimate(0.0, 0.0, 0.0)
    variances = np.array([items["error"].var() for items in tables]) / sizes
    standard_error = np.sqrt(variances.sum()) / len(tables)
    factor = np.exp(stdtrit((sizes - 1).sum(), 0.975) * standard_error / score)
    return Estimate(score, score / factor, score * factor)


def _estimate_mean_gain(score: float, samples: Sequence[TaskSample]) -> Estimate:
    """Use an interval for the root of the score, which is the root mean square of some partial correlations.

    That root errs by no more than the root mean square of their errors. The interval is therefore a little wide for a
    mean of several measures, but it holds near 0, where the score itself is skewed and biased upwards.
    """
    leave_one_out = [REGRESSIONS[metric].compute_leave_one_out_correlations(items) for metric, items in samples]
    variance = float(np.mean([table.apply(compute_jackknife_variance).mean() for table in leave_one_out]))
    low, high = compute_student_interval(np.sqrt(score / 100), variance, min(map(len, leave_one_out)) - 1)
    return Estimate(score, 100 * float(np.maximum(low, 0)) ** 2, 100 * float(np.minimum(high, 1)) ** 2)


def _compute_leave_one_out_gains(metric: str, items: pd.DataFrame) -> pd.Series[float]:
    return 100 * (REGRESSIONS[metric].compute_leave_one_out_correlations(items) ** 2).mean(axis=1)


def _compute_gain_change(metric: str, before: pd.DataFrame, after: pd.DataFrame) -> tuple[float, pd.Series[float]]:
    leave_one_out = _compute_leave_one_out_gains(metric, after) - _compute_leave_one_out_gains(metric, before)
    return compute_metric(metric, after) - compute_metric(metric, before), leave_one_out


def _compute_jackknife_moments(tasks: Sequence[tuple[float, pd.Series[float]]]) -> list[tuple[float, float]]:
    """Return each task's value and its share of the variance, from its value and its leave-one-sentence-out values.

    The tasks have the same sentences, so the variance is that of their sum.
    """
    if not tasks:
        return []
    shifts = pd.concat([leave_one_out - value for value, leave_one_out in tasks], axis=1).sum(axis=1)
    return [(value, compute_jackknife_variance(shifts) / len(tasks)) for value, _ in tasks]
