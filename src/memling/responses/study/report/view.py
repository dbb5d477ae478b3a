"""A study's tables, and how their numbers are written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from memling.responses.study.design import SCALES, ScoreScale
from memling.responses.study.effects import CROSS
from memling.runs.run import Run

Row = Mapping[Any, Any]

TEMPLATE = "responses/study/report/report.jinja"
MAX_INTERVAL_BOUND = 1000
"""A larger bound is beyond the range of every score. A mean of very few trials can have one on the log scale."""
TABLE_DESCRIPTIONS = {
    "participants": "Each participant's total and mean on the analysed score, and their means on the other scores.",
    "means": "The mean of each group, condition and combination, with its 95% interval from low to high.",
    "tests": "The quasi-F test of each factor and interaction. An interaction must also hold in log odds.",
    "differences": "Level minus reference, with a 95% interval. p_holm is adjusted for the factor's comparisons.",
    "adjustment": "The covariates of each group factor, or the reason why its comparisons are not adjusted.",
    "group_ages": "The ages of each group, in months.",
    "scores": "The mean of every score over the trials of each group and condition.",
    "age": "The change in the score for each year of age. The ages are in months.",
    "positions": "The share of words repeated correctly, by position in the target.",
    "item_scores": "Each sentence's mean score, and its correlation with the rest of the test.",
    "reliability": "Cronbach's alpha.",
    "auc": "The area under the ROC curve.",
    "roc": "The share of the lower group at or below each threshold, and of the higher group above it.",
    "agreement": "Agreement with the rater, kappa, Spearman's rho over trials, and Pearson's r over participants.",
    "marks": "The trials that got each of the rater's marks.",
    "disagreements": "The trials on which the rater's mark and the score disagree.",
    "fit": "The correlation of the people with a recall run's models and with each baseline, and its ceiling.",
    "fit_grid": "The correlation of each capacity and epoch on all the items, which flatters the best.",
    "design": "The factors, and whether each varies between or within participants and items.",
    "trials": "Every response, with all its scores.",
    "unscored": "The cells that were missing or excluded, with the sheet and row of each.",
}


@dataclass
class Study:
    tables: Mapping[str, pd.DataFrame]
    """The tables of `analyse_study`, and `trials`."""
    score: str
    noun: str = "participant"
    """The word for a participant in the report, such as "model"."""
    _rows: dict[str, list[Row]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def from_run(cls, run: Run) -> Study:
        stored_names = run.tables
        tables = {name: run.table(name) for name in TABLE_DESCRIPTIONS if name in stored_names}
        return cls(tables, run.manifest["settings"]["score"])

    @property
    def scale(self) -> ScoreScale:
        return SCALES[self.score]

    @cached_property
    def factors(self) -> list[str]:
        return [row["factor"] for row in self.get_rows("design")]

    @property
    def groups(self) -> list[str]:
        """The factors that divide the participants."""
        return [factor for factor in self.factors if factor in self.tables.get("participants", ())]

    @property
    def participant_count(self) -> int:
        """The number of participants who were analysed, or 0 if the trials have no `participant` column."""
        return int(self.get_rows("means")[0].get("participants", 0))

    @property
    def has_ages(self) -> bool:
        return "group_ages" in self.tables or "age" in self.tables

    @property
    def sampling_units(self) -> str:
        """The units over which intervals are computed, as a phrase."""
        if self.participant_count < 2:
            return "items"
        return f"{self.noun}s and items" if self.get_rows("means")[0]["items"] > 1 else f"{self.noun}s"

    def get_rows(self, table: str) -> list[Row]:
        """Return a table's rows, or none if the study lacks it."""
        if table not in self._rows:
            self._rows[table] = list(self.tables[table].to_dict("records")) if table in self.tables else []
        return self._rows[table]

    def select_means(self, factors: list[str]) -> pd.DataFrame:
        """Return the means for each combination of these factors' levels."""
        table = self.tables["means"]
        return table[table["term"] == CROSS.join(factors)]

    @property
    def multiplier(self) -> int:
        """Shares are shown as percentages."""
        return 100 if self.scale.maximum == 1 else 1

    @property
    def digits(self) -> int:
        return 1 if self.scale.maximum == 1 else 2

    @property
    def axis_label(self) -> str:
        return f"{self.scale.label} (%)" if self.scale.maximum == 1 else self.scale.label

    def format_number(self, value: float, sign: str = "") -> str:
        return f"{self.multiplier * value:{sign}z.{self.digits}f}"

    def format_mean(self, row: Row) -> str:
        percent = "%" if self.scale.maximum == 1 else ""
        return self.format_number(row["mean"]) + percent + format_confidence_interval(row, self.multiplier, self.digits)

    def format_change(self, row: Row, column: str) -> str:
        points = " percentage points" if self.scale.maximum == 1 else ""
        return (
            self.format_number(row[column], "+")
            + points
            + format_confidence_interval(row, self.multiplier, self.digits)
        )


def format_confidence_interval(row: Row, multiplier: int = 1, digits: int = 2) -> str:
    """Return the interval of `row` with a leading space, or "" if a bound is NaN or beyond `MAX_INTERVAL_BOUND`."""
    low, high = multiplier * row["low"], multiplier * row["high"]
    if not (abs(low) < MAX_INTERVAL_BOUND and abs(high) < MAX_INTERVAL_BOUND):
        return ""
    return f" (95% CI {low:.{digits}f} to {high:.{digits}f})"


def format_p_value(p: float) -> str:
    if math.isnan(p):
        return ""
    if p > 0.999:
        return "> .999"
    return "< .001" if p < 0.001 else f"{p:.3f}".removeprefix("0")


def format_p_statement(p: float) -> str:
    return f"p = {format_p_value(p)}" if 0.001 <= p <= 0.999 else f"p {format_p_value(p)}"
