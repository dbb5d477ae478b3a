"""Selecting the tests and models of a run that match an error rate, for comparison with the paper."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from memling.errors import InputError
from memling.files.paths import PathArg
from memling.recall.analysis.architectures import map_architectures
from memling.responses import published
from memling.responses.scoring.coding import Coded
from memling.responses.scoring.pools import (
    Pooled,
    concatenate_pools,
    pool_trials,
    rank_tests_by_error,
    select_nearest_tests,
)
from memling.runs.arguments import check_argument_types
lazy from memling.responses.fit.recall_run import load_recall_trials

MATCH_TOLERANCE = 0.1
"""A test matches an error rate if its own differs by at most this much."""
MAX_EXAMPLE_TARGETS = 4


@check_argument_types
def pool_errors(run: PathArg, error_rate: float = published.POOL_SHARE) -> Pooled:
    """Count a recall run's error types and habit slips over the tests nearest an error rate, from 0 to 1."""
    if not 0 <= error_rate <= 1:
        raise InputError(f"`error_rate` is a share from 0 to 1, such as 0.37, not {error_rate}.")

    def pool_nearest_tests(coded: Coded) -> dict[str, pd.DataFrame]:
        return pool_trials("matched", coded, select_nearest_tests(coded.trials, error_rate))._asdict()

    return Pooled(**map_architectures(pool_nearest_tests, load_recall_trials(run)))


def find_unmatched_capacities(trials: pd.DataFrame, error_rate: float) -> dict[int, float]:
    """Return the capacities with no test that matches `error_rate`, each with the error of its nearest test."""
    nearest = rank_tests_by_error(trials, error_rate).groupby("hidden")["error"].first()
    unmatched = nearest[(nearest - error_rate).abs() > MATCH_TOLERANCE]
    return dict(zip(unmatched.index.tolist(), unmatched.tolist(), strict=True))


def select_published_tests(trials: pd.DataFrame) -> pd.DataFrame:
    """Those of a run's tests that the paper pools for its Table 1."""
    tests = trials[["hidden", "epoch"]].drop_duplicates()
    return tests[tests["hidden"].isin(published.POOL_HIDDEN) & tests["epoch"].isin(published.POOL_EPOCHS)]


def build_pool_tables(coded: Coded) -> dict[str, pd.DataFrame]:
    """Table 1 and Figure 3, over the tests nearest the paper's error rate and over the paper's own tests."""
    pools = {
        "matched": select_nearest_tests(coded.trials, published.POOL_SHARE),
        "paper": select_published_tests(coded.trials),
    }
    return concatenate_pools([pool_trials(name, coded, tests) for name, tests in pools.items() if len(tests)])._asdict()


def select_example_models(trials: pd.DataFrame, saved: Mapping[str, Sequence[int]]) -> list[tuple[str, int]]:
    """The saved model and epoch that are nearest the paper's error rate, and then those of its Tables 2 and 3."""
    models = [(name, epoch) for name in trials["run"].unique() for epoch in saved.get(name, [])]
    distances = (trials.groupby(["run", "epoch"])["error"].mean() - published.POOL_SHARE).abs().to_dict()
    nearest = min(models, key=lambda model: distances.get(model, math.inf))
    published_model = (published.EXAMPLE_RUN, published.EXAMPLE_EPOCH)
    return [nearest, published_model] if published_model in models and published_model != nearest else [nearest]


def select_example_targets(trials: pd.DataFrame) -> list[str]:
    """The targets of the item in the paper's Tables 2 and 3, or else of the first item."""
    is_example = trials["item"] == published.EXAMPLE_ITEM
    if not is_example.any():
        is_example = trials["item"] == trials["item"].iloc[0]
    return trials["target"][is_example].unique()[:MAX_EXAMPLE_TARGETS].tolist()
