"""Accounts for every response cell: each is scored, or is listed as missing or excluded with its location."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import pandas as pd

from memling.errors import format_suggestions
from memling.files.columns import normalize_names
from memling.files.sheets import normalize_header
from memling.responses.reading.ambiguities import Ambiguities
from memling.responses.reading.cells import split_tokens

MISSING = "<NA>"
"""Stands in `response` for a DataFrame's missing value."""
UNSCORED_COLUMNS = ("status", "reason", "sheet", "row", "column", "participant", "item", "target", "cell")


class CellTable:
    """The response cells of a file, of which `table` has those that are still to be scored.

    `table` and `locations` have the same index, which gives each cell's location as an error message does.
    """

    def __init__(self, table: pd.DataFrame, locations: pd.DataFrame) -> None:
        self.table = table
        self.locations = locations
        self._removed: list[pd.DataFrame] = []

    def remove_cells(self, mask: pd.Series[bool], status: Literal["missing", "excluded"], reason: str) -> None:
        """Move the rows of `table` that `mask` selects to the unscored cells."""
        if mask.any():
            rows = self.table[mask].reindex(columns=["participant", "item", "target", "response"], fill_value="")
            self._removed.append(rows.rename(columns={"response": "cell"}).assign(status=status, reason=reason))
            self.table = self.table[~mask]

    def build_unscored_table(self) -> pd.DataFrame:
        """Return a row for each cell that was removed, in the order of the file."""
        if not self._removed:
            return pd.DataFrame(columns=list(UNSCORED_COLUMNS))
        unscored = self.locations[["sheet", "row", "column"]].join(pd.concat(self._removed), how="inner")
        return unscored[list(UNSCORED_COLUMNS)].replace({"cell": {MISSING: ""}}).reset_index(drop=True)


class ExclusionRule(NamedTuple):
    """One value of the setting `exclude`: `COLUMN=VALUE` or `COLUMN!=VALUE`."""

    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(.+?)(!?=)(.*)", text, re.DOTALL)
        if not match:
            raise ValueError("write each as COLUMN=VALUE or COLUMN!=VALUE, as in --exclude participant=c07")
        return cls(*(part.strip() for part in match.groups()))

    def __str__(self) -> str:
        return "".join(self)

    def match_values(self, values: pd.Series[str]) -> pd.Series[bool]:
        """Return a mask of the `values` that equal the rule's value: exactly if any does, or else ignoring case."""
        exact = values == self.value
        if exact.any():
            return exact
        if normalize_header(self.column) == "target":
            return values.map(split_tokens) == split_tokens(self.value)
        return normalize_names(values) == normalize_names(pd.Series([self.value])).iloc[0]

    def select_values(self, values: pd.Series[str]) -> pd.Series[bool]:
        matches = self.match_values(values)
        return matches if self.operator == "=" else ~matches


class Exclusions:
    """Applies the setting `exclude`. A rule's column may come from the responses, the participants or the stimuli."""

    def __init__(self, rules: Sequence[str], ambiguities: Ambiguities) -> None:
        self.pending = [ExclusionRule.parse(rule) for rule in rules]
        self.ambiguities = ambiguities
        self._seen_columns: set[str] = set()
        self._seen_values: dict[ExclusionRule, list[str]] = {}

    def is_sheet_excluded(self, title: str, titles: Sequence[str]) -> bool:
        rules = [rule for rule in self.pending if normalize_header(rule.column) == "sheet"]
        return any(rule.select_values(pd.Series(titles, list(titles)))[title] for rule in rules)

    def apply_rules(self, cells: CellTable, columns: pd.DataFrame, sheet_titles: Sequence[str] = ()) -> None:
        """Apply the pending rules whose value is in `columns`, which is indexed as `cells.table` is."""
        self._seen_columns.update(columns.columns)
        headers = {normalize_header(header): header for header in columns.columns}
        for rule in [rule for rule in self.pending if normalize_header(rule.column) in headers]:
            values = columns[headers[normalize_header(rule.column)]].astype(str)
            self._seen_values[rule] = [
                *values.unique(),
                *(sheet_titles if normalize_header(rule.column) == "sheet" else ()),
            ]
            if rule.match_values(pd.Series(self._seen_values[rule], dtype=str)).any():
                self.pending.remove(rule)
                is_excluded = rule.select_values(values).reindex(cells.table.index, fill_value=False)
                cells.remove_cells(is_excluded, "excluded", f"--exclude {rule}")

    def check_all_applied(self) -> None:
        for rule in self.pending:
            if rule in self._seen_values:
                problem = f"no row has that value. {format_suggestions(rule.value, set(self._seen_values[rule]))}"
            else:
                problem = f"there is no column {rule.column!r}. {format_suggestions(rule.column, self._seen_columns)}"
            self.ambiguities.add_problem([f"--exclude {rule}"], problem)
