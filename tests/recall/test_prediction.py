"""Chunks and surprisal as predictors."""

import io

import pandas as pd
import pytest

import memling
from memling import InputError, Lexicon


@pytest.fixture(scope="module")
def inputs(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("chunks")
    memling.design_stimuli(
        corpus, directory / "pairs.csv", pairs=12, length=3, contrast=2.0, min_high=4, min_low=1, complete=False
    )
    memling.learn_lexicon(corpus, directory / "words.json", preset="words")
    return directory / "pairs.csv", directory / "words.json"


def test_audit_averages_activations_and_rejects_constant_predictors(write, tmp_path, caplog):
    corpus = write("a.txt", "Sit down!\n" * 4000)
    stimuli = write("s.csv", "item,condition,text\n1,high,sit down\n1,low,sit up\n")
    Lexicon({"sit down now": 2.0}, primitives="symbols").save(path := tmp_path / "a.json")
    table = memling.audit_stimuli(stimuli, corpus, lexicon=path)
    assert "chunk_count" not in table and "chunk_count, chunk_activation." in caplog.text
    # The phrase gains 1 in every line, and is seen after each 20th.
    for rate in ("0.001", "0.000001"):
        assert table[f"chunk_activation_at_{rate}"].tolist() == pytest.approx([2010 * (1 - float(rate)), 0], rel=0.01)
        assert table[f"chunk_count_at_{rate}"].tolist() == [1, 2]
    with pytest.raises(InputError, match="same values"):
        memling.audit_stimuli(write("t.csv", "item,condition,text\n1,a,no way\n1,b,no yes\n"), corpus, lexicon=path)


def test_audit_reads_a_lexicon_of_characters_and_a_model(command, corpus, trained, write, tmp_path):
    stimuli = write("s.csv", "item,condition,text\n1,high,the dog\n1,low,the cat\n")
    Lexicon({"the dog": 2.0, " the dog ": 3.0, "the ": 1.0, "e c": 9.0}).save(path := tmp_path / "a.json")
    out, err = command("stimuli", "audit", stimuli, "--corpus", corpus, "--lexicon", path, "--model", trained.path)
    table = pd.read_csv(io.StringIO(out))
    assert table[["chunk_count", "chunk_activation"]].to_numpy().tolist() == [[1, 5], [4, 0]]
    assert table["surprisal"].tolist() == pytest.approx(
        -memling.score(trained.path, ["the dog", "the cat"])["log_prob"]
    )
    assert "chunk_activation 50%" in err


def test_predictions_are_added_to_report_and_reject_name_conflicts(command, corpus, inputs, trained, write, tmp_path):
    stimuli, lexicon = inputs
    table = pd.read_csv(stimuli)
    table["response"] = table["text"].where(table["condition"] == "high", "no")
    responses = write("r.csv", table[["item", "condition", "response"]].to_csv(index=False))
    memling.code_responses(responses, run := tmp_path / "run", stimuli=stimuli, speech=["no"])
    out = command("recall", "predict", run, "--corpus", corpus, "--lexicon", lexicon).out
    assert "The chunks of words.json" in out
    for _ in range(2):
        gains = memling.predict_errors(run, corpus, model=trained.path)
    assert gains["predictor"].value_counts()[["together", "surprisal"]].tolist() == [1, 1]
    assert gains["gain"][0] > 10
    assert "as predictors" in (run / "report.html").read_text(encoding="utf-8")
    memling.learn_lexicon(corpus, tmp_path / "words.json", preset="words", seed=1)
    with pytest.raises(InputError, match="another name"):
        memling.predict_errors(run, corpus, lexicon=tmp_path / "words.json")
