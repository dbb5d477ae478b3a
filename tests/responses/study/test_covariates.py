"""Comparisons of groups with covariates, the slope on age, and the rater's top mark."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy

import memling
from memling.errors import InputError
from memling.responses.scoring.coding import Coded
from memling.responses.study import analyse_study
from memling.responses.study.report.findings import format_study_findings, format_study_methods
from memling.responses.study.report.view import Study
from memling.stats.ancova import estimate_adjusted_means
from memling.stats.crossed import TrialIndices

CASES = Path(__file__).parents[2] / "cases" / "studies"


@pytest.fixture(scope="module")
def confounded():
    """Accuracy depends on age alone, and the 18 bilingual participants (c0 to c17) are younger than the other 18."""
    return memling.code_responses(CASES / "age_confound.csv")


def build_study_with_findings(coded, columns=None, **options):
    """Analyse `verbatim` after assigning `columns` to the trials. Return the study and its findings."""
    trials = coded.trials.assign(**(columns or {}))
    study = Study(
        analyse_study(Coded(trials, coded.words), score="verbatim", **options) | {"trials": trials}, "verbatim"
    )
    return study, " ".join(format_study_findings(study))


def get_participant_index(trials):
    return trials["participant"].str[1:].astype(int)


def test_adjusted_difference_equals_least_squares_with_the_hc2_variance():
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1], [5, 8])
    age, scores = rng.normal(group, 1), rng.random(13)
    units = TrialIndices.from_labels(np.arange(13), np.zeros(13))
    means = estimate_adjusted_means(scores, pd.DataFrame({"age": age}), units, group, np.zeros(13, int))
    predictors = np.column_stack([np.ones(13), group, age])
    inverse = scipy.linalg.pinv(predictors)
    hat = predictors @ inverse
    variance = inverse[1] ** 2 @ ((scores - hat @ scores) ** 2 / (1 - hat.diagonal()))
    difference = means.estimate_contrast(np.array([-1.0, 1.0]))
    assert (difference.value, difference.variance) == pytest.approx((inverse[1] @ scores, variance))


def test_age_confound_is_not_reported_as_a_group_effect(confounded):
    study, findings = build_study_with_findings(confounded)
    (test,) = study.get_rows("tests")
    assert (test["adjusted_for"], test["significant"]) == ("age_months", False)
    assert "mean age was 60.9 months (SD 5.8, range 51 to 72) for bilingual and 78.6 months" in findings
    assert "monolingual minus bilingual, adjusted for age, was" in findings
    assert "not adjusted for age, the area under the ROC curve" in findings
    assert "adjusted for age by analysis of covariance" in format_study_methods(study)


def test_disabled_adjustment_is_stated(confounded):
    study, findings = build_study_with_findings(confounded, covariates=[])
    assert study.get_rows("tests")[0]["p"] < 0.001
    assert "monolingual minus bilingual, not adjusted for age, was" in findings


@pytest.mark.parametrize("column", ["age_months", "vocabulary", "decile"])
def test_continuous_factor_is_refused(confounded, column):
    index = get_participant_index(confounded.trials)
    with pytest.raises(InputError, match=f"--covariate {column}"):
        build_study_with_findings(confounded, {"vocabulary": index / 7, "decile": index % 10}, by=["group", column])


def test_age_with_few_values_is_a_valid_factor(confounded):
    ages = 48.0 + 12 * (get_participant_index(confounded.trials) % 3)
    study, _ = build_study_with_findings(confounded, {"age_months": ages}, by=["group", "age_months"])
    assert study.tables["tests"]["adjusted_for"].tolist() == ["age_months", "", "age_months"]


def test_participants_without_an_age_are_excluded_from_the_adjusted_test_only(confounded):
    has_age = get_participant_index(confounded.trials) > 2
    study, findings = build_study_with_findings(
        confounded, {"age_months": confounded.trials["age_months"].where(has_age)}
    )
    complete_words = confounded.words[confounded.words["trial"].isin(confounded.trials["trial"][has_age])]
    expected, _ = build_study_with_findings(Coded(confounded.trials[has_age], complete_words))
    pd.testing.assert_frame_equal(study.tables["tests"], expected.tables["tests"])
    assert study.participant_count == 36
    assert "excludes 3 participants with no age" in findings


def test_constant_age_leaves_the_test_unchanged(confounded):
    study, findings = build_study_with_findings(confounded, {"age_months": 60.0})
    assert study.get_rows("tests")[0]["p"] == pytest.approx(
        build_study_with_findings(confounded, covariates=[])[0].get_rows("tests")[0]["p"]
    )
    assert "60.0 months for bilingual and 60.0 months for monolingual" in findings


@pytest.mark.parametrize(
    ("age_shift", "reason"), [(100, "the groups do not overlap in age"), (np.nan, "most participants in monolingual")]
)
def test_impossible_adjustment_is_stated_by_default_and_refused_on_request(confounded, age_shift, reason):
    ages = confounded.trials["age_months"] + np.where(confounded.trials["group"] == "monolingual", age_shift, 0)
    _, findings = build_study_with_findings(confounded, {"age_months": ages})
    assert "monolingual minus bilingual, not adjusted for age, was" in findings
    assert f"Any difference may be one of age, for which it cannot be adjusted: {reason}" in findings
    with pytest.raises(InputError, match=reason):
        build_study_with_findings(confounded, {"age_months": ages}, covariates=["Age"])


def test_categorical_covariate_equals_its_numeric_coding(confounded):
    index = get_participant_index(confounded.trials)
    labels = (index % 4).map({0: "F", 1: "m", 2: "f", 3: "M"}).mask(index == 0, "NA")
    codes = (index % 2).astype(str).mask(index == 0, "")
    (by_label, findings), (by_code, _) = (
        build_study_with_findings(confounded, {"Sex": values}, covariates=["sex"]) for values in (labels, codes)
    )
    pd.testing.assert_frame_equal(by_label.tables["tests"], by_code.tables["tests"])
    assert "adjusted for Sex but not for age" in findings


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("agee_months", "Did you mean 'age_months'"),
        ("verbatim", "describes the participants"),
        ("group", "also a factor"),
        ("duration_ms", "several values"),
        ("school", "separate the groups from the covariates"),
        ("constant", "fewer than two values"),
        ("with_text", "unknown"),
        ("with_code", "-99"),
    ],
)
def test_invalid_covariate_is_refused(confounded, name, message):
    index = get_participant_index(confounded.trials)
    columns = {
        "school": "school of " + confounded.trials["group"],
        "constant": "1",
        "with_text": index.astype(str).mask(index == 0, "unknown"),
        "with_code": index.astype(str).mask(index == 0, "-99"),
    }
    with pytest.raises(InputError, match=message):
        build_study_with_findings(confounded, columns, covariates=[name])


def test_slope_that_one_participant_determines_is_not_stated():
    study, findings = build_study_with_findings(memling.code_responses(CASES / "one_older_participant.csv"))
    assert "No slope on age is given: one participant (c11)" in findings
    assert study.tables["age"][["low", "high", "p"]].isna().all(axis=None)


@pytest.fixture(scope="module")
def rated():
    """The scale is 0 to 3, and no response is verbatim or has the mark 3."""
    return memling.code_responses(CASES / "rater_scale.csv", columns={"rater": "Score"})


def test_top_mark_that_nobody_earned_must_be_declared(rated):
    with pytest.raises(InputError, match="--top-mark"):
        analyse_study(rated)
    with pytest.raises(InputError, match="has the mark 2"):
        analyse_study(rated, rater_top_mark=1)
    assert "top mark (3) on 100.0% of 16 trials" in build_study_with_findings(rated, rater_top_mark=3)[1]


def test_ticked_trials_do_not_count_towards_agreement(rated):
    is_ticked = rated.trials.index < 6
    marks = np.where(rated.trials.index < 7, 3, rated.trials["rater"])
    columns = {"ticked": is_ticked.astype(int), "verbatim": is_ticked.astype(int), "rater": marks}
    _, findings = build_study_with_findings(rated, columns)
    assert "top mark (3) on 90.0% of 10 trials" in findings
    assert "Ticked responses (6)" in findings


def test_command_line_options_reach_the_analysis(command, tmp_path):
    arguments = ["recall", "code", CASES / "age_confound.csv", "--out", tmp_path / "run"]
    assert "--covariate age_months" in command(*arguments, "--by", "group", "--by", "age_months", code=2).err
    assert "--covariate height" in command(*arguments, "--covariate", "height", code=2).err
    assert "contradicts" in command(*arguments, "--covariate", "age", "--no-covariates", code=2).err
    assert "--column rater" in command(*arguments, "--top-mark", "3", code=2).err
