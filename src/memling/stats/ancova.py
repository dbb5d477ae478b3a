"""Cell means adjusted for covariates by least squares, with the crossed variances of `memling.stats.crossed`."""

import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.interpolate import CubicSpline

from memling.stats.crossed import CellEstimates, Codes, LinearFit, TrialIndices, compute_participant_weights
from memling.stats.intervals import Floats

PARTICIPANTS_PER_KNOT = 8
MAX_KNOT_COUNT = 5
RANK_TOLERANCE = 1e-8


def estimate_adjusted_means(
    scores: Floats, covariates: pd.DataFrame, units: TrialIndices, cell: Codes, stratum: Codes
) -> CellEstimates | None:
    """Estimate each cell's mean at the distribution of the covariates in its stratum.

    A stratum is a set of cells that share one regression on the covariates, and have an intercept each.

    Args:
        scores: The score of each trial.
        covariates: A row for each trial, with no missing values. A column of floats is continuous, and any other is
            categorical.
        units: The participant and the item of each trial.
        cell: The cell of each trial, numbered from 0.
        stratum: The stratum of each trial, numbered from 0.

    Returns:
        None if the covariates are collinear with the cells of a stratum, or leave it no residual degree of freedom.
    """
    mean_weights = compute_participant_weights(units, cell)
    # Every participant has the same weight in the regression, whatever the size of their cell.
    regression_weights = mean_weights / _compute_participant_share(units, cell, mean_weights)
    residuals, leverages = np.empty(len(scores)), np.empty(len(scores))
    entries, row_indices, column_indices = [], [], []
    for stratum_index in range(stratum.max() + 1):
        rows = np.flatnonzero(stratum == stratum_index)
        cell_indices, local_cell = np.unique(cell[rows], return_inverse=True)
        weights, participant = regression_weights[rows], units.participant[rows]
        basis = _build_basis(covariates.iloc[rows], participant, weights, len(cell_indices))
        predictors = np.column_stack([np.eye(len(cell_indices))[local_cell], basis])
        gram = predictors.T @ (weights[:, None] * predictors)
        if round(weights.sum()) <= len(gram) or np.linalg.matrix_rank(gram, rtol=RANK_TOLERANCE) < len(gram):
            return None
        coefficient_weights = weights[:, None] * np.linalg.solve(gram, predictors.T).T
        residuals[rows] = scores[rows] - predictors @ (scores[rows] @ coefficient_weights)
        leverages[rows] = (coefficient_weights * predictors).sum(axis=1)
        # The basis is centred, so the intercepts are the adjusted means.
        entries.append(coefficient_weights[:, : len(cell_indices)].ravel())
        row_indices.append(np.repeat(rows, len(cell_indices)))
        column_indices.append(np.tile(cell_indices, len(rows)))
    matrix = sparse.csr_array((np.concatenate(entries), (np.concatenate(row_indices), np.concatenate(column_indices))))
    return CellEstimates(LinearFit(matrix.T @ scores, cell, matrix, residuals, leverages, mean_weights), units)


def _compute_participant_share(units: TrialIndices, cell: Codes, mean_weights: Floats) -> Floats:
    """Return, for each trial, the total of `mean_weights` over its participant's trials in its cell."""
    return pd.Series(mean_weights).groupby([cell, units.participant]).transform("sum").to_numpy()


def _build_basis(covariates: pd.DataFrame, participant: Codes, weights: Floats, cell_count: int) -> Floats:
    """Return centred, orthogonal columns that span a spline of each continuous covariate and each category's mean."""
    continuous_count = max(len(covariates.select_dtypes(float).columns), 1)
    spare_count = len(np.unique(participant)) - cell_count + 2
    knot_count = int(np.clip(1 + spare_count // (PARTICIPANTS_PER_KNOT * continuous_count), 2, MAX_KNOT_COUNT))
    blocks = [
        _build_spline_basis(values.to_numpy(), participant, knot_count)
        if values.dtype == float
        else pd.get_dummies(values).to_numpy(float)
        for _, values in covariates.items()
    ]
    columns = np.column_stack(blocks)
    columns = columns - np.average(columns, axis=0, weights=weights)
    variances, directions = np.linalg.eigh(columns.T @ (weights[:, None] * columns) / weights.sum())
    varies = variances > RANK_TOLERANCE
    return np.asarray(columns @ directions[:, varies] / np.sqrt(variances[varies]))


def _build_spline_basis(values: Floats, participant: Codes, knot_count: int) -> Floats:
    """Return a natural cubic spline basis with knots at quantiles over participants. Two knots give a straight line."""
    observed = pd.DataFrame({"participant": participant, "value": values}).drop_duplicates()["value"]
    knots = np.unique(np.quantile(observed, np.linspace(0, 1, knot_count), method="closest_observation"))
    if len(knots) < 2:
        return np.ones((len(values), 1))
    return np.asarray(CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(values))
