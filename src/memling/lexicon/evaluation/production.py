"""The Chunk-Based Learner's production task (McCauley and Christiansen 2019), for any memory.

The memory reads a child's transcripts in order. Before it reads one of the child's own utterances, that is segmented
into the longest stored units, and this bag of units must be put back in order. The next unit is always the remaining
one with the highest backward transitional probability from the previous unit. Transitions are counted from the memory's
segmentation of each earlier utterance. Ties are broken at random, and an attempt's score is its exact probability of
success.

An utterance and its units are strings with one character for each word (see primitives.py).
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from memling.corpus.lines import Lines, compute_offsets, from_bytes, to_bytes
from memling.lexicon.backends.base import read_and_segment
from memling.lexicon.evaluation.children import ChildCorpus
from memling.lexicon.evaluation.intervals import compute_percent_interval
from memling.lexicon.evaluation.settings import ProductionSettings
from memling.lexicon.learning import LexiconLearner, split_into_stages
from memling.lexicon.memory import longest_units
from memling.lexicon.primitives import SymbolAlphabet
from memling.stats.intervals import Floats

START = ""

PRODUCERS = ("memory", "units_shuffled", "single_words", "chance")
"""The memory; its units in random order; single words, ordered by their transitions; and words in random order."""
PASSAGE_COUNT = 20
"""With only one child, the interval is over this many blocks of consecutive attempts."""


def build_production_tables(
    children: Sequence[ChildCorpus], seeds: range, memory_attempts: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Add the baselines to `memory_attempts`, and return the tables `attempts`, `children` and `scores`."""
    attempts = pd.concat(map(_score_baselines, children)).merge(memory_attempts, on=["child", "line"])
    attempts = attempts[["child", "age", "line", "utterance", "words", "seed", "units", *PRODUCERS]]

    by_child = attempts.groupby("child", sort=False)
    per_child = 100 * by_child[list(PRODUCERS)].mean()
    per_child.insert(0, "attempts", by_child.size() // len(seeds))
    per_child.insert(0, "heard", [len(child.lines) for child in children])
    cells = {producer: compute_production_cells(attempts, producer) for producer in PRODUCERS}
    rows = [(producer, values.mean(), *compute_percent_interval(values)) for producer, values in cells.items()]
    scores = pd.DataFrame(rows, columns=["producer", "accuracy", "low", "high"])
    return {"attempts": attempts, "children": per_child.reset_index(), "scores": scores}


def compute_production_cells(attempts: pd.DataFrame, producer: str = "memory") -> Floats:
    """Return the accuracy of each seed (a row) for each child (a column), or for each passage of a single child."""
    groups = attempts["child"]
    is_one_child = groups.nunique() == 1
    if is_one_child:
        numbers, lines = pd.factorize(attempts["line"])
        groups = pd.Series(numbers * min(PASSAGE_COUNT, len(lines)) // len(lines), attempts.index)
    cells: Floats = attempts[producer].groupby([attempts["seed"], groups]).mean().unstack().to_numpy()
    if is_one_child:
        # Passages differ in length by an attempt, which must not change the score.
        cells = cells + (attempts[producer].mean() - cells.mean())
    return 100 * cells


def score_attempts(child: ChildCorpus, settings: ProductionSettings) -> pd.DataFrame:
    """Train one learner on `child`, and return its probability of success for each attempted line."""
    bags, segmented_lines = _segment_transcripts(child, settings)
    return pd.DataFrame(
        {
            "child": child.name,
            "line": child.attempted + 1,
            "seed": settings.seed,
            "units": [len(bag) for bag in bags.values()],
            "memory": _compute_success_probabilities(bags, segmented_lines),
            "units_shuffled": [compute_shuffled_success_probability(bag) for bag in bags.values()],
        }
    )


def _score_baselines(child: ChildCorpus) -> pd.DataFrame:
    """Return the probabilities of success of the baselines, in which each word is a unit."""
    segmented_lines = SymbolAlphabet().encode(child.lines).to_pylist()
    bags = {line: segmented_lines[line] for line in child.attempted.tolist()}
    return pd.DataFrame(
        {
            "child": child.name,
            "age": child.ages[child.attempted],
            "line": child.attempted + 1,
            "utterance": child.lines.take(child.attempted).to_pylist(),
            "words": [len(bag) for bag in bags.values()],
            "single_words": _compute_success_probabilities(bags, segmented_lines),
            "chance": [compute_shuffled_success_probability(bag) for bag in bags.values()],
        }
    )


def _compute_success_probabilities(
    bags: dict[int, Sequence[str]], segmented_lines: Sequence[Sequence[str]]
) -> list[float]:
    transitions, probabilities = UnitTransitions(), []
    for line, units in enumerate(segmented_lines):
        if line in bags:
            probabilities.append(transitions.compute_success_probability(bags[line]))
        transitions.count_units(units)
    return probabilities


def _segment_transcripts(
    child: ChildCorpus, settings: ProductionSettings
) -> tuple[dict[int, Sequence[str]], list[list[str]]]:
    """Return the bag of units for each attempted line, and the memory's segmentation of every line as it was read."""
    alphabet = SymbolAlphabet()
    lines = alphabet.encode(child.lines)
    utterances = dict(zip(child.attempted.tolist(), lines.take(child.attempted).to_pylist(), strict=True))
    # A backend can only be queried on its probes, so those include every n-gram that could be a unit in a bag.
    ngrams = {line: list(_iter_ngrams(utterance)) for line, utterance in utterances.items()}
    probes = pa.array([ngram for line_ngrams in ngrams.values() for ngram in line_ngrams], pa.large_string())
    learner = LexiconLearner(split_into_stages(lines, settings), settings, probes, alphabet)

    bags: dict[int, Sequence[str]] = {}
    starts = []
    lines_read, next_probe = 0, learner.line_count
    for stage in learner.stages:
        learner.backend.start_stage(stage)
        end = lines_read + stage.utterance_count
        for line in [line for line in utterances if lines_read <= line < end]:
            starts.append(read_and_segment(learner.backend, lines_read, line))
            lines_read = line
            activations = learner.backend.get_line_activations(next_probe, next_probe + len(ngrams[line])).tolist()
            next_probe += len(ngrams[line])
            known_units = {
                ngram: value
                for ngram, value in zip(ngrams[line], activations, strict=True)
                if value >= settings.threshold
            }
            bags[line] = list(longest_units(utterances[line], known_units.get))
        starts.append(read_and_segment(learner.backend, lines_read, end))
        lines_read = end
    return bags, _group_units_by_line(lines, np.concatenate(starts))


def _iter_ngrams(utterance: str) -> Iterator[str]:
    for start in range(len(utterance)):
        for stop in range(start + 2, len(utterance) + 1):
            yield utterance[start:stop]


def _group_units_by_line(lines: Lines, starts: np.ndarray) -> list[list[str]]:
    data, offsets = to_bytes(lines)
    units = from_bytes(data, np.flatnonzero(np.append(starts, True))).to_pylist()
    return [units[first:last] for first, last in pairwise(compute_offsets(starts)[offsets].tolist())]


class UnitTransitions:
    """The counts of units, and of pairs of consecutive units."""

    def __init__(self) -> None:
        self.unit_counts: dict[str, int] = {}
        self.pair_counts: dict[tuple[str, str], int] = {}

    def count_units(self, units: Sequence[str]) -> None:
        previous = START
        for unit in units:
            self.unit_counts[unit] = self.unit_counts.get(unit, 0) + 1
            self.pair_counts[previous, unit] = self.pair_counts.get((previous, unit), 0) + 1
            previous = unit

    def compute_backward_probability(self, previous: str, unit: str) -> float:
        return self.pair_counts.get((previous, unit), 0) / self.unit_counts.get(unit, 1)

    def compute_success_probability(self, bag: Sequence[str]) -> float:
        """Return the probability of producing the words of `bag`, which is in the correct order.

        More than one order of units can do that: "no" and "no no" may be swapped.
        """
        utterance = "".join(bag)
        # The probability of each correct partial order, keyed by its last unit and the remaining units.
        paths = {(START, tuple(sorted(bag))): 1.0}
        for _ in bag:
            next_paths: defaultdict[tuple[str, tuple[str, ...]], float] = defaultdict(float)
            for (previous, remaining), probability in paths.items():
                position = len(utterance) - sum(map(len, remaining))
                probabilities = [self.compute_backward_probability(previous, unit) for unit in remaining]
                highest = max(probabilities)
                for index, unit in enumerate(remaining):
                    if probabilities[index] == highest and utterance.startswith(unit, position):
                        next_paths[unit, remaining[:index] + remaining[index + 1 :]] += (
                            probability / probabilities.count(highest)
                        )
            paths = next_paths
        return sum(paths.values())


def compute_shuffled_success_probability(bag: Sequence[str]) -> float:
    """Return the probability of producing the words of `bag` if its units are shuffled."""
    if len(set("".join(bag))) < sum(map(len, bag)) and max(map(len, bag)) > 1:
        return UnitTransitions().compute_success_probability(bag)
    # Only equal units can be swapped, so the number of correct orders has a closed form.
    return math.prod(map(math.factorial, Counter(bag).values())) / math.factorial(len(bag))
