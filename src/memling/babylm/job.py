"""A submission to the BabyLM challenge of 2026: its validation, its two evaluations, and the submission file."""

import json
from pathlib import Path
from typing import Any

import torch

from memling.babylm.collation import collate_submission, format_submission_filename
from memling.babylm.manifest import SubmissionManifest, SubmissionRun
from memling.compute.devices import choose_device, describe_device
from memling.errors import InputError, format_truncated_list
from memling.evaluate.challenge import protocol_2026
from memling.evaluate.challenge.protocol_2026 import ACQUISITION, REQUIRED_TOKEN_COUNT
from memling.evaluate.challenge.tracks import TRACKS, find_pretraining_run, list_eligible_tracks, list_violations
from memling.evaluate.job import CheckpointsJob, EvaluationJob
from memling.evaluate.manifest import CheckpointsRun, EvaluationRun, TaskRun
from memling.evaluate.results import get_task_records
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.task_discovery import DiscoveredTasks, TasksArg, discover_tasks
from memling.files.outputs import write_output_text
from memling.files.paths import PathArg, is_run_directory
from memling.pretrain.babylm_rules import get_word_count_problem
from memling.pretrain.manifest import PretrainingRun
from memling.runs.arguments import check_argument_types
from memling.runs.job import Job, resolve_settings, run_job
from memling.runs.progress import log
from memling.runs.run import Run
lazy from memling.babylm.report import REPORT

SUBMISSION_TRACKS = [name for name, track in TRACKS.items() if track.limits_epochs]
SCORING_SETTINGS = ("pll", "leading_space", "start_token", "per_token")
"""The challenge allows changes to fine-tuning, but not to these."""
FINAL_DIRECTORY, CHECKPOINTS_DIRECTORY = "final", "checkpoints"


@check_argument_types
def submit(
    model: PathArg,
    tasks: TasksArg,
    out: PathArg,
    *,
    track: str | None = None,
    incomplete: bool = False,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> Run:
    """Check an entry to the BabyLM challenge of 2026, run all its evaluations, and write the submission file.

    The file's name is in the manifest, under `submission`. The same call again does only what the run lacks.

    Args:
        model: A pre-training run with its checkpoints, or a model on the Hugging Face Hub with a branch for each.
        tasks: The challenge's `evaluation_data` directory, or the directories and files in it.
        out: The run directory.
        track: "strict-small" or "strict". A pre-training run's track follows from the size of its corpus.
        incomplete: Write the file even if tasks, items or checkpoints are missing. The report lists them.
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `learning_rate=5e-5`.
    """
    settings = resolve_settings(EvaluateSettings, None, config, overrides, out)
    job = SubmissionJob(model, discover_tasks(tasks, settings), settings, choose_device(device), track, incomplete)
    return run_job(job, out)


class SubmissionJob(Job[SubmissionRun]):
    """A `CheckpointsJob` on the fast tasks, and an `EvaluationJob` of the final model on the full ones.

    A model that exceeds its track's limits is always refused. Missing tasks or checkpoints are refused unless
    `allow_incomplete` is set.
    """

    run_class = SubmissionRun
    settings: EvaluateSettings
    final_run: EvaluationRun
    checkpoints_run: CheckpointsRun | None = None
    """Set by `execute`, like `final_run`, unless there is no task for the checkpoints."""

    def __init__(
        self,
        model: PathArg,
        discovered: DiscoveredTasks,
        settings: EvaluateSettings,
        device: torch.device,
        declared_track: str | None,
        allow_incomplete: bool,
    ) -> None:
        if declared_track not in (None, *SUBMISSION_TRACKS):
            choices = ", ".join(SUBMISSION_TRACKS)
            raise InputError(f"The challenge has no track {declared_track!r}. Choose from: {choices}.")
        if is_run_directory(Path(model)) and not Run.load(model).finished:
            raise InputError(f"{Path(model)} is not finished. Repeat the command that started it, to resume it.")
        self.settings = settings
        tasks, acquisition_files = discovered
        self.tasks = [task for task in tasks if task.suite in protocol_2026.SUITES]
        other_suites = dict.fromkeys(task.suite for task in tasks if task.suite not in protocol_2026.SUITES)
        if other_suites:
            log.warning("Skipped suites that are not part of the challenge: %s.", format_truncated_list(other_suites))

        fast_tasks = [task for task in self.tasks if task.suite in protocol_2026.CHECKPOINT_SUITES]
        self.checkpoints_job = CheckpointsJob(
            model, DiscoveredTasks(fast_tasks, acquisition_files), settings, device, declared_track=declared_track
        )
        self.final_job: EvaluationJob = self.checkpoints_job.final_job
        self.final_job.tasks = [task for task in self.tasks if task.suite in protocol_2026.COMPONENTS]
        self.inputs = self.final_job.inputs
        self.pretraining_run = find_pretraining_run(self.final_job.pretrained.directory)
        self.track = self._validate_track()
        self._select_track_checkpoints()

        self.shortfalls = self._list_model_shortfalls() + self._list_task_shortfalls()
        if self.shortfalls and not allow_incomplete:
            listing = "".join(f"\n  {shortfall}" for shortfall in self.shortfalls)
            raise InputError(
                f"The entry is not complete.{listing}\nWith --incomplete, the file is written all the same, "
                "without predictions for any task that is missing or of the wrong size."
            )
        if not self.final_job.tasks:
            raise InputError("There is no task for the final model. Those are in full_eval/.")

    def has_work(self, run: SubmissionRun) -> bool:
        """The two nested jobs determine what their runs lack."""
        return True

    def execute(self, run: SubmissionRun) -> None:
        """Evaluate the checkpoints first, since the final model's overall score needs the age of acquisition."""
        self._check_stored_tasks_are_included(run)
        if self.checkpoints_job.tasks or self.checkpoints_job.acquisition:
            self.checkpoints_run = run_job(self.checkpoints_job, run.path / CHECKPOINTS_DIRECTORY, with_report=False)
            self.checkpoints_job.raise_failures(self.checkpoints_run)
            if self.checkpoints_job.acquisition:
                self.final_job.acquisition_score = 100 * self.checkpoints_run.manifest["aoa_score"]
        self.final_run = run_job(self.final_job, run.path / FINAL_DIRECTORY, with_report=False)
        self.final_job.raise_failures(self.final_run)

    def finalize(self, run: SubmissionRun) -> None:
        checkpoints = self.checkpoints_job.checkpoints
        # For a model that stopped early, the challenge requires that the lists end at its last checkpoint.
        expected_names = TRACKS[self.track].checkpoints
        expected_names = expected_names[: expected_names.index(checkpoints[-1].name) + 1]
        filename = format_submission_filename(self.final_job.pretrained.kind)
        content = collate_submission(self.final_run, self.checkpoints_run, expected_names)
        write_output_text(run.path / filename, json.dumps(content))

        corpus_words, words_seen = None, checkpoints[-1].words_seen
        if self.pretraining_run and not get_word_count_problem(self.pretraining_run):
            corpus_words = self.pretraining_run.manifest["corpus_words"]
            words_seen = self.pretraining_run.manifest["words_seen"]
        run.finish(
            SubmissionManifest(
                parts=[FINAL_DIRECTORY, CHECKPOINTS_DIRECTORY] if self.checkpoints_run else [FINAL_DIRECTORY],
                submission=filename,
                model=self.final_job.model_name,
                track=self.track,
                corpus_words=corpus_words,
                words_seen=words_seen,
                checkpoints=[checkpoint.name for checkpoint in checkpoints],
                max_tokens=self.final_job.pretrained.max_tokens,
                shortfalls=self.shortfalls,
                device=describe_device(self.final_job.device),
            )
        )

    def write_report(self, run: SubmissionRun) -> None:
        REPORT.write(run)

    def _check_stored_tasks_are_included(self, run: SubmissionRun) -> None:
        """The submission file is rewritten from this job's tasks, so they must include those of earlier calls."""
        stored_keys = set()
        for directory in (run.path / FINAL_DIRECTORY, run.path / CHECKPOINTS_DIRECTORY):
            if is_run_directory(directory):
                part = TaskRun.load(directory)
                stored_keys |= {*get_task_records(part), *([ACQUISITION] if "aoa_score" in part.manifest else [])}
        keys = {task.key for task in self.tasks} | ({ACQUISITION} if self.checkpoints_job.acquisition else set())
        if omitted := sorted(stored_keys - keys):
            raise InputError(
                f"{run.path} has results for {format_truncated_list(omitted, 3)}, which the new file would lack. "
                "Name the earlier tasks as well as the new ones, or choose another --out."
            )

    def _validate_track(self) -> str:
        """Return the model's track. Raise `InputError` if it is unknown, or if the model exceeds its limits."""
        name, track, pretraining_run = self.final_job.model_name, self.final_job.track, self.pretraining_run
        if track is None:
            options = " or ".join(f"--track {track}" for track in SUBMISSION_TRACKS)
            reason = get_word_count_problem(pretraining_run) if pretraining_run else "It has no record of its training."
            raise InputError(f"{name}: its track is unknown. {reason} Give {options}.")
        if pretraining_run and track not in SUBMISSION_TRACKS:
            raise InputError(_describe_ineligibility(name, pretraining_run))
        latest = self.checkpoints_job.checkpoints[-1]
        if latest.words_seen > TRACKS[track].max_words_seen:
            raise InputError(
                f"{name} has the checkpoint {latest.name}, but a model of the track {track} may see only "
                f"{TRACKS[track].max_words_seen:,} words."
            )
        return track

    def _select_track_checkpoints(self) -> None:
        """Drop the checkpoints that the submission file has no entry for."""
        job = self.checkpoints_job
        job.checkpoints = [each for each in job.checkpoints if each.name in TRACKS[self.track].checkpoints]
        if not job.checkpoints:
            raise InputError(f"{job.model_name} has none of the checkpoints that the track {self.track} requires.")

    def _list_model_shortfalls(self) -> list[str]:
        track, max_tokens = TRACKS[self.track], self.final_job.pretrained.max_tokens
        shortfalls = []
        if self.pretraining_run and (problem := get_word_count_problem(self.pretraining_run)):
            shortfalls.append(problem)
        present = [checkpoint.name for checkpoint in self.checkpoints_job.checkpoints]
        if missing := [name for name in track.checkpoints if name not in present]:
            shortfalls.append(
                f"The track {self.track} ({track.description}) asks for {len(track.checkpoints)} checkpoints, "
                f"and the model lacks {format_truncated_list(missing, 5)}."
            )
        if max_tokens < REQUIRED_TOKEN_COUNT:
            shortfalls.append(f"The model takes {max_tokens} tokens, and the tasks need {REQUIRED_TOKEN_COUNT}.")
        for setting in SCORING_SETTINGS:
            if getattr(self.settings, setting) != EvaluateSettings.model_fields[setting].default:
                shortfalls.append(f"The setting `{setting}` overrules the challenge's way of scoring.")
        return shortfalls

    def _list_task_shortfalls(self) -> list[str]:
        """This reads every task, so a malformed item raises `InputError` before any evaluation."""
        item_counts: dict[str, list[int]] = {}
        for task in self.tasks:
            item_counts.setdefault(task.suite, []).append(len(self.final_job.cache.read_items(task, self.settings)))
        if self.checkpoints_job.acquisition:
            item_counts[ACQUISITION] = [len(self.checkpoints_job.acquisition.contexts)]

        mismatches = []
        missing_by_source: dict[str, list[str]] = {}
        for name, suite in protocol_2026.SUITES.items():
            counts = item_counts.get(name)
            if counts is None:
                missing_by_source.setdefault(suite.source, []).append(f"{suite.title} ({suite.files})")
            elif (len(counts), sum(counts)) != (suite.task_count, suite.item_count):
                mismatches.append(suite.describe_size_mismatch(len(counts), sum(counts)))
        shortfalls = [f"These suites are not of the official size: {'; '.join(mismatches)}."] if mismatches else []
        for source, missing in missing_by_source.items():
            shortfalls.append(f"The tasks lack {', '.join(missing)}. The files come from {source}.")
        return shortfalls


def _describe_ineligibility(model_name: str, run: PretrainingRun) -> str:
    """Return why the inferred track of `run` is none of `SUBMISSION_TRACKS`."""
    eligible = [track for track in list_eligible_tracks(run) if track in SUBMISSION_TRACKS]
    if not eligible:
        violations = list_violations(run, TRACKS[SUBMISSION_TRACKS[-1]])
        return f"{model_name} is within the limits of no track. {' '.join(violations)}"
    words_seen, corpus_words = run.manifest["words_seen"], run.manifest["corpus_words"]
    return (
        f"{model_name} has seen {words_seen:,} words, which is over ten epochs of its corpus of {corpus_words:,}. "
        f"The call for papers counts that limit in words, and allows {TRACKS[eligible[0]].max_words_seen:,} in "
        f"{eligible[0]}. To use that count, give --track {eligible[0]}."
    )
