"""Means of the design's cells, tests of its factors and their interactions, and differences between levels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache, cached_property, partial, reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from memling.responses.study.covariates import Adjustment
from memling.responses.study.design import OVERALL, StudyDesign, list_score_columns
from memling.stats.crossed import CellEstimates, LinearEstimate, compute_bounded_interval, estimate_cell_means
from memling.stats.intervals import Floats

CROSS = " \N{MULTIPLICATION SIGN} "
ALPHA = 0.05
MAX_COMPARED_LEVEL_COUNT = 8
"""The levels of a factor that has more are not compared in pairs."""

DIFFERENCE_COLUMNS = ["term", "factor", "level", "reference", "within", "difference", "low", "high", "df", "p"]


class DesignCells:
    """The means of the combinations of some factors that have trials, in the order of the factors' levels."""

    def __init__(self, design: StudyDesign, factors: Sequence[str]) -> None:
        self.design, self.factors = design, list(factors)
        trials = design.trials
        if factors:
            grouped = trials.groupby(self.factors, observed=True)
            self.cell = np.asarray(grouped.ngroup(), np.intp)
            self.levels = grouped.size().index.to_frame(index=False)
        else:
            self.cell = np.zeros(len(trials), np.intp)
            self.levels = pd.DataFrame(index=[0])

    @cached_property
    def means(self) -> CellEstimates:
        return estimate_cell_means(self.design.trials[self.design.score].to_numpy(), self.design.units, self.cell)

    def get_average_weights(self, levels: Mapping[str, str]) -> Floats:
        """Return the coefficients of the unweighted mean of the cells that have these levels."""
        is_selected = np.ones(len(self.levels), bool)
        for factor, level in levels.items():
            is_selected &= (self.levels[factor] == level).to_numpy()
        return is_selected / is_selected.sum()

    def build_projection(self, term: Sequence[str]) -> Floats:
        """Return the matrix that takes the means of fully crossed cells to a main effect or an interaction."""
        matrices = []
        for factor in self.factors:
            count = len(self.design.get_levels(factor))
            mean = np.full((count, count), 1 / count)
            matrices.append(np.eye(count) - mean if factor in term else mean)
        return reduce(np.kron, matrices)

    def compute_test_row(self, term: Sequence[str]) -> dict[str, Any]:
        """Return the test of a main effect or an interaction.

        Near an end of a bounded scale, two main effects alone make the differences unequal. So an interaction is also
        tested on the log odds of the means, and is `significant` only if both scales show it in the same direction.
        """
        projection, maximum = self.build_projection(term), self.design.scale.maximum
        test = self.means.run_f_test(projection)
        row = asdict(test) | {"p": test.p, "significant": test.p < ALPHA}
        if len(term) == 1 or not self.design.scale.is_bounded:
            return row
        odds = self.means.run_log_odds_test(projection, maximum)
        shares = self.means.values / maximum
        row["significant"] = bool(test.p < ALPHA and odds.p < ALPHA and shares @ projection @ logit(shares) > 0)
        return row | {f"{name}_log_odds": value for name, value in (asdict(odds) | {"p": odds.p}).items()}

    def generate_mean_rows(self, term: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Return a row for each combination of the term's levels, averaged over the other factors."""
        units = self.design.units
        for levels in self.levels[list(term)].drop_duplicates().to_dict("records") if term else [{}]:
            cell_levels = {str(factor): level for factor, level in levels.items()}
            coefficients = self.get_average_weights(cell_levels)
            in_cells = coefficients[self.cell] > 0
            participants, items = len(pd.unique(units.participant[in_cells])), len(pd.unique(units.item[in_cells]))
            mean = self.means.estimate_contrast(coefficients)
            sampled = [count for count in (participants, items) if count > 1]
            low, high = compute_bounded_interval(mean, self.design.scale.maximum, min(sampled, default=1))
            counts = {"participants": participants, "items": items, "trials": int(in_cells.sum())}
            yield cell_levels | counts | {"mean": mean.value, "low": low, "high": high}


def fit_adjusted_cells(adjustment: Adjustment, factors: Sequence[str]) -> DesignCells | None:
    """Return the cells of `factors` with adjusted means, or None if the covariates are confounded with the cells."""
    cells = DesignCells(adjustment.design, factors)
    means = adjustment.estimate_means(factors, cells.cell)
    if means is None:
        return None
    cells.means = means
    return cells


def build_effect_tables(design: StudyDesign, adjustment: Adjustment | None = None) -> dict[str, pd.DataFrame]:
    """Build the tables `means`, which is never adjusted, and `tests` and `differences`.

    With an `adjustment`, the last two have a column `adjusted_for`, which is empty for each term that is not adjusted.
    """
    fit_observed = cache(partial(DesignCells, design))
    fit_adjusted = cache(fit_adjusted_cells)

    def select_cells(term: Sequence[str], observed: DesignCells) -> tuple[DesignCells, dict[str, str]]:
        if adjustment is None:
            return observed, {}
        if adjustment.applies_to(term) and (
            cells := fit_adjusted(adjustment, _find_crossed_factors(adjustment.design, term))
        ):
            return cells, {"adjusted_for": ", ".join(adjustment.covariates.columns)}
        return observed, {"adjusted_for": ""}

    means, tests, differences = [], [], []
    for size in range(len(design.factors) + 1):
        for term in combinations(design.factors, size):
            cells = fit_observed(_find_crossed_factors(design, term))
            name = CROSS.join(term) or OVERALL
            means += [{"term": name} | row for row in cells.generate_mean_rows(term)]
            if term and design.is_crossed(term) and all(len(design.get_levels(factor)) > 1 for factor in term):
                cells, label = select_cells(term, cells)
                tests.append({"term": name} | cells.compute_test_row(term) | label)
                rows = _generate_difference_rows(cells, term)
                differences += [dict(zip(DIFFERENCE_COLUMNS, (name, *row), strict=True)) | label for row in rows]
    mean_columns = ["term", *design.factors, "participants", "items", "trials", "mean", "low", "high"]
    tables = {"means": pd.DataFrame(means, columns=mean_columns).fillna(dict.fromkeys(design.factors, ""))}
    if not design.has_participants:
        tables["means"] = tables["means"].drop(columns="participants")
    if tests:
        tables["tests"] = pd.DataFrame(tests)
    if differences:
        table = pd.DataFrame(differences)
        tables["differences"] = table.assign(p_holm=table.groupby(["term", "factor"])["p"].transform(_adjust_p_values))
    return tables


def build_score_table(design: StudyDesign) -> pd.DataFrame:
    """Return the mean of every score over the trials of each cell."""
    scores = design.trials[list_score_columns(design.trials)].astype(float)
    if not design.factors:
        return scores.mean().to_frame().T
    return scores.groupby([design.trials[factor] for factor in design.factors], observed=True).mean().reset_index()


def _find_crossed_factors(design: StudyDesign, term: Sequence[str]) -> tuple[str, ...]:
    """Return the factors of `term`, and the others that are crossed with them and replicated in every cell."""
    factors = tuple(term)
    for other in design.factors:
        extended = tuple(factor for factor in design.factors if factor in factors or factor == other)
        if extended != factors and design.is_crossed(extended) and design.is_replicated(extended):
            factors = extended
    return factors


def _generate_difference_rows(cells: DesignCells, term: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Yield each pair of a factor's levels. For two factors, yield each one's pairs at each level of the other."""
    design = cells.design
    if len(term) > 2 or any(len(design.get_levels(factor)) > MAX_COMPARED_LEVEL_COUNT for factor in term):
        return
    for factor in term:
        contexts = [{other: level} for other in term if other != factor for level in design.get_levels(other)]
        for context in contexts or [{}]:
            within = "".join(f"{other} {level}" for other, level in context.items())
            for reference, level in combinations(design.get_levels(factor), 2):
                coefficients = cells.get_average_weights({factor: level} | context) - cells.get_average_weights(
                    {factor: reference} | context
                )
                yield (
                    factor,
                    level,
                    reference,
                    within,
                    *_get_statistics(cells.means.estimate_contrast(coefficients), design),
                )


def _get_statistics(difference: LinearEstimate, design: StudyDesign) -> tuple[float, ...]:
    """Return the value, interval, df and p. The first two are clipped to the differences that the scale allows."""
    maximum = design.scale.maximum
    return *np.clip([difference.value, *difference.interval], -maximum, maximum), difference.df, difference.p


def _adjust_p_values(p: pd.Series[float]) -> pd.Series[float]:
    """Return Holm's adjustment for the number of comparisons."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)
