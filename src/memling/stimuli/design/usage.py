"""An index of phrase usage in a corpus: counts, dispersion over transcripts, and clause boundaries."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from memling.corpus.lines import Ints, Lines, map_words
from memling.corpus.ngrams import END_ID, MARKER_COUNT, START_ID, NgramLevel, Ngrams
from memling.corpus.words import Utterances, split_words
from memling.stats.intervals import Floats

Mask = NDArray[np.bool_]
Phrases = NDArray[np.int32]
"""A row of word ids for each phrase."""

# A longer file, or the only file of a corpus, is assumed to contain several transcripts without boundaries.
MAX_TRANSCRIPT_LINES = 2000
SINGLE_FILE_SEGMENT_COUNT = 10

CONTEXT_WORD_COUNT = 100

PLAIN, CAPITAL, PAUSE = range(3)
PAUSE_MARK = re.compile(r"[,;:.?!\u2026\u201e\u2021\u060c\u061b\u061f\u0964\u3001\u3002\uff01\uff0c\uff1f]\W*$")


@dataclass(frozen=True)
class PhraseUsage:
    """Counts with an entry for each phrase. A clause is a span of an utterance between matches of `PAUSE_MARK`."""

    occurrences: Ints
    starts_clause: Ints
    ends_clause: Ints
    whole_clause: Ints
    interrupted: Ints
    """How often a clause ends inside the phrase."""
    capitalised: Ints
    """How often one of its words is capitalised, if that word is usually in lower case."""
    after_same_word: Ints
    """How often it follows, within a clause, its most frequent predecessor."""
    files: Ints
    transcripts: Ints
    transcripts_ending: Ints
    """The number of transcripts in which it ends a clause."""


class UsageIndex:
    """A corpus with clause and capitalisation flags for each token. `file_lengths` has each file's line count."""

    def __init__(self, lines: Lines, file_lengths: Sequence[int]) -> None:
        self.utterances = Utterances.from_lines(lines)
        self.words, self.ids = self.utterances.words, self.utterances.ids
        self.word_counts = np.bincount(self.ids, minlength=len(self.words))

        # These two have an entry for each boundary between tokens, and for both ends of the corpus.
        utterance_boundaries = np.zeros(len(self.ids) + 1, bool)
        utterance_boundaries[self.utterances.offsets] = True
        clause_boundaries = utterance_boundaries.copy()
        marks, _ = map_words(lines, lambda forms: [_classify_words(form) for form in forms], np.int8)
        is_word = marks != PAUSE
        clause_boundaries[1:] |= np.roll(~is_word, -1)[is_word]

        self.ends_utterance = utterance_boundaries[1:]
        self.starts_clause, self.ends_clause = clause_boundaries[:-1], clause_boundaries[1:]
        self.capitalised = (marks[is_word] == CAPITAL) & ~self.starts_clause
        self._file_starts = self.utterances.offsets[np.cumsum([0, *file_lengths])]
        self._transcript_starts = self.utterances.offsets[_find_transcript_starts(file_lengths)]

        self._ngrams = Ngrams(self.utterances)
        self._unread_levels = self._ngrams.iter_levels()
        self._levels: list[NgramLevel] = []

    def decode_phrases(self, phrases: Phrases) -> list[str]:
        return [" ".join(self.words[word] for word in row) for row in phrases.tolist()]

    def count_words(self, mask: Mask) -> Ints:
        """Return each word's count among the tokens in `mask`."""
        return np.bincount(self.ids[mask], minlength=len(self.words))

    def list_phrases(self, length: int, min_count: int) -> tuple[Phrases, Ints]:
        """Return the distinct phrases of `length` words that occur at least `min_count` times, sorted, with counts."""
        level = self._get_level(length)
        frequent = np.flatnonzero(level.counts >= min_count)
        phrases = self._ngrams.get_word_ids(level, frequent) - MARKER_COUNT
        has_no_marker = (phrases >= 0).all(axis=1)
        return phrases[has_no_marker], level.counts[frequent][has_no_marker].astype(np.int64)

    def count_phrases(self, phrases: Phrases, *, at_start: bool = False, at_end: bool = False) -> Ints:
        """Return each phrase's count, restricted to the start of an utterance by `at_start` and its end by `at_end`."""
        padding = (int(at_start), int(at_end))
        marked = np.pad(phrases + MARKER_COUNT, ((0, 0), padding), constant_values=((0, 0), (START_ID, END_ID)))
        return self._ngrams.lookup_counts(self._get_level(marked.shape[1]), marked)

    def compute_measures(self, phrases: Phrases) -> pd.DataFrame:
        """Return each phrase's counts, as in the audit table, and its number of letters."""
        letters = np.array([sum(map(str.isalnum, word)) for word in self.words], np.int64)
        return pd.DataFrame(
            {
                "phrase_count": self.count_phrases(phrases),
                "utterance_count": self.count_phrases(phrases, at_start=True, at_end=True),
                "final_bigram_count": self.count_phrases(phrases[:, -2:]),
                "final_word_count": self.count_phrases(phrases[:, -1:]),
                "letters": letters[phrases].sum(axis=1),
            }
        )

    def compute_context_vectors(self, words: NDArray[np.int32]) -> Floats:
        """Return a unit vector for each of `words`, from the counts of its frequent left and right neighbours.

        The dot product of two vectors is near 1 for words of one class, such as two nouns, and otherwise near 0.
        """
        bigrams, counts = self.list_phrases(2, 1)
        ranks = np.argsort(np.argsort(-self.word_counts, kind="stable"))
        distinct, rows = np.unique(words, return_inverse=True)
        contexts = np.zeros((len(distinct), 2, CONTEXT_WORD_COUNT))
        for side, (word, neighbour) in enumerate([bigrams.T, bigrams.T[::-1]]):
            is_counted = np.isin(word, distinct) & (ranks[neighbour] < CONTEXT_WORD_COUNT)
            word_rows = np.searchsorted(distinct, word[is_counted])
            contexts[word_rows, side, ranks[neighbour[is_counted]]] = counts[is_counted]
        roots = np.sqrt(contexts.reshape(len(distinct), 2 * CONTEXT_WORD_COUNT))
        return np.asarray(roots / np.maximum(np.linalg.norm(roots, axis=1, keepdims=True), 1))[rows]

    def count_usage(self, phrases: Phrases) -> PhraseUsage:
        """Count the contexts of each phrase's occurrences. `phrases` have at least two words, and may be repeated."""
        distinct, rows = np.unique(phrases, axis=0, return_inverse=True)
        start_positions, phrase_indices = self._find_occurrences(distinct)
        positions = start_positions[:, None] + np.arange(phrases.shape[1])
        starts, ends = self.starts_clause[start_positions], self.ends_clause[positions[:, -1]]
        is_rarely_capitalised = 2 * self.count_words(self.capitalised) < self.count_words(~self.starts_clause)
        occurrence_flags = pd.DataFrame(
            {
                "starts_clause": starts,
                "ends_clause": ends,
                "whole_clause": starts & ends,
                "interrupted": self.ends_clause[positions[:, :-1]].any(axis=1),
                "capitalised": (self.capitalised[positions] & is_rarely_capitalised[self.ids[positions]]).any(axis=1),
            }
        )
        files = pd.Series(np.searchsorted(self._file_starts, start_positions, side="right"))
        transcripts = pd.Series(np.searchsorted(self._transcript_starts, start_positions, side="right"))
        words_before = pd.Series(self.ids[start_positions[~starts] - 1]).groupby(phrase_indices[~starts]).value_counts()

        table = occurrence_flags.groupby(phrase_indices).sum()
        table["occurrences"] = occurrence_flags.groupby(phrase_indices).size()
        table["after_same_word"] = words_before.groupby(level=0).max()
        table["files"] = files.groupby(phrase_indices).nunique()
        table["transcripts"] = transcripts.groupby(phrase_indices).nunique()
        table["transcripts_ending"] = transcripts[ends].groupby(phrase_indices[ends]).nunique()
        table = table.reindex(rows.ravel()).fillna(0)
        return PhraseUsage(**{name: table[name].to_numpy(np.int64) for name in table.columns})

    def _get_level(self, length: int) -> NgramLevel:
        """Return the n-grams of `length` words, counting them on first use."""
        self._levels += islice(self._unread_levels, max(length - len(self._levels), 0))
        if length > len(self._levels):
            return NgramLevel(length, np.empty(0, np.int32), np.empty(0, np.int32))
        return self._levels[length - 1]

    def _find_occurrences(self, phrases: Phrases) -> tuple[Ints, Ints]:
        """Return the start position and the phrase index of each occurrence of the sorted, distinct `phrases`.

        Matches are extended one word at a time. At each step, `phrase_prefixes` has the id of each phrase's prefix, and
        `match_prefixes` has the id of the prefix that each match spells.
        """
        vocabulary_size = len(self.words)
        starts = np.flatnonzero(np.isin(np.arange(vocabulary_size), phrases[:, 0])[self.ids])
        match_prefixes = self.ids[starts].astype(np.int64)
        phrase_prefixes = phrases[:, 0].astype(np.int64)
        for offset in range(1, phrases.shape[1]):
            continues = ~self.ends_utterance[starts + offset - 1]
            starts, match_prefixes = starts[continues], match_prefixes[continues]
            phrase_keys = phrase_prefixes * vocabulary_size + phrases[:, offset]
            match_keys = match_prefixes * vocabulary_size + self.ids[starts + offset]
            prefix_keys, phrase_prefixes = np.unique(phrase_keys, return_inverse=True)
            match_prefixes = pd.Index(prefix_keys).get_indexer(pd.Index(match_keys))
            starts, match_prefixes = (starts[match_prefixes >= 0], match_prefixes[match_prefixes >= 0])
        return starts, match_prefixes


def _classify_words(form: str) -> list[int]:
    """Return `PLAIN` or `CAPITAL` for each word of the space-delimited `form`, and `PAUSE` if it ends a clause."""
    marks = [PLAIN if form == form.lower() else CAPITAL] * len(split_words(form))
    return [*marks, PAUSE] if PAUSE_MARK.search(form) else marks


def _find_transcript_starts(file_lengths: Sequence[int]) -> Ints:
    """Return each transcript's first line index. A long file, or the only file, is split into equal segments."""
    lengths = [length for length in file_lengths if length]
    min_segment_count = SINGLE_FILE_SEGMENT_COUNT if len(lengths) == 1 else 1
    first_lines = []
    for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        segment_count = max(min_segment_count, int(np.ceil(length / MAX_TRANSCRIPT_LINES)))
        first_lines += [start + length * segment // segment_count for segment in range(segment_count)]
    return np.array(first_lines, np.int64)
