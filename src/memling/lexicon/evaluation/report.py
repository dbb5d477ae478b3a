"""The reports of `lexicon test`, `lexicon choose` and `lexicon produce`."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from memling.lexicon.evaluation.intervals import compute_change_interval
from memling.lexicon.evaluation.manifest import ChoiceRun, ProductionRun, SegmentationRun
from memling.lexicon.evaluation.production import PASSAGE_COUNT, PRODUCERS, compute_production_cells
from memling.lexicon.evaluation.settings import ChoiceSettings, ProductionSettings
from memling.lexicon.report import build_lexicon_sections, format_memory_methods, select_settings
from memling.lexicon.settings import LexiconSettings, SegmentationSettings
from memling.reporting.figures import create_panels, cycle_styles, plot_intervals
from memling.reporting.formatting import format_heading
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_paragraphs, render_text
from memling.runs.run import Run

TEMPLATE = "lexicon/evaluation/report.jinja"
EXAMPLE_LINE_COUNT = 12
MAX_LISTED_PAIRS = 60
MAX_PLOTTED_LENGTH = 8

_render_text = partial(render_text, TEMPLATE)


def _render_methods(macro_name: str, run: Run, settings_class: type[LexiconSettings], **arguments: Any) -> str:
    settings = settings_class.model_construct(**run.manifest["settings"])
    memory = format_memory_methods(settings)
    return _render_text(macro_name, manifest=run.manifest, settings=settings, memory=memory, **arguments)


def format_segmentation_findings(run: SegmentationRun) -> list[str]:
    memory, baseline = run.table("scores").to_dict("records")
    return [_render_text("segmentation_finding", memory=memory, baseline=baseline)]


def build_segmentation_sections(run: SegmentationRun) -> list[Section]:
    scores = run.table("scores").set_index("segmenter").dropna(axis=1)
    scores = scores.T.rename(format_heading).reset_index(names="measure")
    sections = [Section("Scores", _render_text("segmentation_scores_caption"), tables={"": scores})]
    if "segmented" in run.tables:
        lines = run.table("segmented")
        examples = lines.iloc[:: max(1, len(lines) // EXAMPLE_LINE_COUNT)].head(EXAMPLE_LINE_COUNT)
        sections.append(Section("Segmented lines", _render_text("segmented_lines_caption"), tables={"": examples}))
    return [*sections, *build_lexicon_sections(run)]


def format_segmentation_methods(run: SegmentationRun) -> str:
    return _render_methods("segmentation_methods", run, SegmentationSettings)


def format_choice_findings(run: ChoiceRun) -> list[str]:
    scores = run.table("scores").to_dict("records")
    is_unknown = (run.table("trials")[["target_familiarity", "foil_familiarity"]] == 0).all(axis=1)
    return render_paragraphs(TEMPLATE, "choice_findings", scores=scores, unknown_fraction=is_unknown.mean())


def build_choice_sections(run: ChoiceRun) -> list[Section]:
    scores = run.table("scores")
    figure = plot_intervals({"": scores}, "condition", "accuracy", 50)
    columns = ["target_familiarity", "foil_familiarity", "correct"]
    pairs = run.table("trials").groupby(["condition", "target", "foil"], sort=False)[columns].mean().reset_index()
    listed_pairs = pairs.groupby("condition", sort=False).head(max(1, MAX_LISTED_PAIRS // len(scores)))
    pairs_caption = _render_text("pairs_caption", listed_count=len(listed_pairs), pair_count=len(pairs))
    return [
        Section("Choices", _render_text("choice_scores_caption"), figure, {"": scores}),
        Section("Pairs", pairs_caption, tables={"": listed_pairs}, digits=2),
    ]


def format_choice_methods(run: ChoiceRun) -> str:
    stream_count = run.table("participants")["stream"].nunique()
    seed_count = run.table("scores")["participants"][0] // stream_count
    return _render_methods("choice_methods", run, ChoiceSettings, stream_count=stream_count, seed_count=seed_count)


def format_production_findings(run: ProductionRun) -> list[str]:
    children, attempts = run.table("children"), run.table("attempts")
    baseline_cells = compute_production_cells(attempts, "single_words")
    low, high = compute_change_interval(baseline_cells, compute_production_cells(attempts))
    return render_paragraphs(
        TEMPLATE,
        "production_findings",
        scores={row["producer"]: row for row in run.table("scores").to_dict("records")},
        change_interval={"low": low, "high": high},
        attempt_count=children["attempts"].sum(),
        child_count=len(children),
    )


def build_production_sections(run: ProductionRun) -> list[Section]:
    scores = run.table("scores")
    scores["producer"] = scores["producer"].map(format_heading)
    scores_figure = plot_intervals({"": scores}, "producer", "accuracy")
    length_figure = _plot_accuracy_by_length(run.table("attempts"))
    return [
        Section("Scores", _render_text("production_scores_caption"), scores_figure, {"": scores}),
        Section("By length", "The same, over all children's utterances of each length.", length_figure),
        Section("Children", "The utterances heard and attempted, and the scores.", tables={"": run.table("children")}),
    ]


def _plot_accuracy_by_length(attempts: pd.DataFrame) -> Figure:
    means = 100 * attempts.groupby(attempts["words"].clip(upper=MAX_PLOTTED_LENGTH))[list(PRODUCERS)].mean()
    figure, (axes,) = create_panels(1, 3.2)
    for producer, (colour, style) in zip(PRODUCERS, cycle_styles(), strict=False):
        axes.plot(means.index, means[producer], style, marker=".", color=colour, label=format_heading(producer))
    labels = [f"{length}+" if length == MAX_PLOTTED_LENGTH else str(length) for length in means.index]
    axes.set_xticks(means.index, labels)
    axes.set(xlabel="words", ylabel="right (%)", ylim=(0, 100))
    figure.legend(frameon=False, loc="outside upper center", ncols=len(PRODUCERS))
    return figure


def format_production_methods(run: ProductionRun) -> str:
    return _render_methods(
        "production_methods",
        run,
        ProductionSettings,
        child_count=len(run.table("children")),
        seed_count=run.table("attempts")["seed"].nunique(),
        passage_count=PASSAGE_COUNT,
    )


SEGMENTATION_REPORT = Report(
    SegmentationRun,
    "Word segmentation",
    format_segmentation_findings,
    build_segmentation_sections,
    format_segmentation_methods,
    select_settings=select_settings,
)
CHOICE_REPORT = Report(
    ChoiceRun,
    "Forced choice",
    format_choice_findings,
    build_choice_sections,
    format_choice_methods,
    select_settings=select_settings,
)
PRODUCTION_REPORT = Report(
    ProductionRun,
    "Putting children's utterances back in order",
    format_production_findings,
    build_production_sections,
    format_production_methods,
    select_settings=select_settings,
)
