"""Graded scores and factors, for any design."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import memling
from memling import InputError, write_report
from memling.recall.report import build_sections, format_findings
from memling.responses.scoring.coding import Coded
from memling.responses.study import analyse_study
from memling.stats.intervals import compute_error_rate_interval

TWO_CAPACITIES = {
    "hidden": [8, 16],
    "epochs": 4,
    "epoch_utterances": 1000,
    "learning_rate": 0.02,
    "teacher_forcing": True,
    "encoder_padding": False,
}


def select_sentences(corpus, length, count):
    lines = dict.fromkeys(line for line in memling.export_corpus(corpus) if len(line.split()) >= length)
    return list(dict.fromkeys(" ".join(line.split()[:length]) for line in lines))[:count]


def test_graded_scores_are_reported_at_full_error(run_recall_job, corpus):
    halves = select_sentences(corpus, 5, 12)
    texts = [f"{first} {second}" for first, second in zip(halves[:6], halves[6:], strict=True)]
    run = run_recall_job("run", **TWO_CAPACITIES, stimuli=pd.DataFrame({"item": texts, "text": texts}))
    trials = run.table("trials")
    assert trials["error"].all()
    accuracy = trials.groupby("epoch")["word_accuracy"].mean()
    assert f"word accuracy was {accuracy[2]:.1%} at epoch 2 and {accuracy[4]:.1%} at epoch 4" in " ".join(
        format_findings(run)
    )
    curve = run.table("score_curves").query("hidden == 16 and epoch == 4").iloc[0]
    assert curve["mean"] == pytest.approx(trials.query("hidden == 16 and epoch == 4")["word_accuracy"].mean())
    assert 0 < curve["low"] < curve["mean"] < curve["high"] < 1
    page = write_report(run).read_text(encoding="utf-8")
    assert all(title in page for title in ("Scores over training", "Accuracy by word position", "By capacity"))


def test_scrambled_length_and_factorial_designs_match_study_analysis(run_recall_job, corpus, tmp_path):
    run = run_recall_job("run", **TWO_CAPACITIES | {"hidden": [16]})
    texts = select_sentences(corpus, 4, 6)
    scrambled = pd.DataFrame({"item": texts * 2, "condition": ["sentence"] * 6 + ["scrambled"] * 6})
    scrambled["text"] = texts + [" ".join(reversed(text.split())) for text in texts]
    tested = memling.recall_test(run, tmp_path / "scrambled", stimuli=scrambled)
    last = Coded(*(tested.table(name).query("epoch == 4") for name in ("trials", "words")))
    as_people = analyse_study(Coded(last.trials.rename(columns={"run": "participant"}), last.words))
    pd.testing.assert_frame_equal(tested.table("differences"), as_people["differences"])
    assert any("The difference, scrambled minus sentence, was -" in finding for finding in format_findings(tested))

    rows = [(text, f"{length} words", text) for length in (2, 3, 5) for text in select_sentences(corpus, length, 4)]
    lengths = pd.DataFrame(rows, columns=["item", "condition", "text"]).assign(voice=["a", "b"] * 6, rater="me")
    tested = memling.recall_test(run, tmp_path / "lengths", stimuli=lengths, by=["condition", "voice"], score="edits")
    assert tested.table("tests")["term"].tolist() == ["condition", "voice", "condition \N{MULTIPLICATION SIGN} voice"]
    assert "not compared" not in " ".join(format_findings(tested))
    assert "Groups and conditions" in [section.title for section in build_sections(tested)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"score": "acuracy"}, "no score"), ({"score": "structure_kept"}, "No trial has"), ({"by": ["lsit"]}, "'list'")],
)
def test_invalid_score_or_factor_is_rejected_before_training(run_recall_job, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        run_recall_job("run", **overrides)
    assert not (tmp_path / "run").exists()


def test_one_model_and_one_stimulus_have_a_report(run_recall_job):
    run = run_recall_job("run", runs=1, stimuli=pd.DataFrame({"item": ["a"], "text": ["the dog"]}))
    assert "Mean word accuracy" in write_report(run).read_text(encoding="utf-8")


@pytest.mark.parametrize("runs", [2, 10])
@pytest.mark.parametrize("items", [13, 20, 120])
def test_graded_score_interval_covers_true_mean(items, runs):
    rng = np.random.default_rng(items)
    for logit in (-0.5, 2):
        true_mean = expit(rng.normal(logit, np.hypot(1, 0.5), 200_000)).mean()
        logits = rng.normal(logit, 1, (400, 1, items)) + rng.normal(0, 0.5, (400, runs, 1))
        low, high = np.array([compute_error_rate_interval(cells) for cells in rng.binomial(10, expit(logits)) / 10]).T
        assert ((low <= true_mean) & (true_mean <= high)).mean() >= 0.92
