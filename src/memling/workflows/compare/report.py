"""The report of `compare`. Each type of comparison has a function for its sections, and macros in report.jinja."""

from collections.abc import Callable
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from memling.evaluate.challenge.report import format_published_caption
from memling.evaluate.reading_times.report import NEGATIVE_SLOPE_TEXT
from memling.evaluate.report import INTERVALS
from memling.reporting.figures import COLOURS, create_panels, escape_label, plot_intervals
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_paragraphs, render_text
from memling.workflows.compare.manifest import ComparisonRun, ComparisonType

TEMPLATE = "workflows/compare/report.jinja"
LINE_STYLES = ("-", "--", ":", "-.")


def format_findings(run: ComparisonRun) -> list[str]:
    baseline = run.manifest["runs"][0]
    match run.manifest["compared"]:
        case "evaluate":
            suites = run.table("suites")
            untested_runs = suites.loc[(suites["suite"] == "reading") & suites["sign_p"].isna(), "run"].tolist()
            return [
                *render_paragraphs(TEMPLATE, "change_findings", baseline=baseline, rows=suites.to_dict("records")),
                *render_paragraphs(TEMPLATE, "slope_finding", runs=untested_runs, explanation=NEGATIVE_SLOPE_TEXT),
            ]
        case "segmentation":
            runs = run.table("runs")[1:]
            changes = runs.assign(suite="token F", low=runs["change_low"], high=runs["change_high"])
            return render_paragraphs(TEMPLATE, "change_findings", baseline=baseline, rows=changes.to_dict("records"))
        case "pretrain":
            runs = run.table("runs")
            rows = runs.assign(is_validated=runs["validation_loss"].notna()).to_dict("records")
            return render_paragraphs(TEMPLATE, "loss_findings", rows=rows, has_scales=_has_several_scales(runs))
        case "learners":
            return [_format_test_finding(rows) for _, rows in run.table("scores").groupby("test", sort=False)]


def build_sections(run: ComparisonRun) -> list[Section]:
    return SECTION_BUILDERS[run.manifest["compared"]](run)


def format_methods(run: ComparisonRun) -> str:
    manifest = run.manifest
    intervals = INTERVALS[manifest["item_intervals"]] if manifest["compared"] == "evaluate" else None
    return render_text(TEMPLATE, "methods", compared=manifest["compared"], runs=manifest["runs"], intervals=intervals)


def _format_test_finding(scores: pd.DataFrame) -> str:
    """Return the finding for one test, whose learners are the rows of `scores`."""
    best_rows = scores[scores["score"] >= scores["score"].max() - 1e-9].to_dict("records")
    single_words = best_rows[0].get("single_words")
    return render_text(
        TEMPLATE,
        "test_finding",
        best=best_rows[0],
        best_learners=[row["learner"] for row in best_rows],
        above_chance_count=(scores["low"] > scores["chance"]).sum(),
        learner_count=len(scores),
        single_words=None if pd.isna(single_words) else single_words,
    )


def _build_evaluation_sections(run: ComparisonRun) -> list[Section]:
    suites, published = run.table("suites"), run.table("published")
    suites[["sign_p", "wilcoxon_p"]] = suites[["sign_p", "wilcoxon_p"]].map("{:.2g}".format, na_action="ignore")
    tables = {"": suites}
    if len(published):
        tables[format_published_caption(published)] = published
    sections = [Section("Suites", render_text(TEMPLATE, "suites_caption"), tables=tables)]
    caption = render_text(TEMPLATE, "tasks_caption")
    for name, tasks in run.table("tasks").groupby("run", sort=False):
        figure = plot_intervals({"": tasks}, "task", "change", 0)
        sections.append(Section(str(name), caption, figure, {"": tasks.drop(columns="run")}))
    return sections


def _build_segmentation_sections(run: ComparisonRun) -> list[Section]:
    runs = run.table("runs")
    caption = render_text(TEMPLATE, "segmentation_caption")
    return [Section("Segmentation", caption, plot_intervals({"": runs}, "run", "token_f"), {"": runs})]


def _build_pretraining_sections(run: ComparisonRun) -> list[Section]:
    runs = run.table("runs")
    caption = render_text(TEMPLATE, "curves_caption", has_scales=_has_several_scales(runs))
    return [Section("Learning curves", caption, _plot_curves(runs, run.table("curves")), {"": runs}, digits=2)]


def _build_learner_sections(run: ComparisonRun) -> list[Section]:
    scores = run.table("scores")
    # A test is named like "choice: words" or "production, material 2".
    test_types = set(scores["test"].str.extract(r"^(\w+)", expand=False))
    caption = render_text(TEMPLATE, "learners_caption", test_types=test_types)
    by_test = scores.groupby("test", sort=False)
    tables = {str(test): rows.drop(columns="test").dropna(axis=1, how="all") for test, rows in by_test}
    return [
        Section("Learners by tests", caption, _plot_learner_scores(scores), {"": run.table("learners")}),
        Section("Differences", render_text(TEMPLATE, "differences_caption", test_types=test_types), tables=tables),
    ]


def _has_several_scales(runs: pd.DataFrame) -> bool:
    return runs["scale"].nunique() > 1


def _plot_curves(runs: pd.DataFrame, curves: pd.DataFrame) -> Figure:
    losses = [loss for loss in ("training_loss", "validation_loss") if curves[loss].notna().any()]
    figure, all_axes = create_panels(len(losses), 3.4 + 0.1 * len(runs))
    has_scales = _has_several_scales(runs)
    legend: dict[str, tuple[Line2D, str]] = {}
    for name, scale, colour in zip(runs["run"], runs["scale"], cycle(COLOURS)):
        style = LINE_STYLES[(scale - 1) % len(LINE_STYLES)]
        for axes, loss in zip(all_axes, losses, strict=True):
            for _, points in curves[curves["run"] == name].dropna(subset=loss).groupby("stage"):
                marker = "o" if loss == "validation_loss" or len(points) == 1 else ""
                (line,) = axes.plot(points["words_seen"], points[loss], linestyle=style, color=colour, marker=marker)
                legend.setdefault(
                    name, (line, f"{escape_label(name)} (scale {scale})" if has_scales else escape_label(name))
                )
    for axes, loss in zip(all_axes, losses, strict=True):
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        unit = "nats a token, on each run's scale" if has_scales else "nats a token"
        axes.set(title=loss.replace("_", " "), xlabel="words seen", ylabel=unit)
    lines, labels = zip(*legend.values(), strict=True)
    figure.legend(lines, labels, frameon=False, loc="outside upper center", ncols=2)
    return figure


def _plot_learner_scores(scores: pd.DataFrame) -> Figure:
    """Plot a panel for each test. A learner has the same row in every panel."""
    learners = pd.DataFrame({"learner": scores["learner"].unique()})
    by_test = scores.groupby("test", sort=False)
    tables = {test: learners.merge(rows, how="left") for test, rows in by_test}
    figure = plot_intervals(tables, "learner", "score")
    for axes, chance in zip(figure.axes, by_test["chance"].first(), strict=True):
        axes.axvline(chance, color="grey", linestyle=":")
        axes.set_title(axes.get_title().replace(": ", ":\n").replace(", material", ",\nmaterial"), size=10)
    return figure


SECTION_BUILDERS: dict[ComparisonType, Callable[[ComparisonRun], list[Section]]] = {
    "evaluate": _build_evaluation_sections,
    "pretrain": _build_pretraining_sections,
    "segmentation": _build_segmentation_sections,
    "learners": _build_learner_sections,
}
REPORT = Report(ComparisonRun, "Comparison", format_findings, build_sections, format_methods)
