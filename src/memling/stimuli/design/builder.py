"""Designing stimuli of any kind, assigning them to counterbalanced lists, and summarising their balance."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from memling.corpus.reading import Corpus
from memling.errors import InputError
from memling.files.tables import check_csv_destination, write_csv
from memling.runs.progress import log
from memling.stats.intervals import compute_mean_interval
from memling.stats.rng import create_rng
from memling.stimuli.audit import MEASURES
from memling.stimuli.design.exclusions import ExcludedPhrases
from memling.stimuli.design.pairs import design_pairs
from memling.stimuli.design.plausibility import PlausibilityModel
from memling.stimuli.design.sentences import design_lengths, design_scrambled
from memling.stimuli.design.usage import UsageIndex
from memling.stimuli.settings import DesignSettings

DESIGN_FUNCTIONS = {"pairs": design_pairs, "scrambled": design_scrambled, "lengths": design_lengths}


BALANCE_MEASURES = (*MEASURES, "letters")


class StimulusDesign(NamedTuple):
    """Designed stimuli, and how well their conditions are balanced."""

    stimuli: pd.DataFrame
    balance: pd.DataFrame

    @property
    def lists(self) -> dict[str, pd.DataFrame]:
        """Each list's stimuli, in presentation order."""
        sorted_stimuli = self.stimuli.sort_values("list_position")
        return {str(name): rows.reset_index(drop=True) for name, rows in sorted_stimuli.groupby("list")}

    def write_files(self, out: Path | None, lists_directory: Path | None) -> None:
        """Write the stimuli to `out` and each list into `lists_directory`. If any path is in use, write nothing."""
        tables = {}
        if lists_directory is not None:
            tables = {lists_directory / f"list_{name}.csv": rows for name, rows in self.lists.items()}
        for path, rows in tables.items():
            check_csv_destination(rows, path, "--lists")
        if out is not None:
            if any(path.resolve().is_relative_to(out.resolve()) for path in tables):
                raise InputError(f"--lists needs the path {out} too. Choose another --out or --lists.")
            write_csv(self.stimuli, out, replace=False)
        for path, rows in tables.items():
            write_csv(rows, path)


def build_design(
    corpus: Corpus, settings: DesignSettings, exclusions: ExcludedPhrases, model: PlausibilityModel | None
) -> StimulusDesign:
    usage = UsageIndex(corpus.lines, [len(source.lines) for source in corpus.sources])
    table = DESIGN_FUNCTIONS[settings.kind](usage, settings, exclusions, model)
    if table.empty:
        raise InputError("No stimulus that meets the settings is left. Exclude fewer, or use more text.")
    item_count = table["item"].nunique()
    if item_count < settings.requested_item_count:
        noun = "sentences" if settings.kind == "lengths" else "pairs"
        advice = " A `length` of 3, or `whole_utterance` set to free, gives more." if settings.kind == "pairs" else ""
        log.warning(
            f"Only {item_count} of the {settings.requested_item_count} {noun} asked for meet the settings.{advice}"
        )
    if settings.kind == "lengths":
        return StimulusDesign(table.assign(list="A", list_position=table.index + 1), summarise_lengths(table))
    return StimulusDesign(_counterbalance_lists(table, settings.seed), compare_conditions(table))


def _counterbalance_lists(pairs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Assign `pairs` to two lists in one random order. Each has every item once, half of them in each condition."""
    item, condition = divmod(pairs.index.to_numpy(), 2)
    positions = create_rng(seed, "lists").permutation(len(pairs) // 2) + 1
    return pairs.assign(list=["AB"[number % 2] for number in item + condition], list_position=positions[item])


def compare_conditions(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return each measure's geometric mean in the two conditions, and their ratio with Student's 95% interval.

    The interval treats the pairs as independent. If they were selected to cancel each other's mismatches, it shows
    their variation, and is wider than the uncertainty of the ratio.
    """
    rows = []
    for measure, logs in _compute_log_measures(pairs).items():
        first, second = logs.to_numpy().reshape(-1, 2).T
        log_ratios = first - second
        rows.append(
            (measure, *np.exp([first.mean(), second.mean(), log_ratios.mean(), *compute_mean_interval(log_ratios)]))
        )
    return pd.DataFrame(rows, columns=["measure", *pairs["condition"][:2], "ratio", "ratio_low", "ratio_high"])


def summarise_lengths(sentences: pd.DataFrame) -> pd.DataFrame:
    """Return the number of sentences of each length, and each measure's geometric mean."""
    by_length = _compute_log_measures(sentences).groupby(sentences["length"])
    table = by_length.mean().apply(np.exp)
    table.insert(0, "sentences", by_length.size())
    return table.reset_index()


def _compute_log_measures(table: pd.DataFrame) -> pd.DataFrame:
    """Return the measures' logarithms, after adding one to `utterance_count` and to any column that has a zero."""
    measures = table[list(BALANCE_MEASURES)]
    may_be_zero = (measures == 0).any() | (measures.columns == "utterance_count")
    return (measures + may_be_zero.astype(int)).apply(np.log)
