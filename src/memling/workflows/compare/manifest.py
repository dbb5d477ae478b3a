"""The typed manifest and `Run` class of `compare`."""

from typing import Literal

from memling.runs.manifest import Manifest
from memling.runs.run import Run

ComparisonType = Literal["evaluate", "pretrain", "segmentation", "learners"]


class ComparisonManifest(Manifest, total=False):
    runs: list[str]
    """The names of the compared runs. The first is the baseline."""
    compared: ComparisonType
    item_intervals: str
    """The method of the intervals over an evaluation's items."""


class ComparisonRun(Run):
    KIND = "compare"
    manifest: ComparisonManifest
