"""Property tests over generated studies: the report is truthful, and the files of a run can be read back."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memling
from memling.responses.scoring.coding import Coded
from memling.responses.study import analyse_study
from memling.responses.study.effects import ALPHA
from memling.responses.study.report.findings import format_study_findings
from memling.responses.study.report.view import Study
from memling.stimuli.items import read_stimuli

ANIMALS = ["dog", "cat", "cow", "hen"]
AGE_PATTERNS = {
    "spread": lambda rng, group: rng.integers(48, 84, len(group)) + 9.0 * group,
    "constant": lambda rng, group: np.full(len(group), 60.0),
    "disjoint": lambda rng, group: rng.integers(48, 54, len(group)) + 24.0 * group,
    "outlier": lambda rng, group: np.append(rng.integers(48, 52, len(group) - 1), 400.0),
    "nearly constant": lambda rng, group: 60 + rng.random(len(group)) / 100,
    "partly missing": lambda rng, group: rng.choice([48, 55, 61, 70, np.nan], len(group)),
}


def build_responses(seed, sizes, age_pattern, omission_rates, item_count, sampled_share):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    ages, rows = AGE_PATTERNS[age_pattern](rng, group), []
    for index, group_index in enumerate(group):
        for animal in ANIMALS[:item_count]:
            for voice, target in (("active", f"the {animal} saw it"), ("passive", f"it was seen by the {animal}")):
                words = [word for word in target.split() if rng.random() >= omission_rates[group_index]]
                response = " ".join(words) or "NR"
                rows.append((f"p{index}", f"g{group_index}", ages[index], animal, voice, target, response))
    table = pd.DataFrame(
        rows, columns=["participant", "group", "age_months", "item", "condition", "target", "response"]
    )
    return table.sample(frac=sampled_share, random_state=0).sort_index()


@st.composite
def generate_responses(draw):
    """Draw a small study, which may have singleton groups, empty cells, degenerate ages and constant scores."""
    seed = draw(st.integers(0, 1000))
    sizes = draw(st.lists(st.sampled_from([1, 2, 3, 6, 9]), min_size=1, max_size=3))
    age_pattern = draw(st.sampled_from(list(AGE_PATTERNS)))
    omission_rates = [draw(st.sampled_from([0, 0.05, 0.4, 0.9])) for _ in sizes]
    return build_responses(
        seed, sizes, age_pattern, omission_rates, draw(st.sampled_from([4, 2, 1])), draw(st.sampled_from([1, 0.6]))
    )


@settings(max_examples=20, derandomize=True)
@given(
    responses=generate_responses(),
    score=st.sampled_from(["word_accuracy", "verbatim", "edits", "score_0_3"]),
    has_participants=st.sampled_from([True, True, True, False]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_findings_state_only_what_the_tests_support(responses, score, has_participants):
    trials, words = memling.code_responses(responses)
    trials = trials if has_participants else trials.drop(columns="participant")
    study = Study(analyse_study(Coded(trials, words), score=score) | {"trials": trials}, score)
    findings = " ".join(format_study_findings(study))

    assert not re.search(r"\b(nan|inf)\b", findings)
    for low, high in re.findall(r"95% CI (\S+) to ([^\s)]+)", findings):
        assert -1000 < float(low) <= float(high) < 1000
    for negation, p in re.findall(r"was (not )?significant, F\S+ \S+ = \S+ p [=<>] ([.\d]*\d)", findings):
        assert float(p) >= ALPHA if negation else float(p) <= ALPHA
    for test in study.get_rows("tests"):
        assert test["p"] < ALPHA or not test["significant"]
        claim = re.search(f"The {test['term']} interaction(, [a-z ]+,)? was significant", findings)
        assert bool(claim) == (test["significant"] and test["term"] not in study.factors)
        if test["term"] == "group" and not np.isnan(test["p"]) and trials["age_months"].notna().any():
            note = "adjusted for age" if test["adjusted_for"] else "not adjusted for age"
            assert re.search(f"(effect of group|minus g.), {note}, was", findings)
    for pair in study.get_rows("differences"):
        assert np.isnan(pair["p"]) or (pair["p"] < ALPHA) == (pair["low"] > 0 or pair["high"] < 0)


@pytest.mark.parametrize(
    ("study", "factor", "extra_columns", "has_items"),
    [
        (([1], "constant", [0], 1, 1), "condition", {}, True),
        (([3, 2], "partly missing", [0.4, 0.05], 4, 0.6), "Structure", {"structure_words": "1 3"}, True),
        (([1, 2, 1], "nearly constant", [0.9, 0, 0.4], 2, 0.6), "voice", {"scored": "2"}, False),
        (([3], "outlier", [0.4], 2, 1), "text", {"note": "=1+1"}, False),
    ],
)
@pytest.mark.usefixtures("without_report")
def test_files_of_a_study_round_trip(tmp_path, study, factor, extra_columns, has_items):
    responses = build_responses(0, *study).rename(columns={"condition": factor}).assign(**extra_columns)
    responses = responses if has_items else responses.drop(columns="item")
    output_directory = tmp_path / "study"
    expected = memling.code_responses(responses, output_directory, factors=[factor]).trials
    scores = ["participant", "item", "condition", "target", "word_accuracy", "verbatim", "error"]

    stimuli = read_stimuli(output_directory / "targets.csv")
    assert {" ".join(words) for words in stimuli.words} == set(expected["target"])
    assert set(stimuli.structure or [()]) == {(0, 2) if "structure_words" in extra_columns else ()}

    bare_responses = responses[["participant", "target", "response"]]
    from_tables = memling.code_responses(
        bare_responses, stimuli=output_directory / "targets.csv", participants=output_directory / "participants.csv"
    )
    pd.testing.assert_frame_equal(from_tables.trials[[*scores, "age_months"]], expected[[*scores, "age_months"]])

    from_trials = memling.code_responses(output_directory / "trials.csv", factors=[factor], blank="no_response")
    pd.testing.assert_frame_equal(from_trials.trials[scores], expected[scores])
