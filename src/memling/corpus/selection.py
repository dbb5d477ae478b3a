"""Selecting utterances by speaker, child, age and language, with a reason for each excluded row."""

from collections.abc import Iterator, Set

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from memling.corpus.children import NO_CHILD, find_children
from memling.corpus.contents import CorpusContents
from memling.corpus.readers.records import ADULT_ROLES, CHILD_ROLES, factorize_column
from memling.corpus.settings import CorpusSettings
from memling.errors import InputError, format_suggestions

Mask = NDArray[np.bool_]
SELECTED = 0


def select_rows(contents: CorpusContents, settings: CorpusSettings) -> tuple[list[str], NDArray[np.uint8]]:
    """Return the exclusion reasons, and for each row `SELECTED` or the index of the first reason that applies."""
    reasons, outcome = ["selected"], np.zeros(len(contents.table), np.uint8)
    for reason, is_excluded in _iter_exclusions(contents, settings):
        outcome[is_excluded & (outcome == SELECTED)] = len(reasons)
        reasons.append(reason)
    return reasons, outcome


def _iter_exclusions(contents: CorpusContents, settings: CorpusSettings) -> Iterator[tuple[str, Mask]]:
    """Yield each exclusion reason with a mask of the rows to which it applies."""
    table = contents.table
    skip_reasons, skip_reason_ids = factorize_column(table, "skip_reason")
    has_no_speaker = factorize_column(table, "speaker")[1] < 0
    # Rows without a speaker are reported under their own skip reason, before any filter applies.
    yield from ((name, has_no_speaker & (skip_reason_ids == index)) for index, name in enumerate(skip_reasons))
    yield from _iter_speaker_exclusions(table, settings.speakers, has_no_speaker)
    if settings.selects_by_child:
        yield from _iter_child_exclusions(contents, settings)
    if settings.selects_by_age:
        age = table["age"].to_numpy()
        yield "the child's age is not known", np.isnan(age)
        max_age = np.inf if settings.max_age is None else settings.max_age
        yield "outside the age range", (age < (settings.min_age or 0)) | (age > max_age)
    languages = [] if settings.language is None else factorize_column(table, "language")[0]
    # A corpus without any language labels is assumed to be in `settings.language`.
    if settings.language is not None and languages:
        requested_names = _parse_names("language", settings.language, languages)
        yield "in another language, or none is given", ~_match_rows(table, "language", requested_names)
    yield from ((name, skip_reason_ids == index) for index, name in enumerate(skip_reasons))


def _iter_speaker_exclusions(table: pa.Table, speakers: str, has_no_speaker: Mask) -> Iterator[tuple[str, Mask]]:
    groups = {"adults": ADULT_ROLES, "children": CHILD_ROLES}
    requested_names = _parse_names(
        "speaker",
        speakers,
        [*factorize_column(table, "role")[0], *factorize_column(table, "speaker")[0]],
        "all",
        *groups,
    )
    if "all" in requested_names:
        return
    roles = requested_names.union(*(groups[name] for name in requested_names & groups.keys()))
    is_requested = _match_rows(table, "role", roles) | _match_rows(table, "speaker", requested_names)
    # Plain text counts as adult speech.
    yield "plain text names no speaker", has_no_speaker & ("adults" not in requested_names)
    if requested_names & groups.keys():
        has_known_role = _match_rows(table, "role", ADULT_ROLES | CHILD_ROLES)
        yield "the speaker's role does not show an adult or a child", ~(is_requested | has_no_speaker | has_known_role)
    yield "another speaker", ~(is_requested | has_no_speaker)


def _iter_child_exclusions(contents: CorpusContents, settings: CorpusSettings) -> Iterator[tuple[str, Mask]]:
    children = find_children(contents.table, contents.documents, settings.child_from, settings.namesakes)
    if not children.names:
        raise InputError(
            "The corpus does not name its children. If each child has a directory or a file of its own, add "
            "--set child_from=folder or --set child_from=file."
        )
    children.check_unambiguous(None if settings.child is None else settings.child.split(","))
    yield "the child is not named", children.ids == NO_CHILD
    if settings.child is not None:
        requested_names = _parse_names("child", settings.child, children.names)
        requested_ids = [index for index, name in enumerate(children.names) if name.lower() in requested_names]
        yield "another child's input", ~np.isin(children.ids, requested_ids)


def _parse_names(kind: str, value: str, corpus_names: list[str], *groups: str) -> set[str]:
    """Return the lower-case names in `value`, such as "Mother,FAT". Each must be in `groups` or `corpus_names`."""
    valid_names = {*groups, *filter(None, corpus_names)}
    requested_names = {name.strip().lower() for name in value.split(",")}
    if unknown_names := sorted(requested_names - {name.lower() for name in valid_names}):
        advice = format_suggestions(unknown_names[0], valid_names) if valid_names else "It names none."
        raise InputError(f"The corpus has no {kind} {unknown_names[0]!r}. {advice}")
    return requested_names


def _match_rows(table: pa.Table, column: str, names: Set[str]) -> Mask:
    values, indices = factorize_column(table, column)
    return np.array([*(value.lower() in names for value in values), False])[indices]
