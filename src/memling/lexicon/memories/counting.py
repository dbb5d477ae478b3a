"""The base class of the memories in transitions.py, puddle.py and cbl.py, which count the units that they segment."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from memling.lexicon.memory import MemoryStage, Unit, Utterance
from memling.lexicon.settings import COUNTING_SETTINGS, MAX_PERCEPT_LENGTH, LexiconSettings

EDGE = ""
"""The padding symbol before and after an utterance."""


class CountingMemory:
    """A memory without forgetting. A unit's strength is the number of times that `read` has segmented it."""

    settings_used: tuple[str, ...] = COUNTING_SETTINGS
    """Only the number of stages matters. A job that changes any other setting of the theory is refused."""

    def __init__(self, settings: LexiconSettings) -> None:
        self.counts: Counter[Unit] = Counter()
        self.last_units: list[Unit] = []

    def start_stage(self, stage: MemoryStage) -> None:
        pass

    def record_units(self, units: Iterable[Unit]) -> None:
        """Store the units of the current utterance, each before the next is taken from the iterable."""
        self.last_units = []
        for unit in units:
            self.last_units.append(unit)
            self.store_unit(unit)

    def store_unit(self, unit: Unit) -> None:
        if len(unit) <= MAX_PERCEPT_LENGTH:
            self.counts[unit] += 1

    def strength(self, unit: Unit) -> float:
        return self.counts[unit]

    def units(self) -> Iterable[Unit]:
        return self.counts.keys()


def split_at(utterance: Utterance, boundaries: Sequence[int]) -> list[Unit]:
    """Split `utterance` at the positions in `boundaries`."""
    return [utterance[start:stop] for start, stop in pairwise([0, *boundaries, len(utterance)]) if start < stop]
