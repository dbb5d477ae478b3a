"""Each word's surprisal in running text, given only the words before it.

Most tokenizers put a space at the start of the next word's token. The tokens of "dog" then also begin "dogma", and
their probability is not that of the word. Pimentel and Meister (2024) and Oh and Schuler (2024) therefore move the
probability of each boundary from the word that follows it to the word that it ends:

    P(word | context) = P(tokens | context) x P(boundary | context, tokens) / P(boundary | context)

All three factors of a word come from the same window of the text, so the result is a probability even where the
window has moved.
"""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from memling.corpus.lines import Ints
from memling.lm.loading import Pretrained, check_token_ids
from memling.lm.scoring.layout import ANY_OF_SET
from memling.lm.scoring.sentences import LocationFormatter, TokenizedTexts
from memling.lm.scoring.word_alignment import align_tokens
from memling.lm.settings import SurprisalSettings
from memling.lm.surprisal.windows import SlidingWindows
from memling.runs.progress import Advance

MEASURES = ["surprisal", "uncorrected_surprisal", "tokens", "context_tokens", "unknown_tokens"]


class TokenizedWords:
    """The tokens of several texts, concatenated and without special tokens, and the word that each belongs to."""

    def __init__(
        self,
        pretrained: Pretrained,
        texts: Sequence[Sequence[str]],
        separators: Sequence[Sequence[str]],
        leading_space: bool,
    ) -> None:
        joined, word_spans = [], []
        for words, between_words in zip(texts, separators, strict=True):
            before_words = [" " if leading_space else "", *between_words]
            parts = list(chain.from_iterable(zip(before_words, words, strict=True)))
            boundaries = list(accumulate(map(len, parts)))
            joined.append("".join(parts))
            word_spans.append(list(zip(boundaries[::2], boundaries[1::2], strict=True)))
        tokens = TokenizedTexts(pretrained.tokenizer, joined, np.iinfo(np.int64).max, str)
        self.ids = tokens.ids[tokens.is_scored].astype(np.int64)
        check_token_ids(
            [int(self.ids.max(initial=0))], pretrained.tokenizer, pretrained.vocab_size, pretrained.directory
        )

        is_scored = tokens.is_scored
        alignment = align_tokens(
            word_spans, tokens.text_index[is_scored], tokens.starts[is_scored], tokens.stops[is_scored]
        )
        self.word_of_token, self.has_exclusive_tokens = alignment.word_of_token, alignment.has_exclusive_tokens
        first_words = alignment.word_offsets
        offsets = np.searchsorted(self.word_of_token, np.arange(first_words[-1] + 1))
        self.starts, self.stops = offsets[:-1], offsets[1:]
        """The range of each word's tokens."""
        self.text_starts = np.repeat(offsets[first_words[:-1]], np.diff(first_words))
        self.text_stops = np.repeat(offsets[first_words[1:]], np.diff(first_words))
        """The range of the tokens of each word's text."""


def measure_words(
    pretrained: Pretrained,
    texts: Sequence[Sequence[str]],
    settings: SurprisalSettings,
    device: torch.device,
    format_location: LocationFormatter,
    advance: Advance = lambda share: None,
    separators: Sequence[Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Return the `MEASURES` of every word of the texts. A word that shares a token with another has no surprisal.

    `separators` has, for each text, the strings between its words. The default is a space.
    """
    separators = separators or [[" "] * (len(words) - 1) for words in texts]
    words = TokenizedWords(pretrained, texts, separators, settings.leading_space)
    windows = SlidingWindows(pretrained, settings.window, settings.min_context, settings.start_token)
    context_starts = windows.find_context_starts(words.starts, words.stops, words.text_starts, format_location)
    is_boundary = find_boundary_tokens(pretrained, windows.end_ids)

    # The queries are each token, the boundary before each word, and the boundary after it.
    log_probs = windows.compute_log_probs(
        words.ids,
        starts=np.concatenate([context_starts[words.word_of_token], context_starts, context_starts]),
        stops=np.concatenate([np.arange(len(words.ids)), words.starts, words.stops]),
        targets=np.concatenate([words.ids, np.full(2 * len(words.starts), ANY_OF_SET)]),
        token_set=is_boundary,
        device=device,
        advance=advance,
    )
    token_log_probs, before, after = np.split(log_probs, [len(words.ids), len(words.ids) + len(words.starts)])
    uncorrected = -np.bincount(words.word_of_token, token_log_probs, len(words.starts))

    # A token that ends in a space, as "the " does, includes the boundary, so no correction applies after it.
    starts_with_boundary = np.append(is_boundary[words.ids], True)
    after = np.where(starts_with_boundary[words.stops] | (words.stops == words.text_stops), after, 0)
    # If a text begins without a space, its first word is conditioned on the absence of a boundary.
    starts_without_space = (words.starts == words.text_starts) & ~starts_with_boundary[words.starts]
    not_boundary = np.log(np.maximum(-np.expm1(before[starts_without_space]), np.finfo(np.float32).eps))
    before = np.where(starts_with_boundary[words.starts], before, 0)
    before[starts_without_space] = not_boundary

    is_unknown = words.ids == pretrained.unknown_id
    # Without a start token, the first token of a text is not predicted.
    is_predicted = words.has_exclusive_tokens & (len(windows.prefix_ids) + words.starts > context_starts)
    columns = [
        np.where(is_predicted, np.maximum(uncorrected - after + before, 0), np.nan),
        np.where(is_predicted, uncorrected, np.nan),
        words.stops - words.starts,
        words.starts - context_starts,
        np.bincount(words.word_of_token[is_unknown], minlength=len(words.starts)),
    ]
    return pd.DataFrame(dict(zip(MEASURES, columns, strict=True)))


def find_boundary_tokens(pretrained: Pretrained, end_ids: Sequence[int]) -> NDArray[np.bool_]:
    """Return for each token whether it ends the previous word: it starts with a space or ends the text.

    Tokenizers mark a space in different ways, so each token is decoded after a letter.
    """
    tokenizer = pretrained.tokenizer
    letter = tokenizer.encode("a", add_special_tokens=False).ids
    with_space = tokenizer.decode(letter, skip_special_tokens=False) + " "
    tokens = range(min(pretrained.vocab_size, tokenizer.get_vocab_size()))
    decoded = tokenizer.decode_batch([[*letter, token] for token in tokens], skip_special_tokens=False)
    is_boundary = np.zeros(pretrained.vocab_size, bool)
    is_boundary[: len(decoded)] = [text.startswith(with_space) for text in decoded]
    terminal_ids: Ints = np.array([token for token in (*end_ids, pretrained.end_id) if token is not None], np.int64)
    is_boundary[terminal_ids[terminal_ids < pretrained.vocab_size]] = True
    return is_boundary
