"""A file or DataFrame that may hold a task, and the methods with which a format reads it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from memling.errors import InputError
from memling.files.inputs import describe_input
from memling.files.sheets import MissingColumnsError, read_table
from memling.files.text import read_text

JSON_SUFFIXES = (".json", ".jsonl")
SNIFFED_LINE_COUNT = 50
MISSING_VALUES = ["", "NA", "NaN", "nan"]
# The BabyLM releases of 2024 and later are in directories with these names.
SUITE_OF_DIRECTORY = {"blimp_filtered": "blimp_2024", "supplement_filtered": "supplement_2024"}
# Other items must not be averaged with those of the published suites that have these names.
RESERVED_SUITES = (
    "blimp blimp_full supplement glue msgs aoa ewok entity_tracking comps global_piqa reading glue_2026"
).split()


@dataclass(frozen=True, eq=False)
class TaskFile:
    source: Path | pd.DataFrame
    name: str
    """The file's name without its suffix, or the name that the DataFrame was given."""
    suffix: str
    directory_name: str
    encoding: str = "utf-8"

    @classmethod
    def from_path(cls, path: Path, encoding: str = "utf-8") -> TaskFile:
        directory = path.resolve().parent
        if directory.name == "data":
            directory = directory.parent
        # A download from GitHub has its branch or commit after the name.
        directory_name = re.sub(r"-(master|main|[0-9a-f]{40})$", "", directory.name) or "pairs"
        return cls(path, describe_input(path.stem), path.suffix.lower(), describe_input(directory_name), encoding)

    def __str__(self) -> str:
        return describe_input(self.source) if isinstance(self.source, Path) else f"the DataFrame {self.name!r}"

    @property
    def suite(self) -> str:
        """The label under which one directory's files are averaged. It does not affect how they are read or scored."""
        if self.directory_name in RESERVED_SUITES:
            return f"{self.directory_name}_other"
        return SUITE_OF_DIRECTORY.get(self.directory_name, self.directory_name)

    @property
    def is_json(self) -> bool:
        return self.suffix in JSON_SUFFIXES

    @property
    def path(self) -> Path:
        if not isinstance(self.source, Path):
            raise InputError(f"This kind of task is read from a file, not from {self}.")
        return self.source

    @property
    def size(self) -> int:
        """The approximate size in bytes, for the progress bar."""
        if isinstance(self.source, pd.DataFrame):
            return int(self.source.memory_usage(deep=True).sum())
        return self.source.stat().st_size

    def text(self) -> str:
        return read_text(self.path, "utf-8" if self.is_json else self.encoding)

    def has_columns(self, columns: Sequence[str], aliases: Mapping[str, str] | None = None) -> bool:
        """Whether the table or the JSON lines have these columns.

        A file that cannot be parsed counts as having them, so that it fails as a task instead of being skipped.
        """
        aliases = aliases or {}
        try:
            if self.is_json:
                return set(columns) <= {aliases.get(field, field) for field in self._first_fields}
            read_table(self.source, columns, aliases=aliases, encoding=self.encoding)
        except InputError as error:
            return not isinstance(error, MissingColumnsError)
        return True

    def table(
        self,
        columns: Sequence[str],
        aliases: Mapping[str, str] | None = None,
        optional: Sequence[str] = (),
        verbatim: bool = False,
    ) -> pd.DataFrame:
        """These columns of the table or the JSON lines as text, indexed by line number. Every cell must be filled.

        Those of the `optional` columns that the file has are added, and may have empty cells. With `verbatim`, a text
        in JSON keeps the spaces around it.
        """
        aliases = aliases or {}
        if not self.is_json:
            table = read_table(self.source, columns, optional, aliases, encoding=self.encoding)
            return table.filter([*columns, *optional])
        rows = {}
        for line, record in self.records():
            fields = {aliases[field]: record[field] for field in aliases if field in record} | record
            row = {column: _as_text(fields.get(column)) for column in columns}
            for column, text in row.items():
                if not text.strip():
                    raise InputError(f"{self}, line {line}: expected text in the field {column!r}.")
            row |= {column: _as_text(fields[column]) for column in optional if column in fields}
            rows[line] = row if verbatim else {column: text.strip() for column, text in row.items()}
        return pd.DataFrame(list(rows.values()), index=list(rows)).fillna("")

    def records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each object of a JSON-lines file or each row of a DataFrame, with its number. Values keep their types."""
        if isinstance(self.source, pd.DataFrame):
            yield from enumerate(self.source.rename(columns=str).to_dict("records"), 1)
            return
        text = self.text()
        if not text.strip():
            raise InputError(f"{self} is empty.")
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(f"{self}, line {number}: {error.msg}. Write one JSON object a line.") from None
            if not isinstance(record, dict):
                raise InputError(f"{self}, line {number}: write one JSON object a line.")
            yield number, record

    @cached_property
    def _first_fields(self) -> set[str]:
        """The fields of the JSON objects on the first lines."""
        fields: set[str] = set()
        for line in self.text().split("\n", SNIFFED_LINE_COUNT)[:SNIFFED_LINE_COUNT]:
            with suppress(json.JSONDecodeError):
                record = json.loads(line)
                if isinstance(record, dict):
                    fields.update(record)
        return fields


def parse_numbers(cells: pd.Series[str]) -> pd.Series[float]:
    """Parse numbers with a decimal point or comma. Any other cell becomes NaN."""
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce")


def _as_text(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else ""
