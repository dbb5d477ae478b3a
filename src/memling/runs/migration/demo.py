"""Format 1 in the demo's run."""

from pathlib import Path

from memling.runs.migration.step import MigrationStep, RawManifest


def _rename_settings(manifest: RawManifest, run_directory: Path) -> None:
    settings = manifest["settings"]
    settings["lines_per_level"] = settings.pop("lines_a_level")
    settings["pairs_per_task"] = settings.pop("pairs_a_task")
    manifest["device"] = "see each part"


STEP = MigrationStep(kinds=("demo",), manifest=_rename_settings)
