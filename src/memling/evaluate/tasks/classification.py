"""The fine-tuning tasks: (Super)GLUE and MSGS of BabyLM 2023, and the seven (Super)GLUE tasks of 2026."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from memling.errors import InputError, format_truncated_list
from memling.evaluate.challenge import protocol_2023
from memling.evaluate.challenge.protocol_2023 import GLUE
from memling.evaluate.finetuning.protocols import CONFIG_2023, CONFIGS_2026, FinetuningConfig
from memling.evaluate.finetuning.training import finetune_classifier
from memling.evaluate.task_files import TaskFile
from memling.evaluate.tasks.base import Scorer, Task, TaskFormat
from memling.lm.scoring.sentences import clean_text
from memling.runs.progress import log

FILE_NAMES_2023 = {
    name for task in protocol_2023.CLASSIFICATION_SPECS for name in protocol_2023.get_split_filenames(task)
}


class Classification(TaskFormat):
    title = "Fine-tuning"
    description = (
        "Each task was scored on its validation file, which also chose the checkpoint, as in the 2023 protocol."
    )
    table = "predictions"
    trains_model = True

    def recognises(self, file: TaskFile) -> bool:
        """Several tasks have the same fields, so only its official name tells a file's task and split."""
        return file.name in FILE_NAMES_2023 and file.suffix in (".json", "")

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        names = {name: protocol_2023.get_split_filenames(name) for name in protocol_2023.CLASSIFICATION_SPECS}
        tasks = []
        for name, split_files in _match_split_files(files, names, ".json").items():
            metric = protocol_2023.CLASSIFICATION_SPECS[name].metric
            # Guessing scores an MCC of 0. What it scores by accuracy or F1 depends on the classes' shares.
            tasks.append(
                Task(
                    protocol_2023.SUITE_OF_TASK[name], name, self, split_files, metric, 0.0 if metric == "mcc" else None
                )
            )
        return tasks

    def read(self, task: Task) -> pd.DataFrame:
        return read_examples(task.files[1], task.name)

    def score(self, items: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        task = scorer.task
        if not items["scored"].any():
            raise InputError(f"{task.files[1]}: none of the rows used has the condition 'test'.")
        training = task.sample(read_examples(task.files[0], task.name), scorer.settings)
        class_count = protocol_2023.CLASSIFICATION_SPECS[task.name].class_count
        # The protocol chooses by F1 wherever there are two classes, whatever it then reports.
        return _finetune_task(
            training, items, class_count, "f1" if class_count == 2 else "accuracy", CONFIG_2023, scorer
        )


def _finetune_task(
    training: pd.DataFrame,
    validation: pd.DataFrame,
    class_count: int,
    selection_metric: str,
    protocol: FinetuningConfig,
    scorer: Scorer,
) -> pd.DataFrame:
    """Fine-tune the scorer's model by `protocol`, with the user's settings applied to it."""
    return finetune_classifier(
        training,
        validation,
        class_count,
        selection_metric,
        protocol.with_settings(dict(scorer.settings)),
        task_name=scorer.task.name,
        pretrained=scorer.pretrained,
        device=scorer.device,
        checkpoint=scorer.checkpoint,
        advance=scorer.advance,
    )


def _match_split_files(
    files: Sequence[TaskFile], names: Mapping[str, tuple[str, str]], suffix: str
) -> dict[str, tuple[TaskFile, TaskFile]]:
    """Return the training and validation files of each task that has both. `names` has their names, by task."""
    by_name: dict[str, TaskFile] = {}
    for file in files:
        if file.name in by_name:
            raise InputError(f"Both {by_name[file.name]} and {file} were found. Name only one of their directories.")
        by_name[file.name] = file
    pairs, missing = {}, []
    for task, (training, validation) in names.items():
        if training in by_name and validation in by_name:
            pairs[task] = (by_name[training], by_name[validation])
        elif training in by_name or validation in by_name:
            missing.append((validation if training in by_name else training) + suffix)
    if missing:
        log.warning(
            "Some fine-tuning tasks are skipped, since these files are missing: %s.",
            format_truncated_list(dict.fromkeys(missing)),
        )
    return pairs


def read_examples(file: TaskFile, task: str, clean: Callable[[str], str] = clean_text) -> pd.DataFrame:
    """Return each row's `segments` and `label`, and whether it is `scored`: in MSGS, only the test condition is."""
    spec, rows = protocol_2023.CLASSIFICATION_SPECS[task], {}
    for line, record in file.records():
        texts = {field: value for field, value in record.items() if isinstance(value, str)}
        try:
            segments = tuple(clean(template.format_map(texts)) for template in spec.segments)
            scored = task not in protocol_2023.MSGS or record["condition"] == "test"
            label = record["label"]
        except KeyError as error:
            raise InputError(f"{file}, line {line}: the field {error} is missing or empty.") from None
        if label not in range(spec.class_count):
            raise InputError(f"{file}, line {line}: the label {label!r} is not one of 0 to {spec.class_count - 1}.")
        rows[line] = (segments, int(label), scored)
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=["segments", "label", "scored"])


SUITE_2026 = "glue_2026"
FILE_NAMES_2026 = {task: (f"{task}.train", f"{task}.valid") for task in CONFIGS_2026}


class Glue2026(TaskFormat):
    title = "Fine-tuning"
    description = (
        "The challenge's head classified each example from its last token. Each task was scored on its validation "
        "file, which also chose the epoch, as in the 2026 protocol."
    )
    table = "predictions"
    trains_model = True

    def recognises(self, file: TaskFile) -> bool:
        """A DataFrame has no suffix to tell it from one of 2023, so it has a name like "glue_2026/rte.train"."""
        is_of_2026 = file.suffix == ".jsonl" or (file.suffix == "" and file.directory_name == SUITE_2026)
        return is_of_2026 and any(file.name in names for names in FILE_NAMES_2026.values())

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        pairs = _match_split_files(files, FILE_NAMES_2026, ".jsonl")
        return [
            Task(SUITE_2026, name, self, split_files, GLUE[name].metric, None) for name, split_files in pairs.items()
        ]

    def read(self, task: Task) -> pd.DataFrame:
        """The training file is read too, so that `submit` validates it before any evaluation."""
        _, validation = (_read_raw_examples(file, task.name) for file in task.files)
        return validation

    def score(self, items: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        task = scorer.task
        training = task.sample(_read_raw_examples(task.files[0], task.name), scorer.settings)
        return _finetune_task(
            training, items, GLUE[task.name].class_count, task.metric, CONFIGS_2026[task.name], scorer
        )


def _read_raw_examples(file: TaskFile, task: str) -> pd.DataFrame:
    """Read examples without normalising special spaces, as the challenge of 2026 does."""
    return read_examples(file, task, clean=str)
