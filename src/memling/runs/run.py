"""A run directory: its manifest, its tables and its lock."""

import html
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar, Self, TypedDict, cast

import pandas as pd
lazy from filelock import FileLock, Timeout

from memling.errors import InputError, format_truncated_list
from memling.files.inputs import Fingerprint
from memling.files.outputs import CHECKSUMS
from memling.files.paths import MANIFEST, PathArg
from memling.files.tables import read_parquet, write_table
from memling.files.text import read_json
from memling.files.writing import PARTIAL_SUFFIX, annotate_os_errors, write_json
from memling.runs.arguments import check_argument_types
from memling.runs.manifest import Manifest
from memling.runs.migration import (
    FORMAT_VERSION,
    get_used_inputs,
    is_compatible_setting,
    migrate_manifest,
    migrate_table,
)
lazy from memling.runs.settings import Settings

LOCK = ".lock"
SUMMARY_FILE = "summary.json"


class Summary(TypedDict):
    title: str
    findings: list[str]


@dataclass(repr=False)
class Run:
    """The directory that a job wrote."""

    KIND: ClassVar[str]
    """The manifest's `kind`, in each domain's subclass."""

    path: Path
    manifest: Manifest

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, kind={self.kind!r}, finished={self.finished})"

    def __fspath__(self) -> str:
        """A run can be given wherever the path of its directory can."""
        return str(self.path)

    def _repr_html_(self) -> str:
        """Return the findings and the names of the tables, for a notebook."""
        summary = self.read_summary()
        paragraphs = [*summary["findings"], f"Its tables are: {', '.join(self.tables) or 'none'}."]
        title = html.escape(f"{summary['title']}: {self.path}")
        return f"<h4>{title}</h4>" + "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)

    def read_summary(self) -> Summary:
        """Return the title and findings of the run's latest report."""
        if not self.finished:
            return Summary(title=self.kind, findings=["This run is not finished. The same call again resumes it."])
        if not (self.path / SUMMARY_FILE).is_file():
            return Summary(title=self.kind, findings=["Call `memling.write_report` on this run to see its findings."])
        return read_json(self.path / SUMMARY_FILE)

    @classmethod
    @check_argument_types
    def load(cls, path: PathArg) -> Self:
        file = Path(path) / MANIFEST
        manifest = read_json(file) if file.is_file() else None
        if not isinstance(manifest, dict) or not {"format_version", "kind", "settings"} <= manifest.keys():
            raise InputError(f"{path} is not a run directory: it has no {MANIFEST} written by memling.")
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer memling. Upgrade memling to open it.")
        migrate_manifest(manifest, Path(path))
        return cls(Path(path), cast(Manifest, manifest))

    @property
    def kind(self) -> str:
        return self.manifest["kind"]

    @property
    def finished(self) -> bool:
        return self.manifest["finished"] is not None

    @property
    def work(self) -> Path:
        """The directory from which an unfinished job resumes. `finish` deletes it."""
        return self.path / "work"

    @property
    def parts(self) -> list[Run]:
        """The runs inside this one."""
        return [Run.load(self.path / name) for name in self.manifest.get("parts", [])]

    @property
    def tables(self) -> list[str]:
        return sorted(file.stem for file in self.path.glob("*.parquet"))

    @check_argument_types
    def table(self, name: str) -> pd.DataFrame:
        """Read one of the run's tables, exactly as it was computed."""
        if name not in self.tables:
            raise InputError(f"{self.path} has no table {name!r}. It has: {', '.join(self.tables) or 'none'}.")
        return migrate_table(self.manifest, name, read_parquet(self.path / f"{name}.parquet"))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        write_table(table, self.path / name)

    def write_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            self.write_table(name, table)

    def update_manifest(self, fields: Manifest) -> None:
        self.manifest.update(fields)
        write_json(self.path / MANIFEST, self.manifest)

    def finish(self, fields: Manifest | None = None) -> None:
        """Mark the run as finished, and delete `work`. A finished run keeps its timestamp unless `fields` changed."""
        fields = fields or {}
        has_changes = any(self.manifest.get(name) != value for name, value in fields.items() if name != "device")
        if has_changes or not self.finished:
            self.update_manifest({**fields, "finished": format_timestamp()})
        shutil.rmtree(self.work, ignore_errors=True)


@contextmanager
def lock_directory(path: Path) -> Iterator[None]:
    lock = FileLock(path / LOCK)
    with annotate_os_errors(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is working in {path}. Wait, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


def has_outputs(directory: Path) -> bool:
    return any(
        file.name not in (LOCK, MANIFEST, CHECKSUMS) and file.suffix != PARTIAL_SUFFIX for file in directory.iterdir()
    )


def describe_mismatch(run: Run, kind: str, settings: Settings, inputs: Sequence[Fingerprint]) -> str | None:
    """Describe how `run` differs from the job with this `kind`, `settings` and `inputs`, or return None."""
    if run.kind != kind:
        return f"a run of another kind ({run.kind})"
    stored = run.manifest["settings"]
    changes = [
        f"{key} was {stored[key]!r}, now {value!r}"
        for key, value in settings.model_dump(mode="json").items()
        if not is_compatible_setting(run.manifest, key, value)
    ]
    if changes:
        return f"a run with other settings ({format_truncated_list(changes, 5)})"
    stored_inputs = get_used_inputs(run.manifest, inputs)
    if stored_inputs != list(inputs):
        names = {file["name"] for file in (*stored_inputs, *inputs) if (file in stored_inputs) != (file in inputs)}
        difference = format_truncated_list(sorted(names), 5) or "the same files in another order"
        return f"a run on other inputs ({difference})"
    return None


def format_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
