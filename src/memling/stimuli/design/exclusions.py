"""The words and phrases that the `exclude` argument removes from a design."""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from memling.corpus.words import split_words
from memling.files.inputs import SentencesArg
from memling.files.sentences import read_sentences
from memling.files.sheets import TABLE_SUFFIXES, MissingColumnsError, read_table

UNMARKED_VALUES = ("", "0", "0.0", "false", "no")


class ExcludedPhrases:
    """Words and phrases that no stimulus may contain."""

    def __init__(self, source: SentencesArg | None = None, encoding: str = "utf-8") -> None:
        texts = [] if source is None else _read_excluded_texts(source, encoding)
        self.phrases = {" ".join(split_words(text)) for text in texts} - {""}

    def matches_text(self, text: str) -> bool:
        """Return whether `text` contains an excluded word or phrase."""
        return any(f" {phrase} " in f" {text} " for phrase in self.phrases)


def _read_excluded_texts(source: SentencesArg, encoding: str) -> list[str]:
    """Return the marked rows of a table with an `exclude` column, or else every line or row of `source`."""
    if isinstance(source, pd.DataFrame):
        table_source: pd.DataFrame | Path = source
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in TABLE_SUFFIXES:
        table_source = Path(source)
    else:
        return list(read_sentences(source, encoding).values())
    with suppress(MissingColumnsError):
        table = read_table(table_source, ["text", "exclude"], blank=["exclude"], encoding=encoding)
        return table["text"][~table["exclude"].str.lower().isin(UNMARKED_VALUES)].tolist()
    return list(read_sentences(source, encoding).values())
