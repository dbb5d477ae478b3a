"""The figures of a study. Series differ in their markers and lines, as well as in colour."""

from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import AutoLocator

from memling.reporting.figures import COLOURS, create_panels, cycle_styles, escape_label
from memling.responses.study.participants import MONTHS_PER_YEAR, split_by_group
from memling.responses.study.report.view import Study
from memling.stats.crossed import MIN_DF

MAX_SERIES_COUNT = 7
MAX_PANEL_COUNT = 12
MAX_VECTOR_POINT_COUNT = 3000
"""More points than this are rasterized, to keep the page small."""


def _cycle_series_styles() -> Iterator[dict[str, Any]]:
    for (colour, line), marker in zip(cycle_styles(), cycle("os^DvPX")):
        yield {"color": colour, "linestyle": line, "marker": marker}


def _disable_property(style: dict[str, Any], name: str) -> dict[str, Any]:
    return {**style, name: ""}


def _add_legend(figure: Figure, names: Iterable[str], with_lines: bool = True) -> None:
    labels = [escape_label(name) for name in names]
    if len(labels) > 1:
        series_styles = [
            style if with_lines else _disable_property(style, "linestyle")
            for style, _ in zip(_cycle_series_styles(), labels, strict=False)
        ]
        handles = [Line2D([], [], **style) for style in series_styles]
        figure.legend(handles, labels, frameon=False, loc="outside upper center", ncols=4)


def _plot_points(axes: Axes, x: Any, y: Any, style: dict[str, Any]) -> None:
    is_rasterized = len(x) > MAX_VECTOR_POINT_COUNT
    axes.plot(
        x,
        y,
        **_disable_property(style, "linestyle"),
        markersize=2 if is_rasterized else 5,
        alpha=0.65,
        rasterized=is_rasterized,
    )


def _split_participants(study: Study) -> list[tuple[str, pd.DataFrame]]:
    return list(split_by_group(study.tables["participants"], study.groups))


def plot_means(study: Study) -> Figure:
    """Plot a row for each condition, with a dot and its interval for each level of the first factor."""
    cells = study.select_means(study.factors)
    first, *others = study.factors
    has_series = bool(others) and cells[first].nunique() <= MAX_SERIES_COUNT
    row, labels = pd.factorize(cells[others if has_series else study.factors].agg(", ".join, axis=1))
    series = list(split_by_group(cells.assign(row=row), [first] if has_series else []))
    figure, (axes,) = create_panels(1, 1.2 + len(labels) * (0.2 + 0.1 * len(series)))
    for index, ((_, rows), style) in enumerate(zip(series, _cycle_series_styles(), strict=False)):
        y = rows["row"] + 0.6 * (index - (len(series) - 1) / 2) / len(series)
        axes.hlines(y, study.multiplier * rows["low"], study.multiplier * rows["high"], color=style["color"])
        axes.plot(study.multiplier * rows["mean"], y, **_disable_property(style, "linestyle"))
    axes.set_yticks(range(len(labels)), [escape_label(label) for label in labels])
    axes.set(xlabel=study.axis_label, ylim=(len(labels) - 0.5, -0.5))
    axes.xaxis.set_major_locator(AutoLocator())
    axes.grid(axis="x", color="#eeeeee")
    _add_legend(figure, [name for name, _ in series], with_lines=False)
    return figure


def plot_participants(study: Study) -> Figure:
    """Plot a strip of dots for each group."""
    groups = _split_participants(study)
    figure, (axes,) = create_panels(1, 0.9 + 0.6 * len(groups))
    for index, ((_, rows), style) in enumerate(zip(groups, _cycle_series_styles(), strict=False)):
        offsets = np.resize([0, 0.12, -0.12, 0.24, -0.24], len(rows))
        _plot_points(axes, study.multiplier * rows["mean"].sort_values(), index + offsets, style)
    axes.set_yticks(range(len(groups)), [escape_label(name) for name, _ in groups])
    axes.set(xlabel=study.axis_label, ylim=(len(groups) - 0.5, -0.5))
    axes.xaxis.set_major_locator(AutoLocator())
    return figure


def plot_ages(study: Study) -> Figure:
    groups = _split_participants(study)
    slopes = {row["group"]: row["slope"] for row in study.get_rows("age") if row["df"] >= MIN_DF}
    figure, (axes,) = create_panels(1, 3.4)
    for (name, rows), style in zip(groups, _cycle_series_styles(), strict=False):
        complete_rows = rows.dropna(subset=["age_months", "mean"])
        years, scores = (
            complete_rows["age_months"].astype(float) / MONTHS_PER_YEAR,
            study.multiplier * complete_rows["mean"],
        )
        _plot_points(axes, years, scores, style)
        if name in slopes:
            ends = np.array([years.min(), years.max()])
            fitted = scores.mean() + study.multiplier * slopes[name] * (ends - years.mean())
            axes.plot(ends, fitted, **_disable_property(style, "marker"))
    axes.set(xlabel="age (years)", ylabel=study.axis_label)
    axes.xaxis.set_major_locator(AutoLocator())
    if len(groups) <= MAX_SERIES_COUNT:
        _add_legend(figure, [name for name, _ in groups])
    return figure


def plot_positions(study: Study) -> Figure | None:
    """Plot a line for each level of the first factor, in a panel for each combination of the others."""
    table = study.tables["positions"]
    line_factors = [factor for factor in study.factors[:1] if table[factor].nunique() <= MAX_SERIES_COUNT]
    conditions = list(split_by_group(table, study.factors[len(line_factors) :]))
    if len(conditions) > MAX_PANEL_COUNT:
        return None
    names = [name for name, _ in split_by_group(table, line_factors)]
    series_styles = dict(zip(names, _cycle_series_styles(), strict=False))
    figure, all_axes = create_panels(len(conditions), 3.0 if len(conditions) < 3 else 2.6)
    figure.set_layout_engine("constrained", hspace=0.1)
    for axes, (title, condition) in zip(all_axes, conditions, strict=True):
        for name, rows in split_by_group(condition, line_factors):
            axes.plot(rows["position"], 100 * rows["mean"], **series_styles[name], markersize=4)
        axes.set(xlabel="position in the target", ylabel="words correct (%)", ylim=(-3, 103))
        axes.set_title(escape_label(title) if len(conditions) > 1 else "", size=10)
    _add_legend(figure, names)
    return figure


def plot_items(study: Study) -> Figure | None:
    items = study.tables["item_scores"]
    if "discrimination" not in items or items["discrimination"].isna().all():
        return None
    figure, (axes,) = create_panels(1, 3.2)
    axes.axhline(0, color="grey", linestyle=":")
    _plot_points(axes, study.multiplier * items["mean"], items["discrimination"], next(_cycle_series_styles()))
    axes.set(xlabel=study.axis_label, ylabel="discrimination", ylim=(None, 1.03))
    axes.xaxis.set_major_locator(AutoLocator())
    return figure


def plot_roc_curves(study: Study) -> Figure:
    areas, curves = study.get_rows("auc"), study.tables["roc"]
    figure, all_axes = create_panels(len(areas), 3.8)
    for axes, area in zip(all_axes, areas, strict=True):
        curve = curves[curves["factor"] == area["factor"]]
        axes.plot([0, 100], [0, 100], color="grey", linestyle=":")
        axes.plot([0, *(100 - 100 * curve["specificity"])], [0, *(100 * curve["sensitivity"])], color=COLOURS[0])
        axes.set_xlabel(f"{escape_label(area['higher'])} at or below the threshold (%)")
        axes.set_ylabel(f"{escape_label(area['lower'])} at or below the threshold (%)")
        axes.set_aspect("equal")
    return figure
