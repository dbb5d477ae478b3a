"""Graded scores for any design. The models are analysed by the code that analyses people, as its participants."""

import math
from collections.abc import Sequence

import pandas as pd

from memling.recall.analysis.effect import CURVE_KEYS, reshape_runs_by_items
from memling.recall.settings import PresentationSettings, RecallSettings
from memling.responses.scoring.coding import Coded
from memling.responses.study import analyse_study
from memling.responses.study.design import (
    MAX_CELL_COUNT,
    MAX_FACTOR_COUNT,
    SCALES,
    StudyDesign,
    check_design,
    get_default_factors,
)
from memling.stats.intervals import compute_crossed_interval, compute_error_rate_interval

CAPACITY_FACTOR = "capacity"
STUDY_TABLES = ("design", "means", "tests", "differences", "scores", "item_scores", "positions", "participants")
"""Reliability and the separation of groups are left out, since they are properties of a test for people."""


def check_analysis(trials: pd.DataFrame, settings: PresentationSettings) -> None:
    """Raise `InputError` if `settings.score` or `settings.by` cannot be analysed. `trials` may be a single test's."""
    check_design(trials, settings.by)
    StudyDesign.from_trials(trials, settings.by, settings.score)


def build_score_curve_table(trials: pd.DataFrame, score: str) -> pd.DataFrame:
    """The mean score by capacity, epoch and condition, with an interval over runs and items."""
    maximum, rows = SCALES[score].maximum, []
    for key, test in trials.dropna(subset=score).groupby(CURVE_KEYS, sort=False):
        cells = reshape_runs_by_items(test, score)
        if math.isinf(maximum):
            low, high = compute_crossed_interval(cells)
        else:
            low, high = (maximum * bound for bound in compute_error_rate_interval(cells / maximum))
        rows.append((*key, cells.mean(), max(low, 0), high))
    return pd.DataFrame(rows, columns=[*CURVE_KEYS, "mean", "low", "high"])


def select_last_test(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["epoch"] == table["epoch"].max()].reset_index(drop=True)


def build_study_tables(
    coded: Coded, settings: RecallSettings, stimulus_factors: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """The analysis of the last test. All the models of one child's input count as one participant."""
    trials = select_last_test(coded.trials)
    factors = settings.by or get_default_factors(
        trials.filter(list(dict.fromkeys([*stimulus_factors, "condition"]))), stimulus_factors
    )
    # Other stimulus columns are dropped, since `analyse_study` interprets names such as `rater`.
    columns = dict.fromkeys(["item", "condition", "target", *factors, *SCALES])
    study = trials.filter(list(columns)).assign(participant=trials["child" if settings.by_child else "run"])
    if _can_add_capacity_factor(trials, factors):
        study[CAPACITY_FACTOR] = trials["hidden"].map("{} cells".format)
        factors = [CAPACITY_FACTOR, *factors]
    tables = analyse_study(Coded(study, select_last_test(coded.words)), factors, settings.score)
    return {name: tables[name] for name in STUDY_TABLES if name in tables}


def _can_add_capacity_factor(trials: pd.DataFrame, factors: Sequence[str]) -> bool:
    """Whether capacity varies and can be one more factor. If not, the capacities are pooled as runs."""
    cells = math.prod(trials[column].nunique() for column in ("hidden", *factors))
    is_within_limits = len(factors) < MAX_FACTOR_COUNT and cells <= MAX_CELL_COUNT and CAPACITY_FACTOR not in factors
    return is_within_limits and trials["hidden"].nunique() > 1
