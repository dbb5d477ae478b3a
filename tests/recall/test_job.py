"""The inputs, validation and outputs of `run_recall`."""

import io
import json

import pandas as pd
import pytest
import torch

import memling
from memling import InputError
from memling.recall.report import build_sections, format_matching_note
from tests.conftest import gpu, run_python
from tests.recall.helpers import LEARNING_SETTINGS, SMALL_SETTINGS, STIMULI, assert_same_results


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,condition,text\n1,high,the wug\n1,low,the blick\n", r"line 2 \(wug is unknown\), line 3 \(blick"),
        ("item,condition,text\n1,high,the dog\n1,high,the cat\n", "line 3.*already has"),
        ("item,condition,text\n1,high,?\n", "no words"),
        ("item,condition,text\n1,high," + "dog " * 16, "16 words"),
        ("item,condition,text,structure\n1,high,the dog,cat\n", "line 2"),
        ("item,condition,text,epoch\n1,high,dog,0\n", "column 'epoch'"),
    ],
)
def test_bad_stimuli_are_rejected_before_training(run_recall_job, write, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        run_recall_job("run", stimuli=write("s.csv", content))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": 10**9}, "epochs=1000000000.*100000"),
        ({"runs": 10**6}, "runs=1000000.*1000"),
        ({"batch_size": 10**9}, "batch_size=.*10000"),
        ({"hidden": [1, 2], "runs": 501}, "1,002 models, and the limit is 1,000"),
        ({"epochs": 30_000, "save_every": 1}, "60,000 copies.*limit is 20,000"),
        ({"epochs": 10_000, "runs": 1000}, "limit is 20,000,000. Raise `test_every`"),
    ],
)
def test_oversized_job_is_rejected_before_reading_corpus(write, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        memling.run_recall(
            tmp_path / "absent", tmp_path / "run", stimuli=write("s.csv", STIMULI), **SMALL_SETTINGS | settings
        )
    assert not (tmp_path / "run").exists()


@torch.no_grad()
def decode_with_module(saved, target):
    """Repeat a target with the bare module, one word at a time."""
    model, ids = saved.module, [saved.vocabulary.index(word) for word in target.split()]
    start = model.encode(torch.tensor([ids]), torch.tensor([len(ids)]))
    hidden, _ = model.decode(start, torch.tensor([[0, *ids[:-1]]]))
    log_probs = model.output(hidden[0]).log_softmax(1)[range(len(ids)), ids]
    response, word, state = [], 0, start
    while len(response) < 15:
        hidden, state = model.decode(state, torch.tensor([[word]]))
        word = int(model.output(hidden).argmax())
        if word == 0:
            break
        response.append(saved.vocabulary[word])
    return " ".join(response), log_probs.tolist()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
def test_trials_match_saved_model_outputs(run_recall_job, device):
    run = run_recall_job("run", **LEARNING_SETTINGS, device=device)
    trials = pd.read_csv(run.path / "trials.csv", keep_default_na=False)
    assert trials.columns[:8].tolist() == "hidden run epoch item condition target response error".split()
    assert trials["list"].tolist() == ["A", "A", "B", "B"] * 4 * 3
    assert trials["run"].unique().tolist() == ["h24r1", "h24r2", "h8r1", "h8r2"]
    assert trials["epoch"].unique().tolist() == [2, 4, 5]
    assert set(trials["condition"]) == {"high", "low"} and set(trials["error"]) == {0, 1}

    for trial in trials.itertuples():
        scored = 3 if trial.item == "chair" else len(trial.target.split())
        assert trial.error == (trial.response.split()[:scored] != trial.target.split()[:scored])
    words = run.table("words").query("epoch == 5")
    for trial in trials.query("epoch == 5").itertuples():
        response, log_probs = decode_with_module(memling.recall_model(run, trial.run), trial.target)
        assert response == trial.response
        best = memling.recall_say(run, trial.target, model=trial.run).query("rank == 1")
        assert " ".join(best["word"]).removesuffix("</s>").strip() == trial.response
        stored = words.query("run == @trial.run and target == @trial.target")["log_prob"]
        assert stored.tolist() == pytest.approx(log_probs, abs=0.05 if device == "cuda" else 1e-4)
    losses = run.table("learning").pivot_table("validation_loss", "run", "epoch")
    assert (losses[5] < losses[2]).all()


def test_in_memory_inputs_match_file_inputs(run_recall_job, corpus, tmp_path):
    lines = (line for file in sorted(corpus.iterdir()) for line in file.read_text().splitlines())
    stimuli = pd.read_csv(io.StringIO(STIMULI))
    from_files = run_recall_job("files")
    assert_same_results(
        from_files, memling.run_recall(lines, tmp_path / "run", stimuli=stimuli, device="cpu", **SMALL_SETTINGS)
    )


def test_factors_and_structures_reach_the_trials(run_recall_job):
    columns = {"item": "a", "animal": ["dog", "cat"], "size": "small", "structure": "the"}
    run = run_recall_job(
        "run", stimuli=pd.DataFrame(columns | {"text": ["the dog", "the cat"]}), factors=["animal", "size"]
    )
    trials = run.table("trials")
    assert trials["condition"].unique().tolist() == ["dog_small", "cat_small"]
    first_words = run.table("words").query("position == 1")
    assert trials["structure_kept"].tolist() == (first_words["edit"] == "correct").tolist()


def test_say_loads_saved_epochs_and_reports_missing_ones(run_recall_job):
    run = run_recall_job("run", epochs=5, save_every=2, save_runs=1)
    table = memling.recall_say(run.path, "Sit in your chair!", epoch=4)
    assert (table.groupby("position").size() == 10).all()
    assert table.groupby("position")["probability"].is_monotonic_decreasing.all()
    for sentence, choice, message in [
        ("the dog", {"epoch": 3}, "epochs 2, 4, 5, not 3"),
        ("the dog", {"model": "h8r2", "epoch": 4}, "epochs 5, not 4"),
        ("the dog", {"model": "h9r1"}, "h8r1"),
        ("the wug", {}, "do not know wug"),
    ]:
        with pytest.raises(InputError, match=message):
            memling.recall_say(run.path, sentence, **choice)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("models/vocabulary.json", '"dog"', '"dog2"', "the vocabulary differs in dog, dog2"),
        ("models/chunks.json", '"activations": {', '"activations": {"wug wug": 2,', "the chunks differ in wug_wug"),
        ("manifest.json", '"utterances": ', '"utterances": 1', "numbers of utterances or words differ"),
    ],
)
def test_resume_rejects_changed_corpus(run_recall_job, interrupt, word_lexicon, tmp_path, file, old, new, message):
    interrupt(lambda: run_recall_job("run", lexicon=word_lexicon, hearing="chunks"), 1)
    path = tmp_path / "run" / file
    stored = path.read_text().replace(old, new)
    path.write_text(stored)
    with pytest.raises(InputError, match=message):
        run_recall_job("run", lexicon=word_lexicon, hearing="chunks")
    assert path.read_text() == stored


def test_run_of_format_1_resumes_with_the_settings_that_it_had(run_recall_job, interrupt, tmp_path):
    format_1_settings = {"validation": "epoch", "any_shared_start": True}
    interrupt(lambda: run_recall_job("old", **format_1_settings), 1)
    file = tmp_path / "old/manifest.json"
    manifest = json.loads(file.read_text()) | {"format_version": 1}
    del manifest["corpus"]
    for key in (*format_1_settings, "architecture", "backend", "factors"):
        del manifest["settings"][key]
    file.write_text(json.dumps(manifest))
    assert_same_results(run_recall_job("new", **format_1_settings), run_recall_job("old"))


def test_empty_validation_pool_gives_nan_loss(run_recall_job, tmp_path):
    stimuli = pd.DataFrame({"item": ["a"], "condition": ["high"], "text": ["the dog"]})
    run = memling.run_recall(
        ["the dog", "a dog"] * 20, tmp_path / "run", stimuli=stimuli, device="cpu", **SMALL_SETTINGS
    )
    assert run.table("learning")["validation_loss"].isna().all()
    assert any("There is no validation loss" in section.text for section in build_sections(run))


def test_divergence_is_reported(run_recall_job):
    with pytest.raises(InputError, match="diverged"):
        run_recall_job("run", learning_rate=1e38)


def test_report_notes_unmatched_error_rate(run_recall_job):
    run = run_recall_job("run")
    assert run.table("trials")["error"].all()
    text = " ".join(section.text for section in build_sections(run))
    assert "No test came near the paper's error rate of 37%: the nearest had 100% with 8 cells." in text
    assert "are matched" not in text

    trials = pd.DataFrame({"hidden": [30, 30, 60, 60], "epoch": [1, 2, 1, 2], "error": [1, 0.8, 0.9, 0.4]})
    assert format_matching_note(trials).startswith(
        "Not every capacity"
    ) and "had 80% with 30 cells." in format_matching_note(trials)
    assert format_matching_note(trials.query("hidden == 60")) == "Models are matched to the paper's error rate of 37%"


def test_analysis_and_the_report_need_no_torch():
    modules = (
        "recall.analysis.effect recall.analysis.matching recall.analysis.prediction recall.tables recall.report".split()
    )
    script = "".join(f"import memling.{module}\n" for module in modules) + "import sys\nprint('torch' in sys.modules)"
    assert run_python("-c", script) == "False\n"
