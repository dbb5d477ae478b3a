"""Finding the corpus of a trained run again. The run directory holds no copy of it, since it may be private.

The manifest's `corpus_reference` has the SHA-256 of the corpus's words, which is their key in the user's cache, and
`paths` relative to the run directory, from which they are read again if the cache no longer has them.
"""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from memling.corpus.cache import load_entry, store_entry
from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances
from memling.errors import InputError, format_truncated_list
from memling.files.paths import format_path
from memling.recall.manifest import CorpusReference, RecallRun
from memling.recall.settings import load_stored_settings
from memling.runs.migration.recall import load_stored_corpus


def compute_corpus_checksum(utterances: Utterances) -> str:
    digest = hashlib.sha256("\n".join(utterances.words).encode())
    digest.update(utterances.ids.astype("<i4", copy=False).tobytes())
    digest.update(utterances.offsets.astype("<i8", copy=False).tobytes())
    return digest.hexdigest()


def cache_corpus(utterances: Utterances, paths: Sequence[Path], run_directory: Path) -> CorpusReference:
    """Store `utterances` in the user's cache, and return the `corpus_reference` for the run's manifest."""
    checksum = compute_corpus_checksum(utterances)
    if load_entry(_get_entry_name(checksum)) is None:
        store_entry(_get_entry_name(checksum), pa.table({"text": utterances.to_lines()}))
    return {"sha256": checksum, "paths": _get_shareable_paths(paths, run_directory)}


def load_training_corpus(run: RecallRun) -> Utterances | None:
    """Return the words that a run was trained on, or None for an old run that neither kept nor recorded them."""
    if (arrays := load_stored_corpus(run.path)) is not None:
        return Utterances(*arrays)
    if "corpus_reference" not in run.manifest:
        return None
    reference = run.manifest["corpus_reference"]
    if (table := load_entry(_get_entry_name(reference["sha256"]))) is not None:
        return Utterances.from_lines(table["text"].combine_chunks())
    paths = [Path(os.path.normpath(run.path.resolve() / path)) for path in reference["paths"]]
    if not paths:
        raise _make_corpus_error(run, "the run does not record its location")
    if missing := [format_path(path) for path in paths if not (path.is_file() or path.is_dir())]:
        raise _make_corpus_error(run, f"it is no longer at {format_truncated_list(missing, 3)}")
    changed = f"it has changed since training ({format_truncated_list(map(format_path, paths), 3)})"
    try:
        utterances = Utterances.from_lines(read_corpus(paths, load_stored_settings(run.manifest)).lines)
    except InputError as error:
        raise _make_corpus_error(run, changed) from error
    if compute_corpus_checksum(utterances) != reference["sha256"]:
        raise _make_corpus_error(run, changed)
    return utterances


def _get_entry_name(checksum: str) -> str:
    # The checksum comes from a manifest, so it is hashed again rather than trusted as a file name.
    return f"words-{hashlib.sha256(checksum.encode()).hexdigest()}"


def _get_shareable_paths(paths: Sequence[Path], run_directory: Path) -> list[str]:
    """Return `paths` relative to `run_directory`, or [] if any would spell out a path from the root or a user name."""
    run_directory = run_directory.resolve()
    system_directories = set(Path(os.path.expanduser("~")).resolve().parents)  # noqa: PTH111 (Path.home can raise)
    ancestors = [path for path in (run_directory, *run_directory.parents[:-1]) if path not in system_directories]
    # A symbolic link is recorded as the link, so that its target stays private.
    absolute_paths = [path.parent.resolve() / path.name if path.is_symlink() else path.resolve() for path in paths]
    for path in absolute_paths:
        is_nearby = any(path.is_relative_to(ancestor) for ancestor in ancestors)
        if not is_nearby or path.is_fifo() or format_path(path) != str(path):
            return []
    return [path.relative_to(run_directory, walk_up=True).as_posix() for path in absolute_paths]


def _make_corpus_error(run: RecallRun, cause: str) -> InputError:
    names = [file["name"] for file in run.manifest["inputs"] if file["role"] == "corpus"]
    return InputError(
        f"Counts and habit slips need the corpus of {run.path} ({format_truncated_list(names, 3)}). "
        f"It is not in the cache, and {cause}. Name it with --corpus, or test without them with --no-counts "
        "(in Python, counts=False)."
    )
