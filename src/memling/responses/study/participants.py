"""Each participant's totals, and what follows from them: the slope on age, and the separation of two groups."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from memling.responses.study.design import OVERALL, StudyDesign, get_trial_units, list_score_columns
from memling.stats.crossed import LinearEstimate, estimate_slope
from memling.stats.measurement import estimate_auc

MONTHS_PER_YEAR = 12
MIN_AGE_COUNT = 3
MAX_AGE_SHARE = 0.75
"""A participant with more than this share of the group's sum of squares of age determines the slope."""


def build_participant_table(trials: pd.DataFrame, design: StudyDesign) -> pd.DataFrame:
    """Return each participant's total and mean of the analysed score, and the means of the other scores."""
    grouped = trials.groupby(["participant", *design.groups], sort=False, dropna=False)
    scores = grouped[design.score]
    table = pd.DataFrame({"trials": scores.count(), "total": scores.sum(min_count=1), "mean": scores.mean()})
    if "age_months" in trials and "age_months" not in design.groups:
        table.insert(0, "age_months", grouped["age_months"].mean())
    return table.join(grouped[list_score_columns(trials)].mean().astype(float)).reset_index()


def build_age_table(design: StudyDesign) -> pd.DataFrame:
    """Return the slope of the score on age in years, separately for each group, since their ages may differ."""
    rows = []
    for group, trials in split_by_group(design.trials.dropna(subset="age_months"), design.groups):
        ages, units = trials["age_months"].to_numpy(float), get_trial_units(trials)
        if len(np.unique(ages)) < MIN_AGE_COUNT:
            continue
        slope = estimate_slope(trials[design.score].to_numpy(), ages / MONTHS_PER_YEAR, units)
        outlier = _find_age_outlier(trials)
        # No straight line that stays on the scale over the group's ages is steeper than this.
        max_slope = design.scale.maximum * MONTHS_PER_YEAR / np.ptp(ages)
        if outlier is not None or slope.margin > 2 * max_slope:
            slope = LinearEstimate(slope.value, np.nan, np.nan)
        low, high = slope.interval
        rows.append(
            {"group": group, "participants": units.participant.max() + 1, "youngest": ages.min(), "oldest": ages.max()}
            | {"slope": slope.value, "low": low, "high": high, "df": slope.df, "p": slope.p}
            | ({} if outlier is None else {"determined_by": outlier})
        )
    return pd.DataFrame(rows)


def _find_age_outlier(trials: pd.DataFrame) -> str | None:
    """Return the participant whose age is so far from the others' that the slope is determined by their score."""
    ages, participants = trials["age_months"].astype(float), trials["participant"]
    if participants.nunique() < MIN_AGE_COUNT:
        return None
    squares = ((ages - ages.groupby(participants).mean().mean()) ** 2).groupby(participants).mean()
    return str(squares.idxmax()) if squares.max() > MAX_AGE_SHARE * squares.sum() else None


def build_roc_tables(design: StudyDesign) -> dict[str, pd.DataFrame]:
    """Return the ROC curve and its area for each factor that divides the participants into two groups."""
    areas: list[dict[str, Any]] = []
    curves = []
    for factor in design.groups:
        if len(design.get_levels(factor)) != 2:
            continue
        # Rounding keeps equal totals tied, in whatever order their trials were added up.
        means = design.trials.groupby([factor, "participant"], observed=True)[design.score].mean().round(10)
        scores = {level: np.sort(means.loc[level].to_numpy()) for level in design.get_levels(factor)}
        lower, higher = scores
        if estimate_auc(scores[lower], scores[higher]).value < 0.5:
            lower, higher = higher, lower
        area = estimate_auc(scores[lower], scores[higher])
        areas.append(
            {"factor": factor, "lower": lower, "higher": higher, "participants": len(means)}
            | {"auc": area.value, "low": area.low, "high": area.high}
        )
        thresholds = np.unique(means)
        at_or_below = {
            level: np.searchsorted(scores[level], thresholds, "right") / len(scores[level]) for level in scores
        }
        curve = {"threshold": thresholds, "sensitivity": at_or_below[lower], "specificity": 1 - at_or_below[higher]}
        curves.append(pd.DataFrame({"factor": factor, **curve}))
    return {"auc": pd.DataFrame(areas), "roc": pd.concat(curves, ignore_index=True)} if areas else {}


def split_by_group(table: pd.DataFrame, groups: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the rows of each combination of the levels of `groups`, or all rows if it is empty."""
    if not groups:
        yield OVERALL, table
        return
    for levels, rows in table.groupby(list(groups), observed=True, sort=False):
        yield ", ".join(map(str, levels)), rows
