"""Psychometrics of a test: its reliability, its separation of two groups, and its agreement with a rater."""

import numpy as np
import pandas as pd
lazy from scipy.optimize import brentq
lazy from scipy.special import stdtrit

from memling.stats.crossed import EPSILON, TrialIndices, estimate_trial_mean
from memling.stats.estimate import Estimate, compute_jackknife_variance
from memling.stats.intervals import Floats, Z

MIN_PARTICIPANT_COUNT = 4


def estimate_cronbach_alpha(scores: Floats, units: TrialIndices) -> Estimate:
    """Estimate Cronbach's alpha, from at most one score for each participant and item.

    It is one minus the share of error in the variance of the participants' means, which needs no complete table. The
    interval is over participants, for the logarithm of that share.
    """
    centred = pd.Series(scores) - pd.Series(scores).groupby(units.item).transform("mean")
    by_participant = centred.groupby(units.participant).agg(["mean", "var", "size"]).dropna()
    count, means = len(by_participant), by_participant["mean"].to_numpy()
    if count < MIN_PARTICIPANT_COUNT or means.var() < EPSILON:
        return Estimate()
    errors = (by_participant["var"] / by_participant["size"]).to_numpy()
    squares = (means - means.mean()) ** 2
    share = errors.sum() / squares.sum()

    leave_one_out_errors = np.maximum(errors.sum() - errors, EPSILON)
    leave_one_out_squares = np.maximum(squares.sum() - squares * count / (count - 1), EPSILON)
    normal_variance = 2 / (count - 1) * (1 + 1 / (by_participant["size"].mean() - 1))
    margin = _compute_jackknife_margin(np.log(leave_one_out_errors / leave_one_out_squares), normal_variance)
    # A small sample of skewed scores tends to miss their tail, so allow for a larger variance of the means.
    correction = count / (count - Z)
    centre, factor = share / correction, np.exp(margin * correction)
    return Estimate(1 - share, 1 - centre * factor, 1 - centre / factor)


def estimate_auc(lower: Floats, higher: Floats) -> Estimate:
    """Estimate the probability that a score from `higher` exceeds one from `lower`. A tie counts as half.

    The interval is Newcombe's (2006) score interval, which is also valid for separated groups. It is widened
    where DeLong's variance is larger than the one that it assumes, as when the smaller group is the more varied.
    """
    m, n = len(lower), len(higher)
    ranks = _compute_ranks(np.concatenate([lower, higher]))
    share_above = 1 - (ranks[:m] - _compute_ranks(lower)) / n
    share_below = (ranks[m:] - _compute_ranks(higher)) / m
    area = float(share_below.mean())
    if min(m, n) < 2:
        return Estimate(area)

    def compute_null_variance(true_area: float) -> float:
        pairs = ((m + n) / 2 - 1) * ((1 - true_area) / (2 - true_area) + true_area / (1 + true_area))
        return true_area * (1 - true_area) * (1 + pairs) / (m * n)

    delong = share_above.var(ddof=1) / m + share_below.var(ddof=1) / n
    widening = max(1, delong / max(compute_null_variance(area), EPSILON))

    def compute_score_excess(true_area: float) -> float:
        return (area - true_area) ** 2 - Z**2 * widening * compute_null_variance(true_area)

    low = brentq(compute_score_excess, 0, min(area, 1 - 1e-9)) if area > 0 else 0.0
    high = brentq(compute_score_excess, max(area, 1e-9), 1) if area < 1 else 1.0
    return Estimate(area, low, high)


def estimate_cohen_kappa(first: Floats, second: Floats, units: TrialIndices) -> Estimate:
    """Estimate kappa for two binary codings of the same trials, with an interval over participants and items."""
    a, b = first.mean(), second.mean()
    by_chance = a * (1 - b) + b * (1 - a)
    if first.var() == 0 or second.var() == 0:
        return Estimate()
    differ = (first != second).astype(float)
    ratio = differ.mean() / by_chance
    influence = (ratio * (first * (1 - 2 * b) + second * (1 - 2 * a)) - differ) / by_chance
    return _add_fisher_interval(1 - ratio, estimate_trial_mean(influence, units).margin)


def estimate_trial_spearman(first: Floats, second: Floats, units: TrialIndices) -> Estimate:
    """Estimate Spearman's rho for two scores of the same trials, with an interval over participants and items."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return Estimate()
    x, y = (_compute_ranks(scores) / len(scores) for scores in (first, second))
    zx, zy = (x - x.mean()) / x.std(), (y - y.mean()) / y.std()
    rho = float((zx * zy).mean())
    # A trial acts on the correlation as it would on Pearson's, and also by raising the ranks of the trials above it.
    influence = zx * zy - rho * (zx**2 + zy**2) / 2
    influence += _sum_above(x, zy - rho * zx) / x.std() / len(x) + _sum_above(y, zx - rho * zy) / y.std() / len(y)
    return _add_fisher_interval(rho, estimate_trial_mean(influence, units).margin)


def estimate_pearson(first: Floats, second: Floats) -> Estimate:
    """Estimate Pearson's r for independent pairs, with a jackknife interval for Fisher's z."""
    count = len(first)
    if count < MIN_PARTICIPANT_COUNT or np.ptp(first) == 0 or np.ptp(second) == 0:
        return Estimate()
    x, y = first - first.mean(), second - second.mean()
    r = float(x @ y / np.sqrt((x @ x) * (y @ y)))
    xx, yy, xy = (products.sum() - products * count / (count - 1) for products in (x * x, y * y, x * y))
    leave_one_out = np.clip(xy / np.sqrt(np.maximum(xx * yy, EPSILON**2)), -1 + EPSILON, 1 - EPSILON)
    return _add_fisher_interval(r, (1 - r**2) * _compute_jackknife_margin(np.arctanh(leave_one_out), 1 / (count - 3)))


def _compute_jackknife_margin(leave_one_out: Floats, normal_variance: float) -> float:
    """Return the half-width of a 95% interval, from a statistic's `leave_one_out` values.

    It is the jackknife's or that of normal theory, whichever is wider: the first is unstable in small samples, and
    the second is too narrow for skewed scores. The jackknife has fewer degrees of freedom if a few cases dominate it.
    """
    count = len(leave_one_out)
    squares = (leave_one_out - leave_one_out.mean()) ** 2
    df = np.clip(2 * count * squares.mean() ** 2 / max(squares.var(), EPSILON**4), 1, count - 1)
    jackknife = stdtrit(df, 0.975) * np.sqrt(compute_jackknife_variance(leave_one_out))
    return float(max(jackknife, stdtrit(count - 1, 0.975) * np.sqrt(normal_variance)))


def _compute_ranks(values: Floats) -> Floats:
    """Return ranks from 1, with the mean rank for ties. Importing `scipy.stats` for this would take 0.35 s."""
    return np.asarray(pd.Series(values).rank(), float)


def _sum_above(keys: Floats, values: Floats) -> Floats:
    """Return, for each key, the sum of `values` over greater keys, plus half the sum over equal keys."""
    _, level = np.unique(keys, return_inverse=True)
    sums = np.bincount(level, values)
    return (sums.sum() - sums.cumsum() + sums / 2)[level]


def _add_fisher_interval(value: float, margin: float) -> Estimate:
    """Apply `margin` on the scale of Fisher's z, so that the interval stays between -1 and 1."""
    if 1 - value**2 < EPSILON:
        return Estimate(value)
    z, z_margin = np.arctanh(value), margin / (1 - value**2)
    return Estimate(value, float(np.tanh(z - z_margin)), float(np.tanh(z + z_margin)))
