"""An evaluation's tables, computed from its tasks' items."""

from dataclasses import replace
from typing import Any

import pandas as pd

from memling.evaluate.challenge.protocol_2026 import ACQUISITION, COMPONENTS, compute_overall_scores
from memling.evaluate.intervals import estimate_mean_score
from memling.evaluate.reading_times.slopes import compute_reading_slopes
from memling.evaluate.results import TaskResult, compute_task_weights, group_by_suite

COUNT_TYPES = {"unknown_tokens": "Int64"}


def build_item_tables(results: list[TaskResult]) -> dict[str, pd.DataFrame]:
    """Concatenate the items of all tasks, into the tables that their formats name."""
    tables = {}
    for table in dict.fromkeys(result.table for result in results):
        items = {(result.suite, result.name): result.items for result in results if result.table == table}
        tables[table] = pd.concat(items, names=["suite", "task"]).reset_index(["suite", "task"])
    return tables


def build_score_tables(results: list[TaskResult], acquisition_score: float | None) -> dict[str, pd.DataFrame]:
    """Return `scores` and `suites`, and if the tasks allow it, `phenomena`, `reading_slopes` and `overall`."""
    suites, phenomena = summarize_suites(results), summarize_phenomena(results)
    tables = {"scores": summarize_tasks(results), "suites": suites}
    if len(phenomena):
        tables["phenomena"] = phenomena
    if len(slopes := compute_reading_slopes(results)):
        tables["reading_slopes"] = slopes
    scores = dict(zip(suites["suite"], suites["score"], strict=True))
    if acquisition_score is not None:
        scores[ACQUISITION] = acquisition_score
    if scores.keys() & COMPONENTS.keys():
        tables["overall"] = compute_overall_scores(scores)
    return tables


def summarize_tasks(results: list[TaskResult]) -> pd.DataFrame:
    rows = [
        {"suite": result.suite, "task": result.name, "metric": result.metric, **_summarize_results([result])}
        for result in results
    ]
    return pd.DataFrame(rows).astype(COUNT_TYPES)


def summarize_suites(results: list[TaskResult]) -> pd.DataFrame:
    """Return each suite's mean. The column `tasks` counts the tasks with at least one scored item."""
    rows = []
    for suite, tasks in group_by_suite(results).items():
        nonempty = sum(bool(task.items["scored"].any()) for task in tasks)
        rows.append({"suite": suite, "tasks": nonempty, **_summarize_results(tasks)})
    return pd.DataFrame(rows).astype(COUNT_TYPES)


def summarize_phenomena(results: list[TaskResult]) -> pd.DataFrame:
    """Return the mean over the paradigms of each phenomenon, for the tasks with a column `phenomenon`."""
    groups: dict[tuple[str, str], list[TaskResult]] = {}
    for result in results:
        if "phenomenon" in result.items:
            for phenomenon, items in result.items.groupby("phenomenon"):
                groups.setdefault((result.suite, str(phenomenon)), []).append(replace(result, items=items))
    rows = [
        {"suite": suite, "phenomenon": phenomenon, "tasks": len(tasks), **_summarize_results(tasks)}
        for (suite, phenomenon), tasks in sorted(groups.items())
    ]
    return pd.DataFrame(rows)


def pivot_suites_by_checkpoint(suites: pd.DataFrame) -> pd.DataFrame:
    """Return a table for display, with a row for each checkpoint and a column for each suite."""
    wide = suites.pivot(index=["words_seen", "checkpoint"], columns="suite", values="score")
    return wide[suites["suite"].unique()].droplevel("words_seen").reset_index().rename_axis(columns=None)


def drop_empty_counts(scores: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns `unknown_tokens` and `set_apart` where they are all 0, for display."""
    return scores.drop(columns=[name for name in ("unknown_tokens", "set_apart") if not scores[name].any()])


def _summarize_results(results: list[TaskResult]) -> dict[str, Any]:
    nonempty = [result for result in results if result.items["scored"].any()]
    samples = [result.sample for result in nonempty]
    estimate = estimate_mean_score(samples, compute_task_weights(nonempty))
    scored_count = sum(len(sample.items) for sample in samples)
    credits = [sample.items["correct"] for sample in samples if "correct" in sample.items]
    return {
        "score": estimate.value,
        "n": scored_count,
        "ties": sum(int(credit.between(0, 1, inclusive="neither").sum()) for credit in credits),
        "low": estimate.low,
        "high": estimate.high,
        "unknown_tokens": sum(result.items["unknown_tokens"].sum(skipna=False) for result in results),
        "set_apart": sum(len(result.items) for result in results) - scored_count,
    }
