"""Seeded simulations of groups that are confounded with a covariate. Run this file as a script for a larger run."""

import sys
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from memling.responses.study.covariates import plan_adjustment
from memling.responses.study.design import StudyDesign
from memling.responses.study.effects import ALPHA, DesignCells, fit_adjusted_cells

ITEM_COUNT = 12
FACTORS = ["group", "condition"]
CURVES = {
    "linear": lambda years: np.clip(0.5 + 0.12 * years, 0.02, 0.98),
    "logistic": lambda years: expit(0.8 + 1.5 * years),
    "saturating": lambda years: np.clip(0.95 - 0.25 * np.exp(-0.6 * years), 0.02, 0.98),
}
"""The expected accuracy by age, in years from 6."""


@dataclass(frozen=True)
class ConfoundedStudy:
    """Groups differ in mean age, and repeat items in two conditions. Participants and items have random effects."""

    curve: str = "logistic"
    sizes: tuple[int, ...] = (18, 18)
    age_means: tuple[float, ...] = (-0.6, 0.6)
    age_sds: tuple[float, ...] = (0.8, 0.8)
    word_count: int = 8
    is_latin_square: bool = False
    missing_age_rate: float = 0.0
    condition_age_slope: float = 0.0
    school_effect: float = 0.0
    """The effect, in log odds, of a category to which 25% of the first group and 75% of the others belong."""
    group_effect: float = 0.0

    def draw_design(self, rng):
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        years = rng.normal(np.take(self.age_means, group), np.take(self.age_sds, group))
        school = rng.random(len(group)) < np.where(group == 0, 0.25, 0.75)
        indices = np.indices((len(group), ITEM_COUNT, 2)).reshape(3, -1)
        if self.is_latin_square:
            indices = indices[:, indices.sum(axis=0) % 2 == 0]
        participant, item, condition = indices
        accuracy = CURVES[self.curve](years)
        ability = np.log(accuracy / (1 - accuracy)) + rng.normal(0, 0.5, len(group))
        ability += self.group_effect * (group > 0) + self.school_effect * school
        logits = ability[participant] + rng.normal(0, 0.5, ITEM_COUNT)[item]
        logits += rng.normal(0, 0.3, (len(group), 2))[participant, condition]
        logits += rng.normal(0, 0.3, (ITEM_COUNT, 2))[item, condition]
        logits += rng.normal(0, 0.2, (ITEM_COUNT, len(self.sizes)))[item, group[participant]]
        logits += self.condition_age_slope * condition * years[participant]
        months = np.where(rng.random(len(group)) < self.missing_age_rate, np.nan, 72 + 12 * years)
        columns = {
            "participant": participant,
            "item": item,
            "group": pd.Categorical(group[participant]),
            "condition": pd.Categorical(condition),
            "age_months": months[participant],
            "school": np.where(school, "north", "south")[participant],
            "word_accuracy": rng.binomial(self.word_count, expit(logits)) / self.word_count,
        }
        return StudyDesign(pd.DataFrame(columns), FACTORS, "word_accuracy")


STUDIES = {
    "linear": ConfoundedStudy("linear"),
    "logistic": ConfoundedStudy(),
    "saturating, unequal groups": ConfoundedStudy("saturating", sizes=(12, 30), age_sds=(1.0, 0.6)),
    "right or wrong, latin square": ConfoundedStudy(word_count=1, is_latin_square=True),
    "three groups": ConfoundedStudy(sizes=(12, 12, 12), age_means=(-0.7, 0, 0.7), age_sds=(0.8, 0.8, 0.8)),
    "small": ConfoundedStudy(sizes=(8, 8)),
    "large": ConfoundedStudy(sizes=(100, 100), is_latin_square=True),
    "missing ages": ConfoundedStudy(sizes=(22, 22), missing_age_rate=0.2),
    "age matters more in one condition": ConfoundedStudy("linear", condition_age_slope=0.8),
    "age and a category": ConfoundedStudy(school_effect=1.0),
    "matched in age": ConfoundedStudy(age_means=(0, 0)),
}


def compute_rejection_rates(study, repeat_count, *, with_unadjusted=False):
    """Return the share of significant tests, over the simulated studies that can be adjusted."""
    rng, outcomes = np.random.default_rng(crc32(repr(study).encode())), []
    for _ in range(repeat_count):
        design = study.draw_design(rng)
        adjustment = plan_adjustment(design, ["age_months", "school"] if study.school_effect else None)
        outcome = {"adjustable": adjustment.applies_to(["group"])}
        if outcome["adjustable"]:
            cells = fit_adjusted_cells(adjustment, FACTORS)
            for name, term in {"group": ["group"], "interaction": FACTORS}.items():
                outcome[name] = cells.means.run_f_test(cells.build_projection(term)).p < ALPHA
        if with_unadjusted:
            outcome["unadjusted group"] = DesignCells(design, FACTORS).compute_test_row(["group"])["significant"]
        outcomes.append(outcome)
    return pd.DataFrame(outcomes).astype(float).mean()


@pytest.mark.parametrize(
    "name",
    ["linear", "logistic", "saturating, unequal groups", "three groups", "age matters more in one condition"],
)
def test_confounded_groups_have_a_nominal_false_positive_rate(name):
    # At a true rate of 5%, more than 8 rejections in 60 studies have a probability of 0.3%.
    rates = compute_rejection_rates(STUDIES[name], 60)
    assert rates["adjustable"] > 0.9
    assert rates["group"] <= 8 / 60
    assert rates["interaction"] <= 8 / 60


def test_unadjusted_test_rejects_under_the_simulated_confound():
    assert compute_rejection_rates(STUDIES["logistic"], 15, with_unadjusted=True)["unadjusted group"] > 0.7


def test_a_group_effect_is_detected_despite_the_confound():
    assert compute_rejection_rates(replace(STUDIES["linear"], group_effect=1.0), 15)["group"] > 0.6


if __name__ == "__main__":
    for title, group_effect, repeat_count in (("False positives", 0, sys.argv[1]), ("Power", 1.0, sys.argv[2])):
        print(f"{title} (%)")
        for name, study in STUDIES.items():
            rates = compute_rejection_rates(
                replace(study, group_effect=group_effect) if group_effect else study,
                int(repeat_count),
                with_unadjusted=True,
            )
            print(f"{name:36}", (100 * rates).round(1).to_dict(), flush=True)
