"""The typed manifests and `Run` classes of an evaluation, and of an evaluation of checkpoints."""

from pathlib import Path
from typing import TypedDict

from memling.lm.settings import StartToken
from memling.runs.manifest import Manifest
from memling.runs.run import Run


class TaskRecord(TypedDict):
    format: str
    metric: str
    chance: float | None
    sha256: list[str]
    """The hash of each input that the task was read from."""


class FormatRecord(TypedDict):
    """The attributes of a `TaskFormat` that reports and comparisons need, so that they never import its class."""

    title: str
    description: str
    columns: list[str]
    table: str


class TaskManifest(Manifest, total=False):
    """The keys that both kinds of run have."""

    model: str
    model_kind: str | None
    """None only in a migrated run."""
    tasks: dict[str, TaskRecord]
    """The finished tasks, by "suite/task"."""
    formats: dict[str, FormatRecord]
    failures: dict[str, str]
    """The error message of each task that failed in the latest call."""
    item_intervals: str
    """The method of the confidence intervals."""


class EvaluationManifest(TaskManifest, total=False):
    track: str | None
    whole_suites: list[str]
    """The published suites that have their official size, and "overall" if all its components do."""
    acquisition_score: float | None
    default_start_token: StartToken
    """Only in a migrated run: the start token of the tasks whose protocol prescribes none."""


class CheckpointsManifest(TaskManifest, total=False):
    checkpoints: list[str]
    aoa_contexts_sha256: str
    aoa_score: float


class TaskRun(Run):
    """A run with scores on tasks."""

    manifest: TaskManifest


class EvaluationRun(TaskRun):
    KIND = "evaluate"
    manifest: EvaluationManifest


class CheckpointsRun(TaskRun):
    KIND = "checkpoints"
    manifest: CheckpointsManifest

    def get_checkpoint_directory(self, name: str) -> Path:
        """Return the directory of the `EvaluationRun` of the checkpoint `name`."""
        return self.path / "checkpoints" / name
