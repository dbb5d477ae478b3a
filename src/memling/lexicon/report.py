"""The report of `lexicon trace`, and the sections and Methods text that other reports show of a memory."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from memling.lexicon.history import MIN_LONG_PERCEPT_LENGTH, select_most_active
from memling.lexicon.lexicon import LEXICON_FILE, Lexicon
from memling.lexicon.manifest import LexiconRun
from memling.lexicon.settings import LexiconSettings, select_memory_settings
from memling.reporting.figures import create_panels, cycle_styles, escape_label
from memling.reporting.page import Report, Section
from memling.reporting.templates import render_text
from memling.runs.classes import get_class_name
from memling.runs.run import Run

SHORT_PERCEPT_COUNT = 16
LONG_PERCEPT_COUNT = 8
MAX_PLOTTED_PERCEPTS = 12

_render_text = partial(render_text, "lexicon/report.jinja")


def build_memory_sections(run: Run, lexicons: dict[str, Lexicon]) -> list[Section]:
    """Return the figure of the run's history, if it has one, and the most active percepts of each of `lexicons`."""
    sections = []
    if "growth" in run.tables:
        figure = plot_history(run.table("growth"), run.table("activations"))
        sections.append(Section("Growth and activation", _render_text("history_caption"), figure))
    percepts = {}
    for name, lexicon in lexicons.items():
        percepts[f"{name}, short"] = select_most_active(lexicon, SHORT_PERCEPT_COUNT, long=False)
        percepts[f"{name}, long"] = select_most_active(lexicon, LONG_PERCEPT_COUNT, long=True)
    primitives = next(iter(lexicons.values())).primitives
    caption = _render_text("percepts_caption", min_length=MIN_LONG_PERCEPT_LENGTH[primitives], primitives=primitives)
    return [*sections, Section("The lexicon", caption, percepts=percepts)]


def build_lexicon_sections(run: Run) -> list[Section]:
    """Return the memory's sections for a run that saved one lexicon."""
    return build_memory_sections(run, {"At the end": Lexicon.load(run.path / LEXICON_FILE)})


def plot_history(growth: pd.DataFrame, activations: pd.DataFrame) -> Figure:
    figure, (growth_axes, activation_axes) = create_panels(2, 3.4)
    marker = "." if len(growth) < 20 else ""
    growth_axes.plot(growth["lines"], growth["percepts"], color="black", marker=marker)
    percept_groups = list(activations.groupby("percept", sort=False))[-MAX_PLOTTED_PERCEPTS:]
    curves, labels = [], []
    for (percept, rows), (colour, line_style) in zip(percept_groups, cycle_styles(), strict=False):
        curves += activation_axes.plot(rows["lines"], rows["activation"], line_style, color=colour, marker=marker)
        labels.append(f"[{escape_label(percept).replace(' ', '·')}]")
    activation_axes.set_yscale("symlog", linthresh=1)
    stage_ends = growth.groupby("stage")["lines"].max()
    for axes, label in ((growth_axes, "percepts"), (activation_axes, "activation")):
        for end in stage_ends.iloc[:-1]:
            axes.axvline(end, color="#cccccc", linewidth=0.8, zorder=0)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        axes.set(xlabel="lines read", ylabel=label, ylim=(0, None))
    figure.legend(curves, labels, frameon=False, loc="outside upper right", ncols=6, fontsize=9)
    return figure


def format_memory_methods(settings: LexiconSettings) -> str:
    """Return the sentences of a Methods paragraph that describe the memory."""
    return _render_text(
        "memory_methods",
        settings=settings,
        class_name=get_class_name(settings.memory),
        options=[f"{key}={value!r}" for key, value in settings.memory_options.items()],
        max_lengths=[settings.unit_length * slots for slots in settings.slots],
    )


def select_settings(run: Run) -> Mapping[str, Any]:
    return select_memory_settings(run.manifest["settings"])


def format_findings(run: LexiconRun) -> list[str]:
    growth = run.table("growth")
    final_row = growth.iloc[-1]
    sizes = growth.loc[growth["stage"] == final_row["stage"], "percepts"].tolist()
    return [_render_text("finding", line_count=final_row["lines"], sizes=sizes)]


def format_methods(run: LexiconRun) -> str:
    settings = LexiconSettings.model_construct(**run.manifest["settings"])
    return _render_text("methods", manifest=run.manifest, settings=settings, memory=format_memory_methods(settings))


REPORT = Report(
    LexiconRun,
    "A memory lexicon",
    format_findings,
    build_lexicon_sections,
    format_methods,
    select_settings=select_settings,
)
