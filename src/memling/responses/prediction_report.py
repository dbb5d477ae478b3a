"""The results of `recall predict` in the report of a study or of a recall run."""

from typing import cast

from memling.reporting.figures import plot_intervals
from memling.reporting.formatting import format_count, format_interval, format_list
from memling.reporting.page import Section
from memling.responses.manifest import PredictionManifest
from memling.runs.run import Run

BASELINE_PREDICTOR = "n-gram frequency"
INTERVAL_METHODS = {
    "jackknife": "The intervals are from a jackknife of the whole cross-validation.",
    "student": "The intervals are Student's over items, by a method that finds gains too often. Give the command "
    "memling recall predict again to replace them.",
}


def format_prediction_findings(run: Run) -> list[str]:
    if "predictors" not in run.manifest:
        return []
    sentences = []
    for source, rows in run.table("prediction").groupby("source", sort=False):
        # Row 0 is the baseline, and row 1 is all the source's predictors together.
        row = rows.to_dict("records")[1]
        subject = "surprisal" if row["predictor"] == "surprisal" else "chunks"
        verdict = "a gain" if row["low"] > 0 else "no clear gain"
        sentences.append(
            f"The {subject} of {source}: {verdict} beyond n-gram frequency in predicting the errors of held-out "
            f"items, {row['gain']:+.1f}% of the log loss "
            f"({format_interval(row)}; {format_count(row['items'], 'item')})."
        )
    if "student" in cast(PredictionManifest, run.manifest)["predictor_intervals"].values():
        sentences.append(INTERVAL_METHODS["student"])
    return sentences


def build_prediction_sections(run: Run) -> list[Section]:
    if "predictors" not in run.manifest:
        return []
    table = run.table("prediction")
    added = table[table["predictor"] != BASELINE_PREDICTOR]
    names = added["source"] + ": " + added["predictor"].str.removeprefix("chunk_")
    figure = plot_intervals({"": added.assign(name=names)}, "name", "gain", 0)
    text = (
        "The gain is the percentage by which the log loss on held-out items falls: first for n-gram frequency, then "
        "for each predictor on top of that. The 95% intervals are over items, and are not widened for the number of "
        "predictors, so judge a lexicon by its predictors together. A positive slope means more errors. Coverage is "
        "the percentage of stimuli with any activation. A predictor that is the same for all stimuli is left out."
    )
    return [Section("Chunks and surprisal as predictors", text, figure, {"": table.drop(columns="items")}, digits=2)]


def format_prediction_methods(run: Run) -> str:
    """Return sentences to append to a Methods paragraph, with a leading space, or "" if the run has no predictors."""
    manifest = cast(PredictionManifest, run.manifest)
    if "predictors" not in manifest:
        return ""
    intervals = " ".join(INTERVAL_METHODS[method] for method in sorted(set(manifest["predictor_intervals"].values())))
    return (
        f" Predictors from {format_list(list(manifest['predictors']))} were added to a ridge logistic regression of "
        "each stimulus's error on its n-gram frequencies, and judged by ten times ten-fold cross-validation over "
        f"items. {intervals}"
    )
