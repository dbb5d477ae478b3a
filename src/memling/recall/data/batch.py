"""Utterances as arrays of ids."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MARKER_ID = 0
"""The id that starts the decoder, ends its response, and pads a row."""

PaddedIds = NDArray[np.int32]
"""Ids along the last axis, followed by at least one `MARKER_ID`. A row of only markers is empty."""


@dataclass(frozen=True)
class UtteranceBatch:
    """Padded utterances. The leading axes are steps, models or utterances, as each function documents."""

    words: PaddedIds
    """The decoder's target words."""
    units: PaddedIds | None = None
    """The encoder's input of chunks and single words, in the shape of `words`, or None if its input is `words`."""

    @property
    def encoder_ids(self) -> PaddedIds:
        return self.words if self.units is None else self.units

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> UtteranceBatch:
        return self.map(lambda ids: ids[index])

    def map(self, function: Callable[[PaddedIds], PaddedIds]) -> UtteranceBatch:
        """Apply `function` to `words` and `units`."""
        return UtteranceBatch(function(self.words), None if self.units is None else function(self.units))


def drop_empty_rows(batch: UtteranceBatch) -> UtteranceBatch:
    """Remove the empty rows that pad the last batch of an epoch."""
    return batch[batch.words[:, 0] != MARKER_ID]
