"""Which rows of a user's table of words make up each text, and how they are joined."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from memling.lm.surprisal.row_order import group_rows_in_order
from memling.lm.surprisal.spacing import AMBIGUOUS_MARKS, has_attached_punctuation, infer_separators
from memling.lm.surprisal.tables import ColumnRoles, WordTable, format_ignore_option, has_regions
from memling.runs.progress import log

WordRows = list[list[int]]
"""For each word of a text, the indices of the rows that have it."""
SEPARATOR_OF_CELL = {
    **dict.fromkeys(["1", "1.0", "true", "yes"], " "),
    **dict.fromkeys(["0", "0.0", "false", "no"], ""),
}
MAX_SUGGESTED_COLUMN_COUNT = 2
MAX_SEARCHED_COLUMN_COUNT = 12


class JoinedText(NamedTuple):
    words: tuple[str, ...]
    separators: tuple[str, ...]
    """The string between each word and the next."""


def find_texts(table: WordTable, roles: ColumnRoles, spacing: str) -> dict[JoinedText, WordRows]:
    """Return each distinct text with the rows of its words, or raise one error for all of the table's problems.

    An empty region is in no text.
    """
    _check_empty_cells(table, roles)
    if roles.position:
        presentations = _group_rows_by_position(table, roles, roles.position)
    else:
        presentations = [[[row] for row in rows.tolist()] for rows in group_rows_in_order(table, roles)]
    words = table.get_cells(roles.word).tolist()
    presentations = [[rows for rows in word_rows if words[rows[0]]] for word_rows in presentations]
    presentations = [word_rows for word_rows in presentations if word_rows]
    if not presentations and not any(words):
        table.problems.append(f"{table.name}: every {roles.word!r} cell is empty.")

    texts: dict[JoinedText, WordRows] = {}
    for text, word_rows in zip(_join_cells(table, roles, presentations, spacing), presentations, strict=True):
        for text_rows, rows in zip(texts.setdefault(text, [[] for _ in word_rows]), word_rows, strict=True):
            text_rows += rows
    table.raise_problems()
    if not roles.text and len(presentations) == 1:
        log.warning("%s is read as one text. To divide it, name a column with --column text=HEADER.", table.name)
    # The order of the texts decides how they are batched, and so the last digits of their scores.
    return dict(sorted(texts.items()))


def _check_empty_cells(table: WordTable, roles: ColumnRoles) -> None:
    for header in roles.text:
        (rows,) = np.nonzero(table.get_cells(header) == "")
        if len(rows):
            table.add_problem(rows[0], f"the {header!r} cell is empty. Fill it.")
    (rows,) = np.nonzero(table.get_cells(roles.word) == "")
    if not len(rows) or has_regions(table, roles):
        return
    (null_rows,) = np.nonzero(table.table.iloc[:, table.headers.index(roles.word)].isna())
    if len(null_rows):
        table.add_problem(
            null_rows[0],
            f"the {roles.word!r} cell is a missing value. pandas reads words such as 'null' and 'None' as missing "
            "unless `keep_default_na=False`. For an empty region, use ''.",
        )
    elif not roles.position:
        table.add_problem(
            rows[0],
            f"the {roles.word!r} cell is empty. If a word is missing, fill it in. If the row is an empty region, "
            "number the regions in a column `position`.",
        )


def _group_rows_by_position(table: WordTable, roles: ColumnRoles, header: str) -> list[WordRows]:
    """Group rows that have positions. They may be in any order, and a word may have any number of rows."""
    numbers = table.parse_integers(header)
    if numbers.isna().any():
        row = int(np.argmax(numbers.isna()))
        table.add_problem(
            row,
            f"{header!r} must be a whole number, not {table.get_cells(header)[row]!r}. If it is not the position of "
            f"a word in its text, use {format_ignore_option(header)}.",
        )
        return []
    # A condition divides a text if it shares positions with another. Otherwise it describes single words.
    slot_count = table.count_groups([*roles.text, header])
    conditions = [name for name in roles.conditions if table.count_groups([*roles.text, header, name]) > slot_count]
    text_headers = [*roles.text, *conditions]

    texts: dict[int, dict[int, list[int]]] = {}
    text_ids = table.get_group_ids(text_headers).tolist()
    for row, (text_id, position) in enumerate(zip(text_ids, map(int, numbers), strict=True)):
        texts.setdefault(text_id, {}).setdefault(position, []).append(row)
    _check_conflicts(table, roles, header, text_headers, list(texts.values()))
    _check_gaps(table, roles, header, conditions, list(texts.values()))
    return [
        [rows_by_position[position] for position in sorted(rows_by_position)] for rows_by_position in texts.values()
    ]


def _check_conflicts(
    table: WordTable, roles: ColumnRoles, header: str, text_headers: list[str], texts: Sequence[dict[int, list[int]]]
) -> None:
    words = table.get_cells(roles.word).tolist()
    conflicts = (
        (position, rows[0], row)
        for rows_by_position in texts
        for position, rows in rows_by_position.items()
        for row in rows
        if words[row] != words[rows[0]]
    )
    if conflict := next(conflicts, None):
        position, first_row, row = conflict
        options = " ".join(f"--by {name!r}" for name in _find_separating_columns(table, roles, header, text_headers))
        table.add_problem(
            row,
            f"position {position} has {words[row]!r}, but {words[first_row]!r} in line {table.lines[first_row]}. If "
            f"these are different texts, add {options or '--by COLUMN'}. If they are one text, correct the word, or "
            f"if {header!r} is not the position in that text, use {format_ignore_option(header)}.",
        )


def _find_separating_columns(
    table: WordTable, roles: ColumnRoles, header: str, text_headers: list[str]
) -> Sequence[str]:
    """Return the fewest columns that, added to `text_headers`, leave one word at each position."""
    text_counts = {name: table.count_groups([*text_headers, name]) for name in (*roles.unassigned, *roles.participants)}
    candidates = sorted(text_counts, key=text_counts.__getitem__)[:MAX_SEARCHED_COLUMN_COUNT]
    positions = table.parse_integers(header)
    for column_count in range(1, MAX_SUGGESTED_COLUMN_COUNT + 1):
        for names in combinations(candidates, column_count):
            headers = [*text_headers, *names]
            if (positions.groupby(table.get_group_ids(headers)).min() > 1).any():
                continue
            if table.count_groups([*headers, header]) == table.count_groups([*headers, header, roles.word]):
                return names
    return []


def _check_gaps(
    table: WordTable, roles: ColumnRoles, header: str, conditions: list[str], texts: Sequence[dict[int, list[int]]]
) -> None:
    first_position = min(1, *map(min, texts))
    gaps = [
        (rows_by_position[position][0], position - 1)
        for rows_by_position in texts
        for previous, position in pairwise([first_position - 1, *sorted(rows_by_position)])
        if position > previous + 1
    ]
    if not gaps:
        return
    row, position = gaps[0]
    message = f"this text has no word at position {position}, so the context of the later ones is unknown. "
    if len(gaps) > 1:
        lines = ", ".join(str(table.lines[row]) for row, _ in gaps[1:11])
        message += f"The table has {len(gaps):,} gaps; the next ones precede lines {lines}. "
    message += f"Add a row for it, with an empty {roles.word!r} cell if nothing was shown there. "
    if any(name in roles.text for name in roles.participants):
        message += "If another participant has the row, leave the participant out of --by. "
    for name in conditions:
        message += f"If {name!r} does not divide texts, use {format_ignore_option(name)}. "
    table.add_problem(row, f"{message}If no word is missing, {format_ignore_option(header)} reads the rows in order.")


def _join_cells(
    table: WordTable, roles: ColumnRoles, presentations: Sequence[WordRows], spacing: str
) -> list[JoinedText]:
    words = table.get_cells(roles.word).tolist()
    declared = _read_declared_separators(table, roles.space_after)
    is_split_at_spaces = has_attached_punctuation(words)

    @cache
    def get_default_separators(cells: tuple[str, ...]) -> Sequence[str | None]:
        if spacing == "printed":
            return infer_separators(cells, is_split_at_spaces)
        return [" " if spacing == "spaces" else ""] * (len(cells) - 1)

    texts, ambiguous_rows, conflicting_rows = [], [], []
    for word_rows in presentations:
        cells, separators = tuple(words[rows[0]] for rows in word_rows), []
        for (rows, next_rows), default in zip(pairwise(word_rows), get_default_separators(cells), strict=True):
            values = {declared[row] for row in rows if row in declared} if declared else set()
            if len(values) > 1:
                conflicting_rows.append(rows[0])
            separator = min(values, default=default)
            if separator is None:
                ambiguous_rows.append(rows[0] if words[rows[0]] in AMBIGUOUS_MARKS else next_rows[0])
            separators.append(separator or "")
        texts.append(JoinedText(cells, tuple(separators)))
    if conflicting_rows:
        table.add_problem(conflicting_rows[0], f"the rows of this word disagree in {roles.space_after!r}.")
    if ambiguous_rows:
        marks = " ".join(sorted({words[row] for row in ambiguous_rows}))
        table.add_problem(
            ambiguous_rows[0],
            f"these marks are printed both with and without spaces: {marks}. Add a column `space_after` with yes or "
            "no where it matters, or use --set spacing=spaces to put a space between all cells.",
        )
    return texts


def _read_declared_separators(table: WordTable, header: str | None) -> dict[int, str]:
    """Return the separator after each row whose `space_after` cell is filled."""
    if header is None:
        return {}
    cells = table.get_cells(header).str.lower()
    (invalid_rows,) = np.nonzero(~cells.isin(["", *SEPARATOR_OF_CELL]))
    if len(invalid_rows):
        table.add_problem(invalid_rows[0], f"{header!r} must be yes, no or empty, not {cells[invalid_rows[0]]!r}.")
    return {row: SEPARATOR_OF_CELL[cell] for row, cell in enumerate(cells) if cell in SEPARATOR_OF_CELL}
