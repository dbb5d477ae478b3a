"""Causal language modelling: each token is predicted from those before it."""

import numpy as np

from memling.corpus.lines import Ints
from memling.lm.tokenizer_files import END, PAD
from memling.pretrain.objectives.base import NO_TARGET, Batch, Objective


class Causal(Objective):
    kind = "causal"

    def batch(self, rows: Ints, progress: float, rng: np.random.Generator) -> Batch:
        labels = build_next_token_labels(rows, predict_end=self.settings.context == "line")
        return Batch.from_labels(rows, rows, labels, causal=True)

    def validation_batch(self, rows: Ints, rng: np.random.Generator) -> Batch:
        """Only the text's own tokens count, so that the losses of lines and of passages can be compared."""
        return Batch.from_labels(rows, rows, build_next_token_labels(rows, predict_end=False), causal=True)


def build_next_token_labels(rows: Ints, predict_end: bool) -> Ints:
    """Label each token with the next one of its line.

    `predict_end` makes `</s>` a target. That suits lines, but not passages, which end wherever the row is full.
    """
    labels = np.roll(rows, -1, axis=1)
    labels[(rows == END) | (rows == PAD)] = NO_TARGET
    if not predict_end:
        labels[labels == END] = NO_TARGET
    return labels
