"""The `Memory` protocol. Any class with these methods implements it, and need not inherit from anything.

docs/contributing/extending.md has a worked example. The package uses these words:

- A *primitive* is the smallest thing read: a character, or a symbol such as a phoneme or a word.
- An *utterance* is the primitives of one line of the corpus.
- A *unit* is any run of consecutive primitives.
- A *percept* is a unit that is perceived in one step, and so may be stored. A *span* is a percept of random length.
- A unit's *strength* is what the papers, and a lexicon, call its activation.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from memling.lexicon.settings import MAX_PERCEPT_LENGTH, LexiconSettings

Unit = tuple[str, ...]
"""For example, `("d", "o", "g")` or `("sit", "down")`."""
Utterance = tuple[str, ...]


@dataclass(frozen=True)
class MemoryStage:
    """One stage of the curriculum, as passed to `Memory.start_stage`."""

    number: int
    """The first stage is 1."""
    slots: int
    """The working-memory slots of this stage."""
    rng: np.random.Generator
    """A random stream that depends only on the seed and the stage."""
    utterance_count: int
    max_primitive_count: int
    """An upper bound on the length of the stage's text."""
    primitives: frozenset[str] = frozenset()
    """The distinct primitives in the text of all stages. A memory that runs as Python always gets them."""
    vowels: frozenset[str] = frozenset()
    """The primitives that the setting `vowels` names or finds."""

    def random_sizes(self, minimum: int, maximum: int) -> NDArray[np.uint8]:
        """Draw the sizes of the stage's percepts, uniformly from `minimum` to `maximum` (at most 255).

        All are drawn at once, and more than the stage can need, so that Python and compiled memories get the same
        sizes.
        """
        max_percept_count = self.max_primitive_count // minimum + self.utterance_count
        return self.rng.integers(minimum, maximum, max_percept_count, np.uint8, endpoint=True)


class Memory(Protocol):
    """A learner that reads utterances one at a time, and holds units of varying strength.

    Two more things are optional. A method `familiarity(item)` decides a forced choice in place of `strength`. An
    attribute `last_units`, with the units into which `read` has just cut its utterance, is used by the test of
    production in place of `segment`.
    """

    def __init__(self, settings: LexiconSettings) -> None:
        """Start empty. Further keyword arguments, if the class has any, come from the setting `memory_options`."""

    def start_stage(self, stage: MemoryStage) -> None:
        """Prepare for the utterances of a stage."""

    def read(self, utterance: Utterance) -> None:
        """Learn from one utterance."""

    def segment(self, utterance: Utterance) -> Sequence[Sequence[str]]:
        """Cut an utterance into consecutive units, without learning from it.

        Only the tests of a learner and the chunk measures call this. Shaping, for pre-training or for a recall model
        that reads chunks, takes the lexicon from `units` and `strength`, and cuts by the rule in shaping.py.
        """

    def strength(self, unit: Unit) -> float:
        """Return the activation of `unit`, or 0 if it is not stored."""

    def units(self) -> Iterable[Sequence[str]]:
        """Return all stored units. Those with a strength above 0 make up the lexicon."""


def longest_units[Text: (Utterance, str)](utterance: Text, known: Callable[[Text], object]) -> Iterator[Text]:
    """Segment `utterance` from left to right, taking the longest `known` unit or else a single primitive."""
    start = 0
    while start < len(utterance):
        stop = min(len(utterance), start + MAX_PERCEPT_LENGTH)
        while stop > start + 1 and not known(utterance[start:stop]):
            stop -= 1
        yield utterance[start:stop]
        start = stop
