"""How far some models are from the paper's, for choosing among readings of its method.

The measure has three parts of equal weight: the types of error (Table 1), the habit slips (Figure 3) and the speed of
learning. It never looks at the conditions, so the frequency effect cannot influence a choice that is made by it.

The paper pools four tests of each model, with 37% error overall. Each model here gives its four tests nearest that
rate. Each part compares some figures with the paper's, as the sum of their absolute differences over the sum of them
all (the Bray-Curtis dissimilarity). That is 0 for the same figures, and at most 1.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from memling.responses import published
from memling.responses.scoring.coding import Coded
from memling.stats.estimate import compute_jackknife_variance

TESTS_PER_MODEL = len(published.POOL_EPOCHS)
PUBLISHED_EPOCH = float(np.mean(published.POOL_EPOCHS))
PUBLISHED_SLIPS = {("left", 1): 1.0, ("right", 1): 0.3, ("left", 4): 0.6}
"""The paper's "virtually all", "around 30%" and "nearly 60%", as numbers."""


def compute_distance_from_paper(coded: Coded) -> pd.DataFrame:
    """The distance, its parts and some figures behind them, each with its standard error over models.

    The tables are those of a run on the paper's stimuli. The standard errors are the jackknife's.
    """
    pool = select_matched_pool(coded)
    models = pool.trials["run"].unique()
    leave_one_out = pd.DataFrame(
        [_compute_statistics(Coded(*(table[table["run"] != model] for table in pool))) for model in models]
    )
    standard_errors = np.sqrt(leave_one_out.apply(compute_jackknife_variance))
    return pd.DataFrame({"value": _compute_statistics(pool), "standard_error": standard_errors})


def select_matched_pool(coded: Coded) -> Coded:
    """The trials of each model's four tests that are nearest the paper's error rate."""
    distances = (coded.trials.groupby(["run", "epoch"])["error"].mean() - published.POOL_SHARE).abs()
    tests = distances.sort_values(kind="stable").groupby("run").head(TESTS_PER_MODEL).index.to_frame(index=False)
    return Coded(coded.trials.merge(tests), coded.words.merge(tests))


def build_table_1(pool: Coded) -> pd.DataFrame:
    """Errors by position and type, scaled to the paper's number of responses.

    The paper has no omissions. Where a response ends early, the end marker is a word that is not in the target.
    """
    reference = pd.DataFrame(published.TABLE_1, index=range(1, 5))
    counts = pd.crosstab(pool.words["position"], pool.words["error_type"].replace("omission", "non-target"))
    counts = counts.reindex(index=reference.index, columns=reference.columns, fill_value=0)
    return counts * published.POOL_TRIALS / len(pool.trials)


def _compute_statistics(pool: Coded) -> dict[str, float]:
    trials, words = pool
    slips = {
        f"slips_{side}_{position}": _compute_supported_share(
            words.loc[words["position"] == position, f"{side}_context"]
        )
        for side, position in PUBLISHED_SLIPS
    }
    epoch = trials["epoch"].mean()
    parts = {
        "table_1": _compute_dissimilarity(build_table_1(pool), pd.DataFrame(published.TABLE_1)),
        "figure_3": _compute_dissimilarity(list(slips.values()), list(PUBLISHED_SLIPS.values())),
        "learning": _compute_dissimilarity(epoch, PUBLISHED_EPOCH),
    }
    wrong_responses = trials.loc[trials["error"] == 1, "response"].fillna("")
    doubled = wrong_responses.map(_has_repeated_word).mean()
    statistics = {"error": trials["error"].mean(), "epoch": epoch, **slips, "doubled": doubled}
    return {"distance": sum(parts.values()) / len(parts), **parts, **statistics}


def _has_repeated_word(response: str) -> bool:
    return any(first == second for first, second in pairwise(response.split()))


def _compute_supported_share(contexts: pd.Series) -> float:
    """The share of errors that a context of two or more favours. Right words have no context."""
    return float((contexts >= 2).sum() / max(1, contexts.count()))


def _compute_dissimilarity(observed: ArrayLike, reference: ArrayLike) -> float:
    observed, reference = np.asarray(observed, float), np.asarray(reference, float)
    return float(np.abs(observed - reference).sum() / (observed + reference).sum())
