"""Predicting tokens from their left context, in windows that slide along texts of any length."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from memling.corpus.lines import Ints, compute_offsets
from memling.errors import InputError
from memling.lm.loading import Pretrained
from memling.lm.scoring.engine import compute_log_probs
from memling.lm.scoring.layout import Queries
from memling.lm.scoring.sentences import IDS_PER_CALL, LocationFormatter
from memling.lm.settings import StartToken
from memling.lm.surprisal.next_word import MASK_COUNT
from memling.runs.progress import Advance, advance_by_share
from memling.stats.intervals import Floats

MAX_DEFAULT_WINDOW = 2048


class SlidingWindows:
    """Each window starts with the start token. A masked or mntp model then gets three masks, and predicts the first."""

    def __init__(
        self, pretrained: Pretrained, window: int | None, min_context: int | None, start_token: StartToken
    ) -> None:
        self.pretrained = pretrained
        sample = pretrained.tokenizer.encode("a")
        in_text = np.flatnonzero(np.array(sample.special_tokens_mask) == 0)
        self.prefix_ids: list[int] = pretrained.apply_start_token(sample.ids[: in_text[0]], start_token)
        self.end_ids: list[int] = sample.ids[in_text[-1] + 1 :]
        self.suffix_ids = [] if pretrained.mask_id is None else [*[pretrained.mask_id] * MASK_COUNT, *self.end_ids]

        window = window or min(pretrained.trained_tokens, MAX_DEFAULT_WINDOW)
        if window > pretrained.max_tokens:
            raise InputError(f"Setting window={window}: the model takes at most {pretrained.max_tokens} tokens.")
        self.capacity = window - len(self.prefix_ids) - len(self.suffix_ids)
        """The number of a text's tokens that a window holds."""
        self.min_context = self.capacity // 2 if min_context is None else min_context
        if self.min_context >= self.capacity:
            raise InputError(
                f"Setting min_context={self.min_context}: a window of {window} holds {self.capacity} tokens of text, "
                "and must have room for a word too."
            )

    def find_context_starts(
        self, starts: Ints, stops: Ints, text_starts: Ints, format_location: LocationFormatter
    ) -> Ints:
        """Return the index of the first token of each word's window, which advances when the next word does not fit."""
        context_starts, window_start = np.empty(len(starts), np.int64), 0
        for word, (start, stop, text_start) in enumerate(np.column_stack([starts, stops, text_starts]).tolist()):
            window_start = max(window_start, text_start)
            if stop - window_start > self.capacity:
                window_start = max(start - self.min_context, text_start)
            if stop - window_start > self.capacity:
                raise InputError(
                    f"{format_location(word)}: this word has {stop - start} tokens, and a window has room for "
                    f"{self.capacity - (start - window_start)} after its context. "
                    "Lower `min_context`, or divide the word."
                )
            context_starts[word] = window_start
        return context_starts

    def compute_log_probs(
        self,
        ids: Ints,
        starts: Ints,
        stops: Ints,
        targets: Ints,
        token_set: NDArray[np.bool_],
        device: torch.device,
        advance: Advance,
    ) -> Floats:
        """Return the log-probability of each target after its context, which is `ids[start:stop]`.

        It is NaN for a causal model that has neither a context nor a start token.
        """
        row_stops = stops
        if self.pretrained.kind == "causal":
            # One row serves all the contexts that start at the same token.
            max_stops = np.zeros(len(ids) + 1, np.int64)
            np.maximum.at(max_stops, starts, stops)
            row_stops = max_stops[starts]
        keys, row_of_query = np.unique(starts * (len(ids) + 1) + row_stops, return_inverse=True)
        ranges = np.column_stack(np.divmod(keys, len(ids) + 1))
        positions = len(self.prefix_ids) + stops - starts - (0 if self.pretrained.kind == "masked" else 1)

        sizes = compute_offsets(ranges[:, 1] - ranges[:, 0] + len(self.prefix_ids) + len(self.suffix_ids))
        first_rows = np.unique(np.searchsorted(sizes, np.arange(0, sizes[-1], IDS_PER_CALL), "right") - 1)
        log_probs = np.full(len(targets), np.nan)
        for first, last in zip(first_rows, [*first_rows[1:], len(ranges)], strict=True):
            rows = [
                [*self.prefix_ids, *ids[start:stop].tolist(), *self.suffix_ids] for start, stop in ranges[first:last]
            ]
            (query_indices,) = np.nonzero((row_of_query >= first) & (row_of_query < last) & (positions >= 0))
            if not len(query_indices):
                continue
            queries = np.column_stack(
                [row_of_query[query_indices] - first, positions[query_indices], targets[query_indices]]
            )
            advance_part = partial(advance_by_share, advance, (sizes[last] - sizes[first]) / sizes[-1])
            log_probs[query_indices] = compute_log_probs(
                self.pretrained, Queries.from_lists(rows, queries.tolist()), device, advance_part, token_set
            )
        return log_probs
