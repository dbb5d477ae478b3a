"""Comparing evaluations with a baseline on the tasks whose items are identical, as in CogMemLM's Tables 2 to 5."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from memling.errors import InputError, format_truncated_list
from memling.evaluate.challenge.references import build_reference_table, find_complete_suites
from memling.evaluate.intervals import PairedSample, estimate_mean_change
from memling.evaluate.manifest import EvaluationRun
from memling.evaluate.metrics import METRICS, POINTS, compute_metric
from memling.evaluate.reading_times.regression import REGRESSIONS
from memling.evaluate.reading_times.slopes import has_negative_slope
from memling.evaluate.results import TaskResult, compute_task_weights, load_results
from memling.runs.progress import log
from memling.runs.run import Run
from memling.stats.paired import run_sign_test, run_wilcoxon_test

CHANGE_COLUMNS = ["baseline", "score", "change", "low", "high", "relative"]


class EvaluationComparison(NamedTuple):
    """`change` is in points, with its paired interval. `relative` is in percent of the baseline."""

    tasks: pd.DataFrame
    suites: pd.DataFrame
    """Means over tasks, wins among them, and two-sided p-values. The row "all" has each item of every suite once.

    A reading suite has no p-values if surprisal has a negative slope in either run.
    """
    published: pd.DataFrame
    """The scores of published models of the runs' track, on the suites that are complete in every run."""


class SharedTask(NamedTuple):
    baseline: TaskResult
    sample: PairedSample


def compare_evaluations(runs: Mapping[str, Run]) -> EvaluationComparison:
    evaluation_runs = {name: EvaluationRun.load(run) for name, run in runs.items()}
    results = {name: load_results(run) for name, run in evaluation_runs.items()}
    baseline, *others = runs
    task_rows, suite_rows = [], []
    for name in others:
        suites: dict[str, list[SharedTask]] = {}
        for task in _find_shared_tasks(results, baseline, name):
            suites.setdefault(task.baseline.suite, []).append(task)
            labels = (name, task.baseline.suite, task.baseline.name, task.baseline.metric)
            unpaired_count = len(task.baseline.items) - len(task.sample.before)
            task_rows.append((*labels, *_compute_change([task.sample]), len(task.sample.before), unpaired_count))
        for suite, tasks in suites.items():
            samples, weights = [task.sample for task in tasks], compute_task_weights([task.baseline for task in tasks])
            wins, task_count, *p_values = _run_paired_tests(samples)
            if has_negative_slope(result for result in (*results[baseline], *results[name]) if result.suite == suite):
                log.warning(
                    "On %s, surprisal has a negative slope in %s or %s, so the change is not tested.",
                    suite,
                    baseline,
                    name,
                )
                p_values = [np.nan, np.nan]
            suite_rows.append((name, suite, *_compute_change(samples, weights), wins, task_count, *p_values))
        # Explained variance in reading times is not on the same scale as accuracy.
        pooled = [tasks for tasks in suites.values() if tasks[0].baseline.metric not in REGRESSIONS]
        if len(pooled) > 1:
            samples = _deduplicate_items(pooled)
            suite_rows.append((name, "all", *_compute_change(samples), *_run_paired_tests(samples)))
    return EvaluationComparison(
        pd.DataFrame(task_rows, columns=["run", "suite", "task", "metric", *CHANGE_COLUMNS, "n", "set_apart"]),
        pd.DataFrame(suite_rows, columns=["run", "suite", *CHANGE_COLUMNS, "wins", "tasks", "sign_p", "wilcoxon_p"]),
        _build_published_table(evaluation_runs, results),
    )


def _build_published_table(runs: Mapping[str, EvaluationRun], results: Mapping[str, list[TaskResult]]) -> pd.DataFrame:
    """Return the published scores for the suites that are complete in all `runs`, if they have one track."""
    first, *others = (
        find_complete_suites(results[name], run.manifest["settings"]["limit"]) for name, run in runs.items()
    )
    suites = [suite for suite in first if all(suite in complete_suites for complete_suites in others)]
    tracks = {run.manifest.get("track") for run in runs.values()}
    if suites and (len(tracks) > 1 or None in tracks):
        log.warning(
            "Published scores are shown only for runs of one known track. `memling evaluate --track` declares it."
        )
    return build_reference_table(results, suites, tracks.pop() if len(tracks) == 1 else None)


def _find_shared_tasks(results: Mapping[str, list[TaskResult]], baseline: str, other: str) -> list[SharedTask]:
    """Return the tasks in points that both runs evaluated on the same rows and files, with the items both scored."""
    before, after = (
        {result.key: result for result in results[name] if METRICS[result.metric].unit == POINTS}
        for name in (baseline, other)
    )
    shared = {}
    for key, first in before.items():
        second = after.get(key)
        if second is None or (first.sha256, first.metric) != (second.sha256, second.metric):
            continue
        if not first.items["row"].equals(second.items["row"]):
            continue
        is_paired = first.items["scored"] & second.items["scored"]
        if is_paired.any():
            shared[key] = SharedTask(first, PairedSample(first.metric, first.items[is_paired], second.items[is_paired]))
    if not shared:
        raise InputError(
            f"{baseline} and {other} share no task that both could score, with the same files, --limit and `sampling`."
        )
    unshared = [key for key in before | after if key not in shared]
    if unshared:
        log.warning("Not compared with %s, for want of the same items: %s.", other, format_truncated_list(unshared, 5))
    return list(shared.values())


def _deduplicate_items(suites: list[list[SharedTask]]) -> list[PairedSample]:
    """Return the samples of all `suites`, without items that a larger suite also has, as BLiMP's releases do.

    A task that loses more than half of its items is dropped, since the rest would have the weight of a whole task.
    """
    seen_keys: set[Hashable] = set()
    samples = []
    for tasks in sorted(suites, key=lambda tasks: -sum(len(task.sample.before) for task in tasks)):
        item_keys = [_get_item_keys(task) for task in tasks]
        for (_, sample), items in zip(tasks, item_keys, strict=True):
            is_new = np.array([item not in seen_keys for item in items])
            if is_new.mean() >= 0.5:
                samples.append(PairedSample(sample.metric, sample.before[is_new], sample.after[is_new]))
        seen_keys.update(*item_keys)
    return samples


def _get_item_keys(task: SharedTask) -> list[Hashable]:
    """Return each item's texts or, if the run stores none, its files' checksums and its row."""
    items, columns = task.sample.before, task.baseline.columns
    if columns:
        return list(zip(*(items[column].tolist() for column in columns), strict=True))
    return [(*task.baseline.sha256, row) for row in items["row"]]


def _compute_change(samples: Sequence[PairedSample], weights: Sequence[float] | None = None) -> tuple[float, ...]:
    """Return the values of `CHANGE_COLUMNS`."""
    baseline = float(np.average([compute_metric(sample.metric, sample.before) for sample in samples], weights=weights))
    score = float(np.average([compute_metric(sample.metric, sample.after) for sample in samples], weights=weights))
    change = estimate_mean_change(samples, weights)
    relative = 100 * change.value / abs(baseline) if baseline else np.nan
    return baseline, score, *change, relative


def _run_paired_tests(samples: Sequence[PairedSample]) -> tuple[int, int, float, float]:
    """Return the number of wins, the number of tasks, and the p-values of the sign test and Wilcoxon's test."""
    changes = np.array(
        [compute_metric(metric, after) - compute_metric(metric, before) for metric, before, after in samples]
    )
    changes = changes.round(9)  # Equal changes must rank as equal.
    return int((changes > 0).sum()), len(changes), run_sign_test(changes), run_wilcoxon_test(changes)
