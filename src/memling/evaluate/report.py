"""The report of `evaluate`. It describes each task from the manifest, so a user's format needs no code here."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import pandas as pd
lazy from matplotlib.figure import Figure

from memling.evaluate.challenge import report as challenge_report
from memling.evaluate.finetuning.protocols import CONFIG_2023, CONFIGS_2026, FINETUNING_SETTINGS, FinetuningConfig
from memling.evaluate.manifest import EvaluationRun, TaskManifest, TaskRecord, TaskRun
from memling.evaluate.metrics import POINTS
from memling.evaluate.reading_times.report import build_reading_section, format_reading_finding
from memling.evaluate.results import NESTED_SUITES, get_suite_chance, get_suite_records, get_suite_unit
from memling.evaluate.summary import drop_empty_counts
from memling.lexicon.settings import TextSettings
from memling.reporting.figures import plot_intervals
from memling.reporting.formatting import format_list
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text

INTERVALS = {"adjusted_wald": "adjusted Wald intervals by the delta method", "bootstrap": "from a bootstrap over items"}
TASK_INTERVALS = {
    "accuracy": "Wilson's for a task's accuracy",
    "error_months": "Student's for an error in months",
    "eye_tracking_gain": "from a jackknife over sentences for reading times",
}
FINETUNING_FORMATS = {"classification", "glue_2026"}
FORMATS_WITHOUT_SENTENCE_SCORES = {*FINETUNING_FORMATS, "reading", "acquisition"}
SAMPLINGS = {"random": "randomly chosen", "even": "evenly spaced"}

Row = Mapping[Any, Any]
_render = partial(render_text, "evaluate/report.jinja")


def format_findings(run: EvaluationRun) -> list[str]:
    return [
        *challenge_report.format_model_findings(run),
        *challenge_report.format_overall_findings(run),
        *(_format_suite_finding(run, suite) for suite in run.table("suites").to_dict("records")),
        *challenge_report.format_missing_component_findings(run),
        *format_failure_findings(run),
    ]


def format_failure_findings(run: TaskRun) -> list[str]:
    return [f"The task {key} failed: {reason}" for key, reason in run.manifest["failures"].items()]


def _format_suite_finding(run: EvaluationRun, suite: Row) -> str:
    name = suite["suite"]
    if _is_reading(run, name):
        return format_reading_finding(run)
    records = get_suite_records(run, name)
    heading = f"{format_list(_get_format_fields(run, records, 'title'))}, {name}"
    unknown_token_count: int = 0 if pd.isna(suite["unknown_tokens"]) else suite["unknown_tokens"]
    if math.isnan(suite["score"]):
        return _render("unscored_finding", heading=heading, suite=suite, unknown_token_count=unknown_token_count)
    formats = {record["format"] for record in records}
    is_comparable = name in {*run.table("published")["suite"], *run.manifest.get("whole_suites", ())}
    return _render(
        "suite_finding",
        heading=heading,
        suite=suite,
        unit=get_suite_unit(records),
        is_accuracy=all(record["metric"] == "accuracy" for record in records),
        chance=get_suite_chance(records),
        unknown_token_count=unknown_token_count,
        is_unofficial=bool(formats & FINETUNING_FORMATS) and not is_comparable,
        baseline_error=run.table("aoa")["error_without_model"].mean() if "acquisition" in formats else None,
    )


def build_sections(run: EvaluationRun) -> list[Section]:
    sections = challenge_report.build_overall_sections(run)
    for name, scores in run.table("scores").groupby("suite", sort=False):
        suite = str(name)
        section = build_reading_section(run) if _is_reading(run, suite) else _build_suite_section(run, suite, scores)
        section.text = f"{section.text} {challenge_report.describe_track(run, suite)}".strip()
        section.tables |= challenge_report.build_published_tables(run, suite)
        sections += [*_build_phenomenon_sections(run, suite), section]
    if "acquisition" in run.manifest["formats"]:
        errors = run.table("aoa").groupby("lexical_category")[["error", "error_without_model"]].mean()
        text = "The mean absolute error in months for each class of words, with and without surprisal."
        sections.append(Section("Age of acquisition", text, tables={"": errors.reset_index()}, digits=2))
    return sections


def _build_suite_section(run: EvaluationRun, suite: str, scores: pd.DataFrame) -> Section:
    records = get_suite_records(run, suite)
    caption = _render("suite_caption", is_nested=suite in NESTED_SUITES, limit=run.manifest["settings"]["limit"])
    text = " ".join([*_get_format_fields(run, records, "description"), caption])
    tables = {"": drop_empty_counts(scores).drop(columns="suite")}
    if get_suite_unit(records) == POINTS:
        # The mean of different chance levels applies to none of the tasks.
        chance = get_suite_chance(records) if len({record["chance"] for record in records}) == 1 else None
        return Section(suite, text, _plot_scores(scores, chance, "task"), tables)
    return Section(suite, text, tables=tables, digits=2)


def _build_phenomenon_sections(run: EvaluationRun, suite: str) -> list[Section]:
    if "phenomena" not in run.tables:
        return []
    phenomena = run.table("phenomena")
    phenomena = phenomena[phenomena["suite"] == suite]
    if len(phenomena) < 2:
        return []
    figure = _plot_scores(phenomena, get_suite_chance(get_suite_records(run, suite)), "phenomenon")
    text = "The mean over the tasks of each phenomenon, as the files name them, with its 95% interval."
    return [Section(f"{suite} by phenomenon", text, figure, {"": drop_empty_counts(phenomena).drop(columns="suite")})]


def _plot_scores(scores: pd.DataFrame, chance: float | None, label_column: str) -> Figure:
    figure = plot_intervals({"": scores}, label_column, "score", chance)
    figure.axes[0].set_xlim(-100 if scores["low"].min() < 0 else 0, 100)
    return figure


def _is_reading(run: TaskRun, suite: str) -> bool:
    return all(record["format"] == "reading" for record in get_suite_records(run, suite))


def _get_format_fields(run: TaskRun, records: list[TaskRecord], field: Literal["title", "description"]) -> list[str]:
    """Return the distinct, non-empty values of `field` among the formats of `records`."""
    values = (run.manifest["formats"][record["format"]][field] for record in records)
    return [value for value in dict.fromkeys(values) if value]


def format_methods(run: TaskRun) -> str:
    manifest, suites = run.manifest, run.table("suites")
    return _render(
        "methods",
        task_count=len(manifest["tasks"]),
        suites=suites["suite"].unique().tolist(),
        sampling=describe_sampling(manifest),
        sentence_score=describe_sentence_score(manifest),
        titles={each["description"]: each["title"] for each in manifest["formats"].values() if each["description"]},
        has_unknown_tokens=suites["unknown_tokens"].any(),
        finetuning=describe_finetuning(manifest),
        interval_methods=_list_interval_methods(manifest),
    )


def describe_sentence_score(manifest: TaskManifest) -> str:
    """Return how an evaluation scored sentences, or "" if none of its tasks did."""
    if manifest["formats"].keys() <= FORMATS_WITHOUT_SENTENCE_SCORES:
        return ""
    return _render("sentence_score", kind=manifest["model_kind"], pll=manifest["settings"]["pll"])


def describe_sampling(manifest: TaskManifest) -> str:
    """Return a clause on the effect of the setting `limit`, or "" if it had none."""
    settings, formats = manifest["settings"], manifest["formats"].keys()
    if not settings["limit"] or formats <= {"reading", "acquisition"}:
        return ""
    exception = " other than reading times" if "reading" in formats else ""
    return f", on at most {settings['limit']:,} {SAMPLINGS[settings['sampling']]} items of each task{exception}"


def describe_finetuning(manifest: TaskManifest) -> str:
    """Return the hyperparameters of each fine-tuning protocol that an evaluation used, or "" if it used none."""
    settings = manifest["settings"]
    tasks_by_description: dict[str, list[str]] = {}
    for task, protocol in CONFIGS_2026.items():
        if f"glue_2026/{task}" in manifest["tasks"]:
            tasks_by_description.setdefault(_describe_config(protocol, settings), []).append(task)
    return _render(
        "finetuning_methods",
        description_2023=_describe_config(CONFIG_2023, settings) if "classification" in manifest["formats"] else None,
        groups_2026=[f"for {format_list(tasks)}, {description}" for description, tasks in tasks_by_description.items()],
        overridden=[name for name in FINETUNING_SETTINGS if settings[name] is not None],
    )


def _describe_config(protocol: FinetuningConfig, settings: Mapping[str, Any]) -> str:
    return _render("hyperparameters", config=protocol.with_settings(settings))


def _list_interval_methods(manifest: TaskManifest) -> list[str]:
    metrics = {record["metric"] for record in manifest["tasks"].values()}
    methods = [text for metric, text in TASK_INTERVALS.items() if metric in metrics]
    suite_names = [key.partition("/")[0] for key in manifest["tasks"] if not key.startswith("reading/")]
    has_means = len(set(suite_names)) < len(suite_names) or manifest["item_intervals"] == "bootstrap"
    if has_means or metrics & {"f1", "mcc"}:
        methods.append(f"{'otherwise ' if methods else ''}{INTERVALS[manifest['item_intervals']]}")
    return methods


def select_settings(run: TaskRun) -> dict[str, Any]:
    """Return the settings that apply to the run's task formats and kind of model."""
    settings, formats = run.manifest["settings"], run.manifest["formats"].keys()
    unused: set[str] = set()
    if not formats & FINETUNING_FORMATS:
        unused |= set(FINETUNING_SETTINGS)
    if "acquisition" in formats:
        unused.discard("seed")
    else:
        unused |= {"contexts", *TextSettings.model_fields} - {"encoding"}
    if run.manifest["model_kind"]:
        unused.add("pll" if run.manifest["model_kind"] == "causal" else "start_token")
    if not settings["limit"]:
        unused.add("sampling")
    return {key: value for key, value in settings.items() if key not in unused}


REPORT = Report(
    EvaluationRun, "Evaluation", format_findings, build_sections, format_methods, select_settings=select_settings
)
