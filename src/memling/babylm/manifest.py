"""The typed manifest and `Run` class of a submission."""

from memling.runs.manifest import Manifest
from memling.runs.run import Run


class SubmissionManifest(Manifest, total=False):
    submission: str
    """The name of the submission file."""
    model: str
    track: str
    corpus_words: int | None
    """None if the model has no valid record of its training."""
    checkpoints: list[str]
    max_tokens: int
    shortfalls: list[str]
    """A sentence for each requirement of the challenge that the submission does not meet."""


class SubmissionRun(Run):
    KIND = "submit"
    manifest: SubmissionManifest
