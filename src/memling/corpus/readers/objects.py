"""Reading corpora that are Python objects: DataFrames, Series and other iterables of utterances."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from memling.corpus.contents import CorpusContents, Document
from memling.corpus.readers import records
from memling.corpus.readers.childesdb import COLUMNS, read_childesdb
from memling.corpus.readers.formats import DocumentFormat
from memling.corpus.readers.sources import SUFFIXES
from memling.corpus.readers.table import COLUMNS as TABLE_COLUMNS
from memling.corpus.readers.table import read_utterance_table
from memling.corpus.settings import ReaderOptions
from memling.errors import InputError, format_truncated_list
from memling.files.inputs import CorpusArg, compute_bytes_fingerprint, describe_input
from memling.runs.progress import log

PATH_CHECK_SAMPLE_SIZE = 100
MAX_AMBIGUOUS_STRINGS = 10
PREVIEW_LENGTH = 60


def resolve_corpus_argument(corpus: CorpusArg) -> list[Path] | pd.DataFrame:
    """Convert `corpus` to a list of paths or a table of utterances. An iterator is consumed."""
    if isinstance(corpus, pd.DataFrame):
        return corpus
    if isinstance(corpus, pd.Series):
        return corpus.to_frame("text")
    if isinstance(corpus, str | os.PathLike):
        return [Path(corpus)]
    if not isinstance(corpus, Iterable):
        raise InputError(f"A corpus is given as paths, a DataFrame or utterances, not as {type(corpus).__name__}.")
    items = list(corpus)
    if not items:
        raise InputError("The corpus is empty: it has no paths and no utterances. An iterator can be read only once.")
    item_types = set(map(type, items))
    invalid_types = [item_type.__name__ for item_type in item_types if not issubclass(item_type, str | os.PathLike)]
    if invalid_types:
        raise InputError(
            f"A corpus's paths or utterances must be strings, not {format_truncated_list(sorted(invalid_types))}."
        )
    has_path_object = any(issubclass(item_type, os.PathLike) for item_type in item_types)
    if has_path_object or _is_path_list(list(map(str, items[:PATH_CHECK_SAMPLE_SIZE]))):
        return [Path(item) for item in items]
    if len(items) <= MAX_AMBIGUOUS_STRINGS:
        previews = (
            repr(text if len(text) <= PREVIEW_LENGTH else f"{text[:PREVIEW_LENGTH]}...") for text in map(str, items)
        )
        log.warning("Reading these strings as utterances, not as paths: %s.", format_truncated_list(previews, 3))
    return pd.DataFrame({"text": items}, dtype=object)


def _is_path_list(strings: list[str]) -> bool:
    """Return whether `strings` are paths. Ambiguous strings count as paths, so that a mistyped path is an error."""
    # Path.exists raises an error for a string that is too long to be a path.
    missing = [text for text in strings if not os.path.exists(text)]  # noqa: PTH110
    non_paths = [text for text in missing if not ("/" in text or "\\" in text or text.lower().endswith(SUFFIXES))]
    is_short_word_list = len(strings) <= MAX_AMBIGUOUS_STRINGS and not any(" " in text for text in strings)
    if 2 * len(non_paths) > len(strings) and not is_short_word_list:
        return False
    if missing:
        raise InputError(
            f"{describe_input(missing[0])} does not exist. Check the path. "
            "If these strings are utterances, give them as a pandas Series."
        )
    return True


def read_frame(frame: pd.DataFrame, options: ReaderOptions) -> CorpusContents:
    """Read a DataFrame that has childes-db's columns, those of an exported table, or a `text` column."""
    names = [str(name).strip().lower() for name in frame.columns]
    if set(COLUMNS.required) <= set(names):
        path, kind = Path(describe_input(frame)), DocumentFormat.CHILDES_DB
        text = frame.to_csv(index=False, lineterminator="\n")
        table = records.build_record_table(read_childesdb(path, text, options))
    elif set(TABLE_COLUMNS.required) <= set(names):
        path, kind = Path(describe_input(frame)), DocumentFormat.TABLE
        text = frame.to_csv(index=False, lineterminator="\n")
        table = records.build_record_table(read_utterance_table(path, text))
    elif names.count("text") == 1:
        path, kind = Path("the utterances"), DocumentFormat.TEXT
        table = records.build_plain_text_table(path, _extract_strings(frame.iloc[:, names.index("text")]))
        text = "\n".join(table["text"].to_pylist())
    else:
        raise InputError(
            "A DataFrame of utterances needs one column `text`, or childes-db's columns `gloss` and `speaker_role`. "
            f"This one has: {format_truncated_list(map(str, frame.columns)) or 'no columns'}."
        )
    fingerprint = compute_bytes_fingerprint("corpus", path.name, text.encode())
    document = Document(path, kind, len(table), fingerprint["sha256"], source=0, is_archived=False)
    return CorpusContents(table, [document], [fingerprint])


def _extract_strings(column: pd.Series) -> list[str]:
    """Return the utterances in `column`, with an empty string for each missing value."""
    texts = column.astype(object).where(column.notna(), "").tolist()
    if invalid_types := {type(text).__name__ for text in texts if not isinstance(text, str)}:
        raise InputError(f"Utterances must be strings, not {format_truncated_list(sorted(invalid_types))}.")
    return texts
