"""The finding and the section for the challenge's reading measure."""

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from memling.evaluate.manifest import EvaluationRun
from memling.evaluate.reading_times.slopes import compute_reading_slopes
from memling.evaluate.results import load_results
from memling.reporting.figures import COLOURS, create_panels
from memling.reporting.formatting import format_interval, format_list
from memling.reporting.page import Section

SURPRISAL_BIN_COUNT = 10
PLOTTED_MEASURES = {"first_pass": "Eye tracking: first pass", "self_paced": "Self-paced reading"}
TASK_TITLES = {"eye_tracking": "eye tracking", "self_paced": "self-paced reading"}
NEGATIVE_SLOPE_TEXT = (
    "The score is a square, so it also counts a negative slope, which is no evidence of human-like reading."
)


def format_reading_finding(run: EvaluationRun) -> str:
    """Describe the suite `reading` of an evaluation."""
    slopes, sentences = compute_reading_slopes(load_results(run)), []
    for row in _get_reading_scores(run).to_dict("records"):
        task_slopes = slopes[slopes["task"] == row["task"]]
        values = [f"{slope:+.2f}" for slope in task_slopes["slope"]]
        slope_text = f"{'slopes' if len(values) > 1 else 'a slope'} of {format_list(values)} ms per nat"
        negative_measures = task_slopes.loc[task_slopes["slope"] < 0, "measure"].str.replace("_", " ").tolist()
        score = f"{row['score']:.2f}% in {TASK_TITLES[row['task']]} ({format_interval(row, '.2f')})"
        if negative_measures:
            sentences.append(
                f"The score is {score}, with {slope_text}. The sign is wrong for {format_list(negative_measures)}."
            )
        else:
            sentences.append(
                f"Of the variance that the baseline leaves, surprisal explains {score}, with {slope_text}."
            )
    sentences.append(f"The mean is {run.table('suites').set_index('suite')['score']['reading']:.2f}.")
    if (slopes["slope"] < 0).any():
        sentences.append(NEGATIVE_SLOPE_TEXT)
    return f"Reading times. {' '.join(sentences)}"


def build_reading_section(run: EvaluationRun) -> Section:
    scores, words = _get_reading_scores(run), run.table("reading").drop_duplicates("row")
    text = (
        f"{run.manifest['formats']['reading']['description']} Words with a missing value are set apart. "
        "The figure shows mean times for each tenth of the words by surprisal, with nothing controlled."
    )
    tables = {
        "": scores[["task", "score", "low", "high", "n", "set_apart"]],
        "Slopes of surprisal, in ms per nat": compute_reading_slopes(load_results(run)).drop(columns="suite"),
    }
    return Section("Reading times", text, _plot_reading_times(words), tables, digits=2)


def _get_reading_scores(run: EvaluationRun) -> pd.DataFrame:
    scores = run.table("scores")
    return scores[(scores["suite"] == "reading") & scores["task"].isin(TASK_TITLES)]


def _plot_reading_times(words: pd.DataFrame) -> Figure:
    figure, all_axes = create_panels(len(PLOTTED_MEASURES), 2.8)
    bins = np.ceil(SURPRISAL_BIN_COUNT * words["surprisal"].rank(pct=True))
    means = words.groupby(bins)[["surprisal", *PLOTTED_MEASURES]].mean()
    for axes, (measure, title) in zip(all_axes, PLOTTED_MEASURES.items(), strict=True):
        axes.plot(means["surprisal"], means[measure], "o-", color=COLOURS[0])
        axes.set(title=title, xlabel="surprisal (nats)", ylabel="mean time (ms)")
    return figure
