"""95% intervals for the tests of a learner, which allow for the sampling of both seeds and material.

A test is summarised in *cells*, with a row for each seed and a column for each passage, stream or child. The mean of
the cells is the score, from 0 to 100.

Token F is a ratio of sums, so it has no value of its own for each passage. The jackknife gives each passage a
pseudo-value that can be treated as one. Those functions take the table `lines`, with counts for each line and seed.
"""

import numpy as np
import pandas as pd

from memling.stats.estimate import compute_pseudo_values
from memling.stats.intervals import (
    Floats,
    compute_crossed_interval,
    compute_crossed_proportion_interval,
    compute_mean_interval,
    compute_proportion_interval,
)

MAX_PASSAGE_COUNT = 500
"""Neighbouring utterances are correlated, so a long corpus is divided into this many blocks of consecutive lines."""


def compute_token_f_interval(lines: pd.DataFrame) -> tuple[float, float]:
    low, high = np.clip(compute_crossed_interval(compute_token_f_cells(lines)), 0, 100)
    return float(low), float(high)


def compute_token_f_change_interval(before: pd.DataFrame, after: pd.DataFrame) -> tuple[float, float]:
    """Return the interval for the difference between two tests of one corpus, paired by passage and by seed."""
    first, second = compute_token_f_cells(before), compute_token_f_cells(after)
    low, high = np.clip(compute_crossed_interval(_compute_paired_differences(first, second)), -100, 100)
    return float(low), float(high)


def compute_percent_interval(cells: Floats) -> tuple[float, float]:
    """Return the interval for a percentage. A single row of `cells` represents a learner whose seeds all agree."""
    proportions = cells / 100
    low, high = (
        compute_proportion_interval(proportions.ravel())
        if 1 in cells.shape
        else compute_crossed_proportion_interval(proportions)
    )
    return 100 * low, 100 * high


def compute_change_interval(before: Floats, after: Floats) -> tuple[float, float]:
    """Return the interval for the difference between two learners' scores on the same material."""
    changes = after - before if 1 in (len(before), len(after)) else _compute_paired_differences(before, after)
    interval = compute_mean_interval(changes.ravel()) if 1 in changes.shape else compute_crossed_interval(changes)
    low, high = np.clip(interval, -100, 100)
    return float(low), float(high)


def _compute_paired_differences(before: Floats, after: Floats) -> Floats:
    pair_count = min(len(before), len(after))
    return _pool_seeds(after, pair_count) - _pool_seeds(before, pair_count)


def compute_token_f_cells(lines: pd.DataFrame) -> Floats:
    """Return a row for each seed and a column for each passage. The mean of a row is that seed's token F."""
    line_count = lines["line"].max() + 1
    passage_count = min(line_count, MAX_PASSAGE_COUNT)
    first_lines = np.arange(passage_count) * line_count // passage_count
    tokens, units, words = (
        np.add.reduceat(lines[column].to_numpy().reshape(-1, line_count), first_lines, axis=1)
        for column in ("tokens", "units", "words")
    )
    correct, size = 200 * tokens, units + words
    total_correct, total_size = correct.sum(axis=1, keepdims=True), size.sum(axis=1, keepdims=True)
    leave_one_out = (total_correct - correct) / np.maximum(total_size - size, 1)
    return compute_pseudo_values(total_correct / total_size, leave_one_out)


def _pool_seeds(values: Floats, count: int) -> Floats:
    """Average the seeds in `count` groups, keeping the overall mean, so that unequal numbers of them can be paired."""
    pooled = np.array([group.mean(axis=0) for group in np.array_split(values, count)])
    centred: Floats = pooled + (values.mean() - pooled.mean())
    return centred
