"""Creating, styling and rendering the figures of reports."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any, Literal

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from memling.reporting.formatting import format_heading

PANELS_PER_ROW = 3
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can distinguish."""
WIDTH_INCHES = 8.5


def render_figure(figure: Figure, file_format: Literal["svg", "pdf"]) -> bytes:
    file = io.BytesIO()
    no_date = {"Date": None} if file_format == "svg" else {"CreationDate": None}
    # Text stays text, so the browser's fonts draw any script that matplotlib's own lack.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "memling", "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=file_format, metadata=no_date)
    # The layout is the costliest part, and a second format can keep it.
    figure.set_layout_engine("none")
    return file.getvalue()


def create_panels(count: int, height_inches: float, max_column_count: int = 2) -> tuple[Figure, list[Axes]]:
    column_count = min(count, max_column_count)
    row_count = math.ceil(count / column_count)
    figure = Figure(figsize=(WIDTH_INCHES, height_inches * row_count), layout="constrained")
    all_axes = [figure.add_subplot(row_count, column_count, number) for number in range(1, count + 1)]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return figure, all_axes


def cycle_styles() -> Iterator[tuple[str, str]]:
    """Yield pairs of a colour and a line style, so that series also differ in greyscale."""
    return zip(cycle(COLOURS), cycle(("-", "--", "-.")))


def escape_label(text: object) -> str:
    """Truncate a user's label to 40 characters, and escape it so that it is not parsed as mathtext."""
    label = str(text)
    return (label if len(label) <= 40 else f"{label[:15]}…{label[-24:]}").replace("$", r"\$")


def plot_intervals(tables: Mapping[Any, pd.DataFrame], label: str, value: str, mark: float | None = None) -> Figure:
    """Plot a panel for each table, with a dot at each row's `value` and a line from its `low` to its `high`.

    `label` is the column that names the rows, and `mark` a value at which to draw a dotted line.
    """
    max_row_count = max(len(table) for table in tables.values())
    figure, all_axes = create_panels(len(tables), 1.0 + 0.22 * max_row_count, PANELS_PER_ROW)
    previous_names: list[str] = []
    for index, (axes, (title, table)) in enumerate(zip(all_axes, tables.items(), strict=True)):
        heights = range(len(table))
        axes.hlines(heights, table["low"], table["high"], color=COLOURS[0])
        axes.plot(table[value], heights, "o", color=COLOURS[0], clip_on=False)
        if mark is not None:
            axes.axvline(mark, color="grey", linestyle=":")
        names = [escape_label(name) for name in table[label]]
        repeats_labels = index % PANELS_PER_ROW > 0 and names == previous_names
        axes.set_yticks(heights, [""] * len(names) if repeats_labels else names, size=9)
        axes.xaxis.set_major_locator(MaxNLocator(9 if len(tables) == 1 else 4, steps=[1, 2, 5, 10]))
        axes.set(
            title=escape_label(title).replace("_", " "), ylim=(max_row_count - 0.5, -0.5), xlabel=format_heading(value)
        )
        previous_names = names
    return figure
