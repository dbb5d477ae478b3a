"""Indices for packing a padded batch by position: all first words, then all second words, and so on."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from memling.recall.backends.fused.lstm import PackedSteps
from memling.recall.data.batch import MARKER_ID, UtteranceBatch


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


@dataclass(frozen=True)
class BatchExtent:
    """The packed size that is sufficient for a set of batches."""

    widths: tuple[int, ...]
    """The number of utterances that reach each position."""
    targets: int
    """The number of words and end markers."""

    @classmethod
    def from_batches(cls, words: Tensor) -> Self:
        """Return the extent that fits every batch of `words`, whose last axes are utterances and positions."""
        counts = (words != MARKER_ID).sum(-2).flatten(0, -2)
        widths = counts.amax(0).tolist()
        targets = int((counts.sum(1) + counts[:, 0]).max())
        # Rounding reduces the number of distinct sizes, so that large arrays and their kernels are reused.
        targets = min(round_up(targets, 16), widths[0] + sum(widths))
        return cls(tuple(width for width in widths if width > 0), targets)


class PackedLayout:
    """The index tensors for an extent.

    The decoder has one step more than the encoder: its input is the marker and then the same words.
    """

    def __init__(self, extent: BatchExtent, device: torch.device) -> None:
        self.extent = extent
        self.utterances = extent.widths[0]
        widths = [self.utterances, *extent.widths]
        position = np.repeat(np.arange(len(widths)), widths)
        offsets = np.cumsum([0, *widths])
        self.position = torch.from_numpy(position).to(device)
        """For each of the decoder's tokens, its position in its utterance."""
        self.utterance = torch.from_numpy(np.arange(len(position)) - offsets[position]).to(device)
        """For each of the decoder's tokens, the row of its utterance."""
        self.decoder = PackedSteps(widths, torch.from_numpy(offsets).to(device, torch.int32))
        self.encoder = PackedSteps(widths[1:], self.decoder.offsets[1:] - self.utterances)

    def build_padded_steps(self, positions: int) -> PackedSteps:
        """The steps of an encoder that reads this many positions of every utterance."""
        offsets = torch.arange(positions + 1, dtype=torch.int32, device=self.position.device) * self.utterances
        return PackedSteps([self.utterances] * positions, offsets)

    def find_last_tokens(self, steps: PackedSteps, lengths: Tensor) -> Tensor:
        """The index of each utterance's last token among those of the steps."""
        return steps.offsets[(lengths - 1).clamp_(min=0)] + self.utterance[: lengths.shape[1]]

    def pack(self, padded: Tensor) -> Tensor:
        """The id at each of the encoder's tokens."""
        return padded[:, self.utterance[self.utterances :], self.position[self.utterances :] - 1]

    def compute_lengths(self, padded: Tensor) -> Tensor:
        return (padded[:, : self.utterances] != MARKER_ID).sum(2)


class DeviceBatch(NamedTuple):
    """An `UtteranceBatch` as tensors, with a layout that fits `words`, and so `units`, which are never longer."""

    layout: PackedLayout
    words: Tensor
    units: Tensor | None = None


def move_to_device(batch: UtteranceBatch, device: torch.device) -> DeviceBatch:
    """Move `batch` to `device`, with the smallest layout that fits it."""
    words = torch.from_numpy(batch.words)
    units = None if batch.units is None else torch.from_numpy(batch.units).to(device)
    return DeviceBatch(PackedLayout(BatchExtent.from_batches(words), device), words.to(device), units)
