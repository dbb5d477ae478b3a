"""The Chunk-Based Learner of McCauley and Christiansen (2019), which groups words by backward transitional probability.

A word joins the chunk before it if the probability of the previous word, given this one, is at least the running
average, or if the two have been joined on those grounds twice. The model is meant for words, but takes any primitives.
Its production of utterances is in evaluation/production.py, so that other memories can take that test too.

By default, backends/counting_engine.py replaces this class, so an edit here needs `backend="plain"`.
"""

from collections import Counter
from itertools import pairwise

from memling.lexicon.memories.counting import EDGE, CountingMemory, split_at
from memling.lexicon.memory import Unit, Utterance
from memling.lexicon.settings import LexiconSettings

Pair = tuple[str, str]
MIN_JOIN_COUNT = 2


class ChunkBasedLearner(CountingMemory):
    """Its `counts` are the paper's inventory of chunks."""

    def __init__(self, settings: LexiconSettings) -> None:
        super().__init__(settings)
        self.word_counts: Counter[str] = Counter()
        self.pair_counts: Counter[Pair] = Counter()
        self.join_counts: Counter[Pair] = Counter()
        self.latest_probabilities: dict[Pair, float] = {}
        """The probability of each pair at its last occurrence. The running average is the mean of these."""
        self.latest_sum = 0.0

    def read(self, utterance: Utterance) -> None:
        boundaries = []
        for position, pair in enumerate(pairwise((EDGE, *utterance))):
            previous, word = pair
            self.word_counts[word] += 1
            self.pair_counts[pair] += 1
            if previous == EDGE:
                continue
            # A new word always has a probability of 1, which is uninformative, so it is excluded from the average.
            if self.word_counts[word] > 1:
                self.latest_sum -= self.latest_probabilities.get(pair, 0.0)
                self.latest_probabilities[pair] = self.compute_probability(pair)
                self.latest_sum += self.latest_probabilities[pair]
            if self.is_likely(pair):
                self.join_counts[pair] += 1
            elif self.join_counts[pair] < MIN_JOIN_COUNT:
                boundaries.append(position)
        self.record_units(split_at(utterance, boundaries))

    def segment(self, utterance: Utterance) -> list[Unit]:
        boundaries = [
            position
            for position, pair in enumerate(pairwise(utterance), start=1)
            if not self.is_likely(pair) and self.join_counts[pair] < MIN_JOIN_COUNT
        ]
        return split_at(utterance, boundaries)

    def compute_probability(self, pair: Pair) -> float:
        return self.pair_counts[pair] / max(1, self.word_counts[pair[1]])

    def is_likely(self, pair: Pair) -> bool:
        return self.compute_probability(pair) >= self.latest_sum / max(1, len(self.latest_probabilities))
