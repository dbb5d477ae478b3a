"""Tensors on disk, as safetensors. Nothing is ever unpickled."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from memling.errors import InputError
from memling.files.writing import write_atomically

MIN_SAVE_INTERVAL_SECONDS = 60.0
MIN_WORK_TO_SAVE_RATIO = 50


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    cpu_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with write_atomically(path) as temporary_path:
        # safetensors makes its files private; restore the default mode, so that a run can be shared.
        temporary_path.touch()
        mode = temporary_path.stat().st_mode
        try:
            safetensors.torch.save_file(cpu_tensors, temporary_path, metadata={"format": "pt"})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        temporary_path.chmod(mode)


def load_tensors(path: Path, advice: str) -> dict[str, Tensor]:
    """Read a safetensors file. `advice` ends the error message if the file is damaged."""
    try:
        return safetensors.torch.load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). {advice}") from None


@dataclass(frozen=True)
class Checkpoint:
    """The training state of an unfinished model. It is one file, so its parts are always consistent."""

    path: Path

    def load(self) -> dict[str, Tensor]:
        """Return the last saved state, which is empty for a new job."""
        return load_tensors(self.path, "Delete it to train from the start.") if self.path.exists() else {}

    def save(self, tensors: Mapping[str, Tensor]) -> None:
        save_tensors(self.path, tensors)


class SaveTimer:
    """Schedules a save each minute, or less often if saves (timed by `with`) would take over 2% of the time."""

    def __init__(self) -> None:
        self._started = self._saved = time.monotonic()

    def is_due(self) -> bool:
        interval = max(MIN_SAVE_INTERVAL_SECONDS, MIN_WORK_TO_SAVE_RATIO * (self._saved - self._started))
        return time.monotonic() - self._saved >= interval

    def __enter__(self) -> None:
        self._started = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._saved = time.monotonic()
