"""The log-probability of each token of a text.

A masked model gives pseudo-log-likelihood: each token is masked in turn, alone or, as Kauf and Ivanova (2023)
propose, with the rest of its word. An mntp model is masked in the same way, and read one position earlier. A causal
model reads each text once. This module builds the queries, and engine.py evaluates them.
"""

import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from tokenizers import Tokenizer

from memling.corpus.lines import Ints, compute_offsets, expand_ranges
from memling.errors import InputError
from memling.lm.loading import Pretrained, check_token_ids
from memling.lm.scoring.engine import compute_log_probs
from memling.lm.scoring.layout import Queries
from memling.lm.scoring.word_alignment import align_tokens, find_word_spans
from memling.lm.settings import StartToken
from memling.runs.progress import Advance, advance_by_share, log
from memling.stats.intervals import Floats

TEXTS_PER_CALL = 10_000
IDS_PER_CALL = 1 << 22
"""The approximate maximum of tokens in one call of the engine, which shares prefixes only within a call."""

# Word processors and web pages insert these characters, which are invisible but change the tokens.
_SPECIAL_SPACES = [0x00A0, *range(0x2000, 0x200B), 0x202F, 0x205F]
_INVISIBLE = [0x00AD, 0x200B, 0x2060, 0xFEFF]
_PLAIN_CHARACTERS = {**dict.fromkeys(_SPECIAL_SPACES, " "), **dict.fromkeys(_INVISIBLE, "")}

LocationFormatter = Callable[[int], str]
"""Takes the index of a text and returns its location for a message, as in "pairs.csv, line 3"."""


def clean_text(text: str) -> str:
    """Return `text` with ordinary spaces, composed accents and no invisible characters."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.translate(_PLAIN_CHARACTERS))


def format_model_input(text: str, leading_space: bool) -> str:
    """Return the tokenizer's input for a user's sentence."""
    text = clean_text(text).strip()
    return f" {text}" if leading_space else text


class TokenizedTexts:
    """The concatenated tokens of several texts. Each array but `lengths` and `offsets` has an entry per token."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        texts: Sequence[str],
        max_tokens: int,
        format_location: LocationFormatter,
        skip_count: int = 0,
    ) -> None:
        """Tokenize `texts`, and drop the first `skip_count` tokens of each."""
        lengths: list[int] = []
        parts = [np.empty((0, 5), np.int32)]
        for first in range(0, len(texts), TEXTS_PER_CALL):
            encodings = tokenizer.encode_batch(list(texts[first : first + TEXTS_PER_CALL]))
            lengths += map(len, encodings)
            fields = (
                (token, special, -1 if word is None else word, start, stop)
                for encoding in encodings
                for token, special, word, (start, stop) in zip(
                    encoding.ids, encoding.special_tokens_mask, encoding.word_ids, encoding.offsets, strict=True
                )
            )
            parts.append(np.fromiter(chain.from_iterable(fields), np.int32).reshape(-1, 5))
        whole_lengths = np.array(lengths, np.int64)
        self.lengths = whole_lengths - skip_count
        token_indices = expand_ranges(compute_offsets(whole_lengths)[:-1] + skip_count, self.lengths)
        self.ids, special, self.word_ids, self.starts, self.stops = np.concatenate(parts)[token_indices].T
        self.is_scored = special == 0
        self.offsets = compute_offsets(self.lengths)
        self.text_index = np.repeat(np.arange(len(texts)), self.lengths)

        if (self.lengths > max_tokens).any():
            index = int(np.argmax(self.lengths > max_tokens))
            count = self.count_by_text(self.is_scored)[index]
            raise InputError(
                f"{format_location(index)}: {texts[index].strip()[:40]!r}... has {count} tokens, and the model takes "
                f"{max_tokens - (self.lengths[index] - count)}. Shorten it, or use a model with longer rows."
            )

    def _assign_word_groups(self, texts: Sequence[str]) -> Ints:
        """Return each token's word index. A space also ends a word, since some tokenizers make one word of a text."""
        spaced_words = align_tokens(find_word_spans(texts), self.text_index, self.starts, self.stops).word_of_token
        is_new = (np.diff(self.word_ids, prepend=-2) != 0) | (np.diff(spaced_words, prepend=0) != 0)
        return np.cumsum(is_new)

    def count_by_text(self, flags: np.ndarray) -> Ints:
        return np.bincount(self.text_index[flags], minlength=len(self.lengths))

    def sum_by_text(self, values: Floats) -> Floats:
        return np.bincount(self.text_index, values, len(self.lengths)).astype(np.float64)


class TextScorer(TokenizedTexts):
    """Tokenized texts, checked against a model's limits, and their log-probabilities under that model."""

    def __init__(
        self,
        pretrained: Pretrained,
        texts: Sequence[str],
        format_location: LocationFormatter,
        within_word: bool = False,
        start_token: StartToken = "document",
    ) -> None:
        start_id = pretrained.get_start_id(start_token)
        without_start = pretrained.kind == "causal" and start_id is None
        super().__init__(pretrained.tokenizer, texts, pretrained.max_tokens, format_location, int(without_start))
        self.pretrained = pretrained
        first_tokens = self.offsets[:-1][self.lengths > 0]
        if without_start:
            self.is_scored[first_tokens] = False  # They have no context to be predicted from.
        elif pretrained.kind == "causal":
            self.ids[first_tokens] = start_id
        self.start_token_text = None if start_id is None else pretrained.tokenizer.id_to_token(start_id)
        (too_long,) = np.nonzero(self.lengths > pretrained.trained_tokens)
        if len(too_long):
            log.warning(
                "%s has %d tokens, and the model was trained on %d (`row_tokens`). Texts above that length: %d. "
                "`memling surprisal` scores long texts in windows of the trained length.",
                format_location(int(too_long[0])),
                self.lengths[too_long[0]],
                pretrained.trained_tokens,
                len(too_long),
            )
        max_ids = [int(self.ids.max(initial=0))]
        check_token_ids(max_ids, pretrained.tokenizer, pretrained.vocab_size, pretrained.directory)
        self.groups = self._assign_word_groups(texts) if within_word else np.arange(len(self.ids))
        """When a token is masked, so are the later tokens of its group."""

    @property
    def is_unknown(self) -> np.ndarray:
        """For each token, whether it is scored and is the unknown token."""
        return self.is_scored & (self.ids == self.pretrained.unknown_id)

    def restrict_to_spans(self, characters: Ints) -> None:
        """Score only the tokens in each text's span of `characters`, masking each with those after it."""
        start, stop = characters[self.text_index].T
        self.is_scored &= (self.stops > start) & (self.starts < stop)
        self.groups = self.is_scored.astype(np.int32)

    def restrict_to_suffixes(self, characters: Ints) -> None:
        """Score only the tokens that end after each text's offset in `characters`."""
        self.is_scored &= self.stops > characters[self.text_index]

    def compute_log_probs(self, device: torch.device, advance: Advance) -> Floats:
        """Return each text's log-probability."""
        return self.sum_by_text(self.compute_token_log_probs(device, advance))

    def compute_token_log_probs(self, device: torch.device, advance: Advance) -> Floats:
        """Return each token's log-probability, or 0 if it is not scored.

        Progress is reported in shares of the whole.
        """
        (scored,) = np.nonzero(self.is_scored)
        if self.pretrained.kind == "causal":
            build_queries, id_offsets = self._build_causal_queries, self.offsets[self.text_index[scored]]
        else:
            build_queries, id_offsets = self._build_masked_queries, np.cumsum(self.lengths[self.text_index[scored]])
        log_probs = np.zeros(len(self.ids))
        for tokens in np.split(scored, np.flatnonzero(np.diff(id_offsets // IDS_PER_CALL)) + 1):
            if len(tokens):
                advance_part = partial(advance_by_share, advance, len(tokens) / len(scored))
                log_probs[tokens] = compute_log_probs(self.pretrained, build_queries(tokens), device, advance_part)
        return log_probs

    def _build_causal_queries(self, tokens: Ints) -> Queries:
        """Return queries with a row for each text, in which each token is predicted at the previous position."""
        texts = self.text_index[tokens]
        offsets = self.offsets[texts[0] : texts[-1] + 2]
        ids = self.ids[offsets[0] : offsets[-1]]
        return Queries(ids, offsets - offsets[0], texts - texts[0], tokens - self.offsets[texts] - 1, self.ids[tokens])

    def _build_masked_queries(self, tokens: Ints) -> Queries:
        """Return queries with a row for each token: a copy of its text, in which that token is masked."""
        assert self.pretrained.mask_id is not None
        texts = self.text_index[tokens]
        starts, lengths = self.offsets[texts], self.lengths[texts]
        copied, token_of_row = expand_ranges(starts, lengths), np.repeat(tokens, lengths)
        is_masked = (copied >= token_of_row) & (self.groups[copied] == self.groups[token_of_row])
        ids = np.where(is_masked, self.pretrained.mask_id, self.ids[copied])
        positions = tokens - starts - (1 if self.pretrained.kind == "mntp" else 0)
        return Queries(ids, compute_offsets(lengths), np.arange(len(tokens)), positions, self.ids[tokens])
