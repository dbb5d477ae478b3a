"""`Queries`, and arranging their rows into batches in which shared tokens are computed once.

The rows are sorted, so those with a common prefix are adjacent. Each row then either starts a new *sequence*, or
joins the one before it and adds only its tokens beyond those that it shares. A token of a sequence is a *node*, and its
*depth* is its position in its row. For a causal model, these three rows make one sequence, which is a tree:

    the dog runs            nodes:   the  dog  runs  run  cat  runs
    the dog run             depths:   0    1    2     2    1    2
    the cat runs
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Ints, compute_offsets, expand_ranges

Sharing = Literal["copies", "extensions", "trees"]
"""Which rows may share a sequence: only equal ones, also those that extend the previous row, or any."""
# Attention grows with the square of a sequence's length, so a tree ends at the first cheap point past this size.
TARGET_TREE_NODES = 96
MAX_TREE_NODES = 1024
MAX_PADDING_SHARE = 0.15
ANY_OF_SET = -1
"""As a target, this selects the total probability of a set of tokens, such as those that begin a word."""


@dataclass(frozen=True)
class Queries:
    """Each query is the log-probability of a target token, in the model's output at one position of one row.

    A row is the model's exact input, so it has its special tokens and any masks.
    """

    ids: Ints
    """The rows, concatenated."""
    offsets: Ints
    """Where each row starts in `ids`, and where the last ends."""
    rows: Ints
    positions: Ints
    targets: Ints

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]], queries: Iterable[tuple[int, int, int]]) -> Self:
        """Build queries from lists of token ids, and a (row, position, target) for each query."""
        ids = np.fromiter(chain.from_iterable(rows), np.int64)
        offsets = compute_offsets(np.array([len(row) for row in rows], np.int64))
        row_indices, positions, targets = np.fromiter(chain.from_iterable(queries), np.int64).reshape(-1, 3).T
        return cls(ids, offsets, row_indices, positions, targets)

    def __len__(self) -> int:
        return len(self.targets)


class ScoringBatch(NamedTuple):
    input_ids: Ints
    """A row for each sequence. Only a causal model gets padding, on the right, to which no token attends."""
    depths: Ints
    selected: Ints
    """The nodes that are read, as indices into the flattened `input_ids`."""
    queries: Ints
    """The indices of the queries that this batch evaluates."""
    state_of_query: Ints
    """For each of those, an index into `selected`."""
    has_branches: bool
    """Whether any sequence needs a tree's attention mask and positions."""


class SequenceLayout:
    def __init__(self, queries: Queries, sharing: Sharing, max_tokens: int) -> None:
        self.sharing = sharing
        lengths = _compute_required_lengths(queries, sharing)
        order = _sort_rows(queries, lengths)
        starts, lengths = queries.offsets[order], lengths[order]
        shared = _compute_common_prefix_lengths(queries.ids, starts, lengths)
        is_first = _find_sequence_starts(shared, lengths, sharing, max_tokens)
        shared[is_first] = 0

        new_token_counts = lengths - shared
        self.ids = queries.ids[expand_ranges(starts + shared, new_token_counts)]
        self.depths = expand_ranges(shared, new_token_counts)
        row_offsets = compute_offsets(new_token_counts)
        self.offsets = np.append(row_offsets[:-1][is_first], len(self.ids))
        """Where each sequence starts among the nodes."""
        self.has_branches = np.diff(self.offsets) != self.depths[self.offsets[1:] - 1] + 1
        """For each sequence, whether its last node's index differs from its depth."""

        rank = np.zeros(len(queries.offsets) - 1, np.int64)
        rank[order] = np.arange(len(order))
        node_of_query = _find_last_nodes(self.depths, queries.positions, before=row_offsets[rank[queries.rows] + 1])
        self.queries_by_node = np.argsort(node_of_query, kind="stable")
        self.read_nodes = node_of_query[self.queries_by_node]

    def measure_trees(self) -> tuple[int, int] | None:
        """Return the maximum node count and row length in the batches that have branches, or None if none has any."""
        if not self.has_branches.any():
            return None
        sizes = np.diff(self.offsets)
        may_share_batch = (1 - MAX_PADDING_SHARE) * sizes <= sizes[self.has_branches].max()
        row_lengths = np.maximum.reduceat(self.depths, self.offsets[:-1]) + 1
        return int(sizes[may_share_batch].max()), int(row_lengths[may_share_batch].max())

    def iter_batches(self, tokens_per_batch: int) -> Iterator[ScoringBatch]:
        """Yield batches of sequences in order of decreasing length. A batch has at least one sequence."""
        sizes = np.diff(self.offsets)
        query_offsets = np.searchsorted(self.read_nodes, self.offsets)
        queue = np.argsort(-sizes, kind="stable")
        while len(queue):
            length = sizes[queue[0]]
            sequences = queue[: max(1, tokens_per_batch // length)]
            min_length = length if self.sharing == "copies" else (1 - MAX_PADDING_SHARE) * length
            sequences = sequences[sizes[sequences] >= min_length]
            queue = queue[len(sequences) :]

            starts = self.offsets[sequences]
            is_padding = np.arange(length) >= sizes[sequences, None]
            nodes = np.where(is_padding, 0, starts[:, None] + np.arange(length))
            counts = query_offsets[sequences + 1] - query_offsets[sequences]
            query_indices = expand_ranges(query_offsets[sequences], counts)
            flat_indices = self.read_nodes[query_indices] + np.repeat(
                np.arange(len(sequences)) * length - starts, counts
            )
            selected, state_of_query = np.unique(flat_indices, return_inverse=True)
            queries, has_branches = self.queries_by_node[query_indices], bool(self.has_branches[sequences].any())
            yield ScoringBatch(self.ids[nodes], self.depths[nodes], selected, queries, state_of_query, has_branches)


def _compute_required_lengths(queries: Queries, sharing: Sharing) -> Ints:
    """Return the number of tokens to compute in each row. A causal model needs none after the last queried one."""
    lengths = np.zeros(len(queries.offsets) - 1, np.int64)
    np.maximum.at(lengths, queries.rows, queries.positions + 1)
    return np.diff(queries.offsets) * (lengths > 0) if sharing == "copies" else lengths


def _sort_rows(queries: Queries, lengths: Ints) -> Ints:
    """Return the indices of the queried rows, in lexicographic order of their ids."""
    ids = queries.ids.astype(np.int32)
    (needed,) = np.nonzero(lengths)
    bounds = zip(queries.offsets[needed].tolist(), lengths[needed].tolist(), strict=True)
    keys = [ids[start : start + length].tobytes() for start, length in bounds]
    return needed[sorted(range(len(keys)), key=keys.__getitem__)]


def _compute_common_prefix_lengths(ids: Ints, starts: Ints, lengths: Ints) -> Ints:
    """Return the length of each row's common prefix with the previous row."""
    overlaps = np.minimum(lengths[1:], lengths[:-1])
    (differences,) = np.nonzero(ids[expand_ranges(starts[1:], overlaps)] != ids[expand_ranges(starts[:-1], overlaps)])
    offsets = compute_offsets(overlaps)
    next_difference = np.append(differences, offsets[-1])[np.searchsorted(differences, offsets[:-1])]
    return np.append(0, np.minimum(next_difference - offsets[:-1], overlaps))


def _find_sequence_starts(shared: Ints, lengths: Ints, sharing: Sharing, max_tokens: int) -> NDArray[np.bool_]:
    """Return for each sorted row whether it starts a sequence."""
    continues_previous = shared == np.append(-1, lengths[:-1])
    if sharing == "copies":
        return ~(continues_previous & (shared == lengths))
    if sharing == "extensions":
        return ~continues_previous

    is_first = np.zeros(len(shared), np.bool_)
    nodes = 0
    for row, (common, length) in enumerate(zip(shared.tolist(), lengths.tolist(), strict=True)):
        # A new tree has to compute the shared tokens again, which is cheap if they are few beside its own.
        is_cheap_to_end = nodes >= max(TARGET_TREE_NODES, 16 * common) or nodes >= max(
            2 * TARGET_TREE_NODES, 4 * common
        )
        is_full = nodes + length - common > min(max_tokens, max(MAX_TREE_NODES, 2 * length))
        if row == 0 or is_full or (is_cheap_to_end and length > common):
            is_first[row] = True
            nodes = length
        else:
            nodes += length - common
    return is_first


def _find_last_nodes(depths: Ints, query_depths: Ints, before: Ints) -> Ints:
    """Return for each query the last node before index `before` whose depth is `query_depths`."""
    keys = np.sort(depths * len(depths) + np.arange(len(depths)))
    return keys[np.searchsorted(keys, query_depths * len(depths) + before) - 1] % len(depths)
