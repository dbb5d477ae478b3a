"""The cells of an xlsx workbook, as the text that was typed into them."""

import warnings
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

lazy from openpyxl import load_workbook

from memling.errors import InputError
from memling.files.archives import open_zip
from memling.files.paths import format_path

MAX_WORKBOOK_BYTES = 100 * 2**20

NumberedRows = list[tuple[int, list[str]]]


class Worksheet(NamedTuple):
    rows: NumberedRows
    """The rows that have content, whether or not they are hidden."""
    is_hidden: bool


def read_workbook(path: Path) -> dict[str, Worksheet]:
    """Return every worksheet by its title."""
    open_zip(path, path, MAX_WORKBOOK_BYTES).close()
    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(path, data_only=True)
    except Exception as error:  # The library propagates the exceptions of its various parsers.
        raise InputError(f"{format_path(path)} is not an xlsx workbook ({error}). Save it again.") from None
    return {
        sheet.title: Worksheet(_read_worksheet_rows(sheet), sheet.sheet_state != "visible")
        for sheet in workbook.worksheets
    }


def _read_worksheet_rows(sheet: Any) -> NumberedRows:
    """Return the non-empty rows. The value of a merged cell is repeated in each of its rows."""
    # openpyxl's public iterators create every cell of the grid, which is huge if one distant cell is formatted.
    # `_cells` holds only those that exist. It is private, so pyproject.toml bounds the version, and a test uses it.
    cells = {
        position: _format_cell_value(cell.value) for position, cell in sheet._cells.items() if cell.value is not None
    }
    for area in sheet.merged_cells.ranges:
        value = cells.get((area.min_row, area.min_col))
        if value:
            cells |= {(row, area.min_col): value for row in range(area.min_row, area.max_row + 1)}
    rows = sorted({row for row, _ in cells})
    columns = sorted({column for _, column in cells})
    return [(row, [cells.get((row, column), "") for column in columns]) for row in rows]


def _format_cell_value(value: object) -> str:
    """Return a cell as it was typed. Excel stores 4:10 as a time of day, and 25:10 as a duration."""
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removesuffix(":00")
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
