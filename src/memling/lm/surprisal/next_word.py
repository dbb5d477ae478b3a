"""A word's surprisal after its left context, as the BabyLM challenge measures it for reading times.

The protocol operates on strings, and is reproduced step by step, so that the scores equal the leaderboard's. The word
is tokenized alone, with no space before it. Each piece is decoded and joined to the context, and the result is
tokenized again. A masked or mntp model gets three masks after the context, and predicts the first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from tokenizers import Tokenizer

from memling.corpus.lines import Ints
from memling.errors import InputError
from memling.lm.loading import Pretrained, check_token_ids
from memling.lm.scoring.engine import compute_log_probs
from memling.lm.scoring.layout import Queries
from memling.lm.scoring.sentences import LocationFormatter
from memling.lm.settings import StartToken
from memling.runs.progress import Advance
from memling.stats.intervals import Floats

MASK_COUNT = 3


@dataclass(frozen=True)
class WordQueries:
    """The queries for the tokens of some words. They are valid for every checkpoint that has the same tokenizer."""

    queries: Queries
    word_of_query: Ints
    word_count: int

    def compute_surprisals(
        self, pretrained: Pretrained, device: torch.device, advance: Advance = lambda share: None
    ) -> Floats:
        """Return each word's surprisal in nats, which is the sum over its tokens."""
        log_probs = compute_log_probs(pretrained, self.queries, device, advance)
        return -np.bincount(self.word_of_query, log_probs, self.word_count).astype(np.float64)

    @property
    def tokens(self) -> Ints:
        return np.bincount(self.word_of_query, minlength=self.word_count)

    def count_token(self, token: int | None) -> Ints:
        """Return the number of occurrences of `token` in each word."""
        return np.bincount(self.word_of_query[self.queries.targets == token], minlength=self.word_count)


def build_next_word_queries(
    pretrained: Pretrained,
    contexts_and_words: Sequence[tuple[str, str]],
    start_token: StartToken,
    format_location: LocationFormatter,
) -> WordQueries:
    # The masks are inserted as text, so this copy of the tokenizer parses special tokens.
    tokenizer = Tokenizer.from_str(pretrained.tokenizer.to_str())
    tokenizer.encode_special_tokens = False
    masks = "" if pretrained.mask_id is None else MASK_COUNT * str(tokenizer.id_to_token(pretrained.mask_id))

    @cache
    def encode_text(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False).ids

    steps = [
        (word_index, text, target)
        for word_index, (context, word) in enumerate(contexts_and_words)
        for text, target in _iter_token_contexts(context, word, tokenizer, encode_text)
    ]
    row_of_text = {text: row for row, text in enumerate(dict.fromkeys(text for _, text, _ in steps))}
    encodings = tokenizer.encode_batch_fast([text + masks for text in row_of_text])
    rows = [pretrained.apply_start_token(encoding.ids, start_token) for encoding in encodings]

    queries = []
    for word_index, text, target in steps:
        row = rows[row_of_text[text]]
        position = _get_prediction_position(row, pretrained)
        if position < 0 or len(row) > pretrained.max_tokens:
            raise InputError(
                f"{format_location(word_index)}: the model needs a context of 1 to {pretrained.max_tokens} tokens, "
                f"and this one has {len(row)}."
            )
        queries.append((row_of_text[text], position, target))
    return build_word_queries(pretrained, rows, queries, [step[0] for step in steps], len(contexts_and_words))


def build_word_queries(
    pretrained: Pretrained,
    rows: Sequence[Sequence[int]],
    queries: Sequence[tuple[int, int, int]],
    word_of_query: Sequence[int],
    word_count: int,
) -> WordQueries:
    """Build `WordQueries` from rows and (row, position, target) triples. Refuse ids that the model lacks."""
    token_queries = Queries.from_lists(rows, queries)
    max_ids = [int(token_queries.ids.max(initial=0)), int(token_queries.targets.max(initial=0))]
    check_token_ids(max_ids, pretrained.tokenizer, pretrained.vocab_size, pretrained.directory)
    return WordQueries(token_queries, np.array(word_of_query, np.int64), word_count)


def _iter_token_contexts(
    context: str, word: str, tokenizer: Tokenizer, encode_text: Callable[[str], list[int]]
) -> Iterator[tuple[str, int]]:
    """Yield the input text and the target id for each token of `word`."""
    for index, piece in enumerate(encode_text(word)):
        piece_text = tokenizer.decode([piece], skip_special_tokens=False)
        # A later piece is tokenized again from its spelling, which can give another token.
        reencoded = encode_text(piece_text) if index else []
        yield context, reencoded[0] if reencoded else piece
        context += piece_text


def _get_prediction_position(row: list[int], pretrained: Pretrained) -> int:
    if pretrained.kind == "causal":
        return len(row) - 1
    closing_tokens = 0 if row[-1] == pretrained.mask_id else 1
    first_mask = len(row) - closing_tokens - MASK_COUNT
    return first_mask - 1 if pretrained.kind == "mntp" else first_mask
