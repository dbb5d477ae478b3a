"""The metrics of tasks.

Each is computed from a table with a row for each item. The metrics in points need its column `correct` (from 0 to 1),
and F1 and MCC also its `label` (0 or 1). The error in months needs `error`, and a gain in reading times the
columns of its regression.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from memling.evaluate.reading_times.regression import REGRESSIONS
from memling.stats.intervals import Floats

POINTS, MONTHS = "points", "months"


@dataclass(frozen=True)
class Metric:
    outcomes: tuple[str, ...]
    """The columns that it reads."""
    formula: Callable[..., float]
    """Takes a weight for each item, and then those columns."""
    unit: str = POINTS
    minimum: float = 0


def compute_accuracy(weights: Floats, correct: Floats) -> float:
    return 100 * compute_weighted_mean(weights, correct)


def compute_weighted_mean(weights: Floats, values: Floats) -> float:
    return float(weights @ values / weights.sum())


def compute_f1(weights: Floats, label: Floats, correct: Floats) -> float:
    """Return the F1 of class 1."""
    hits, misses, false_alarms, _ = _count_confusions(weights, label, correct)
    return 200 * hits / (2 * hits + misses + false_alarms) if hits else 0.0


def compute_mcc(weights: Floats, label: Floats, correct: Floats) -> float:
    """Return Matthews' correlation, which is 0 if the labels or the predictions are constant."""
    hits, misses, false_alarms, rejections = _count_confusions(weights, label, correct)
    margins = (hits + false_alarms) * (hits + misses) * (rejections + false_alarms) * (rejections + misses)
    return 100 * (hits * rejections - false_alarms * misses) / margins**0.5 if margins else 0.0


def _count_confusions(weights: Floats, label: Floats, correct: Floats) -> tuple[float, float, float, float]:
    """Return the weighted counts of true positives, false negatives, false positives and true negatives."""
    positive, negative = weights * label, weights * (1 - label)
    wrong = 1 - correct
    return float(positive @ correct), float(positive @ wrong), float(negative @ wrong), float(negative @ correct)


METRICS = {
    "accuracy": Metric(("correct",), compute_accuracy),
    "f1": Metric(("label", "correct"), compute_f1),
    "mcc": Metric(("label", "correct"), compute_mcc, minimum=-100),
    "error_months": Metric(("error",), compute_weighted_mean, MONTHS),
    **{name: Metric(regression.columns, regression.score) for name, regression in REGRESSIONS.items()},
}


def compute_metric(metric: str, items: pd.DataFrame) -> float:
    """Return the score of `items`, or NaN if there are none."""
    if items.empty:
        return np.nan
    columns = [items[name].to_numpy(float) for name in METRICS[metric].outcomes]
    return METRICS[metric].formula(np.ones(len(items)), *columns)
