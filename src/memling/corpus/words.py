"""Splitting text into lower-case words without punctuation, and encoding utterances as word ids."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Ints, Lines, compute_offsets, join_words, map_words

JOINERS = "'-·\u200c\u200d"
_TYPOGRAPHIC = str.maketrans("\u2018\u2019\u02bc\u2010\u2011", "'''--", "\u00ad\ufeff")


@cache
def is_word_character(char: str) -> bool:
    return char in JOINERS or unicodedata.category(char)[0] in "LMN"


def split_words(text: str) -> list[str]:
    """Return the lower-case words of `text`, in any script. Apostrophes and hyphens are retained only inside a word."""
    text = unicodedata.normalize("NFC", text.replace("\u0130", "i").lower()).translate(_TYPOGRAPHIC)
    if text.isalnum():
        return [text]
    runs = groupby(text.replace("--", " "), is_word_character)
    words = ("".join(chars).strip(JOINERS) for is_word, chars in runs if is_word)
    return [word for word in words if word]


@dataclass(frozen=True)
class Utterances:
    """Utterance `i` is `ids[offsets[i]:offsets[i + 1]]`, and each id is an index into `words`."""

    words: list[str]
    ids: NDArray[np.int32]
    offsets: Ints

    @classmethod
    def from_lines(cls, lines: Lines, split_words: Callable[[str], list[str]] = split_words) -> Self:
        first_ids: dict[str, int] = {}

        def encode_forms(forms: list[str]) -> list[list[int]]:
            return [[first_ids.setdefault(word, len(first_ids)) for word in split_words(form)] for form in forms]

        ids, lengths = map_words(lines, encode_forms, np.int32)
        # `first_ids` is in order of first occurrence. Renumber the words in alphabetical order.
        words = sorted(first_ids)
        sorted_ids = np.argsort([first_ids[word] for word in words]).astype(np.int32)
        return cls(words, sorted_ids[ids], compute_offsets(lengths))

    def to_lines(self) -> Lines:
        return join_words(self.words, self.ids, self.offsets)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def count_words(self, max_words: int) -> Ints:
        """Return each word's count in the utterances of at most `max_words` words."""
        return np.bincount(self.ids[np.repeat(self.lengths <= max_words, self.lengths)], minlength=len(self.words))
