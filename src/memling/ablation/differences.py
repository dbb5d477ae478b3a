"""Paired differences between conditions.

Runs with the same seed are a pair. Student's interval over seeds covers the variation between training runs, on these
test items. It is not widened for the number of comparisons.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from memling.evaluate.metrics import MONTHS, POINTS
from memling.stats.intervals import Floats, compute_mean_interval

VALIDATION_LOSS, CHARACTER_LOSS, NATS = "validation_loss", "loss_per_character", "nats"
HIGHER_IS_BETTER = {POINTS: True, MONTHS: False, NATS: False}
AT_CHANCE = "may be at chance"
NEGATIVE_SLOPE = "none: negative slope"


def compute_seed_interval(values: Floats) -> tuple[float, float]:
    """Return Student's interval, or NaN if all `values` are equal, as scores on a few items can be."""
    if np.ptp(values) < 1e-9:
        return np.nan, np.nan
    return compute_mean_interval(values)


def compute_condition_means(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the means over seeds. `scores` has a row for each condition, seed and suite."""
    rows = []
    for (suite, condition, unit), runs in scores.groupby(["suite", "condition", "unit"], sort=False):
        low, high = compute_seed_interval(runs["score"].to_numpy())
        rows.append((suite, condition, len(runs), runs["chance"].mean(), runs["score"].mean(), low, high, unit))
    return pd.DataFrame(rows, columns=["suite", "condition", "seeds", "chance", "score", "low", "high", "unit"])


def compute_paired_differences(
    scores: pd.DataFrame,
    pairs: Sequence[tuple[str, str]],
    baseline: str,
    negative_slopes: Collection[tuple[str, str]] = (),
) -> pd.DataFrame:
    """Return the first condition of each pair minus the second, on every suite in which both have scores.

    `negative_slopes` has the (suite, condition) pairs whose reading score includes a negative slope for some seed.
    """
    rows = []
    for (suite, unit), runs in scores.groupby(["suite", "unit"], sort=False):
        by_seed = runs.pivot(index="seed", columns="condition", values="score")
        sign = 1 if HIGHER_IS_BETTER[str(unit)] else -1
        at_chance = _is_chance_plausible(sign * by_seed[baseline].to_numpy(), sign * runs["chance"].mean())
        for condition, reference in pairs:
            if condition not in by_seed or reference not in by_seed:
                continue
            changes = (by_seed[condition] - by_seed[reference]).to_numpy()
            low, high = compute_seed_interval(changes)
            if (suite, condition) in negative_slopes or (suite, reference) in negative_slopes:
                verdict = NEGATIVE_SLOPE
            elif at_chance:
                verdict = f"{baseline} {AT_CHANCE}"
            elif low > 0 or high < 0:
                verdict = "better" if sign * changes.mean() > 0 else "worse"
            else:
                verdict = "unclear"
            rows.append((suite, condition, reference, changes.mean(), low, high, verdict, unit))
    return pd.DataFrame(rows, columns=["suite", "condition", "reference", "change", "low", "high", "verdict", "unit"])


def _is_chance_plausible(scores: Floats, chance: float) -> bool:
    """Whether the interval's lower bound, or without one the mean, is at most `chance`. False if `chance` is NaN."""
    low, _ = compute_seed_interval(scores)
    return bool((scores.mean() if np.isnan(low) else low) <= chance)
