"""The report of `evaluate --checkpoints`: how each score grows with the words that the model has read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from memling.evaluate import report as evaluation_report
from memling.evaluate.acquisition.report import build_acquisition_section, format_acquisition_finding
from memling.evaluate.challenge.report import format_model_findings
from memling.evaluate.challenge.tracks import MILLION
from memling.evaluate.manifest import CheckpointsRun, EvaluationRun
from memling.evaluate.metrics import POINTS
from memling.evaluate.reading_times.report import NEGATIVE_SLOPE_TEXT
from memling.evaluate.reading_times.slopes import has_negative_slope
from memling.evaluate.results import get_suite_chance, get_suite_records, get_suite_unit, load_results
from memling.evaluate.summary import pivot_suites_by_checkpoint
from memling.reporting.figures import COLOURS, create_panels, escape_label
from memling.reporting.formatting import format_count, format_heading, format_interval, format_list
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text

PANELS_PER_ROW = 3
MAX_TASK_PANEL_COUNT = 18
BAND_CAPTION = "A band is the 95% interval for the sampling of items, and a dotted line is chance."


def format_findings(run: CheckpointsRun) -> list[str]:
    names = run.manifest["checkpoints"]
    sentences = [f"{format_model_findings(run)[0]} It has {format_count(len(names), 'checkpoint')}, up to {names[-1]}."]
    sentences += [
        _format_curve_finding(run, suite, curve) for suite, curve in _group_curves(run, "suites", "suite").items()
    ]
    sentences += _format_negative_slope_findings(run)
    if "aoa_words" in run.tables:
        sentences.append(format_acquisition_finding(run.table("aoa_words")))
    return sentences + evaluation_report.format_failure_findings(run)


def build_sections(run: CheckpointsRun) -> list[Section]:
    sections = []
    suites = _group_curves(run, "suites", "suite")
    if suites:
        chances = {suite: get_suite_chance(get_suite_records(run, suite)) for suite in suites}
        table = pivot_suites_by_checkpoint(run.table("suites"))
        sections.append(
            Section("Suites", f"The mean of each suite. {BAND_CAPTION}", plot_curves(suites, chances), {"": table})
        )
    for suite in suites:
        phenomena, tasks = (
            _group_curves(run, "phenomena", "phenomenon", suite),
            _group_curves(run, "scores", "task", suite),
        )
        if len(phenomena) > 1:
            figure = plot_curves(phenomena, dict.fromkeys(phenomena, chances[suite]))
            sections.append(
                Section(f"{suite} by phenomenon", f"Each task's own curve is in scores.csv. {BAND_CAPTION}", figure)
            )
        elif 1 < len(tasks) <= MAX_TASK_PANEL_COUNT:
            figure = plot_curves(tasks, {task: run.manifest["tasks"][f"{suite}/{task}"]["chance"] for task in tasks})
            sections.append(Section(f"{suite} by task", BAND_CAPTION, figure))
    if "aoa_words" in run.tables:
        sections.append(build_acquisition_section(run.table("aoa_surprisals"), run.table("aoa_words")))
    return sections


def format_methods(run: CheckpointsRun) -> str:
    return render_text(
        "evaluate/report.jinja",
        "checkpoints_methods",
        checkpoint_count=len(run.manifest["checkpoints"]),
        task_methods=evaluation_report.format_methods(run) if "suites" in run.tables else "",
        has_acquisition="aoa_words" in run.tables,
    )


def plot_curves(curves: Mapping[str, pd.DataFrame], chances: Mapping[str, float | None]) -> Figure:
    """Plot a panel for each curve, with its interval as a band."""
    figure, all_axes = create_panels(len(curves), 2.1 if len(curves) > 1 else 3.2, PANELS_PER_ROW)
    for axes, (name, curve) in zip(all_axes, curves.items(), strict=True):
        axes.fill_between(curve["words_seen"], curve["low"], curve["high"], color=COLOURS[0], alpha=0.2, linewidth=0)
        axes.plot(curve["words_seen"], curve["score"], "o-", color=COLOURS[0], markersize=3)
        chance = chances[name]
        if chance is not None:
            axes.axhline(chance, color="grey", linestyle=":")
        axes.set_xscale("log")
        spans_a_decade = curve["words_seen"].max() >= 10 * curve["words_seen"].min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if spans_a_decade else (1, 2, 5)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda words, _: f"{words / MILLION:g}M"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_title(format_heading(escape_label(name)), size=10)
    figure.supxlabel("words seen", size=10)
    figure.supylabel("score", size=10)
    return figure


def _group_curves(run: CheckpointsRun, table: str, label: str, suite: str | None = None) -> dict[str, pd.DataFrame]:
    """Group the rows of `table` by the column `label`. If `suite` is given, only its rows are used."""
    if table not in run.tables:
        return {}
    rows = run.table(table)
    rows = rows if suite is None else rows[rows["suite"] == suite]
    return {str(name): curve for name, curve in rows.groupby(label, sort=False)}


def _format_negative_slope_findings(run: CheckpointsRun) -> list[str]:
    """Name the checkpoints whose reading score includes a negative slope."""
    if not get_suite_records(run, "reading"):
        return []
    directories = {name: run.get_checkpoint_directory(name) for name in run.manifest["checkpoints"]}
    names = [
        name
        for name, directory in directories.items()
        if has_negative_slope(load_results(EvaluationRun.load(directory)))
    ]
    return (
        [f"On reading, surprisal has a negative slope at {format_list(names)}. {NEGATIVE_SLOPE_TEXT}"] if names else []
    )


def _format_curve_finding(run: CheckpointsRun, suite: str, curve: pd.DataFrame) -> str:
    points: list[Mapping[Any, Any]] = list(curve.dropna(subset="score").to_dict("records"))
    if not points:
        return f"On {suite}, no item could be scored."
    unit = get_suite_unit(get_suite_records(run, suite))
    first, last = points[0], points[-1]
    measure = "score" if unit == POINTS else f"error in {unit}"
    end = f"{last['score']:.1f} at {last['checkpoint']} ({format_interval(last, '.1f')})"
    if len(points) == 1:
        return f"On {suite}, the {measure} is {end}."
    return f"On {suite}, the {measure} goes from {first['score']:.1f} at {first['checkpoint']} to {end}."


REPORT = Report(
    CheckpointsRun,
    "Checkpoints",
    format_findings,
    build_sections,
    format_methods,
    select_settings=evaluation_report.select_settings,
)
