"""The manifests and `Run` classes of the tests of a learner, and the checksums by which their texts are compared."""

import hashlib
import json
from typing import cast

import pandas as pd

from memling.runs.manifest import Manifest
from memling.runs.run import Run

TEXT_COLUMNS = {"segmentation": ("segmented", ["gold"]), "production": ("attempts", ["child", "line", "utterance"])}
"""For each kind of run, the table that has its text if `save_text` is set, and the columns that identify the text."""


class TextManifest(Manifest, total=False):
    text_sha256: str
    """The checksum of the text that was tested, so that runs can be compared without storing that text."""


class SegmentationManifest(TextManifest, total=False):
    vowels: str
    """The primitives that the setting `vowels` named or detected."""
    interval: str
    """The method of the interval for token F: "jackknife", or "bootstrap" in runs of format 1."""


class SegmentationRun(Run):
    KIND = "segmentation"
    manifest: SegmentationManifest


class ChoiceRun(Run):
    KIND = "choice"


class ProductionRun(Run):
    KIND = "production"
    manifest: TextManifest


def compute_checksum(*parts: object) -> str:
    texts = [part.to_csv(index=False) if isinstance(part, pd.DataFrame) else json.dumps(part) for part in parts]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def compute_text_checksum(kind: str, table: pd.DataFrame) -> str:
    text = table[TEXT_COLUMNS[kind][1]]
    # Production has a row for each seed.
    return compute_checksum(text.drop_duplicates() if kind == "production" else text)


def get_text_checksum(run: Run) -> str:
    """Return the checksum of the text of a segmentation or production run."""
    if run.manifest["settings"]["save_text"]:
        return compute_text_checksum(run.kind, run.table(TEXT_COLUMNS[run.kind][0]))
    return cast(TextManifest, run.manifest)["text_sha256"]
