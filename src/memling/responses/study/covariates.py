"""Covariates of the participants: their values, and which comparisons of groups can be adjusted for them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from memling.errors import InputError, format_suggestions, format_truncated_list
from memling.files.columns import normalize_names
from memling.files.sheets import normalize_header
from memling.responses.reading.cells import MISSING_CODE, NUMBER, is_absent_value
from memling.responses.study.design import AGE_COLUMNS, SCALES, StudyDesign, is_group_column
from memling.stats.ancova import estimate_adjusted_means
from memling.stats.crossed import CellEstimates, Codes

AGE = "age_months"
MIN_COMPLETE_SHARE = 0.5
"""The share of each group's participants that must have a value of every covariate."""
NON_COVARIATE_COLUMNS = {*SCALES, "participant", "item", "target", "response", "transcript", "rater"}


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The adjustment of a study's comparisons of groups."""

    design: StudyDesign
    """The trials that have a value of every covariate."""
    covariates: pd.DataFrame
    """A row for each of those trials. A continuous covariate is a column of floats."""
    failure_reasons: dict[str, str]
    """For each group factor, the reason why it cannot be adjusted, or "" if it can."""
    incomplete_count: int
    """The number of participants who lack a covariate on some trial."""

    def applies_to(self, term: Sequence[str]) -> bool:
        """Return whether `term` compares groups, and all its group factors can be adjusted."""
        groups = [factor for factor in term if factor in self.failure_reasons]
        return (
            bool(groups) and not any(self.failure_reasons[group] for group in groups) and self.design.is_crossed(term)
        )

    def estimate_means(self, factors: Sequence[str], cell: Codes) -> CellEstimates | None:
        """Adjust the means of the cells of `factors`, with a separate regression in each condition.

        A covariate can matter more in one condition than in another, which would otherwise look like an interaction.
        """
        trials = self.design.trials
        strata = [factor for factor in factors if self.failure_reasons.get(factor) != ""]
        scores, stratum = trials[self.design.score].to_numpy(), _encode_cells(trials, strata)
        return estimate_adjusted_means(scores, self.covariates, self.design.units, cell, stratum)

    def build_summary_table(self) -> pd.DataFrame:
        names = ", ".join(self.covariates.columns)
        rows = [(factor, names, reason, self.incomplete_count) for factor, reason in self.failure_reasons.items()]
        # A study without groups still records its covariates.
        columns = ["factor", "covariates", "not_adjusted_because", "incomplete_participants"]
        return pd.DataFrame(rows or [("", names, "no factor divides the participants", 0)], columns=columns)


def plan_adjustment(
    design: StudyDesign, names: Sequence[str] | None, missing_marks: Collection[str] = ()
) -> Adjustment | None:
    """Plan the adjustment for the columns `names`, or for age if that is None. Return None if there is nothing to do.

    Where age cannot be adjusted for, the plan has the reason. For a covariate in `names`, that raises InputError.
    """
    trials, groups = design.trials, get_group_factors(design)
    if names is None:
        columns = [AGE] if groups and _has_ages(design) else []
    else:
        columns = list(dict.fromkeys(_find_covariate_column(design, name) for name in names))
    if not columns:
        return None
    covariates = pd.DataFrame({column: _parse_covariate(design, column, missing_marks) for column in columns})
    is_complete = covariates.notna().all(axis=1)
    complete_design = StudyDesign(trials[is_complete], design.factors, design.score)
    failure_reasons = {
        group: _find_adjustment_failure(design, complete_design, covariates[is_complete], group) for group in groups
    }
    for group, reason in failure_reasons.items():
        if reason and names is not None:
            raise InputError(
                f"Cannot adjust `{group}` for {', '.join(columns)}: {reason}. Give another --covariate, or "
                "--no-covariates to compare the groups as they are."
            )
    incomplete_count = trials.loc[~is_complete, "participant"].nunique() if design.has_participants else 0
    return Adjustment(complete_design, covariates[is_complete], failure_reasons, incomplete_count)


def get_group_factors(design: StudyDesign) -> list[str]:
    """Return the factors other than age that divide the participants, even if no column names the participants."""
    groups = design.groups or [factor for factor in design.factors if is_group_column(factor)]
    return [factor for factor in groups if factor not in AGE_COLUMNS]


def build_group_ages_table(design: StudyDesign) -> pd.DataFrame:
    """Summarize age in months for each level of each group factor, over participants or else over trials."""
    if not _has_ages(design):
        return pd.DataFrame()
    trials, rows = design.trials, []
    unit = trials["participant"] if design.has_participants else trials.index.to_series()
    for factor in get_group_factors(design):
        for level, level_ages in trials[AGE].astype(float).groupby(trials[factor], observed=True):
            ages = level_ages.groupby(unit).mean()
            statistics = {"mean": ages.mean(), "sd": ages.std(), "youngest": ages.min(), "oldest": ages.max()}
            rows.append({"factor": factor, "level": level, "n": ages.count()} | statistics)
    return pd.DataFrame(rows)


def _has_ages(design: StudyDesign) -> bool:
    return AGE in design.trials and bool(design.trials[AGE].notna().any())


def _encode_cells(trials: pd.DataFrame, factors: Sequence[str]) -> Codes:
    if not factors:
        return np.zeros(len(trials), np.intp)
    return np.asarray(trials.groupby(list(factors), observed=True).ngroup(), np.intp)


def _find_covariate_column(design: StudyDesign, name: str) -> str:
    trials = design.trials
    columns = {normalize_header(column): column for column in trials.columns}
    if AGE in trials:
        columns |= dict.fromkeys(map(normalize_header, AGE_COLUMNS), AGE)
    column = columns.get(normalize_header(name))
    if column is None:
        advice = format_suggestions(name, set(trials.columns) - NON_COVARIATE_COLUMNS)
        raise InputError(f"--covariate {name}: the responses have no such column. {advice}")
    if column in NON_COVARIATE_COLUMNS:
        raise InputError(f"--covariate {name}: name a column that describes the participants, such as their age.")
    if column in design.factors:
        raise InputError(f"--covariate {name}: that column is also a factor. Choose other factors with --by.")
    return column


def _parse_covariate(design: StudyDesign, column: str, missing_marks: Collection[str]) -> pd.Series:
    """Parse `column` as floats, or as categories if it has no number. Absent values are missing."""
    trials = design.trials
    if column == AGE:
        return trials[AGE].astype(float)
    cells = trials[column].astype("string").fillna("")
    present = [cell for cell in cells.unique() if not is_absent_value(cell, missing_marks)]
    numbers = {cell: float(cell.replace(",", ".")) for cell in present if NUMBER.fullmatch(cell)}
    if numbers:
        _check_numbers(column, present, numbers)
    values = cells.map(numbers).astype(float) if numbers else normalize_names(cells).where(cells.isin(present))
    if values.nunique() < 2:
        raise InputError(f"--covariate {column}: that column has fewer than two values, so it can adjust nothing.")
    if design.has_participants:
        value_counts = values.groupby(
            [trials[key] for key in ("participant", *design.factors)], observed=True
        ).nunique()
        if value_counts.max() > 1:
            participant = value_counts.groupby("participant").max().idxmax()
            raise InputError(
                f"--covariate {column}: participant {participant!r} has several values. A covariate describes a "
                "participant, and adjusts comparisons of groups. For a property of the sentences, use --by."
            )
    return values


def _check_numbers(column: str, cells: Sequence[str], numbers: dict[str, float]) -> None:
    """Refuse text among the numbers, and a code such as -99 or 999 that is far outside the range of the others."""
    ordinary = [value for cell, value in numbers.items() if not MISSING_CODE.fullmatch(cell)]
    low, high = min(ordinary, default=-np.inf), max(ordinary, default=np.inf)
    codes = [cell for cell, value in numbers.items() if not 2 * low - high <= value <= 2 * high - low]
    suspects = [cell for cell in cells if cell not in numbers] + codes
    if suspects:
        raise InputError(
            f"--covariate {column}: the column has numbers, and also text or codes "
            f"({format_truncated_list(suspects)}). If those stand for missing values, list them in the setting "
            "`missing_marks`. If the column holds categories, label all of them with text."
        )


def _find_adjustment_failure(
    design: StudyDesign, complete_design: StudyDesign, covariates: pd.DataFrame, factor: str
) -> str:
    """Return the reason why `factor` cannot be adjusted for `covariates`, or "" if it can."""
    if not design.has_participants:
        return "no column names the participants"
    trials = complete_design.trials
    participant_counts, complete_counts = (
        table.groupby(factor, observed=False)["participant"].nunique() for table in (design.trials, trials)
    )
    incomplete_levels = complete_counts.index[complete_counts < MIN_COMPLETE_SHARE * participant_counts]
    if len(incomplete_levels):
        return f"most participants in {incomplete_levels[0]} have no value"
    for name, values in covariates.items():
        if values.dtype == float and not _has_overlap(values, trials[factor]):
            return f"the groups do not overlap in {'age' if name == AGE else name}"
    cell, stratum = _encode_cells(trials, [factor]), _encode_cells(trials, [])
    if estimate_adjusted_means(trials[design.score].to_numpy(), covariates, complete_design.units, cell, stratum):
        return ""
    return "there are too few participants to separate the groups from the covariates"


def _has_overlap(values: pd.Series[float], levels: pd.Series[str]) -> bool:
    """Return whether the levels' ranges of `values` form one interval, with no gap across which to extrapolate."""
    ranges = values.groupby(levels, observed=True).agg(["min", "max"]).sort_values("min")
    return not (ranges["min"] > ranges["max"].cummax().shift()).any()
