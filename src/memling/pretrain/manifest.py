"""The typed manifest and `Run` class of pre-training."""

from typing import Literal, TypedDict

from memling.lm.settings import ModelKind
from memling.runs.manifest import Manifest
from memling.runs.run import Run


class ValidationRecord(TypedDict, total=False):
    """The mean loss of a target, with its 95% interval. It is empty for a run without validation targets."""

    loss: float
    low: float | None
    """None if all targets are in one line, and so is `high`."""
    high: float | None
    task: str
    """A hash of the targets' positions and contexts. Two losses are comparable only if their hashes are equal."""


class PretrainingManifest(Manifest, total=False):
    stage_method: str
    """How lines were assigned to stages: `babylm`, `table` or `complexity`."""
    held_out_lines: int
    validation: ValidationRecord
    corpus_words: int
    within_ten_epochs: bool | None
    """Whether `words_seen` is within BabyLM's limit, or None for a corpus without spaces between its words."""
    parameters: int
    vocabulary: int
    objective_kind: ModelKind
    precision: Literal["auto", "fp32", "bf16"]
    """The dtype of the activations. Only a migrated run has `auto`."""


class PretrainingRun(Run):
    KIND = "pretrain"
    manifest: PretrainingManifest
