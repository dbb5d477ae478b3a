"""The stored results of an evaluation: a file of items for each task, and its record in the manifest."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from memling.evaluate.intervals import TaskSample
from memling.evaluate.manifest import TaskRecord, TaskRun
from memling.evaluate.metrics import METRICS
from memling.files.tables import read_parquet
from memling.runs.migration import migrate_table

NESTED_SUITES = ("entity_tracking", "entity_tracking_fast")


@dataclass(frozen=True)
class TaskResult:
    suite: str
    name: str
    format: str
    metric: str
    chance: float | None
    sha256: list[str]
    """The hash of each input that the task was read from."""
    columns: list[str]
    """The columns that hold an item's texts."""
    table: str
    items: pd.DataFrame
    """Every item, including those whose `scored` is false."""

    @property
    def key(self) -> str:
        return f"{self.suite}/{self.name}"

    @property
    def sample(self) -> TaskSample:
        return TaskSample(self.metric, self.items[self.items["scored"]])


def get_task_records(run: TaskRun) -> dict[str, TaskRecord]:
    """Return the records of the finished tasks, by "suite/task"."""
    return run.manifest.get("tasks", {})


def get_suite_records(run: TaskRun, suite: str) -> list[TaskRecord]:
    return [record for key, record in get_task_records(run).items() if key.partition("/")[0] == suite]


def get_suite_unit(records: list[TaskRecord]) -> str:
    """Return the unit of the metrics of `records`, which is the same throughout a suite."""
    return METRICS[records[0]["metric"]].unit


def get_suite_chance(records: list[TaskRecord]) -> float | None:
    """Return the mean chance level of `records`, or None unless each has one."""
    levels = [record["chance"] for record in records if record["chance"] is not None]
    return sum(levels) / len(levels) if len(levels) == len(records) else None


def load_results(run: TaskRun) -> list[TaskResult]:
    results = []
    for key, record in get_task_records(run).items():
        suite, name = key.split("/")
        task_format = run.manifest["formats"][record["format"]]
        items = migrate_table(run.manifest, f"tasks/{key}", read_parquet(get_items_path(run, key)))
        results.append(
            TaskResult(suite, name, **record, columns=task_format["columns"], table=task_format["table"], items=items)
        )
    return results


def group_by_suite(results: list[TaskResult]) -> dict[str, list[TaskResult]]:
    suites: dict[str, list[TaskResult]] = {}
    for result in results:
        suites.setdefault(result.suite, []).append(result)
    return suites


def compute_task_weights(results: Sequence[TaskResult]) -> list[float]:
    """Return each task's weight in its suite's mean.

    The weights are equal, except that entity tracking is first averaged over the operation counts within each file.
    """
    groups = [
        re.sub(r"_\d+_ops$", "", result.name) if result.suite in NESTED_SUITES else result.name for result in results
    ]
    sizes = Counter(groups)
    return [1 / sizes[group] for group in groups]


def get_items_path(run: TaskRun, key: str) -> Path:
    return run.path / "tasks" / f"{key}.parquet"
