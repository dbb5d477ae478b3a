"""Evaluating a model on tasks, either once or at each of its checkpoints."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import torch

from memling.compute.checkpoints import Checkpoint
from memling.compute.devices import choose_device, describe_device
from memling.corpus.reading import Corpus, read_corpus
from memling.errors import InputError, format_truncated_list
from memling.evaluate.acquisition.curves import SURPRISAL_TABLE, AcquisitionEvaluator
from memling.evaluate.cache import EvaluationCache
from memling.evaluate.challenge import protocol_2023, protocol_2026
from memling.evaluate.challenge.references import OFFICIAL_SIZES, build_reference_table, find_complete_suites
from memling.evaluate.challenge.tracks import find_pretraining_run, get_track
from memling.evaluate.checkpoints.discovery import ModelCheckpoint, find_checkpoints
from memling.evaluate.intervals import INTERVAL_METHOD
from memling.evaluate.manifest import CheckpointsManifest, CheckpointsRun, EvaluationManifest, EvaluationRun
from memling.evaluate.metrics import METRICS
from memling.evaluate.results import TaskResult, get_task_records, load_results
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.summary import build_item_tables, build_score_tables
from memling.evaluate.task_discovery import (
    DiscoveredTasks,
    SuitesArg,
    TasksArg,
    choose_checkpoint_tasks,
    choose_tasks,
    compute_format_fingerprints,
    discover_tasks,
    find_tasks,
)
from memling.evaluate.tasks import FORMATS
from memling.evaluate.tasks.base import Scorer, Task
from memling.files.inputs import CorpusArg, compute_fingerprint
from memling.files.outputs import write_output_text
from memling.files.paths import PathArg, format_path
from memling.lm.loading import list_model_files, load_pretrained
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.migration.evaluate import get_former_task_format
from memling.runs.progress import Advance, advance_by_share, log, track_progress
from memling.runs.run import Run
lazy from memling.evaluate.checkpoints.report import REPORT as CHECKPOINTS_REPORT
lazy from memling.evaluate.report import REPORT

CHECKPOINT_TABLES = ("scores", "suites", "phenomena")
"""The tables that are concatenated over checkpoints."""


@check_argument_types
def evaluate_model(
    model: PathArg,
    tasks: TasksArg,
    out: PathArg,
    *,
    suites: SuitesArg = None,
    corpus: CorpusArg | None = None,
    checkpoints: bool = False,
    track: str | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> Run:
    """Evaluate a model on minimal pairs and on BabyLM's other tasks. See the table `scores`.

    Each task is saved as it ends, and a later call does only those that the run lacks. If some fail, the
    others' results and the report are written first, and then the error is raised.

    Args:
        model: A pre-training run, or a masked or causal model's directory or name on the Hugging Face Hub.
        tasks: Task files, directories to search, or DataFrames. A dictionary gives DataFrames their names.
        out: The run directory.
        suites: Only these of the suites found, as in "blimp,supplement".
        corpus: The speech in which words' surprisal is measured, for the age of acquisition of 2023.
        checkpoints: Evaluate every checkpoint of the run, or every `chck_*` branch of the model on the Hub.
        track: Whose published scores to show, as in "strict-small". A pre-training run's track follows from its record.
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `limit=100`.
    """
    settings = resolve_settings(EvaluateSettings, None, config, overrides, out)
    torch_device = choose_device(device)
    speech = None if corpus is None else read_corpus(corpus, settings)
    has_corpus = corpus is not None
    if checkpoints:
        discovered = choose_checkpoint_tasks(discover_tasks(tasks, settings), suites, has_corpus)
        checkpoints_job = CheckpointsJob(model, discovered, settings, torch_device, speech, declared_track=track)
        checkpoints_run = run_job(checkpoints_job, out)
        checkpoints_job.raise_failures(checkpoints_run)
        return checkpoints_run
    selected = choose_tasks(find_tasks(tasks, settings), suites, has_corpus)
    job = EvaluationJob(model, selected, settings, torch_device, speech, declared_track=track)
    run = run_job(job, out)
    job.raise_failures(run)
    return run


class EvaluationJob(Job[EvaluationRun]):
    """The evaluation of one model. A finished run can be extended with further tasks."""

    run_class = EvaluationRun
    settings: EvaluateSettings

    def __init__(
        self,
        model: PathArg,
        tasks: Sequence[Task],
        settings: EvaluateSettings,
        device: torch.device,
        corpus: Corpus | None = None,
        *,
        declared_track: str | None = None,
        cache: EvaluationCache | None = None,
    ) -> None:
        self.tasks, self.settings, self.device, self.corpus = tasks, settings, device, corpus
        self.pretrained = load_pretrained(model, settings.kind, settings.trust_remote_code)
        self.model_name = format_path(model)
        self.declared_track = declared_track
        self.track = get_track(find_pretraining_run(self.pretrained.directory), declared_track)
        self.acquisition_score: float | None = None
        """In points. It is computed from the model's checkpoints, so only `SubmissionJob` sets it."""
        model_files = list_model_files(self.pretrained.directory)
        self.inputs = [compute_fingerprint("model", file) for file in model_files] + compute_format_fingerprints(
            settings
        )
        self.failures: dict[str, str] = {}
        self.cache = cache or EvaluationCache()

    def has_work(self, run: EvaluationRun) -> bool:
        return bool(self._list_pending_tasks(run)) or not run.finished or self._has_metadata_changes(run)

    def execute(self, run: EvaluationRun) -> None:
        """Score and save each pending task. An `InputError` in one goes to `failures`, and does not stop the others."""
        self.cache.set_model(self.pretrained, self.inputs)
        pending = self._list_pending_tasks(run)
        for suite in dict.fromkeys(task.suite for task in pending):
            sizes = {task: task.files[0].size + 1 for task in pending if task.suite == suite}
            with track_progress(f"Evaluating {suite}", sum(sizes.values())) as advance:
                for task, size in sizes.items():
                    self._run_task(run, task, partial(advance_by_share, advance, size))

    def finalize(self, run: EvaluationRun) -> None:
        """Write the tables. A run without any successful task stays unfinished."""
        if not get_task_records(run):
            return
        # A track that an earlier call declared still applies.
        track = self.declared_track or run.manifest.get("track") or self.track
        acquisition_score = self.acquisition_score
        if acquisition_score is None:
            acquisition_score = run.manifest.get("acquisition_score")
        results = load_results(run)
        complete_suites = find_complete_suites(results, self.settings.limit)
        has_components = protocol_2026.COMPONENTS.keys() <= {*complete_suites, protocol_2026.ACQUISITION}
        if acquisition_score is not None and has_components:
            complete_suites.append("overall")
        run.write_tables(build_item_tables(results) | build_score_tables(results, acquisition_score))
        run.write_table("published", build_reference_table({"this run": results}, complete_suites, track))
        self._write_submission_2023(run, results)
        run.finish(
            EvaluationManifest(
                model=self.model_name,
                model_kind=self.pretrained.kind,
                track=track,
                whole_suites=complete_suites,
                acquisition_score=acquisition_score,
                failures=self.failures,
                item_intervals=INTERVAL_METHOD,
                device=describe_device(self.device),
            )
        )

    def write_report(self, run: EvaluationRun) -> None:
        REPORT.write(run)

    def raise_failures(self, run: Run) -> None:
        messages = [f"The task {key} failed: {reason}" for key, reason in self.failures.items()]
        if messages and run.finished:
            messages.append(f"The other results are in {run.path}; the same command will retry.")
        if messages:
            raise InputError(" ".join(messages))

    def _has_metadata_changes(self, run: EvaluationRun) -> bool:
        """Whether the job has a track or an acquisition score that the run's tables lack."""
        fields = {"track": self.declared_track, "acquisition_score": self.acquisition_score}
        return any(value not in (None, run.manifest.get(key)) for key, value in fields.items())

    def _list_pending_tasks(self, run: EvaluationRun) -> list[Task]:
        return [_apply_former_format(run, task) for task in self.tasks if not self._has_result(run, task)]

    def _has_result(self, run: EvaluationRun, task: Task) -> bool:
        records, hashes = get_task_records(run), self._hash_inputs(task)
        if task.key in records:
            if records[task.key]["sha256"] != hashes:
                raise InputError(f"{run.path} holds {task.key} from other files. Choose another --out.")
            return True
        if task.suite in OFFICIAL_SIZES:
            return False
        # Moving a user's files to another directory changes the suite's name, but not the task.
        current_keys = {task.key for task in self.tasks}
        return any(
            key.endswith(f"/{task.name}") and key not in current_keys and record["sha256"] == hashes
            for key, record in records.items()
        )

    def _hash_inputs(self, task: Task) -> list[str]:
        corpus_files = self.corpus.fingerprints if self.corpus and task.format.needs_corpus else []
        return self.cache.hash_files(task) + [file["sha256"] for file in corpus_files]

    def _run_task(self, run: EvaluationRun, task: Task, advance: Advance) -> None:
        """Score `task` and save its result, or add it to `failures`."""
        hashes = self._hash_inputs(task)
        # The name depends on the task's files, so a state saved from other files is never loaded.
        digest = hashlib.sha256(" ".join([task.key, *hashes]).encode()).hexdigest()[:16]
        checkpoint = Checkpoint(run.work / f"task-{digest}.safetensors")
        try:
            items = self._score_task(run, task, advance, checkpoint)
        except InputError as error:
            self.failures[task.key] = str(error)
        else:
            task.save_result(run, hashes, items)
        checkpoint.path.unlink(missing_ok=True)
        with suppress(OSError):  # An empty `work` would stop a corrected job from replacing a failed one.
            run.work.rmdir()

    def _score_task(self, run: EvaluationRun, task: Task, advance: Advance, checkpoint: Checkpoint) -> pd.DataFrame:
        if task in self.cache.scored_items:
            advance(1)
            return self.cache.scored_items[task]
        scorer = Scorer(
            task,
            self.pretrained,
            self.settings,
            self.device,
            corpus=self.corpus.lines if self.corpus else None,
            advance=advance,
            score_cache=self.cache.score_cache,
            token_cache=self.cache.token_cache,
            # A run that is extended keeps the start token of its earlier tasks.
            default_start_token=run.manifest.get("default_start_token", "document"),
            checkpoint=checkpoint,
        )
        items = task.format.score(self.cache.read_items(task, self.settings), scorer)
        for column in ("row", *task.format.columns, *METRICS[task.metric].outcomes, "unknown_tokens"):
            if column not in items:
                raise InputError(f"{task.format.name} must return its items with the column {column!r}.")
        if "scored" not in items:
            items = items.assign(scored=items["unknown_tokens"] == 0)
        self.cache.scored_items[task] = items
        return items

    def _write_submission_2023(self, run: EvaluationRun, results: list[TaskResult]) -> None:
        lines = protocol_2023.format_submission_lines(results)
        if lines:
            write_output_text(run.path / "all_predictions.json", "".join(lines))
            task_count = len(protocol_2023.SUITE_OF_TASK)
            limit_note = ", and only some of their items" if self.settings.limit else ""
            log.warning(f"all_predictions.json has {len(lines)} of BabyLM 2023's {task_count} tasks{limit_note}.")


class CheckpointsJob(Job[CheckpointsRun]):
    """An `EvaluationJob` for each checkpoint of a model, each in a subdirectory, and the age of acquisition of 2026."""

    run_class = CheckpointsRun
    settings: EvaluateSettings

    def __init__(
        self,
        model: PathArg,
        discovered: DiscoveredTasks,
        settings: EvaluateSettings,
        device: torch.device,
        corpus: Corpus | None = None,
        *,
        declared_track: str | None = None,
    ) -> None:
        self.tasks, acquisition_files = discovered
        self.settings, self.device, self.corpus = settings, device, corpus
        self.model_name = format_path(model)
        self.checkpoints, final_directory = find_checkpoints(model)
        self.cache = EvaluationCache()
        self.final_job = EvaluationJob(
            final_directory, [], settings, device, declared_track=declared_track, cache=self.cache
        )
        """The job of the final model, which determines the kind and the track. Only `SubmissionJob` runs it."""
        self.final_job.model_name = self.model_name
        self.acquisition = AcquisitionEvaluator(*acquisition_files, settings) if acquisition_files else None
        # Only the first checkpoint is an input, so that the run can be extended with later ones.
        self.inputs = self._create_checkpoint_job(self.checkpoints[0]).inputs
        self.evaluations: dict[ModelCheckpoint, EvaluationRun] = {}
        self.failures: dict[str, str] = {}

    def has_work(self, run: CheckpointsRun) -> bool:
        """Each checkpoint's own job determines what its run lacks."""
        return True

    def execute(self, run: CheckpointsRun) -> None:
        if self.acquisition:
            self.acquisition.register_contexts(run)
        self.cache.expects_more_models = True
        for number, checkpoint in enumerate(self.checkpoints, 1):
            log.info("Checkpoint %d of %d: %s.", number, len(self.checkpoints), checkpoint.name)
            job = self._create_checkpoint_job(checkpoint)
            evaluation = run_job(job, run.get_checkpoint_directory(checkpoint.name), with_report=False)
            if self.acquisition and SURPRISAL_TABLE not in evaluation.tables:
                self.cache.set_model(job.pretrained, job.inputs)
                self.acquisition.write_surprisals(evaluation, job.pretrained, self.device, self.cache.token_cache)
            self.failures |= {f"{key} at {checkpoint.name}": reason for key, reason in job.failures.items()}
            self.evaluations[checkpoint] = evaluation
        self.cache.expects_more_models = False

    def finalize(self, run: CheckpointsRun) -> None:
        """Concatenate the checkpoints' tables. A run without any result stays unfinished."""
        evaluations = self.evaluations.values()
        for name in CHECKPOINT_TABLES:
            if any(name in evaluation.tables for evaluation in evaluations):
                run.write_table(name, _concatenate_tables(self.evaluations, name))
        if self.acquisition:
            surprisals = _concatenate_tables(self.evaluations, SURPRISAL_TABLE)
            self.acquisition.write_score(run, surprisals, self.final_job.pretrained)
        if not run.tables:
            return
        run.finish(
            CheckpointsManifest(
                model=self.model_name,
                model_kind=self.final_job.pretrained.kind,
                checkpoints=[checkpoint.name for checkpoint in self.checkpoints],
                words_seen=self.checkpoints[-1].words_seen,
                tasks={key: task for each in evaluations for key, task in get_task_records(each).items()},
                formats={key: item for each in evaluations for key, item in each.manifest.get("formats", {}).items()},
                failures=self.failures,
                item_intervals=INTERVAL_METHOD,
                device=describe_device(self.device),
            )
        )

    def write_report(self, run: CheckpointsRun) -> None:
        CHECKPOINTS_REPORT.write(run)

    def raise_failures(self, run: Run) -> None:
        if self.failures:
            first, *others = self.failures
            others_note = f" So did {format_truncated_list(others, 3)}." if others else ""
            retry_note = f" The other results are in {run.path}; the same command will retry." if run.finished else ""
            raise InputError(f"The task {first} failed: {self.failures[first]}{others_note}{retry_note}")

    def _create_checkpoint_job(self, checkpoint: ModelCheckpoint) -> EvaluationJob:
        # An early checkpoint's predictions do not show whether it is `masked` or `mntp`.
        settings = self.settings.model_copy(update={"kind": self.final_job.pretrained.kind})
        directory = checkpoint.fetch_directory()
        job = EvaluationJob(directory, self.tasks, settings, self.device, self.corpus, cache=self.cache)
        job.model_name = f"{self.model_name} at {checkpoint.name}"
        job.track, job.declared_track = self.final_job.track, self.final_job.declared_track
        return job


def _apply_former_format(run: EvaluationRun, task: Task) -> Task:
    """Return `task` in the format with which an older release began its published suite, if there is one."""
    name = get_former_task_format(run.manifest, task.suite, task.format.name)
    if task.suite not in OFFICIAL_SIZES or name is None or name not in FORMATS:
        return task
    task_format = FORMATS[name]()
    task_format.name = name
    return replace(task, format=task_format)


def _concatenate_tables(evaluations: Mapping[ModelCheckpoint, Run], name: str) -> pd.DataFrame:
    """Concatenate the table `name` of the checkpoints that have it, with `checkpoint` and `words_seen` in front."""
    tables = {
        (checkpoint.name, checkpoint.words_seen): evaluation.table(name)
        for checkpoint, evaluation in evaluations.items()
        if name in evaluation.tables
    }
    labels = ["checkpoint", "words_seen"]
    return pd.concat(tables, names=labels).reset_index(labels).reset_index(drop=True)
