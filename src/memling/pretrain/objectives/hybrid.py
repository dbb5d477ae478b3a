"""GPT-BERT's mixture of masked and causal language modelling (Charpentier and Samuel 2024).

A masked token is predicted from the position before it, where a causal model would predict it. One output layer then
serves both tasks, which differ only in their inputs and their attention.
"""

import numpy as np

from memling.corpus.lines import Ints
from memling.pretrain.objectives.base import NO_TARGET, Batch
from memling.pretrain.objectives.causal import build_next_token_labels
from memling.pretrain.objectives.masked import Masked


class Hybrid(Masked):
    kind = "mntp"

    def batch(self, rows: Ints, progress: float, rng: np.random.Generator) -> Batch:
        masked = _shift_targets_left(super().batch(rows, progress, rng))
        labels = np.full_like(rows, NO_TARGET)
        labels.flat[masked.target_indices] = masked.targets

        causal = rng.random(len(rows)) < self.settings.causal_share
        labels[causal] = build_next_token_labels(rows[causal], predict_end=self.settings.context == "line")
        input_ids = np.where(causal[:, None], rows, masked.input_ids)
        return Batch.from_labels(rows, input_ids, labels, causal)

    def validation_batch(self, rows: Ints, rng: np.random.Generator) -> Batch:
        """The targets are those of `Masked`, so the two objectives' losses can be compared."""
        return _shift_targets_left(super().validation_batch(rows, rng))


def _shift_targets_left(batch: Batch) -> Batch:
    # A line starts with `<s>`, which is never masked, so the position before a target is in the same line.
    return batch._replace(target_indices=batch.target_indices - 1)
