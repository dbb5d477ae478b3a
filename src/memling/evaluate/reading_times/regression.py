"""How much of the variance in reading times surprisal explains, by the regressions of the BabyLM challenge.

The score of one measure is 100 x (R2 with surprisal - R2 without) / (1 - R2 without). That equals the square of the
partial correlation between surprisal and reading time, in percent, which is how it is computed here.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from memling.stats.estimate import Estimate
from memling.stats.intervals import Floats

# A share of a column's variance that is below this is rounding error.
EPSILON = 1e-10


@dataclass(frozen=True)
class ReadingRegression:
    """Least squares for each of the `measures`. The baseline has the `controls` and their two-way products."""

    measures: tuple[str, ...]
    controls: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.controls, "surprisal", *self.measures)

    @property
    def coefficient_count(self) -> int:
        """It counts the intercept, the controls, their products, and surprisal."""
        return 2 + len(self.controls) * (len(self.controls) + 1) // 2

    def score(self, weights: Floats, *columns: Floats) -> float:
        """Return the mean gain over the measures, in points, from a weight for each word and the `columns`."""
        designs = self._build_design_matrices(np.column_stack(columns))
        gains = [_compute_partial_correlation(design.T @ (weights[:, None] * design)) ** 2 for design in designs]
        return 100 * float(np.mean(gains))

    def compute_leave_one_out_correlations(self, items: pd.DataFrame) -> pd.DataFrame:
        """Return the partial correlations, with a column for each measure and a row for each omitted sentence."""
        correlations = {
            measure: _compute_partial_correlation(by_sentence.sum(0) - by_sentence)
            for measure, by_sentence in self._compute_products_by_sentence(items).items()
        }
        return pd.DataFrame(correlations, index=list(items.groupby("sentence").indices))

    def estimate_slopes(self, items: pd.DataFrame) -> dict[str, Estimate]:
        """Return each measure's coefficient of surprisal, with the 95% interval of a jackknife over sentences."""
        estimates = {}
        for measure, by_sentence in self._compute_products_by_sentence(items).items():
            surprisal_spread = items["surprisal"].std(ddof=0)
            scale = items[measure].std(ddof=0) / surprisal_spread if surprisal_spread > EPSILON else 0.0
            slope = scale * float(_compute_partial_slope(by_sentence.sum(0)))
            leave_one_out = scale * _compute_partial_slope(by_sentence.sum(0) - by_sentence)
            estimates[measure] = Estimate.from_jackknife(slope, leave_one_out)
        return estimates

    def _compute_products_by_sentence(self, items: pd.DataFrame) -> dict[str, Floats]:
        """Return, for each measure, the cross-products of its design within each sentence."""
        rows_of_sentences = items.groupby("sentence").indices.values()
        designs = self._build_design_matrices(items[list(self.columns)].to_numpy(float))
        return {
            measure: np.array([design[rows].T @ design[rows] for rows in rows_of_sentences])
            for measure, design in zip(self.measures, designs, strict=True)
        }

    def _build_design_matrices(self, values: Floats) -> list[Floats]:
        """Return a matrix for each measure: baseline columns, surprisal, and the measure. An incomplete row is 0."""
        # Standardising changes no fit, and keeps the cross-products well conditioned.
        spread = np.nanstd(values, axis=0)
        standard = ((values - np.nanmean(values, axis=0)) / np.where(spread > EPSILON, spread, np.inf)).T
        controls, surprisal = standard[: len(self.controls)], standard[len(self.controls)]
        baseline = [np.ones(len(values)), *controls, *(first * second for first, second in combinations(controls, 2))]
        designs = [np.column_stack([*baseline, surprisal, times]) for times in standard[-len(self.measures) :]]
        return [np.where(np.isnan(design).any(axis=1, keepdims=True), 0.0, design) for design in designs]


def _compute_partial_correlation(products: Floats) -> Floats:
    """Return the correlation of a design's last two columns given the others, from (stacked) cross-products.

    It is 0 if either column has no residual variance.
    """
    covariance, variances = _compute_residual_moments(products)
    return covariance / np.sqrt(variances.prod(axis=-1))


def _compute_partial_slope(products: Floats) -> Floats:
    """Return the coefficient of a design's second-last column in the regression of its last on all others."""
    covariance, variances = _compute_residual_moments(products)
    return covariance / variances[..., 0]


def _compute_residual_moments(products: Floats) -> tuple[Floats, Floats]:
    """Return the covariance and variances of the last two columns given the others. A zero variance becomes inf."""
    baseline, between = products[..., :-2, :-2], products[..., :-2, -2:]
    explained = between.swapaxes(-1, -2) @ np.linalg.pinv(baseline, EPSILON, hermitian=True) @ between
    residual = products[..., -2:, -2:] - explained
    variances = np.diagonal(residual, axis1=-2, axis2=-1)
    variances = np.where(variances > EPSILON * products[..., :1, 0], variances, np.inf)
    return residual[..., 0, 1], variances


CONTROLS = ("frequency", "length", "position")
REGRESSIONS = {
    "eye_tracking_gain": ReadingRegression(("first_fixation", "first_pass", "go_past", "right_bounded"), CONTROLS),
    "self_paced_gain": ReadingRegression(("self_paced",), (*CONTROLS, "previous_length", "previous_surprisal")),
}
"""By the names of their metrics."""
