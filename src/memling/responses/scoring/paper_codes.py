"""The codes of Freudenthal, Pine and Bannard (2022): the type of each wrong word, corpus counts and habit slips.

The paper codes by position, so one omitted word makes every later word wrong. A second coding gives the same types
after a minimum edit distance alignment. A habit slip is an error that is more frequent in the corpus than its target.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from memling.responses.scoring.alignment import EDIT_DISTANCE_COSTS, Words, align_sentences
lazy from memling.corpus.ngrams import END, START, Ngrams

Columns = dict[str, Any]

NgramCounter = Callable[[tuple[str, ...]], int]

FREQUENCY_COLUMNS = (
    "word_count",
    "bigram_count",
    "prefix_count",
    "response_word_count",
    "left_context",
    "right_context",
)


def classify_error(target: Words, position: int, response_word: str) -> str:
    """Return the paper's error type for `response_word` at `position` of `target`."""
    if not response_word:
        return "omission"
    if response_word == target[position]:
        return "correct"
    if response_word in target[position + 1 :]:
        return "intrusion"
    return "perseveration" if response_word in target[:position] else "non-target"


def compute_paper_codes(
    targets: Sequence[Words], responses: Sequence[Words], scored: Sequence[range]
) -> tuple[Columns, Columns]:
    """Return the columns for each response, and those for each word of each target."""
    # Each array below has an entry for every word of every target. `case` is the index of the word's response.
    lengths = np.array([len(target) for target in targets])
    case, position = index_words(lengths)
    target_words = np.fromiter(chain.from_iterable(targets), object)
    spans = np.array([(span.start, span.stop) for span in scored])
    is_scored = (spans[case, 0] <= position) & (position < spans[case, 1])

    response_lengths = np.array([len(response) for response in responses])
    response_starts = np.cumsum(response_lengths) - response_lengths
    response_words = np.fromiter(chain(chain.from_iterable(responses), [""]), object)

    def get_response_words(index: NDArray[np.int64]) -> NDArray[np.object_]:
        """Return the response's word at each index, or "" where it has none."""
        exists = (index >= 0) & (index < response_lengths[case])
        return response_words[np.where(exists, response_starts[case] + index, -1)]

    def classify_errors(words: NDArray[np.object_], is_error: NDArray[np.bool_]) -> NDArray[np.object_]:
        names = np.array(["correct"], object).repeat(len(words))
        errors = zip(case[is_error].tolist(), position[is_error].tolist(), words[is_error], strict=True)
        names[is_error] = [classify_error(targets[case_index], index, word) for case_index, index, word in errors]
        return names

    def count_per_response(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(case[mask], minlength=len(targets))

    alignments = align_sentences(targets, responses, EDIT_DISTANCE_COSTS)
    paired_indices = np.array([-1 if index is None else index for index in chain.from_iterable(alignments)])
    positional, aligned = get_response_words(position), get_response_words(paired_indices)
    is_positional_error, is_aligned_error = positional != target_words, aligned != target_words
    by_response = {
        "error": count_per_response(is_positional_error & is_scored).clip(max=1),
        "aligned_error": count_per_response(is_aligned_error & is_scored).clip(max=1),
        "insertions": response_lengths - count_per_response(paired_indices >= 0),
    }
    by_word = {
        "position": position + 1,
        "is_scored": is_scored.astype(int),
        "target_word": target_words,
        "response_word": positional,
        "error": is_positional_error.astype(int),
        "error_type": classify_errors(positional, is_positional_error),
        "aligned_word": aligned,
        "aligned_type": classify_errors(aligned, is_aligned_error),
    }
    return by_response, by_word


def index_words(lengths: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sentence index and the position of each word, for sentences with these `lengths`."""
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    starts = np.cumsum(lengths) - lengths
    return sentence, np.arange(len(sentence)) - starts[sentence]


def _measure_habit_slip(target: Words, response: Words, position: int, count: NgramCounter) -> tuple[int, int]:
    """Return the lengths of the longest left and right n-grams at `position` that outnumber the target's.

    Each n-gram of the response is compared with the target's n-gram at the same positions, markers included.
    """
    padded_response, padded_target = (START, *response, END), (START, *target, END)
    index = position + 1

    def find_max_length(spans: list[slice]) -> int:
        return max(
            [len(padded_response[span]) for span in spans if count(padded_response[span]) > count(padded_target[span])],
            default=0,
        )

    left = [slice(start, index + 1) for start in range(index + 1)]
    right = [slice(index, stop) for stop in range(index + 1, min(len(padded_response), len(padded_target)) + 1)]
    return find_max_length(left), find_max_length(right)


def build_frequency_table(targets: Sequence[Words], responses: Sequence[Words], ngrams: Ngrams) -> pd.DataFrame:
    """Return the `FREQUENCY_COLUMNS`, with a row for each word of each target."""
    # The first pass collects the n-grams, so that the index can count them in one batch.
    counts: dict[tuple[str, ...], int] = {}
    _build_frequency_rows(targets, responses, lambda ngram: counts.setdefault(ngram, 0))
    counts = dict(zip(counts, ngrams.count_phrases(list(counts)).tolist(), strict=True))
    rows = _build_frequency_rows(targets, responses, counts.__getitem__)
    return pd.DataFrame(rows, columns=list(FREQUENCY_COLUMNS), dtype="Int64")


def _build_frequency_rows(
    targets: Sequence[Words], responses: Sequence[Words], count: NgramCounter
) -> list[tuple[int | None, ...]]:
    rows = []
    for target, response in zip(targets, responses, strict=True):
        for position, word in enumerate(target):
            prefix = (START, *target[: position + 1])
            response_word = response[position] if position < len(response) else None
            response_count = None if response_word is None else count((response_word,))
            slip = (
                (None, None)
                if response_word in (None, word)
                else _measure_habit_slip(target, response, position, count)
            )
            rows.append((count((word,)), count(prefix[-2:]), count(prefix[1:]), response_count, *slip))
    return rows
