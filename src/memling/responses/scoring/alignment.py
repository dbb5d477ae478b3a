"""Aligning the words of a response with those of its target: one pair at a time, or in batches with NumPy."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from memling.responses.text.language import Language

Words = Sequence[str]
Alignment = list[int | None]
"""For each word of the target, the index of the response's word that is paired with it, or None."""

MIN_BATCH_SIZE = 16
CELLS_PER_BATCH = 2_000_000


@dataclass(frozen=True)
class AlignmentCosts:
    """The cost of each alignment operation. Costs are integers, so that ties are exact."""

    pair: Callable[[str, str], int]
    """Pairing a word of the target with a word of the response."""
    gap: int
    """Leaving a word of either unpaired."""


# All edits cost the same. The bonus for a match is small enough only to break ties.
_EDIT_COST = 1_000_000
EDIT_DISTANCE_COSTS = AlignmentCosts(
    pair=lambda target_word, response_word: -1 if target_word == response_word else _EDIT_COST, gap=_EDIT_COST
)


def create_similarity_costs(language: Language) -> AlignmentCosts:
    """Return costs that decrease with the similarity of the paired words.

    Another form of the same word costs less than a gap. Another word costs from one gap to one and a half, as its
    spelling differs. So "kick" is paired with "kicked" in "has kicked", even if that takes one more edit.
    """

    analyze_word = language.morphology.analyze_word

    @cache
    def compute_pair_cost(target_word: str, response_word: str) -> int:
        if target_word == response_word:
            return 0
        is_unrelated = analyze_word(target_word).lexeme_keys.isdisjoint(analyze_word(response_word).lexeme_keys)
        if not is_unrelated and language.is_inflection(target_word, response_word):
            return 60
        return 100 + round(50 * Levenshtein.normalized_distance(target_word, response_word))

    return AlignmentCosts(compute_pair_cost, gap=100)


def align_words(target: Words, response: Words, costs: AlignmentCosts = EDIT_DISTANCE_COSTS) -> Alignment:
    """Return the minimum-cost alignment. Ties pair a target word with the earliest possible response word."""
    rows, columns = len(target), len(response)
    pair_costs = [[costs.pair(target_word, response_word) for response_word in response] for target_word in target]

    # cost[i][j] is the least cost of target[i:] against response[j:]. If either is empty, it is all gaps.
    cost = [[costs.gap * (rows - i + columns - j) for j in range(columns + 1)] for i in range(rows + 1)]
    for i in reversed(range(rows)):
        for j in reversed(range(columns)):
            cost[i][j] = min(
                cost[i + 1][j + 1] + pair_costs[i][j], cost[i + 1][j] + costs.gap, cost[i][j + 1] + costs.gap
            )

    alignment: Alignment = [None] * rows
    i = j = 0
    while i < rows and j < columns:
        if cost[i][j] == cost[i + 1][j + 1] + pair_costs[i][j]:
            alignment[i] = j
            i += 1
            j += 1
        elif cost[i][j] == cost[i + 1][j] + costs.gap:
            i += 1
        else:
            j += 1
    return alignment


def align_sentences(targets: Sequence[Words], responses: Sequence[Words], costs: AlignmentCosts) -> list[Alignment]:
    """Return the result of `align_words` for each pair. Pairs with the same two lengths are batched."""
    alignments: dict[int, Alignment] = {}
    groups = defaultdict(list)
    for case, (target, response) in enumerate(zip(targets, responses, strict=True)):
        if target == response:
            alignments[case] = list(range(len(target)))
        else:
            groups[len(target), len(response)].append(case)

    for (rows, columns), cases in groups.items():
        if len(cases) < MIN_BATCH_SIZE or rows * columns == 0:
            alignments.update((case, align_words(targets[case], responses[case], costs)) for case in cases)
            continue
        batch_size = max(1, CELLS_PER_BATCH // (rows * columns))
        for start in range(0, len(cases), batch_size):
            batch = cases[start : start + batch_size]
            pair_costs = _compute_pair_costs(
                [targets[case] for case in batch], [responses[case] for case in batch], costs
            )
            alignments.update(zip(batch, _align_batch(pair_costs, costs.gap), strict=True))
    return [alignments[case] for case in range(len(targets))]


def _compute_pair_costs(
    targets: Sequence[Words], responses: Sequence[Words], costs: AlignmentCosts
) -> NDArray[np.int64]:
    """Return the costs by target position, response position and case. `costs.pair` runs once per distinct pair."""
    target_ids, target_words = _encode_words(targets)
    response_ids, response_words = _encode_words(responses)
    pair_ids = target_ids[:, None, :] * len(response_words) + response_ids[None, :, :]
    pair_indices, distinct_pairs = pd.factorize(pair_ids.ravel())
    target_indices, response_indices = np.divmod(distinct_pairs, len(response_words))
    distinct_costs = np.fromiter(
        map(costs.pair, target_words[target_indices], response_words[response_indices], strict=True), np.int64
    )
    return distinct_costs[pair_indices].reshape(pair_ids.shape)


def _encode_words(sentences: Sequence[Words]) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Return the word ids of `sentences`, by position and case, and the word for each id."""
    ids, words = pd.factorize(np.fromiter(chain.from_iterable(sentences), object))
    return np.ascontiguousarray(ids.reshape(len(sentences), -1).T), words


def _align_batch(pair_costs: NDArray[np.int64], gap: int) -> list[Alignment]:
    rows, columns, size = pair_costs.shape
    cost = np.empty((rows + 1, columns + 1, size), np.int64)
    cost[rows] = gap * np.arange(columns, -1, -1)[:, None]
    cost[:, columns] = gap * np.arange(rows, -1, -1)[:, None]
    for row in reversed(range(rows)):
        cost[row, :-1] = np.minimum(cost[row + 1, 1:] + pair_costs[row], cost[row + 1, :-1] + gap)
        for column in reversed(range(columns)):
            cost[row, column] = np.minimum(cost[row, column], cost[row, column + 1] + gap)

    alignments = np.full((size, rows), None, object)
    case = np.arange(size)
    i, j = np.zeros(size, np.intp), np.zeros(size, np.intp)
    while len(case):
        paired = cost[i, j, case] == cost[i + 1, j + 1, case] + pair_costs[i, j, case]
        omitted = ~paired & (cost[i, j, case] == cost[i + 1, j, case] + gap)
        alignments[case[paired], i[paired]] = j[paired]
        i += paired | omitted
        j += ~omitted
        unfinished = (i < rows) & (j < columns)
        case, i, j = case[unfinished], i[unfinished], j[unfinished]
    return alignments.tolist()
