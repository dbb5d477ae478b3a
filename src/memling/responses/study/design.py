"""The design of a study: the analysed score, and the factors that classify the trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from memling.errors import InputError, format_suggestions
from memling.responses.reading.cells import NUMBER
from memling.stats.crossed import TrialIndices

OVERALL = "all"
"""The name of a row that covers all groups and conditions."""

MAX_FACTOR_COUNT = 4
MAX_CELL_COUNT = 200
"""The greatest number of combinations of levels."""

MAX_NUMERIC_LEVEL_COUNT = 8
"""A numeric property of the participants with more distinct values is continuous, however many share each."""
AGE_COLUMNS = ("age_months", "age_years", "age")

RESULT_COLUMNS = {
    "term",
    "participants",
    "items",
    "trials",
    "mean",
    "total",
    "low",
    "high",
    "position",
    "correct",
    "row",
}


@dataclass(frozen=True)
class ScoreScale:
    """A score's name in prose, and its maximum. The minimum is 0."""

    label: str
    maximum: float
    higher_is_better: bool = True

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.maximum)


SCALES = {
    "word_accuracy": ScoreScale("word accuracy", 1),
    "content_accuracy": ScoreScale("content-word accuracy", 1),
    "function_accuracy": ScoreScale("function-word accuracy", 1),
    "verbatim": ScoreScale("verbatim repetition", 1),
    "structure_kept": ScoreScale("retention of the target structure", 1),
    "error": ScoreScale("error by position", 1, higher_is_better=False),
    "aligned_error": ScoreScale("error by alignment", 1, higher_is_better=False),
    "score_0_3": ScoreScale("score (0 to 3)", 3),
    "edits": ScoreScale("word edit distance", math.inf, higher_is_better=False),
    "character_edits": ScoreScale("character edit distance", math.inf, higher_is_better=False),
} | {
    count: ScoreScale(f"number of {count}", math.inf, higher_is_better=False)
    for count in ("omissions", "substitutions", "additions", "transpositions", "inflections", "insertions")
}


@dataclass
class StudyDesign:
    """The trials that can be analysed: those that have the score and a level of every factor."""

    trials: pd.DataFrame
    """Each factor is a categorical column, with its levels in the order in which they first appear."""
    factors: list[str]
    score: str

    @classmethod
    def from_trials(cls, trials: pd.DataFrame, factors: Sequence[str], score: str) -> StudyDesign:
        if score not in SCALES:
            raise InputError(f"There is no score {score!r}. {format_suggestions(score, SCALES)}")
        if score not in trials or trials[score].isna().all():
            raise InputError(f"No trial has the score {score!r}, so it cannot be analysed. Choose another `score`.")
        levels = pd.DataFrame({factor: _convert_to_levels(trials[factor]) for factor in factors}, index=trials.index)
        is_usable = levels.notna().all(axis=1) & trials[score].notna()
        if not is_usable.any():
            raise InputError(f"No trial has both {score} and a value in each of {', '.join(factors)}.")
        usable_trials = trials[is_usable].astype({score: float})
        for factor, column in levels[is_usable].items():
            usable_trials[factor] = pd.Categorical(column, categories=column.unique())
        return cls(usable_trials, list(factors), score)

    @property
    def scale(self) -> ScoreScale:
        return SCALES[self.score]

    @property
    def has_participants(self) -> bool:
        return "participant" in self.trials

    @cached_property
    def groups(self) -> list[str]:
        """The factors that divide the participants. One named `group` does so even if their names recur across it."""
        if not self.has_participants:
            return []
        return [factor for factor in self.factors if is_group_column(factor) or self.is_between(factor, "participant")]

    def get_levels(self, factor: str) -> list[str]:
        return list(self.trials[factor].cat.categories)

    def is_between(self, factor: str, unit: str) -> bool:
        return bool(self.trials.groupby(unit)[factor].nunique().max() == 1)

    def is_crossed(self, factors: Sequence[str]) -> bool:
        """Return whether every combination of these factors' levels has a trial."""
        combinations = math.prod(len(self.get_levels(factor)) for factor in factors)
        return self.trials.groupby(list(factors), observed=True).ngroups == combinations

    def is_replicated(self, factors: Sequence[str]) -> bool:
        """Return whether every cell of `factors` has several participants and items, which intervals require."""
        sampled = [unit for unit in ("participant", "item") if unit in self.trials and self.trials[unit].nunique() > 1]
        counts = self.trials.groupby(list(factors), observed=True)[sampled].nunique()
        return bool((counts > 1).all(axis=None))

    @cached_property
    def units(self) -> TrialIndices:
        return get_trial_units(self.trials)

    def build_summary_table(self) -> pd.DataFrame:
        """Return a row for each factor, which says whether it varies between or within participants and items."""

        def describe_variation(factor: str, unit: str) -> str:
            if unit not in self.trials:
                return ""
            return "between" if self.is_between(factor, unit) else "within"

        rows = [
            (
                factor,
                len(self.get_levels(factor)),
                describe_variation(factor, "participant"),
                describe_variation(factor, "item"),
            )
            for factor in self.factors
        ]
        return pd.DataFrame(rows, columns=["factor", "levels", "participants", "items"])


def is_group_column(name: str) -> bool:
    return name.lower() == "group"


def get_trial_units(trials: pd.DataFrame) -> TrialIndices:
    """Return each trial's participant and item. Without a participant column, all trials count as one participant's."""
    participants = trials["participant"] if "participant" in trials else pd.Series(0, index=trials.index)
    return TrialIndices.from_labels(participants, trials["item"])


def list_score_columns(trials: pd.DataFrame) -> list[str]:
    """Return the outcomes that some trial has."""
    return [name for name in (*SCALES, "no_response", "rater") if name in trials and trials[name].notna().any()]


def check_design(trials: pd.DataFrame, by: Sequence[str]) -> None:
    """Refuse factors that cannot be analysed."""
    if len(by) > MAX_FACTOR_COUNT:
        raise InputError(f"--by names {len(by)} columns, and the limit is {MAX_FACTOR_COUNT}.")
    for factor in by:
        if factor in ("participant", "item"):
            raise InputError(f"--by {factor} is not needed: the report always has a row for each {factor}.")
        if factor in SCALES or factor in ("response", "rater"):
            raise InputError(f"--by {factor}: that is an outcome. Name a column of the design, such as a group.")
        if factor not in trials:
            columns = set(trials.columns) - set(SCALES) - {"participant", "item", "response", "rater"}
            raise InputError(f"--by {factor}: the responses have no such column. {format_suggestions(factor, columns)}")
        if factor in RESULT_COLUMNS:
            raise InputError(f"--by {factor}: the results have a column of that name. Rename yours.")
        if by.count(factor) > 1:
            raise InputError(f"--by names {factor} twice.")
        level_count = _convert_to_levels(trials[factor]).nunique()
        if level_count < 2:
            raise InputError(f"--by {factor}: that column has fewer than two values, so there is nothing to compare.")
        if _is_continuous(trials, factor):
            raise InputError(
                f"--by {factor}: that column is continuous, with {level_count:,} distinct "
                f"values, and --by compares categories. To adjust for it, give --covariate {factor}. To compare "
                "ranges of it, or categories that it codes, add a column that labels them with text."
            )
    if (cell_count := _count_cells(trials, by)) > MAX_CELL_COUNT:
        raise InputError(
            f"--by {', '.join(by)} makes {cell_count:,} combinations of levels, and the limit is {MAX_CELL_COUNT}."
        )


def _is_continuous(trials: pd.DataFrame, column: str) -> bool:
    """Return whether `column` holds numbers or ages that few participants share, or that form many groups."""
    levels = _convert_to_levels(trials[column]).dropna()
    level_count = levels.nunique()
    if is_group_column(column) or level_count <= 3 or "participant" not in trials:
        return False
    is_numeric = levels.drop_duplicates().str.fullmatch(NUMBER.pattern).mean() > 0.5
    if column not in AGE_COLUMNS and (not is_numeric or trials["participant"].nunique() == 1):
        return False
    describes_participants = column in AGE_COLUMNS or levels.groupby(trials["participant"]).nunique().max() == 1
    if describes_participants and level_count > MAX_NUMERIC_LEVEL_COUNT:
        return True
    return bool(trials["participant"].groupby(levels).nunique().median() < 2)


def get_default_factors(trials: pd.DataFrame, stimulus_factors: Sequence[str]) -> list[str]:
    """Return the column `group`, then the stimuli's factors or else `condition`, as far as the limits allow."""
    groups = [name for name in trials.columns if is_group_column(name)]
    if len(groups) + len(stimulus_factors) > MAX_FACTOR_COUNT or RESULT_COLUMNS.intersection(stimulus_factors):
        stimulus_factors = []
    factors: list[str] = []
    for name in dict.fromkeys([*groups, *(stimulus_factors or ["condition"])]):
        if _convert_to_levels(trials[name]).nunique() > 1 and _count_cells(trials, [*factors, name]) <= MAX_CELL_COUNT:
            factors.append(name)
    return factors


def _convert_to_levels(column: pd.Series) -> pd.Series:
    """Return a column's values as text. Blank cells are missing."""
    text = column.astype("string")
    return text.mask(text == "")


def _count_cells(trials: pd.DataFrame, factors: Sequence[str]) -> int:
    return math.prod(_convert_to_levels(trials[factor]).nunique() for factor in factors)
