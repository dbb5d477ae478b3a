"""Comparing the losses and learning curves of pre-training runs."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from memling.files.inputs import compute_fingerprint
from memling.pretrain.curves import assign_curve_points
from memling.pretrain.manifest import PretrainingRun
from memling.runs.run import Run

TASK_SETTING_KEYS = (
    "objective", "causal_share", "mask_rate", "final_mask_rate", "masking", "context", "document_break",
    "document_heading", "row_tokens", "early_lengths", "early_until", "shaping", "shaped_share", "cuts", "curriculum",
    "stages", "stage_order", "staged_vocabulary", "validation",
)  # fmt: skip
"""The settings that change what is predicted, from what, or in which text."""


class PretrainingComparison(NamedTuple):
    runs: pd.DataFrame
    """A row for each run, with its last losses. They can be compared only between runs that have the same `scale`."""


def compare_trainings(runs: Mapping[str, Run]) -> PretrainingComparison:
    scales: dict[str, int] = {}
    rows = []
    for name in runs:
        run = PretrainingRun.load(runs[name])
        curve = _build_curve(run)
        validation = run.manifest["validation"] or {}
        rows.append(
            {
                "run": name,
                "scale": scales.setdefault(_get_scale_key(run), len(scales) + 1),
                "objective": run.manifest["settings"]["objective"],
                "vocabulary": run.manifest["vocabulary"],
                "parameters": run.manifest["parameters"],
                "words_seen": run.manifest["words_seen"],
                "training_loss": curve["training_loss"].dropna().iloc[-1],
                "validation_loss": validation.get("loss"),
                "low": validation.get("low"),
                "high": validation.get("high"),
            }
        )
    return PretrainingComparison(pd.DataFrame(rows).astype(dict.fromkeys(["validation_loss", "low", "high"], float)))


def build_training_curves(runs: Mapping[str, Run]) -> pd.DataFrame:
    """Return the points of each run's training and validation curves, with `words_seen` at each point."""
    return pd.concat({name: _build_curve(run) for name, run in runs.items()}, names=["run"]).reset_index("run")


def _build_curve(run: Run) -> pd.DataFrame:
    """Return the training loss averaged over windows of steps, and the validation loss where it was measured."""
    steps = run.table("training")
    points = steps.groupby(["stage", assign_curve_points(steps)])
    means = points.agg(words_seen=("words_seen", "last"), training_loss=("loss", "mean"))
    validated = steps.dropna(subset="validation_loss")[["stage", "words_seen", "validation_loss"]]
    curve = means.reset_index("stage").merge(validated, how="outer", on=["stage", "words_seen"])
    return curve.astype({"words_seen": np.int64})


def _get_scale_key(run: PretrainingRun) -> str:
    """Return a key that is equal for two runs only if their losses are comparable."""
    tokenizer_file = run.path / "model" / "tokenizer.json"
    # A run without a tokenizer file gets a unique key.
    tokenizer = compute_fingerprint("tokenizer", tokenizer_file) if tokenizer_file.is_file() else str(run.path)
    files = [file["sha256"] for file in run.manifest["inputs"] if file["role"] in ("corpus", "validation", "objective")]
    settings = [run.manifest["settings"].get(key) for key in TASK_SETTING_KEYS]
    return json.dumps([tokenizer, files, settings, run.manifest["corpus_words"]])
