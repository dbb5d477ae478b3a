"""Byte-level BPE tokenizers for the stages, over one vocabulary (CogMemLM, A.3).

The paper calls the final vocabulary an intersection, but it is larger than any of its parts: it is the
union. Every stage's tokenizer has all of it, with that stage's merges alone, so ids never change.
"""

import json
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from memling.corpus.lines import Ints, Lines
from memling.lm.tokenizer_files import END, SPECIAL_TOKENS, START

Merges = list[tuple[str, str]]
ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())
LINES_PER_TEXT = 256
DISABLED_SCORE = -1e9
"""In a Unigram model, the score of a piece that is in the vocabulary but must not be used."""
SPACES = (" ", "Ġ", "▁")
"""A space, as plain, byte-level and SentencePiece vocabularies spell it."""


def learn_merges(parts: Sequence[Lines], size: int) -> Merges:
    """Return the merges of a tokenizer with at most `size` tokens."""
    tokenizer = build_byte_level_tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(vocab_size=size - len(SPECIAL_TOKENS), initial_alphabet=ALPHABET, show_progress=False)
    # No token crosses a space, so joining lines gives the same counts in fewer calls.
    texts = (
        " ".join(lines[start : start + LINES_PER_TEXT].to_pylist())
        for lines in parts
        for start in range(0, len(lines), LINES_PER_TEXT)
    )
    tokenizer.train_from_iterator(texts, trainer)
    return [(left, right) for left, right in json.loads(tokenizer.to_str())["model"]["merges"]]


def build_stage_tokenizers(stages: Sequence[Merges]) -> list[Tokenizer]:
    """Make a tokenizer from each stage's merges. All have the union of the stages' tokens as their vocabulary."""
    union = build_shared_vocabulary(left + right for merges in stages for left, right in merges)
    return [build_byte_level_tokenizer(models.BPE(union, merges)) for merges in stages]


def build_shared_vocabulary(tokens: Iterable[str]) -> dict[str, int]:
    """Return the ids of the special tokens, the bytes and then these tokens, in order of first occurrence."""
    return {token: token_id for token_id, token in enumerate(dict.fromkeys([*SPECIAL_TOKENS, *ALPHABET, *tokens]))}


def build_byte_level_tokenizer(model: models.Model, split_words: bool = True, trim_offsets: bool = True) -> Tokenizer:
    # The special tokens are left undeclared, so text that spells one is tokenized like any other.
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=split_words)
    tokenizer.post_processor = build_post_processor(trim_offsets)
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    return tokenizer


def build_post_processor(trim_offsets: bool) -> processors.PostProcessor:
    """Return the step that puts a text between `<s>` and `</s>`."""
    end, start = (SPECIAL_TOKENS[END], END), (SPECIAL_TOKENS[START], START)
    return processors.RobertaProcessing(end, start, trim_offsets=trim_offsets, add_prefix_space=True)


def is_byte_level(tokenizer: Tokenizer) -> bool:
    """Return whether the tokenizer's model gets the bytes of the text, without normalization or added tokens."""
    has_added_words = any(not token.special for token in tokenizer.get_added_tokens_decoder().values())
    has_byte_pre_tokenizer = isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel)
    return has_byte_pre_tokenizer and tokenizer.normalizer is None and not has_added_words


def find_usable_ids(tokenizer: Tokenizer) -> Ints:
    """Return the ids that a stage's tokenizer can give for text, which are a subset of the shared vocabulary."""
    model = json.loads(tokenizer.to_str())["model"]
    options = ("continuing_subword_prefix", "end_of_word_suffix", "byte_fallback", "ignore_merges")
    if model["type"] == "Unigram":
        ids = {token_id for token_id, (_, score) in enumerate(model["vocab"]) if score > DISABLED_SCORE}
    elif model["type"] == "BPE" and not any(model[option] for option in options):
        ids = {token_id for token, token_id in model["vocab"].items() if len(token) == 1}
        ids |= {model["vocab"][left + right] for left, right in model["merges"]}
    else:
        ids = set(model["vocab"].values())
    added = tokenizer.get_added_tokens_decoder()
    special = {*range(len(SPECIAL_TOKENS)), *(token_id for token_id, token in added.items() if token.special)}
    return np.array(sorted((ids | added.keys()) - special), np.int64)


def find_word_boundaries(tokenizer: Tokenizer) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return for each id whether the token begins a word, and whether the token after it does.

    A word is what stands between spaces. WordPiece has no spaces, so there a mark is a word of its own.
    """
    tokens = [tokenizer.id_to_token(token_id) or "" for token_id in range(tokenizer.get_vocab_size())]
    prefix = getattr(tokenizer.model, "continuing_subword_prefix", None)
    suffix = getattr(tokenizer.model, "end_of_word_suffix", None)
    if prefix or isinstance(tokenizer.model, models.WordLevel):
        starts = np.array([not (prefix and token.startswith(prefix)) for token in tokens])
    else:
        starts = np.array([token.startswith(SPACES) for token in tokens])
    # A space alone belongs to the word that follows it.
    ends = np.array([token.endswith(suffix or SPACES) and token not in SPACES for token in tokens])
    ends[START] = True
    return starts, ends
