"""Writing tables as CSV and Parquet, and reading the Parquet back."""

import re
from pathlib import Path

import pandas as pd

from memling.errors import InputError
from memling.files.outputs import write_output_atomically
from memling.files.paths import check_parent_directories

# A spreadsheet evaluates a cell with this prefix as a formula. A cell with leading apostrophes gets one
# more, so that removing one always restores the text.
_FORMULA = r"('*[=+\-@\t\r])"
_ESCAPED_FORMULA = re.compile(f"^'{_FORMULA}")


def write_table(table: pd.DataFrame, stem: Path) -> None:
    """Write `stem.parquet`, which is exact, and `stem.csv`."""
    write_csv(table, stem.with_suffix(".csv"))
    with write_output_atomically(stem.with_suffix(".parquet")) as temporary_path:
        table.to_parquet(temporary_path, index=False)


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except ValueError, OSError:
        raise InputError(f"{path} is damaged or missing. Restore it from a copy, or run the job afresh.") from None


def write_csv(table: pd.DataFrame, path: Path, *, replace: bool = True) -> None:
    """Write a file whose text stays text in a spreadsheet. Without `replace`, other content at `path` is an error."""
    if not replace:
        check_csv_destination(table, path, "--out")
    with write_output_atomically(path) as temporary_path:
        _escape_formulas(table).to_csv(temporary_path, index=False, lineterminator="\r\n")


def check_csv_destination(table: pd.DataFrame, path: Path, option: str) -> None:
    """Raise an error that names `option` unless `path` is free, or already holds what `write_csv` would write."""
    check_parent_directories(path, option)
    if not path.exists():
        return
    content = _escape_formulas(table).to_csv(index=False, lineterminator="\r\n").encode()
    if not path.is_file() or path.read_bytes() != content:
        raise InputError(f"{path} exists, and holds something else. Choose another {option}.")


def _escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    export = table.rename(columns=lambda name: re.sub(f"^{_FORMULA}", r"'\1", name))
    for name, column in export.items():
        if not pd.api.types.is_numeric_dtype(column):
            export[name] = column.astype("string").str.replace(f"^{_FORMULA}", r"'\1", regex=True)
    return export


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `write_csv` may have put before `cell`."""
    return _ESCAPED_FORMULA.sub(r"\1", cell) if cell.startswith("'") else cell
