"""Lines of text as Arrow arrays: one contiguous UTF-8 buffer, which compiled kernels can iterate over."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

type Lines = pa.LargeStringArray
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

BLOCK_BYTES = 1 << 20


def as_lines(texts: Iterable[str]) -> Lines:
    """Convert `texts` to lines, collapsing runs of whitespace to one space and stripping both ends."""
    return pa.array([" ".join(text.split()) for text in texts], pa.large_string())


def concatenate_lines(parts: Iterable[Lines]) -> Lines:
    return pa.concat_arrays([as_lines([]), *parts])


def to_bytes(lines: Lines) -> tuple[Bytes, Ints]:
    """Return the UTF-8 buffer of `lines` and the line offsets into it, without copying."""
    _, offsets, data = lines.buffers()
    line_offsets = np.frombuffer(offsets, np.int64)[lines.offset : lines.offset + len(lines) + 1]
    return np.frombuffer(data, np.uint8), line_offsets


def from_bytes(data: Bytes, offsets: Ints) -> Lines:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def iter_blocks(lines: Lines, size: int | None = None) -> Iterator[Lines]:
    """Yield consecutive slices of about `size` bytes, so that working memory does not grow with the corpus."""
    _, offsets = to_bytes(lines)
    start = 0
    while start < len(lines):
        stop = int(np.searchsorted(offsets, offsets[start] + (size or BLOCK_BYTES)))
        yield lines[start:stop]
        start = stop


def count_words(lines: Lines) -> Ints:
    spaces = pc.count_substring(lines, " ").to_numpy()
    return spaces + (np.diff(to_bytes(lines)[1]) > 0)


def index_words(lines: Lines) -> tuple[Lines, NDArray[np.int32], Ints]:
    """Split `lines` at spaces. Return the distinct words, each token's word index, and each line's token offset."""
    split = pc.split_pattern(lines, " ")
    encoded = split.flatten().dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy(), split.offsets.to_numpy().astype(np.int64)


def join_words(words: list[str], word_ids: NDArray[np.integer], offsets: Ints) -> Lines:
    """Build lines from word ids. This is the inverse of `index_words`."""
    tokens = pa.array(words, pa.large_string()).take(word_ids)
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, tokens), pa.scalar(" ", tokens.type))


def map_words(
    lines: Lines, convert: Callable[[list[str]], list[list[int]]], dtype: DTypeLike
) -> tuple[NDArray[Any], Ints]:
    """Convert each word to ids, and return the concatenated ids and the number of ids in each line.

    `convert` returns the ids of each word in a list, and receives each distinct word only once.
    """
    ids_by_word: dict[str, list[int]] = {}
    ids, lengths = [np.empty(0, dtype)], [np.empty(0, np.int64)]
    for block in iter_blocks(lines):
        distinct_words, word_ids, offsets = index_words(block)
        words = distinct_words.to_pylist()
        new_words = [word for word in words if word not in ids_by_word]
        ids_by_word.update(zip(new_words, convert(new_words), strict=True))
        converted = [ids_by_word[word] for word in words]
        sizes = np.fromiter(map(len, converted), np.int64)
        flattened = np.fromiter(chain.from_iterable(converted), dtype)
        ids.append(flattened[expand_ranges(compute_offsets(sizes)[word_ids], sizes[word_ids])])
        lengths.append(np.diff(compute_offsets(sizes[word_ids])[offsets]))
    pa.default_memory_pool().release_unused()
    return np.concatenate(ids), np.concatenate(lengths)


def compute_offsets(lengths: NDArray[np.integer | np.bool_]) -> Ints:
    """Return the start offset of each of the concatenated segments of `lengths`, followed by the total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def expand_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    offsets = compute_offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
