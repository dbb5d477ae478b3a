"""Encoding a lexicon's chunks as single input tokens. The decoder's targets remain single words."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Ints, Lines, compute_offsets, index_words
from memling.lexicon.chunks import select_active_chunks
from memling.lexicon.lexicon import Lexicon
from memling.lexicon.primitives import SYMBOL_JOINER
from memling.recall.data.batch import MARKER_ID, PaddedIds, UtteranceBatch

ChunkRoles = NDArray[np.int32]
"""For each word token, the id of the chunk that it starts, or else `NOT_IN_CHUNK` or `INSIDE_CHUNK`."""
NOT_IN_CHUNK, INSIDE_CHUNK = 0, -1


class ChunkVocabulary:
    """The chunks that have an encoder embedding. Their ids follow the word ids, in the order of `names`."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.names = sorted(percept.replace(" ", SYMBOL_JOINER) for percept in lexicon.activations)

    @classmethod
    def from_corpus(cls, lines: Lines, lexicon: Lexicon, min_count: int) -> Self:
        """Select the active chunks of `lexicon` that occur at least `min_count` times in `lines`."""
        return cls(select_active_chunks(lexicon, lines, min_count))

    def __len__(self) -> int:
        return len(self.names)

    def compute_roles(self, lines: Lines, first_id: int) -> ChunkRoles:
        """Return the role of each word token of `lines`. `first_id` is the id of the first chunk."""
        chunked_lines = self.lexicon.shape_lines(lines.filter(pc.not_equal(lines, "")), "coarse")
        distinct_units, unit_indices, _ = index_words(chunked_lines)
        words_per_unit = pc.count_substring(distinct_units, SYMBOL_JOINER).to_numpy() + 1
        offsets = compute_offsets(words_per_unit[unit_indices])
        chunk_indices = pd.Index(self.names).get_indexer(pd.Index(distinct_units.to_pylist()))
        roles = np.full(offsets[-1], INSIDE_CHUNK, np.int32)
        roles[offsets[:-1]] = np.where(chunk_indices < 0, NOT_IN_CHUNK, chunk_indices + first_id)[unit_indices]
        return roles


def encode_sentences(
    sentences: list[list[str]],
    vocabulary: list[str],
    chunks: ChunkVocabulary | None,
    max_words: int,
    substitutes: Mapping[str, str] | None = None,
) -> UtteranceBatch:
    """Return a batch with a row for each sentence. `substitutes` maps each unknown word to a known one."""
    ids = {word: index for index, word in enumerate(vocabulary)}
    ids |= {word: ids[substitute] for word, substitute in (substitutes or {}).items()}
    words = np.full((len(sentences), max_words + 1), MARKER_ID, np.int32)
    for row, sentence in zip(words, sentences, strict=True):
        row[: len(sentence)] = [ids[word] for word in sentence]
    if chunks is None:
        return UtteranceBatch(words)

    roles = chunks.compute_roles(pa.array(map(" ".join, sentences), pa.large_string()), len(vocabulary))
    starts = np.cumsum([0, *map(len, sentences)])[:-1]
    return UtteranceBatch(words, merge_chunks(words, starts, roles))


@jit()
def merge_chunks(words: PaddedIds, starts: Ints, roles: ChunkRoles) -> PaddedIds:
    """Replace each chunk's words by its id. `starts` has the index in `roles` of each row's first word."""
    units = np.full_like(words, MARKER_ID)
    for row, start in enumerate(starts):
        unit_count = 0
        for position, word in enumerate(words[row]):
            if word == MARKER_ID:
                break
            role = roles[start + position]
            if role != INSIDE_CHUNK:
                units[row, unit_count] = word if role == NOT_IN_CHUNK else role
                unit_count += 1
    return units
