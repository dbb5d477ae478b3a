"""Whether further predictors improve a ridge logistic regression, by cross-validation over items.

The outcomes are shares, and a test needs thousands of regressions. scikit-learn takes no shares and fits one
regression at a time, so Newton's method is written out here for all of them at once.
"""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import expit

from memling.stats.estimate import Estimate
from memling.stats.intervals import Floats
from memling.stats.rng import create_rng

FOLD_COUNT, REPEAT_COUNT = 10, 10
JACKKNIFE_GROUP_COUNT, JACKKNIFE_REPEAT_COUNT = 20, 2
RIDGE = 1.0
"""A unit normal prior on each standardised slope, which keeps correlated predictors stable."""


def estimate_gain(baseline: Floats, predictors: Floats, shares: Floats, items: NDArray[np.intp]) -> Estimate:
    """Estimate the percentage by which adding `predictors` to `baseline` reduces the held-out log loss.

    `items` numbers the item of each row from 0.

    A ridge shrinks two copies of a feature less than one, so a mere copy of the baseline would seem to help. The
    regression without the predictors therefore gets, in their place, the part of them that the baseline explains.

    Held-out losses are not independent, since each item is in the others' training sets. So the interval comes from
    a jackknife, which repeats the whole cross-validation without each group of items in turn.
    """
    base, added = _build_design_matrix(baseline), _standardize_features(predictors)
    explained = base @ np.linalg.lstsq(base, added)[0]
    designs = np.column_stack([base, explained]), np.column_stack([base, added])

    def compute_gains(subsets: NDArray[np.bool_], repeat_count: int) -> Floats:
        before, after = (_compute_held_out_loss(design, shares, items, subsets, repeat_count) for design in designs)
        # Rounding keeps an exact copy's gain at zero.
        return (100 * (1 - after / before)).round(6) + 0.0

    estimate = float(compute_gains(np.ones((1, len(items)), bool), REPEAT_COUNT)[0])
    group_count = min(JACKKNIFE_GROUP_COUNT, int(items.max()) + 1)
    group_indices = _assign_folds(items, group_count, "jackknife")
    leave_one_out = compute_gains(group_indices != np.arange(group_count)[:, None], JACKKNIFE_REPEAT_COUNT)
    return Estimate.from_jackknife(estimate, leave_one_out)


def estimate_log_odds_slope(baseline: Floats, predictor: Floats, shares: Floats) -> float:
    """Return the change in log odds for one standard deviation of `predictor`, with `baseline` held constant."""
    design = _build_design_matrix(np.column_stack([baseline, predictor]))
    return float(fit_regressions(design, shares, np.ones((1, len(shares)), bool))[0, -1])


def fit_regressions(design: Floats, shares: Floats, included: NDArray[np.bool_]) -> Floats:
    """Return the coefficients of one regression for each row of `included`, which is a mask of observations.

    The first column of `design` is the intercept's.
    """
    size = design.shape[1]
    penalty = np.diag([1e-6] + [RIDGE] * (size - 1))
    outer_products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    coefficients = np.zeros((len(included), size))
    for _ in range(50):
        expected = expit(coefficients @ design.T)
        gradient = (included * (shares - expected)) @ design - coefficients @ penalty
        curvature = ((included * expected * (1 - expected)) @ outer_products).reshape(-1, size, size) + penalty
        step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        coefficients += step
        if np.abs(step).max() < 1e-4:  # The error that is left is about the square of this.
            break
    return coefficients


def _standardize_features(features: Floats) -> Floats:
    """Return z-scores. A constant feature becomes zeros."""
    deviations = features.std(axis=0)
    return (features - features.mean(axis=0)) / np.where(deviations > 1e-12, deviations, np.inf)


def _build_design_matrix(features: Floats) -> Floats:
    return np.column_stack([np.ones(len(features)), _standardize_features(features)])


def _assign_folds(items: NDArray[np.intp], group_count: int, *stream_name: str | int) -> NDArray[np.int64]:
    """Assign the items to `group_count` groups at random, and return each row's group."""
    return (create_rng(0, *stream_name).permutation(items.max() + 1) % group_count)[items]


def _compute_held_out_loss(
    design: Floats, shares: Floats, items: NDArray[np.intp], subsets: NDArray[np.bool_], repeat_count: int
) -> Floats:
    """Return the cross-validated log loss per item, for each mask of observations in `subsets`."""
    folds = [_assign_folds(items, FOLD_COUNT, "folds", repeat) for repeat in range(repeat_count)]
    held_out = np.array([fold_indices == fold for fold_indices in folds for fold in range(FOLD_COUNT)])
    # These are subsets by folds by observations.
    training, testing = subsets[:, None] & ~held_out, subsets[:, None] & held_out
    logits = (fit_regressions(design, shares, training.reshape(-1, len(items))) @ design.T).reshape(testing.shape)
    weights = testing / np.bincount(items)[items]
    return np.average(np.logaddexp(0, logits) - shares * logits, axis=(1, 2), weights=weights)
