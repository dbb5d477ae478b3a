"""Finding a model's checkpoints: the directories of a run, or the branches of a repository on the Hugging Face Hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from memling.errors import InputError, format_truncated_list
from memling.evaluate.challenge.tracks import MILLION
from memling.files.paths import PathArg, is_run_directory
from memling.lm.hub import download_model, list_revisions
from memling.lm.loading import resolve_model_directory
from memling.runs.progress import log

PREFIX = "chck_"
NAME_PATTERN = re.compile(rf"{PREFIX}([1-9][0-9]*)M")
HINT = f"They are directories or branches such as {PREFIX}1M, which `memling pretrain --set checkpoints=true` saves."


@dataclass(frozen=True)
class ModelCheckpoint:
    name: str
    source: Path | str
    """Its directory, or the name of its repository."""
    commit: str | None = None

    @property
    def words_seen(self) -> int:
        """The number in the checkpoint's name, which is how the challenge counts."""
        return int(self.name.removeprefix(PREFIX).removesuffix("M")) * MILLION

    def fetch_directory(self) -> Path:
        """Return the checkpoint's directory, downloading it first if it is a branch."""
        if isinstance(self.source, Path):
            return self.source
        return download_model(self.source, f"{self.name} of {self.source}", self.commit)


def find_checkpoints(model: PathArg) -> tuple[list[ModelCheckpoint], Path]:
    """Return the model's checkpoints in order of words seen, and the directory of the final model.

    While a run is still training, its latest checkpoint serves as the final model.
    """
    final_directory = resolve_model_directory(model)
    candidates = (
        _list_directory_checkpoints(Path(model)) if Path(model).exists() else _list_branch_checkpoints(str(model))
    )
    misnamed = [checkpoint.name for checkpoint in candidates if not NAME_PATTERN.fullmatch(checkpoint.name)]
    if misnamed:
        log.warning("Skipped checkpoints whose names are not like chck_1M: %s.", format_truncated_list(misnamed, 3))
    checkpoints = [checkpoint for checkpoint in candidates if checkpoint.name not in misnamed]
    if not checkpoints:
        raise InputError(f"{Path(model)} has no checkpoints. {HINT}")
    checkpoints.sort(key=lambda checkpoint: checkpoint.words_seen)
    return checkpoints, final_directory if (final_directory / "config.json").is_file() else checkpoints[
        -1
    ].fetch_directory()


def _list_directory_checkpoints(path: Path) -> list[ModelCheckpoint]:
    if path.name == "model" and is_run_directory(path.parent):
        path = path.parent
    if (path / "checkpoints").is_dir():
        path = path / "checkpoints"
    candidates = []
    for directory in sorted(path.glob(f"{PREFIX}*")):
        # A model's config is written last, so a checkpoint that is just being saved has none.
        if (directory / "config.json").is_file():
            candidates.append(ModelCheckpoint(directory.name, directory))
        else:
            log.warning("Skipped %s, which has no config.json.", directory)
    return candidates


def _list_branch_checkpoints(repository: str) -> list[ModelCheckpoint]:
    commits = list_revisions(repository)
    return [ModelCheckpoint(name, repository, commit) for name, commit in commits.items() if name.startswith(PREFIX)]
