"""Two-alternative forced choice: a learner reads a stream, and then selects the more familiar of two items."""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from memling.corpus.lines import Lines, concatenate_lines, count_words, index_words
from memling.corpus.reading import CorpusFile
from memling.errors import InputError, format_truncated_list
from memling.files.columns import unify_spellings
from memling.files.inputs import TableArg, describe_input
from memling.files.sheets import read_table
from memling.lexicon.backends.base import PythonBackend
from memling.lexicon.evaluation.intervals import compute_percent_interval
from memling.lexicon.evaluation.settings import ChoiceSettings
from memling.lexicon.learning import LexiconLearner, join_into_stream, split_into_stages
from memling.lexicon.memories import load_memory_class
from memling.lexicon.primitives import CharacterAlphabet, find_distinct_characters
from memling.runs.progress import log
from memling.stats.intervals import Floats

SIDES = ("target", "foil")
DEFAULT_CONDITION = "target vs foil"
MAX_TRIAL_COUNT = 5_000_000
MAX_IRREGULAR_LINE_FRACTION = 0.05
"""If at most this fraction of a stream's lines have several syllables, those lines are rejected as errors."""


def build_streams(files: Sequence[CorpusFile], settings: ChoiceSettings) -> dict[str, Lines]:
    """Return each file's lines as a stream. A line break is a pause, unless every line is a single symbol."""
    files = [file for file in files if len(file.lines)]
    if not files:
        raise InputError("`stream` has no lines.")
    names = [file.path.name for file in files]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    lines = [pc.utf8_normalize(_get_utterances(file, settings), "NFC") for file in files]
    return dict(zip(names, lines, strict=True))


def _get_utterances(file: CorpusFile, settings: ChoiceSettings) -> Lines:
    if settings.primitives != "symbols":
        return file.lines
    long_lines = np.flatnonzero(count_words(file.lines) > 1)
    if not len(long_lines):
        return join_into_stream(file.lines)
    if len(long_lines) <= MAX_IRREGULAR_LINE_FRACTION * len(file.lines):
        # One title or typo would otherwise put a pause after every syllable.
        raise InputError(
            f"{file.path} has one syllable on nearly every line, but not in "
            f"{file.lines[long_lines[0]].as_py()[:80]!r}. For a stream without pauses, delete or split such lines."
        )
    return file.lines


def read_choices(source: TableArg, streams: Mapping[str, Lines], settings: ChoiceSettings) -> pd.DataFrame:
    """Read and validate the pairs, and return the columns `condition`, `target` and `foil`."""
    table = read_table(source, SIDES, ["condition"], encoding=settings.encoding)
    if "condition" not in table:
        table["condition"] = DEFAULT_CONDITION
    for side in SIDES:
        table[side] = [unicodedata.normalize("NFC", " ".join(item.split())) for item in table[side]]
    table["condition"] = unify_spellings(table["condition"], table["target"] + "|" + table["foil"])

    text = concatenate_lines(streams.values())
    is_symbols = settings.primitives == "symbols"
    inventory = set(index_words(text)[0].to_pylist()) if is_symbols else find_distinct_characters(text)
    unknown_primitives: set[str] = set()
    for line, condition, target, foil in table[["condition", *SIDES]].itertuples(name=None):
        location = f"{describe_input(source)}, line {line}"
        if not condition:
            raise InputError(f"{location}: the 'condition' cell is empty. Fill it, or delete the column.")
        if target == foil:
            raise InputError(f"{location}: the target and the foil are both {target!r}.")
        primitives = set(f"{target} {foil}".split() if is_symbols else target + foil)
        if primitives.isdisjoint(inventory):
            raise InputError(
                f"{location}: nothing in {target!r} or {foil!r} is among the {settings.primitives} of the streams "
                f"({format_truncated_list(sorted(primitive[:20] for primitive in inventory))}). Put spaces between "
                "the syllables, both here and in the stream, or use --set primitives=characters."
            )
        if " " in primitives - inventory:
            raise InputError(
                f"{location}: as characters, the spaces in {target!r} and {foil!r} count, and no stream has one. "
                "Delete them, or use --set primitives=symbols."
            )
        unknown_primitives |= primitives - inventory
    if unknown_primitives:
        log.warning(
            "The choices have %s that occur in no stream: %s.",
            settings.primitives,
            format_truncated_list(sorted(unknown_primitives)),
        )
    if len(table) * len(streams) * settings.seeds > MAX_TRIAL_COUNT:
        raise InputError(f"The pairs, streams and seeds make over {MAX_TRIAL_COUNT:,} trials, which is the limit.")
    return table[["condition", *SIDES]].reset_index(drop=True)


def compute_familiarities(stream: Lines, items: Lines, alphabet: CharacterAlphabet, settings: ChoiceSettings) -> Floats:
    """Train a learner on `stream`, and return its familiarity with each of `items`. `alphabet` has encoded both."""
    has_familiarity = hasattr(load_memory_class(settings), "familiarity")
    if has_familiarity:
        settings = settings.model_copy(update={"backend": "plain"})
    learner = LexiconLearner(split_into_stages(stream, settings), settings, items, alphabet)
    learner.read_all()
    if has_familiarity and isinstance(learner.backend, PythonBackend):
        return learner.backend.get_line_familiarities(learner.line_count, learner.line_count + len(items))
    return learner.get_probe_activations()


def build_choice_tables(
    stream_names: Sequence[str], seeds: range, choices: pd.DataFrame, familiarities: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return the tables `trials`, `participants` and `scores`.

    `familiarities` has a column for each item, and a row for each participant, which is one seed on one stream.
    """
    trials = pd.MultiIndex.from_product([stream_names, seeds], names=["stream", "seed"]).to_frame(index=False)
    trials = trials.merge(choices, how="cross")
    target, foil = (familiarities[choices[side].tolist()].to_numpy().ravel() for side in SIDES)
    is_tie = np.isclose(target, foil, rtol=1e-9, atol=0)
    trials = trials.assign(
        target_familiarity=target, foil_familiarity=foil, correct=np.where(is_tie, 0.5, target > foil)
    )
    accuracies = 100 * trials.groupby(["condition", "stream", "seed"], sort=False)["correct"].mean()
    return {
        "trials": trials,
        "participants": accuracies.reset_index(name="accuracy"),
        "scores": _compute_scores(trials),
    }


def compute_choice_cells(trials: pd.DataFrame) -> dict[str, Floats]:
    """Return for each condition the accuracy of each seed (a row) on each stream (a column).

    If all seeds give identical familiarities, they are not independent participants, and only the first is counted.
    """
    shape = trials["stream"].nunique(), trials["seed"].nunique(), -1
    familiarities = trials[["target_familiarity", "foil_familiarity"]].to_numpy().reshape(shape)
    seed_count = 1 if (familiarities == familiarities[:, :1]).all() else shape[1]
    return {
        str(condition): 100 * rows["correct"].to_numpy().reshape(shape).mean(axis=2).T[:seed_count]
        for condition, rows in trials.groupby("condition", sort=False)
    }


def _compute_scores(trials: pd.DataFrame) -> pd.DataFrame:
    ties = 100 * (trials["correct"] == 0.5).groupby(trials["condition"]).mean()
    rows = [
        (condition, cells.mean(), *compute_percent_interval(cells), ties[condition], cells.size)
        for condition, cells in compute_choice_cells(trials).items()
    ]
    return pd.DataFrame(rows, columns=["condition", "accuracy", "low", "high", "ties", "participants"])
