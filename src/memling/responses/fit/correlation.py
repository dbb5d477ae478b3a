"""The correlation of human scores with a predictor or with the best of many, its interval over items, and its ceiling.

A point is a sentence or a word. The points of one item are not independent, so the half splits and the jackknife
assign whole items.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from memling.stats.estimate import Estimate
from memling.stats.intervals import Floats

MIN_ITEM_COUNT = 10
MAX_BLOCK_COUNT = 30
"""If there are more items, they are assigned to this many blocks, which are the units of splits and the jackknife."""
SPLIT_COUNT = 100
MIN_SUM_OF_SQUARES = 1e-6
"""A sum of squares below this counts as zero."""

MIN_REPEATED_SHARE = 0.9
"""The share of points that must have two or more participants for the ceiling to be estimated."""


def compute_correlations(human_scores: Floats, predictors: Floats) -> Floats:
    """Return Pearson's r with each column of `predictors`, or 0 where either side does not vary."""
    return _BlockSums(human_scores, predictors, np.zeros(len(human_scores))).compute_correlations(np.ones((1, 1)))[0]


def estimate_correlation(human_scores: Floats, predictor: Floats, items: ArrayLike) -> Estimate:
    """Return Pearson's r with a predictor that was fixed beforehand."""
    blocks = _BlockSums(human_scores, predictor[:, None], items)
    return _build_estimate(blocks.compute_correlations(_build_jackknife_samples(blocks.block_count))[:, 0])


def estimate_held_out_correlation(
    human_scores: Floats, candidates: Floats, items: ArrayLike, controls: Floats | None = None
) -> Estimate:
    """Choose the best column of `candidates` on half of the items, and take its r on the other half.

    The estimate is the mean over many splits. The jackknife repeats all of it, so the interval allows for the choice.
    With columns of `controls`, each r is a partial correlation.
    """
    blocks = _BlockSums(human_scores, candidates, items, controls)
    in_first_half = draw_half_splits(blocks.block_count)
    splits = np.arange(SPLIT_COUNT)
    estimates = []
    for sample_mask in _build_jackknife_samples(blocks.block_count):
        first, second = (
            blocks.compute_correlations(in_first_half * sample_mask),
            blocks.compute_correlations((1 - in_first_half) * sample_mask),
        )
        estimates.append(np.mean([first[splits, second.argmax(axis=1)], second[splits, first.argmax(axis=1)]]))
    return _build_estimate(np.array(estimates))


def draw_half_splits(count: int) -> Floats:
    """Return a row for each split, with 1 for the members of one half and 0 for the others. The seed is fixed."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(count) % 2.0, (SPLIT_COUNT, 1)), axis=1)


class _BlockSums:
    """The sums of squares and products in each block of items, from which r follows for any set of blocks."""

    def __init__(
        self, human_scores: Floats, predictors: Floats, items: ArrayLike, controls: Floats | None = None
    ) -> None:
        item_indices, item_names = pd.factorize(np.asarray(items), sort=True)
        block_indices = np.random.default_rng(0).permutation(len(item_names))[item_indices] % MAX_BLOCK_COUNT
        self.block_count = min(len(item_names), MAX_BLOCK_COUNT)

        # Column 0 holds `human_scores`. The controls always include an intercept, which removes the means.
        values = np.column_stack([human_scores, predictors])
        values = values - values.mean(axis=0)
        design = np.column_stack([np.ones(len(human_scores)), *([] if controls is None else [controls])])
        blocks = [(values[block_indices == block], design[block_indices == block]) for block in range(self.block_count)]
        self._squares = np.array([(x * x).sum(axis=0) for x, _ in blocks])
        self._human_products = np.array([x[:, 0] @ x for x, _ in blocks])
        self._control_products = np.array([z.T @ x for x, z in blocks])
        self._control_squares = np.array([z.T @ z for _, z in blocks])

    def compute_correlations(self, samples: Floats) -> Floats:
        """Return each predictor's r in each sample, which is a row with 1 for the blocks that it has."""
        control_products = np.tensordot(samples, self._control_products, 1)
        control_squares = np.tensordot(samples, self._control_squares, 1)
        # The ridge keeps the matrix invertible if a control is constant within a sample.
        slopes = np.linalg.inv(control_squares + 1e-9 * np.eye(control_squares.shape[1])) @ control_products
        squares = samples @ self._squares - (slopes * control_products).sum(axis=1)
        products = samples @ self._human_products - (slopes * control_products[:, :, :1]).sum(axis=1)
        lengths = np.sqrt(np.where(squares > MIN_SUM_OF_SQUARES, squares, np.inf))
        return products[:, 1:] / (lengths[:, :1] * lengths[:, 1:])


def _build_jackknife_samples(count: int) -> Floats:
    """Return a mask of all the blocks, followed by a mask without each block in turn."""
    return np.vstack([np.ones(count), 1 - np.eye(count)])


def _build_estimate(correlations: Floats) -> Estimate:
    """Return r with its jackknife interval on Fisher's scale, from the r of each of `_build_jackknife_samples`."""
    z_scores = np.arctanh(np.clip(correlations, -1 + 1e-9, 1 - 1e-9))
    value, low, high = Estimate.from_jackknife(z_scores[0], z_scores[1:])
    return Estimate(float(np.tanh(value)), *np.tanh([low, high]).tolist())


def estimate_ceiling(scores: pd.DataFrame) -> float:
    """Return the square root of the split-half reliability of the points' means, or NaN if it cannot be known.

    Two halves of the participants share no noise, so the covariance of their means is the true variance. Its share
    of the variance of the means over all participants is the reliability. With complete data, that is Cronbach's alpha.

    Args:
        scores: A row for each point and a column for each participant, with NaN where there was no trial.
    """
    has_trial = scores.notna().to_numpy(float)
    variance = scores.mean(axis=1).var()
    if np.mean(has_trial.sum(axis=1) >= 2) < MIN_REPEATED_SHARE or variance < 1e-12:
        return np.nan
    values = scores.fillna(0).to_numpy(float)
    in_first_half = draw_half_splits(scores.shape[1]).T
    first, second = (
        pd.DataFrame(values @ half_mask) / pd.DataFrame(has_trial @ half_mask)
        for half_mask in (in_first_half, 1 - in_first_half)
    )
    in_both = first.notna() & second.notna()
    first, second = first.where(in_both), second.where(in_both)
    products = (first - first.mean()) * (second - second.mean())
    covariance = products.sum().sum() / (in_both.sum() - 1).clip(lower=0).sum()
    return float(np.sqrt(np.clip(covariance / variance, 0, 1)))
