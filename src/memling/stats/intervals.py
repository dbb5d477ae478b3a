"""95% intervals."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.special import stdtrit

Z = 1.959963984540054
"""The 97.5th percentile of the standard normal distribution."""
Floats = NDArray[np.float64]


def compute_wilson_interval(share: ArrayLike, n: ArrayLike) -> tuple[Floats, Floats]:
    """Return Wilson's interval for a proportion of `n` items. Unlike SciPy's, it takes half-counts and arrays."""
    p, count = np.asarray(share, float), np.asarray(n, float)
    centre = (p + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half_width = Z * np.sqrt(p * (1 - p) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return np.clip(centre - half_width, 0, p), np.clip(centre + half_width, p, 1)


def compute_student_interval(estimate: float, variance: float, degrees_of_freedom: float) -> tuple[float, float]:
    half_width = stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance)
    return float(estimate - half_width), float(estimate + half_width)


def compute_mean_interval(values: Floats) -> tuple[float, float]:
    """Return Student's interval for the mean of independent values."""
    if len(values) < 2:
        return np.nan, np.nan
    return compute_student_interval(values.mean(), values.var(ddof=1) / len(values), len(values) - 1)


def compute_crossed_interval(cells: Floats) -> tuple[float, float]:
    """Return the interval of the two-way random-effects model, or NaNs with a single run or item.

    The mean's variance is (runs + items - residual) / cells, in mean squares. Each mean square is weighted by its own
    Student's t, because pooled degrees of freedom give too narrow an interval with few runs. The interval is never
    narrower than the runs' means alone would give, or the items' means alone.
    """
    runs, items = cells.shape
    if min(runs, items) < 2:
        return np.nan, np.nan
    mean = cells.mean()
    run_effects = cells.mean(axis=1, keepdims=True) - mean
    item_effects = cells.mean(axis=0, keepdims=True) - mean
    residuals = cells - mean - run_effects - item_effects
    sums_of_squares = np.array([items * (run_effects**2).sum(), runs * (item_effects**2).sum(), (residuals**2).sum()])
    degrees = np.array([runs - 1, items - 1, (runs - 1) * (items - 1)])
    by_run, by_item, residual = stdtrit(degrees, 0.975) ** 2 * sums_of_squares / degrees
    half_width = np.sqrt(max(by_run + by_item - residual, by_run, by_item) / cells.size)
    return float(mean - half_width), float(mean + half_width)


def compute_error_rate_interval(errors: Floats) -> tuple[float, float]:
    """Return the interval for the mean of a table of runs by items, whose cells are 0 or 1."""
    # If all cells are equal, the correlation between runs cannot be estimated, so each item counts once.
    return _convert_to_wilson(errors.mean(), compute_crossed_interval(errors), errors.shape[1], errors.size)


def compute_proportion_interval(shares: Floats) -> tuple[float, float]:
    """Return the interval for the mean of independent values from 0 to 1."""
    return _convert_to_wilson(shares.mean(), compute_mean_interval(shares), len(shares), np.inf)


def compute_crossed_proportion_interval(shares: Floats) -> tuple[float, float]:
    """Return the interval for the mean of a table of runs by items, whose cells are from 0 to 1."""
    return _convert_to_wilson(shares.mean(), compute_crossed_interval(shares), shares.shape[1], np.inf)


def _convert_to_wilson(
    share: float, interval: tuple[float, float], fallback_count: int, max_count: float
) -> tuple[float, float]:
    """Return Wilson's interval for the effective sample size of `interval`, which is capped at `max_count`.

    If `interval` has zero width, the sample size is `fallback_count`.
    """
    low, high = interval
    if np.isnan(low):
        return np.nan, np.nan
    standard_error = (high - low) / (2 * Z)
    trial_count = min(max_count, share * (1 - share) / standard_error**2) if standard_error > 1e-12 else fallback_count
    lowest, highest = compute_wilson_interval(share, trial_count)
    return float(lowest), float(highest)
