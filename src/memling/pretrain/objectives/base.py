"""The interface of an objective, and the batches that it makes.

A *line* is one sentence of the corpus. A *row* is one sequence of the batch, with several lines packed into it and then
padding: `<s> a b </s> <s> c </s> <pad>`. With `context="passage"`, a passage of running text replaces a line.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from tokenizers import Tokenizer
from torch import Tensor

from memling.corpus.lines import Ints
from memling.errors import InputError
from memling.lm.settings import ModelKind
from memling.pretrain.data.packing import compute_position_ids
from memling.pretrain.settings import PretrainSettings

NO_TARGET = -100
"""The label of a position at which nothing is predicted, as in PyTorch and Transformers."""


class TensorBatch(NamedTuple):
    """A `Batch` on a device."""

    input_ids: Tensor
    position_ids: Tensor
    causal: Tensor
    target_indices: Tensor
    targets: Tensor


class Batch(NamedTuple):
    """What the model reads in a step, and what it must predict. `from_labels` makes one."""

    input_ids: Ints
    """Token ids, of shape `(rows, row_tokens)`."""
    position_ids: Ints
    """Each token's position in its line. A token attends only to its own line."""
    causal: NDArray[np.bool_]
    """For each row, whether its tokens attend only to themselves and earlier ones."""
    target_indices: Ints
    """The indices into the flattened `input_ids` at which something is predicted, in ascending order."""
    targets: Ints
    """The token that is predicted at each of those."""

    @classmethod
    def from_labels(cls, rows: Ints, input_ids: Ints, labels: Ints, causal: ArrayLike = False) -> Batch:
        """Make a batch from arrays that have the shape of `rows`.

        Args:
            rows: The rows that the objective was given, which show where the lines begin.
            input_ids: The tokens that the model reads.
            labels: The token to predict at each position, or `NO_TARGET`. They are not shifted any further.
            causal: One value for all rows, or one for each.
        """
        if not rows.shape == input_ids.shape == labels.shape:
            raise InputError(
                f"The objective was given rows of shape {rows.shape}, and made `input_ids` of {input_ids.shape} and "
                f"`labels` of {labels.shape}. All three must have the same shape."
            )
        target_indices = np.flatnonzero(labels != NO_TARGET)
        return cls(
            input_ids=input_ids.astype(np.int64),
            position_ids=compute_position_ids(rows),
            causal=np.full(len(rows), causal, dtype=bool),
            target_indices=target_indices,
            targets=labels.ravel()[target_indices].astype(np.int64),
        )

    def to(self, device: torch.device) -> TensorBatch:
        return TensorBatch(*(torch.from_numpy(array).to(device) for array in self))

    def split(self, micro_batch_rows: int) -> list[Batch]:
        """Split the batch into micro-batches of `micro_batch_rows` rows. The last may have fewer."""
        rows, length = self.input_ids.shape
        micro_batches = []
        for start in range(0, rows, micro_batch_rows):
            stop = start + micro_batch_rows
            first_target, last_target = np.searchsorted(self.target_indices, [start * length, stop * length])
            micro_batch = Batch(
                self.input_ids[start:stop],
                self.position_ids[start:stop],
                self.causal[start:stop],
                self.target_indices[first_target:last_target] - start * length,
                self.targets[first_target:last_target],
            )
            micro_batches.append(micro_batch)
        return micro_batches


class Objective(ABC):
    """Turns rows of text into a prediction task. One is made for each stage, with that stage's tokenizer.

    An objective must take all its randomness from `rng`, and keep no state between calls, so that a resumed run
    equals an uninterrupted one. docs/contributing/extending.md has a worked example.
    """

    kind: ClassVar[ModelKind]
    """How the trained model is saved and scored, which every objective must declare. A `masked` model predicts a token
    at that token's position. An `mntp` model predicts it from the position before, and so does a `causal` one, which
    sees no later tokens."""

    def __init__(self, settings: PretrainSettings, tokenizer: Tokenizer) -> None:
        self.settings = settings
        self.tokenizer = tokenizer

    @abstractmethod
    def batch(self, rows: Ints, progress: float, rng: np.random.Generator) -> Batch:
        """Make a step's batch. `progress` is the share of the whole run's steps that are done, from 0 to 1."""

    def validation_batch(self, rows: Ints, rng: np.random.Generator) -> Batch:
        """Make the batch of the held-out lines. `rng` has the same state every time."""
        return self.batch(rows, 1.0, rng)
