"""Agreement with a rater, on any scale whose top mark is for an exact repetition."""

import numpy as np
import pandas as pd

from memling.errors import InputError
from memling.responses.study.design import StudyDesign, get_trial_units
from memling.stats.crossed import compute_bounded_interval, estimate_trial_mean
from memling.stats.estimate import Estimate
from memling.stats.measurement import estimate_cohen_kappa, estimate_pearson, estimate_trial_spearman

DISAGREEMENT_THRESHOLD = 1.5
"""A mark and a score disagree if they are this many standard deviations apart."""


def build_rater_tables(
    trials: pd.DataFrame, design: StudyDesign, top_mark: float | None = None
) -> dict[str, pd.DataFrame]:
    """Build `agreement`, `marks` and `disagreements` from the trials that have a mark and a transcribed response.

    A ticked trial is verbatim by the rater's own judgement, so it is no evidence of agreement.
    """
    marked = trials.dropna(subset="rater")
    rated = marked.dropna(subset=design.score)
    if "ticked" in rated:
        rated = rated[rated["ticked"] != 1]
    if rated.empty:
        return {}
    top_mark = _resolve_top_mark(marked, top_mark)
    by_mark = rated.groupby("rater").agg(
        trials=("verbatim", "size"), verbatim=("verbatim", "sum"), mean=(design.score, "mean")
    )
    return {
        "agreement": _build_agreement_table(rated, design.score, top_mark).assign(top_mark=top_mark),
        "marks": by_mark.reset_index(),
        "disagreements": _find_disagreements(rated, design, top_mark),
    }


def _resolve_top_mark(marked: pd.DataFrame, top_mark: float | None) -> float:
    """Validate `top_mark`. If it is None, return the highest mark only if that and `verbatim` mostly coincide."""
    highest_mark = float(marked["rater"].max())
    if top_mark is not None:
        if highest_mark > top_mark:
            raise InputError(
                f"--top-mark is {top_mark:g}, but the rater's column has the mark {highest_mark:g}. The top mark is "
                "the highest of the scale, and stands for an exact repetition."
            )
        return top_mark
    has_highest_mark, is_verbatim = marked["rater"] == highest_mark, marked["verbatim"] == 1
    both_count = (has_highest_mark & is_verbatim).sum()
    if 2 * both_count <= max(has_highest_mark.sum(), is_verbatim.sum()):
        raise InputError(
            f"The rater's highest mark in the file, {highest_mark:g}, may be the mark for an exact repetition, or a "
            f"lower one if nobody earned the top mark. {has_highest_mark.sum():,} trials have it, "
            f"{is_verbatim.sum():,} are verbatim, and {both_count:,} are both. Declare the mark for an exact "
            "repetition with --top-mark N (the setting `rater_top_mark`)."
        )
    return highest_mark


def _build_agreement_table(rated: pd.DataFrame, score: str, top_mark: float) -> pd.DataFrame:
    units = get_trial_units(rated)
    top, verbatim = np.asarray(rated["rater"] == top_mark, float), rated["verbatim"].to_numpy(float)
    agreement = estimate_trial_mean((top == verbatim).astype(float), units)
    rows = [
        ("agreement", len(rated), *Estimate(agreement.value, *compute_bounded_interval(agreement, 1, len(rated)))),
        ("kappa", len(rated), *estimate_cohen_kappa(top, verbatim, units)),
        (
            "trials",
            len(rated),
            *estimate_trial_spearman(rated["rater"].to_numpy(float), rated[score].to_numpy(float), units),
        ),
    ]
    if units.participant.max() > 0:
        means = rated.groupby("participant")[["rater", score]].mean().round(10)
        rows.append(("participants", len(means), *estimate_pearson(means["rater"].to_numpy(), means[score].to_numpy())))
    return pd.DataFrame(rows, columns=["measure", "cases", "value", "low", "high"])


def _find_disagreements(rated: pd.DataFrame, design: StudyDesign, top_mark: float) -> pd.DataFrame:
    """Return the trials to check again, with those whose mark and score are furthest apart first."""
    values = rated[["rater", design.score]].astype(float)
    z_scores = (values - values.mean()) / values.std()
    direction = 1 if design.scale.higher_is_better else -1
    gap = z_scores["rater"] - direction * z_scores[design.score]
    top, verbatim = rated["rater"] == top_mark, rated["verbatim"] == 1
    reasons = {
        "top mark, but not verbatim": top & ~verbatim,
        "verbatim, but not the top mark": verbatim & ~top,
        "mark far above the score": ~verbatim & (gap > DISAGREEMENT_THRESHOLD),
        "mark far below the score": ~verbatim & (gap < -DISAGREEMENT_THRESHOLD),
    }
    columns = [name for name in ("trial", "participant", "item", "target", "transcript", "response") if name in rated]
    table = rated[[*columns, "rater", design.score]].assign(reason=np.select(list(reasons.values()), list(reasons), ""))
    order = gap.abs().sort_values(ascending=False, kind="stable").index
    return table.loc[order].query("reason != ''").reset_index(drop=True)
