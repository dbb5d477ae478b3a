"""Finding the tasks among a user's files and DataFrames."""

import inspect
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from memling.errors import InputError, format_suggestions, format_truncated_list
from memling.evaluate.acquisition import curves
from memling.evaluate.challenge.protocol_2026 import ACQUISITION
from memling.evaluate.metrics import METRICS
from memling.evaluate.settings import TaskSettings
from memling.evaluate.task_files import JSON_SUFFIXES, TaskFile
from memling.evaluate.tasks import FORMATS, Task, TaskFormat
from memling.files.inputs import Fingerprint, TableArg
from memling.files.paths import find_files
from memling.files.sheets import TABLE_SUFFIXES
from memling.runs.classes import compute_class_fingerprints, get_class_name, load_class
from memling.runs.progress import log

TasksArg = TableArg | Iterable[TableArg] | Mapping[str, pd.DataFrame]
"""Files, directories and DataFrames; or DataFrames by their names, each "task" or "suite/task"."""
SuitesArg = str | Iterable[str] | None

SUFFIXES = (*JSON_SUFFIXES, ".txt", *TABLE_SUFFIXES)
DOCUMENTATION = re.compile(r"(readme|licen[cs]e)([._ -].*)?", re.IGNORECASE)
FRAME_NAME = re.compile(r"(?:(\w[\w. -]*)/)?(\w[\w. -]*)")
RUN_TABLES = ("scores", "suites", "phenomena", "overall", "published", "aoa_surprisals", "reading_slopes")
HINT = (
    "A task of your own is a table or a JSON-lines file with the fields sentence_good and sentence_bad, "
    "or with context, continuation_1, continuation_2 and right."
)


class DiscoveredTasks(NamedTuple):
    tasks: list[Task]
    """Those that need no training come first."""
    acquisition_files: tuple[Path, Path] | None
    """The contexts and the children's curves of the 2026 age of acquisition, which is no task for a single model."""


def find_tasks(task_sources: TasksArg, settings: TaskSettings | None = None) -> list[Task]:
    """Return the tasks for a single model in `task_sources`. Directories are searched recursively."""
    tasks, acquisition_files = discover_tasks(task_sources, settings or TaskSettings())
    if acquisition_files:
        reason = "The age of acquisition of 2026 needs a model's learning curves, which `evaluate --checkpoints` gives."
        if not tasks:
            raise InputError(reason)
        log.warning("%s It is skipped.", reason)
    return tasks


def discover_tasks(task_sources: TasksArg, settings: TaskSettings) -> DiscoveredTasks:
    paths, frames = _split_paths_and_frames(task_sources)
    candidate_paths, skipped_paths = find_files(paths, SUFFIXES)
    acquisition_files = curves.find_acquisition_files(candidate_paths)
    if acquisition_files:
        candidate_paths = [
            path for path in candidate_paths if path.name not in {file.name for file in acquisition_files}
        ]
    files = [
        TaskFile.from_path(path, settings.encoding)
        for path in candidate_paths
        if not DOCUMENTATION.fullmatch(path.name)
    ]
    unmatched, tasks = files + frames, []
    for task_format in load_formats(settings):
        matched = [file for file in unmatched if task_format.recognises(file)]
        unmatched = [file for file in unmatched if file not in matched]
        tasks += task_format.tasks(matched)

    explicit_sources = [str(file) for file in unmatched if file in frames or file.path in paths]
    if explicit_sources or not (tasks or acquisition_files):
        sources = format_truncated_list(explicit_sources or map(str, paths + frames))
        raise InputError(f"No tasks in {sources or 'an empty list'}. {HINT}")
    unread = [path.name for path in skipped_paths + [file.path for file in unmatched]]
    unread = [name for name in unread if not DOCUMENTATION.fullmatch(name)]
    if unread:
        log.warning("Not read as tasks: %s.", format_truncated_list(unread, 3))
    tasks = _deduplicate_tasks(tasks)
    _check_metrics(tasks)
    position = {file: index for index, file in enumerate(files + frames)}
    zero_shot = [task for task in tasks if not task.format.trains_model]
    zero_shot.sort(key=lambda task: (task.format.needs_corpus, len(task.files), position[task.files[0]]))
    return DiscoveredTasks(zero_shot + [task for task in tasks if task.format.trains_model], acquisition_files)


def choose_tasks(tasks: Sequence[Task], suites: SuitesArg, has_corpus: bool) -> list[Task]:
    """Return the tasks of `suites`, or all if it is None. Those that need a missing corpus are skipped unless named."""
    chosen = list(tasks)
    if suites is not None:
        requested_suites = _parse_requested_suites(suites, {task.suite for task in tasks})
        chosen = [task for task in tasks if task.suite in requested_suites]
    needing_corpus = [task for task in chosen if task.format.needs_corpus and not has_corpus]
    if needing_corpus:
        title = needing_corpus[0].format.title
        if suites is not None or len(needing_corpus) == len(chosen):
            raise InputError(f"{title} needs speech to find the words in. Give it with --corpus.")
        log.warning("%s is skipped, since it needs --corpus.", title)
    return [task for task in chosen if task not in needing_corpus]


def choose_checkpoint_tasks(discovered: DiscoveredTasks, suites: SuitesArg, has_corpus: bool) -> DiscoveredTasks:
    """Like `choose_tasks`, but a fine-tuning suite is slow at every checkpoint, so `suites` must name it."""
    tasks, acquisition_files = discovered
    if suites is None:
        finetuned_suites = format_truncated_list(
            dict.fromkeys(task.suite for task in tasks if task.format.trains_model)
        )
        tasks = [task for task in tasks if not task.format.trains_model]
        if finetuned_suites:
            reason = f"Checkpoints are fine-tuned on {finetuned_suites} only if --suites says so."
            if not tasks and not acquisition_files:
                raise InputError(reason)
            log.warning(reason)
        return DiscoveredTasks(choose_tasks(tasks, None, has_corpus), acquisition_files)
    requested_suites = _parse_requested_suites(
        suites, {task.suite for task in tasks} | ({ACQUISITION} if acquisition_files else set())
    )
    task_suites = requested_suites - {ACQUISITION}
    return DiscoveredTasks(
        choose_tasks(tasks, task_suites, has_corpus) if task_suites else [],
        acquisition_files if ACQUISITION in requested_suites else None,
    )


def load_formats(settings: TaskSettings) -> list[TaskFormat]:
    """Instantiate the classes of the setting `task_formats`, followed by those of `FORMATS`."""
    classes = {get_class_name(value): load_class("task_formats", value, FORMATS) for value in settings.task_formats}
    formats = []
    for name, cls in (classes | FORMATS).items():
        if not issubclass(cls, TaskFormat) or inspect.isabstract(cls):
            raise InputError(f"Setting task_formats: {name} must be a subclass of TaskFormat, with a method `score`.")
        if cls.table in RUN_TABLES or not cls.table.isidentifier():
            raise InputError(f"Setting task_formats: {name} cannot call its table {cls.table!r}. Choose another name.")
        task_format = cls()
        task_format.name = name
        formats.append(task_format)
    return formats


def compute_format_fingerprints(settings: TaskSettings) -> list[Fingerprint]:
    """Return the fingerprints of the user's format classes, so that a run cannot resume with other code."""
    return [
        fingerprint
        for each in load_formats(settings)
        for fingerprint in compute_class_fingerprints("task_formats", type(each))
    ]


def _parse_requested_suites(suites: str | Iterable[str], available: set[str]) -> set[str]:
    requested_suites = {suite.strip() for suite in (suites.split(",") if isinstance(suites, str) else suites)}
    if not requested_suites or requested_suites - available:
        unknown = min(requested_suites - available, default="")
        raise InputError(f"The tasks have no suite {unknown!r}. {format_suggestions(unknown, available)}")
    return requested_suites


def _split_paths_and_frames(task_sources: TasksArg) -> tuple[list[Path], list[TaskFile]]:
    if isinstance(task_sources, Mapping):
        return [], [_wrap_frame(name, frame) for name, frame in task_sources.items()]
    sources = [task_sources] if isinstance(task_sources, str | os.PathLike | pd.DataFrame) else list(task_sources)
    frames = [source for source in sources if isinstance(source, pd.DataFrame)]
    paths = [Path(source) for source in sources if not isinstance(source, pd.DataFrame)]
    return paths, [_wrap_frame(f"task_{number}", frame) for number, frame in enumerate(frames, 1)]


def _wrap_frame(name: str, frame: pd.DataFrame) -> TaskFile:
    match = FRAME_NAME.fullmatch(str(name))
    if not match or not isinstance(frame, pd.DataFrame):
        raise InputError(f"Task {name!r}: give a DataFrame, under a name like 'agreement' or 'my_suite/agreement'.")
    return TaskFile(frame, match[2], suffix="", directory_name=match[1] or "tasks")


def _deduplicate_tasks(tasks: Sequence[Task]) -> list[Task]:
    """Return one task for each key. The challenge's directories have some files twice."""
    tasks_by_key: dict[str, list[Task]] = {}
    for task in tasks:
        tasks_by_key.setdefault(task.key, []).append(task)
    for key, duplicates in tasks_by_key.items():
        if len(duplicates) > 1 and len({tuple(task.hash_files()) for task in duplicates}) > 1:
            files = format_truncated_list(str(task.files[0]) for task in duplicates)
            raise InputError(
                f"{len(duplicates)} files would all be the task {key} ({files}). Rename one, or score them apart."
            )
    return [duplicates[0] for duplicates in tasks_by_key.values()]


def _check_metrics(tasks: Sequence[Task]) -> None:
    unit_of_suite: dict[str, str] = {}
    for task in tasks:
        if task.metric not in METRICS:
            raise InputError(
                f"{task.format.name} has an unknown metric. {format_suggestions(str(task.metric), METRICS)}"
            )
        unit = METRICS[task.metric].unit
        if unit_of_suite.setdefault(task.suite, unit) != unit:
            raise InputError(f"The suite {task.suite} would average {unit} with other units. Move {task.files[0]}.")
