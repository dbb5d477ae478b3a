"""The rule that assigns a token to a word, for `score --by word`, `surprisal` and within-word masking.

A token belongs to the first word that ends after the token starts, so a token that is only white space belongs to the
next word. Words that have characters in the same token have no probability of their own.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Ints, compute_offsets, expand_ranges

WordSpans = Sequence[Sequence[tuple[int, int]]]
"""For each text, the start and stop character index of each word."""


@dataclass(frozen=True)
class WordAlignment:
    """Words are indexed consecutively through all texts."""

    word_of_token: Ints
    word_offsets: Ints
    """The index of each text's first word, followed by the total word count."""
    has_exclusive_tokens: NDArray[np.bool_]
    """For each word, whether it has at least one token and shares none with another word."""


def find_word_spans(texts: Sequence[str]) -> WordSpans:
    """Split each text at white space."""
    return [[match.span() for match in re.finditer(r"\S+", text)] for text in texts]


def align_tokens(word_spans: WordSpans, text_index: Ints, token_starts: Ints, token_stops: Ints) -> WordAlignment:
    """Assign each token, given by its text's index and its character span in that text, to a word of that text."""
    word_counts = np.array([len(text_spans) for text_spans in word_spans], np.int64)
    word_offsets = compute_offsets(word_counts)
    all_spans = np.array([span for text_spans in word_spans for span in text_spans], np.int64).reshape(-1, 2)
    # Each text gets its own range of character indices, so one sorted search serves all texts.
    stride = 1 + int(max(all_spans.max(initial=0), token_stops.max(initial=0)))
    word_starts, word_stops = (all_spans + stride * np.repeat(np.arange(len(word_spans)), word_counts)[:, None]).T
    token_shifts = stride * text_index.astype(np.int64)

    first_words = np.searchsorted(word_stops, token_starts + token_shifts, "right")
    first_words = np.minimum(first_words, word_offsets[text_index + 1] - 1)
    last_words = np.searchsorted(word_starts, token_stops + token_shifts) - 1

    has_exclusive_tokens = np.zeros(len(all_spans), bool)
    has_exclusive_tokens[first_words[word_counts[text_index] > 0]] = True
    is_shared = last_words > first_words
    has_exclusive_tokens[expand_ranges(first_words[is_shared], (last_words + 1 - first_words)[is_shared])] = False
    return WordAlignment(first_words, word_offsets, has_exclusive_tokens)
