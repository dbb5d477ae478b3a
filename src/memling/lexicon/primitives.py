"""Encoding primitives, which are characters or symbols, as one character each, as the compiled backends require."""

import sys
from collections.abc import Iterable

import numpy as np

from memling.corpus.lines import Lines, compute_offsets, from_bytes, index_words, join_words, map_words, to_bytes
from memling.errors import InputError
from memling.lexicon.settings import Primitives

SYMBOL_JOINER = "_"
"""Joins the symbols of a unit in shaped text."""
FIRST_CODE = ord(" ") + 1
SURROGATES = range(0xD800, 0xE000)
"""Code points that UTF-8 cannot encode."""
MAX_PRIMITIVES_FOR_VOWELS = 2000


class CharacterAlphabet:
    """The identity encoding, for primitives that are characters."""

    primitives: Primitives = "characters"
    separator = ""
    """The separator between the primitives of a percept in a lexicon."""

    def encode(self, lines: Lines) -> Lines:
        return lines

    def decode(self, percept: str) -> str:
        return percept

    def decode_all(self, percepts: Lines) -> list[str]:
        decoded: list[str] = percepts.to_pylist()
        return decoded

    def decode_units(self, lines: Lines) -> Lines:
        """Decode lines whose units have spaces between them."""
        return lines


class SymbolAlphabet(CharacterAlphabet):
    """An encoding that assigns each symbol the next unused code point on its first occurrence."""

    primitives: Primitives = "symbols"
    separator = " "

    def __init__(self, spaces: Iterable[str] = ()) -> None:
        """The symbols in `spaces` are encoded as a space."""
        self._codes = {"": ""} | dict.fromkeys(spaces, " ")
        self._symbols: dict[str, str] = {}

    def encode(self, lines: Lines) -> Lines:
        data, byte_counts = map_words(lines, self._encode_to_bytes, np.uint8)
        return from_bytes(data, compute_offsets(byte_counts))

    def decode(self, percept: str, separator: str = " ") -> str:
        return separator.join(map(self._symbols.__getitem__, percept))

    def decode_all(self, percepts: Lines) -> list[str]:
        return [self.decode(percept) for percept in percepts.to_pylist()]

    def decode_units(self, lines: Lines) -> Lines:
        units, indices, offsets = index_words(lines)
        return join_words([self.decode(unit, SYMBOL_JOINER) for unit in units.to_pylist()], indices, offsets)

    def _encode_to_bytes(self, symbols: list[str]) -> list[list[int]]:
        return [list(self._encode_symbol(symbol).encode()) for symbol in symbols]

    def _encode_symbol(self, symbol: str) -> str:
        if symbol not in self._codes:
            code_point = FIRST_CODE + len(self._symbols)
            if code_point >= SURROGATES.start:
                code_point += len(SURROGATES)
            if code_point > sys.maxunicode:
                raise InputError(f"The text has over {len(self._symbols):,} different symbols, which is the limit.")
            self._codes[symbol] = chr(code_point)
            self._symbols[chr(code_point)] = symbol
        return self._codes[symbol]


def create_alphabet(primitives: Primitives) -> CharacterAlphabet:
    return SymbolAlphabet() if primitives == "symbols" else CharacterAlphabet()


def find_distinct_characters(lines: Lines) -> frozenset[str]:
    data, offsets = to_bytes(lines)
    return frozenset(data[offsets[0] : offsets[-1]].tobytes().decode())


def find_vowels(lines: Lines) -> str:
    """Split the primitives into the two classes that alternate most, and return the class with fewer tokens.

    The classes are the signs in the eigenvector with the lowest eigenvalue of the normalised counts of neighbours.
    """
    data, offsets = to_bytes(lines)
    # A null character goes before each line, so that no bigram spans two lines. It becomes primitive 0.
    text = np.insert(data[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0], 0).tobytes().decode()
    code_points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    token_counts = np.bincount(code_points)
    primitives = np.flatnonzero(token_counts)
    size = len(primitives)
    if size > MAX_PRIMITIVES_FOR_VOWELS:
        raise InputError(
            f"vowels=auto supports up to {MAX_PRIMITIVES_FOR_VOWELS:,} distinct primitives, and the text has {size:,}. "
            'Use --set vowels="".'
        )

    indices = np.searchsorted(primitives, code_points)
    bigrams = np.bincount(indices[:-1] * size + indices[1:], minlength=size**2).reshape(size, size)
    neighbours = (bigrams + bigrams.T).astype(float)
    np.fill_diagonal(neighbours, 0)
    neighbours[0] = neighbours[:, 0] = 0
    degrees = neighbours.sum(axis=1)
    connected = np.flatnonzero(degrees)
    if not connected.size:
        return ""
    normalised = neighbours[np.ix_(connected, connected)] / np.sqrt(np.outer(degrees[connected], degrees[connected]))
    positive = np.linalg.eigh(normalised).eigenvectors[:, 0] > 0
    classes = primitives[connected[positive]], primitives[connected[~positive]]
    vowels = min(classes, key=lambda members: (token_counts[members].sum(), members.tolist()))
    return "".join(map(chr, vowels))
