"""Simulations of the intervals for token F, in which lines differ in length and difficulty, and seeds in skill."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from memling.corpus import synthetic
from memling.corpus.lines import as_lines
from memling.lexicon.evaluation.intervals import compute_token_f_change_interval, compute_token_f_interval
from memling.lexicon.evaluation.notation import Notation
from memling.lexicon.evaluation.segmentation import GoldCorpus, evaluate_segmentation
from memling.lexicon.settings import SegmentationSettings

SIMULATION_COUNT = 200


def draw_lines(rng, count):
    return 1 + rng.poisson(2.4, count), rng.normal(0, 1, count)


def draw_test(rng, words, ease, skills):
    """Simulate the table `lines`, with a random effect for each line and one of `skills` for each seed."""
    probability = expit(0.3 + ease + rng.normal(0, 0.5, len(words)) + skills[:, None])
    tokens = rng.binomial(words, probability)
    units = tokens + (tokens < words) + rng.poisson(0.7 * (words - tokens))
    seed, line = np.indices(tokens.shape)
    columns = {"seed": seed, "line": line, "words": words[line], "units": units, "tokens": tokens}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


@cache
def compute_true_token_f(seed_spread):
    rng = np.random.default_rng(0)
    skills = rng.normal(0, seed_spread, 20)
    totals = draw_test(rng, *draw_lines(rng, 30_000), np.concatenate([skills, -skills])).groupby("seed").sum()
    return (200 * totals["tokens"] / (totals["units"] + totals["words"])).mean()


@pytest.mark.parametrize("lines", [13, 20, 120])
@pytest.mark.parametrize(("seeds", "seed_spread"), [(2, 0.3), (5, 0.1), (5, 0.3)])
def test_interval_covers_the_true_token_f(lines, seeds, seed_spread):
    rng = np.random.default_rng(lines)
    truth = compute_true_token_f(seed_spread)
    covered = 0
    for _ in range(SIMULATION_COUNT):
        low, high = compute_token_f_interval(draw_test(rng, *draw_lines(rng, lines), rng.normal(0, seed_spread, seeds)))
        covered += low <= truth <= high
    assert 0.91 <= covered / SIMULATION_COUNT <= 0.995


@pytest.mark.parametrize("lines", [13, 20, 120])
@pytest.mark.parametrize(("seeds", "seed_spread"), [((2, 2), 0.3), ((5, 5), 0.3), ((3, 5), 0.3)])
def test_false_positive_rate_of_simulated_memories(lines, seeds, seed_spread):
    rng = np.random.default_rng(lines)
    false_positives = 0
    for _ in range(SIMULATION_COUNT):
        corpus = draw_lines(rng, lines)
        low, high = compute_token_f_change_interval(
            *(draw_test(rng, *corpus, rng.normal(0, seed_spread, n)) for n in seeds)
        )
        false_positives += not low <= 0 <= high
    assert false_positives / SIMULATION_COUNT <= 0.085


def test_false_positive_rate_of_real_learners():
    false_positives = 0
    for simulation in range(30):
        gold = GoldCorpus(as_lines(synthetic.generate_level(1, 20, simulation)), Notation())
        first, second = (
            evaluate_segmentation(gold, SegmentationSettings(seed=10 * simulation + n), []).lines for n in (0, 5)
        )
        low, high = compute_token_f_change_interval(first, second)
        false_positives += not low <= 0 <= high
    assert false_positives <= 3


def test_single_seed_has_no_interval():
    rng = np.random.default_rng(0)
    corpus = draw_lines(rng, 20)
    single, several = (draw_test(rng, *corpus, np.zeros(seeds)) for seeds in (1, 5))
    assert np.isnan([*compute_token_f_interval(single), *compute_token_f_change_interval(single, several)]).all()


def test_interval_detects_better_memory_and_is_zero_for_copy():
    rng = np.random.default_rng(0)
    corpus = draw_lines(rng, 120)
    worse, better = (draw_test(rng, *corpus, rng.normal(skill, 0.1, 5)) for skill in (0, 0.7))
    assert compute_token_f_change_interval(worse, better)[0] > 0
    assert compute_token_f_change_interval(worse, worse) == (0, 0)
