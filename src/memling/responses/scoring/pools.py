"""Table 1 and Figure 3: errors by type and habit slips by context, over a pool of tests."""

from typing import NamedTuple

import pandas as pd

from memling.responses.scoring.coding import Coded

ERROR_TYPES = ["intrusion", "perseveration", "non-target", "omission"]
TESTS_PER_CAPACITY = 2


class Pooled(NamedTuple):
    """Each table has a `pool` column, so several pools can be stacked."""

    pools: pd.DataFrame
    """Each condition's number of trials and error in percent, and the tests pooled."""
    error_types: pd.DataFrame
    """Counts by coding and position."""
    habit_slips: pd.DataFrame
    """The number of errors by side, position and length of the longest supporting context."""


def list_architectures(trials: pd.DataFrame) -> list[str]:
    """Return the architectures of a recall run's `trials` if there are several, and otherwise an empty list."""
    names = trials["architecture"].unique().tolist() if "architecture" in trials else []
    return names if len(names) > 1 else []


def get_model_columns(trials: pd.DataFrame) -> list[str]:
    """Return the columns that identify a model configuration, whose runs may be pooled."""
    return ["architecture", "hidden"] if list_architectures(trials) else ["hidden"]


def rank_tests_by_error(trials: pd.DataFrame, error_rate: float) -> pd.DataFrame:
    """Return the mean `error` of each model configuration and epoch, sorted by its distance from `error_rate`."""
    tests = trials.groupby([*get_model_columns(trials), "epoch"], as_index=False)[["error"]].mean()
    return tests.sort_values("error", key=lambda errors: (errors - error_rate).abs(), kind="stable")


def select_nearest_tests(trials: pd.DataFrame, error_rate: float) -> pd.DataFrame:
    """Return each capacity's two tests whose error, over all runs and conditions, is nearest to `error_rate`."""
    columns = get_model_columns(trials)
    nearest = rank_tests_by_error(trials, error_rate).groupby(columns).head(TESTS_PER_CAPACITY)
    return nearest.sort_index()[[*columns, "epoch"]]


def pool_trials(name: str, coded: Coded, tests: pd.DataFrame | None = None) -> Pooled:
    """Summarise the trials of some tests, or all of them."""
    trials, words = coded
    test_description = ""
    if tests is not None:
        trials, words = trials.merge(tests), words.merge(tests)
        models = tests["hidden"].astype(str) + " cells"
        if "architecture" in tests:
            models = tests["architecture"] + " with " + models
        by_model = tests["epoch"].groupby(models, sort=False)
        test_description = "; ".join(f"{model} at {', '.join(map(str, epochs))}" for model, epochs in by_model)
    tables = (
        _compute_error_rates(trials).assign(tests=test_description),
        _count_error_types(words),
        _count_habit_slips(words),
    )
    return Pooled(*(table.assign(pool=name)[["pool", *table.columns]].reset_index(drop=True) for table in tables))


def concatenate_pools(pools: list[Pooled]) -> Pooled:
    return Pooled(*(pd.concat(tables, ignore_index=True) for tables in zip(*pools, strict=True)))


def _compute_error_rates(trials: pd.DataFrame) -> pd.DataFrame:
    by_condition = trials.groupby("condition", sort=False, as_index=False)
    rates = by_condition.agg(trials=("error", "size"), error=("error", "mean"))
    return rates.assign(error=100 * rates["error"])


def _count_error_types(words: pd.DataFrame) -> pd.DataFrame:
    tables = []
    for coding, column in (("position", "error_type"), ("alignment", "aligned_type")):
        counts = pd.crosstab(words["position"], words[column]).reindex(columns=ERROR_TYPES, fill_value=0)
        tables.append(counts.reset_index().assign(coding=coding))
    return pd.concat(tables)[["coding", "position", *ERROR_TYPES]].rename_axis(columns=None)


def _count_habit_slips(words: pd.DataFrame) -> pd.DataFrame:
    """Without a corpus the words have no contexts, and this table is empty."""
    sides = words.reindex(columns=["position", "left_context", "right_context"]).set_axis(
        ["position", "left", "right"], axis=1
    )
    slips = sides.melt("position", var_name="side", value_name="context").dropna().astype({"context": int})
    return slips.value_counts(["side", "position", "context"]).sort_index().reset_index(name="errors")
