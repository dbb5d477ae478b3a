"""Building the rows that the model reads from tokenized lines, as lines or as passages.

With `context="passage"`, a passage replaces a line in a row: it is between `<s>` and `</s>`, and attends only to
itself. The rows on disk have the full length, and are repacked at each step that uses one of `early_lengths`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Ints, compute_offsets, expand_ranges
from memling.lm.tokenizer_files import END, PAD, START
from memling.pretrain.data.packing import DELIMITER_COUNT, Packing, TokenArray
from memling.pretrain.settings import PretrainSettings

MIN_PASSAGE_FILL = 0.75
"""A passage ends with a whole line if it then fills this share of a row. Otherwise it ends inside the next line."""


@dataclass(frozen=True)
class TokenizedLines:
    ids: TokenArray
    """The tokens of all lines, concatenated."""
    lengths: Ints
    """The tokens in each line."""
    words: Ints
    """The number of words that each line counts as."""
    positions: Ints
    """Each line's position in the corpus. See `compute_line_positions`."""


@dataclass(frozen=True)
class TextSegments:
    """The lines or passages that are packed. Each attends only to itself."""

    ids: TokenArray
    starts_line: NDArray[np.bool_]
    """For each token, whether it is the first of a line."""
    lengths: Ints
    words: NDArray[np.float64]
    positions: Ints
    """The corpus position of the line in which each segment begins."""

    @classmethod
    def from_lines(cls, text: TokenizedLines, settings: PretrainSettings, row_tokens: int) -> Self:
        line_offsets = compute_offsets(text.lengths)
        starts_line = np.zeros(len(text.ids) + 1, bool)
        starts_line[line_offsets] = True
        if settings.context == "line":
            return cls(text.ids, starts_line[:-1], text.lengths, text.words.astype(np.float64), text.positions)
        offsets = split_passages(text.lengths, np.diff(text.positions, prepend=-2) == 1, row_tokens)
        # Where a passage ends inside a line, the line's words are shared in proportion to its tokens.
        words = np.diff(np.interp(offsets, line_offsets, compute_offsets(text.words)))
        first_lines = np.searchsorted(line_offsets, offsets[:-1], side="right") - 1
        return cls(text.ids, starts_line[:-1], np.diff(offsets), words, text.positions[first_lines])

    @classmethod
    def concatenate(cls, views: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([view.ids for view in views]),
            np.concatenate([view.starts_line for view in views]),
            np.concatenate([view.lengths for view in views]),
            np.concatenate([view.words for view in views]),
            np.concatenate([view.positions for view in views]),
        )

    def sort_by_position(self) -> Self:
        """Sort the segments by corpus position, so that the views of a line are adjacent."""
        order = np.argsort(self.positions, kind="stable")
        tokens = expand_ranges(compute_offsets(self.lengths)[order], self.lengths[order])
        return type(self)(
            self.ids[tokens], self.starts_line[tokens], self.lengths[order], self.words[order], self.positions[order]
        )


@dataclass(frozen=True)
class PackedRows:
    rows: TokenArray
    words: NDArray[np.float64]
    """The number of words that each row counts as."""
    line_starts: NDArray[np.uint8]
    """For each row, the bits that mark the first tokens of lines."""


def pack_views(views: Sequence[TokenizedLines], settings: PretrainSettings, rng: np.random.Generator) -> PackedRows:
    """Pack the views of a text together. No passage spans two views."""
    segments = TextSegments.concatenate(
        [TextSegments.from_lines(view, settings, settings.row_tokens) for view in views]
    )
    keep_order = settings.line_order == "given"
    if keep_order:
        segments = segments.sort_by_position()
    packing = Packing(segments.lengths, settings.row_tokens, None if keep_order else rng)
    line_starts = np.packbits(packing.scatter_values(segments.starts_line, False), axis=1)
    return PackedRows(packing.build_rows(segments.ids), packing.count_row_words(segments.words), line_starts)


def pack_held_out(
    text: TokenizedLines, settings: PretrainSettings, row_tokens: int, rng: np.random.Generator
) -> tuple[TokenArray, Ints]:
    """Return the rows, and the number of the line or passage that each piece in them comes from."""
    segments = TextSegments.from_lines(text, settings, row_tokens)
    packing = Packing(segments.lengths, row_tokens, rng)
    return packing.build_rows(segments.ids), packing.get_piece_line_indices()


def split_passages(lengths: Ints, continues: NDArray[np.bool_], row_tokens: int) -> Ints:
    """Return the offsets, in tokens, between which the passages lie.

    `lengths` has the tokens in each line, and `continues` whether each line is running text after the one before it.
    """
    return _find_passage_offsets(compute_offsets(lengths), continues, row_tokens - DELIMITER_COUNT)


def repack_rows(
    rows: TokenArray, starts_line: NDArray[np.bool_], row_tokens: int, rng: np.random.Generator
) -> TokenArray:
    """Split the passages in `rows` for rows of `row_tokens`, and pack them. `starts_line` marks line starts."""
    is_text = ~np.isin(rows, (START, END, PAD))
    starts_passage = (np.roll(rows, 1, axis=1) == START)[is_text]
    first_tokens = np.flatnonzero(starts_line[is_text] | starts_passage)
    lengths = np.diff(first_tokens, append=len(starts_passage))
    offsets = split_passages(lengths, ~starts_passage[first_tokens], row_tokens)
    return Packing(np.diff(offsets), row_tokens, rng).build_rows(rows[is_text])


@jit()
def _find_passage_offsets(line_offsets: Ints, continues: NDArray[np.bool_], capacity: int) -> Ints:
    cuts = [0]
    for line in range(len(continues)):
        start, end = line_offsets[line], line_offsets[line + 1]
        filled = start - cuts[-1]
        overflows = end - cuts[-1] > capacity
        if filled > 0 and (not continues[line] or (overflows and filled >= MIN_PASSAGE_FILL * capacity)):
            cuts.append(start)
        while end - cuts[-1] > capacity:
            cuts.append(cuts[-1] + capacity)
    if line_offsets[-1] > cuts[-1]:
        cuts.append(line_offsets[-1])
    return np.array(cuts)
