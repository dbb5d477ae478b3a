"""A user's table of words: reading it, and assigning each column's role from the settings or its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from memling.corpus.lines import Ints
from memling.errors import InputError, format_suggestions, format_truncated_list
from memling.files.inputs import TableArg, describe_input
from memling.files.sheets import Columns, MissingColumnsError, normalize_header, read_sheets, read_single_column
from memling.files.tables import unescape_cell
from memling.files.text import read_text
from memling.lm.scoring.sentences import clean_text
from memling.lm.settings import SurprisalSettings

# Headers are matched by `normalize_header`, without underscores and dots.
WORD_HEADERS = ("word", "content")
TEXT_HEADERS = "textid item itemid itemnumber itemnum itemno story storyid".split()
POSITION_HEADERS = (
    "zone wordposition wordpos wordnumber wordnum wordno wordnr wordindex wordidx wnum positionintext"
).split()
REGION_HEADERS = "region regionnumber regionnum regionid regionindex".split()
CONDITION_HEADERS = "condition conditionname cond version variant".split()
PARTICIPANT_HEADERS = (
    "participant participantid subject subjectid subj subjid reader readerid worker workerid pp ppnr"
).split()


class VerbatimColumns(Columns):
    """Keeps the headers' spelling, since the table is returned. Any one of `optional` marks the header row."""

    def parse_header(self, row: Sequence[str]) -> list[str] | None:
        is_header = any(normalize_header(cell) in self.optional for cell in row)
        return [unescape_cell(cell.strip()) for cell in row] if is_header else None

    def create_missing_error(self, path: Path, description: str) -> MissingColumnsError:
        return MissingColumnsError(
            f"{super().create_missing_error(path, description)} Name your own with --column word=HEADER."
        )


def read_words(source: TableArg, settings: SurprisalSettings) -> tuple[pd.DataFrame, list[int]]:
    """Return the table, and the line of each row. A DataFrame is kept as it is, and a file's cells are text."""
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise InputError("The DataFrame has no words.")
        return source, list(range(1, len(source) + 1))
    keys = [normalize_header(settings.columns["word"])] if "word" in settings.columns else WORD_HEADERS
    header, *cells = _read_nonempty_lines(Path(source), settings.encoding) or [(0, "")]
    if normalize_header(header[1]) in keys and cells:
        # In a single column, commas and quotes belong to the words, and the word "word" is not a repeated header.
        return pd.DataFrame({header[1]: [word for _, word in cells]}), [line for line, _ in cells]
    sheets = read_sheets(source, VerbatimColumns(keys[:1], keys), settings.encoding)
    tables = {title: table for title, table in sheets.tables.items() if not table.empty}
    if len(tables) > 1:
        raise InputError(
            f"{describe_input(source)} has words on several sheets ({format_truncated_list(tables)}). "
            "Save one on its own."
        )
    (table,) = tables.values()
    if len(table.columns) == 1:
        raise InputError(f"{describe_input(source)} has a single column, so its first line must be the header alone.")
    return table.reset_index(drop=True), table.index.tolist()


def _read_nonempty_lines(path: Path, encoding: str) -> list[tuple[int, str]]:
    """Return a file's numbered lines, each read as one cell. A workbook has some only if it has a single column."""
    if path.suffix.lower() == ".xlsx":
        return list((read_single_column(path, encoding) or {}).items())
    lines = enumerate(map(str.strip, read_text(path, encoding).split("\n")), 1)
    return [(number, unescape_cell(_strip_quotes(line))) for number, line in lines if line]


def _strip_quotes(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch('"([^"]|"")+"', cell) else cell


@dataclass
class WordTable:
    """A user's table. Ambiguities are collected in `problems`, so that one error lists them all."""

    table: pd.DataFrame
    lines: Sequence[int]
    name: str
    problems: list[str] = field(default_factory=list)
    _cells: dict[str, pd.Series[str]] = field(default_factory=dict)

    @property
    def headers(self) -> list[str]:
        return [str(column) for column in self.table.columns]

    def format_location(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}"

    def add_problem(self, row: int, message: str) -> None:
        self.problems.append(f"{self.format_location(row)}: {message}")

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))

    def find_header(self, name: str) -> str:
        """Return the header that equals `name` in any letter case."""
        matches = [header for header in self.headers if normalize_header(header) == normalize_header(name)]
        if not matches:
            raise InputError(f"{self.name} has no column {name!r}. {format_suggestions(name, self.headers)}")
        if len(matches) > 1:
            raise InputError(f"{self.name}: the column {name!r} appears twice. Rename one.")
        return matches[0]

    def get_cells(self, header: str) -> pd.Series[str]:
        """Return a column as text with normalized white space, indexed by row from 0. A missing value is ""."""
        if header not in self._cells:
            column = self.table.iloc[:, self.headers.index(header)]
            codes, values = pd.factorize(column.astype("string").fillna(""))
            normalized = np.array([" ".join(clean_text(value).split()) for value in values], object)
            self._cells[header] = pd.Series(normalized[codes], dtype=object)
        return self._cells[header]

    def parse_integers(self, header: str) -> pd.Series[float]:
        """Return a column as numbers, with NaN in each cell that is not an integer."""
        numbers = pd.to_numeric(self.get_cells(header), errors="coerce")
        return numbers.where(numbers % 1 == 0)

    def get_group_ids(self, headers: Sequence[str]) -> Ints:
        """Return for each row an id that is shared by the rows with equal cells under `headers`."""
        if not headers:
            return np.zeros(len(self.table), np.int64)
        cells = pd.DataFrame({header: self.get_cells(header) for header in headers})
        return np.asarray(cells.groupby(list(cells.columns), sort=False).ngroup(), np.int64)

    def count_groups(self, headers: Sequence[str]) -> int:
        return int(self.get_group_ids(headers).max()) + 1


@dataclass(frozen=True)
class ColumnRoles:
    """The headers that have each role."""

    word: str
    text: list[str]
    """The text column, if any, and those of the setting `by`."""
    position: str | None
    space_after: str | None
    conditions: list[str]
    participants: list[str]
    """These may also be in `text`, if `by` names them."""
    unassigned: list[str]
    """The columns that are neither ignored nor used above, and the `conditions`."""


def assign_roles(table: WordTable, settings: SurprisalSettings, output_columns: Sequence[str]) -> ColumnRoles:
    """Find the role of each column. Headers that end in one of `output_columns` are from an earlier call."""
    declared = {role: table.find_header(name) for role, name in settings.columns.items()}
    by = [table.find_header(name) for name in settings.by]
    excluded = {*declared.values(), *by, *map(table.find_header, settings.ignore_columns)}
    available = sorted(
        name for name in table.headers if name not in excluded and not name.endswith(tuple(output_columns))
    )

    def find_column(*names: str) -> str | None:
        return next((table.find_header(header) for name in names for header in _match_headers(available, [name])), None)

    word = declared.get("word") or find_column(*WORD_HEADERS)
    if word is None:
        raise InputError(f"{table.name} has no column 'word'. Name your own with --column word=HEADER.")
    text = declared.get("text") or find_column("text") or _infer_text_column(table, available, word)
    text_headers = [text, *by] if text else by
    position = declared.get("position") or find_column("position")
    position = position or _infer_position_column(table, available, word, text_headers)
    space_after = declared.get("space_after") or find_column("spaceafter")
    participants = _match_headers([*available, *by], PARTICIPANT_HEADERS)
    assigned = {word, text, position, space_after, *participants}
    return ColumnRoles(
        word,
        text_headers,
        position,
        space_after,
        _match_headers(available, CONDITION_HEADERS),
        participants,
        [header for header in available if header not in assigned],
    )


def has_regions(table: WordTable, roles: ColumnRoles) -> bool:
    """Return whether the rows are regions, which may have any number of words."""
    return bool(_match_headers(table.headers, REGION_HEADERS)) or any(
        " " in cell for cell in table.get_cells(roles.word)
    )


def format_ignore_option(header: str) -> str:
    return f"--ignore-column {header!r}"


def _match_headers(headers: Sequence[str], names: Sequence[str]) -> list[str]:
    return [header for header in headers if normalize_header(header).replace("_", "").replace(".", "") in names]


def _infer_text_column(table: WordTable, available: Sequence[str], word: str) -> str | None:
    candidates = _match_headers(available, TEXT_HEADERS)
    if not candidates:
        return None
    group_count = table.count_groups(candidates)
    if any(table.count_groups([header]) < group_count for header in candidates):
        table.problems.append(
            f"{table.name}: the columns {candidates} divide the rows differently, and each may identify the texts. "
            "Choose with --column text=HEADER, and add --by HEADER if it takes both."
        )
    elif 1 < group_count == table.count_groups([*candidates, word]):
        table.problems.append(
            f"{table.name}: {candidates[0]!r} has another value for each word. If each word is a text of its own, add "
            f"--column text={candidates[0]!r}. Otherwise add {format_ignore_option(candidates[0])}."
        )
    return candidates[0]


def _infer_position_column(
    table: WordTable, available: Sequence[str], word: str, text_headers: Sequence[str]
) -> str | None:
    candidates = _match_headers(available, POSITION_HEADERS)
    if not candidates:
        regions = _match_headers(available, REGION_HEADERS)
        return next((header for header in regions if _is_region_index(table, header, word, text_headers)), None)
    if any(not table.get_cells(header).equals(table.get_cells(candidates[0])) for header in candidates):
        table.problems.append(
            f"{table.name}: the columns {candidates} differ, and each may be the position of a word in its text. "
            "Choose with --column position=HEADER."
        )
    return candidates[0]


def _is_region_index(table: WordTable, header: str, word: str, text_headers: Sequence[str]) -> bool:
    """Return whether `header` numbers the rows of each text.

    It does not if it is a label, or if a region has several rows.
    """
    if table.parse_integers(header).isna().any():
        return False
    region_headers = [*text_headers, *_match_headers(table.headers, CONDITION_HEADERS), header]
    if table.count_groups(region_headers) == table.count_groups([*region_headers, word]):
        return True
    return bool((np.diff(table.get_group_ids([*text_headers, header])) != 0).all())
