"""Masked language modelling, with RoBERTa's dynamic masking: each step masks a fresh random choice of tokens."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from memling.corpus.lines import Ints
from memling.lm.settings import ModelKind
from memling.lm.tokenizer_files import MASK, SPECIAL_TOKENS
from memling.pretrain.objectives.base import NO_TARGET, Batch, Objective
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.bpe import find_usable_ids, find_word_boundaries

MASKED_SHARE, REPLACED_SHARE = 0.8, 0.1
VALIDATION_MASK_RATE = 0.15
"""Validation masks the same tokens under any settings, so that the losses of runs are comparable."""


class Masked(Objective):
    """The paper's objective. To mask other tokens, override `batch` and pass your choice to `mask_tokens`."""

    kind: ClassVar[ModelKind] = "masked"

    def __init__(self, settings: PretrainSettings, tokenizer: Tokenizer) -> None:
        super().__init__(settings, tokenizer)
        self.replacements = find_usable_ids(tokenizer)
        """Only the tokens that this stage's tokenizer can produce (CogMemLM, A.3)."""
        self.starts_word, self.ends_word = find_word_boundaries(tokenizer)

    def batch(self, rows: Ints, progress: float, rng: np.random.Generator) -> Batch:
        draws = rng.random(rows.shape)
        if self.settings.masking == "word":
            # All tokens of a word take the draw of its first.
            draws = np.take_along_axis(draws, self.find_word_starts(rows), axis=1)
        return self.mask_tokens(rows, draws < self.get_mask_rate(progress), rng)

    def get_mask_rate(self, progress: float) -> float:
        first, last = self.settings.mask_rate, self.settings.final_mask_rate
        return first if last is None else first + progress * (last - first)

    def find_word_starts(self, rows: Ints) -> Ints:
        """Return for each token the column in which its word begins."""
        begins_word = self.starts_word[rows]
        begins_word[:, 1:] |= self.ends_word[rows[:, :-1]]
        return np.maximum.accumulate(np.where(begins_word, np.arange(rows.shape[1]), 0), axis=1)

    def validation_batch(self, rows: Ints, rng: np.random.Generator) -> Batch:
        return self.mask_tokens(rows, rng.random(rows.shape) < VALIDATION_MASK_RATE, rng)

    def mask_tokens(self, rows: Ints, chosen: NDArray[np.bool_], rng: np.random.Generator) -> Batch:
        """Predict the chosen tokens, apart from special ones. 80% are masked, 10% replaced at random and 10% kept."""
        is_ordinary = rows >= len(SPECIAL_TOKENS)  # The special tokens have the lowest ids.
        chosen = chosen & is_ordinary
        targets = rows[chosen]
        draws = rng.random(len(targets))
        random_tokens = rng.choice(self.replacements, len(targets))

        input_ids = rows.copy()
        input_ids[chosen] = np.select(
            [draws < MASKED_SHARE, draws < MASKED_SHARE + REPLACED_SHARE], [MASK, random_tokens], default=targets
        )
        return Batch.from_labels(rows, input_ids, labels=np.where(chosen, rows, NO_TARGET))
