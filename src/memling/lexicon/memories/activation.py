"""Activation and forgetting in all the variants that the settings describe, with every step ageing every percept.

The defaults give CogMemLM's memory. With `percepts="units"` it is PARSER (Perruchet and Vinter 1998), and with
`percepts="parse"` it is Venkataraman's (2001) unigram learner, with activations in place of counts. PARSER's
values, in the preset `parser`, come from two other implementations and not from its paper.

By default, backends/activation_engine.py replaces this class with a compiled equivalent, so an edit to this file takes
effect only with `backend="plain"`. A subclass, in which you can override any rule, always runs as Python.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from memling.lexicon.memory import MemoryStage, Unit, Utterance, longest_units
from memling.lexicon.settings import MAX_PERCEPT_LENGTH, LexiconSettings

MIN_SPAN_LENGTH = 2
NO_VOWEL_COST = 30.0
"""The cost, in nats, of a unit without a vowel. It is so high that it is paid only where no other parse exists."""
END_OF_UNIT = ""


def get_size_range(settings: LexiconSettings, stage: MemoryStage) -> tuple[int, int]:
    """Return the minimum and maximum size of a percept: in primitives for spans, and otherwise in units."""
    if settings.percepts == "spans":
        return MIN_SPAN_LENGTH, stage.slots * settings.unit_length
    return 1, stage.slots


class Encounter(NamedTuple):
    gain: float
    exponent: float
    age: float
    """The decay between this encounter and the percept's latest."""


@dataclass
class Trace:
    activation: float = 0.0
    """The activation at the percept's last occurrence."""
    decay: float = 0.0
    """The forgetting and interference that have added up since then. The curve turns this into a loss."""
    encounters: tuple[Encounter, ...] = ()
    """Each occurrence of the percept. Only the curve `base_level` keeps them."""


class ActivationMemory:
    """A `Memory` that keeps a `Trace` for each percept."""

    def __init__(self, settings: LexiconSettings) -> None:
        self.settings = settings
        self.traces: dict[Unit, Trace] = {}
        self.total_activation = Trace()
        """In a parse, the denominator of a unit's probability. It gains whenever any unit does, and fades over time."""
        self.spelling_counts: Counter[str] = Counter()
        """How often each primitive, and the end of a unit, has occurred in new units."""

    def start_stage(self, stage: MemoryStage) -> None:
        self.stage = stage
        self.max_unit_length = stage.slots * self.settings.unit_length
        self.sizes = iter(stage.random_sizes(*get_size_range(self.settings, stage)).tolist())

    def read(self, utterance: Utterance) -> None:
        readers = {"spans": self.read_spans, "units": self.read_units, "parse": self.read_parse}
        readers[self.settings.percepts](utterance)
        if self.settings.clock == "line":
            self.forget()

    def segment(self, utterance: Utterance) -> list[Unit]:
        if self.settings.percepts == "parse":
            return self.parse(utterance)
        return list(longest_units(utterance, self.readable_strength))

    def strength(self, unit: Unit) -> float:
        return self.faded(self.traces[unit]) if unit in self.traces else 0.0

    def units(self) -> list[Unit]:
        return list(self.traces)

    def faded(self, trace: Trace) -> float:
        """Apply the forgetting curve, and return the remaining activation to nine decimal places."""
        settings = self.settings
        if settings.curve == "linear":
            return max(round(trace.activation - trace.decay, 9), 0.0)
        if settings.curve == "exponential":
            activation = trace.activation * math.exp(-trace.decay)
        elif settings.curve == "power":
            activation = trace.activation * (1 + trace.decay / settings.exponent) ** -settings.exponent
        else:
            activation = compute_base_level(trace.encounters, trace.decay, settings)
        activation = round(activation, 9)
        return activation if activation > settings.floor else 0.0

    def readable_strength(self, unit: Unit) -> float:
        """Return the activation of `unit` if it has reached `settings.threshold`, and otherwise 0."""
        activation = self.strength(unit)
        return activation if activation >= self.settings.threshold else 0.0

    def strengthen(self, percept: Unit) -> None:
        gain = self.settings.gain if self.strength(percept) else 1.0
        self.traces[percept] = self.met(self.traces.get(percept, Trace()), gain)

    def met(self, trace: Trace, gain: float) -> Trace:
        """Return `trace` after one more occurrence. A trace that has decayed to 0 is reset."""
        activation = self.faded(trace)
        if self.settings.curve != "base_level":
            return Trace(activation + gain)
        earlier = trace.encounters if activation else ()
        encounters = add_encounter(earlier, trace.decay, activation, gain, self.settings)
        return Trace(activation + gain, encounters=encounters)

    def forget(self, spared: Unit | None = None) -> None:
        self.total_activation.decay += self.settings.forgetting
        for percept, trace in list(self.traces.items()):
            if percept != spared:
                trace.decay += self.settings.forgetting
            if not self.faded(trace):
                del self.traces[percept]

    def perceive(self, percept: Unit, strengthened: Sequence[Unit]) -> None:
        """One step of perception. Some units gain, and all others suffer interference.

        Args:
            percept: What was just read. It interferes with a unit once for each pair of equal primitives in the two.
            strengthened: The units that gain: the percept itself if it can be stored, and in PARSER also its parts.
        """
        is_new = percept in strengthened and not self.strength(percept)
        for unit in strengthened:
            self.strengthen(unit)
        if self.settings.interference:
            for other, trace in self.traces.items():
                if other not in strengthened:
                    shared = sum(percept.count(primitive) for primitive in other)
                    trace.decay += self.settings.interference * shared
        if self.settings.clock == "percept":
            # A new percept must leave this step at 1, or it would be below PARSER's threshold before it could be read.
            self.forget(spared=percept if is_new else None)

    def read_spans(self, utterance: Utterance) -> None:
        """Read percepts of a random number of primitives, regardless of the stored units."""
        while utterance:
            percept = utterance[: next(self.sizes)]
            self.perceive(percept, strengthened=[percept] if len(percept) >= MIN_SPAN_LENGTH else [])
            utterance = utterance[len(percept) :]

    def read_units(self, utterance: Utterance) -> None:
        """Read percepts of a random number of known units, which are strengthened with the percept."""
        while utterance:
            units = list(islice(longest_units(utterance, self.readable_strength), next(self.sizes)))
            percept = tuple(chain.from_iterable(units))
            strengthened = [unit for unit in units if len(unit) > 1]
            if len(units) > 1 and len(percept) <= MAX_PERCEPT_LENGTH:
                strengthened.append(percept)
            self.perceive(percept, strengthened)
            utterance = utterance[len(percept) :]

    def read_parse(self, utterance: Utterance) -> None:
        """Read each unit of the most probable parse as a percept."""
        for unit in self.parse(utterance):
            self.total_activation = self.met(self.total_activation, self.settings.gain)
            if not self.strength(unit):
                self.spelling_counts.update([*unit, END_OF_UNIT])
            self.perceive(unit, strengthened=[unit])

    def parse(self, utterance: Utterance) -> list[Unit]:
        """Return the parse with the lowest total cost, computed backwards. A tie goes to the shorter first unit."""
        costs = [math.inf] * len(utterance) + [0.0]
        parses: list[list[Unit]] = [[] for _ in costs]
        for start in reversed(range(len(utterance))):
            for stop in range(start + 1, min(len(utterance), start + self.max_unit_length) + 1):
                cost = self.cost(utterance[start:stop]) + costs[stop]
                if cost < costs[start] - 1e-9:
                    costs[start] = cost
                    parses[start] = [utterance[start:stop], *parses[stop]]
        return parses[0]

    def cost(self, unit: Unit) -> float:
        """Return -log P(unit), where P(unit) = (activation + novelty * P(spelling)) / (total activation + novelty).

        P(spelling) is the probability of generating a new unit, one primitive at a time and then its end.
        """
        # Add-one smoothing: each primitive, and the end of a unit, gets one more count.
        smoothed_total = self.spelling_counts.total() + len(self.stage.primitives) + 1
        spelling_probability = math.prod(
            (self.spelling_counts[part] + 1) / smoothed_total for part in (*unit, END_OF_UNIT)
        )
        weight = self.readable_strength(unit) + self.settings.novelty * spelling_probability
        if weight == 0:
            return math.inf
        surprisal = -math.log(weight / (self.faded(self.total_activation) + self.settings.novelty))
        if self.stage.vowels and self.stage.vowels.isdisjoint(unit):
            return surprisal + NO_VOWEL_COST
        return surprisal


def compute_base_level(encounters: tuple[Encounter, ...], decay: float, settings: LexiconSettings) -> float:
    """Return ACT-R's base-level activation, before its logarithm, after `decay` since the latest encounter.

    It is the sum of one power law for each encounter. This is the exact sum, whose cost grows with the number of
    encounters. The compiled backend approximates it in constant space.
    """
    return sum(gain * (1 + (age + decay) / settings.exponent) ** -exponent for gain, exponent, age in encounters)


def add_encounter(
    earlier: tuple[Encounter, ...], decay: float, activation: float, gain: float, settings: LexiconSettings
) -> tuple[Encounter, ...]:
    """Append an encounter that occurs after `decay`, when the `earlier` ones have `activation` left.

    With `spacing` above 0, its exponent grows with `activation` (Pavlik and Anderson 2005). Their c is `spacing`, and
    their a is `exponent`.
    """
    aged = [encounter._replace(age=encounter.age + decay) for encounter in earlier]
    return (*aged, Encounter(gain, settings.exponent + settings.spacing * activation, age=0.0))
