"""Means, contrasts and slopes when participants and items are both random samples.

This is Clark's (1973) quasi-F, in a form that needs no balanced design. An estimate's variance is its variance over
participants (as in F1), plus its variance over items (as in F2), less the trial-to-trial noise that both of those
contain. Each of the three is a cluster-robust variance (Cameron, Gelbach and Miller, 2011), so it allows for any random
slopes and for unequal variances.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy from scipy import sparse
lazy from scipy.special import expit, fdtrc, logit, stdtrit

from memling.stats.intervals import Floats, compute_wilson_interval

Codes = NDArray[np.intp]
# A `type` alias is evaluated lazily. Without it, `dataclass` would import scipy.sparse.
type SparseMatrix = sparse.csr_array
EPSILON = 1e-12
MIN_VARIANCE = 1e-16
"""A variance below this is rounding error."""
MIN_DF = 1.0
"""An estimated variance has at least this many degrees of freedom, though the approximation can give fewer."""


def _encode_labels(labels: ArrayLike) -> Codes:
    """Number the distinct labels from 0."""
    return pd.factorize(np.asarray(labels))[0]


def _encode_pairs(first: Codes, second: Codes) -> Codes:
    """Number the distinct pairs of two codes."""
    return _encode_labels(first * (second.max() + 1) + second)


def _sum_by_group(group: Codes, values: Floats) -> Floats:
    """Return, for each trial, the sum of `values` over its group."""
    return np.bincount(group, values)[group].astype(float)


def _count_units_by_group(group: Codes, unit: Codes) -> Floats:
    """Return, for each trial, the number of distinct units in its group."""
    pair = _encode_pairs(group, unit)
    return _sum_by_group(group, 1 / np.bincount(pair)[pair]).round()


@dataclass(frozen=True)
class TrialIndices:
    """The participant and the item of each trial, numbered from 0."""

    participant: Codes
    item: Codes

    @classmethod
    def from_labels(cls, participants: ArrayLike, items: ArrayLike) -> TrialIndices:
        return cls(_encode_labels(participants), _encode_labels(items))

    def select_rows(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> TrialIndices:
        return TrialIndices.from_labels(self.participant[rows], self.item[rows])


@dataclass(frozen=True)
class LinearEstimate:
    """A weighted sum of scores, with its variance and the degrees of freedom of that variance."""

    value: float
    variance: float
    df: float

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval. It is NaN where the variance is unknown."""
        return float(stdtrit(self.df, 0.975) * np.sqrt(self.variance))

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - self.margin, self.value + self.margin

    @property
    def p(self) -> float:
        """The p-value of the two-sided test against zero."""
        return float(fdtrc(1, self.df, self.value**2 / self.variance))


@dataclass(frozen=True)
class FTest:
    f: float
    df1: float
    df2: float

    @property
    def p(self) -> float:
        return float(fdtrc(self.df1, self.df2, self.f))


@dataclass(frozen=True)
class LinearFit:
    """An estimate for each cell that is linear in the scores. Every field but `values` has a row for each trial."""

    values: Floats
    cell: Codes
    weights: SparseMatrix
    """The weight of each trial's score in each cell's estimate."""
    residuals: Floats
    leverages: Floats
    item_leverages: Floats
    """The leverages for the analysis over items, to which covariates of participants add nothing."""

    @classmethod
    def from_cell_weights(
        cls, values: Floats, cell: Codes, weights: Floats, residuals: Floats, leverages: Floats
    ) -> LinearFit:
        """Build a fit in which each trial contributes to the estimate of its own cell only."""
        return cls(values, cell, _build_indicator_matrix(cell, weights), residuals, leverages, leverages)


def _build_indicator_matrix(codes: Codes, values: Floats) -> SparseMatrix:
    """Return the matrix whose row `i` has `values[i]` in column `codes[i]`."""
    return sparse.csr_array((values, codes, np.arange(len(codes) + 1)), shape=(len(codes), codes.max() + 1))


def _sum_rows(matrix: SparseMatrix, codes: Codes, multipliers: Floats) -> SparseMatrix:
    """Sum the rows of `matrix` that share a code, each times its multiplier."""
    return sparse.csr_array(_build_indicator_matrix(codes, multipliers).T @ matrix)


class _VarianceComponent:
    """The contribution of one kind of unit, such as participants, to the covariance of the cells' estimates."""

    def __init__(self, unit: Codes, fit: LinearFit, residuals: Floats, leverages: Floats) -> None:
        # A cluster is the trials of one unit in one cell.
        cluster = _encode_pairs(unit, fit.cell)
        first_trials = np.unique(cluster, return_index=True)[1]
        self._cluster_unit, cluster_cell = unit[first_trials], fit.cell[first_trials]

        # A cluster's leverage shrinks its residuals. With a leverage of 1, they hold no information on the variance.
        residual_share = 1 - np.bincount(cluster, leverages)
        self._is_saturated = residual_share < 1e-9
        self._inflation = np.where(self._is_saturated, 0, 1 / np.maximum(residual_share, 1e-9))
        cluster_influence = _sum_rows(fit.weights, cluster, residuals * np.sqrt(self._inflation[cluster]))
        influence = _sum_rows(cluster_influence, self._cluster_unit, np.ones(len(residual_share)))
        self.covariance: Floats = (influence.T @ influence).toarray()

        # Each cluster's expected share of the variance gives the degrees of freedom. An item's weights in a slope sum
        # to zero, so the magnitudes are summed, and the sign of the sum is restored.
        ones = np.ones(len(cluster))
        self._weights = _sum_rows(abs(fit.weights), cluster, ones)
        self._weights = self._weights - 2 * self._weights.multiply(_sum_rows(fit.weights, cluster, ones) < 0)
        squared_influence = np.bincount(cluster_cell, cluster_influence.power(2).sum(axis=1))
        squared_weights = np.bincount(cluster_cell, self._weights.power(2).sum(axis=1))
        self._residual_variance = (squared_influence / np.maximum(squared_weights, EPSILON**2))[cluster_cell]

    def compute_variance(self, hypothesis: Floats) -> tuple[float, float]:
        """Return the variance, or NaN if a saturated cluster contributes to it, and its degrees of freedom.

        Those are Satterthwaite's: one less than the units in a paired design, and Welch's for groups.
        """
        squared_weights = self._weights.multiply(self._weights @ sparse.csr_array(hypothesis)).sum(axis=1)
        if (squared_weights[self._is_saturated] > EPSILON).any():
            return np.nan, np.nan
        cluster_shares = np.maximum(squared_weights, 0) * self._residual_variance
        shares = np.bincount(self._cluster_unit, cluster_shares)
        inflated = np.bincount(self._cluster_unit, cluster_shares * self._inflation)
        df = max(shares.sum() ** 2 / (shares @ inflated), MIN_DF) if shares @ inflated > 0 else np.inf
        return float((hypothesis * self.covariance).sum()), float(df)


class CellEstimates:
    """An estimate for each cell of a design, which is a weighted sum of the scores, and their covariance.

    With only one participant the variance is over items alone, and with only one item over participants alone.
    """

    def __init__(self, fit: LinearFit, units: TrialIndices) -> None:
        self.values = fit.values
        participant, item, cell, residuals = units.participant, units.item, fit.cell, fit.residuals
        self._noise = np.zeros((len(fit.values), len(fit.values)))
        if participant.max() == 0 or item.max() == 0:
            self._components = [_VarianceComponent(np.maximum(participant, item), fit, residuals, fit.leverages)]
            return

        # In a Latin square, lists would differ by the items that they have in each condition. So the analysis over
        # participants takes out each item's difficulty, and the analysis over items each participant's ability.
        ability, difficulty = _compute_main_effects(residuals, units, np.zeros_like(cell))
        self._components = [
            _VarianceComponent(participant, fit, residuals - difficulty, fit.leverages),
            _VarianceComponent(item, fit, residuals - ability, fit.item_leverages),
        ]
        noise = residuals - ability - difficulty
        participant_slopes, item_slopes = _compute_main_effects(noise, units, cell)
        noise = noise - participant_slopes - item_slopes
        residual_share = (1 - 1 / _count_units_by_group(cell, participant)) * (
            1 - 1 / _count_units_by_group(cell, item)
        )
        influence = _sum_rows(
            fit.weights, _encode_pairs(participant, item), noise / np.sqrt(np.maximum(residual_share, EPSILON))
        )
        self._noise = (influence.T @ influence).toarray()

    def estimate_contrast(self, coefficients: Floats) -> LinearEstimate:
        """Estimate the sum of the cells' estimates, weighted by `coefficients`."""
        return LinearEstimate(
            float(coefficients @ self.values), *self._compute_variance(np.outer(coefficients, coefficients))
        )

    def run_f_test(self, projection: Floats) -> FTest:
        """Test that a projection of the cells' estimates is zero, as for a main effect or an interaction.

        With more than two levels, `df1` has Box's correction for unequal variances (Brunner, Dette and Munk, 1997).
        """
        return self._run_delta_method_test(projection, self.values, np.ones(len(self.values)))

    def run_log_odds_test(self, projection: Floats, max_score: float) -> FTest:
        """Like `run_f_test`, on the log odds of means from 0 to `max_score`. It is NaN if a mean is at a bound."""
        shares = self.values / max_score
        if np.minimum(shares, 1 - shares).min() < EPSILON:
            return FTest(np.nan, np.nan, np.nan)
        return self._run_delta_method_test(projection, logit(shares), 1 / (max_score * shares * (1 - shares)))

    def _run_delta_method_test(self, projection: Floats, values: Floats, derivatives: Floats) -> FTest:
        """Test `values` that are a function of the estimates, by the delta method."""
        hypothesis = projection * np.outer(derivatives, derivatives)
        variance, df = self._compute_variance(hypothesis)
        if np.isnan(variance):
            return FTest(np.nan, np.nan, np.nan)
        covariance_product = hypothesis @ sum(component.covariance for component in self._components)
        df1 = np.trace(covariance_product) ** 2 / np.trace(covariance_product @ covariance_product)
        return FTest(float(values @ projection @ values / variance), float(df1), df)

    def _compute_variance(self, hypothesis: Floats) -> tuple[float, float]:
        """Return the variance and its degrees of freedom, or NaNs if a cell has too few units or nothing varies."""
        parts, dfs = np.array([component.compute_variance(hypothesis) for component in self._components]).T
        if not parts.sum() > MIN_VARIANCE:
            return np.nan, np.nan
        # No source of variance can be negative, so the total is at least the larger of the two parts.
        variance = parts.sum() - min((hypothesis * self._noise).sum(), parts.min())
        df = variance**2 / max((parts**2 / dfs).sum(), EPSILON**6)
        return float(variance), float(max(df, dfs.min()))


def _compute_main_effects(residuals: Floats, units: TrialIndices, cell: Codes) -> tuple[Floats, Floats]:
    """Return, for each trial, the row mean and column mean in its cell's table of participants by items.

    Empty entries count as zero, so little is subtracted from a sparse table, in which the effects of
    participants and of items cannot be told apart.
    """
    row, column = _encode_pairs(cell, units.participant), _encode_pairs(cell, units.item)
    entry = _encode_pairs(row, units.item)
    shares = residuals / np.bincount(entry)[entry]
    row_means = _sum_by_group(row, shares) / _count_units_by_group(cell, units.item)
    column_means = _sum_by_group(column, shares) / _count_units_by_group(cell, units.participant)
    return row_means, column_means


def compute_participant_weights(units: TrialIndices, cell: Codes) -> Floats:
    """Return trial weights that sum to 1 in each cell, and give each of its participants the same total."""
    pair = _encode_pairs(cell, units.participant)
    return 1 / np.bincount(pair)[pair] / _count_units_by_group(cell, units.participant)


def estimate_cell_means(scores: Floats, units: TrialIndices, cell: Codes) -> CellEstimates:
    """Estimate each cell's mean of participant means. Cells are numbered from 0, and none is empty."""
    weights = compute_participant_weights(units, cell)
    means = np.bincount(cell, weights * scores).astype(float)
    return CellEstimates(LinearFit.from_cell_weights(means, cell, weights, scores - means[cell], weights), units)


def estimate_trial_mean(values: Floats, units: TrialIndices) -> LinearEstimate:
    """Estimate the unweighted mean of all trials."""
    cell, weights = np.zeros(len(values), np.intp), np.full(len(values), 1 / len(values))
    mean = values.mean(keepdims=True)
    fit = LinearFit.from_cell_weights(mean, cell, weights, values - mean, weights)
    return CellEstimates(fit, units).estimate_contrast(np.ones(1))


def estimate_slope(scores: Floats, predictor: Floats, units: TrialIndices) -> LinearEstimate:
    """Estimate the least-squares slope on a non-constant `predictor`, with equal weight for each participant."""
    cell = np.zeros(len(scores), np.intp)
    weights = compute_participant_weights(units, cell)
    centred = predictor - weights @ predictor
    slope_weights = weights * centred / (weights @ centred**2)
    value = slope_weights @ scores
    residuals = scores - weights @ scores - value * centred
    leverages = weights + slope_weights * centred
    fit = LinearFit.from_cell_weights(np.array([value]), cell, slope_weights, residuals, leverages)
    return CellEstimates(fit, units).estimate_contrast(np.ones(1))


def compute_bounded_interval(mean: LinearEstimate, max_score: float, count: int) -> tuple[float, float]:
    """Return the interval for a mean of scores from 0 to `max_score`, which may be infinite.

    Scores near a bound are skewed, so the interval is made on the logit scale, or the log scale without a maximum.
    Where every score is at one bound, it is Wilson's interval for `count` independent cases.
    """
    if np.isinf(max_score):
        factor = np.exp(mean.margin / mean.value) if mean.value > 0 else np.nan
        return mean.value / factor, mean.value * factor
    share = mean.value / max_score
    if min(share, 1 - share) < EPSILON:
        low, high = compute_wilson_interval(round(share), count) if count > 1 else (np.array(np.nan), np.array(np.nan))
        return max_score * float(low), max_score * float(high)
    margin = mean.margin / max_score / (share * (1 - share))
    return max_score * float(expit(logit(share) - margin)), max_score * float(expit(logit(share) + margin))
