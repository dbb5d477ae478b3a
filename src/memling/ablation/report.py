"""The report of `ablate`."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from memling.ablation.differences import AT_CHANCE, CHARACTER_LOSS, NATS, NEGATIVE_SLOPE, VALIDATION_LOSS
from memling.ablation.manifest import AblationRun, AblationTrial
from memling.ablation.settings import PLAIN_SETTINGS
from memling.evaluate.manifest import EvaluationRun
from memling.evaluate.metrics import MONTHS, POINTS
from memling.evaluate.reading_times.report import NEGATIVE_SLOPE_TEXT
from memling.evaluate.report import describe_finetuning, describe_sampling, describe_sentence_score
from memling.files.paths import is_run_directory
from memling.lexicon.report import format_memory_methods
from memling.pretrain.manifest import PretrainingRun
from memling.pretrain.report import format_model_methods, format_tokenizer_methods, get_settings
from memling.pretrain.report import select_settings as select_pretraining_settings
from memling.pretrain.settings import PretrainSettings
from memling.reporting.figures import plot_intervals
from memling.reporting.formatting import format_input_names, format_list
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text

DIGITS = {POINTS: 1, MONTHS: 2, NATS: 3}
UNIT_CAPTIONS = {POINTS: "Higher is better.", MONTHS: "The error is in months. Lower is better."}
LOSS_CAPTIONS = {
    VALIDATION_LOSS: "The loss is in nats per token, on the same unshaped lines. Lower is better.",
    CHARACTER_LOSS: "The loss is in nats per character, on the same lines, each scored alone. Lower is better.",
}
EXCLUSION_REASONS = {
    VALIDATION_LOSS: "other tokens were predicted",
    CHARACTER_LOSS: "that takes a causal model, the same held-out lines and a tokenizer that loses nothing",
}

_render = partial(render_text, "ablation/report.jinja")


def format_findings(run: AblationRun) -> list[str]:
    baseline = run.manifest["settings"]["baseline"]
    means, differences = run.table("means"), run.table("differences")
    baseline_scores = means[means["condition"] == baseline].set_index("suite")["score"]
    findings = []
    for suite, rows in differences[differences["reference"] == baseline].groupby("suite", sort=False):
        contrasts = rows.to_dict("records")
        headline = next((row for row in contrasts if row["condition"] == "all"), contrasts[0])
        conditions_by_verdict = rows.groupby("verdict")["condition"].agg(list)
        finding = _render(
            "finding",
            suite=str(suite),
            baseline=baseline,
            baseline_score=baseline_scores[str(suite)],
            headline=headline,
            number_format=f".{DIGITS[headline['unit']]}f",
            may_be_at_chance=headline["verdict"].endswith(AT_CHANCE),
            untested=conditions_by_verdict.get(NEGATIVE_SLOPE),
            negative_slope_text=NEGATIVE_SLOPE_TEXT,
            better=conditions_by_verdict.get("better"),
            worse=conditions_by_verdict.get("worse"),
        )
        findings.append(finding)
    return findings


def build_sections(run: AblationRun) -> list[Section]:
    differences = run.table("differences")
    labelled = differences.assign(name=differences["condition"] + " - " + differences["reference"])
    figure = plot_intervals(dict(list(labelled.groupby("suite", sort=False))), "name", "change", 0)
    return [
        Section("Differences", _render("differences_caption", baseline=run.manifest["settings"]["baseline"]), figure),
        *(_build_suite_section(run, str(suite), rows) for suite, rows in differences.groupby("suite", sort=False)),
        _build_budget_section(run),
    ]


def _build_suite_section(run: AblationRun, suite: str, differences: pd.DataFrame) -> Section:
    means, unit = run.table("means"), differences["unit"].iloc[0]
    tables = {
        "Means": means[means["suite"] == suite].drop(columns=["suite", "chance", "unit"]),
        "Paired differences": differences.drop(columns=["suite", "unit"]),
    }
    if suite == "reading" and "reading_slopes" in run.tables:
        slopes = run.table("reading_slopes").pivot_table("slope", ["condition", "seed"], "measure", sort=False)
        tables["Slopes of surprisal, in ms per nat"] = slopes.reset_index().rename_axis(columns=None)
    caption = LOSS_CAPTIONS[suite] if unit == NATS else UNIT_CAPTIONS[unit]
    return Section(suite.replace("_", " "), caption, tables=tables, digits=DIGITS[unit])


def _build_budget_section(run: AblationRun) -> Section:
    runs = run.table("runs")
    runs["times_corpus"] = runs["words_seen"] / runs["corpus_words"].fillna(run.manifest["corpus_words"])
    by_condition = runs.groupby("condition", sort=False)
    count_columns = ["vocabulary", "parameters", "steps", "tokens_seen", "words_seen"]
    budgets = by_condition[count_columns].mean().dropna(axis="columns").round().astype(int)
    budgets["times_corpus"] = by_condition["times_corpus"].mean()
    caption = _render(
        "budget_caption",
        baseline=run.manifest["settings"]["baseline"],
        excluded=_find_excluded_conditions(run),
        reasons=EXCLUSION_REASONS,
    )
    return Section("Budgets", caption, tables={"": budgets.reset_index()}, digits=2)


def _find_excluded_conditions(run: AblationRun) -> dict[str, list[str]]:
    """Return, for each kind of loss, the conditions whose value cannot be compared with the baseline's."""
    baseline, scores = run.manifest["settings"]["baseline"], run.table("scores")
    conditions = run.table("runs").dropna(subset=VALIDATION_LOSS)["condition"].unique()
    excluded = {}
    for loss in EXCLUSION_REASONS:
        compared = set(scores.loc[scores["suite"] == loss, "condition"])
        missing = [name for name in conditions if name != baseline and name not in compared]
        if missing and (compared or loss == VALIDATION_LOSS):
            excluded[loss] = missing
    return excluded


def format_methods(run: AblationRun) -> str:
    conditions = run.manifest["settings"]["conditions"]
    seeds = run.table("runs")["seed"].unique().tolist()
    is_named = isinstance(conditions, list)
    return _render(
        "methods",
        is_named=is_named,
        conditions=conditions if is_named else [_describe_condition(*item) for item in conditions.items()],
        corpus=format_input_names(run.manifest),
        seed_count=len(seeds),
        models=_describe_trials(run, [AblationTrial(condition, seeds[0]) for condition in conditions]),
    )


def _describe_condition(name: str, overrides: Mapping[str, Any]) -> str:
    assignments = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in overrides.items())
    return f"{name} ({assignments or 'no change'})"


def _describe_trials(run: AblationRun, trials: list[AblationTrial]) -> list[str]:
    """Describe the trials from their own manifests, since a condition may override any shared setting.

    The result is empty if one of their directories has been deleted.
    """
    model_directories = {trial.condition: run.get_model_directory(trial) for trial in trials}
    evaluation_directories = {trial.condition: run.get_evaluation_directory(trial) for trial in trials}
    if not all(map(is_run_directory, [*model_directories.values(), *evaluation_directories.values()])):
        return []
    models = {name: PretrainingRun.load(directory) for name, directory in model_directories.items()}
    evaluations = {name: EvaluationRun.load(directory) for name, directory in evaluation_directories.items()}
    return [
        _describe_by_condition(models, lambda model: f"The corpus had {model.manifest['corpus_words']:,} words."),
        _describe_by_condition(models, lambda model: _render("budget", settings=get_settings(model))),
        _describe_by_condition(models, lambda model: format_model_methods(get_settings(model))),
        _describe_by_condition(models, lambda model: format_tokenizer_methods(get_settings(model))),
        _describe_by_condition(models, _describe_memory),
        _describe_by_condition(evaluations, _describe_tasks),
        _describe_by_condition(evaluations, lambda evaluation: describe_sentence_score(evaluation.manifest)),
    ]


def _describe_by_condition[AnyRun](runs: Mapping[str, AnyRun], describe: Callable[[AnyRun], str]) -> str:
    """Give each distinct description once. Unless it holds for all `runs`, name the conditions for which it does."""
    conditions_by_text: dict[str, list[str]] = {}
    for condition, run in runs.items():
        conditions_by_text.setdefault(describe(run), []).append(condition)
    if len(conditions_by_text) == 1:
        return next(iter(conditions_by_text))
    return " ".join(
        f"In {format_list(names)}, {text[0].lower()}{text[1:]}" for text, names in conditions_by_text.items() if text
    )


def _describe_memory(model: PretrainingRun) -> str:
    settings = get_settings(model)
    return format_memory_methods(settings) if settings.uses_lexicon else ""


def _describe_tasks(evaluation: EvaluationRun) -> str:
    manifest, suites = evaluation.manifest, format_list(evaluation.table("suites")["suite"].tolist())
    return f"Models were evaluated on {suites}{describe_sampling(manifest)}. {describe_finetuning(manifest)}".strip()


def select_settings(run: AblationRun) -> dict[str, Any]:
    """Return the ablation's own settings, and the shared ones that apply to at least one condition's model."""
    shared: dict[str, Any] = run.manifest["settings"]
    directories = [run.get_model_directory(AblationTrial(name, shared["seed"])) for name in shared["conditions"]]
    if not all(map(is_run_directory, directories)):
        return shared
    keys = shared.keys() - PretrainSettings.model_fields.keys()
    for directory in directories:
        keys.update(select_pretraining_settings(PretrainingRun.load(directory)))
    if not (shared["steps"] or shared["words"]):
        keys.add("epochs")  # The models' `steps` may have been computed from it.
    keys -= PLAIN_SETTINGS.keys() if isinstance(shared["conditions"], list) else {"budget"}
    return {key: value for key, value in shared.items() if key in keys}


REPORT = Report(
    AblationRun, "Ablation", format_findings, build_sections, format_methods, select_settings=select_settings
)
