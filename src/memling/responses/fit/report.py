"""What `recall code --run` adds to a report: how well the models fit the people."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from memling.reporting.figures import COLOURS, create_panels, cycle_styles, escape_label
from memling.reporting.formatting import format_count, format_interval
from memling.reporting.page import Section
from memling.reporting.templates import render_text
from memling.responses.fit.correlation import MAX_BLOCK_COUNT, MIN_ITEM_COUNT, MIN_REPEATED_SHARE, SPLIT_COUNT
from memling.responses.fit.recall_run import get_grid_columns
from memling.responses.fit.tables import ALL_PARTICIPANTS, BEYOND_BASELINES, MODELS
from memling.responses.manifest import StudyRun
from memling.responses.study.design import SCALES, ScoreScale

TEMPLATE = "responses/fit/report.jinja"
MAX_PLOTTED_GROUP_COUNT = 8
BASELINES = {
    "sentence_length": "the sentence's length in words",
    "word_length": "word length in letters",
    "word_position": "the word's position",
    "frequency": "the log of one more than the word's count in the corpus",
    "surprisal": "surprisal",
}

Row = Mapping[Any, Any]


def format_fit_findings(run: StudyRun) -> list[str]:
    record = run.manifest["fit"]
    if record is None:
        return []
    paragraphs = []
    if record["tested_targets"] < record["targets"]:
        paragraphs.append(render_text(TEMPLATE, "describe_untested_targets", record=record))
    fitted, score = [], run.manifest["settings"]["score"]
    if "fit" in run.tables:
        fit, best = run.table("fit"), _split_comparisons(_select_best_candidates(run))
        fitted = fit["group"].unique().tolist()
        for key, rows in _split_comparisons(fit).items():
            candidate = best[key].to_dict("records")[0] if key in best else None
            paragraphs.append(_format_comparison(rows, candidate, record["candidates"], score))
    unfitted = [group for group in record["groups"] if group not in fitted]
    if unfitted:
        groups = [] if unfitted == [ALL_PARTICIPANTS] else unfitted
        paragraphs.append(
            render_text(TEMPLATE, "describe_unfitted_groups", groups=groups, min_item_count=MIN_ITEM_COUNT)
        )
    return paragraphs


def _format_comparison(rows: pd.DataFrame, best: Row | None, candidates: int, score: str) -> str:
    estimates = {row["predictor"]: row for row in rows.to_dict("records")}
    models = estimates.pop(MODELS)
    beyond = estimates.pop(BEYOND_BASELINES, None)
    group_name = "the people" if models["group"] == ALL_PARTICIPANTS else models["group"]
    verdict = "a positive correlation" if models["low"] > 0 else "no clear correlation"
    if models["high"] < 0:
        verdict = "a negative correlation"
    ceiling = "no ceiling can be given"
    if not math.isnan(models["ceiling"]):
        ceiling = f"the people's reliability sets a ceiling of {models['ceiling']:.2f}"
    sentences = [
        f"Fit to {group_name} over {models['over']}: {verdict} with the models, {_format_correlation(models)}; "
        f"{ceiling}."
    ]
    if best is not None:
        if candidates > 1:
            sentences.append(f"The best of {candidates:,} candidates has {_format_candidate(best)}.")
        sentences.append(_describe_accuracy(best, score))
    elif candidates > 1:
        sentences.append("No candidate can be named as the best.")
    if estimates:
        strongest = max(estimates.values(), key=lambda row: abs(row["r"]))
        sentences.append(
            f"The strongest baseline is {_format_predictor(strongest['predictor'])}, {_format_correlation(strongest)}."
        )
    if beyond is not None:
        sentences.append(f"With the baselines held constant, the models have {_format_correlation(beyond)}.")
    return " ".join(sentences)


def _describe_accuracy(best: Row, score: str) -> str:
    """Report the candidate's mean score and the participants', since a correlation ignores their difference."""
    scale = SCALES[score] if best["over"] == "items" else ScoreScale("share of words correct", 1)
    number_format = ".1%" if scale.maximum == 1 else ".2f"
    return (
        f"The mean {scale.label} is {best['models']:{number_format}} for these models and "
        f"{best['people']:{number_format}} for the people."
    )


def build_fit_sections(run: StudyRun) -> list[Section]:
    record = run.manifest["fit"]
    if record is None or "fit" not in run.tables:
        return []
    score = SCALES[run.manifest["settings"]["score"]].label
    return [_build_fit_section(run.table("fit"), score), _build_grid_section(run, record["candidates"])]


def _build_fit_section(fit: pd.DataFrame, score: str) -> Section:
    tables = {}
    for key, rows in _split_comparisons(fit).items():
        size = f"{format_count(rows['points'].iloc[0], 'point')} in {format_count(rows['items'].iloc[0], 'item')}"
        table = rows[["predictor", "r", "low", "high"]].assign(predictor=rows["predictor"].map(_format_predictor))
        tables[f"{_format_title(*key)} ({size})"] = table
    text = render_text(TEMPLATE, "describe_fit", fit=fit, score=score, min_repeated_share=MIN_REPEATED_SHARE)
    return Section("Fit of the models to the people", text, _plot_fit(fit), tables, digits=2)


def _build_grid_section(run: StudyRun, candidate_count: int) -> Section:
    best = _select_best_candidates(run).drop(columns="best")
    best = best.rename(columns={"models": "models' mean", "people": "people's mean"})
    figure = _plot_grid(run.table("fit_grid")) if candidate_count > 1 else None
    tables = {} if best.empty else {"The best candidates": best}
    return Section("Fit by capacity and epoch", render_text(TEMPLATE, "describe_grid"), figure, tables, digits=2)


def format_fit_methods(run: StudyRun) -> str:
    """Return sentences to append to a Methods paragraph, with a leading space, or "" if the run has no fit."""
    record = run.manifest["fit"]
    if record is None or "fit" not in run.tables:
        return ""
    fit = run.table("fit")
    descriptions = BASELINES | {"surprisal": f"surprisal under {record['language_model']}"}
    return " " + render_text(
        TEMPLATE,
        "describe_methods",
        record=record,
        fit=fit,
        score=SCALES[run.manifest["settings"]["score"]].label,
        baselines=[description for name, description in descriptions.items() if name in fit["predictor"].tolist()],
        split_count=SPLIT_COUNT,
        max_block_count=MAX_BLOCK_COUNT,
    )


def _plot_fit(fit: pd.DataFrame) -> Figure:
    comparisons = _select_plotted_comparisons(fit)
    max_row_count = max(map(len, comparisons.values()))
    figure, all_axes = create_panels(len(comparisons), 1.1 + 0.24 * max_row_count)
    for axes, (key, rows) in zip(all_axes, comparisons.items(), strict=True):
        heights = range(len(rows))
        colours = [COLOURS[1] if name in (MODELS, BEYOND_BASELINES) else COLOURS[0] for name in rows["predictor"]]
        axes.hlines(heights, rows["low"], rows["high"], colors=colours)
        axes.scatter(rows["r"], heights, color=colours, clip_on=False)
        axes.axvline(0, color="grey", linestyle=":")
        for bound in rows["ceiling"].dropna().unique():
            axes.vlines([-bound, bound], -0.5, max_row_count - 0.5, colors="grey", linestyles="--")
        axes.set_yticks(heights, rows["predictor"].map(_format_predictor), size=9)
        axes.set(xticks=[-1, -0.5, 0, 0.5, 1], xlim=(-1.02, 1.02), ylim=(max_row_count - 0.5, -0.5))
        axes.set(title=escape_label(_format_title(*key)), xlabel="r with the people")
    return figure


def _plot_grid(grid: pd.DataFrame) -> Figure:
    comparisons = _select_plotted_comparisons(grid)
    series = [column for column in get_grid_columns(grid) if column != "epoch"]
    figure, all_axes = create_panels(len(comparisons), 2.8)
    for axes, (key, rows) in zip(all_axes, comparisons.items(), strict=True):
        for (_, line), (colour, dashes) in zip(rows.groupby(series), cycle_styles(), strict=False):
            label = escape_label(_format_model(line.to_dict("records")[0]))
            axes.plot(line["epoch"], line["r"], color=colour, linestyle=dashes, marker=".", label=label)
        axes.axhline(0, color="grey", linestyle=":")
        axes.set(title=escape_label(_format_title(*key)), xlabel="epoch", ylabel="r with the people")
        axes.sharey(all_axes[0])
    all_axes[0].autoscale(axis="y")
    figure.legend(*all_axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=4)
    return figure


def _split_comparisons(table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """Return the rows of `table` for each pair of `group` and `over`."""
    return dict(list(table.groupby(["group", "over"], sort=False)))


def _select_plotted_comparisons(table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    return _split_comparisons(table[table["group"].isin(table["group"].unique()[:MAX_PLOTTED_GROUP_COUNT])])


def _select_best_candidates(run: StudyRun) -> pd.DataFrame:
    """Return the best candidate of each clear positive correlation. Older runs marked one for every comparison."""
    grid, fit = run.table("fit_grid"), run.table("fit")
    positive = fit.loc[(fit["predictor"] == MODELS) & (fit["low"] > 0), ["group", "over"]]
    return grid[grid["best"]].merge(positive)


def _format_title(group: str, over: str) -> str:
    return f"Over {over}" if group == ALL_PARTICIPANTS else f"{group}, over {over}"


def _format_predictor(predictor: str) -> str:
    return predictor.replace("_", " ")


def _format_correlation(row: Row) -> str:
    return f"r = {row['r']:.2f} ({format_interval(row, '.2f')})"


def _format_model(row: Row) -> str:
    cells = f"{row['hidden']} cells"
    return f"{cells} ({row['architecture']})" if "architecture" in row else cells


def _format_candidate(row: Row) -> str:
    return f"{_format_model(row)} at epoch {row['epoch']}"
