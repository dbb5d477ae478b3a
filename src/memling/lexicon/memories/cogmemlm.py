"""The memory of CogMemLM (Thoma et al. 2023, section 2.2 and appendix A.2).

This runs only with `memory=cogmemlm`. The default, `activation`, learns the same lexicon in compiled code. To try a
rule of your own, subclass this class, or edit it and set `memory=cogmemlm`.

The paper gives only the range of a percept's length. It is our choice to draw each length uniformly, to count spaces as
characters, to take a line as a sentence, and not to store a single character that is left over
(docs/methods/cogmemlm.md).
"""

from collections.abc import Iterable

from memling.lexicon.memory import MemoryStage, Unit, Utterance, longest_units
from memling.lexicon.settings import COGMEMLM_SETTINGS, LexiconSettings


class CogMemLM:
    """The paper's rule alone. For `curve`, `gain` and the other variants, subclass `ActivationMemory`."""

    settings_used: tuple[str, ...] = COGMEMLM_SETTINGS
    """A job that changes any other setting of the theory is refused. A subclass that reads more lists them here."""

    def __init__(self, settings: LexiconSettings) -> None:
        self.settings = settings
        self.activations: dict[Unit, float] = {}

    def start_stage(self, stage: MemoryStage) -> None:
        """Percepts grow with working memory: 4 slots hold 2 to 12 characters, and 7 slots hold 2 to 21."""
        self.sizes = iter(stage.random_sizes(2, stage.slots * self.settings.unit_length).tolist())

    def read(self, utterance: Utterance) -> None:
        # Activation: the sentence is split into percepts of random size, and each gains 1.
        while utterance:
            size = next(self.sizes)
            percept, utterance = utterance[:size], utterance[size:]
            if len(percept) > 1:
                self.activations[percept] = self.strength(percept) + 1
        # Forgetting: every percept loses 1/1000, and is removed at 0. The rounding keeps the sums exact.
        for percept, activation in list(self.activations.items()):
            self.activations[percept] = round(activation - self.settings.forgetting, 9)
            if self.activations[percept] <= 0:
                del self.activations[percept]

    def segment(self, utterance: Utterance) -> list[Unit]:
        return list(longest_units(utterance, self.strength))

    def strength(self, unit: Unit) -> float:
        return self.activations.get(unit, 0.0)

    def units(self) -> Iterable[Unit]:
        return self.activations.keys()
