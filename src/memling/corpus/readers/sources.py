"""The input files and pipes of a corpus, and the documents in them. Archives are unpacked in memory."""

import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memling.corpus.readers.formats import CORPUS_SUFFIXES
from memling.corpus.readers.structured import STRUCTURED_SUFFIXES
from memling.errors import InputError
from memling.files import archives
from memling.files.inputs import Fingerprint, compute_bytes_fingerprint, compute_fingerprint
from memling.files.paths import find_files, format_path, is_hidden
from memling.files.text import read_bytes

SUFFIXES = (*CORPUS_SUFFIXES, ".zip", ".gz")
MAX_ARCHIVE_DEPTH = 3

_METADATA_STEM = re.compile(r"0*(readme|licen[cs]e)|0types|0metadata", re.IGNORECASE)
_HELD_OUT_SPLIT = re.compile(r"(^|[-_.])(test|validation|valid|val|dev)($|[-_.\d])", re.IGNORECASE)


@dataclass(frozen=True)
class InputSource:
    """A file or a pipe. A pipe can be read only once, so its bytes are stored in `pipe_content`.

    `is_explicit` is true if the user passed the file's own path, and false if the file was found in a directory.
    """

    file: Path
    is_explicit: bool
    size: int
    fingerprint: Fingerprint
    pipe_content: bytes | None = None

    @property
    def path(self) -> Path:
        """The path as it is displayed and stored."""
        return Path(format_path(self.file))

    def iter_documents(self) -> Iterator[tuple[Path, bytes | None]]:
        """Yield each document's path and bytes. The bytes of a skipped archive member are None."""
        unpacked_bytes = 0
        content = read_bytes(self.file) if self.pipe_content is None else self.pipe_content
        for path, data in _iter_file_documents(self.path, content, depth=0):
            unpacked_bytes += len(data or b"")
            if unpacked_bytes > archives.MAX_UNPACKED_BYTES:
                raise archives.create_size_error(self.path, archives.MAX_UNPACKED_BYTES)
            yield path, data

    def compute_sha256(self, path: Path, data: bytes) -> str:
        """Return the checksum of the document at `path`, whose content is `data`."""
        return self.fingerprint["sha256"] if path == self.path else hashlib.sha256(data).hexdigest()


def find_sources(paths: Sequence[Path]) -> tuple[list[InputSource], list[Path]]:
    """Return the sources under `paths`, and the skipped files in their directories."""
    files, skipped_files = find_files(paths, SUFFIXES)
    explicit_paths, sources = set(paths), []
    for file in files:
        if file in explicit_paths or _is_corpus_file(file):
            sources.append(_open_source(file, file in explicit_paths))
        else:
            skipped_files.append(file)
    return sources, [Path(format_path(file)) for file in skipped_files]


def _open_source(file: Path, is_explicit: bool) -> InputSource:
    limit = archives.MAX_UNPACKED_BYTES
    pipe_content = _read_pipe(file, limit) if file.is_fifo() else None
    size = file.stat().st_size if pipe_content is None else len(pipe_content)
    if size > limit:
        raise archives.create_size_error(Path(format_path(file)), limit)
    # A pipe's name, such as /dev/fd/63, may differ when the run is resumed.
    fingerprint = (
        compute_fingerprint("corpus", file)
        if pipe_content is None
        else compute_bytes_fingerprint("corpus", "a pipe", pipe_content)
    )
    return InputSource(file, is_explicit, size, fingerprint, pipe_content)


def _read_pipe(file: Path, limit: int) -> bytes:
    """Read a pipe until EOF, or until more than `limit` bytes have been read."""
    content = io.BytesIO()
    with file.open("rb") as pipe:
        while content.tell() <= limit and (chunk := pipe.read(2**20)):
            content.write(chunk)
    return content.getvalue()


def _is_corpus_file(path: Path) -> bool:
    """Return whether a file that was found in a directory or an archive is part of the corpus."""
    if path.suffix.lower() == ".gz":
        return _is_corpus_file(path.with_suffix(""))
    if path.suffix.lower() in STRUCTURED_SUFFIXES and _is_held_out_split(path):
        return False
    return path.suffix.lower() in SUFFIXES and not _METADATA_STEM.fullmatch(path.stem)


def _is_held_out_split(path: Path) -> bool:
    """Return whether `path` is named like a Hub test or validation split, as in `test-00000-of-00001.parquet`."""
    is_in_split_directory = path.stem.isdigit() and _HELD_OUT_SPLIT.fullmatch(path.parent.name)
    return bool(is_in_split_directory or _HELD_OUT_SPLIT.search(path.stem))


def _iter_file_documents(path: Path, data: bytes, depth: int) -> Iterator[tuple[Path, bytes | None]]:
    """Yield the documents in a file. An archive member's path is the archive's path joined with the member's name."""
    if depth > MAX_ARCHIVE_DEPTH:
        raise InputError(f"{path}: archives are nested more than {MAX_ARCHIVE_DEPTH} deep. Unpack them.")
    suffix = path.suffix.lower()
    if suffix == ".gz":
        content = archives.decompress_gzip(path, data, archives.MAX_UNPACKED_BYTES)
        yield from _iter_file_documents(path.with_suffix(""), content, depth + 1)
    elif suffix == ".zip":
        yield from _iter_zip_documents(path, data, depth)
    else:
        yield path, data


def _iter_zip_documents(path: Path, data: bytes, depth: int) -> Iterator[tuple[Path, bytes | None]]:
    with archives.open_zip(path, io.BytesIO(data), archives.MAX_UNPACKED_BYTES) as archive:
        members = [(Path(member.filename.replace("\\", "/").lstrip("/")), member) for member in archive.infolist()]
        for name, member in sorted(members, key=lambda pair: pair[0]):
            if member.is_dir() or is_hidden(name):
                continue
            if not _is_corpus_file(name):
                yield path / name, None
                continue
            with archives.annotate_archive_errors(path):
                content = archive.read(member)
            yield from _iter_file_documents(path / name, content, depth + 1)
