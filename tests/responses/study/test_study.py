"""The tables of a study, for designs of many shapes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memling
from memling.errors import InputError
from memling.responses.scoring.coding import Coded
from memling.responses.study import analyse_study
from memling.responses.study.report.findings import format_study_findings, format_study_methods
from memling.responses.study.report.view import Study

NOUNS = "dog cat cow hen pig fox".split()


def generate_responses():
    """Six children in each group repeat six items in two conditions. The first group leaves out more words."""
    rng, rows = np.random.default_rng(0), []
    for child in range(12):
        group = "DLD" if child < 6 else "control"
        for noun in NOUNS:
            for condition, target in (
                ("active", f"the {noun} saw a bird"),
                ("passive", f"a bird was seen by the {noun}"),
            ):
                words = [word for word in target.split() if rng.random() > (0.4 if child < 6 else 0.08)]
                mark = 2 if words == target.split() else int(len(words) > 3)
                rows.append(
                    (f"c{child}", group, f"{4 + child % 3};{child}", noun, condition, target, " ".join(words), mark)
                )
    return pd.DataFrame(rows, columns="participant group age item condition target response mark".split())


@pytest.fixture(scope="module")
def coded():
    return memling.code_responses(generate_responses(), columns={"rater": "mark"})


def select_trials(coded, mask):
    mask = np.asarray(mask)
    return Coded(coded.trials[mask], coded.words[np.repeat(mask, coded.trials["target"].str.split().str.len())])


def assign_columns(coded, **columns):
    return Coded(coded.trials.assign(**columns), coded.words)


def test_group_and_condition_are_the_default_factors(coded):
    tables = analyse_study(coded)
    assert tables["design"].to_numpy().tolist() == [
        ["group", 2, "between", "within"],
        ["condition", 2, "within", "within"],
    ]
    means = tables["means"].query("term == 'group'").set_index("group")["mean"]
    assert means.to_dict() == pytest.approx(coded.trials.groupby("group")["word_accuracy"].mean().to_dict())
    assert tables["tests"]["p"][0] == pytest.approx(tables["differences"]["p"][0])
    assert tables["tests"]["p"][0] < 0.01
    assert tables["auc"].loc[0, ["lower", "higher", "auc"]].tolist() == ["DLD", "control", 1]
    assert tables["age"]["group"].tolist() == ["DLD", "control"]
    first = coded.trials.query("participant == 'c0'")
    assert tables["participants"]["total"][0] == pytest.approx(first["word_accuracy"].sum())


def test_positions_and_discrimination_are_as_defined(coded):
    tables = analyse_study(coded, ["group"])
    words = coded.words[
        np.repeat((coded.trials["group"] == "DLD").to_numpy(), coded.trials["target"].str.split().str.len())
    ]
    expected = (words["edit"] == "correct").groupby(words["position"]).mean()
    assert tables["positions"].query("group == 'DLD'")["mean"].tolist() == pytest.approx(expected.tolist())
    wide = coded.trials.pivot(index="participant", columns="target", values="word_accuracy")
    item = tables["item_scores"].iloc[0]
    assert item["discrimination"] == pytest.approx(
        wide[item["target"]].corr(wide.drop(columns=item["target"]).sum(axis=1))
    )


def test_largest_disagreement_is_listed_first(coded):
    outlier_row = coded.trials["verbatim"].idxmax()
    tables = analyse_study(
        assign_columns(coded, rater=coded.trials["rater"].mask(coded.trials.index == outlier_row, 0))
    )
    assert tables["disagreements"].loc[0, ["trial", "reason"]].tolist() == [
        outlier_row + 1,
        "verbatim, but not the top mark",
    ]
    assert tables["agreement"]["value"][0] == pytest.approx(143 / 144)


def test_singleton_group_is_excluded_from_comparisons(coded):
    tests = analyse_study(select_trials(coded, coded.trials["participant"].isin(["c0", "c6", "c7", "c8"])))["tests"]
    assert tests["p"].isna().tolist() == [True, False, True]


def test_main_effects_are_tested_despite_an_empty_cell(coded):
    tables = analyse_study(
        select_trials(coded, (coded.trials["group"] == "DLD") | (coded.trials["condition"] == "active"))
    )
    assert tables["tests"]["term"].tolist() == ["group", "condition"]


def test_ids_reused_across_groups_are_not_merged(coded):
    numbers = coded.trials["participant"].str[1:].astype(int) % 6
    renumbered, tables = analyse_study(assign_columns(coded, participant=numbers.astype(str))), analyse_study(coded)
    assert renumbered["participants"]["total"].equals(tables["participants"]["total"])
    assert renumbered["age"].equals(tables["age"])
    assert renumbered["auc"].equals(tables["auc"])


def test_without_participants_the_intervals_are_over_items(coded):
    trials = coded.trials.drop(columns="participant")
    tables = analyse_study(Coded(trials, coded.words))
    assert not {"participants", "auc", "reliability"} & tables.keys()
    assert "over items alone" in format_study_findings(Study(tables | {"trials": trials}, "word_accuracy"))[0]


@pytest.mark.parametrize(
    ("by", "message"),
    [(["grup"], "Did you mean 'group'"), (["group"] * 2, "twice"), (["verbatim"], "outcome"), (["item"], "not needed")],
)
def test_factors_that_cannot_be_analysed_are_refused(coded, by, message):
    with pytest.raises(InputError, match=message):
        analyse_study(coded, by)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([1, 2, 5, 20, 100]),
    score=st.sampled_from(["word_accuracy", "verbatim", "edits", "score_0_3"]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_subset_gives_valid_intervals_and_finite_findings(coded, seed, size, score):
    part = select_trials(coded, np.random.default_rng(seed).permutation(144) < size)
    tables = analyse_study(part, score=score, rater_top_mark=2)
    means = tables["means"].dropna(subset="low")
    assert (
        (means["low"] >= 0) & (means["low"] <= means["mean"] + 1e-9) & (means["mean"] <= means["high"] + 1e-9)
    ).all()
    study = Study(tables | {"trials": part.trials}, score)
    assert not {"nan", "inf"} & set(
        " ".join([*format_study_findings(study), format_study_methods(study)]).replace(")", " ").split()
    )
