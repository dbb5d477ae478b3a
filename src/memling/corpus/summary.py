"""Summary statistics of a corpus and of its excluded lines."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from memling.corpus.children import NO_CHILD, describe_ambiguity
from memling.corpus.readers.records import factorize_column
from memling.corpus.reading import Corpus
from memling.corpus.selection import SELECTED, Mask
from memling.corpus.words import Utterances
from memling.runs.progress import log


@dataclass(frozen=True)
class CorpusStats:
    """Summary statistics of a corpus. `lines` is `utterances` plus the sum of `left_out`."""

    files: int
    lines: int
    utterances: int
    words: int
    types: int
    mean_length: float
    ages: dict[str, float]
    """The child's `min`, `median` and `max` age in months, over the selected utterances. Empty if not known."""
    speakers: list[dict[str, str | int]]
    """For each `role`: its `codes`, its `lines`, and how many of them were `kept`."""
    children: list[dict[str, str | float | None]]
    """For each named `child`: the selected `utterances` and `words`, and its `min_age` and `max_age` in months."""
    languages: dict[str, int]
    left_out: dict[str, int]
    passed_over: list[str]
    """Files that were found, but are not of a corpus format."""
    copies: list[str]
    """Files that were excluded as duplicates."""


def summarise_corpus(corpus: Corpus) -> CorpusStats:
    if corpus.ages_lack_unit:
        log.warning("To see childes-db's ages, give their unit: --set age_unit=months (from childesr) or days.")
    if corpus.children.ambiguous:
        log.warning("Counted as different children for now. %s", describe_ambiguity(corpus.children.ambiguous))
    utterances, is_selected = Utterances.from_lines(corpus.lines), corpus.outcome == SELECTED
    return CorpusStats(
        files=len(corpus.sources),
        lines=len(corpus.table),
        utterances=len(corpus.lines),
        words=len(utterances.ids),
        types=len(utterances.words),
        mean_length=len(utterances.ids) / len(corpus.lines),
        ages=_summarise_ages(corpus.ages),
        speakers=_summarise_speakers(corpus.table, is_selected),
        children=_summarise_children(corpus, utterances),
        languages=_count_languages(corpus.table, is_selected),
        left_out=corpus.left_out,
        passed_over=[str(path) for path in corpus.skipped_files],
        copies=[str(path) for path in corpus.copies],
    )


def _summarise_ages(ages: NDArray[np.float64]) -> dict[str, float]:
    known_ages = ages[~np.isnan(ages)]
    if not len(known_ages):
        return {}
    min_age, median, max_age = np.quantile(known_ages, [0, 0.5, 1]).round(1).tolist()
    return {"min": min_age, "median": median, "max": max_age}


def _summarise_speakers(table: pa.Table, is_selected: Mask) -> list[dict[str, str | int]]:
    roles, role_ids = factorize_column(table, "role")
    codes, code_ids = factorize_column(table, "speaker")
    speakers: list[dict[str, str | int]] = []
    for role_id, lines in Counter(role_ids[role_ids >= 0].tolist()).most_common():
        has_role = role_ids == role_id
        role_codes = " ".join(sorted(codes[code_id] for code_id in np.unique(code_ids[has_role])))
        selected_count = int(is_selected[has_role].sum())
        speakers.append({"role": roles[role_id], "codes": role_codes, "lines": lines, "kept": selected_count})
    return speakers


def _summarise_children(corpus: Corpus, utterances: Utterances) -> list[dict[str, str | float | None]]:
    lines = pd.DataFrame({"child": corpus.children.ids, "words": utterances.lengths, "age": corpus.ages})
    children: list[dict[str, str | float | None]] = []
    for _, child_lines in lines[lines["child"] != NO_CHILD].groupby("child"):
        name, ages = corpus.children.names[child_lines["child"].iloc[0]], _summarise_ages(child_lines["age"].to_numpy())
        sizes = {"utterances": len(child_lines), "words": int(child_lines["words"].sum())}
        children.append({"child": name, **sizes, "min_age": ages.get("min"), "max_age": ages.get("max")})
    return children


def _count_languages(table: pa.Table, is_selected: Mask) -> dict[str, int]:
    languages, language_ids = factorize_column(table, "language")
    counts = Counter(language_ids[is_selected & (language_ids >= 0)].tolist())
    return {languages[language_id]: count for language_id, count in counts.most_common()}
