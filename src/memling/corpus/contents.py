"""Reading all records of a corpus's documents, before selection, and detecting duplicate documents."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
lazy from joblib import Parallel, delayed

from memling.corpus.cache import load_or_read
from memling.corpus.lines import Ints, compute_offsets
from memling.corpus.readers import records
from memling.corpus.readers.formats import TEXT_SUFFIXES, DocumentFormat, read_file
from memling.corpus.readers.sources import InputSource, find_sources
from memling.corpus.settings import ReaderOptions
from memling.files.inputs import Fingerprint
from memling.files.sheets import MissingColumnsError
from memling.runs.progress import track_progress

# Starting workers takes about as long as reading this much plain text. Other formats take far longer per byte.
MIN_PARALLEL_BYTES = 100 * 2**20
NON_TEXT_COST_FACTOR = 10

DocumentEntry = dict[str, Any]
"""A document's metadata in the cache. Its `name` is relative to its source's directory, which may be moved."""


@dataclass(frozen=True)
class Document:
    """A file or an archive member that was read. `source` is the index of its source's fingerprint."""

    path: Path
    kind: DocumentFormat
    row_count: int
    sha256: str
    source: int
    is_archived: bool


@dataclass(frozen=True)
class CorpusContents:
    """`table` has the concatenated records of `documents`."""

    table: pa.Table
    documents: list[Document]
    fingerprints: list[Fingerprint]
    skipped_files: list[Path] = field(default_factory=list)
    copies: list[Path] = field(default_factory=list)

    def drop_copies(self) -> Self:
        """Return the contents without the documents that duplicate an earlier one."""
        originals: dict[str, list[Document]] = {}
        documents, copies, is_original = [], [], []
        for document in self.documents:
            same_content = originals.setdefault(document.sha256, [])
            is_copy = any(_is_copy(document, earlier) for earlier in same_content)
            is_original.append(not is_copy)
            if is_copy:
                copies.append(document.path)
            else:
                same_content.append(document)
                documents.append(document)
        if not copies:
            return self
        table = self.table.filter(np.repeat(is_original, [document.row_count for document in self.documents]))
        return replace(self, table=table, documents=documents, copies=copies)


def compute_row_offsets(documents: Sequence[Document]) -> Ints:
    """Return the index of each document's first record, followed by the total number of records."""
    return compute_offsets(np.array([document.row_count for document in documents]))


def _is_copy(document: Document, earlier: Document) -> bool:
    """Return whether `document` is a duplicate of `earlier`, which has the same checksum.

    A transcript always is. Plain text may be repeated on purpose, to increase its weight, so it is a duplicate only if
    one of the two is in an archive and their names are equal.
    """
    if document.kind != DocumentFormat.TEXT:
        return True
    is_archived = document.is_archived or earlier.is_archived
    return is_archived and document.source != earlier.source and document.path.name == earlier.path.name


def read_paths(paths: Sequence[Path], options: ReaderOptions) -> CorpusContents:
    """Read files, directories, archives and pipes, or load their records from the cache."""
    sources, skipped_files = find_sources(paths)
    key = [
        [(source.fingerprint, source.path.name, source.is_explicit) for source in sources],
        asdict(options),
    ]
    table = load_or_read(key, lambda: _read_sources(sources, options))
    documents = []
    for entry in json.loads(table.schema.metadata[b"documents"]):
        source = sources[entry["source"]]
        path = source.path.parent / entry["name"]
        if entry["kind"] is None:
            skipped_files.append(path)
        else:
            kind, is_archived = DocumentFormat(entry["kind"]), path != source.path
            documents.append(Document(path, kind, entry["rows"], entry["sha256"], entry["source"], is_archived))
    return CorpusContents(table, documents, [source.fingerprint for source in sources], skipped_files)


def _read_sources(sources: Sequence[InputSource], options: ReaderOptions) -> pa.Table:
    """Return the records of all `sources`. The table's metadata has an entry for each document."""
    costs = [_estimate_cost(source) for source in sources]
    workers = Parallel(n_jobs=-1 if sum(costs) >= MIN_PARALLEL_BYTES else 1, return_as="generator")
    tables, entries, sources_done = [records.SCHEMA.empty_table()], [], 0
    with track_progress("Reading the corpus", sum(costs)) as advance:
        for entry, table in workers(_iter_read_tasks(sources, options)):
            entries.append(entry)
            tables.append(table)
            advance(sum(costs[sources_done : entry["source"]]))
            sources_done = entry["source"]
        advance(sum(costs[sources_done:]))
    combined_table = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    return combined_table.replace_schema_metadata({"documents": json.dumps(entries)})


def _estimate_cost(source: InputSource) -> int:
    """Return the time to read `source`, in equivalent bytes of plain text."""
    return source.size if source.path.suffix.lower() in TEXT_SUFFIXES else source.size * NON_TEXT_COST_FACTOR


def _iter_read_tasks(sources: Sequence[InputSource], options: ReaderOptions) -> Iterator[object]:
    for index, source in enumerate(sources):
        for path, data in source.iter_documents():
            name = str(path.relative_to(source.path.parent))
            entry = {"source": index, "name": name, "sha256": source.compute_sha256(path, data or b""), "kind": None}
            is_required = source.is_explicit and path.parent == source.path.parent
            yield delayed(_read_document)(entry, path, data, options, is_required)


def _read_document(
    entry: DocumentEntry, path: Path, data: bytes | None, options: ReaderOptions, is_required: bool
) -> tuple[DocumentEntry, pa.Table]:
    """Return the completed `entry` and the records. A skipped document has no `kind` and no records."""
    if data is None:
        return entry, records.SCHEMA.empty_table()
    try:
        kind, table = read_file(path, data, options)
    except MissingColumnsError:
        # A directory of transcripts often also contains unrelated tables.
        if is_required:
            raise
        return entry, records.SCHEMA.empty_table()
    return entry | {"kind": kind, "rows": len(table)}, table
