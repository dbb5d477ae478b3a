"""Reading Parquet and JSON Lines corpora, as on the Hugging Face Hub, into a DataFrame of known columns."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from memling.corpus.readers import childesdb, table
from memling.errors import InputError, format_truncated_list
from memling.files import archives
from memling.files.sheets import MissingColumnsError, normalize_header
from memling.files.text import decode_text

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
STRUCTURED_SUFFIXES = (".parquet", *JSON_LINES_SUFFIXES)
PARQUET_MAGIC = b"PAR1"

_CHILDES_DB_COLUMNS = (*childesdb.COLUMNS.required, *childesdb.COLUMNS.optional)


def is_structured(path: Path, data: bytes) -> bool:
    """Return whether a file is Parquet or JSON Lines, by its suffix or, for a pipe, by Parquet's magic bytes."""
    has_magic = data.startswith(PARQUET_MAGIC) and data.endswith(PARQUET_MAGIC)
    return has_magic or path.suffix.lower() in STRUCTURED_SUFFIXES


def read_structured(path: Path, data: bytes, text_column: str | None) -> pd.DataFrame:
    """Return childes-db's columns, or else `text` and any other columns of a table of utterances."""
    read = _read_json_lines if path.suffix.lower() in JSON_LINES_SUFFIXES else _read_parquet
    frame = read(path, data, text_column)
    if "text" in frame:
        texts = frame["text"].astype(object).where(frame["text"].notna(), "")
        for row_number, text in enumerate(texts, 1):
            if not isinstance(text, str):
                raise InputError(f"{path}, row {row_number}: the text is {type(text).__name__}, and must be a string.")
            if "\0" in text:
                raise InputError(f"{path}, row {row_number}: the text has a null character. Remove it.")
        frame["text"] = texts
    return frame


def _select_columns(path: Path, headers: Iterable[str], text_column: str | None) -> dict[str, str]:
    """Map each header that is to be read to its standard name."""
    keys = {header: normalize_header(header) for header in headers}
    text_key = normalize_header(text_column or "text")
    if text_column is None and set(childesdb.COLUMNS.required) <= set(keys.values()):
        columns = {header: key for header, key in keys.items() if key in _CHILDES_DB_COLUMNS}
    elif text_key in keys.values():
        names = {name: name for name in table.NAMES if name != "text"} | {text_key: "text"}
        columns = {header: names[key] for header, key in keys.items() if key in names}
    else:
        raise MissingColumnsError(
            f"{path} has no column {text_column or 'text'!r}. "
            f"Its columns are: {format_truncated_list(keys) or 'none'}. "
            "Name the one with the utterances, as in --set text_column=sentence."
        )
    if len(set(columns.values())) < len(columns):
        raise InputError(
            f"{path} has columns whose names differ only in case or spacing: {format_truncated_list(columns)}."
        )
    return columns


def _read_parquet(path: Path, data: bytes, text_column: str | None) -> pd.DataFrame:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(row_group.total_byte_size for row_group in row_groups) > archives.MAX_UNPACKED_BYTES:
            raise archives.create_size_error(path, archives.MAX_UNPACKED_BYTES)
        columns = _select_columns(path, file.schema_arrow.names, text_column)
        frame = file.read(list(columns)).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a complete Parquet file ({error}). Download or save it again.") from None
    return frame.rename(columns=columns)


def _read_json_lines(path: Path, data: bytes, text_column: str | None) -> pd.DataFrame:
    rows = {}
    for line_number, line in enumerate(decode_text(data, path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            rows[line_number] = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {line_number}: not valid JSON ({error.msg}).") from None
        if not isinstance(rows[line_number], dict):
            raise MissingColumnsError(f'{path}, line {line_number}: expected an object such as {{"text": "..."}}.')
    columns = _select_columns(path, dict.fromkeys(key for row in rows.values() for key in row), text_column)
    text_key = next(header for header, name in columns.items() if name in ("text", "gloss"))
    for line_number, row in rows.items():
        if text_key not in row:
            raise InputError(f"{path}, line {line_number}: the key {text_key!r} is missing.")
        if isinstance(row[text_key], str) and not _is_unicode(row[text_key]):
            raise InputError(f"{path}, line {line_number}: {text_key!r} has an unpaired surrogate escape.")
    values = {name: [row.get(header) for row in rows.values()] for header, name in columns.items()}
    return pd.DataFrame(values, dtype=object)


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
