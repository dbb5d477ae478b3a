"""Reading stimuli. The default set is the known part of that of Bannard and Matthews (2008)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from memling.corpus.words import split_words
from memling.errors import InputError, format_truncated_list
from memling.files.columns import add_columns, normalize_names, unify_spellings
from memling.files.inputs import Fingerprint, TableArg, compute_fingerprint, describe_input
from memling.files.sheets import read_table
from memling.runs.progress import log
from memling.stimuli.positions import get_default_scored_positions, parse_scored_positions, parse_structure_positions

BANNARD_MATTHEWS = Path(__file__).with_name("bannard_matthews.csv")
COLUMNS = ("item", "condition", "text")
STRUCTURE_COLUMNS = ("structure_words", "structure")
ONLY_CONDITION = "all"


@dataclass(frozen=True)
class Stimuli:
    """A set of stimuli. Every list has an entry for each row of `table`."""

    source: TableArg
    table: pd.DataFrame
    """The user's table, indexed by line number. It always has the `COLUMNS`."""
    words: list[list[str]]
    scored: list[range]
    """The positions of the words that are scored, from 0."""
    factors: list[str]
    """The columns whose levels make up a condition, if any were declared."""

    @property
    def name(self) -> str:
        """The name of these stimuli in messages."""
        return describe_input(self.source)

    @property
    def fingerprint(self) -> Fingerprint:
        return compute_fingerprint("stimuli", self.source)

    @cached_property
    def structure(self) -> list[tuple[int, ...]] | None:
        """The positions of the target structure's words, from 0, or None if the table has no column for them."""
        columns = [name for name in STRUCTURE_COLUMNS if name in self.table and name not in self.factors]
        if not columns:
            return None
        rows = zip(self.table.index, self.table[columns[0]], self.words, strict=True)
        return [parse_structure_positions(f"{self.name}, line {line}", cell, words) for line, cell, words in rows]

    def to_target_table(self) -> pd.DataFrame:
        """Return the item, the condition, the normalised text as `target`, and then the user's other columns."""
        targets = pd.DataFrame({"target": [" ".join(words) for words in self.words]}, index=self.table.index)
        table = add_columns(self.table.drop(columns="text"), targets)
        first_columns = ["item", "condition", "target"]
        return table[[*first_columns, *table.columns.drop(first_columns)]]


def read_stimuli(
    source: TableArg, encoding: str = "utf-8", factors: Sequence[str] = (), *, any_shared_start: bool = False
) -> Stimuli:
    """Read a file or a DataFrame that has a row for each item and condition.

    Args:
        source: A table with the columns `item` and `text`, and optionally `condition`, `scored` and `structure`.
        encoding: The encoding of a text file.
        factors: Columns whose levels, joined by underscores, are the condition where the table has none.
        any_shared_start: Score the common prefix of an item's texts, even if more than their last word differs.
    """
    table = read_table(source, ["item", "text"], ["condition", "scored", *STRUCTURE_COLUMNS], encoding=encoding)
    return build_stimuli(source, table, factors, any_shared_start=any_shared_start)


def build_stimuli(
    source: TableArg, table: pd.DataFrame, factors: Sequence[str] = (), *, any_shared_start: bool = False
) -> Stimuli:
    """Build stimuli from `table`, which was read from `source`, has text cells, and is indexed by line number."""
    name = describe_input(source)
    factors = list(dict.fromkeys(_find_factor(name, table, factor) for factor in factors))
    table = _add_conditions(name, table, factors)
    _check_items(name, table)

    words = [split_words(text) for text in table["text"]]
    texts_by_item: dict[str, list[list[str]]] = {}
    for line, item, text in zip(table.index, table["item"], words, strict=True):
        if not text:
            raise InputError(f"{name}, line {line}: the text has no words.")
        texts_by_item.setdefault(item, []).append(text)

    cells = table["scored"] if "scored" in table else [""] * len(table)
    scored = []
    for line, item, cell, text in zip(table.index, table["item"], cells, words, strict=True):
        if cell:
            scored.append(parse_scored_positions(f"{name}, line {line}", cell, text))
        else:
            scored.append(get_default_scored_positions(text, texts_by_item[item], any_shared_start))
    return Stimuli(source, table, words, scored, factors)


def _find_factor(name: str, table: pd.DataFrame, factor: str) -> str:
    """Return the header of the column `factor`, ignoring letter case if there is no exact match."""
    header = factor if factor in table else {column.lower(): column for column in table.columns}.get(factor.lower())
    if header is None or header in ("item", "text"):
        other_columns = format_truncated_list(table.columns.drop(["item", "text"])) or "none"
        raise InputError(f"{name} has no column {factor!r} to use as a factor. Its other columns are: {other_columns}.")
    return header


def _add_conditions(name: str, table: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    """Return `table` with a `condition` column, and with one spelling for each item, condition and level."""
    table = table.assign(item=table.groupby(normalize_names(table["item"]))["item"].transform("first"))
    for column in table.columns.intersection(["condition", *factors]):
        empty_lines = table.index[table[column] == ""]
        if len(empty_lines):
            raise InputError(
                f"{name}, line {empty_lines[0]}: the {column!r} cell is empty. Fill it, or delete the row."
            )
        table[column] = unify_spellings(table[column], table["item"])
    if "condition" not in table:
        conditions = table[list(factors)].agg("_".join, axis=1) if factors else ONLY_CONDITION
        table.insert(list(table.columns).index("item") + 1, "condition", conditions)
    return table


def _check_items(name: str, table: pd.DataFrame) -> None:
    duplicates = table[table.duplicated(["item", "condition"])]
    if len(duplicates):
        line, item, condition = duplicates.index[0], duplicates["item"].iloc[0], duplicates["condition"].iloc[0]
        rows = table[(table["item"] == item) & (table["condition"] == condition)].drop(columns=list(COLUMNS))
        varying_columns = rows.columns[rows.nunique() > 1]
        advice = "Give each item a name of its own"
        if len(varying_columns):
            column_names = format_truncated_list(varying_columns)
            advice += f", or name the columns that make up a condition with --factor (among {column_names})"
        raise InputError(f"{name}, line {line}: item {item!r} already has a row for condition {condition!r}. {advice}.")
    sizes = table.groupby("item", sort=False).size()
    if sizes.min() == 1 < sizes.max():
        log.warning("These items have only one condition: %s.", format_truncated_list(sizes.index[sizes == 1]))
