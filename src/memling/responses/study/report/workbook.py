"""A study's tables as one workbook, with every string stored as text."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from memling.files.outputs import write_output_atomically
from memling.responses.study.report.view import TABLE_DESCRIPTIONS, Study

MAX_ROW_COUNT = 1_048_575
"""Excel's limit, less the header."""
MAX_COLUMN_WIDTH = 60


def write_workbook(study: Study, paragraphs: Sequence[str], path: Path) -> None:
    """Write a sheet with the paragraphs and the contents, and then a sheet for each table."""
    workbook = Workbook(write_only=True)
    names = [name for name in TABLE_DESCRIPTIONS if name in study.tables]
    about = workbook.create_sheet("about")
    about.column_dimensions["A"].width = 130
    contents = [f"{name}: {TABLE_DESCRIPTIONS[name]}" for name in names]
    contents += [
        f"{name} is too long for a sheet: see {name}.csv." for name in names if len(study.tables[name]) > MAX_ROW_COUNT
    ]
    for paragraph in (*paragraphs, "", f"The sheets analyse {study.score}. Shares run from 0 to 1.", *contents):
        cell = _create_text_cell(about, paragraph)
        cell.alignment = Alignment(wrap_text=True, vertical="top")
        about.append([cell])
    for name in names:
        if len(study.tables[name]) <= MAX_ROW_COUNT:
            _write_sheet(workbook.create_sheet(name), study.tables[name])
    with write_output_atomically(path) as temporary_path:
        workbook.save(temporary_path)


def _write_sheet(sheet: Any, table: pd.DataFrame) -> None:
    header = [_create_text_cell(sheet, name) for name in table.columns]
    for number, (cell, name) in enumerate(zip(header, table.columns, strict=True), 1):
        cell.font = Font(bold=True)
        texts = [value for value in table[name].head(200) if isinstance(value, str)]
        max_length = max(len(name) + 2, 8, *map(len, texts))
        sheet.column_dimensions[get_column_letter(number)].width = min(max_length + 2, MAX_COLUMN_WIDTH)
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(header))}{len(table) + 1}"
    sheet.append(header)
    for row in table.astype(object).where(table.notna(), None).itertuples(index=False):
        sheet.append([_convert_value(sheet, value) for value in row])


def _convert_value(sheet: Any, value: Any) -> Any:
    if isinstance(value, str):
        # A plain value is faster than a cell object, and is safe for text that starts with a letter.
        return value if value[:1].isalpha() and value.isprintable() else _create_text_cell(sheet, value)
    return None if isinstance(value, float) and math.isinf(value) else value


def _create_text_cell(sheet: Any, text: str) -> Any:
    """Return a cell that a spreadsheet never interprets as a formula, a number or a date, even after editing."""
    writable = ILLEGAL_CHARACTERS_RE.sub("\ufffd", text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
    cell = WriteOnlyCell(sheet, writable)
    cell.data_type = "s"
    cell.quotePrefix = True
    return cell
