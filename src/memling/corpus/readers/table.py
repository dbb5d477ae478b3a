"""Reading a table of utterances with their child, age and speaker, as written by `corpus export --table`."""

import re
from itertools import islice
from pathlib import Path

from memling.corpus.readers import records
from memling.corpus.readers.records import DEFAULT_ROLES, MAX_LINE_LENGTH, UNKNOWN_ROLE, LineRecord
from memling.errors import InputError
from memling.files.sheets import MAX_HEADER_LINE, Columns, parse_delimited_rows

NAMES = ("child", "age_months", "speaker", "role", "language", "text")
COLUMNS = Columns(["child", "age_months", "speaker", "text"], ["role", "language"])

_HEADER = re.compile("".join(rf"(?=.{{0,999}}\b{name}\b)" for name in COLUMNS.required), re.IGNORECASE)
_AGE = re.compile(r"\d+([.,]\d+)?")


def has_header(text: str, may_have_title: bool) -> bool:
    """Return whether `text` starts with this format's header. With `may_have_title`, other lines may precede it."""
    lines = islice(re.finditer("^", text, re.MULTILINE), MAX_HEADER_LINE if may_have_title else 1)
    return any(_HEADER.match(text, line.start()) for line in lines)


def read_utterance_table(path: Path, text: str) -> list[LineRecord]:
    """Read a table. A row without a speaker or a role is plain text."""
    header, rows = parse_delimited_rows(path, text, COLUMNS)
    indices = [header.index(name) if name in header else None for name in NAMES]
    utterances = []
    for line_number, row in rows:
        *metadata, words = ("" if index is None else " ".join(row[index].split()) for index in indices)
        child, age, speaker, role, language = ("" if cell == "NA" else cell for cell in metadata)
        if len(words) > MAX_LINE_LENGTH:
            raise records.create_line_length_error(path, line_number, MAX_LINE_LENGTH)
        if age and not _AGE.fullmatch(age):
            raise InputError(f"{path}, line {line_number}: the age {age!r} is not a plain number of months.")
        code = speaker.upper()
        is_attributed = bool(speaker or role)
        utterances.append(
            LineRecord(
                text=words,
                skip_reason=None if words else records.BLANK,
                speaker=code if is_attributed else None,
                role=(role or DEFAULT_ROLES.get(code, UNKNOWN_ROLE)) if is_attributed else None,
                age=float(age.replace(",", ".")) if age else None,
                language=language.lower() or None,
                child=child or None,
            )
        )
    return utterances
