"""Seeded simulations: false positives and coverage. Run this file as a script for a larger run."""

import itertools
import sys
from dataclasses import dataclass, field, replace
from functools import cache
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from memling.responses.study.design import StudyDesign, get_trial_units
from memling.responses.study.effects import DesignCells
from memling.responses.study.items import build_reliability_table
from memling.stats.crossed import compute_bounded_interval, estimate_slope, estimate_trial_mean
from memling.stats.measurement import estimate_auc, estimate_cohen_kappa, estimate_pearson, estimate_trial_spearman

ITEM_COUNTS = (13, 20, 120)
WORD_COUNT = 8


@dataclass(frozen=True)
class SimulatedStudy:
    """Two or three groups repeat sentences. On the logit scale, participants and items have intercepts and slopes."""

    sizes: tuple[int, ...] = (12, 12)
    levels: int = 2
    layout: str = "crossed"
    """How the factor varies: crossed (within both), latin, between items or between participants."""
    missing: float = 0.0
    intercept: float = 0.8
    words: int = WORD_COUNT
    """The score is the share of this many words. With one, it is right or wrong."""
    slopes: float = 0.4
    first_group_spread: float = 1.0
    group_effect: float = 0.0
    factor_effect: float = 0.0
    interaction: float = field(default=0.0, repr=False)
    age_effect: float = 0.0

    def draw_trials(self, items, rng, item_seed=None):
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        grid = np.indices((len(group), items, self.levels)).reshape(3, -1)
        p, i, level = grid
        shown = {
            "crossed": level >= 0,
            "latin": level == (p + i) % self.levels,
            "between items": level == i % self.levels,
            "between participants": level == p % self.levels,
        }[self.layout]
        p, i, level = grid[:, shown & (rng.random(len(p)) >= self.missing)]
        item_rng = rng if item_seed is None else np.random.default_rng(item_seed)
        age = rng.uniform(-1.5, 1.5, len(group))
        ability = rng.normal(0, 0.8, len(group)) * np.where(group == 0, self.first_group_spread, 1)
        logits = self.intercept + ability[p] + item_rng.normal(0, 0.6, items)[i]
        logits += rng.normal(0, self.slopes, (len(group), self.levels))[p, level]
        logits += item_rng.normal(0, self.slopes, (items, self.levels))[i, level]
        logits += item_rng.normal(0, self.slopes, (items, len(self.sizes)))[i, group[p]]
        logits += item_rng.normal(0, self.slopes / 2, (items, len(self.sizes), self.levels))[i, group[p], level]
        logits += (self.age_effect + item_rng.normal(0, self.slopes / 2, items)[i]) * age[p]
        logits += self.group_effect * (group[p] > 0) + self.factor_effect * (level > 0)
        logits += self.interaction * (group[p] > 0) * (level > 0)
        score = rng.binomial(self.words, expit(logits + rng.normal(0, 0.5, len(p)))) / self.words
        # The rater gives 4 to most exact repetitions and to a few others, and is more lenient on some items.
        lenient = rng.random(len(p)) < expit(-3 + item_rng.normal(0, 0.7, items)[i] + rng.normal(0, 0.5, len(group))[p])
        rough = np.clip(np.round(3.4 * score + rng.normal(0, 0.5, len(p))), 0, 3)
        rater = np.where((score == 1) != lenient, 4, rough)
        columns = {"participant": p, "item": i, "group": group[p], "factor": level, "age": age[p], "rater": rater}
        return pd.DataFrame(columns | {"word_accuracy": score})

    def draw_design(self, items, rng, item_seed=None):
        trials = self.draw_trials(items, rng, item_seed).astype({"group": "category", "factor": "category"})
        return StudyDesign(trials, ["group", "factor"], "word_accuracy")

    def draw_population(self, times, items, seed, item_seed=None):
        larger = replace(self, sizes=tuple(times * size for size in self.sizes))
        return larger.draw_design(items, np.random.default_rng(seed), item_seed)


STUDIES = {
    "within both": SimulatedStudy(),
    "latin square": SimulatedStudy(layout="latin"),
    "latin square, no slopes": SimulatedStudy(layout="latin", slopes=0),
    "between items": SimulatedStudy(layout="between items"),
    "between participants": SimulatedStudy(layout="between participants", sizes=(16, 16)),
    "unequal groups, missing trials": SimulatedStudy(sizes=(8, 30), layout="latin", missing=0.25),
    "three levels of each": SimulatedStudy(sizes=(9, 12, 15), levels=3, layout="latin"),
    "ceiling": SimulatedStudy(intercept=3.5, layout="latin"),
    "right or wrong": SimulatedStudy(words=1, layout="between items"),
    "sparse": SimulatedStudy(sizes=(40, 40), layout="latin", missing=0.7),
}
TERMS = {"group": ["group"], "factor": ["factor"], "interaction": ["group", "factor"]}


def is_covered(interval, truth):
    low, high = interval
    return np.nan if np.isnan(low) else float(low <= truth <= high)


def compute_rates(outcomes):
    return pd.DataFrame(outcomes).astype(float).mean()


@cache
def compute_rejection_rates(study, items, repeat_count):
    rng, outcomes = np.random.default_rng([items, crc32(repr(study).encode())]), []
    for _ in range(repeat_count):
        cells = DesignCells(study.draw_design(items, rng), ["group", "factor"])
        outcomes.append(
            {name: cells.means.run_f_test(cells.build_projection(term)).p < 0.05 for name, term in TERMS.items()}
        )
    return compute_rates(outcomes)


def compute_interaction_rates(study, items, repeat_count):
    """How often the interaction is found in the score, in log odds, and in both."""
    rng, outcomes = np.random.default_rng([items, crc32(repr(study).encode())]), []
    for _ in range(repeat_count):
        test = DesignCells(study.draw_design(items, rng), ["group", "factor"]).compute_test_row(["group", "factor"])
        outcomes.append({"score": test["p"] < 0.05, "log odds": test["p_log_odds"] < 0.05, "both": test["significant"]})
    return compute_rates(outcomes)


@pytest.mark.parametrize("items", ITEM_COUNTS)
def test_ceiling_effect_is_not_reported_as_an_interaction(items):
    study = SimulatedStudy(intercept=2, layout="latin", group_effect=1.5, factor_effect=1)
    rates = compute_interaction_rates(study, items, 80)
    assert rates["score"] > 0.15
    assert rates["both"] <= 0.08


def test_true_interaction_is_detected_on_both_scales():
    assert (
        compute_interaction_rates(SimulatedStudy(group_effect=1, factor_effect=-1.5, interaction=1.5), 20, 20)["both"]
        > 0.8
    )


def compute_crossed_estimates(design):
    """Each estimate whose interval is over participants and items, with that interval."""
    cells, trials = DesignCells(design, ["group", "factor"]), design.trials
    mean = cells.means.estimate_contrast(cells.get_average_weights({"group": 1, "factor": 1}))
    groups = cells.means.estimate_contrast(
        cells.get_average_weights({"group": 1}) - cells.get_average_weights({"group": 0})
    )
    levels = cells.means.estimate_contrast(
        cells.get_average_weights({"factor": 1}) - cells.get_average_weights({"factor": 0})
    )
    first = trials[trials["group"] == 0]
    age = estimate_slope(first["word_accuracy"].to_numpy(), first["age"].to_numpy(), get_trial_units(first))
    score, rater = trials["word_accuracy"].to_numpy(), trials["rater"].to_numpy()
    top, verbatim = (rater == 4).astype(float), (score == 1).astype(float)
    agreement = estimate_trial_mean((top == verbatim).astype(float), design.units)
    return {
        "mean": (mean.value, *compute_bounded_interval(mean, 1, 12)),
        "group difference": (groups.value, *groups.interval),
        "factor difference": (levels.value, *levels.interval),
        "age slope": (age.value, *age.interval),
        "agreement": (agreement.value, *compute_bounded_interval(agreement, 1, len(trials))),
        "kappa": estimate_cohen_kappa(top, verbatim, design.units),
        "rho over trials": estimate_trial_spearman(rater, score, design.units),
    }


def compute_fixed_item_estimates(design):
    """Each estimate that describes a test with the items that it has."""
    means = design.trials.groupby("participant").agg({"group": "first", "word_accuracy": "mean", "rater": "mean"})
    scores, is_first = means["word_accuracy"].to_numpy().round(10), (means["group"] == 0).to_numpy()
    alpha = build_reliability_table(design).set_index("group").reindex(["1"]).iloc[0]
    return {
        "alpha": tuple(alpha[["alpha", "low", "high"]]),
        "auc": estimate_auc(scores[is_first], scores[~is_first]),
        "r over participants": estimate_pearson(means["rater"].to_numpy().round(10), scores),
    }


@cache
def estimate_true_values(estimates, study, times, items, populations, item_seed=None):
    """The estimates' means over some studies that have `times` as many participants."""
    designs = (study.draw_population(times, items, seed, item_seed) for seed in range(populations))
    return pd.DataFrame([{name: value for name, (value, *_) in estimates(design).items()} for design in designs]).mean()


def compute_coverage(estimates, truths, study, items, repeat_count, item_seed=None):
    rng, outcomes = np.random.default_rng(items), []
    for _ in range(repeat_count):
        sample = estimates(study.draw_design(items, rng, item_seed))
        outcomes.append({name: is_covered(interval, truths[name]) for name, (_, *interval) in sample.items()})
    return compute_rates(outcomes)


def compute_crossed_coverage(study, items, repeat_count, populations):
    truths = estimate_true_values(compute_crossed_estimates, study, 10, 200, populations)
    return compute_coverage(compute_crossed_estimates, truths, study, items, repeat_count)


def compute_fixed_item_coverage(study, items, repeat_count, populations):
    truths = estimate_true_values(compute_fixed_item_estimates, study, 100, items, populations, item_seed=1)
    return compute_coverage(compute_fixed_item_estimates, truths, study, items, repeat_count, item_seed=1)


EFFECTS = {"group_effect": 1.0, "factor_effect": 0.5, "age_effect": 0.4}
STUDIES_WITH_EFFECTS = {
    "latin square": SimulatedStudy(layout="latin", sizes=(20, 20), **EFFECTS),
    "unequal groups, missing trials": SimulatedStudy(
        sizes=(10, 30), layout="between items", missing=0.2, first_group_spread=1.6, **EFFECTS
    ),
    "ceiling": SimulatedStudy(layout="latin", sizes=(20, 20), intercept=2.2, **EFFECTS),
}


@pytest.mark.parametrize("name", STUDIES)
def test_each_design_has_a_nominal_false_positive_rate(name):
    counts = 24 * pd.DataFrame([compute_rejection_rates(STUDIES[name], items, 24) for items in ITEM_COUNTS])
    # At a true rate of 5%, a term exceeds 10 of its 72 tests with a probability below 0.1%, and the three terms
    # together exceed 21 of 216 with a probability of about 0.1%.
    assert counts.sum().round().max() <= 10
    assert 0 < round(counts.sum().sum()) <= 21


@pytest.mark.parametrize("items", ITEM_COUNTS)
def test_each_item_count_has_a_nominal_false_positive_rate(items):
    by_design = pd.DataFrame([compute_rejection_rates(study, items, 24) for study in STUDIES.values()])
    assert by_design.mean().max() < 0.085
    assert 0.02 < by_design.mean(axis=None) < 0.07


@pytest.mark.parametrize("items", ITEM_COUNTS)
def test_crossed_intervals_have_nominal_coverage(items):
    assert compute_crossed_coverage(STUDIES_WITH_EFFECTS["latin square"], items, 100, 4).between(0.89, 1).all()


@pytest.mark.parametrize("items", ITEM_COUNTS)
def test_fixed_item_intervals_have_nominal_coverage(items):
    assert compute_fixed_item_coverage(STUDIES_WITH_EFFECTS["latin square"], items, 100, 1).between(0.89, 1).all()


def test_true_main_effects_are_detected():
    power = compute_rejection_rates(STUDIES_WITH_EFFECTS["latin square"], 20, 60)
    assert min(power["group"], power["factor"]) > 0.65


if __name__ == "__main__":

    def print_rates(title, studies, measure):
        rows = {
            (name, items): measure(study, items)
            for (name, study), items in itertools.product(studies.items(), ITEM_COUNTS)
        }
        print(title, (100 * pd.DataFrame(rows).T).round(1).to_string(), sep="\n", flush=True)

    count = int(sys.argv[1])
    print_rates("False positives (%)", STUDIES, lambda study, items: compute_rejection_rates(study, items, count))
    print_rates(
        "Coverage (%)", STUDIES_WITH_EFFECTS, lambda study, items: compute_crossed_coverage(study, items, count, 40)
    )
    print_rates(
        "Coverage (%)", STUDIES_WITH_EFFECTS, lambda study, items: compute_fixed_item_coverage(study, items, count, 6)
    )
    print_rates("Power (%)", STUDIES_WITH_EFFECTS, lambda study, items: compute_rejection_rates(study, items, count))
