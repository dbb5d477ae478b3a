"""The report's sections on error types and habit slips, for models and for people."""

from collections.abc import Mapping

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from memling.reporting.figures import create_panels
from memling.reporting.page import Section
from memling.responses import published
from memling.responses.scoring.pools import ERROR_TYPES
from memling.runs.run import Run

POOL_TITLES = {
    "responses": "The responses",
    "matched": "Models at the nearest error rate",
    "paper": "Models at the paper's epochs",
}


def build_error_sections(run: Run, as_in_paper: bool, matching: str) -> list[Section]:
    """Return the paper's Table 1, and its Figure 3 if the run had a corpus.

    Args:
        run: A run with the tables `pools`, `error_types` and `habit_slips`.
        as_in_paper: Whether the stimuli are the paper's, so that the published results are shown too.
        matching: The start of a sentence that says how the models' tests were chosen.
    """
    sections = [_build_types_section(run, as_in_paper, matching)]
    slips = {POOL_TITLES[str(name)]: rows for name, rows in run.table("habit_slips").groupby("pool", sort=False)}
    if slips:
        text = (
            "For each wrong word, the longest n-gram to its left or right that is more frequent as said than as "
            "meant. Markers count as words: 1 is the word alone, and 0 is no support."
        )
        tables = {title: _build_slip_table(rows, as_in_paper) for title, rows in slips.items()}
        sections.append(Section("Habit slips (Figure 3)", text, _plot_habit_slips(slips), tables))
    return sections


def _build_types_section(run: Run, as_in_paper: bool, matching: str) -> Section:
    pools, types = run.table("pools"), run.table("error_types")
    text = (
        "A wrong word is an intrusion if it belongs later in the target, else a perseveration if it belongs "
        "earlier. By position, a word left out makes the later ones wrong too; by alignment it is one omission."
    )
    rates = pools.assign(pool=pools["pool"].map(POOL_TITLES)).rename(columns={"error": "error (%)"})
    if (pools["pool"] == "responses").all():
        text += " The counts are over all the responses, whatever their group."
        rates = rates.drop(columns=["pool", "tests"])
    else:
        text += f" {matching}, by each capacity's two nearest tests."
    if as_in_paper:
        text += " The paper's counts are scaled to each pool's number of trials."
        rates.insert(4, "paper (%)", rates["condition"].map(published.POOL_ERROR))
    # A study's own table of scores gives the responses' rates for each group.
    tables = {} if "pool" not in rates and "scores" in run.tables else {"": rates}
    for coding in ("position", "alignment"):
        with_published = as_in_paper and coding == "position"
        for name, trials in pools.groupby("pool", sort=False)["trials"].sum().items():
            caption = f"{POOL_TITLES[str(name)]}, coded by {coding}"
            tables[caption] = _build_type_table(types[types["pool"] == name], coding, trials, with_published)
    return Section("Types of error (Table 1)", text, tables=tables)


def _build_type_table(types: pd.DataFrame, coding: str, trials: int, with_published: bool) -> pd.DataFrame:
    """Return the paper's Table 1. `with_published` adds the published counts, scaled to the number of `trials`."""
    table = types[types["coding"] == coding].set_index("position")[ERROR_TYPES]
    if with_published:
        for name, counts in published.TABLE_1.items():
            scaled = [round(count * trials / published.POOL_TRIALS) for count in counts]
            table.insert(list(table.columns).index(name) + 1, f"{name} (paper)", scaled)
    return table.reset_index()


def _build_slip_table(slips: pd.DataFrame, with_published: bool) -> pd.DataFrame:
    """Return the share of errors that a context of at least two words favours."""
    keys = [slips["side"], slips["position"]]
    errors = slips["errors"].groupby(keys).sum()
    supported_counts = slips["errors"].where(slips["context"] > 1, 0).groupby(keys).sum()
    table = pd.DataFrame({"errors": errors, "with 2 or more (%)": 100 * supported_counts / errors})
    if with_published:
        table["paper"] = [published.SLIPS.get(key, "") for key in table.index]
    return table.reset_index()


def _plot_habit_slips(slips: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot a panel for each pool, with a stacked bar for each side and position."""
    figure, all_axes = create_panels(len(slips), 3.2)
    max_context_length = max(int(table["context"].max()) for table in slips.values())
    for axes, (title, table) in zip(all_axes, slips.items(), strict=True):
        counts = table.pivot_table("errors", ["side", "position"], "context", "sum")
        counts = counts.reindex(columns=range(max_context_length + 1)).fillna(0)
        for length in range(max_context_length + 1):
            colour = colormaps["viridis_r"]((length - 1) / max(1, max_context_length - 1)) if length else "#cccccc"
            bottoms = counts.iloc[:, :length].sum(axis=1)
            axes.bar(range(len(counts)), counts[length], bottom=bottoms, color=colour, label=str(length))
        axes.set_xticks(range(len(counts)), [f"{position}\n{side}" for side, position in counts.index], size=8)
        axes.set(title=title, xlabel="position and side", ylabel="errors", ylim=(0, 1.05 * counts.sum(axis=1).max()))
    handles, labels = all_axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, title="longest supporting context", frameon=False, loc="outside upper center", ncols=9
    )
    return figure
