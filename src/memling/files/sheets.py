"""Reading users' tables: CSV, TSV, xlsx and DataFrames."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_high

import pandas as pd

from memling.errors import InputError, format_truncated_list
from memling.files.inputs import TableArg, describe_input
from memling.files.tables import unescape_cell
from memling.files.text import read_text
from memling.files.workbooks import NumberedRows, Worksheet, read_workbook

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_HEADER_LINE = 50

Rows = Iterable[tuple[int, list[str]]]


class MissingColumnsError(InputError):
    """No row of the table is a header with the required columns."""


def normalize_header(cell: str) -> str:
    """Return the key by which headers are compared: "Word count" equals "word_count"."""
    return re.sub(r"[\s-]+", "_", unescape_cell(cell.strip()).lower())


@dataclass(frozen=True)
class Columns:
    """The columns that a reader expects. They are matched in any letter case, and by their `aliases`."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)

    def parse_header(self, row: Sequence[str]) -> list[str] | None:
        """Return the column names if `row` has the required columns, and otherwise None."""
        keys = [normalize_header(cell) for cell in row]
        keys = [key if self.aliases.get(key) in keys else self.aliases.get(key, key) for key in keys]
        if not set(self.required) <= set(keys):
            return None
        known = {*self.required, *self.optional}
        return [key if key in known else unescape_cell(cell.strip()) for key, cell in zip(keys, row, strict=True)]

    def create_missing_error(self, path: Path, description: str) -> MissingColumnsError:
        """Return the error for a table without the header. `description` says what it has instead."""
        required = format_truncated_list(self.required)
        return MissingColumnsError(f"{path} needs a header row with the columns {required}, but {description}.")


@dataclass(frozen=True)
class Sheets:
    """The tables in a file. A text file or a DataFrame has just one, whose title is ""."""

    tables: dict[str, pd.DataFrame]
    without_header: dict[str, NumberedRows] = field(default_factory=dict)
    """The rows of the sheets that have content, but not the header, by title."""
    above_header: dict[str, NumberedRows] = field(default_factory=dict)
    """The rows above the header of each table, by title."""
    hidden_titles: Sequence[str] = ()


def read_table(
    source: TableArg,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    blank: Sequence[str] = (),
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a table as text cells, indexed by line number. A `required` cell may be empty only in a `blank` column."""
    sheets = read_sheets(source, Columns(required, optional, aliases or {}), encoding)
    tables = {title: table for title, table in sheets.tables.items() if not table.empty}
    if len(tables) > 1:
        titles = format_truncated_list(tables)
        raise InputError(
            f"{describe_input(source)} has such a table on several sheets ({titles}). Save one on its own."
        )
    (table,) = tables.values()
    for name in required:
        empty = table.index[table[name] == ""]
        if len(empty) and name not in blank:
            raise InputError(
                f"{describe_input(source)}, line {empty[0]}: the {name!r} cell is empty. Fill it, or delete the row."
            )
    return table


def read_sheets(source: TableArg, columns: Columns, encoding: str = "utf-8", missing_value: str = "") -> Sheets:
    """Read every table that has the header, as text cells indexed by line number.

    Rows above the header, empty rows and empty unnamed columns are skipped. A DataFrame's rows are numbered
    from 1, and its missing values become `missing_value`.
    """
    path = Path(describe_input(source))
    if isinstance(source, pd.DataFrame):
        sheets = Sheets({"": _build_table(*_read_frame_rows(path, source, columns, missing_value))})
    elif path.suffix.lower() == ".xlsx":
        sheets = _find_workbook_tables(path, read_workbook(Path(source)), columns)
    else:
        above, header, rows = _split_at_header(path, read_text(Path(source), encoding), columns)
        sheets = Sheets({"": _build_table(header, rows)}, above_header={"": above})
    if all(table.empty for table in sheets.tables.values()):
        raise InputError(f"{path} has a header but no rows.")
    return sheets


def read_single_column(path: Path, encoding: str) -> dict[int, str] | None:
    """Return the cells of a one-column table by line number, or None if it may have more columns."""
    rows: Rows
    if path.suffix.lower() == ".xlsx":
        sheets = [sheet.rows for sheet in read_workbook(path).values() if sheet.rows]
        if len(sheets) != 1:
            return None
        rows = sheets[0]
    else:
        text = read_text(path, encoding)
        if any(separator in text for separator in "\t;|"):
            return None
        rows = _split_rows(path, io.StringIO(text, newline="\n"), "\t" if path.suffix.lower() == ".tsv" else ",", 0)
    nonempty = {number: [cell.strip() for cell in row if cell.strip()] for number, row in rows}
    if any(len(cells) > 1 for cells in nonempty.values()):
        return None
    return {number: unescape_cell(cells[0]) for number, cells in nonempty.items() if cells}


def parse_delimited_rows(path: Path, text: str, columns: Columns) -> tuple[list[str], Rows]:
    """Return the header, under the first separator that yields one, and the numbered rows below it."""
    return _split_at_header(path, text, columns)[1:]


def _split_at_header(path: Path, text: str, columns: Columns) -> tuple[NumberedRows, list[str], Rows]:
    lines, lines_above = io.StringIO(text, newline="\n"), list[str]()
    for number in range(1, MAX_HEADER_LINE + 1):
        line = lines.readline()[: csv.field_size_limit()]
        for separator in "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|":
            raw_header = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = columns.parse_header(raw_header)
            if header:
                above = [next(csv.reader([line], delimiter=separator)) for line in lines_above]
                body = _validate_rows(path, header, raw_header, _split_rows(path, lines, separator, number))
                return list(enumerate(above, 1)), header, body
        lines_above.append(line)
    first_lines = text.lstrip()[: csv.field_size_limit()].split("\n")[:MAX_HEADER_LINE]
    raise columns.create_missing_error(path, _describe_likely_header(re.split("[,;\t|]", line) for line in first_lines))


def _describe_likely_header(rows: Iterable[Sequence[str]]) -> str:
    """Quote the first row, or if that is as short as a title, the first row of at least median length."""
    nonempty = [cells for row in rows if (cells := [cell.strip() for cell in row if cell.strip()])]
    if not nonempty:
        return "it is empty"
    median_length = median_high(map(len, nonempty))
    cells = (
        nonempty[0]
        if len(nonempty[0]) > median_length / 2
        else next(row for row in nonempty if len(row) >= median_length)
    )
    return f"its header seems to be {', '.join(cells)[:200]!r}"


def _split_rows(path: Path, lines: Iterable[str], separator: str, header_line: int) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t":
        yield from enumerate(map(_split_at_tabs, lines), header_line + 1)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = header_line + 1
    try:
        for row in reader:
            yield number, row
            number = header_line + 1 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: {error}. Put double quotes around the cell, and double those inside it."
        ) from None


def _split_at_tabs(line: str) -> list[str]:
    """With tabs, a line is always one row. Quotes are text, unless they enclose a whole cell, as Excel's do."""
    cells = [cell.strip() for cell in line.split("\t")]
    return [cell[1:-1].replace('""', '"') if re.fullmatch('"([^"]|"")*"', cell) else cell for cell in cells]


def _validate_rows(path: Path, header: list[str], raw_header: list[str], rows: Rows) -> Rows:
    """Yield the data rows, padded to the length of `header`. `raw_header` is the header before normalization."""
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise InputError(f"{path}: the column {min(repeated)!r} appears twice. Rename one.")
    for number, row in rows:
        if "".join(row[len(header) :]).strip():
            raise InputError(
                f"{path}, line {number}: {len(row)} cells under a header of {len(header)}. "
                "Put double quotes around text that contains the separator."
            )
        # The header is repeated where two exports were concatenated.
        if "".join(row).strip() and row not in (header, raw_header):
            yield number, row[: len(header)] + [""] * (len(header) - len(row))


def _read_frame_rows(path: Path, frame: pd.DataFrame, columns: Columns, missing_value: str) -> tuple[list[str], Rows]:
    names = [str(name) for name in frame.columns]
    header = columns.parse_header(names)
    if not header:
        raise columns.create_missing_error(path, _describe_likely_header([names]))
    cells = frame.convert_dtypes().astype("string").fillna(missing_value).to_numpy().tolist()
    return header, _validate_rows(path, header, names, enumerate(cells, 1))


def _find_workbook_tables(path: Path, sheets: Mapping[str, Worksheet], columns: Columns) -> Sheets:
    workbook = {title: sheet.rows for title, sheet in sheets.items()}
    tables, above_header = {}, {}
    for title, rows in workbook.items():
        for index, (_, row) in enumerate(rows[:MAX_HEADER_LINE]):
            header = columns.parse_header(row)
            if header:
                tables[title] = _build_table(header, _validate_rows(path, header, row, rows[index + 1 :]))
                above_header[title] = rows[:index]
                break
    if not tables:
        # A title that is merged across the columns fills them all, so repeats of a cell are not counted.
        first_rows = [[list(dict.fromkeys(row)) for _, row in rows[:MAX_HEADER_LINE]] for rows in workbook.values()]
        widest = max(first_rows, key=lambda rows: max(map(len, rows), default=0), default=[])
        raise columns.create_missing_error(path, _describe_likely_header(widest))
    without_header = {title: rows for title, rows in workbook.items() if rows and title not in tables}
    return Sheets(tables, without_header, above_header, [title for title, sheet in sheets.items() if sheet.is_hidden])


def _build_table(header: list[str], rows: Rows) -> pd.DataFrame:
    cells = {number: [unescape_cell(cell.strip()) for cell in row] for number, row in rows}
    names = [name or f"column_{number}" for number, name in enumerate(header, 1)]
    table = pd.DataFrame(list(cells.values()), index=list(cells), columns=names)
    return table[
        [name for name, header_name in zip(names, header, strict=True) if header_name or (table[name] != "").any()]
    ]
