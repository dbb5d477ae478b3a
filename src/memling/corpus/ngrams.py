"""Counts of phrases of any length, within utterances and with their start and end markers.

The positions of all n-grams, in alphabetical order, come from those of the (n-1)-grams by one counting sort
on the word before. So each length costs one pass over the corpus, and no phrase is stored as text.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Ints, compute_offsets
from memling.corpus.words import Utterances, split_words
from memling.errors import InputError

Ids = NDArray[np.int32]
TokenArray = NDArray[np.integer]
START, END = "<s>", "</s>"
START_ID, END_ID, MARKER_COUNT = 0, 1, 2
UNKNOWN_ID = -1
MAX_TOKEN_COUNT = 2**31 - 1


class NgramLevel(NamedTuple):
    """The distinct n-grams of one length in sorted order, each with the position of one occurrence and its count."""

    length: int
    positions: Ids
    counts: Ids


def split_phrase(text: str) -> list[str]:
    """Split `text` like `split_words`, but retain the markers `START` and `END`."""
    parts = text.replace(START, f" {START} ").replace(END, f" {END} ").split()
    return [word for part in parts for word in ([part] if part in (START, END) else split_words(part))]


class Ngrams:
    """An index of a corpus's phrases. `tokens` is the corpus as indices into `words`, with markers added."""

    def __init__(self, utterances: Utterances) -> None:
        size = len(utterances.ids) + MARKER_COUNT * len(utterances.offsets)
        if size > MAX_TOKEN_COUNT:
            raise InputError(
                f"The corpus has {size:,} words and markers, and counting takes at most {MAX_TOKEN_COUNT:,}. "
                "Use a smaller corpus."
            )
        self.words = [START, END, *utterances.words]
        # Sorting accesses the tokens at random, so a smaller dtype causes fewer cache misses.
        buffer = np.empty(size, np.uint16 if len(self.words) <= 2**16 else np.int32)
        self.tokens = _insert_markers(utterances.ids, utterances.offsets, buffer)
        self.word_count = len(utterances.ids)

    def iter_levels(self) -> Iterator[NgramLevel]:
        """Yield the n-grams of length 1, 2 and so on, up to the longest utterance."""
        bucket_offsets = compute_offsets(_count_words(self.tokens, len(self.words)))
        order = np.arange(1, len(self.tokens) + 1, dtype=np.int32)
        scratch = np.empty_like(order)
        for length in range(1, len(self.tokens) + 1):
            order, distinct_count = _extend_ngrams(self.tokens, bucket_offsets, order, length == 1, scratch)
            if not distinct_count:
                return
            yield NgramLevel(length, *_count_groups(order, distinct_count))

    def get_word_ids(self, level: NgramLevel, indices: NDArray[np.integer] | slice = slice(None)) -> Ids:
        """Return one row of word ids for each of the n-grams of `level` at `indices`."""
        return self.tokens[level.positions[indices, None] + np.arange(level.length, dtype=np.int32)].astype(np.int32)

    def decode_phrases(self, ids: Ids) -> list[str]:
        return [" ".join(self.words[word] for word in row) for row in ids.tolist()]

    def lookup_counts(self, level: NgramLevel, ids: Ids) -> Ints:
        """Return the count of each row of `ids` in `level`."""
        return _search_counts(self.tokens, level.positions, level.counts, np.ascontiguousarray(ids, np.int32))

    def count_phrases(self, phrases: Sequence[Sequence[str]]) -> Ints:
        """Return each phrase's count. Batch the phrases: a call makes one corpus pass for each length up to the
        maximum.
        """
        word_ids = {word: index for index, word in enumerate(self.words)}
        lengths = np.array([len(phrase) for phrase in phrases], np.int64)
        counts = np.zeros(len(phrases), np.int64)
        for level in islice(self.iter_levels(), int(lengths.max(initial=0))):
            rows = np.flatnonzero(lengths == level.length).tolist()
            if rows:
                ids = np.array([[word_ids.get(word, UNKNOWN_ID) for word in phrases[row]] for row in rows], np.int32)
                counts[rows] = self.lookup_counts(level, ids)
        return counts


@jit()
def _insert_markers(ids: Ids, offsets: Ints, tokens: TokenArray) -> TokenArray:
    size = 0
    for line in range(len(offsets) - 1):
        if offsets[line + 1] > offsets[line]:
            tokens[size] = START_ID
            for position in range(offsets[line], offsets[line + 1]):
                size += 1
                tokens[size] = ids[position] + MARKER_COUNT
            tokens[size + 1] = END_ID
            size += 2
    return tokens[:size]


@jit()
def _count_words(tokens: TokenArray, vocabulary_size: int) -> Ints:
    counts = np.zeros(vocabulary_size, np.int64)
    for token in tokens:
        counts[token] += 1
    return counts


@jit()
def _extend_ngrams(
    tokens: TokenArray, bucket_offsets: Ints, order: Ids, is_first_word: bool, scratch: Ids
) -> tuple[Ids, int]:
    """Extend sorted n-grams by the preceding word. Return their new order and the number of distinct n-grams.

    `order` holds the n-grams' positions. Equal n-grams form a group, and the first position in each group is stored
    as `~position`, which is negative. That saves a second array as long as the corpus.
    `bucket_offsets` gives each word a bucket in `scratch`, as large as the word's count.
    """
    bucket_ends = bucket_offsets[:-1].copy()
    last_group = np.full(len(bucket_offsets) - 1, -1)
    group = distinct_count = 0
    for entry in order:
        group += entry < 0
        position = max(entry, ~entry) - 1
        if position < 0 or (tokens[position] == END_ID and not is_first_word):
            continue
        word = tokens[position]
        starts_group = last_group[word] != group
        scratch[bucket_ends[word]] = ~position if starts_group else position
        last_group[word] = group
        distinct_count += starts_group
        bucket_ends[word] += 1
    # The result is never longer than the input, so it can overwrite it.
    size = 0
    for word in range(len(bucket_ends)):
        for index in range(bucket_offsets[word], bucket_ends[word]):
            order[size] = scratch[index]
            size += 1
    return order[:size], distinct_count


@jit()
def _count_groups(order: Ids, distinct_count: int) -> tuple[Ids, Ids]:
    """Return one position and the size of each group of equal n-grams."""
    positions, counts = np.empty(distinct_count, np.int32), np.zeros(distinct_count, np.int32)
    group = -1
    for entry in order:
        group += entry < 0
        positions[group] = max(entry, ~entry)
        counts[group] += 1
    return positions, counts


@jit()
def _search_counts(tokens: TokenArray, positions: Ids, counts: Ids, queries: Ids) -> Ints:
    """Return the count of each row of `queries`, by binary search."""
    query_counts = np.zeros(len(queries), np.int64)
    for row in range(len(queries)):
        low, high = 0, len(positions)
        while low < high:
            middle = (low + high) // 2
            difference = 0
            for word in range(queries.shape[1]):
                difference = tokens[positions[middle] + word] - queries[row, word]
                if difference:
                    break
            if difference == 0:
                query_counts[row] = counts[middle]
                break
            if difference < 0:
                low = middle + 1
            else:
                high = middle
    return query_counts
