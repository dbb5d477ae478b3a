"""The word segmentation test, with the metrics that are standard for the Brent corpus.

A token is correct when both its edges are. Boundary scores exclude the edges of utterances. Lexicon scores compare the
set of units in the segmented text with the set of words.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from memling.corpus.lines import Ints, Lines, compute_offsets, from_bytes, to_bytes
from memling.errors import InputError
from memling.files.inputs import Fingerprint
from memling.lexicon.evaluation.intervals import compute_token_f_interval
from memling.lexicon.evaluation.notation import Notation
from memling.lexicon.learning import LexiconLearner, split_into_stages
from memling.lexicon.lexicon import Lexicon
from memling.lexicon.settings import LexiconSettings, SegmentationSettings
from memling.lexicon.shaping import SPACE
from memling.stats.rng import create_rng

Starts = NDArray[np.bool_]
"""A segmentation: for each byte of a text without spaces, whether a unit starts there."""


class GoldCorpus:
    """`lines` are the utterances without their word boundaries, and `starts` is their true segmentation."""

    def __init__(self, lines: Lines, notation: Notation) -> None:
        encoded, self.alphabet = notation.encode(lines)
        data, offsets = to_bytes(encoded)
        data = data[offsets[0] : offsets[-1]]
        is_space = data == SPACE
        self.data = data[~is_space]
        # Repeated offsets are those of lines with nothing but marks.
        self.offsets = np.unique(compute_offsets(~is_space)[offsets - offsets[0]])
        self.lines = from_bytes(self.data, self.offsets)
        follows_space = np.roll(is_space, 1)
        self.starts = follows_space[~is_space]
        self.starts[self.offsets[:-1]] = True
        self._starts_primitive = self.data & 0xC0 != 0x80
        if self.starts.sum() == len(self.lines):
            raise InputError(
                f"No line of the gold corpus has two words separated by {notation.word_separator!r}. Write an "
                "utterance on each line, with spaces between its words, or between its symbols with ;eword after each "
                "word."
            )
        if notation.phone_separator and self.starts.sum() == self._starts_primitive.sum():
            raise InputError(
                f"No word of the gold corpus has two symbols separated by {notation.phone_separator!r}. Set "
                'their separator as `phone_separator`, or use --set phone_separator="" if each character is a symbol.'
            )

    def create_learner(self, settings: LexiconSettings, probes: Lines | None = None) -> LexiconLearner:
        """Return a learner for this corpus. Its probes are `probes`, or by default the corpus's own lines."""
        stages = split_into_stages(self.lines, settings)
        settings = settings.model_copy(update={"primitives": self.alphabet.primitives})
        probes = self.lines if probes is None else self.alphabet.encode(probes)
        return LexiconLearner(stages, settings, probes, self.alphabet, inventory=self.lines)

    def draw_random_starts(self, rng: np.random.Generator) -> Starts:
        """Return a random segmentation with the gold corpus's boundary rate."""
        rate = (self.starts.sum() - len(self.lines)) / (self._starts_primitive.sum() - len(self.lines))
        starts = np.zeros_like(self.starts)
        starts[self._starts_primitive] = rng.random(self._starts_primitive.sum()) < rate
        starts[self.offsets[:-1]] = True
        return starts

    def format_lines(self, starts: Starts) -> list[str]:
        """Return each line, with spaces between its units."""
        boundaries = starts.copy()
        boundaries[self.offsets[:-1]] = False
        spaced = np.insert(self.data, np.flatnonzero(boundaries), SPACE)
        offsets = self.offsets + compute_offsets(boundaries)[self.offsets]
        formatted: list[str] = self.alphabet.decode_units(from_bytes(spaced, offsets)).to_pylist()
        return formatted

    def count_matches(self, starts: Starts) -> pd.DataFrame:
        """Return each line's numbers of gold words, predicted units, correct tokens and correct boundaries."""
        unit_edges = _find_edges(starts)
        is_word_edge = np.append(self.starts, True)[unit_edges]
        word_start_counts = np.diff(compute_offsets(self.starts)[unit_edges])
        starts_correct_token = np.zeros_like(starts)
        starts_correct_token[unit_edges[:-1]] = is_word_edge[:-1] & is_word_edge[1:] & (word_start_counts == 1)
        return pd.DataFrame(
            {
                "words": self._sum_per_line(self.starts),
                "units": self._sum_per_line(starts),
                "tokens": self._sum_per_line(starts_correct_token),
                "boundaries": self._sum_per_line(starts & self.starts) - 1,
            }
        )

    def compute_scores(self, starts: Starts) -> dict[str, float]:
        """Return precision, recall and F, from 0 to 100, for tokens, boundaries and the lexicon."""
        total = self.count_matches(starts).sum()
        line_count = len(self.lines)
        unit_types = pc.unique(from_bytes(self.data, _find_edges(starts)))
        word_types = pc.unique(from_bytes(self.data, _find_edges(self.starts)))
        return {
            **_compute_precision_recall("token", total["tokens"], total["units"], total["words"]),
            **_compute_precision_recall(
                "boundary", total["boundaries"], total["units"] - line_count, total["words"] - line_count
            ),
            **_compute_precision_recall(
                "lexicon", pc.is_in(unit_types, word_types).true_count, len(unit_types), len(word_types)
            ),
        }

    def _sum_per_line(self, flags: NDArray[np.bool_]) -> Ints:
        return np.diff(compute_offsets(flags)[self.offsets])


def _find_edges(starts: Starts) -> Ints:
    """Return the byte offset of each unit, followed by the end of the last."""
    return np.flatnonzero(np.append(starts, True))


def _compute_precision_recall(
    level: str, correct_count: int, predicted_count: int, gold_count: int
) -> dict[str, float]:
    totals = {"precision": predicted_count, "recall": gold_count, "f": (predicted_count + gold_count) / 2}
    return {f"{level}_{name}": float(100 * correct_count / max(total, 1)) for name, total in totals.items()}


@dataclass(frozen=True)
class SegmentationResult:
    lexicon: Lexicon
    """The lexicon of the first seed."""
    first_learner: LexiconLearner
    """The learner of the first seed, after it has read the corpus."""
    scores: pd.DataFrame
    """The means over seeds, in a row for the memory and a row for random boundaries."""
    seeds: pd.DataFrame
    lines: pd.DataFrame
    """The memory's counts for each line and seed."""


def evaluate_segmentation(
    gold: GoldCorpus, settings: SegmentationSettings, inputs: Sequence[Fingerprint]
) -> SegmentationResult:
    """For each seed, read the corpus once and then segment all of it."""
    rows, counts = [], []
    for seed in range(settings.seed, settings.seed + settings.seeds):
        learner = gold.create_learner(settings.model_copy(update={"seed": seed}))
        learner.read_all()
        if seed == settings.seed:
            first_learner = learner
        starts = learner.segment_probes()
        random_starts = gold.draw_random_starts(create_rng(seed, "random cuts"))
        rows.append({"segmenter": "memory", "seed": seed, **gold.compute_scores(starts)})
        rows.append({"segmenter": "random", "seed": seed, **gold.compute_scores(random_starts)})
        counts.append(gold.count_matches(starts).reset_index(names="line").assign(seed=seed))
    seeds = pd.DataFrame(rows)
    lines = pd.concat(counts, ignore_index=True)
    scores = seeds.drop(columns="seed").groupby("segmenter", as_index=False).mean()
    scores.loc[0, ["token_f_low", "token_f_high"]] = compute_token_f_interval(lines)
    return SegmentationResult(first_learner.build_lexicon(inputs), first_learner, scores, seeds, lines)
