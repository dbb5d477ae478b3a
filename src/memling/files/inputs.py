"""A job's inputs, which may be files or Python objects: their names in messages, and their fingerprints."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from memling.errors import InputError
from memling.files.paths import PathArg, PathArgs, format_path

TableArg = PathArg | pd.DataFrame
"""A CSV, TSV or xlsx file, or a DataFrame with the same columns."""
SentencesArg = PathArg | pd.DataFrame | Iterable[str]
"""A file of sentences, a DataFrame with a `text` column, or the sentences themselves."""
CorpusArg = PathArgs | pd.DataFrame | Iterable[str]
"""Files, directories and archives; or a DataFrame of utterances; or the utterances themselves."""

Fingerprint = dict[str, str]
"""An input's `role`, `name` and `sha256`. A run identifies its inputs by these, and not by their paths."""


def describe_input(table: TableArg) -> str:
    """Return the name of `table` for messages."""
    return "the DataFrame" if isinstance(table, pd.DataFrame) else format_path(table)


def compute_fingerprint(role: str, source: TableArg) -> Fingerprint:
    """Identify a file or a DataFrame by its name and content."""
    if isinstance(source, pd.DataFrame):
        return compute_bytes_fingerprint(role, "a DataFrame", source.to_csv(index=False, lineterminator="\n").encode())
    path = Path(source)
    if path.is_fifo():
        raise InputError(f"{format_path(path)} is a pipe, which can be read only once. Save it as a file.")
    with path.open("rb") as file:
        return {"role": role, "name": format_path(path.name), "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def compute_bytes_fingerprint(role: str, name: str, content: bytes) -> Fingerprint:
    return {"role": role, "name": name, "sha256": hashlib.sha256(content).hexdigest()}
