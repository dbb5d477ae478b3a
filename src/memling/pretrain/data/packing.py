"""Packing tokenized lines into full rows, so that almost no computation is spent on padding."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Ints, compute_offsets, expand_ranges
from memling.lm.tokenizer_files import END, PAD, START

TokenArray = NDArray[np.unsignedinteger]
DELIMITER_COUNT = 2
"""Each line is put between `<s>` and `</s>`."""


class Packing:
    """The assignment of lines to rows. A line that exceeds a row is split into pieces, each with delimiters.

    With `rng`, the lines are shuffled and packed by best fit. Without it, they keep their order.
    """

    def __init__(self, lengths: Ints, row_tokens: int, rng: np.random.Generator | None) -> None:
        self.lengths = lengths
        self.row_tokens = row_tokens
        capacity = row_tokens - DELIMITER_COUNT
        pieces_per_line = (lengths + capacity - 1) // capacity
        index_in_line = expand_ranges(np.zeros_like(pieces_per_line), pieces_per_line)
        self.piece_lines = np.repeat(np.arange(len(lengths)), pieces_per_line)
        self.piece_sizes = np.minimum(lengths[self.piece_lines] - capacity * index_in_line, capacity)
        if rng is None:
            self.piece_starts, self.row_count = _pack_next_fit(self.piece_sizes + DELIMITER_COUNT, row_tokens)
        else:
            order = rng.permutation(len(self.piece_sizes))
            self.piece_starts, self.row_count = pack_best_fit(self.piece_sizes + DELIMITER_COUNT, order, row_tokens)

    def build_rows(self, ids: TokenArray) -> TokenArray:
        """Return the rows for `ids`, which holds the lines' concatenated tokens."""
        rows = self.scatter_values(ids, PAD)
        rows.flat[self.piece_starts] = START
        rows.flat[self.piece_starts + self.piece_sizes + 1] = END
        return rows

    def scatter_values(self, values: NDArray[Any], fill_value: int) -> NDArray[Any]:
        """Return an array of the rows' shape, with `values` at the tokens' positions and `fill_value` elsewhere."""
        flat = np.full(self.row_count * self.row_tokens, fill_value, values.dtype)
        _copy_pieces(values, compute_offsets(self.piece_sizes), flat, self.piece_starts + 1)
        return flat.reshape(self.row_count, self.row_tokens)

    def count_row_words(self, words_per_line: NDArray[Any]) -> NDArray[np.float64]:
        """Return the number of words in each row. A split line's words are shared among its pieces."""
        piece_words = words_per_line[self.piece_lines] * self.piece_sizes / self.lengths[self.piece_lines]
        return np.bincount(self.piece_starts // self.row_tokens, piece_words, self.row_count).astype(np.float64)

    def get_piece_line_indices(self) -> Ints:
        """Return the line that each piece comes from, in the order in which the pieces occur in the rows."""
        return self.piece_lines[np.argsort(self.piece_starts)]


def compute_position_ids(rows: Ints) -> Ints:
    """Return each token's position in its line.

    The padding at a row's end counts as a line, so no text attends to it.
    """
    starts_line = rows == START
    starts_line[:, 1:] |= rows[:, :-1] == END
    columns = np.arange(rows.shape[1])
    line_start = np.maximum.accumulate(np.where(starts_line, columns, 0), axis=1)
    return columns - line_start


def group_within_budget(lengths: Ints, budget: int) -> Iterator[Ints]:
    """Group indices, longest first, so that a group padded to its longest fits the budget or has one member."""
    queue = np.argsort(-lengths, kind="stable")
    while len(queue):
        size = max(1, budget // lengths[queue[0]])
        yield queue[:size]
        queue = queue[size:]


@jit()
def pack_best_fit(sizes: Ints, order: Ints, row_tokens: int) -> tuple[Ints, int]:
    """Put each piece, in this order, into the row with the least free space that will hold it.

    Returns each piece's start in the flattened rows, and the number of rows.
    """
    starts = np.empty(len(sizes), np.int64)
    # The rows with the same free space form a stack: `top` has its first row or -1, and `below` each row's next.
    top = np.full(row_tokens + 1, -1)
    below = np.empty(len(sizes), np.int64)
    row_count = 0
    for piece in order:
        free = sizes[piece]
        while free < row_tokens and top[free] < 0:
            free += 1
        if free == row_tokens:
            row = row_count
            row_count += 1
        else:
            row = top[free]
            top[free] = below[row]
        starts[piece] = (row + 1) * row_tokens - free
        free -= sizes[piece]
        below[row] = top[free]
        top[free] = row
    return starts, row_count


@jit()
def _pack_next_fit(sizes: Ints, row_tokens: int) -> tuple[Ints, int]:
    """Put each piece after the last one, or at the start of a new row. Returns the same as `pack_best_fit`."""
    starts = np.empty(len(sizes), np.int64)
    end = row_count = 0
    for piece, size in enumerate(sizes):
        if end + size > row_count * row_tokens:
            end = row_count * row_tokens
            row_count += 1
        starts[piece] = end
        end += size
    return starts, row_count


@jit()
def _copy_pieces(ids: NDArray[Any], offsets: Ints, flat_rows: NDArray[Any], starts: Ints) -> None:
    for piece in range(len(starts)):
        for token in range(offsets[piece + 1] - offsets[piece]):
            flat_rows[starts[piece] + token] = ids[offsets[piece] + token]
