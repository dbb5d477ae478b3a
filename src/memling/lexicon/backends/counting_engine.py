"""The compiled backend of the counting memories. This file allocates the arrays for counting_kernels.py."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from memling.corpus.lines import Lines, to_bytes
from memling.lexicon.backends import counting_kernels as kernels
from memling.lexicon.memories.cbl import MIN_JOIN_COUNT
from memling.lexicon.memories.puddle import Puddle
from memling.lexicon.memories.transitions import ForwardTransitions
from memling.lexicon.memory import Memory, MemoryStage
from memling.lexicon.primitives import CharacterAlphabet
from memling.lexicon.settings import MAX_PERCEPT_LENGTH

EDGE = "\n"
MAX_CODES_FOR_DENSE_PAIRS = 1024


class CountingEngine:
    """A `Backend` that runs the rule of one of the `COUNTING_MEMORIES`. Of `memory` itself it uses only the options."""

    def __init__(self, memory: Memory, lines: Lines, alphabet: CharacterAlphabet) -> None:
        data, offsets = to_bytes(lines)
        data = data[offsets[0] : offsets[-1]]
        self.alphabet = alphabet
        self.offsets = offsets - offsets[0]
        self.starts_primitive = data & 0xC0 != 0x80
        self.text = np.insert(data, self.offsets, ord(EDGE)).tobytes().decode()
        extra_bytes = np.searchsorted(np.flatnonzero(~self.starts_primitive), self.offsets)
        self.edges = self.offsets - extra_bytes + np.arange(len(offsets))
        self.codes = np.frombuffer(self.text.encode("utf-32-le"), np.uint32)
        code_count = int(self.codes.max()) + 1
        self.pairs, pair_count = _index_pairs(self.codes, code_count)
        self.kernel, self.state = _select_kernel(memory, code_count, pair_count, len(self.text))

        self.read_starts = np.zeros(len(self.text), np.bool_)
        self.query_starts = np.zeros(len(self.text), np.bool_)
        self.lines_read = 0
        self._counts: Counter[str] = Counter()
        self._lines_counted = 0

    def start_stage(self, stage: MemoryStage) -> None:
        pass

    def read(self, start: int, stop: int) -> None:
        self.kernel(self.codes, self.pairs, self.edges[start : stop + 1], True, self.read_starts, *self.state)
        self.lines_read = stop

    def read_and_segment(self, start: int, stop: int) -> NDArray[np.bool_]:
        self.read(start, stop)
        return self._to_byte_flags(self.read_starts, start, stop)

    def segment(self, start: int, stop: int) -> NDArray[np.bool_]:
        self.kernel(self.codes, self.pairs, self.edges[start : stop + 1], False, self.query_starts, *self.state)
        return self._to_byte_flags(self.query_starts, start, stop)

    def count_percepts(self) -> int:
        return len(self._count_units())

    def get_activations(self) -> dict[str, float]:
        return {self.alphabet.decode(unit): float(count) for unit, count in self._count_units().items()}

    def get_line_activations(self, start: int, stop: int) -> NDArray[np.float64]:
        counts, edges = self._count_units(), self.edges[start : stop + 1].tolist()
        return np.array([counts.get(self.text[first + 1 : last], 0) for first, last in pairwise(edges)], float)

    def _count_units(self) -> Counter[str]:
        """Update and return the unit counts. They are computed on demand, since segmentation does not need them."""
        first, last = self.edges[self._lines_counted], self.edges[self.lines_read]
        text = self.text[first:last]
        boundaries = [*np.flatnonzero(self.read_starts[first:last]).tolist(), len(text)]
        self._counts.update(
            text[start:stop] for start, stop in pairwise(boundaries) if stop - start <= MAX_PERCEPT_LENGTH
        )
        del self._counts[EDGE]
        self._lines_counted = self.lines_read
        return self._counts

    def _to_byte_flags(self, starts: NDArray[np.bool_], start: int, stop: int) -> NDArray[np.bool_]:
        positions = slice(self.edges[start], self.edges[stop])
        starts_primitive = self.starts_primitive[self.offsets[start] : self.offsets[stop]]
        byte_flags = np.zeros(len(starts_primitive), np.bool_)
        byte_flags[starts_primitive] = starts[positions][self.codes[positions] != ord(EDGE)]
        return byte_flags


def _index_pairs(codes: kernels.Codes, code_count: int) -> tuple[kernels.Pairs, int]:
    """Return each position's pair index, and the pair count. With a large alphabet, only attested pairs count."""
    pairs = codes[:-1].astype(np.intp)
    pairs *= code_count
    pairs += codes[1:]
    if code_count <= MAX_CODES_FOR_DENSE_PAIRS:
        return pairs, code_count**2
    indices, distinct_pairs = pd.factorize(pairs)
    return indices, len(distinct_pairs)


def _select_kernel(
    memory: Memory, code_count: int, pair_count: int, length: int
) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """Return the kernel for `memory`, and its trailing arguments: the initial state, and then the options."""
    pair_counts, code_counts = np.zeros(pair_count, np.int64), np.zeros(code_count, np.int64)
    if isinstance(memory, ForwardTransitions):
        counts = pair_counts, code_counts, np.zeros(2, np.int64)
        return kernels.segment_by_transitions, (*counts, memory.condition_index, memory.cut == "dips")
    if isinstance(memory, Puddle):
        # The trie cannot have more nodes than the text has primitives. Pages that stay zero take no memory.
        trie = kernels.create_int_dict(), np.zeros(length, np.int64)
        is_beginning, is_ending = np.zeros((2, pair_count), np.bool_)
        return kernels.segment_known_words, (*trie, is_beginning, is_ending, memory.like_wordseg, MAX_PERCEPT_LENGTH)
    join_counts, latest, average = np.zeros(pair_count, np.int64), np.zeros(pair_count), np.zeros(2)
    return kernels.segment_into_chunks, (pair_counts, code_counts, join_counts, latest, average, MIN_JOIN_COUNT)
