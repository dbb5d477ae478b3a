"""Evaluating and querying the models of a finished run."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import memling
from memling import InputError, write_report
from memling.recall.settings import RecallSettings
from memling.recall.storage import resolve_save_interval
from tests.recall.custom_models import NoisyElman
from tests.recall.helpers import LEARNING_SETTINGS, STIMULI

NEW_STIMULI = pd.DataFrame(
    {
        "item": ["a", "a", "b", "b"],
        "condition": ["x", "y", "x", "y"],
        "text": ["the dog", "the cat", "look at the dog", "look at the wug"],
    }
)
STORED = Path(__file__).parents[1] / "stored"


def assert_same_tables(run, other):
    assert run.tables == other.tables
    for name in run.tables:
        assert (run.path / f"{name}.csv").read_bytes() == (other.path / f"{name}.csv").read_bytes(), name


@pytest.mark.parametrize(
    "overrides", [LEARNING_SETTINGS | {"hidden": [24]}, {"architecture": NoisyElman}, {"any_shared_start": True}]
)
def test_retest_on_training_stimuli_reproduces_tables(run_recall_job, tmp_path, overrides):
    run = run_recall_job("run", **overrides)
    arguments = {"stimuli": tmp_path / "stimuli.csv", "architecture": overrides.get("architecture")}
    assert_same_tables(run, memling.recall_test(run, tmp_path / "test", **arguments))


def test_retest_on_new_stimuli_matches_fresh_run(run_recall_job, word_lexicon, tmp_path):
    tested = memling.recall_test(run_recall_job("run", lexicon=word_lexicon), tmp_path / "test", stimuli=NEW_STIMULI)
    fresh = run_recall_job("fresh", lexicon=word_lexicon, stimuli=NEW_STIMULI)
    assert_same_tables(tested, fresh)
    assert_same_tables(memling.Run.load(tested.path / "chunks"), memling.Run.load(fresh.path / "chunks"))
    page = write_report(tested).read_text(encoding="utf-8")
    assert "As saved in the run run (epochs 2, 3)" in page and "set aside: 1 (wug is unknown)" in page


def test_unknown_word_is_excluded_or_substituted(run_recall_job, tmp_path, caplog):
    run = run_recall_job("run", stimuli=NEW_STIMULI, unknown="placeholder")
    assert "wug is unknown" in caplog.text
    assert run.table("unknown").to_numpy().tolist() == [["b", "y", "look at the wug", "wug is unknown", True]]
    assert run.table("trials")["target"].unique().tolist() == NEW_STIMULI["text"].tolist()[:3]

    substituted = memling.recall_test(run, tmp_path / "heard", stimuli=NEW_STIMULI, unknown_stimuli="hear")
    assert substituted.table("unknown")["problem"].tolist() == ["wug is heard as <unk>"]
    words = substituted.table("words")
    assert words["log_prob"].isna().equals(words["target_word"] == "wug")
    assert words.query("target_word == 'wug'")["response_word"].ne("wug").all()


def test_retest_excludes_overlong_stimulus(run_recall_job, tmp_path):
    stimuli = pd.DataFrame({"item": ["short", "long"], "text": ["the dog", "dog " * 16]})
    tested = memling.recall_test(run_recall_job("run"), tmp_path / "test", stimuli=stimuli, epochs=[3])
    assert tested.table("trials")[["item", "epoch"]].drop_duplicates().to_numpy().tolist() == [["short", 3]]
    assert tested.table("unknown")["problem"].tolist() == ["16 words, but the models hear at most 15"]


def test_invalid_retest_creates_no_directory(run_recall_job, interrupt, tmp_path):
    run = run_recall_job("run")
    tested = memling.recall_test(run, tmp_path / "test", stimuli=NEW_STIMULI)
    interrupt(lambda: run_recall_job("stopped"), 1)
    for source, overrides, message in [
        (run, {"epochs": [7]}, "epochs 2, 3, not 7"),
        (run, {"hidden": [7]}, "Unknown setting 'hidden'"),
        (run, {"stimuli": NEW_STIMULI.tail(1)}, "None of the stimuli"),
        (tested, {}, "Its models are in the run run"),
        (tmp_path / "stopped", {}, "not a finished run"),
    ]:
        with pytest.raises(InputError, match=message):
            memling.recall_test(source, tmp_path / "out", **{"stimuli": NEW_STIMULI} | overrides)
        assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="other inputs"):
        memling.recall_test(run, tested, stimuli=NEW_STIMULI, epochs=[3])
    for out in (run.path, run.path / "../run", run.path / "chunks"):
        with pytest.raises(InputError, match="--out must differ"):
            memling.recall_test(run, out, stimuli=NEW_STIMULI)


def test_run_without_corpus_reference_accepts_corpus_argument(run_recall_job, corpus, tmp_path, caplog):
    run = run_recall_job("run", save_every=2, save_runs=1)
    del run.manifest["corpus_reference"]
    run.update_manifest({})
    stimuli = tmp_path / "stimuli.csv"
    without = memling.recall_test(run, tmp_path / "without", stimuli=stimuli)
    assert "--corpus" in caplog.text and "word_count" not in without.table("words")
    assert "<h3>Methods</h3>" in write_report(without).read_text(encoding="utf-8")
    counted = memling.recall_test(run, tmp_path / "counted", stimuli=stimuli, corpus=corpus)
    saved = run.table("words").query("run == 'h8r1' or epoch == 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(counted.table("words"), saved)


def test_run_of_format_1_is_tested_from_the_models_that_it_saved(tmp_path):
    shutil.unpack_archive(STORED / "format-1-more.zip", tmp_path)
    old = memling.Run.load(tmp_path / "recall")
    stimuli = old.table("stimuli")[["item", "condition", "target"]].rename(columns={"target": "text"})
    tested = memling.recall_test(old, tmp_path / "test", stimuli=stimuli)
    both = tested.table("words").merge(old.table("words"), on=["run", "epoch", "target", "position"])
    assert len(both) == len(tested.table("words")) > 0
    assert both["log_prob_x"].tolist() == pytest.approx(both["log_prob_y"].tolist(), abs=1e-4)


def test_format_3_run_counts_in_its_stored_corpus(tmp_path):
    shutil.unpack_archive(STORED / "format-3.zip", tmp_path)
    old = memling.Run.load(tmp_path / "whole/recall")
    tested = memling.recall_test(old, tmp_path / "test", stimuli=old.path / "items.csv")
    assert tested.table("stimuli")["phrase_count"].equals(old.table("stimuli")["phrase_count"])


def test_default_save_interval_fits_storage_budget():
    settings = resolve_save_interval(RecallSettings(), 13_405)
    assert settings.save_every == 50 and settings.periodically_saved_specs == settings.model_specs
    assert resolve_save_interval(RecallSettings.resolve("quick"), 13_405).save_every == 10
    assert resolve_save_interval(RecallSettings(hidden=[2048], runs=100), 13_405).save_every == 500


def test_trained_model_gives_its_module_embeddings_and_states(run_recall_job, word_lexicon):
    model = memling.recall_model(run_recall_job("run", lexicon=word_lexicon, hearing="chunks"), "h8r2", 2)
    ids = [model.vocabulary.index(word) for word in ("that", "cat")]
    assert isinstance(model.module, torch.nn.Module)
    assert model.embeddings().loc["cat"].tolist() == model.module.encoder_embedding.weight[ids[1]].tolist()
    assert "the_dog" in model.embeddings().index and model.embeddings("output").shape == (len(model.vocabulary), 8)
    states = model.states(["sit in your chair", "That cat!"])
    hidden, cell = model.module.encode(torch.tensor([ids + [0] * 13]), torch.tensor([15]))
    assert states.loc["that cat"].tolist() == pytest.approx(torch.cat([hidden, cell]).flatten().tolist())


def test_say_accepts_multiple_sentences(run_recall_job, write, command):
    run = run_recall_job("run", **LEARNING_SETTINGS | {"hidden": [24], "runs": 1})
    texts = pd.read_csv(io.StringIO(STIMULI))["text"].tolist()
    trials = run.table("trials").query("epoch == 5").reset_index(drop=True)
    said = memling.recall_say(run, texts)
    assert said.equals(trials[["run", "epoch", "target", "response"]])
    assert set(memling.recall_say(run, texts[0])["response"]) == {trials["response"][0]}
    printed = command("recall", "say", run.path, *texts).out
    assert printed == said.to_csv(index=False, lineterminator="\n")
    assert command("recall", "say", run.path, "--file", write("s.txt", "\n".join(texts))).out == printed
    assert 'hears "the wug"' in command("recall", "say", run.path, "the wug", "--hear-unknown").out
    assert "sentences or --file" in command("recall", "say", run.path, code=2).err
