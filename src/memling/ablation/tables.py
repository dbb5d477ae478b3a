"""The tables that gather the results of an ablation's models, with the losses that compare with the baseline's.

A loss per token is not comparable across tokenizers or objectives. A causal model's loss per character is.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer

from memling.ablation.differences import NATS, VALIDATION_LOSS
from memling.ablation.manifest import AblationRun, AblationTrial
from memling.corpus.lines import Lines
from memling.evaluate.manifest import EvaluationRun
from memling.evaluate.reading_times.slopes import compute_reading_slopes
from memling.evaluate.results import get_suite_chance, get_suite_records, get_suite_unit, load_results
from memling.lm.loading import load_pretrained
from memling.lm.scoring.sentences import TextScorer
from memling.lm.tokenizer_files import read_tokenizer
from memling.pretrain.data.packing import DELIMITER_COUNT
from memling.pretrain.manifest import PretrainingRun
from memling.pretrain.tokenizers.bpe import build_post_processor


def gather_reading_slopes(run: AblationRun, trials: Iterable[AblationTrial]) -> pd.DataFrame:
    """Return the reading slopes of all models, with their `condition` and `seed`."""
    tables = {
        (trial.condition, trial.seed): compute_reading_slopes(
            load_results(EvaluationRun.load(run.get_evaluation_directory(trial)))
        )
        for trial in trials
    }
    return pd.concat(tables, names=["condition", "seed"]).reset_index(["condition", "seed"])


def gather_result_tables(
    run: AblationRun, models: Mapping[AblationTrial, PretrainingRun], losses: Mapping[str, Losses]
) -> dict[str, pd.DataFrame]:
    """Return the tables `runs`, `task_scores` and `scores`. The last treats each of `losses` as one more suite."""
    runs, tasks, suites = [], [], []
    for trial, model in models.items():
        labels = {"condition": trial.condition, "seed": trial.seed}
        last_step = model.table("training").iloc[-1]
        runs.append(
            {
                **labels,
                "steps": int(last_step["step"]),
                "tokens_seen": int(last_step["tokens_seen"]),
                "words_seen": int(last_step["words_seen"]),
                VALIDATION_LOSS: last_step[VALIDATION_LOSS],
                "corpus_words": model.manifest["corpus_words"],
                "vocabulary": model.manifest["vocabulary"],
                "parameters": model.manifest["parameters"],
            }
        )
        evaluation = EvaluationRun.load(run.get_evaluation_directory(trial))
        tasks += [{**labels, **row} for row in evaluation.table("scores").to_dict("records")]
        for suite, score in evaluation.table("suites")[["suite", "score"]].itertuples(index=False):
            records = get_suite_records(evaluation, suite)
            suites.append(
                (trial.condition, trial.seed, suite, score, get_suite_chance(records), get_suite_unit(records))
            )
        for name, values in losses.items():
            if trial in values:
                suites.append((trial.condition, trial.seed, name, values[trial], None, NATS))
    scores = pd.DataFrame(suites, columns=["condition", "seed", "suite", "score", "chance", "unit"])
    return {"runs": pd.DataFrame(runs), "task_scores": pd.DataFrame(tasks), "scores": scores.astype({"chance": float})}


Losses = dict[AblationTrial, float]


def get_validation_losses(models: Mapping[AblationTrial, PretrainingRun], baseline: str) -> Losses:
    """Return the loss per token of the conditions that, with every seed, had the same targets as the baseline."""
    validations = {trial: model.manifest["validation"] for trial, model in models.items()}
    excluded = set()
    for trial, validation in validations.items():
        reference = validations[AblationTrial(baseline, trial.seed)]
        # A model that recorded no task is of a named condition, and those all share one.
        tasks = {validation.get("task"), reference.get("task")} - {None, ""}
        if not validation or not reference or len(tasks) > 1:
            excluded.add(trial.condition)
    losses = {trial: validation["loss"] for trial, validation in validations.items() if "loss" in validation}
    return _select_comparable(losses, excluded, baseline)


def compute_losses_per_character(
    models: Mapping[AblationTrial, PretrainingRun],
    validation_lines: Mapping[str, Lines],
    baseline: str,
    device: torch.device,
    trust_remote_code: bool,
) -> Losses:
    """Return the loss per character of the causal models with the baseline's validation lines and a lossless tokenizer.

    `validation_lines` has the lines of each causal condition. Each line is scored alone, and a line that exceeds any
    model's `row_tokens` is excluded for all.
    """
    if baseline not in validation_lines:
        return {}
    lines = validation_lines[baseline].to_pylist()
    excluded = set()
    fits_in_row: dict[AblationTrial, np.ndarray] = {}
    for trial, model in models.items():
        lengths = None
        if trial.condition in validation_lines and validation_lines[trial.condition].equals(validation_lines[baseline]):
            lengths = _count_tokens_if_lossless(read_tokenizer(model.path / "model" / "tokenizer.json"), lines)
        if lengths is None:
            excluded.add(trial.condition)
        else:
            fits_in_row[trial] = lengths + DELIMITER_COUNT <= model.manifest["settings"]["row_tokens"]

    fits_in_row = _select_comparable(fits_in_row, excluded, baseline)
    texts = [line for index, line in enumerate(lines) if all(fit[index] for fit in fits_in_row.values())]
    if not texts:
        return {}
    # A model trained on passages has no end token after each line.
    with_end = all(models[trial].manifest["settings"]["context"] == "line" for trial in fits_in_row)
    character_count = sum(map(len, texts))
    return {
        trial: _compute_total_loss(models[trial], texts, with_end, device, trust_remote_code) / character_count
        for trial in fits_in_row
    }


def _compute_total_loss(
    model: PretrainingRun, lines: list[str], with_end: bool, device: torch.device, trust_remote_code: bool
) -> float:
    """Return the loss summed over `lines`. `with_end` includes the end token, since a last token may encode the end."""
    pretrained = load_pretrained(model, trust_remote_code=trust_remote_code)
    pretrained.tokenizer.post_processor = build_post_processor(trim_offsets=False)
    sentences = TextScorer(pretrained, lines, lambda index: f"Held-out line {index + 1}")
    sentences.is_scored[sentences.offsets[1:] - 1] = with_end
    return -float(sentences.compute_log_probs(device, lambda share: None).sum())


def _count_tokens_if_lossless(tokenizer: Tokenizer, lines: list[str]) -> np.ndarray | None:
    """Return each line's token count, or None if the tokenizer drops case or text, which would lower the loss."""
    tokenizer.encode_special_tokens = True
    ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(lines, add_special_tokens=False)]
    if [text.strip() for text in tokenizer.decode_batch(ids)] != lines:
        return None
    return np.array([len(line_ids) for line_ids in ids])


def _select_comparable[Value](
    values: Mapping[AblationTrial, Value], excluded: set[str], baseline: str
) -> dict[AblationTrial, Value]:
    """Return the values of the conditions not in `excluded`, or none unless the baseline and another remain."""
    remaining = {trial: value for trial, value in values.items() if trial.condition not in excluded}
    has_pair = baseline not in excluded and any(trial.condition != baseline for trial in remaining)
    return remaining if has_pair else {}
