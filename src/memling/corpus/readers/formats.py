"""Parsing one file's bytes into records, with the reader that its suffix or its header selects."""

import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from memling.corpus.readers import records, table
from memling.corpus.readers.chat import read_chat
from memling.corpus.readers.childesdb import read_childesdb
from memling.corpus.readers.records import DEFAULT_ROLES, SCHEMA, build_record_table
from memling.corpus.readers.structured import STRUCTURED_SUFFIXES, is_structured, read_structured
from memling.corpus.settings import Form, ReaderOptions
from memling.errors import InputError
from memling.files.text import decode_text

TEXT_SUFFIXES = (".txt", ".train")
TABLE_SUFFIXES = (".csv", ".tsv")
CORPUS_SUFFIXES = (*TEXT_SUFFIXES, *TABLE_SUFFIXES, *STRUCTURED_SUFFIXES, ".cha")
UNSUPPORTED_SUFFIXES = (
    ".xlsx .xls .docx .pdf .json .xml .html .tar .tgz .eaf .arrow .feather .rds .zst .bz2 .xz".split()
)
CHARACTERS_PER_BLOCK = 1 << 22

_LINE_BREAK = re.compile(r"\r\n?")
_UTF8_HEADER = re.compile(rb"\s*@UTF8\b", re.IGNORECASE)
_CHAT_HEADER = re.compile(r"\s*@(UTF8|Begin|PID|Participants|Languages)\b", re.IGNORECASE)
_CHAT_LINE = re.compile(r"^\s?(\*\S+ ?:|@Begin)", re.MULTILINE | re.IGNORECASE)
_CHILDES_DB_HEADER = re.compile(r"(?=.{0,999}\bgloss\b)(?=.{0,999}\bspeaker_role\b)")

_TAG = r"\*[A-Za-z][\w-]{0,7}:"
_TAG_AND_TAB = re.compile(_TAG + "\t")
_DEFAULT_TAG_AND_SPACE = rf"\*(?:{'|'.join(DEFAULT_ROLES)}): "


class DocumentFormat(StrEnum):
    TEXT = "text"
    CHAT = "CHAT"
    CHILDES_DB = "childes-db"
    TABLE = "table"


def get_babylm_name(path: Path) -> str:
    """Return a BabyLM file's source name: `childes` for both `childes.train` and `childes.train.txt`."""
    return path.name.lower().partition(".")[0]


def read_file(path: Path, data: bytes, options: ReaderOptions) -> tuple[DocumentFormat, pa.Table]:
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path}: a corpus is plain text, CHAT or a table (CSV, Parquet, or JSON Lines named .jsonl). "
            "Export or unpack it as one of those."
        )
    if is_structured(path, data):
        return _read_rows(path, read_structured(path, data, options.text_column), options)
    text = _decode_file(path, data, options.encoding)
    if suffix == ".cha" or _CHAT_HEADER.match(text):
        if not _CHAT_LINE.search(text):
            raise InputError(
                f"{path} is not a CHAT transcript: it has no line like '*MOT: ...', and starts with "
                f"{text.strip()[:40]!r}. If it is plain text, rename it to .txt."
            )
        return DocumentFormat.CHAT, build_record_table(read_chat(path, text, options.form))
    if table.has_header(text, may_have_title=suffix in TABLE_SUFFIXES):
        return DocumentFormat.TABLE, build_record_table(table.read_utterance_table(path, text))
    if suffix in TABLE_SUFFIXES or _CHILDES_DB_HEADER.match(text):
        return DocumentFormat.CHILDES_DB, build_record_table(read_childesdb(path, text, options))
    return DocumentFormat.TEXT, _read_text(path, text, options)


def _read_rows(path: Path, frame: pd.DataFrame, options: ReaderOptions) -> tuple[DocumentFormat, pa.Table]:
    """Read the columns that `read_structured` returned. Each line of a `text` cell is an utterance."""
    if "text" not in frame:
        csv_text = frame.to_csv(index=False, lineterminator="\n")
        return DocumentFormat.CHILDES_DB, build_record_table(read_childesdb(path, csv_text, options))
    texts = [_LINE_BREAK.sub("\n", text).strip("\n") for text in frame["text"]]
    if len(frame.columns) > 1:
        line_lists = pd.Series([text.split("\n") for text in texts], index=frame.index, dtype=object)
        rows = frame.reindex(columns=table.NAMES).assign(text=line_lists).explode("text")
        csv_text = rows.to_csv(index=False, lineterminator="\n")
        return DocumentFormat.TABLE, build_record_table(table.read_utterance_table(path, csv_text))
    # Rows of several lines are documents, which a blank line separates in plain text.
    separator = "\n\n" if any("\n" in text for text in texts) else "\n"
    text = separator.join(texts) + "\n" if texts else ""
    return DocumentFormat.TEXT, _read_text(path, text, options)


def _decode_file(path: Path, data: bytes, encoding: str) -> str:
    if not _UTF8_HEADER.match(data):
        return decode_text(data, path, encoding)
    try:
        return decode_text(data, path, "utf-8")
    except InputError as error:
        raise InputError(f"{error} The file's @UTF8 line overrides `encoding`, so delete that line first.") from None


def _read_text(path: Path, text: str, options: ReaderOptions) -> pa.Table:
    return pa.concat_tables([SCHEMA.empty_table(), *_iter_text_tables(path, text, options)])


def _iter_text_tables(path: Path, text: str, options: ReaderOptions) -> Iterator[pa.Table]:
    """Yield the records of a text file, one block of lines at a time."""
    has_tags = options.speaker_tags != "keep" and _count_matching_lines(_TAG, text) > 0
    if not has_tags:
        for first_line, block in _iter_text_blocks(text, "\n"):
            yield records.build_plain_text_table(path, block.split("\n"), first_line)
    elif _is_all_transcript(path, text, options):
        for first_line, block in _iter_text_blocks(text, "\n*"):
            yield build_record_table(read_chat(path, block, options.form, first_line))
    else:
        if options.speaker_tags == "read":
            text = _join_continuation_lines(text)
        for first_line, block in _iter_text_blocks(text, "\n"):
            yield _read_mixed_lines(path, block.split("\n"), options.form, first_line)


def _count_matching_lines(pattern: str, text: str) -> int:
    return sum(1 for _ in re.finditer(f"\n{pattern}", text)) + bool(re.match(pattern, text))


def _is_all_transcript(path: Path, text: str, options: ReaderOptions) -> bool:
    """Return whether a file's untagged lines are transcript notes, as in BabyLM's CHILDES file, and not speech."""
    if options.speaker_tags == "majority":
        return 2 * _count_matching_lines(_TAG, text) >= _count_matching_lines(r"[^\s%@]", text)
    return get_babylm_name(path) == "childes"


def _iter_text_blocks(text: str, boundary: str) -> Iterator[tuple[int, str]]:
    """Split `text` at the newline of `boundary`. Yield each block's first line number and its text."""
    start, first_line = 0, 1
    while start < len(text):
        stop = text.find(boundary, start + CHARACTERS_PER_BLOCK) + 1 or len(text)
        block = text[start:stop]
        yield first_line, block.removesuffix("\n")
        start = stop
        first_line += block.count("\n")


def _join_continuation_lines(text: str) -> str:
    """Join speaker lines with their continuation lines, and drop their dependent tiers, such as `%mor`."""
    # The tab distinguishes a tag from a bullet point such as "*USA: ...". "*MOT: " shows that tabs became spaces.
    separator = "[\t ]" if _count_matching_lines(_DEFAULT_TAG_AND_SPACE, text) else "\t"
    rest_of_tier = r".*(?:\n\t.*)*"
    tier = re.compile(rf"^({_TAG}){separator}({rest_of_tier})(?:\n%\w+:{separator}{rest_of_tier})*", re.MULTILINE)
    return tier.sub(lambda match: match[1] + "\t" + match[2].replace("\n", ""), text)


def _read_mixed_lines(path: Path, texts: list[str], form: Form, first_line: int) -> pa.Table:
    """Read tagged lines as CHAT and the others as plain text, as in a concatenation of BabyLM's files."""
    plain = records.build_plain_text_table(path, texts, first_line)
    is_tagged = np.array([bool(_TAG_AND_TAB.match(text)) for text in texts])
    tagged_only = "\n".join(text if tagged else "" for text, tagged in zip(texts, is_tagged, strict=True))
    transcript = build_record_table(read_chat(path, tagged_only, form, first_line))
    rows = np.arange(len(plain))
    rows[is_tagged] = len(plain) + np.arange(len(transcript))
    return pa.concat_tables([plain, transcript]).take(rows)
