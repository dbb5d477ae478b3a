"""Reading a corpus, selecting its utterances, and reporting what was excluded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from memling.corpus.children import Children, find_children
from memling.corpus.contents import CorpusContents, Document, compute_row_offsets, read_paths
from memling.corpus.lines import Ints, Lines, compute_offsets
from memling.corpus.readers import records
from memling.corpus.readers.formats import DocumentFormat
from memling.corpus.readers.objects import read_frame, resolve_corpus_argument
from memling.corpus.readers.records import factorize_column
from memling.corpus.readers.structured import STRUCTURED_SUFFIXES
from memling.corpus.readers.table import NAMES as TABLE_COLUMNS
from memling.corpus.selection import SELECTED, select_rows
from memling.corpus.settings import ChildFrom, CorpusSettings, DocumentBreak, Namesakes, ReaderOptions
from memling.errors import InputError, format_truncated_list
from memling.files.inputs import CorpusArg, Fingerprint
from memling.files.paths import format_path
from memling.runs.progress import log


@dataclass(frozen=True)
class CorpusFile:
    """One file of a corpus, with its selected utterances."""

    path: Path
    lines: Lines


@dataclass(frozen=True)
class Corpus:
    lines: Lines
    """The utterances that were selected."""
    sources: list[CorpusFile]
    """The same utterances, grouped by file."""
    table: pa.Table
    """A record for every line that was read."""
    reasons: list[str]
    outcome: NDArray[np.uint8]
    """For each record, `SELECTED` or the index in `reasons` of its exclusion reason."""
    skipped_files: list[Path]
    copies: list[Path]
    fingerprints: list[Fingerprint]
    """The inputs that utterances were read from."""
    notes: list[str]
    """Sentences on how the corpus was read, for a run to record beside its settings."""
    ages_lack_unit: bool
    """Whether there are childes-db tables whose ages are unknown because `age_unit` is not set."""
    documents: list[Document]
    child_from: ChildFrom
    namesakes: Namesakes | None
    paths: list[Path]
    """The paths that the user gave. It is empty for utterances in memory."""

    @cached_property
    def children(self) -> Children:
        """The child of each selected utterance. The names are those of the whole corpus."""
        children = find_children(self.table, self.documents, self.child_from, self.namesakes)
        return replace(children, ids=children.ids[self.outcome == SELECTED])

    @cached_property
    def ages(self) -> NDArray[np.float64]:
        """The child's age in months at each selected utterance, or NaN."""
        return self.table["age"].to_numpy()[self.outcome == SELECTED]

    def to_frame(self) -> pd.DataFrame:
        """Return the selected utterances with their child, age and speaker, as a table that `read_corpus` accepts."""
        self.children.check_unambiguous()
        speakers = self.table.select(["speaker", "role", "language"]).filter(self.outcome == SELECTED).to_pandas()
        child = pd.Categorical.from_codes(self.children.ids, pd.Index(self.children.names))
        table = speakers.assign(child=child, age_months=self.ages, text=self.lines.to_pandas())
        return table[list(TABLE_COLUMNS)]

    @cached_property
    def left_out(self) -> dict[str, int]:
        """The number of excluded lines for each reason, in descending order."""
        counts: Counter[str] = Counter()
        for index, count in enumerate(np.bincount(self.outcome).tolist()):
            if index != SELECTED and count:
                counts[self.reasons[index]] += count
        return dict(counts.most_common())


def read_corpus(
    source: CorpusArg, settings: CorpusSettings | None = None, *, keep_blank: bool = False, phonemes: bool = False
) -> Corpus:
    """Read a corpus, normalise its whitespace, select its utterances, and count the excluded lines.

    With `phonemes`, the text of a table that has IPA-CHILDES's column `ipa_transcription` is read from that column.
    """
    settings = settings or CorpusSettings()
    options = ReaderOptions(
        settings.encoding, settings.form, settings.speaker_tags, settings.age_unit, phonemes, settings.text_column
    )
    paths_or_frame = resolve_corpus_argument(source)
    paths = [] if isinstance(paths_or_frame, pd.DataFrame) else paths_or_frame
    if isinstance(paths_or_frame, pd.DataFrame):
        contents = read_frame(paths_or_frame, options)
        display_paths = [contents.documents[0].path]
    else:
        contents = read_paths(paths, options)
        display_paths = [Path(format_path(path)) for path in paths]
    if settings.copies == "skip":
        contents = contents.drop_copies()
    _check_documents(contents, display_paths, settings)
    corpus = _select_utterances(contents, settings, keep_blank, paths)
    if not len(corpus.lines):
        raise _create_empty_corpus_error(corpus, display_paths)
    _log_warnings(corpus)
    return corpus


def _check_documents(contents: CorpusContents, display_paths: Sequence[Path], settings: CorpusSettings) -> None:
    if not contents.documents:
        skipped_text = f", only {_format_file_names(contents.skipped_files)}" if contents.skipped_files else ""
        message = (
            "No .txt, .train, .cha, Parquet, JSON Lines or childes-db files in "
            f"{format_truncated_list(map(str, display_paths))}{skipped_text}."
        )
        if any(path.suffix.lower() in STRUCTURED_SUFFIXES for path in contents.skipped_files):
            message += " Pass a test or validation split by its own path, and set `text_column` if it is not `text`."
        raise InputError(message)
    training_files = [document.path for document in contents.documents if ".train" in document.path.suffixes[-2:]]
    for root in display_paths:
        files = [path for path in training_files if path.is_relative_to(root)]
        # The part of the name before ".train" identifies the source, such as "childes".
        if len({path.name.partition(".train")[0] for path in files}) < len(files):
            directories = format_truncated_list(dict.fromkeys(str(path.parent) for path in files))
            raise InputError(
                f"{root} holds several BabyLM training sets, which overlap. Name one directory: {directories}."
            )
    tables = _list_childes_db_tables(contents.documents)
    if tables and settings.selects_by_age and settings.age_unit is None:
        raise InputError(
            f"childes-db does not say whether the ages in {_format_file_names(tables)} are days or months. Add --set "
            "age_unit=months for an export from childesr, or --set age_unit=days for one straight from the database."
        )


def _select_utterances(
    contents: CorpusContents, settings: CorpusSettings, keep_blank: bool, paths: list[Path]
) -> Corpus:
    table, documents = contents.table, contents.documents
    reasons, outcome = select_rows(contents, settings)
    if keep_blank and records.BLANK in reasons:
        outcome[outcome == reasons.index(records.BLANK)] = SELECTED
    is_selected = outcome == SELECTED
    lines = _extract_text(table if is_selected.all() else table.filter(is_selected), settings.punctuation)
    row_offsets = compute_row_offsets(documents)
    line_offsets = compute_offsets(is_selected)[row_offsets]
    sources = [
        CorpusFile(document.path, lines[start:stop])
        for document, start, stop in zip(documents, line_offsets[:-1], line_offsets[1:], strict=True)
    ]
    source_indices = sorted({document.source for document in documents})
    return Corpus(
        lines=lines,
        sources=sources,
        table=table,
        reasons=reasons,
        outcome=outcome,
        skipped_files=contents.skipped_files,
        copies=contents.copies,
        fingerprints=[contents.fingerprints[index] for index in source_indices],
        notes=_format_notes(contents, settings),
        ages_lack_unit=settings.age_unit is None and bool(_list_childes_db_tables(documents)),
        documents=documents,
        child_from=settings.child_from,
        namesakes=settings.namesakes,
        paths=paths,
    )


def _extract_text(table: pa.Table, punctuation: bool) -> Lines:
    """Return the records' text. Unless `punctuation` is true, remove commas and final marks from transcripts."""
    text = table["text"].chunk(0) if table["text"].num_chunks == 1 else table["text"].combine_chunks()
    if punctuation or table["speaker"].null_count == len(table):
        return text
    # In a phonemic transcription, a full stop divides syllables.
    is_spelt_speech = pc.and_not(table["speaker"].is_valid(), table["is_phonemic"].fill_null(False)).combine_chunks()
    return pc.if_else(is_spelt_speech, pc.replace_substring_regex(text, "[,.?!]", ""), text)


def _format_notes(contents: CorpusContents, settings: CorpusSettings) -> list[str]:
    notes = []
    tables = _list_childes_db_tables(contents.documents)
    if tables and settings.form != "spoken":
        notes.append(
            f"Read in the spoken form, with retracings, since childes-db has no other: {_format_file_names(tables)}."
        )
    if contents.copies:
        notes.append(f"Left out as copies of files that were already read: {_format_file_names(contents.copies)}.")
    return notes


def _create_empty_corpus_error(corpus: Corpus, display_paths: Sequence[Path]) -> InputError:
    message = f"There is no text to use in {format_truncated_list(map(str, display_paths))}."
    if exclusion_counts := _format_exclusion_counts(corpus):
        message += f" Left out: {exclusion_counts}."
    roles, _ = factorize_column(corpus.table, "role")
    if roles:
        message += f" Roles found: {format_truncated_list(roles)}."
    ages = pc.min_max(corpus.table["age"]).as_py()
    if ages["min"] is not None:
        message += f" Ages found: {ages['min']:.1f} to {ages['max']:.1f} months."
    return InputError(message)


def _log_warnings(corpus: Corpus) -> None:
    if corpus.skipped_files:
        log.warning("Not read as corpus files: %s.", _format_file_names(corpus.skipped_files))
    for note in corpus.notes:
        log.warning("%s", note)
    read_counts = Counter(document.sha256 for document in corpus.documents if document.row_count)
    if repeated := [document.path for document in corpus.documents if read_counts[document.sha256] > 1]:
        log.warning("These files have the same text as another, and each was read: %s.", _format_file_names(repeated))
    if exclusion_counts := _format_exclusion_counts(corpus):
        log.warning(f"Using {len(corpus.lines):,} utterances. Left out: {exclusion_counts}.")


def _format_exclusion_counts(corpus: Corpus) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in corpus.left_out.items() if reason != records.BLANK)


def _list_childes_db_tables(documents: Iterable[Document]) -> list[Path]:
    return [document.path for document in documents if document.kind == DocumentFormat.CHILDES_DB]


def _format_file_names(paths: Iterable[Path]) -> str:
    return format_truncated_list((path.name for path in paths), 5)


def compute_line_positions(corpus: Corpus, document_break: DocumentBreak, heading: str | None = None) -> Ints:
    """Return an increasing position for each selected line, with a gap of one between documents.

    After any further selection, two lines are contiguous text if and only if their positions differ by 1. A document
    starts at each file, at each line that starts with `heading`, and wherever the child or age changes, since one table
    can contain many transcripts.
    """
    table = corpus.table
    starts_document = np.zeros(len(table) + 1, bool)
    starts_document[compute_row_offsets(corpus.documents)] = True
    _, children = factorize_column(table, "child")
    ages = table["age"].fill_null(-1.0).to_numpy()
    starts_document[1:-1] |= (np.diff(children) != 0) | (np.diff(ages) != 0)
    if document_break == "blank_line":
        skip_reasons, skip_reason_ids = factorize_column(table, "skip_reason")
        if records.BLANK in skip_reasons:
            starts_document[:-1] |= skip_reason_ids == skip_reasons.index(records.BLANK)
    if heading:
        starts_document[:-1] |= pc.starts_with(table["text"], heading).to_numpy()
    documents = np.cumsum(starts_document[:-1])[corpus.outcome == SELECTED]
    return documents + np.arange(len(documents))
