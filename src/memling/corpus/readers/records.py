"""The output of every reader: a record for each line, with its speaker, its role and any reason to skip it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from memling.corpus.lines import as_lines, to_bytes
from memling.errors import InputError

DAYS_PER_MONTH = 365.25 / 12
MAX_LINE_LENGTH = 1_000_000
MAX_UTTERANCE_LENGTH = 20_000
NAME_SEPARATOR = "\t"

BLANK = "blank line"
NO_WORDS = "no words"
UNINTELLIGIBLE = "unintelligible or untranscribed speech (xxx, yyy, www)"
MALFORMED = "malformed speaker line"
NOT_A_SPEAKER_LINE = "not a speaker line"


# The roles are CHAT's. A role in neither set, such as Friend, counts as neither an adult nor a child.
ADULT_ROLES = frozenset(
    "adult mother father parent stepmother stepfather grandmother grandfather grandparent aunt uncle relative "
    "investigator experimenter observer recorder camera_operator clinician therapist doctor nurse teacher "
    "caretaker caregiver babysitter nanny housekeeper visitor family_friend target_adult".split()
)
CHILD_ROLES = frozenset("target_child child sibling brother sister cousin playmate boy girl teenager".split())

DEFAULT_ROLES = {
    "CHI": "Target_Child",
    **dict.fromkeys(["MOT", "MOM"], "Mother"),
    **dict.fromkeys(["FAT", "DAD"], "Father"),
    **dict.fromkeys(["INV", "EXP", "OBS"], "Investigator"),
    **dict.fromkeys(["GMA", "GRM"], "Grandmother"),
    **dict.fromkeys(["GPA", "GRF"], "Grandfather"),
    "GRA": "Grandparent",
    "ADU": "Adult",
    "AUN": "Aunt",
    "UNC": "Uncle",
    "TEA": "Teacher",
    "BRO": "Brother",
    "SIS": "Sister",
    "SIB": "Sibling",
}
"""The role of each speaker code, if no header declares one."""

UNKNOWN_ROLE = "Unknown"


class LineRecord(NamedTuple):
    """One line of a corpus. `speaker` is None in plain text, and `age` is the child's age in months."""

    text: str
    skip_reason: str | None = None
    speaker: str | None = None
    role: str | None = None
    age: float | None = None
    language: str | None = None
    is_phonemic: bool | None = None
    child: str | None = None
    """The target child, as returned by `format_child_label`."""


_LABEL = pa.dictionary(pa.int32(), pa.string())
_TYPES = (pa.large_string(), _LABEL, _LABEL, _LABEL, pa.float64(), _LABEL, pa.bool_(), _LABEL)
SCHEMA = pa.schema(zip(LineRecord._fields, _TYPES, strict=True))


def format_child_label(name: str, origin: str) -> str | None:
    """Join a child's `name` with `origin`, the corpus or id that distinguishes children of that name."""
    return f"{name}{NAME_SEPARATOR}{origin}" if name else None


def factorize_column(table: pa.Table, column: str) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct values of `column`, and each row's index among them, which is -1 for a null."""
    values = table[column].combine_chunks()
    return values.dictionary.to_pylist(), values.indices.fill_null(-1).to_numpy()


def build_record_table(records: Sequence[LineRecord]) -> pa.Table:
    return pa.table(list(zip(*records, strict=True)), schema=SCHEMA) if records else SCHEMA.empty_table()


def build_plain_text_table(path: Path, texts: Sequence[str], first_line: int = 1) -> pa.Table:
    """Return the records of `texts`, which have no speaker. `first_line` is the line number of the first text."""
    if max(map(len, texts), default=0) > MAX_LINE_LENGTH:
        index = next(index for index, text in enumerate(texts) if len(text) > MAX_LINE_LENGTH)
        raise create_line_length_error(path, first_line + index, MAX_LINE_LENGTH)
    lines = as_lines(texts)
    is_nonblank = np.diff(to_bytes(lines)[1]) > 0
    skip_reason = pa.DictionaryArray.from_arrays(np.zeros(len(lines), np.int32), [BLANK], mask=is_nonblank)
    null_columns = [pa.nulls(len(lines), data_type) for data_type in SCHEMA.types[2:]]
    return pa.table([lines, skip_reason, *null_columns], schema=SCHEMA)


def create_line_length_error(path: Path, line_number: int, limit: int) -> InputError:
    return InputError(
        f"{path}, line {line_number}: longer than the limit of {limit:,} characters. "
        "Put each utterance on its own line."
    )
