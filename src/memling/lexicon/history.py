"""A lexicon's growth, and the activations of some of its percepts over time."""

import math
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from memling.corpus.lines import Lines
from memling.errors import InputError
from memling.lexicon.learning import LexiconLearner
from memling.lexicon.lexicon import Lexicon

SNAPSHOT_COUNT = 200
"""The number of snapshots in a history, in addition to one at the end of each stage."""
MAX_TRACED_PERCEPTS = 10_000
MIN_LONG_PERCEPT_LENGTH = {"characters": 6, "symbols": 3}
"""The length from which a percept counts as long."""


def select_most_active(lexicon: Lexicon, count: int, *, long: bool) -> list[str]:
    """Return the `count` most active long percepts, or short ones if `long` is false."""
    min_length = MIN_LONG_PERCEPT_LENGTH[lexicon.primitives]
    return list(islice((unit for unit in lexicon.activations if (lexicon.length(unit) >= min_length) == long), count))


def select_notable_percepts(lexicon: Lexicon) -> list[str]:
    """Return the percepts that are traced by default."""
    return select_most_active(lexicon, 3, long=False) + select_most_active(lexicon, 3, long=True)


def check_traced_percepts(percepts: Sequence[str]) -> None:
    if len(percepts) > MAX_TRACED_PERCEPTS:
        raise InputError(f"`percepts` may have at most {MAX_TRACED_PERCEPTS:,} entries, not {len(percepts):,}.")
    if "" in percepts:
        raise InputError("A percept to trace (--percept) cannot be empty.")


def build_history_tables(
    create_learner: Callable[[Lines], LexiconLearner], percepts: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Return the tables `growth` and `activations`. `create_learner` takes the probes and returns a new learner."""
    learner = create_learner(pa.array(percepts, pa.large_string()))
    sizes, activations = [], []
    for position in learner.read_stages(interval=math.ceil(learner.line_count / SNAPSHOT_COUNT)):
        sizes.append((position.stage, position.lines, learner.backend.count_percepts()))
        activations.append(learner.get_probe_activations())
    growth = pd.DataFrame(sizes, columns=["stage", "lines", "percepts"])
    rows = growth[["stage", "lines"]].merge(pd.DataFrame({"percept": pd.Series(percepts, dtype=str)}), how="cross")
    return {"growth": growth, "activations": rows.assign(activation=np.ravel(activations))}
