"""The tables of the fit, for each group of participants, over items and over words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from memling.files.paths import PathArg
from memling.responses.fit.correlation import (
    MIN_ITEM_COUNT,
    compute_correlations,
    estimate_ceiling,
    estimate_correlation,
    estimate_held_out_correlation,
)
from memling.responses.fit.recall_run import get_grid_columns
from memling.responses.manifest import FitRecord
from memling.responses.scoring.coding import Coded
lazy from memling.corpus.ngrams import Ngrams

ALL_PARTICIPANTS = "all"
MODELS, BEYOND_BASELINES = "models", "models beyond baselines"
POINTS_PER_CONTROL = 5
"""With fewer points for each baseline and the constant, half of them would be too few for a partial correlation."""


@dataclass(frozen=True)
class FitComparison:
    """One group's scores and their predictors. Each table has a row for each point: a target or a target's word."""

    people: pd.DataFrame
    """The points' `item`, their number of `responses`, and the mean score of the `people`."""
    candidates: pd.DataFrame
    """The models' mean score, in a column for each architecture, capacity and epoch."""
    baselines: pd.DataFrame
    ceiling: float


def build_fit_tables(people: Coded, models: Coded, baselines: pd.DataFrame, score: str) -> dict[str, pd.DataFrame]:
    """Return `fit`, `fit_grid` and `fit_points`, without the groups that have too few items or constant scores.

    Args:
        people: The people's scored responses. Those to targets that the models lack are not used.
        models: The models' responses, from `score_models`.
        baselines: From `compute_word_baselines`.
        score: The column of the trials that is compared over items. A word is either correct or not.
    """
    by_sentence = _build_comparisons(
        _select_scored_rows(people.trials, score),
        _select_scored_rows(models.trials, score),
        _compute_sentence_baselines(baselines),
    )
    by_word = _build_comparisons(_score_words(people.words), _score_words(models.words), baselines)
    parts: dict[str, list[pd.DataFrame]] = {"fit": [], "fit_grid": [], "fit_points": []}
    for group in dict.fromkeys([*by_sentence, *by_word]):
        for over, comparisons in (("items", by_sentence), ("words", by_word)):
            if group in comparisons:
                for name, table in zip(parts, _build_comparison_tables(comparisons[group]), strict=True):
                    parts[name].append(table.assign(group=group, over=over)[["group", "over", *table.columns]])
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items() if tables}


def describe_fit(human_trials: pd.DataFrame, model_trials: pd.DataFrame, language_model: PathArg | None) -> FitRecord:
    grid_columns = get_grid_columns(model_trials)
    run_counts = model_trials[[*grid_columns, "run"]].drop_duplicates().groupby(grid_columns).size()
    return FitRecord(
        targets=human_trials["target"].nunique(),
        tested_targets=model_trials["target"].nunique(),
        groups=_select_scored_rows(human_trials, "verbatim")["group"].unique().tolist(),
        candidates=len(run_counts),
        runs=sorted(set(run_counts.tolist())),
        language_model=None if language_model is None else Path(language_model).resolve().name,
    )


def _select_scored_rows(rows: pd.DataFrame, score: str) -> pd.DataFrame:
    """Return the rows that have a score and a group. Without a column `group`, everyone is in one."""
    groups = rows["group"] if "group" in rows and (rows["group"] != "").any() else ALL_PARTICIPANTS
    rows = rows.assign(score=rows[score].astype(float), group=groups)
    return rows[rows["score"].notna() & (rows["group"] != "")]


def _score_words(words: pd.DataFrame) -> pd.DataFrame:
    return _select_scored_rows(words.assign(score=words["edit"] == "correct"), "score")


def _has_variance(values: pd.Series[float]) -> bool:
    return bool(values.max() - values.min() > 1e-9)


def _build_comparisons(people: pd.DataFrame, models: pd.DataFrame, baselines: pd.DataFrame) -> dict[str, FitComparison]:
    """Average both sides' `score` for each group, at the points by which the baselines are indexed."""
    point, grid = list(baselines.index.names), get_grid_columns(models)
    candidates = models.groupby([*point, *grid])["score"].mean().unstack(grid)
    comparisons = {}
    for group, rows in people[people["target"].isin(models["target"])].groupby("group", sort=False):
        means = rows.groupby(point).agg(item=("item", "first"), responses=("score", "size"), people=("score", "mean"))
        if means["item"].nunique() < MIN_ITEM_COUNT or not _has_variance(means["people"]):
            continue
        ceiling = np.nan
        if "participant" in rows:
            ceiling = estimate_ceiling(rows.groupby([*point, "participant"])["score"].mean().unstack("participant"))
        point_baselines = baselines.loc[means.index]
        varying = point_baselines[[name for name in point_baselines if _has_variance(point_baselines[name])]]
        comparisons[str(group)] = FitComparison(means, candidates.loc[means.index], varying, ceiling)
    return comparisons


def _build_comparison_tables(comparison: FitComparison) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    people, items = comparison.people["people"].to_numpy(), comparison.people["item"]
    candidates, baselines = comparison.candidates.to_numpy(), comparison.baselines

    estimates = {MODELS: estimate_held_out_correlation(people, candidates, items)}
    estimates |= {
        str(name): estimate_correlation(people, values.to_numpy(), items) for name, values in baselines.items()
    }
    if not baselines.empty and len(people) >= POINTS_PER_CONTROL * (baselines.shape[1] + 1):
        estimates[BEYOND_BASELINES] = estimate_held_out_correlation(people, candidates, items, baselines.to_numpy())
    fit = pd.DataFrame(estimates.values()).rename(columns={"value": "r"})
    fit = fit.assign(ceiling=comparison.ceiling, items=items.nunique(), points=len(people))
    fit.insert(0, "predictor", list(estimates))

    grid = comparison.candidates.columns.to_frame(index=False)
    grid = grid.assign(r=compute_correlations(people, candidates), models=candidates.mean(axis=0), people=people.mean())
    best = grid["r"].argmax()
    has_best = estimates[MODELS].low > 0
    grid["best"] = (grid.index == best) & has_best
    model_scores = candidates[:, best] if has_best else candidates.mean(axis=1)
    points = comparison.people.assign(models=model_scores).join(baselines)
    return fit, grid, points.reset_index()


def compute_word_baselines(targets: Sequence[str], ngrams: Ngrams | None, log_probs: ArrayLike | None) -> pd.DataFrame:
    """Return a row for each `target` and `position`, and a column for each baseline.

    Args:
        targets: Distinct sentences, as plain words.
        ngrams: A corpus, which adds `frequency`.
        log_probs: A language model's log-probability of each word of each target in turn, which adds `surprisal`.
    """
    rows = [(target, position, word) for target in targets for position, word in enumerate(target.split(), 1)]
    words = pd.DataFrame(rows, columns=["target", "position", "word"])
    baselines = {
        "sentence_length": words.groupby("target")["position"].transform("size"),
        "word_length": words["word"].str.len(),
        "word_position": words["position"],
    }
    table = pd.DataFrame(baselines)
    if ngrams is not None:
        table["frequency"] = np.log1p(ngrams.count_phrases([(word,) for word in words["word"]]))
    if log_probs is not None:
        table["surprisal"] = -np.asarray(log_probs)
    return table.astype(float).set_index(pd.MultiIndex.from_frame(words[["target", "position"]]))


def _compute_sentence_baselines(by_word: pd.DataFrame) -> pd.DataFrame:
    """Return each target's mean over its words. The mean position would only repeat the sentence's length."""
    return by_word.drop(columns="word_position").groupby("target").mean()
