"""The keys that every run's `manifest.json` has. Each kind of run declares its further keys in a subclass."""

from typing import Any, TypedDict

from memling.files.inputs import Fingerprint


class MigrationRecord(TypedDict):
    began: int
    """The format in which the run was created."""
    filled: list[str]
    """The settings that are newer than the run, whose values the migration supplied."""
    unrecorded: list[str]
    """The settings that the run's release inferred from its input and did not store."""


class Manifest(TypedDict, total=False):
    """No key is required, so that an instance can also be the argument of `Run.update_manifest`."""

    format_version: int
    kind: str
    settings: dict[str, Any]
    seed: int | None
    inputs: list[Fingerprint]
    versions: dict[str, str]
    words_seen: int
    started: str
    finished: str | None
    device: str
    parts: list[str]
    """The subdirectories whose runs are part of this run's report."""
    left_out: dict[str, int]
    """The number of corpus lines that were not selected, by reason."""
    corpus_notes: list[str]
    migrated: MigrationRecord
