"""Reading sentences or phrases: one to a line, a table's `text` column, or strings in Python."""

import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from memling.errors import InputError
from memling.files.inputs import SentencesArg, TableArg, describe_input
from memling.files.sheets import TABLE_SUFFIXES, MissingColumnsError, read_single_column, read_table
from memling.files.text import read_text

ALIASES = {"sentence": "text", "phrase": "text"}
WORD_ALIASES = {"words": "word", "text": "word"}


def read_sentences(source: SentencesArg, encoding: str = "utf-8") -> dict[int, str]:
    """Return the sentences by line or row number, from 1. A file's blank lines are skipped."""
    if isinstance(source, pd.DataFrame):
        return _read_text_column(source, encoding)
    if not isinstance(source, str | os.PathLike):
        sentences = dict(enumerate(source, 1))
        for number, sentence in sentences.items():
            if not isinstance(sentence, str):
                raise InputError(f"Sentence {number} is {sentence!r}, which is not text.")
        return sentences

    path = Path(source)
    if path.suffix.lower() in (".json", ".jsonl"):
        raise InputError(f"{path}: give text or a table. For minimal pairs, use `memling evaluate`.")
    if not _is_table(path):
        sentences = _read_lines(path, encoding)
    elif (cells := read_single_column(path, encoding)) is not None:
        sentences = _drop_header(cells)
    else:
        sentences = _read_text_column(path, encoding)
    if not sentences:
        raise InputError(f"There is no text in {describe_input(path)}.")
    return sentences


def read_word_list(source: SentencesArg, encoding: str = "utf-8") -> dict[int, str]:
    """Like `read_sentences`, for words. A table has them in the column `word`, below any title rows."""
    is_file = isinstance(source, str | os.PathLike)
    if isinstance(source, pd.DataFrame) or (isinstance(source, str | os.PathLike) and _is_table(Path(source))):
        try:
            return _read_text_column(source, encoding, "word", WORD_ALIASES)
        except MissingColumnsError:
            if isinstance(source, pd.DataFrame) or read_single_column(Path(source), encoding) is None:
                raise
    words = read_sentences(source, encoding)
    first = min(words, default=0)
    if is_file and words[first].strip().lower() in ("word", "words"):
        del words[first]
    return words


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def _read_text_column(
    table: TableArg, encoding: str, column: str = "text", aliases: Mapping[str, str] = ALIASES
) -> dict[int, str]:
    texts = read_table(table, [column], aliases=aliases, encoding=encoding)[column]
    return dict(zip(texts.index, texts, strict=True))


def _read_lines(path: Path, encoding: str) -> dict[int, str]:
    lines = {number: line for number, line in enumerate(read_text(path, encoding).split("\n"), 1) if line.strip()}
    for number, line in lines.items():
        if "\t" in line.strip():
            raise InputError(
                f"{describe_input(path)}, line {number}: a tab divides the line, as in a table. If the file is a "
                "table, rename it to .tsv and give it a `text` column. If it is not, replace the tab with a space."
            )
    return lines


def _drop_header(cells: dict[int, str]) -> dict[int, str]:
    """Drop a single column's optional header, which is either the first cell or follows a title and an empty row."""
    numbers = list(cells)
    if numbers and _is_header(cells[numbers[0]]):
        numbers = numbers[1:]
    elif len(numbers) > 2 and _is_header(cells[numbers[1]]) and numbers[1] - numbers[0] > numbers[2] - numbers[1]:
        numbers = numbers[2:]
    return {number: cells[number] for number in numbers}


def _is_header(cell: str) -> bool:
    return cell.lower() in ("text", *ALIASES)
