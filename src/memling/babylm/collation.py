"""The submission file of BabyLM 2026, in the layout that the challenge's own collator gives it."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from memling.evaluate.challenge import protocol_2026
from memling.evaluate.manifest import CheckpointsRun, EvaluationRun
from memling.evaluate.metrics import compute_metric
from memling.evaluate.results import TaskResult, group_by_suite, load_results

BACKENDS = {"masked": "mlm", "causal": "causal", "mntp": "mntp"}
"""The challenge's names for the kinds of model."""

Results = list[TaskResult]
FieldBuilder = Callable[[Results], dict[str, Any]]


def format_submission_filename(model_kind: str) -> str:
    return f"all_full_preds_and_fast_scores_{BACKENDS[model_kind]}.json"


def collate_submission(
    final_run: EvaluationRun, checkpoints_run: CheckpointsRun | None, checkpoints: Sequence[str]
) -> dict[str, Any]:
    """Return the file's content. A missing or wrongly sized task is None, which the challenge scores as 0.

    Args:
        final_run: The evaluation of the final model.
        checkpoints_run: The evaluation of its checkpoints.
        checkpoints: The checkpoints that have an entry in the file.
    """
    results = _load_official_results(final_run)
    content: dict[str, Any] = _build_fields(results, PREDICTION_FIELDS)
    content |= _build_acquisition_fields(checkpoints_run, checkpoints)
    content["glue"] = _format_predictions_by_task(
        _select_results(results, "glue_2026"), lambda items: items["prediction"].astype(int)
    )
    runs = (
        {
            name: EvaluationRun.load(checkpoints_run.get_checkpoint_directory(name))
            for name in checkpoints_run.manifest["checkpoints"]
        }
        if checkpoints_run
        else {}
    )
    fast_scores = [
        _build_fields(_load_official_results(runs[name]) if name in runs else [], FAST_SCORE_FIELDS)
        for name in checkpoints
    ]
    content["fast_eval_results"] = {key: [scores[key] for scores in fast_scores] for key in FAST_SCORE_FIELDS}
    return content


def _load_official_results(run: EvaluationRun) -> Results:
    """Load the results of the tasks that have the official size."""
    official = []
    for suite, results in group_by_suite(load_results(run)).items():
        names = protocol_2026.SUITES[suite].select_official_tasks(
            {result.name: len(result.items) for result in results}
        )
        official += [result for result in results if result.name in names]
    return official


def _build_fields(results: Results, fields: dict[str, tuple[str, FieldBuilder]]) -> dict[str, Any]:
    content = {}
    for key, (name, build_field) in fields.items():
        matching = _select_results(results, name)
        content[key] = build_field(matching) if matching else None
    return content


def _select_results(results: Results, suite_or_task: str) -> Results:
    return [result for result in results if suite_or_task in (result.suite, result.key)]


def _get_answers(items: pd.DataFrame) -> pd.Series[str]:
    """Return the text that the model chose in each item."""
    if "answer" in items:
        return items["answer"]
    return items["sentence_good"].where(items["choice"] == 0, items["sentence_bad"])


def _format_predictions_by_task(
    results: Results, predict: Callable[[pd.DataFrame], pd.Series[Any]] = _get_answers
) -> dict[str, Any]:
    return {result.name: _build_prediction_records(result.name, predict(result.items).tolist()) for result in results}


def _format_predictions_by_example(results: Results) -> dict[str, Any]:
    items = results[0].items
    return {
        name: _build_prediction_records(name, [answer])
        for name, answer in zip(items["example_id"], items["answer"], strict=True)
    }


def _build_prediction_records(name: str, predictions: list[Any]) -> dict[str, Any]:
    return {"predictions": [{"id": f"{name}_{index}", "pred": each} for index, each in enumerate(predictions)]}


def _format_reading_surprisals(results: Results) -> dict[str, Any]:
    """Both tasks have the same words and surprisals."""
    names = {"row": "id", "surprisal": "pred", "previous_surprisal": "prev_pred"}
    return {"reading": {"predictions": results[0].items[list(names)].rename(columns=names).to_dict("records")}}


def _has_official_acquisition(checkpoints_run: CheckpointsRun, checkpoints: Sequence[str]) -> bool:
    """Whether each of `checkpoints` has a surprisal for the official number of contexts."""
    if "aoa_score" not in checkpoints_run.manifest:
        return False
    context_counts = checkpoints_run.table("aoa_surprisals")["checkpoint"].value_counts().to_dict()
    return context_counts == dict.fromkeys(checkpoints, protocol_2026.SUITES[protocol_2026.ACQUISITION].item_count)


def _build_acquisition_fields(checkpoints_run: CheckpointsRun | None, checkpoints: Sequence[str]) -> dict[str, Any]:
    if checkpoints_run is None or not _has_official_acquisition(checkpoints_run, checkpoints):
        return {"aoa_surprisals": None, "aoa": None}
    table = checkpoints_run.table("aoa_surprisals").merge(
        checkpoints_run.table("aoa_contexts"), how="left", on=["word", "context_id"]
    )
    table = table.rename(columns={"checkpoint": "step", "words_seen": "word_count", "word": "target_word"})
    steps = table["step"].nunique()
    metadata = {
        "model_name": checkpoints_run.manifest["model"],
        "use_bos_only": False,
        "total_steps": steps,
        "completed_steps": steps,
    }
    records = table[["step", "word_count", "target_word", "context_id", "context", "surprisal"]].to_dict("records")
    return {
        "aoa_surprisals": {"metadata": metadata, "results": records},
        "aoa": {"aoa": checkpoints_run.manifest["aoa_score"]},
    }


def _compute_accuracy(result: TaskResult) -> float:
    """Return the accuracy as the challenge computes it: ties are broken at random, and no item is excluded."""
    items = result.items
    if "right" in items:
        return float((items["choice"] == items["right"]).mean())
    return float((_get_answers(items) == items["sentence_good"]).mean())


def _compute_task_accuracies(results: Results) -> dict[str, Any]:
    return {result.name: _compute_accuracy(result) for result in results}


def _compute_piqa_accuracies(results: Results) -> dict[str, Any]:
    return {f"global_piqa_{result.name}": _compute_accuracy(result) for result in results}


def _compute_reading_gains(results: Results) -> dict[str, Any]:
    names = {"self_paced": "spr", "eye_tracking": "rt"}
    return {names[result.name]: compute_metric(*result.sample) / 100 for result in results}


PREDICTION_FIELDS: dict[str, tuple[str, FieldBuilder]] = {
    "blimp": ("blimp_2024", _format_predictions_by_task),
    "blimp_supplement": ("supplement_2024", _format_predictions_by_task),
    "ewok": ("ewok", _format_predictions_by_task),
    "entity_tracking_filtered": ("entity_tracking", _format_predictions_by_task),
    "comps": ("comps", _format_predictions_by_task),
    "global_piqa_parallel": ("global_piqa/parallel", _format_predictions_by_example),
    "global_piqa_nonparallel": ("global_piqa/nonparallel", _format_predictions_by_example),
    "reading": ("reading", _format_reading_surprisals),
}
"""For each key of the file, the suite or task that fills it, and the function that builds its value."""
FAST_SCORE_FIELDS: dict[str, tuple[str, FieldBuilder]] = {
    "blimp": ("blimp_fast", _compute_task_accuracies),
    "blimp_supplement": ("supplement_fast", _compute_task_accuracies),
    "ewok": ("ewok_fast", _compute_task_accuracies),
    "entity_tracking_filtered": ("entity_tracking_fast", _compute_task_accuracies),
    "global_piqa_parallel": ("global_piqa/parallel", _compute_piqa_accuracies),
    "global_piqa_nonparallel": ("global_piqa/nonparallel", _compute_piqa_accuracies),
    "reading": ("reading", _compute_reading_gains),
}
"""The same for `fast_eval_results`, which has a list with an entry for each checkpoint."""
