"""Older formats in runs of sentence recall."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from memling.errors import InputError
from memling.runs.migration.step import MigrationStep, RawManifest


def load_stored_corpus(run_directory: Path) -> tuple[list[str], NDArray[Any], NDArray[Any]] | None:
    """Formats 2 and 3 kept the corpus in the run. Return its words, word ids and line offsets, if it is there."""
    path = run_directory / "models" / "corpus.npz"
    if not path.exists():
        return None
    try:
        with np.load(path) as arrays:
            return arrays["words"].tobytes().decode().split("\n"), arrays["ids"], arrays["offsets"]
    except BadZipFile, EOFError, KeyError, ValueError:
        raise InputError(f"{path} is damaged. Restore it from a copy, or give --corpus.") from None


def _add_corpus_notes(manifest: RawManifest, run_directory: Path) -> None:
    manifest["corpus_notes"] = []


def _add_architecture_column(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name in ("trials", "words", "learning") and "architecture" not in table:
        return table.assign(architecture="lstm")
    return table


def _move_checkpoints(run_directory: Path) -> None:
    """Checkpoints used to be in work/, and were deleted with it."""
    for file in (run_directory / "work").glob("*.safetensors"):
        (run_directory / "checkpoints").mkdir(exist_ok=True)
        file.replace(run_directory / "checkpoints" / file.name)


STEP = MigrationStep(
    kinds=("recall",),
    settings={
        "hearing": "words",
        "architecture": "lstm",
        "backend": "auto",
        "validation": "epoch",
        "encoder_padding": False,
        "precision": "fp32",
        "state_noise": 0.0,
        "state_decay": 0.0,
        "unknown_stimuli": "set_aside",
        "score": "word_accuracy",
        "by": [],
        "by_child": False,
        "input_order": "random",
        "age_epochs": None,
        "factors": [],
        "any_shared_start": True,
    },
    changed_defaults=("teacher_forcing",),
    manifest=_add_corpus_notes,
    table=_add_architecture_column,
    work=_move_checkpoints,
)
