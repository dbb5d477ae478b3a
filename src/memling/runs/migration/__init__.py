"""The migration from older formats to the current one. No code outside this package knows of an older format.

It works in memory, so opening an old run never rewrites it. Only a job that resumes or extends one does.
When you add a setting, add the value that older runs used to a step for its part of memling.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from memling.files.inputs import Fingerprint
from memling.runs.migration import corpus, demo, evaluate, lexicon, pretrain, recall, responses
from memling.runs.migration.step import MigrationStep, RawManifest

FORMAT_VERSION = 4
STEPS = (
    *corpus.STEPS,
    *lexicon.STEPS,
    *pretrain.STEPS,
    *evaluate.STEPS,
    recall.STEP,
    *responses.STEPS,
    demo.STEP,
)


def migrate_manifest(manifest: RawManifest, run_directory: Path) -> None:
    """Bring a manifest to the current format, in place.

    `migrated` then gives the format in which the run began, and lists the settings that were filled in.
    """
    stored_format = manifest["format_version"]
    if stored_format == FORMAT_VERSION:
        return
    # Format 2 did not say where a migrated run began, since that could only be format 1.
    began = 1 if "migrated" in manifest else stored_format
    previous_record = {"began": began, "filled": [], "unrecorded": [], **manifest.get("migrated", {})}
    stored_keys = set(manifest["settings"])
    unrecorded = list(previous_record["unrecorded"])
    for step in _get_steps_from(stored_format, manifest["kind"]):
        manifest["settings"] = {**step.settings, **step.unrecorded, **manifest["settings"]}
        unrecorded += step.unrecorded
        for key, default in step.former_defaults.items():
            if manifest["settings"][key] == default:
                manifest["settings"][key] = None
        if step.manifest:
            step.manifest(manifest, run_directory)
    filled = sorted({*previous_record["filled"], *manifest["settings"].keys() - stored_keys})
    manifest["format_version"] = FORMAT_VERSION
    manifest["migrated"] = {"began": previous_record["began"], "filled": filled, "unrecorded": unrecorded}


def get_preserved_settings(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return the run's values of the settings that are newer than it, or whose defaults have changed.

    The steps say which those are, and not the file, so that no manifest can name a class to be imported.
    """
    preserved: dict[str, Any] = {}
    for step in _get_applied_steps(manifest):
        preserved |= {key: value for key, value in step.settings.items() if key in manifest["migrated"]["filled"]}
        for key in (*step.unrecorded, *step.changed_defaults):
            value = manifest["settings"][key]
            if key not in step.allowed_values or value in step.allowed_values[key]:
                preserved[key] = value
    return preserved


def migrate_preset(manifest: Mapping[str, Any], preset: str | None) -> str | None:
    """Return the current name of the preset that `preset` named when the run began."""
    for step in _get_applied_steps(manifest):
        preset = step.renamed_presets.get(preset or "", preset)
    return preset


def has_outdated_presets(manifest: Mapping[str, Any]) -> bool:
    """Whether presets have changed since the run began, so that their values must not override the run's."""
    return manifest["kind"] == "pretrain" and "migrated" in manifest


def is_compatible_setting(manifest: Mapping[str, Any], key: str, value: Any) -> bool:
    """Whether a job with `key=value` can resume the run. An unrecorded setting accepts any value."""
    stored = manifest["settings"][key]
    if stored == value or key in manifest.get("migrated", {}).get("unrecorded", []):
        return True
    return stored is None and any(step.former_defaults.get(key) == value for step in _get_applied_steps(manifest))


def get_used_inputs(manifest: Mapping[str, Any], current: Sequence[Fingerprint]) -> list[Fingerprint]:
    """Return the run's inputs. Format 1 also listed the unread tables and archives in a corpus directory."""
    if _get_first_format(manifest) > 1:
        return manifest["inputs"]
    return [file for file in manifest["inputs"] if file in current or not _is_possibly_unread(file)]


def _is_possibly_unread(file: Fingerprint) -> bool:
    return file["role"] == "corpus" and file["name"].lower().endswith((".csv", ".tsv", ".zip", ".gz"))


def migrate_table(manifest: Mapping[str, Any], name: str, table: pd.DataFrame) -> pd.DataFrame:
    for step in _get_applied_steps(manifest):
        if step.table:
            table = step.table(name, table)
    return table


def migrate_work(manifest: Mapping[str, Any], run_directory: Path) -> None:
    """Make an unfinished run's files ready to resume from."""
    for step in _get_applied_steps(manifest):
        if step.work:
            step.work(run_directory)


def _get_first_format(manifest: Mapping[str, Any]) -> int:
    return manifest["migrated"]["began"] if "migrated" in manifest else FORMAT_VERSION


def _get_applied_steps(manifest: Mapping[str, Any]) -> list[MigrationStep]:
    """Return the steps that have been applied to a run, which are none if it began in the current format."""
    return _get_steps_from(_get_first_format(manifest), manifest["kind"])


def _get_steps_from(stored_format: int, kind: str) -> list[MigrationStep]:
    steps = [step for step in STEPS if kind in step.kinds and step.from_format >= stored_format]
    return sorted(steps, key=lambda step: step.from_format)
