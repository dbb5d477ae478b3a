"""Older formats in evaluations, ablations and comparisons.

Format 1 did not record a task's format, metric or chance level. They followed from the names of its suite and task.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memling.runs.migration.step import MigrationStep, RawManifest

_PAIRS = {
    "title": "Minimal pairs",
    "description": "A pair is right when the good sentence has the higher log-probability, and a tie scores a half.",
    "columns": ["sentence_good", "sentence_bad"],
    "table": "items",
}
_FORMATS = {
    **dict.fromkeys(["pairs", "zorro", "blimp", "blimp_2023"], _PAIRS),
    "classification": {
        "title": "Fine-tuning",
        "description": "Each task was scored on its validation file, which also chose the checkpoint.",
        "columns": [],
        "table": "predictions",
    },
    "acquisition": {
        "title": "Age of acquisition",
        "description": "Each word's age was predicted by a regression on surprisal, frequency, concreteness and class.",
        "columns": ["word"],
        "table": "aoa",
    },
}
_FORMAT_OF_SUITE = {
    "blimp": "blimp_2023",
    "supplement": "blimp_2023",
    "blimp_full": "blimp",
    "blimp_2024": "blimp",
    "zorro": "zorro",
    "glue": "classification",
    "msgs": "classification",
    "aoa": "acquisition",
}
_GLUE_METRICS = {"cola": "mcc", "mrpc": "f1", "qqp": "f1"}
_COEFFICIENTS_PER_CLASS = 4
_FINETUNING_DEFAULTS = {
    "learning_rate": 5e-5,
    "batch_size": 64,
    "epochs": 10,
    "max_tokens": 128,
    "validate_every": 200,
    "patience": 10,
}
"""Format 2 wrote the values of the 2023 protocol as settings, which would now overrule that of 2026 too."""


def get_former_task_format(manifest: Mapping[str, Any], suite: str, format_name: str) -> str | None:
    """Return the format of the run's tasks of `suite`, unless there are none or one of them has `format_name`.

    Older releases scored some published suites with another format, and a suite's mean must not mix two.
    """
    names = [record["format"] for key, record in manifest.get("tasks", {}).items() if key.partition("/")[0] == suite]
    return names[0] if names and format_name not in names else None


def _migrate_evaluation(manifest: RawManifest, run_directory: Path) -> None:
    manifest["tasks"] = {key: _build_task_record(key, sha256) for key, sha256 in manifest.get("tasks", {}).items()}
    manifest["formats"] = {record["format"]: _FORMATS[record["format"]] for record in manifest["tasks"].values()}
    kind = manifest["settings"]["kind"]
    manifest["model_kind"] = None if kind == "auto" else kind
    _set_interval_method(manifest, run_directory)


def _set_interval_method(manifest: RawManifest, run_directory: Path) -> None:
    manifest["item_intervals"] = "bootstrap"


def _set_default_start_token(manifest: RawManifest, run_directory: Path) -> None:
    """Up to format 3, `bos` was the default start token, even where it delimits chat turns."""
    manifest["default_start_token"] = "bos"


def _build_task_record(key: str, sha256: list[str]) -> RawManifest:
    suite, task = key.split("/")
    task_format = _FORMAT_OF_SUITE.get(suite, "pairs")
    metrics = {"glue": _GLUE_METRICS.get(task, "accuracy"), "msgs": "mcc", "aoa": "error_months"}
    metric = metrics.get(suite, "accuracy")
    chance = 50.0 if _FORMATS[task_format] is _PAIRS else {"mcc": 0.0}.get(metric)
    return {"format": task_format, "metric": metric, "chance": chance, "sha256": sha256}


def _migrate_evaluation_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name in ("scores", "suites"):
        return _add_missing_columns(table, unknown_tokens=_create_null_counts(table), set_apart=0)
    if name in ("items", "predictions", "aoa") or name.startswith("tasks/"):
        table = _add_missing_columns(table, unknown_tokens=_create_null_counts(table), scored=True)
    if name in ("aoa", "tasks/aoa/aoa"):
        table = _add_missing_columns(table, coefficients=_COEFFICIENTS_PER_CLASS * table["lexical_category"].nunique())
    return table


def _migrate_ablation_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name == "task_scores":
        return _add_missing_columns(table, unknown_tokens=_create_null_counts(table), set_apart=0)
    if name in ("scores", "means", "differences"):
        return _add_missing_columns(table, unit=np.where(table["suite"] == "validation_loss", "nats", "points"))
    return table


def _create_null_counts(table: pd.DataFrame) -> pd.Series[int]:
    return pd.Series(pd.NA, index=table.index, dtype="Int64")


def _add_missing_columns(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    return table.assign(**{name: values for name, values in columns.items() if name not in table})


def _add_size_columns(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if name == "runs" and "vocabulary" not in table:
        return table.assign(corpus_words=np.nan, vocabulary=np.nan, parameters=np.nan)
    return table


_ABLATION_STEPS = (
    MigrationStep(
        kinds=("pretrain", "ablate"),
        from_format=2,
        settings={"tokenizer": "bpe", "multiword_tokens": True, "vocabulary_size": None},
    ),
    MigrationStep(
        kinds=("ablate",), from_format=2, settings={"baseline": "plain", "contrasts": []}, table=_add_size_columns
    ),
)


_TASK_SETTINGS = {"task_formats": [], "sampling": "even"}
STEPS = (
    MigrationStep(
        kinds=("evaluate",),
        settings={**_TASK_SETTINGS, "start_token": "bos"},
        manifest=_migrate_evaluation,
        table=_migrate_evaluation_table,
    ),
    MigrationStep(kinds=("ablate",), settings=_TASK_SETTINGS, table=_migrate_ablation_table),
    MigrationStep(kinds=("compare",), manifest=_set_interval_method),
    MigrationStep(
        kinds=("evaluate",),
        from_format=2,
        settings={"per_token": None, "precision": None},
        changed_defaults=("seed",),
        former_defaults=_FINETUNING_DEFAULTS,
    ),
    MigrationStep(kinds=("evaluate",), from_format=3, manifest=_set_default_start_token),
    *_ABLATION_STEPS,
)
