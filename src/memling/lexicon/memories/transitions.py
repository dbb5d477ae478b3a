"""Transitional probabilities (Saffran, Aslin and Newport 1996): a word ends where what follows is hard to predict.

The forward probability of a pair is count(pair) / count(first), and the backward one is count(pair) / count(second).
The edge of an utterance counts as a primitive, as it does in wordseg.

By default, backends/counting_engine.py replaces these classes, so an edit here needs `backend="plain"`.
"""

from collections import Counter
from itertools import pairwise
from statistics import fmean

from memling.errors import InputError
from memling.lexicon.memories.counting import EDGE, CountingMemory, split_at
from memling.lexicon.memory import Unit, Utterance
from memling.lexicon.settings import LexiconSettings

Pair = tuple[str, str]


class ForwardTransitions(CountingMemory):
    """`cut="dips"` cuts where a probability is below both neighbours, and `"mean"` where it is at most the mean."""

    condition_index = 0
    """Which primitive of a pair the probability is conditional on."""

    def __init__(self, settings: LexiconSettings, cut: str = "dips") -> None:
        super().__init__(settings)
        if cut not in ("dips", "mean"):
            raise InputError(f'The option `cut` must be "dips" or "mean", not {cut!r}.')
        self.cut = cut
        self.pair_counts: Counter[Pair] = Counter()
        self.condition_counts: Counter[str] = Counter()

    def read(self, utterance: Utterance) -> None:
        for pair in pairwise((EDGE, *utterance, EDGE)):
            self.pair_counts[pair] += 1
            self.condition_counts[pair[self.condition_index]] += 1
        self.record_units(self.segment(utterance))

    def compute_probability(self, pair: Pair) -> float:
        return self.pair_counts[pair] / max(1, self.condition_counts[pair[self.condition_index]])

    def segment(self, utterance: Utterance) -> list[Unit]:
        # probabilities[i] is the probability of the transition into primitive i.
        probabilities = [self.compute_probability(pair) for pair in pairwise((EDGE, *utterance, EDGE))]
        positions = range(1, len(utterance))
        if self.cut == "dips":
            dips = [i for i in positions if probabilities[i - 1] > probabilities[i] < probabilities[i + 1]]
            return split_at(utterance, dips)
        # The probabilities given any one primitive sum to 1, so this is the mean over all distinct pairs.
        mean = len(self.condition_counts) / max(1, len(self.pair_counts))
        return split_at(utterance, [i for i in positions if probabilities[i] <= mean])

    def familiarity(self, item: Unit) -> float:
        """Return the mean transitional probability within `item`, whether or not it ever occurred as a whole."""
        return fmean(map(self.compute_probability, pairwise(item))) if len(item) > 1 else 0.0


class BackwardTransitions(ForwardTransitions):
    """Like `ForwardTransitions`, with the probability of each primitive given the next."""

    condition_index = 1
