"""The compiled loops of counting_engine.py. Each has its reference, which explains the theory, in memories/.

All lines are concatenated, with one edge between each two. A loop takes the positions of the `edges` around some
lines, and sets `starts` for each position between them. It changes the learner's counts only if `learn` is true.
"""

from typing import Any

import numpy as np
from numba import types
from numba.typed import Dict
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Ints

Codes = NDArray[np.uint32]
"""The code point at each position."""
Pairs = NDArray[np.intp]
"""For each position, a number for the pair of primitives that starts there."""
Flags = NDArray[np.bool_]
CODE_POINTS = 0x110000
ROOT = 0

compiled = jit(error_model="numpy")


@compiled
def segment_by_transitions(
    codes: Codes,
    pairs: Pairs,
    edges: Ints,
    learn: bool,
    starts: Flags,
    pair_counts: Ints,
    condition_counts: Ints,
    distinct_counts: Ints,
    condition_index: int,
    at_dips: bool,
) -> None:
    """`distinct_counts` holds the numbers of distinct conditioning primitives and of distinct pairs read so far."""
    for line in range(len(edges) - 1):
        first, last = edges[line], edges[line + 1]
        if learn:
            for position in range(first, last):
                distinct_counts[0] += condition_counts[codes[position + condition_index]] == 0
                distinct_counts[1] += pair_counts[pairs[position]] == 0
                condition_counts[codes[position + condition_index]] += 1
                pair_counts[pairs[position]] += 1
        mean = distinct_counts[0] / max(1, distinct_counts[1])
        before = current = 0.0
        for position in range(first, last):
            after = pair_counts[pairs[position]] / max(1, condition_counts[codes[position + condition_index]])
            is_low = (before > current) & (current < after) if at_dips else current <= mean
            starts[position] = is_low | (position <= first + 1)
            before, current = current, after


@compiled
def segment_into_chunks(
    codes: Codes,
    pairs: Pairs,
    edges: Ints,
    learn: bool,
    starts: Flags,
    pair_counts: Ints,
    word_counts: Ints,
    join_counts: Ints,
    latest: NDArray[np.float64],
    average: NDArray[np.float64],
    min_join_count: int,
) -> None:
    """`average` holds the sum of the `latest` probabilities, and their number."""
    for line in range(len(edges) - 1):
        first, last = edges[line], edges[line + 1]
        starts[first] = True
        for position in range(first + 1, last):
            word, pair = codes[position], pairs[position - 1]
            if learn:
                word_counts[word] += 1
                pair_counts[pair] += 1
            if position == first + 1:
                starts[position] = True
                continue
            probability = pair_counts[pair] / max(1, word_counts[word])
            if learn and word_counts[word] > 1:
                average[1] += latest[pair] == 0
                average[0] -= latest[pair]
                average[0] += probability
                latest[pair] = probability
            is_likely = probability >= average[0] / max(1.0, average[1])
            if learn and is_likely:
                join_counts[pair] += 1
            starts[position] = not is_likely and join_counts[pair] < min_join_count


@compiled
def create_int_dict() -> Any:
    """Return an empty integer dictionary. If it were created in Python, every process would compile it again."""
    return Dict.empty(types.int64, types.int64)


@compiled
def segment_known_words(
    codes: Codes,
    pairs: Pairs,
    edges: Ints,
    learn: bool,
    starts: Flags,
    children: Any,
    activations: Ints,
    is_beginning: Flags,
    is_ending: Flags,
    like_wordseg: bool,
    max_length: int,
) -> None:
    """PUDDLE's words are in a trie. `children` gives the node that follows a node and a primitive."""

    def record_word(start: int, stop: int) -> None:
        starts[start] = True
        if learn and stop - start >= 2:
            is_beginning[pairs[start]] = True
            is_ending[pairs[stop - 2]] = True
        if learn and stop - start <= max_length:
            node = ROOT
            for code in codes[start:stop]:
                node = children.setdefault(node * CODE_POINTS + code, len(children) + 1)
            activations[node] += 1

    def find_word_end(start: int, last: int) -> int:
        """Return the end of the best word at `start`, or `start` itself if no word matches."""
        node, best_stop, best_activation = ROOT, start, 0
        for stop in range(start + 1, last + 1):
            key = node * CODE_POINTS + codes[stop - 1]
            if key not in children:
                break
            node = children[key]
            may_end_here = is_beginning[pairs[stop]] if stop < last else not like_wordseg
            if may_end_here and activations[node] > best_activation:
                best_stop, best_activation = stop, activations[node]
                if like_wordseg:
                    break
        return best_stop

    for line in range(len(edges) - 1):
        first, last = edges[line], edges[line + 1]
        starts[first] = True
        starts[first + 1 : last] = False
        last_boundary = position = first + 1
        while position < last:
            may_start_here = position == last_boundary or (
                position >= last_boundary + 2 and is_ending[pairs[position - 2]]
            )
            stop = find_word_end(position, last) if may_start_here else position
            if stop == position:
                position += 1
                continue
            if last_boundary < position:
                record_word(last_boundary, position)
            record_word(position, stop)
            last_boundary = position = stop
        if last_boundary < last:
            record_word(last_boundary, last)
