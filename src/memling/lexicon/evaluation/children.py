"""Splitting a corpus into each target child's transcripts, in order of age."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Ints, Lines
from memling.corpus.readers.records import factorize_column
from memling.corpus.reading import Corpus
from memling.corpus.selection import SELECTED
from memling.corpus.words import Utterances
from memling.errors import InputError, format_truncated_list
from memling.lexicon.evaluation.settings import ProductionSettings
from memling.runs.progress import log


@dataclass(frozen=True)
class ChildCorpus:
    name: str
    lines: Lines
    """The utterances of all speakers, as normalised words."""
    ages: NDArray[np.float64]
    attempted: Ints
    """The indices of the lines that are the child's own, and of a length to be tested."""


def split_by_child(corpus: Corpus, settings: ProductionSettings) -> list[ChildCorpus]:
    """Return each child's lines, sorted by age. Transcripts of the same age keep the order of their files."""
    utterances = Utterances.from_lines(corpus.lines)
    lines, lengths = utterances.to_lines(), utterances.lengths
    is_attempted = _is_by_target_child(corpus) & (lengths >= settings.shortest) & (lengths <= settings.longest)
    file_indices = np.repeat(np.arange(len(corpus.sources)), [len(file.lines) for file in corpus.sources])
    order = np.lexsort((corpus.ages, corpus.children.ids))
    order = order[lengths[order] > 0]

    children, excluded_children = [], []
    for rows in np.split(order, np.flatnonzero(np.diff(corpus.children.ids[order])) + 1) if len(order) else ():
        name, ages = corpus.children.names[corpus.children.ids[rows[0]]], corpus.ages[rows]
        if not is_attempted[rows].any():
            excluded_children.append(name)
            continue
        is_one_transcript = np.isnan(ages).all() and len(np.unique(file_indices[rows])) == 1
        if np.isnan(ages).any() and not is_one_transcript:
            files = [corpus.sources[index].path.name for index in np.unique(file_indices[rows][np.isnan(ages)])]
            raise InputError(
                f"The transcripts of {name} cannot be put in order, because the age is missing in "
                f"{format_truncated_list(files, 5)}. Add it, or leave those out with --min-age 0."
            )
        children.append(ChildCorpus(name, lines.take(rows), ages, np.flatnonzero(is_attempted[rows])))
    requirement = f"utterance of {settings.shortest} to {settings.longest} words"
    if not children:
        raise InputError(
            f"There is no {requirement} by a target child, who has the code CHI or the role Target_Child. "
            f"The speakers that were read are: {settings.speakers}."
        )
    if excluded_children:
        log.warning(
            "These children have no %s, and are excluded: %s.", requirement, format_truncated_list(excluded_children)
        )
    return children


def _is_by_target_child(corpus: Corpus) -> NDArray[np.bool_]:
    """Return for each line whether its speaker is CHI or, in a file without CHI, has the role Target_Child."""
    is_code, is_role = (
        np.array([*(label.lower() == expected for label in names), False])[indices][corpus.outcome == SELECTED]
        for expected, (names, indices) in (
            ("chi", factorize_column(corpus.table, "speaker")),
            ("target_child", factorize_column(corpus.table, "role")),
        )
    )
    start = 0
    for file in corpus.sources:
        rows = slice(start, start + len(file.lines))
        if not is_code[rows].any():
            is_code[rows] = is_role[rows]
        start = rows.stop
    return is_code
