"""Age of acquisition over checkpoints, on invented contexts and curves."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import memling
from benchmarks.surprisal import ReferenceModel
from memling.corpus import synthetic
from memling.evaluate.acquisition import curves
from memling.evaluate.acquisition.ages import (
    compute_age_correlation,
    estimate_child_age,
    estimate_model_age,
    evaluate_sigmoid,
)
from memling.evaluate.acquisition.report import build_acquisition_section, format_acquisition_finding
from memling.lm.loading import load_pretrained
from tests.evaluate.inputs import copy_model_with_edits

CPU = torch.device("cpu")
MONTHS = np.arange(16.0, 31)
WORDS_SEEN = 1e6 * np.array([*range(1, 10), *range(10, 101, 10)])


@pytest.mark.parametrize("kind", ["causal", "masked", "mntp"])
def test_surprisals_equal_the_reference(trained, transformers_models, write, tmp_path, kind):
    directory = trained.path / "model" if kind == "masked" else transformers_models["causal"]
    if kind == "mntp":
        directory = copy_model_with_edits(
            transformers_models["masked"], tmp_path / "mntp", config={"masked_next_token_prediction": True}
        )
    records = [{"context": text} for text in [*synthetic.generate_level(2, 3, 0), " the "]]
    contexts = curves.read_contexts(write("c.json", json.dumps(dict.fromkeys(["dog", "a", "zyx wug"], records))))
    assert contexts["word"].unique().tolist() == ["dog", "zyx wug"]
    reference, token_cache = ReferenceModel(directory, kind), {}
    expected = [reference.compute_acquisition_surprisal(*pair) for pair in contexts[["context", "word"]].to_numpy()]
    for _ in range(2):
        results = curves.compute_context_surprisals(load_pretrained(directory), contexts, CPU, token_cache=token_cache)
        np.testing.assert_allclose(results, expected, atol=1e-3)
    assert len(token_cache) == 1


@pytest.mark.parametrize("kind", ["causal", "masked"])
def test_long_context_is_truncated_on_the_left(transformers_models, kind):
    texts = [start + " the dog" * 30 for start in ("look", "where is the big")] + ["look" + " the cat" * 30]
    contexts = pd.DataFrame({"word": "ball", "context": texts})
    first, second, other = curves.compute_context_surprisals(load_pretrained(transformers_models[kind]), contexts, CPU)
    assert first == second != other


@settings(max_examples=10)
@given(st.floats(18, 28), st.floats(6.7, 7.3))
def test_ages_are_where_the_curves_cross_their_thresholds(month, log_words):
    assert estimate_child_age(MONTHS, evaluate_sigmoid(MONTHS, 1, 0.4, month, 0)) == pytest.approx(month, abs=0.02)
    surprisals = -evaluate_sigmoid(np.log10(WORDS_SEEN), 6, 10, log_words, -10)
    assert estimate_model_age(WORDS_SEEN, surprisals, chance=10) == pytest.approx(log_words, abs=0.01)


def test_a_word_learned_before_the_first_checkpoint_or_never_has_no_age():
    assert np.isnan(estimate_model_age(WORDS_SEEN, np.linspace(5, 4, 19), chance=10))
    assert np.isnan(estimate_child_age(MONTHS, np.linspace(0, 0.3, 15)))


def test_the_score_correlates_the_two_ages(trained, write):
    final, months = load_pretrained(trained.path), {"the": 19, "dog": 21, "is": 24, "a": 27}
    shares = pd.DataFrame(
        [evaluate_sigmoid(MONTHS, 1, 0.4, month, 0) for month in months.values()], columns=curves.MONTH_COLUMNS
    )
    children = curves.read_child_curves(write("cdi_human.csv", shares.assign(definition=list(months)).to_csv()))
    chance = np.log(final.tokenizer.get_vocab_size())
    rows = [
        (words_seen, word, chance - evaluate_sigmoid(np.log10(words_seen), 3, 10, 6 + month / 25, 0) + noise)
        for word, month in (months | {"wug": 20}).items()
        for words_seen in WORDS_SEEN
        for noise in (-1, 1)
    ]
    surprisals = pd.DataFrame(rows, columns=["words_seen", "word", "surprisal"])
    score, words = curves.compute_acquisition_score(surprisals, children, final)
    assert score == pytest.approx(1, abs=1e-3) and words["word"].tolist() == list(months)
    assert "r = 1.00" in format_acquisition_finding(words) and build_acquisition_section(surprisals, words).image

    score, words = curves.compute_acquisition_score(surprisals[surprisals["words_seen"] < 3e6], children, final)
    assert (
        score == 0
        and "the score is 0" in format_acquisition_finding(words)
        and build_acquisition_section(surprisals, words).image
    )


def test_unrelated_ages_score_zero_nine_times_in_ten_and_the_interval_covers():
    rng = np.random.default_rng(0)
    results = [
        compute_age_correlation(pd.DataFrame(rng.normal(size=(30, 2)), columns=["model_age", "child_age"]))
        for _ in range(300)
    ]
    assert np.mean([each.score == 0 for each in results]) == pytest.approx(0.9, abs=0.05)
    assert np.mean([each.low <= 0 <= each.high for each in results]) == pytest.approx(0.95, abs=0.04)


def test_files_are_found_by_name_and_malformed_content_is_reported(write, tmp_path):
    contexts = write("aoa/cdi_childes.json", '{"dog": ["look at the"]}')
    assert curves.find_acquisition_files(tmp_path) is None
    children = write("aoa/cdi_human.csv", "word,16,17\ndog,0.5,60\n")
    assert curves.find_acquisition_files(tmp_path) == (contexts, children)
    with pytest.raises(memling.InputError, match="the entry for 'dog' is malformed"):
        curves.read_contexts(contexts)
    with pytest.raises(memling.InputError, match="and lacks 18, 19"):
        curves.read_child_curves(children)
    write("aoa/cdi_human.csv", f"word,{','.join(curves.MONTH_COLUMNS)}\ndog,0.5,60\n")
    with pytest.raises(memling.InputError, match="line 2: each month needs a share"):
        curves.read_child_curves(children)
