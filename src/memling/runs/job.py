"""The `Job` interface, and the runner that locks, resumes, extends and reports every run directory."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from memling.compute.distributed import SINGLE_PROCESS, DistributedContext
from memling.errors import InputError
from memling.files.inputs import Fingerprint
from memling.files.paths import MANIFEST, PathArg
from memling.runs.manifest import Manifest
from memling.runs.migration import (
    FORMAT_VERSION,
    get_preserved_settings,
    has_outdated_presets,
    migrate_preset,
    migrate_work,
)
from memling.runs.progress import log
from memling.runs.run import Run, describe_mismatch, format_timestamp, has_outputs, lock_directory
from memling.runs.settings import Settings

RECORDED_LIBRARIES = ("memling", "torch", "numpy", "numba", "tokenizers", "pandas")


class Job[AnyRun: Run](ABC):
    """Work whose results go into a run directory. A subclass's constructor validates the inputs and writes nothing.

    `run_job` calls the methods in the order below. Under torchrun, `execute` runs on every rank, and the others on
    rank 0 alone.
    """

    run_class: type[AnyRun]
    settings: Settings
    inputs: Sequence[Fingerprint]
    distributed: DistributedContext = SINGLE_PROCESS

    def extend(self, run: AnyRun) -> None:  # noqa: B027
        """If an existing run is a smaller version of this job, update its manifest so that the job can resume it."""

    def has_work(self, run: AnyRun) -> bool:
        return not run.finished

    def prepare(self, run: AnyRun) -> None:  # noqa: B027
        """Write the files that `execute` reads."""

    @abstractmethod
    def execute(self, run: AnyRun) -> None:
        """Do the work that the run lacks."""

    def finalize(self, run: AnyRun) -> None:
        """Write the results, and mark the run as finished."""
        run.finish()

    @abstractmethod
    def write_report(self, run: AnyRun) -> None:
        """Write the report of the finished run."""


def run_job[AnyRun: Run](job: Job[AnyRun], output_directory: PathArg, *, with_report: bool = True) -> AnyRun:
    """Start or resume `job` in `output_directory`, which rank 0 locks meanwhile."""
    path = Path(output_directory)
    if job.distributed.rank > 0:
        return _run_worker(job, path)
    if path.exists() and not (path / MANIFEST).exists() and (not path.is_dir() or has_outputs(path)):
        raise InputError(f"{path} already exists and is not a run directory. Choose another --out.")
    with lock_directory(path):
        run = _resume_run(job, path) or _create_run(job, path)
        if job.has_work(run):
            job.prepare(run)
            # The other ranks wait for this flag in `_run_worker`. True starts `execute`, and False returns.
            job.distributed.broadcast_flag(True)
            job.execute(run)
            job.distributed.barrier()
            job.finalize(run)
        if with_report and run.finished:
            job.write_report(run)
    job.distributed.broadcast_flag(False)
    return run


def resolve_settings[AnySettings: Settings](
    settings_class: type[AnySettings],
    preset: str | None,
    config: PathArg | None,
    overrides: Mapping[str, Any],
    output_directory: PathArg | None,
) -> AnySettings:
    """Resolve the settings of a job that may resume the run in `output_directory`.

    Unless `preset`, `config` or `overrides` sets them, the run keeps its values of the settings that are newer than
    it, and of the class's `inherited_keys`.
    """
    if output_directory is None or not Path(output_directory, MANIFEST).is_file():
        return settings_class.resolve(preset, config, overrides)
    manifest = Run.load(output_directory).manifest
    preset = migrate_preset(manifest, preset)
    settings = settings_class.resolve(preset, config, overrides)
    explicit_keys = set(settings.model_fields_set)
    if has_outdated_presets(manifest):
        preset_values = settings_class.presets.get(preset or "", {})
        explicit_keys -= {key for key, value in preset_values.items() if getattr(settings, key) == value}
    default_keys = settings_class.model_fields.keys() - explicit_keys - overrides.keys()
    inherited = {key: value for key, value in manifest["settings"].items() if key in settings_class.inherited_keys}
    stored_values = get_preserved_settings(manifest) | inherited
    return settings.model_copy(update={key: value for key, value in stored_values.items() if key in default_keys})


def _run_worker[AnyRun: Run](job: Job[AnyRun], path: Path) -> AnyRun:
    """Run `execute` on a rank above 0 if rank 0 requests it, and wait until rank 0 has written the results."""
    while job.distributed.broadcast_flag(False):
        job.execute(job.run_class.load(path))
        job.distributed.barrier()
    return job.run_class.load(path)


def _resume_run[AnyRun: Run](job: Job[AnyRun], path: Path) -> AnyRun | None:
    """Return the job's run in `path`, or None if there is nothing to keep. Refuse the results of any other job."""
    if not (path / MANIFEST).exists():
        return None
    run = job.run_class.load(path)
    if run.kind == job.run_class.KIND:
        job.extend(run)
    if mismatch := describe_mismatch(run, job.run_class.KIND, job.settings, job.inputs):
        if run.finished or has_outputs(path):
            raise InputError(f"{path} holds {mismatch}. Choose another --out, or delete that directory.")
        # That job failed before it stored anything, so a corrected job can replace it.
        return None
    log.info("%s already has results." if run.finished else "Resuming %s.", path)
    run.manifest["settings"] = job.settings.model_dump(mode="json")
    if not run.finished:
        migrate_work(run.manifest, path)
    return run


def _create_run[AnyRun: Run](job: Job[AnyRun], path: Path) -> AnyRun:
    settings = job.settings.model_dump(mode="json")
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        kind=job.run_class.KIND,
        settings=settings,
        seed=settings.get("seed"),
        inputs=list(job.inputs),
        versions={"python": platform.python_version(), **{name: version(name) for name in RECORDED_LIBRARIES}},
        words_seen=0,
        started=format_timestamp(),
        finished=None,
    )
    run = job.run_class(path, Manifest())
    run.update_manifest(manifest)
    return run
