"""Extending a run by repeating its command with more epochs, runs, capacities or architectures.

An unfinished run is extended in place. A finished run is extended in a staging directory, which is a complete run of
the larger size that starts from links to the finished run's models and checkpoints. When it has finished, its files are
promoted into the run directory, with the manifest last.
"""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from memling.errors import InputError
from memling.files.inputs import Fingerprint
from memling.files.outputs import copy_output
from memling.files.paths import MANIFEST
from memling.files.writing import write_atomically
from memling.recall.experiment import InputCondition
from memling.recall.manifest import CHUNK_RUN_DIRECTORY, RecallManifest, RecallRun
from memling.recall.settings import RecallSettings, load_stored_settings
from memling.recall.storage import get_checkpoint_path, has_optimiser_state
from memling.recall.tables import remove_optional_tables
from memling.runs.migration import migrate_work
from memling.runs.progress import log
from memling.runs.run import describe_mismatch, lock_directory

SIZE_SETTINGS = ("epochs", "runs", "hidden", "architecture")
MODEL_DIRECTORIES = ("models", "checkpoints")
PREDICTION_TABLES = ("prediction", "predictors")


def load_recall_run(run_directory: Path) -> RecallRun | None:
    """Return the recall run in `run_directory`, or None if it has no run or one of another kind."""
    if not (run_directory / MANIFEST).is_file():
        return None
    run = RecallRun.load(run_directory)
    return run if run.kind == RecallRun.KIND else None


def is_extension(run: RecallRun, settings: RecallSettings, inputs: Sequence[Fingerprint]) -> bool:
    """Whether `settings` and `inputs` equal those of `run`, except for larger `SIZE_SETTINGS`."""
    stored = run.manifest["settings"]
    if _has_same_size(run, settings) or not _includes_grid(settings.model_dump(mode="json"), stored):
        return False
    at_stored_size = settings.model_copy(update={key: stored[key] for key in SIZE_SETTINGS})
    return describe_mismatch(run, RecallRun.KIND, at_stored_size, inputs) is None


def check_extension(run_directory: Path, conditions: Sequence[InputCondition], inputs: Sequence[Fingerprint]) -> None:
    """Raise `InputError` if the run or its chunk run cannot be extended. The caller locks `run_directory`."""
    for run, condition in _find_smaller_runs(run_directory, conditions, inputs):
        condition.check_corpus_unchanged(run)
        _check_checkpoints(run, condition.settings)


def get_staging_directory(run_directory: Path) -> Path:
    return run_directory / "work" / "extension"


def stage_extension(run_directory: Path, conditions: Sequence[InputCondition], inputs: Sequence[Fingerprint]) -> None:
    """Prepare the staging directory. An interrupted extension is kept unless it is larger than this one."""
    check_extension(run_directory, conditions, inputs)
    smaller_runs = _find_smaller_runs(run_directory, conditions, inputs)
    staging_directory, settings = get_staging_directory(run_directory), conditions[0].settings
    staged = load_recall_run(staging_directory)
    if staged is None or not (_has_same_size(staged, settings) or is_extension(staged, settings, inputs)):
        if staged is not None:
            log.warning("The interrupted extension of %s to another size is discarded.", run_directory)
            (staging_directory / MANIFEST).unlink()
        shutil.rmtree(staging_directory, ignore_errors=True)
        log.info("Extending %s.", run_directory)
        # The outer manifest is written last, since it marks the staging directory as complete.
        for run, condition in reversed(smaller_runs):
            _create_staging_run(run, staging_directory / run.path.relative_to(run_directory), condition.settings)
    for run, _ in smaller_runs:
        copy_predictions(run, RecallRun.load(staging_directory / run.path.relative_to(run_directory)))


def copy_predictions(run: RecallRun, extended: RecallRun) -> None:
    """Copy the results of `recall predict` to `extended`, with the size of `run` appended to each source name."""
    manifest = run.manifest
    if "predictors" not in manifest:
        return
    labelled_sources = manifest.get("earlier_predictors", [])
    names = {
        source: source if source in labelled_sources else f"{source} (on the earlier run of {_format_size(run)})"
        for source in manifest["predictors"]
    }
    for name in PREDICTION_TABLES:
        table = run.table(name)
        extended.write_table(name, table.assign(source=table["source"].map(lambda source: names.get(source, source))))
    extended.update_manifest(
        RecallManifest(
            predictors={name: manifest["predictors"][source] for source, name in names.items()},
            predictor_intervals={name: manifest["predictor_intervals"][source] for source, name in names.items()},
            predictor_learners={name: manifest["predictor_learners"][source] for source, name in names.items()},
            earlier_predictors=list(names.values()),
        )
    )


def complete_pending_promotion(run_directory: Path) -> None:
    """Complete `promote_staging_run` if a process was killed during it."""
    run = load_recall_run(run_directory)
    if run is not None and not run.finished and (get_staging_directory(run_directory) / MANIFEST).is_file():
        with lock_directory(run_directory):
            promote_staging_run(run_directory)


def promote_staging_run(run_directory: Path) -> None:
    """Replace the run by its finished extension. After a kill, calling this again completes it."""
    staging_directory = get_staging_directory(run_directory)
    try:
        _promote_directory(staging_directory, run_directory)
    except KeyboardInterrupt:
        # Only copying is left, and stopping now would leave the run unfinished.
        _promote_directory(staging_directory, run_directory)
        raise
    shutil.rmtree(RecallRun.load(run_directory).work, ignore_errors=True)


def _find_smaller_runs(
    run_directory: Path, conditions: Sequence[InputCondition], inputs: Sequence[Fingerprint]
) -> list[tuple[RecallRun, InputCondition]]:
    """Return the run and the chunk run in `run_directory`, each with its condition, if that condition extends it."""
    smaller_runs = []
    for condition, directory in zip(conditions, (run_directory, run_directory / CHUNK_RUN_DIRECTORY), strict=False):
        run = load_recall_run(directory)
        if run is not None and is_extension(run, condition.settings, inputs):
            smaller_runs.append((run, condition))
    return smaller_runs


def _has_same_size(run: RecallRun, settings: RecallSettings) -> bool:
    values = settings.model_dump(mode="json")
    return all(run.manifest["settings"][key] == values[key] for key in SIZE_SETTINGS)


def _includes_grid(new: Mapping[str, Any], old: Mapping[str, Any]) -> bool:
    """Whether the settings `new` train every model of the settings `old`, for at least as many epochs."""
    # A single architecture cannot gain others, because its models would need other names.
    if isinstance(old["architecture"], list) and isinstance(new["architecture"], list):
        has_all_architectures = set(old["architecture"]) <= set(new["architecture"])
    else:
        has_all_architectures = old["architecture"] == new["architecture"]
    has_all_models = old["runs"] <= new["runs"] and set(old["hidden"]) <= set(new["hidden"])
    return has_all_architectures and has_all_models and old["epochs"] <= new["epochs"]


def _check_checkpoints(run: RecallRun, settings: RecallSettings) -> None:
    """Raise `InputError` if the extension would have to retrain a finished model, and so overwrite its saved copies."""
    if not run.finished:
        migrate_work(run.manifest, run.path)
    stored = load_stored_settings(run.manifest)
    for spec in stored.model_specs:
        if not get_checkpoint_path(run.path, spec).exists():
            can_continue = not run.finished
        else:
            can_continue = settings.epochs == stored.epochs or has_optimiser_state(run.path, spec)
        if not can_continue:
            raise InputError(
                f"{run.path} cannot be extended, because it has no optimiser state for {spec.name}. Versions up to "
                "0.2.0 kept none, and later ones keep it in checkpoints/. The run is unchanged, and `recall test` "
                "still works on it. To train the larger one, choose another --out."
            )


def _create_staging_run(run: RecallRun, staging_directory: Path, settings: RecallSettings) -> None:
    """Write an unfinished copy of `run` with the larger `settings`."""
    _link_models(run.path, staging_directory)
    staged = RecallRun(staging_directory, run.manifest.copy())
    staged.update_manifest(RecallManifest(settings=settings.model_dump(mode="json"), finished=None))


def _promote_directory(staging_directory: Path, run_directory: Path) -> None:
    if not (staging_directory / MANIFEST).is_file():
        return
    # The user may have deleted the chunk run, in which case the extension has trained it again.
    run = RecallRun.load(run_directory if (run_directory / MANIFEST).is_file() else staging_directory)
    RecallRun(run_directory, run.manifest).update_manifest(RecallManifest(finished=None))
    if (staging_directory / CHUNK_RUN_DIRECTORY / MANIFEST).is_file():
        _promote_directory(staging_directory / CHUNK_RUN_DIRECTORY, run_directory / CHUNK_RUN_DIRECTORY)
    _link_models(staging_directory, run_directory)
    remove_optional_tables(run_directory, keep=RecallRun.load(staging_directory).tables)
    for file in (*staging_directory.glob("[!.]*.*"), *staging_directory.glob("figures/[!.]*")):
        if file.name != MANIFEST:
            copy_output(file, run_directory / file.relative_to(staging_directory))
    (staging_directory / MANIFEST).replace(run_directory / MANIFEST)


def _link_models(source_directory: Path, target_directory: Path) -> None:
    """Hard links are safe here, because files are only ever replaced by renaming."""
    for name in MODEL_DIRECTORIES:
        for source in (source_directory / name).glob("[!.]*"):
            target = target_directory / name / source.name
            if not source.is_file() or (target.exists() and target.samefile(source)):
                continue
            with write_atomically(target) as temporary_path:
                temporary_path.unlink(missing_ok=True)
                try:
                    temporary_path.hardlink_to(source)
                except OSError:
                    # FAT and some network file systems have no hard links.
                    shutil.copyfile(source, temporary_path)


def _format_size(run: RecallRun) -> str:
    settings = run.manifest["settings"]
    size = f"epochs={settings['epochs']}, runs={settings['runs']}, hidden={settings['hidden']}"
    architecture = settings["architecture"]
    return f"{size}, architecture={','.join(architecture)}" if isinstance(architecture, list) else size
