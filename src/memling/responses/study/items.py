"""The tables on the test's sentences: difficulty, discrimination, reliability, and accuracy by word position."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from memling.responses.study.design import OVERALL, StudyDesign, get_trial_units
from memling.responses.study.participants import split_by_group
from memling.stats.measurement import MIN_PARTICIPANT_COUNT, estimate_cronbach_alpha

SENTENCE_COLUMNS = ["item", "condition", "target"]


def build_item_table(design: StudyDesign) -> pd.DataFrame:
    """Return a row for each sentence, with its mean score overall and in each group, and its discrimination."""
    trials, score = design.trials.astype({"condition": str}), design.score
    table = trials.groupby(SENTENCE_COLUMNS, sort=False)[score].agg(trials="size", mean="mean")
    if design.groups:
        for group, rows in split_by_group(trials, design.groups):
            table[f"mean ({group})"] = rows.groupby(SENTENCE_COLUMNS)[score].mean()
    if design.units.participant.max() > 0:
        table["discrimination"] = _compute_discrimination(trials, score)
    return table.reset_index()


def _compute_discrimination(trials: pd.DataFrame, score: str) -> pd.Series[float]:
    """Return each sentence's correlation, over participants, with their mean on their other sentences."""
    scores = trials.groupby([*SENTENCE_COLUMNS, "participant"])[score].mean()
    by_participant = scores.groupby("participant")
    rest = (by_participant.transform("sum") - scores) / (by_participant.transform("size") - 1).replace(0, np.nan)
    pairs = pd.DataFrame({"score": scores, "rest": rest}).dropna()
    centred = (pairs - pairs.groupby(SENTENCE_COLUMNS).transform("mean")).round(10)
    products = (
        (centred**2).assign(both=centred["score"] * centred["rest"], participants=1).groupby(SENTENCE_COLUMNS).sum()
    )
    correlation = products["both"] / (products["score"] * products["rest"]).replace(0, np.nan) ** 0.5
    return correlation.where(products["participants"] >= MIN_PARTICIPANT_COUNT)


def build_reliability_table(design: StudyDesign) -> pd.DataFrame:
    """Return Cronbach's alpha in each group, and over all participants, where the groups' difference adds to it."""
    samples = list(split_by_group(design.trials, design.groups))
    if design.groups and all(design.is_between(group, "participant") for group in design.groups):
        samples.append((OVERALL, design.trials))
    within = [factor for factor in design.factors if factor not in design.groups]
    rows = []
    for group, trials in samples:
        if trials.groupby("item")["participant"].nunique().median() < MIN_PARTICIPANT_COUNT:
            continue  # With so few responses to an item, its difficulty is confounded with the participants' ability.
        scores = trials[design.score]
        if within:
            # Lists give an item to different participants in different conditions, which is no error of measurement.
            scores = scores - trials.groupby(within, observed=True)[design.score].transform("mean")
        by_item = scores.groupby([trials["participant"], trials["item"]]).mean().reset_index(name="score")
        alpha = estimate_cronbach_alpha(by_item["score"].to_numpy(), get_trial_units(by_item))
        if not np.isnan(alpha.value):
            counts = {"participants": trials["participant"].nunique(), "items": trials["item"].nunique()}
            rows.append({"group": group} | counts | {"alpha": alpha.value, "low": alpha.low, "high": alpha.high})
    return pd.DataFrame(rows)


def get_trial_indices(words: pd.DataFrame) -> NDArray[np.intp]:
    """Return the row of the trials to which each row of the words belongs. The two tables are in the same order."""
    return np.cumsum(words["position"].to_numpy() == 1) - 1


def build_position_table(words: pd.DataFrame, design: StudyDesign) -> pd.DataFrame:
    """Return the share of words that were repeated correctly, at each position in each cell of the design."""
    outcomes = pd.DataFrame(
        {"position": words["position"].to_numpy(), "correct": (words["edit"] == "correct").to_numpy(float)},
        index=get_trial_indices(words),
    )
    joined = outcomes.join(design.trials[design.factors], how="inner")
    grouped = joined.groupby([*design.factors, "position"], observed=True)["correct"]
    return grouped.agg(trials="size", mean="mean").reset_index()
