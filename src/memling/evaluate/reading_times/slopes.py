"""The direction of surprisal's effect on reading times. The challenge's score is a square, and so has no sign."""

from collections.abc import Iterable

import pandas as pd

from memling.evaluate.reading_times.regression import REGRESSIONS
from memling.evaluate.results import TaskResult

SLOPE_COLUMNS = ["suite", "task", "measure", "slope", "low", "high"]


def compute_reading_slopes(results: Iterable[TaskResult]) -> pd.DataFrame:
    """Return a row for each measure of each reading task, with its slope in milliseconds per nat and a 95% interval."""
    rows = [
        (result.suite, result.name, measure, *estimate)
        for result in results
        if result.metric in REGRESSIONS
        for measure, estimate in REGRESSIONS[result.metric].estimate_slopes(result.sample.items).items()
    ]
    return pd.DataFrame(rows, columns=SLOPE_COLUMNS)


def has_negative_slope(results: Iterable[TaskResult]) -> bool:
    """Whether part of the reading score comes from surprising words being read faster."""
    return bool((compute_reading_slopes(results)["slope"] < 0).any())
