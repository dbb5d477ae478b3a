"""Perception shaping: the coarse and fine views of a text (CogMemLM, section 2.3).

This is the reference implementation, which runs with `backend="plain"`. The default, backends/trie.py, is a compiled
equivalent. To try another rule, edit this file and set `backend="plain"`.

The paper leaves three points open, which we settle: where no percept matches, one character is taken; a fine piece has
at least two characters; and a tie goes to fewer pieces, and then to longer ones first.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from memling.lexicon.memory import longest_units

View = Literal["coarse", "fine"]
MIN_PIECE_LENGTH = 2
"""The minimum number of characters in a piece of the fine view, not counting spaces at its edges."""
SPACE = ord(" ")


def shape_line(activations: Mapping[str, float], line: str, view: View, mark: str = " ") -> str:
    """Cut a line into the longest percepts, from left to right, and for the fine view cut each of those again.

    `mark` goes at each cut that has no space already.

    >>> shape_line({"end": 5.0, "ed": 9.0, "ended": 2.0}, "ended", "coarse")
    'ended'
    >>> shape_line({"end": 5.0, "ed": 9.0, "ended": 2.0}, "ended", "fine")
    'end ed'
    """
    units = list(longest_units(line, known=activations.get))
    if view == "fine":
        units = [piece for percept in units for piece in split_percept(activations, percept)]
    marked = mark.join(units)
    # A space and the marks beside it become one space.
    spaces_or_marks = f"[ {re.escape(mark)}]*"
    return re.sub(f"{spaces_or_marks} {spaces_or_marks}", " ", marked).strip(" ")


def split_percept(activations: Mapping[str, float], percept: str) -> list[str]:
    """Split a percept into the smaller percepts with the highest mean activation. A tie goes to fewer pieces."""
    splits = [pieces for pieces in _iter_splits(activations, percept) if len(pieces) > 1]

    def score_split(pieces: list[str]) -> tuple[float, int]:
        return sum(activations[piece] for piece in pieces) / len(pieces), -len(pieces)

    return max(splits, key=score_split, default=[percept])


def _iter_splits(activations: Mapping[str, float], text: str) -> Iterator[list[str]]:
    """Yield every split of `text` into percepts, those with longer first pieces first."""
    if not text:
        yield []
    for stop in range(len(text), 0, -1):
        piece = text[:stop]
        if piece in activations and len(piece.strip(" ")) >= MIN_PIECE_LENGTH:
            for rest in _iter_splits(activations, text[stop:]):
                yield [piece, *rest]
