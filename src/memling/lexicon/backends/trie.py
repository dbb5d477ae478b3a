"""The compiled back end of shaping.py.

The percepts form a trie over UTF-8 bytes. One pass over the text finds the longest percepts, and another writes them
out. The fine split of a percept does not depend on its context, so it is found once.

Where a percept ends is unpredictable, and a mispredicted branch costs more than a step through the trie. So both
passes are branchless, and the first interleaves several lines, so that the processor can overlap their steps.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Bytes, Ints, Lines, from_bytes, to_bytes
from memling.lexicon.shaping import MIN_PIECE_LENGTH, SPACE, View

Nodes = NDArray[Any]
NODE = np.dtype(
    [
        ("base", np.int32),  # The child for a byte is at `base + byte`, if the node there has this one as its parent.
        ("parent", np.int32),
        ("percept", np.int32),  # The longest percept on the path to this node.
        ("excess", np.int32),  # The bytes on the path beyond that percept, or beyond the first if there is none.
    ]
)
BYTE_VALUES = 256
ROOT = BYTE_VALUES
"""No node comes before the root, so that no base is negative."""
NO_NODE = 0
NO_PERCEPT = -1
LANE_COUNT = 8
"""The number of lines that are interleaved."""
BATCH_BYTES = 2**17
"""About this much text goes through both passes while it is in the processor's cache."""


class Trie:
    def __init__(self, activations: Mapping[str, float]) -> None:
        self.activations = activations
        self.percepts = sorted(activations)
        self.data, self.offsets = to_bytes(pa.array(self.percepts, pa.large_string()))
        self.nodes = build_trie(self.data, self.offsets)

    @cached_property
    def fine_cuts(self) -> NDArray[np.bool_]:
        can_be_piece = np.array([len(percept.strip(" ")) >= MIN_PIECE_LENGTH for percept in self.percepts], np.bool_)
        strengths = np.array([self.activations[percept] for percept in self.percepts], np.float64)
        return _find_fine_cuts(self.nodes, self.data, self.offsets, strengths, can_be_piece, MIN_PIECE_LENGTH)

    def shape_lines(self, lines: Lines, view: View, mark: str) -> Lines:
        """Segment `lines`, inserting `mark` at each boundary that has no space already."""
        text, offsets = to_bytes(lines)
        cuts = self.fine_cuts if view == "fine" else np.empty(0, np.bool_)
        out = np.empty(2 * (offsets[-1] - offsets[0]), np.uint8)
        out_offsets = np.zeros(len(offsets), np.int64)
        _shape_lines(self.nodes, self.offsets, cuts, text, offsets, ord(mark), out, out_offsets)
        return from_bytes(out[: out_offsets[-1]], out_offsets)


@jit()
def build_trie(data: Bytes, offsets: Ints) -> Nodes:
    """Lay out sorted percepts as a double-array trie, in which each node's children take the first gaps that fit."""
    nodes = np.zeros(len(data) + 4 * BYTE_VALUES, NODE)
    nodes[ROOT].percept, nodes[ROOT].excess = NO_PERCEPT, -1
    first_free = ROOT + 1
    child_bytes, child_firsts = np.empty(BYTE_VALUES, np.int64), np.empty(BYTE_VALUES + 1, np.int64)
    # Each is a node, its depth, and the range of the percepts that go through it.
    stack = [(ROOT, 0, 0, len(offsets) - 1)]
    while stack:
        node, depth, first, last = stack.pop()
        count = 0
        for percept in range(first, last):
            position = offsets[percept] + depth
            if position == offsets[percept + 1]:
                nodes[node].percept, nodes[node].excess = percept, 0
            elif not count or data[position] != child_bytes[count - 1]:
                child_bytes[count], child_firsts[count] = data[position], percept
                count += 1
        if not count:
            continue
        child_firsts[count] = last
        base = first_free - child_bytes[0]
        while not _can_insert_children(nodes, base, child_bytes[:count]):
            base += 1
        nodes[node].base = base
        for index in range(count):
            child = base + child_bytes[index]
            nodes[child].parent = node
            nodes[child].percept, nodes[child].excess = nodes[node].percept, nodes[node].excess + 1
            stack.append((child, depth + 1, child_firsts[index], child_firsts[index + 1]))
        # Distant gaps are skipped, which bounds the length of a search.
        first_free = max(first_free, base - BYTE_VALUES)
        while nodes[first_free].parent != NO_NODE:
            first_free += 1
        if base + 3 * BYTE_VALUES > len(nodes):
            nodes = np.concatenate((nodes, np.zeros(len(nodes), NODE)))
    return nodes


@jit(inline="always")
def _can_insert_children(nodes: Nodes, base: int, child_bytes: Ints) -> bool:
    for byte in child_bytes:  # noqa: SIM110 (Numba compiles no generators.)
        if nodes[base + byte].parent != NO_NODE:
            return False
    return True


@jit()
def _find_fine_cuts(
    nodes: Nodes,
    data: Bytes,
    offsets: Ints,
    activations: NDArray[np.float64],
    can_be_piece: NDArray[np.bool_],
    min_piece_length: int,
) -> NDArray[np.bool_]:
    """Mark each byte of each percept after which the fine view cuts it.

    A tie goes to the split with fewer pieces, and then to the one with longer pieces first.
    """
    cuts = np.zeros(len(data), np.bool_)
    for percept in range(len(offsets) - 1):
        first_byte = offsets[percept]
        size = offsets[percept + 1] - first_byte
        max_piece_count = size // min_piece_length
        # best_sum[start, count] is the highest summed activation of `count` pieces that cover the bytes from `start`
        # on, and first_stop[start, count] is where the first of those pieces ends.
        best_sum = np.full((size + 1, max_piece_count + 1), -np.inf)
        first_stop = np.zeros((size + 1, max_piece_count + 1), np.int64)
        best_sum[size, 0] = 0.0
        for start in range(size - 1, -1, -1):
            node = ROOT
            for stop in range(start + 1, size + 1):
                child = nodes[node].base + data[first_byte + stop - 1]
                if nodes[child].parent != node:
                    break
                node, piece = child, nodes[child].percept
                if piece != NO_PERCEPT and not nodes[node].excess and can_be_piece[piece]:
                    for count in range(1, max_piece_count + 1):
                        total = best_sum[stop, count - 1] + activations[piece]
                        if total >= best_sum[start, count]:
                            best_sum[start, count] = total
                            first_stop[start, count] = stop
        best_count, best_mean = 0, -np.inf
        for count in range(2, max_piece_count + 1):
            if best_sum[0, count] / count > best_mean:
                best_count, best_mean = count, best_sum[0, count] / count
        start = 0
        for count in range(best_count, 1, -1):
            start = first_stop[start, count]
            cuts[first_byte + start - 1] = True
    return cuts


@jit(nogil=True)
def _shape_lines(
    nodes: Nodes,
    percept_offsets: Ints,
    cuts: NDArray[np.bool_],
    text: Bytes,
    offsets: Ints,
    mark: int,
    out: Bytes,
    out_offsets: Ints,
) -> None:
    first = 0
    while first < len(offsets) - 1:
        last = min(np.searchsorted(offsets, offsets[first] + BATCH_BYTES), len(offsets) - 1)
        batch, edges = text[offsets[first] : offsets[last]], offsets[first : last + 1] - offsets[first]
        ends = _find_percepts(nodes, batch, edges)
        if len(cuts):
            _split_percepts(nodes, percept_offsets, cuts, ends)
        _write_lines(batch, edges, ends, mark, out, out_offsets[first : last + 1])
        first = last


@jit(nogil=True)
def _find_percepts(nodes: Nodes, text: Bytes, offsets: Ints) -> NDArray[np.int32]:
    """Return the node at which the search stopped, for each position where a unit ends, and elsewhere NO_NODE.

    Where no percept matches, the unit is a single byte. Unsigned indices avoid Numba's check for negative ones.
    """
    ends = np.empty(len(text) + 1, np.int32)
    positions, line_ends, lane_nodes = (
        np.zeros(LANE_COUNT, np.int64),
        np.zeros(LANE_COUNT, np.int64),
        np.full(LANE_COUNT, ROOT),
    )
    next_line, is_busy = 0, True
    while is_busy:
        is_busy = False
        for lane in range(LANE_COUNT):
            position, line_end, node = positions[lane], line_ends[lane], lane_nodes[lane]
            if position + (node == ROOT) > line_end:  # The line is finished.
                if next_line < len(offsets) - 1:
                    positions[lane], line_ends[lane] = offsets[next_line], offsets[next_line + 1]
                    next_line += 1
                    is_busy = True
                continue
            is_busy = True
            current = nodes[np.uint64(node)]
            child = current.base + np.int64(text[np.uint64(min(position, line_end - 1))])
            # All bits are set if the search stops. It then restarts from the root, at the end of the longest percept.
            stops = np.int64((nodes[np.uint64(child)].parent == node) & (position < line_end)) - 1
            position += 1 - (stops & (current.excess + 1))
            ends[np.uint64(position)] = stops & node
            positions[lane], lane_nodes[lane] = position, (stops & ROOT) | (~stops & child)
    return ends


@jit(nogil=True)
def _split_percepts(nodes: Nodes, percept_offsets: Ints, cuts: NDArray[np.bool_], ends: NDArray[np.int32]) -> None:
    """Add the ends of the fine view's pieces, going from each percept to the one before it."""
    stop = len(ends) - 1
    while stop:
        percept = nodes[ends[stop]].percept
        if percept != NO_PERCEPT:
            for byte in range(percept_offsets[percept + 1] - 2, percept_offsets[percept] - 1, -1):
                stop -= 1
                ends[stop] = cuts[byte]
        stop -= 1


@jit(nogil=True)
def _write_lines(text: Bytes, offsets: Ints, ends: NDArray[np.int32], mark: int, out: Bytes, out_offsets: Ints) -> None:
    """Write each byte with a separator before it, and advance the output index only past those needed."""
    written = out_offsets[0]
    for line in range(len(offsets) - 1):
        start, end = offsets[line], offsets[line + 1]
        while start < end and text[start] == SPACE:
            start += 1
        if start < end:
            out[written] = text[start]
            written += 1
        follows_space = False
        for position in range(start + 1, end):
            byte = text[np.uint64(position)]
            is_output = byte != SPACE
            is_cut = (ends[np.uint64(position)] != NO_NODE) & (byte & 0xC0 != 0x80)
            out[np.uint64(written)] = mark + follows_space * (SPACE - mark)
            written += is_output & (is_cut | follows_space)
            out[np.uint64(written)] = byte
            written += is_output
            follows_space = not is_output
        out_offsets[line + 1] = written
