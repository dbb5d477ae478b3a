"""Error rates and the effect of condition, with intervals that treat both runs and items as random.

Conditions can differ only while a model is at neither floor nor ceiling. The window for that is fixed
beforehand, on all conditions together, so it cannot be chosen to favour an effect.
"""

import pandas as pd

from memling.responses.scoring.pools import get_model_columns
from memling.stats.intervals import Floats, compute_crossed_interval, compute_error_rate_interval

ERROR_WINDOW = (0.2, 0.6)
CURVE_KEYS = ["hidden", "epoch", "condition"]
EFFECT_COLUMNS = "subset condition reference items runs error_condition error_reference difference low high".split()
HEARING_COLUMNS = "measure runs items words chunks difference low high".split()


def select_error_window(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the trials of the tests at which a capacity's overall error is in `ERROR_WINDOW`."""
    return trials[
        trials.groupby([*get_model_columns(trials), "epoch"])["error"].transform("mean").between(*ERROR_WINDOW)
    ]


def average_by_child(trials: pd.DataFrame, score: str) -> pd.DataFrame:
    """Average `error` and `score` over each child's models, which are not independent, and use the child as `run`."""
    keys = list(trials.columns.intersection(["hidden", "child", "epoch", "item", "condition", "status"]))
    means = trials.groupby(keys, sort=False, dropna=False)[list(dict.fromkeys(["error", score]))].mean()
    return means.reset_index().rename(columns={"child": "run"})


def reshape_runs_by_items(test: pd.DataFrame, column: str) -> Floats:
    """Return `column` of one test and condition, of shape `(runs, items)`. Every run has the same item order."""
    return test[column].to_numpy(float).reshape(test["run"].nunique(), -1)


def build_error_curve_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Figure 2: the error in percent by capacity, epoch and condition."""
    rows = []
    for key, test in trials.groupby(CURVE_KEYS, sort=False):
        errors = reshape_runs_by_items(test, "error")
        low, high = compute_error_rate_interval(errors)
        rows.append((*key, 100 * errors.mean(), 100 * low, 100 * high))
    return pd.DataFrame(rows, columns=[*CURVE_KEYS, "error", "low", "high"])


def build_effect_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Each condition's error minus that of `high`, or else of the first, in points, on the items that have both.

    Every run and item weighs the same. The table is empty if no test falls in the window.
    """
    reference = _get_reference_condition(trials)
    is_paired = trials.groupby("item")["condition"].transform("nunique") > 1
    trials = select_error_window(trials[is_paired])
    subsets = {"all": trials}
    if "status" in trials:
        subsets["verified"] = trials[trials["status"] == "verified"]

    rows = []
    for name, subset in subsets.items():
        cells = {condition: _pivot_errors(group) for condition, group in subset.groupby("condition", sort=False)}
        if reference not in cells:
            continue
        reference_cells = cells.pop(reference)
        for condition, condition_cells in cells.items():
            items = condition_cells.columns.intersection(reference_cells.columns)
            if items.empty:
                continue
            errors, baseline = condition_cells[items].to_numpy(), reference_cells[items].to_numpy()
            difference = errors - baseline
            means = (errors.mean(), baseline.mean(), difference.mean())
            rows.append(
                (name, condition, reference, len(items), len(errors), *means, *compute_crossed_interval(difference))
            )
    return pd.DataFrame(rows, columns=EFFECT_COLUMNS)


def build_hearing_table(words: pd.DataFrame, chunks: pd.DataFrame) -> pd.DataFrame:
    """Return the differences between the models trained on `chunks` and on `words`, in percentage points.

    Error is compared at the same tests: those with both kinds together in the window, or else all. The effect
    of condition is compared with each kind in its own window, and so at a similar level of error.
    """
    all_trials = pd.concat([words.assign(hearing="words"), chunks.assign(hearing="chunks")], ignore_index=True)
    compared = select_error_window(all_trials)
    if compared.empty:
        compared = all_trials
    is_word_input = compared["hearing"] == "words"
    measures = {"error": (_pivot_errors(compared[is_word_input]), _pivot_errors(compared[~is_word_input]))}
    reference = _get_reference_condition(words)
    for condition in words["condition"].unique():
        if condition != reference:
            effects = (_pivot_effects(words, condition, reference), _pivot_effects(chunks, condition, reference))
            measures[f"{condition} minus {reference}"] = effects

    rows = []
    for name, (with_words, with_chunks) in measures.items():
        # A run has no values if its capacity missed a window, and an item has none if it lacks a condition.
        change = (with_chunks - with_words).dropna(how="all").dropna(axis=1)
        if change.size:
            means = [cells.reindex_like(change).mean(axis=None) for cells in (with_words, with_chunks, change)]
            rows.append((name, *change.shape, *means, *compute_crossed_interval(change.to_numpy())))
    return pd.DataFrame(rows, columns=HEARING_COLUMNS)


def _pivot_effects(trials: pd.DataFrame, condition: str, reference: str) -> pd.DataFrame:
    trials = select_error_window(trials)
    return _pivot_errors(trials[trials["condition"] == condition]) - _pivot_errors(
        trials[trials["condition"] == reference]
    )


def _pivot_errors(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the error in percent, with a row for each run and a column for each item."""
    return 100 * trials.pivot_table("error", "run", "item")


def _get_reference_condition(trials: pd.DataFrame) -> str:
    return "high" if (trials["condition"] == "high").any() else trials["condition"].iloc[0]
