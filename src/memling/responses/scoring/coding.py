"""Coding responses against their targets, for models and people alike.

Each response gets the paper's codes, and the scores of sentence-repetition studies. Those scores come from an
alignment that weighs how alike two words are.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from memling.errors import InputError
from memling.files.columns import rename_conflicting_columns
from memling.responses.scoring.alignment import align_sentences, create_similarity_costs
from memling.responses.scoring.paper_codes import (
    FREQUENCY_COLUMNS,
    build_frequency_table,
    compute_paper_codes,
    index_words,
)
from memling.responses.scoring.scores import classify_words, find_edits, score_response, score_structure
from memling.responses.text.language import Language
lazy from memling.corpus.ngrams import Ngrams

PAPER_COLUMNS = (
    "error aligned_error insertions position is_scored target_word response_word error_type aligned_word aligned_type"
).split()


class Coded(NamedTuple):
    """A row for each response, and a row for each word of its target."""

    trials: pd.DataFrame
    words: pd.DataFrame


class CodingCase(NamedTuple):
    """All that a trial's coding depends on. Trials that share a case are coded once."""

    target: str
    response: str
    scored: range
    structure: tuple[int, ...]


def code_trials(
    trials: pd.DataFrame,
    scored: Sequence[range],
    ngrams: Ngrams | None,
    language: Language | None = None,
    structures: Sequence[tuple[int, ...]] | None = None,
) -> Coded:
    """Code and score each trial.

    Args:
        trials: A table whose columns `target` and `response` hold plain words. Its other columns are kept.
        scored: For each trial, the positions of the words that count towards `error` and `aligned_error`.
        ngrams: A corpus, which adds counts and habit slips.
        language: The language of the targets. By default it is English.
        structures: For each trial, the positions of the target structure's words. They add `score_structure`.
    """
    cases, case_indices = _find_distinct_cases(trials, scored, structures)
    by_case = _code_cases(cases, ngrams, language or Language())
    scores = by_case.trials if structures else by_case.trials.drop(columns="structure_kept")

    trials = rename_conflicting_columns(trials.reset_index(drop=True), [*scores.columns, *by_case.words.columns])
    insertion_index = list(trials.columns).index("response") + 1
    case_starts = np.flatnonzero(by_case.words["position"] == 1)
    trial_rows, positions = index_words(np.diff(case_starts, append=len(by_case.words))[case_indices])
    word_rows = case_starts[case_indices][trial_rows] + positions
    return Coded(
        pd.concat(
            [trials.iloc[:, :insertion_index], _take_rows(scores, case_indices), trials.iloc[:, insertion_index:]],
            axis=1,
        ),
        pd.concat([_take_rows(trials, trial_rows), _take_rows(by_case.words, word_rows)], axis=1),
    )


def check_columns(path: Path | str, columns: Iterable[str], others: Sequence[str] = ()) -> None:
    """Refuse a user's column that has the name of one of the paper's codes, or of one of the `others`."""
    conflicts = {*PAPER_COLUMNS, *FREQUENCY_COLUMNS, *others}.intersection(columns)
    if conflicts:
        raise InputError(f"{path}: the results have a column {min(conflicts)!r} of their own. Rename yours.")


def _find_distinct_cases(
    trials: pd.DataFrame, scored: Sequence[range], structures: Sequence[tuple[int, ...]] | None
) -> tuple[list[CodingCase], np.ndarray]:
    """Return the cases in the order in which they first occur, and each trial's number among them."""
    keys = trials[["target", "response"]].assign(
        start=np.fromiter(map(attrgetter("start"), scored), int), stop=np.fromiter(map(attrgetter("stop"), scored), int)
    )
    if structures:
        keys["structure"] = np.fromiter(structures, object)
    case_indices = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    first_rows = np.flatnonzero(~pd.Series(case_indices).duplicated())
    texts = zip(first_rows.tolist(), *keys[["target", "response"]].take(first_rows).to_numpy().T, strict=True)
    cases = [
        CodingCase(target, response, scored[row], structures[row] if structures else ())
        for row, target, response in texts
    ]
    return cases, case_indices


def _code_cases(cases: Sequence[CodingCase], ngrams: Ngrams | None, language: Language) -> Coded:
    split_targets = {text: text.split() for text in {case.target for case in cases}}
    classes = {text: classify_words(words, language) for text, words in split_targets.items()}

    targets = [split_targets[case.target] for case in cases]
    responses = [case.response.split() for case in cases]
    trial_columns, word_columns = compute_paper_codes(targets, responses, [case.scored for case in cases])
    alignments = align_sentences(targets, responses, create_similarity_costs(language))

    scores, structure_scores = [], []
    edit_columns: dict[str, list[str]] = defaultdict(list)
    for case, target, response, alignment in zip(cases, targets, responses, alignments, strict=True):
        edits = find_edits(target, response, alignment, language)
        scores.append(score_response(target, response, edits, classes[case.target]))
        structure_scores.append(score_structure(case.structure, edits))
        edit_columns["word_class"] += classes[case.target]
        edit_columns["edit"] += edits.kinds
        edit_columns["said"] += edits.said
        edit_columns["added_before"] += edits.unpaired[:-1]
        edit_columns["added_after"] += [""] * (len(target) - 1) + edits.unpaired[-1:]

    # Arrow makes columns of text several times faster than pandas does.
    words = pa.table(
        word_columns | {name: pa.array(cells, pa.large_string()) for name, cells in edit_columns.items()}
    ).to_pandas()
    if ngrams is not None:
        words = words.join(build_frequency_table(targets, responses, ngrams))
    return Coded(pd.DataFrame(trial_columns).join(pd.DataFrame(scores)).assign(structure_kept=structure_scores), words)


def _take_rows(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return table.take(rows).reset_index(drop=True)
