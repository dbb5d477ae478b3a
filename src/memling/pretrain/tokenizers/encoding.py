"""Encoding a corpus's lines into token ids, with the same result as the `tokenizers` library.

Most tokenizers encode each distinct word once. A byte-level Unigram tokenizer whose tokens cross spaces must encode
every line, at which the library is slow, so it has a compiled back end.
"""

import json
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tokenizers import Tokenizer, models

from memling.compute.jit import jit
from memling.corpus.lines import Bytes, Ints, Lines, iter_blocks, map_words, to_bytes
from memling.lexicon.backends.trie import ROOT, Nodes, build_trie
from memling.lexicon.shaping import SPACE
from memling.lm.tokenizer_files import SPECIAL_TOKENS, UNKNOWN
from memling.pretrain.tokenizers.bpe import ALPHABET, is_byte_level

NO_TOKEN = -1
CUT = "\n"
"""Inside a word, this character separates two tokens without adding a space. No line of a corpus contains it."""


def encode_lines(tokenizer: Tokenizer, lines: Lines) -> tuple[NDArray[np.unsignedinteger], Ints]:
    """Return the ids of all lines, concatenated and without `<s>` and `</s>`, and the number of ids in each line."""
    dtype = np.min_scalar_type(tokenizer.get_vocab_size())
    encode = _build_encoder(tokenizer)
    if is_byte_level(tokenizer) and tokenizer.pre_tokenizer.add_prefix_space and tokenizer.pre_tokenizer.use_regex:
        # A word's tokens then do not depend on its neighbours, so each distinct word is tokenized once.
        ids, lengths = map_words(lines, encode, dtype)
    else:
        viterbi = _build_viterbi_encoder(tokenizer)
        all_ids, all_lengths = [np.empty(0, dtype)], [np.empty(0, np.int64)]
        for block in iter_blocks(lines):
            block_ids, block_lengths = viterbi.encode(block) if viterbi else _flatten_ids(encode(block.to_pylist()))
            all_ids.append(block_ids.astype(dtype))
            all_lengths.append(block_lengths)
        ids, lengths = np.concatenate(all_ids), np.concatenate(all_lengths)
    # A custom tokenizer may encode text as a special token, which would be mistaken for a line delimiter.
    ids[ids < len(SPECIAL_TOKENS)] = UNKNOWN
    return ids, lengths


def _flatten_ids(encoded: list[list[int]]) -> tuple[NDArray[np.uint32], Ints]:
    return np.fromiter(chain.from_iterable(encoded), np.uint32), np.fromiter(map(len, encoded), np.int64)


def _build_encoder(tokenizer: Tokenizer) -> Callable[[list[str]], list[list[int]]]:
    """Return a function from texts to their ids. It handles `CUT` only for a byte-level tokenizer."""
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.encode_special_tokens = True

    def encode_whole(texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in copy.encode_batch_fast(texts, add_special_tokens=False)]

    if not is_byte_level(tokenizer):
        return encode_whole

    # The space is added here, since the tokenizer would also put one after each cut.
    space = " " if tokenizer.pre_tokenizer.add_prefix_space else ""
    copy.pre_tokenizer.add_prefix_space = False

    def encode_between_cuts(texts: list[str]) -> list[list[int]]:
        pieces = [f"{space}{text}".split(CUT) if text else [] for text in texts]
        encodings = copy.encode_batch_fast(pieces, is_pretokenized=True, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    return encode_between_cuts


def _build_viterbi_encoder(tokenizer: Tokenizer) -> ViterbiEncoder | None:
    """Return the compiled back end of a tokenizer with the layout of `tokenizer=lexicon`, or else None."""
    if not isinstance(tokenizer.model, models.Unigram) or not is_byte_level(tokenizer):
        return None
    pieces, scores = zip(*json.loads(tokenizer.to_str())["model"]["vocab"], strict=True)
    if not tokenizer.pre_tokenizer.add_prefix_space or not set("".join(pieces)) == set(ALPHABET) <= set(pieces):
        return None
    # A printable byte is spelt as itself, and the others in order as the characters from 256 on.
    printable = [ord(character) for character in ALPHABET if ord(character) < 256]
    byte_of = dict(zip(ALPHABET, printable + sorted(set(range(256)) - set(printable)), strict=True))
    return ViterbiEncoder([bytes(map(byte_of.__getitem__, piece)) for piece in pieces], scores, CUT.encode())


class ViterbiEncoder:
    """Splits lines into the pieces with the highest summed score. Every single byte must be a piece."""

    def __init__(self, pieces: Sequence[bytes], scores: Sequence[float], cut: bytes) -> None:
        """The byte `cut` separates two tokens, and produces none itself."""
        ids = {piece: token_id for token_id, piece in enumerate(pieces) if piece and cut not in piece}
        ids[cut] = NO_TOKEN
        sorted_pieces = sorted(ids)
        self.nodes = build_trie(*to_bytes(pa.array(sorted_pieces, pa.large_binary())))
        self.ids = np.array([ids[piece] for piece in sorted_pieces])
        self.scores = np.where(self.ids == NO_TOKEN, 0.0, np.array(scores)[self.ids])

    def encode(self, lines: Lines) -> tuple[NDArray[np.uint32], Ints]:
        """Return the ids of all lines, each with a space put before it, and the number of ids in each."""
        return _run_viterbi(self.nodes, self.ids, self.scores, *to_bytes(lines))


@jit()
def _run_viterbi(
    nodes: Nodes, piece_ids: Ints, scores: NDArray[np.float64], text: Bytes, offsets: Ints
) -> tuple[NDArray[np.uint32], Ints]:
    line_count = len(offsets) - 1
    ids = np.empty(offsets[-1] - offsets[0] + line_count, np.uint32)
    lengths = np.zeros(line_count, np.int64)
    max_length = np.diff(offsets).max() + 1
    line = np.full(max_length, SPACE, np.uint8)
    # For each prefix of a line: the score of its best cut, and the id and start of the last piece in that cut.
    best_score = np.empty(max_length + 1)
    last_id = np.empty(max_length + 1, np.int64)
    last_start = np.empty(max_length + 1, np.int64)
    written = 0
    for index in range(line_count):
        size = offsets[index + 1] - offsets[index] + 1
        if size == 1:
            continue
        line[1:size] = text[offsets[index] : offsets[index + 1]]
        best_score[0] = 0.0
        best_score[1 : size + 1] = -np.inf
        for start in range(size):
            node = ROOT
            for stop in range(start + 1, size + 1):
                child = nodes[node].base + line[stop - 1]
                if nodes[child].parent != node:
                    break
                node, piece = child, nodes[child].percept
                # A piece ends at a node with no excess. As in the library, a tie goes to the longer last piece.
                if nodes[node].excess == 0 and best_score[start] + scores[piece] > best_score[stop]:
                    best_score[stop] = best_score[start] + scores[piece]
                    last_id[stop] = piece_ids[piece]
                    last_start[stop] = start

        first = written
        stop = size
        while stop > 0:
            if last_id[stop] != NO_TOKEN:
                ids[written] = last_id[stop]
                written += 1
            stop = last_start[stop]
        ids[first:written] = ids[first:written][::-1].copy()
        lengths[index] = written - first
    return ids[:written], lengths
