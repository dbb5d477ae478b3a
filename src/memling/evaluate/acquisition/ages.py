"""The ages at which children and models acquire a word, from sigmoids fitted to their curves, and how the two agree.

The fits start and are bounded as in the BabyLM 2026 challenge. Four parameters are loosely determined by so few
points, so other choices would give other ages.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import optimize, stats

from memling.stats.intervals import Floats

MIN_POINT_COUNT = 3
EPSILON = 1e-6
MAX_P_VALUE = 0.1
"""The challenge scores a correlation as 0 if its p-value is above this."""


class BoundedParameter(NamedTuple):
    initial_value: float
    lower_bound: float
    upper_bound: float


class AgeCorrelation(NamedTuple):
    """Pearson's r over words, with its 95% interval by Fisher's transformation."""

    r: float
    low: float
    high: float
    p: float
    words: int

    @property
    def score(self) -> float:
        return self.r if self.p <= MAX_P_VALUE else 0.0


def estimate_child_age(months: Floats, shares: Floats) -> float:
    """Return the age in months at which half of the children say a word, or NaN."""
    months, shares = months[~np.isnan(shares)], shares[~np.isnan(shares)]
    if len(months) < MIN_POINT_COUNT:
        return np.nan
    height, slope, floor = BoundedParameter(1, 0, 2), BoundedParameter(0.1, 0, 1), BoundedParameter(0, -0.5, 0.5)
    midpoint = BoundedParameter(months.mean(), months[0], months[-1])
    return _find_threshold_crossing(months, shares, 0.5, [height, slope, midpoint, floor], max_evaluations=1_000)


def estimate_model_age(words_seen: Floats, surprisals: Floats, chance: float) -> float:
    """Return the log10 of the words seen when a word's surprisal is halfway from `chance` to its minimum, or NaN."""
    log_words, log_probs = np.log10(words_seen[~np.isnan(surprisals)] + 1), -surprisals[~np.isnan(surprisals)]
    if len(log_words) < MIN_POINT_COUNT:
        return np.nan
    worst, best = log_probs.min(), log_probs.max()
    rise = best - worst
    height, slope = BoundedParameter(rise, 0, 10 * rise + 1), BoundedParameter(1, 0, 100)
    midpoint = BoundedParameter(log_words.mean(), log_words[0] - 1, log_words[-1] + 1)
    floor = BoundedParameter(worst, worst - 2 * rise - 1, best + 1)
    return _find_threshold_crossing(
        log_words, log_probs, (best - chance) / 2, [height, slope, midpoint, floor], max_evaluations=20_000
    )


def compute_age_correlation(words: pd.DataFrame) -> AgeCorrelation:
    """Correlate the columns `model_age` and `child_age`, over the words that have both."""
    ages = words[["model_age", "child_age"]].dropna()
    if len(ages) < MIN_POINT_COUNT or ages.nunique().min() < 2:
        return AgeCorrelation(np.nan, np.nan, np.nan, np.nan, len(ages))
    test = stats.pearsonr(ages["model_age"], ages["child_age"])
    low, high = test.confidence_interval(0.95)
    return AgeCorrelation(float(test.statistic), float(low), float(high), float(test.pvalue), len(ages))


def evaluate_sigmoid(x: Floats, height: float, slope: float, midpoint: float, floor: float) -> Floats:
    return height / (1 + np.exp(-slope * (x - midpoint))) + floor


def _find_threshold_crossing(
    x: Floats, y: Floats, threshold: float, parameters: Sequence[BoundedParameter], max_evaluations: int
) -> float:
    """Return the x at which a fitted sigmoid rises through `threshold`, or NaN if that is outside the range of `x`."""
    initial_values, lower_bound, upper_bound = zip(*parameters, strict=True)
    no_covariance = optimize.OptimizeWarning
    try:
        with warnings.catch_warnings(action="ignore", category=no_covariance), np.errstate(over="ignore"):
            fitted, _ = optimize.curve_fit(
                evaluate_sigmoid, x, y, initial_values, bounds=(lower_bound, upper_bound), maxfev=max_evaluations
            )
    except RuntimeError, ValueError:
        return np.nan
    height, slope, midpoint, floor = fitted
    if min(height, slope) <= EPSILON or not floor < threshold < floor + height:
        return np.nan
    crossing = float(midpoint - np.log(height / (threshold - floor) - 1) / slope)
    return crossing if x[0] <= crossing <= x[-1] else np.nan
