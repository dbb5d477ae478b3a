"""Identifying the target child of each line of a corpus."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from memling.corpus.contents import Document, compute_row_offsets
from memling.corpus.readers.formats import DocumentFormat
from memling.corpus.readers.records import NAME_SEPARATOR, factorize_column
from memling.corpus.settings import ChildFrom, Namesakes
from memling.errors import InputError, format_truncated_list
from memling.files.paths import count_shared_parts

NO_CHILD = -1
_INVALID_FILE_NAME_CHARACTERS = re.compile(r'[\s,/\\:*?"<>|]+')

ChildIdentity = tuple[str, ...]
"""A child's name, followed by the values that distinguish children of that name, such as the corpus."""


@dataclass(frozen=True)
class Children:
    names: list[str]
    """Sorted, unique regardless of letter case, and valid as part of a file name."""
    ids: NDArray[np.int32]
    """For each line, its child's index in `names`, or `NO_CHILD`."""
    ambiguous: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The directories of each name that may denote one child or several, if `namesakes` is not set."""

    def check_unambiguous(self, selected_names: Sequence[str] | None = None) -> None:
        """Raise an error if any of `selected_names`, or by default any child at all, is ambiguous."""
        ambiguous = {
            name: directories
            for name, directories in self.ambiguous.items()
            if selected_names is None or any(_has_stem(selected, name) for selected in selected_names)
        }
        if ambiguous:
            raise InputError(describe_ambiguity(ambiguous))


def describe_ambiguity(ambiguous: Mapping[str, Sequence[str]]) -> str:
    names = format_truncated_list(
        f"{name} ({format_truncated_list(directories, 3)})" for name, directories in ambiguous.items()
    )
    return (
        f"These names occur in several directories, so each may be one child or several: {names}. Add --set "
        "namesakes=different if each directory has its own child, or --set namesakes=same if a name is one child."
    )


def find_children(
    table: pa.Table, documents: Sequence[Document], child_from: ChildFrom, namesakes: Namesakes | None
) -> Children:
    """Return each row's child. If `namesakes` is None, a name in unrelated directories is split and is `ambiguous`."""
    ambiguous: dict[str, list[str]] = {}
    if child_from == "header":
        labels, indices = factorize_column(table, "child")
        identities = [tuple(name.split(NAME_SEPARATOR)) for name in labels]
        if namesakes != "same" and identities:
            identities, indices, ambiguous = _split_by_directory(identities, indices, documents)
    else:
        identities = [_get_path_identity(document, child_from) for document in documents]
        indices = np.repeat(np.arange(len(documents), dtype=np.int32), [document.row_count for document in documents])
    identity_names = _build_unique_names(identities)
    names = sorted(set(identity_names), key=str.lower)
    name_indices = {name: index for index, name in enumerate(names)}
    ids = np.array([*(name_indices[name] for name in identity_names), NO_CHILD], np.int32)[indices]
    return Children(names, ids, ambiguous if namesakes is None else {})


def _split_by_directory(
    identities: Sequence[ChildIdentity], indices: NDArray[np.int32], documents: Sequence[Document]
) -> tuple[list[ChildIdentity], NDArray[np.int32], dict[str, list[str]]]:
    """Give an identity that occurs in several directories one identity for each.

    Returns the new identities, each row's index among them, and the directories of each name that was split.
    """
    occurrences: dict[tuple[int, Path], int] = {}
    new_indices = np.full_like(indices, NO_CHILD)
    row_offsets = compute_row_offsets(documents)
    for document, (start, stop) in zip(documents, pairwise(row_offsets), strict=True):
        rows = indices[start:stop]
        for index in np.unique(rows[rows != NO_CHILD]).tolist():
            occurrence = index, _get_child_directory(document, identities[index])
            new_indices[start:stop][rows == index] = occurrences.setdefault(occurrence, len(occurrences))

    directories: dict[ChildIdentity, set[Path]] = {}
    for index, directory in occurrences:
        directories.setdefault(_make_key(identities[index]), set()).add(directory)
    new_identities, ambiguous = [], {}
    for index, directory in occurrences:
        name, *origin = identities[index]
        siblings = directories[_make_key(identities[index])]
        parts = _get_distinct_parts(directory, siblings)
        new_identities.append((name, *([part for part in parts if part.lower() != name.lower()] or parts), *origin))
        if len(siblings) > 1 and directory == min(siblings):
            ambiguous[name] = sorted("/".join(_get_distinct_parts(sibling, siblings)) for sibling in siblings)
    return new_identities, new_indices, dict(sorted(ambiguous.items()))


def _get_child_directory(document: Document, identity: ChildIdentity) -> Path:
    """Return the directory that identifies a document's child. `Sam/2020` and `Sam/2021` both map to `Sam`."""
    name, *origin = identity
    if document.kind == DocumentFormat.CHILDES_DB and origin[0].isdigit():
        # `target_child_id` is unique in the whole database.
        return Path()
    directory = Path(os.path.abspath(document.path)).parent  # noqa: PTH100 (`resolve` would follow links)
    is_home = directory.parent == Path(os.path.expanduser("~"))  # noqa: PTH111 (`Path.home` can raise)
    return directory.parent if directory.parent.name.lower() == name.lower() and not is_home else directory


def _get_distinct_parts(directory: Path, siblings: Collection[Path]) -> tuple[str, ...]:
    """Return the components of `directory` below its common ancestor with `siblings`."""
    if len(siblings) == 1:
        return ()
    return directory.parts[count_shared_parts(siblings) :] or (directory.name,)


def _has_stem(selected_name: str, name: str) -> bool:
    """Return whether `selected_name` is `name`, alone or with a suffix as in `Sam_North`."""
    return f"{selected_name.strip().lower()}_".startswith(f"{_make_key((name,))[0]}_")


def _make_key(identity: ChildIdentity) -> ChildIdentity:
    return tuple(_INVALID_FILE_NAME_CHARACTERS.sub("_", part).lower() for part in identity if part)


def _get_path_identity(document: Document, child_from: ChildFrom) -> ChildIdentity:
    path = document.path.absolute()
    directory_names = tuple(reversed(path.parent.parts))
    return directory_names if child_from == "folder" else (path.stem, *directory_names)


def _build_unique_names(identities: Sequence[ChildIdentity]) -> list[str]:
    """Return a name for each identity, joined from the shortest prefix of its parts that is unique."""
    sanitized = [tuple(_INVALID_FILE_NAME_CHARACTERS.sub("_", part) for part in parts if part) for parts in identities]
    keys = [_make_key(identity) for identity in identities]
    prefix_counts = Counter(key[:length] for key in set(keys) for length in range(1, len(key) + 1))
    names: dict[ChildIdentity, str] = {}
    for key, parts in zip(keys, sanitized, strict=True):
        length = next((length for length in range(1, len(key)) if prefix_counts[key[:length]] == 1), len(key))
        names.setdefault(key, "_".join(parts[:length]))
    return [names[key] for key in keys]
