"""The memory of the preset `best`, which predicts each unit from the one before it.

It is a bigram model of words after Goldwater, Griffiths and Johnson (2009), but it reads each utterance once,
and forgets. It does not commit to one parse: each unit gains its posterior probability. Two biases also weight a
parse. A unit should begin as utterances begin, and it should have one vowel.

By default, backends/context_engine.py replaces this class with a compiled equivalent, so an edit to this file takes
effect only with `backend="plain"`. A subclass always runs as Python.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from memling.lexicon.memories.activation import NO_VOWEL_COST
from memling.lexicon.memory import MemoryStage, Unit, Utterance
from memling.lexicon.settings import CONTEXT_SETTINGS, LexiconSettings

START: Unit = ()
"""The empty unit before the first unit of an utterance."""
EDGE = ""
"""The padding symbol before the first primitive of a unit, and after its last."""
SPELLING_SMOOTHING = 50.0
ONSET_SMOOTHING = 1.0
BOUNDARY_THRESHOLD = 0.5 + 1e-9
"""The probability above which a boundary is inserted. The margin keeps rounding errors from deciding a tie."""


class SmoothedCounts:
    """The count of each outcome in each context, without decay."""

    def __init__(self, smoothing: float) -> None:
        self.smoothing = smoothing
        self.counts: defaultdict[tuple[Unit, Hashable], float] = defaultdict(float)
        self.totals: defaultdict[Unit, float] = defaultdict(float)

    def add_count(self, contexts: Sequence[Unit], outcome: Hashable, amount: float) -> None:
        for context in contexts:
            self.counts[context, outcome] += amount
            self.totals[context] += amount

    def estimate_probability(self, contexts: Sequence[Unit], outcome: Hashable, prior: float) -> float:
        """Return the probability of `outcome`. Each of `contexts`, from general to specific, is the next's prior."""
        for context in contexts:
            count, total = self.counts.get((context, outcome), 0.0), self.totals.get(context, 0.0)
            prior = (count + self.smoothing * prior) / (total + self.smoothing)
        return prior


class ContextMemory:
    """A `Memory` for units and for pairs of neighbouring units."""

    settings_used: tuple[str, ...] = CONTEXT_SETTINGS

    def __init__(self, settings: LexiconSettings) -> None:
        self.settings = settings
        self.activations: dict[Unit, float] = {}
        """A unit gains in so far as the unit before it did not predict it. So a varied context counts for most."""
        self.total_activation = 0.0
        self.pairs: dict[tuple[Unit, Unit], float] = {}
        self.pair_totals: dict[Unit, float] = {}
        """The activation of all the pairs that begin with each unit."""
        self.spelling = SmoothedCounts(SPELLING_SMOOTHING)
        """Which primitive comes next in a new unit."""
        self.onsets = SmoothedCounts(ONSET_SMOOTHING)
        """Whether the primitives at a position are the start of an utterance."""

    def start_stage(self, stage: MemoryStage) -> None:
        self.stage = stage

    def read(self, utterance: Utterance) -> None:
        # All the gains are computed from the memory's state before this utterance.
        get_unigram_probability = cache(self.compute_unigram_probability)
        updates = []
        for link, probability in self.compute_posteriors(utterance).items():
            if probability > self.settings.floor:
                backoff_weight = self.settings.pair_novelty * get_unigram_probability(link.unit)
                gain = probability * backoff_weight / (self.get_pair_activation(link) + backoff_weight)
                updates.append((link, probability, gain, self.activations.get(link.unit, 0.0)))

        for (_, previous, unit), probability, gain, activation in updates:
            self.pairs[previous, unit] = self.pairs.get((previous, unit), 0.0) + probability
            self.pair_totals[previous] = self.pair_totals.get(previous, 0.0) + probability
            self.activations[unit] = self.activations.get(unit, 0.0) + gain
            self.total_activation += gain
            # A familiar unit says little about how new ones are spelt.
            for contexts, primitive in list_spelling_steps(unit):
                self.spelling.add_count(contexts, primitive, gain / (1 + activation))
        for start in range(len(utterance)):
            self.onsets.add_count(list_onset_contexts(utterance, start), start == 0, 1.0)
        self.apply_forgetting()

    def apply_forgetting(self) -> None:
        retention = math.exp(-self.settings.forgetting)
        self.total_activation *= retention
        self.activations = apply_decay(self.activations, retention, self.settings.floor)
        self.pairs = apply_decay(self.pairs, retention, self.settings.floor)
        self.pair_totals = apply_decay(self.pair_totals, retention, self.settings.floor)

    def segment(self, utterance: Utterance) -> list[Unit]:
        """Split `utterance` at each position where a boundary is more probable than not."""
        boundary_probabilities = [0.0] * len(utterance)
        for link, probability in self.compute_posteriors(utterance).items():
            boundary_probabilities[link.start] += probability
        starts = [start for start, probability in enumerate(boundary_probabilities) if probability > BOUNDARY_THRESHOLD]
        return [utterance[start:stop] for start, stop in pairwise([*starts, len(utterance)])]

    def strength(self, unit: Unit) -> float:
        """Return 0 below `settings.threshold`. Such a unit still affects parses, but is not in the lexicon."""
        activation = round(self.activations.get(unit, 0.0), 9)
        return activation if activation >= self.settings.threshold else 0.0

    def units(self) -> list[Unit]:
        return list(self.activations)

    def compute_posteriors(self, utterance: Utterance) -> dict[LatticeLink, float]:
        """Return the posterior probability of each unit at each position, after each previous unit."""
        get_unigram_probability, novelty = cache(self.compute_unigram_probability), self.settings.pair_novelty
        onset_biases = [self.compute_onset_bias(utterance, start) for start in range(len(utterance))]

        def compute_log_weight(link: LatticeLink) -> float:
            weight = self.get_pair_activation(link) + novelty * get_unigram_probability(link.unit)
            probability = weight / (self.pair_totals.get(link.previous, 0.0) + novelty)
            if not probability:
                return -math.inf
            return math.log(probability) + onset_biases[link.start] + self.compute_vowel_bias(link.unit)

        return compute_link_probabilities(utterance, self.stage.slots * self.settings.unit_length, compute_log_weight)

    def get_pair_activation(self, link: LatticeLink) -> float:
        """Return the activation of the link's pair of units, or 0 if its second unit has been removed."""
        return self.pairs.get((link.previous, link.unit), 0.0) if link.unit in self.activations else 0.0

    def compute_unigram_probability(self, unit: Unit) -> float:
        """Return the probability of `unit` without context: stored, or generated by the spelling model."""
        uniform = 1 / (len(self.stage.primitives) + 1)
        spelling_probability = math.prod(
            self.spelling.estimate_probability(*step, prior=uniform) for step in list_spelling_steps(unit)
        )
        novelty = self.settings.novelty
        return (self.activations.get(unit, 0.0) + novelty * spelling_probability) / (self.total_activation + novelty)

    def compute_onset_bias(self, utterance: Utterance, start: int) -> float:
        """Return the weighted log ratio of the onset probability at `start` to the mean onset probability."""
        local = self.onsets.estimate_probability(list_onset_contexts(utterance, start), True, prior=0.5)
        baseline = self.onsets.estimate_probability([()], True, prior=0.5)
        return self.settings.onset_weight * math.log(local / baseline)

    def compute_vowel_bias(self, unit: Unit) -> float:
        if not self.stage.vowels:
            return 0.0
        vowel_count = sum(primitive in self.stage.vowels for primitive in unit)
        return -self.settings.vowel_cost * (vowel_count - 1) if vowel_count else -NO_VOWEL_COST


def list_spelling_steps(unit: Unit) -> list[tuple[list[Unit], str]]:
    """Return each primitive of `unit`, and its end, with the contexts of 0, 1 and 2 preceding primitives."""
    padded = (EDGE, *unit, EDGE)
    return [
        ([padded[index - size : index] for size in range(min(2, index) + 1)], padded[index])
        for index in range(1, len(padded))
    ]


def list_onset_contexts(utterance: Utterance, start: int) -> list[Unit]:
    """Return the sequences of 0, 1 and 2 primitives that begin at `start`."""
    return [utterance[start : start + size] for size in range(min(2, len(utterance) - start) + 1)]


def apply_decay[Key](activations: dict[Key, float], retention: float, floor: float) -> dict[Key, float]:
    return {key: activation * retention for key, activation in activations.items() if activation * retention > floor}


class LatticeLink(NamedTuple):
    """An edge in the lattice of parses: `unit` begins at `start`, directly after `previous`."""

    start: int
    previous: Unit
    unit: Unit

    @property
    def stop(self) -> int:
        return self.start + len(self.unit)


def compute_link_probabilities(
    utterance: Utterance, max_length: int, compute_log_weight: Callable[[LatticeLink], float]
) -> dict[LatticeLink, float]:
    """Return each link's posterior by the forward-backward algorithm. A parse's weight is the product of its links'."""
    links = [
        LatticeLink(start, previous, utterance[start:stop])
        for start in range(len(utterance))
        for previous in [utterance[first:start] for first in range(max(0, start - max_length), start)] or [START]
        for stop in range(start + 1, min(len(utterance), start + max_length) + 1)
    ]
    log_weights = {link: compute_log_weight(link) for link in links}

    # Both are keyed by a position and the unit that ends there. They hold the log of the total weight of all paths
    # from the start to that node, and from that node to the end.
    forward = defaultdict(lambda: -math.inf, {(0, START): 0.0})
    backward = defaultdict(
        lambda: -math.inf, {(link.stop, link.unit): 0.0 for link in links if link.stop == len(utterance)}
    )
    for link in links:
        log_path_weight = forward[link.start, link.previous] + log_weights[link]
        forward[link.stop, link.unit] = np.logaddexp(forward[link.stop, link.unit], log_path_weight)
    for link in reversed(links):
        log_path_weight = log_weights[link] + backward[link.stop, link.unit]
        backward[link.start, link.previous] = np.logaddexp(backward[link.start, link.previous], log_path_weight)

    log_total = backward[0, START]
    return {
        link: math.exp(forward[link.start, link.previous] + weight + backward[link.stop, link.unit] - log_total)
        for link, weight in log_weights.items()
    }
