"""The typed manifest and `Run` class of `recall run` and `recall test`."""

from typing import TypedDict

from memling.responses.manifest import PredictionManifest
from memling.runs.run import Run

CHUNK_RUN_DIRECTORY = "chunks"
"""With `hearing=both`, the subdirectory that holds the run of the models whose input is chunks."""


class CorpusReference(TypedDict):
    """The checksum and location of the training corpus. See data/corpus_reference.py."""

    sha256: str
    paths: list[str]


class RecallManifest(PredictionManifest, total=False):
    corpus: dict[str, int]
    """The counts of `TrainingCorpus.summary`."""
    corpus_reference: CorpusReference
    default_stimuli: bool
    window: list[float]
    """The lowest and highest error rate of the tests at which conditions were compared."""
    trained_in: str
    """Only in a run of `recall test`: the name of the directory whose models were evaluated."""
    earlier_predictors: list[str]
    """The sources in `predictors` that were computed before the run was extended."""


class RecallRun(Run):
    KIND = "recall"
    manifest: RecallManifest
