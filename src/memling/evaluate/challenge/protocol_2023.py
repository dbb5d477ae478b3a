"""The 39 tasks of BabyLM 2023: their files, inputs and metrics, and the format of the submission file."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from memling.evaluate.results import TaskResult

BLIMP = (
    "anaphor_agreement argument_structure binding control_raising determiner_noun_agreement ellipsis filler_gap "
    "irregular_forms island_effects npi_licensing quantifiers subject_verb_agreement"
).split()
SUPPLEMENT = "hypernym qa_congruence_easy qa_congruence_tricky subject_aux_inversion turn_taking".split()
MSGS = (
    "main_verb_control control_raising_control syntactic_category_control relative_position_control "
    "lexical_content_the_control main_verb_lexical_content_the main_verb_relative_token_position "
    "control_raising_lexical_content_the control_raising_relative_token_position "
    "syntactic_category_lexical_content_the syntactic_category_relative_position"
).split()


@dataclass(frozen=True)
class ClassificationSpec:
    """The input and metric of a fine-tuning task. Each of `segments` is a template over a row's fields."""

    segments: tuple[str, ...]
    metric: str = "accuracy"
    class_count: int = 2


GLUE = {
    "cola": ClassificationSpec(("{sentence}",), "mcc"),
    "sst2": ClassificationSpec(("{sentence}",)),
    "mrpc": ClassificationSpec(("{sentence1}", "{sentence2}"), "f1"),
    "qqp": ClassificationSpec(("{question1}", "{question2}"), "f1"),
    "mnli": ClassificationSpec(("{premise}", "{hypothesis}"), class_count=3),
    "mnli-mm": ClassificationSpec(("{premise}", "{hypothesis}"), class_count=3),
    "qnli": ClassificationSpec(("{question}", "{sentence}")),
    "rte": ClassificationSpec(("{sentence1}", "{sentence2}")),
    "boolq": ClassificationSpec(("{question}", "{passage}")),
    "multirc": ClassificationSpec(("Question: {question} Answer: {answer}", "{paragraph}")),
    "wsc": ClassificationSpec(('Does "{span2_text}" refer to "{span1_text}" in this passage?', "{text}")),
}
CLASSIFICATION_SPECS = GLUE | dict.fromkeys(MSGS, ClassificationSpec(("{sentence}",), "mcc"))
SUITES = {"blimp": BLIMP, "supplement": SUPPLEMENT, "glue": list(GLUE), "msgs": MSGS}
SUITE_OF_TASK = {task: suite for suite, tasks in SUITES.items() for task in tasks}


def get_split_filenames(task: str) -> tuple[str, str]:
    """Return the names, without .json, of a fine-tuning task's training and validation files."""
    split = {"mnli": "validation_matched", "mnli-mm": "validation_mismatched"}.get(task, "validation")
    stem = task.removesuffix("-mm")
    return f"{stem}.train", f"{stem}.{split}"


def format_submission_lines(results: list[TaskResult]) -> list[str]:
    """Return a JSON line for each of the 39 tasks that is among `results`."""
    by_key = {result.key: result for result in results if result.format in PREDICTIONS}
    lines = []
    for task, suite in SUITE_OF_TASK.items():
        result = by_key.get(f"{suite}/{task}")
        if result is None:
            continue
        chosen = PREDICTIONS[result.format](result.items).tolist()
        rows = zip(result.items["row"], chosen, strict=True)
        predictions = [{"id": f"{task}_{row}", "pred": prediction} for row, prediction in rows]
        lines.append(json.dumps({"task": suite, "sub_task": task, "predictions": predictions}) + "\n")
    return lines


def _get_chosen_sentences(items: pd.DataFrame) -> pd.Series[str]:
    """Return the more probable sentence of each pair. Ties alternate between the bad and the good one."""
    tied = items["correct"] == 0.5
    good_is_chosen = (items["correct"] == 1) | (tied & (tied.cumsum() % 2 == 0))
    return items["sentence_good"].where(good_is_chosen, items["sentence_bad"])


def _get_predicted_classes(items: pd.DataFrame) -> pd.Series[int]:
    return items["prediction"]


PREDICTIONS: dict[str, Callable[[pd.DataFrame], pd.Series[Any]]] = {
    "blimp_2023": _get_chosen_sentences,
    "classification": _get_predicted_classes,
}
