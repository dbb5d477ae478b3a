"""The figures of a recall report."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from memling.reporting.figures import COLOURS, create_panels, cycle_styles, escape_label


def plot_curves(curves: pd.DataFrame, label: str, limits: Sequence[float] | None = None) -> Figure:
    """A panel for each capacity, with a line for each condition's `mean`, and a band if there is a `low` and `high`."""
    capacities = curves.groupby("hidden")
    max_value = curves.filter(["mean", "high"]).max().max() or 1
    figure, all_axes = create_panels(len(capacities), 2.8)
    for axes, (hidden, capacity_curves) in zip(all_axes, capacities, strict=True):
        conditions = capacity_curves.groupby("condition", sort=False)
        for (condition, rows), (colour, line) in zip(conditions, cycle_styles(), strict=False):
            if "low" in rows:
                axes.fill_between(rows["epoch"], rows["low"], rows["high"], color=colour, alpha=0.15, linewidth=0)
            axes.plot(
                rows["epoch"], rows["mean"], line, marker=".", markersize=3, color=colour, label=escape_label(condition)
            )
        axes.set(title=f"{hidden} cells", xlabel="epoch", ylabel=label, ylim=limits or (0, 1.02 * max_value))
    figure.legend(*all_axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=4)
    return figure


def plot_error_curves(
    curves: pd.DataFrame, window: Sequence[float], children_rates: Mapping[str, Mapping[str, int]]
) -> Figure:
    """Figure 2, with a panel for each capacity."""
    figure = plot_curves(curves.rename(columns={"error": "mean"}), "error (%)", (-2, 102))
    colours = dict(zip(curves["condition"].unique(), cycle(COLOURS)))
    for axes in figure.axes:
        axes.axhspan(100 * window[0], 100 * window[1], color="#f4f4f4", zorder=0)
        for group, rates in children_rates.items():
            for condition, colour in colours.items():
                axes.axhline(rates[condition], color=colour, linestyle=":", linewidth=0.9)
            axes.text(0.99, max(rates.values()) + 1, group, transform=axes.get_yaxis_transform(), ha="right", size=8)
    return figure


def plot_validation_loss(learning: pd.DataFrame) -> Figure:
    figure, (axes,) = create_panels(1, 3.0)
    for (hidden, rows), colour in zip(learning.groupby("hidden"), cycle(COLOURS)):
        runs = rows.pivot_table("validation_loss", "epoch", "run", dropna=False)
        axes.plot(runs.index, runs.to_numpy(), color=colour, linewidth=0.5, alpha=0.4)
        axes.plot(runs.mean(axis=1), ".-", markersize=4, color=colour, label=f"{hidden} cells")
    axes.set(xlabel="epoch", ylabel="validation loss (nats per word)", ylim=(0, None))
    axes.legend(frameon=False)
    return figure
