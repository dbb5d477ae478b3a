"""The typed manifest and `Run` class of an ablation, and the directories of its nested runs."""

from dataclasses import dataclass
from pathlib import Path

from memling.runs.manifest import Manifest
from memling.runs.run import Run


class AblationManifest(Manifest, total=False):
    steps: int | None
    """The number of training steps of every model, or None if each has its own budget."""
    corpus_words: int
    """The size of the baseline's corpus."""


@dataclass(frozen=True)
class AblationTrial:
    """Identifies one model of the ablation."""

    condition: str
    seed: int


class AblationRun(Run):
    KIND = "ablate"
    manifest: AblationManifest

    def get_model_directory(self, trial: AblationTrial) -> Path:
        return self.path / "models" / f"{trial.condition}-{trial.seed}"

    def get_evaluation_directory(self, trial: AblationTrial) -> Path:
        return self.path / "evaluations" / f"{trial.condition}-{trial.seed}"
