"""The analysis of a repetition study. Its participants may be people, or the runs of a model."""

from collections.abc import Collection, Sequence

import pandas as pd

from memling.errors import InputError
from memling.responses.scoring.coding import Coded
from memling.responses.study.covariates import build_group_ages_table, plan_adjustment
from memling.responses.study.design import StudyDesign, check_design, get_default_factors
from memling.responses.study.effects import build_effect_tables, build_score_table
from memling.responses.study.items import build_item_table, build_position_table, build_reliability_table
from memling.responses.study.participants import build_age_table, build_participant_table, build_roc_tables
from memling.responses.study.rater import build_rater_tables

__all__ = ["analyse_study", "check_design"]


def analyse_study(
    coded: Coded,
    by: Sequence[str] = (),
    score: str = "word_accuracy",
    factors: Sequence[str] = (),
    *,
    covariates: Sequence[str] | None = None,
    rater_top_mark: float | None = None,
    missing_marks: Collection[str] = (),
) -> dict[str, pd.DataFrame]:
    """Return the tables of a study, by name. A table is left out if the trials lack the columns that it needs.

    Args:
        coded: The scored trials and their words.
        by: The columns whose levels are compared. By default they are `group`, and `factors` or else `condition`.
        score: The column of the trials that is analysed.
        factors: The stimuli's factor columns.
        covariates: The columns for which comparisons of groups are adjusted. None stands for age, if there are ages.
        rater_top_mark: The value of the column `rater` for an exact repetition.
        missing_marks: The user's own marks for a missing value of a covariate.
    """
    trials = coded.trials.reset_index(drop=True)
    check_design(trials, by)
    design = StudyDesign.from_trials(trials, by or get_default_factors(trials, factors), score)
    adjustment = plan_adjustment(design, covariates, missing_marks)
    tables = {"design": design.build_summary_table(), **build_effect_tables(design, adjustment)}
    tables["group_ages"] = build_group_ages_table(design)
    if adjustment is not None:
        tables["adjustment"] = adjustment.build_summary_table()
    tables["scores"] = build_score_table(design)
    tables["item_scores"] = build_item_table(design)
    tables["positions"] = build_position_table(coded.words, design)
    if design.has_participants:
        tables["participants"] = build_participant_table(trials, design)
        tables["reliability"] = build_reliability_table(design)
        tables |= build_roc_tables(design)
        if "age_months" in trials:
            tables["age"] = build_age_table(design)
    if "rater" in trials:
        tables |= build_rater_tables(trials, design, rater_top_mark)
    elif rater_top_mark is not None:
        raise InputError("--top-mark needs the rater's marks. Name their column with --column rater=HEADER.")
    return {name: table for name, table in tables.items() if not table.empty}
