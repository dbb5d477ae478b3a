"""The findings and sections for age of acquisition."""

import math

import pandas as pd

from memling.evaluate.acquisition.ages import MAX_P_VALUE, compute_age_correlation
from memling.reporting.figures import COLOURS, create_panels
from memling.reporting.page import Section
from memling.reporting.templates import render_text

MAX_CURVE_COUNT = 200
TEMPLATE = "evaluate/report.jinja"


def format_acquisition_finding(words: pd.DataFrame) -> str:
    """`words` is the table `aoa_words`."""
    correlation = compute_age_correlation(words)._asdict()
    return render_text(
        TEMPLATE, "acquisition_finding", correlation=correlation, word_count=len(words), max_p_value=MAX_P_VALUE
    )


def build_acquisition_section(surprisals: pd.DataFrame, words: pd.DataFrame) -> Section:
    """The arguments are the tables `aoa_surprisals` and `aoa_words`."""
    text = render_text(TEMPLATE, "acquisition_caption", max_curve_count=MAX_CURVE_COUNT)
    figure, (curve_axes, age_axes) = create_panels(2, 3.2)
    means = surprisals.pivot_table("surprisal", "words_seen", "word")
    plotted = means.iloc[:, :: math.ceil(means.shape[1] / MAX_CURVE_COUNT)]
    curve_axes.plot(plotted.index, plotted.to_numpy(), color=COLOURS[5], alpha=0.3, linewidth=0.6)
    curve_axes.plot(means.index, means.mean(axis=1), color=COLOURS[6])
    curve_axes.set(xscale="log", xlabel="words seen", ylabel="surprisal (nats)")
    complete = words.dropna(subset=["child_age", "model_age"])
    age_axes.plot(complete["child_age"], complete["model_age"], "o", color=COLOURS[0], alpha=0.5, markersize=3)
    age_axes.set(xlim=(15.5, 30.5), xlabel="children's age (months)", ylabel="model's age (log10 of words seen)")
    return Section("Age of acquisition over checkpoints", text, figure)
