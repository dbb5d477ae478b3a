"""The lexicon as a tokenizer: a Unigram model (Kudo 2018) whose pieces are the memory's percepts.

A piece's probability is its share of the total activation, and a text is cut into the pieces with the highest product.
Pieces are spelt in bytes, and every byte is a piece too, so no text is unknown.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tokenizers import Tokenizer, models, pre_tokenizers

from memling.lm.tokenizer_files import SPECIAL_TOKENS, UNKNOWN
from memling.pretrain.tokenizers.bpe import (
    ALPHABET,
    DISABLED_SCORE,
    build_byte_level_tokenizer,
    build_shared_vocabulary,
)

PieceScores = dict[str, float]
"""The log-probability of each piece."""
SCORE_STEP = 2**-10
"""Scores are multiples of this, so that their sums are exact and every library breaks a tie in the same way."""


def compute_piece_scores(activations: Mapping[str, float], size: int, multiword: bool) -> PieceScores:
    """Return the bytes and the most active percepts, for a tokenizer of at most `size` tokens.

    Unless `multiword` is true, each percept is first cut where BPE would never merge: before a space, and between
    letters, digits and marks. Each part then has the summed activation of the percepts that it occurs in.
    """
    pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not multiword)
    weights: defaultdict[str, float] = defaultdict(float)
    for percept, activation in activations.items():
        for piece, _ in pre_tokenizer.pre_tokenize_str(percept):
            weights[piece] += activation

    multibyte_pieces = [piece for piece in weights if len(piece) > 1 and piece not in SPECIAL_TOKENS]
    multibyte_pieces.sort(key=lambda piece: (-weights[piece], piece))
    capacity = size - len(SPECIAL_TOKENS) - len(ALPHABET)
    piece_weights = {piece: weights[piece] for piece in (*ALPHABET, *multibyte_pieces[:capacity]) if piece in weights}
    # A byte that is not in the lexicon gets the lowest activation among the selected pieces.
    min_weight = min(piece_weights.values(), default=1.0)
    piece_weights = dict.fromkeys(ALPHABET, min_weight) | piece_weights
    log_total = math.log(sum(piece_weights.values()))
    return {
        piece: round((math.log(weight) - log_total) / SCORE_STEP) * SCORE_STEP
        for piece, weight in piece_weights.items()
    }


def build_lexicon_tokenizers(stages: Sequence[PieceScores], multiword: bool) -> list[Tokenizer]:
    """Make a tokenizer from each stage's scores. All have the union of the stages' pieces as their vocabulary."""
    vocabulary = build_shared_vocabulary(piece for scores in stages for piece in scores)
    tokenizers = []
    for scores in stages:
        model = models.Unigram([(piece, scores.get(piece, DISABLED_SCORE)) for piece in vocabulary], UNKNOWN)
        # A token may be a space alone. With trimmed offsets it would cover no text, and a scorer would skip it.
        tokenizers.append(build_byte_level_tokenizer(model, split_words=not multiword, trim_offsets=False))
    return tokenizers
