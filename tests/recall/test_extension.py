"""Extending a run with more epochs, runs or capacities."""

import shutil
from itertools import count

import pandas as pd
import pytest

import memling
from memling import InputError, write_report
from memling.recall import extension
from memling.runs.run import Run
from tests.recall.helpers import assert_same_results

LARGER = {"hidden": [4, 8], "runs": 3, "epochs": 7}


def read_run_files(run):
    return {file: file.read_bytes() for file in run.path.rglob("*") if file.is_file()}


def assert_equal_to_fresh_run(fresh, extended):
    assert_same_results(fresh, extended)
    assert extended.finished and extended.tables == fresh.tables
    assert all(extended.table(name).equals(fresh.table(name)) for name in fresh.tables)
    assert extended.manifest["settings"] == fresh.manifest["settings"]


@pytest.mark.parametrize("larger", [{"epochs": 4}, {"runs": 3}, LARGER])
@pytest.mark.parametrize("overrides", [{}, {"architecture": "gru", "optimiser": "adam", "state_noise": 0.1}])
def test_extended_run_equals_a_fresh_one(run_recall_job, tmp_path, larger, overrides):
    # The first run ends at epoch 3, which is not a multiple of `test_every`.
    run_recall_job("run", **overrides)
    extended, fresh = run_recall_job("run", **overrides | larger), run_recall_job("fresh", **overrides | larger)
    assert_equal_to_fresh_run(fresh, extended)
    tested = memling.recall_test(extended, tmp_path / "test", stimuli=tmp_path / "stimuli.csv")
    assert tested.table("trials").equals(fresh.table("trials"))


def test_interrupted_extension_resumes_at_a_larger_size(run_recall_job, interrupt, word_lexicon):
    run_recall_job("run", lexicon=word_lexicon)
    interrupt(lambda: run_recall_job("run", lexicon=word_lexicon, epochs=5), 1)
    interrupt(lambda: run_recall_job("run", lexicon=word_lexicon, epochs=5), 4)
    interrupt(lambda: run_recall_job("run", lexicon=word_lexicon, **LARGER), 3)
    extended, fresh = (run_recall_job(name, lexicon=word_lexicon, **LARGER) for name in ("run", "fresh"))
    assert_equal_to_fresh_run(fresh, extended)
    assert_equal_to_fresh_run(Run.load(fresh.path / "chunks"), Run.load(extended.path / "chunks"))


def test_interrupted_extension_leaves_the_run_usable_and_takes_another_size(
    run_recall_job, interrupt, word_lexicon, tmp_path
):
    run = run_recall_job("run", lexicon=word_lexicon)
    before = read_run_files(run)
    interrupt(lambda: run_recall_job("run", lexicon=word_lexicon, epochs=40), 6)
    assert {file: file.read_bytes() for file in before} == before
    assert write_report(run).exists() and memling.recall_model(run).epoch == 3
    tested = memling.recall_test(run, tmp_path / "test", stimuli=tmp_path / "stimuli.csv")
    assert tested.table("trials").equals(run.table("trials"))
    assert run_recall_job("run", lexicon=word_lexicon).manifest == run.manifest
    # The interrupted extension is at epoch 9 by now.
    extended, fresh = (run_recall_job(name, lexicon=word_lexicon, epochs=5) for name in ("run", "fresh"))
    assert_equal_to_fresh_run(fresh, extended)
    assert not extended.work.exists()
    assert extended.manifest["corpus_reference"] == fresh.manifest["corpus_reference"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_interrupted_promotion_is_completed(error, run_recall_job, monkeypatch, tmp_path):
    run_recall_job("run")
    copy_output, calls = extension.copy_output, count()

    def fail_once(source, path):
        if next(calls) == 3:
            raise error
        copy_output(source, path)

    monkeypatch.setattr(extension, "copy_output", fail_once)
    with pytest.raises(error):
        run_recall_job("run", epochs=4)
    assert Run.load(tmp_path / "run").finished == (error is KeyboardInterrupt)
    assert_equal_to_fresh_run(run_recall_job("fresh", epochs=4), run_recall_job("run", epochs=4))


def test_predictions_and_user_files_survive_extensions(run_recall_job):
    run = run_recall_job("run")
    prediction = pd.DataFrame({"source": ["words.json"], "gain": [1.5]})
    run.write_tables({"prediction": prediction, "predictors": prediction, "my_analysis": prediction})
    run.update_manifest(
        {key: {"words.json": []} for key in ("predictors", "predictor_intervals", "predictor_learners")}
    )
    (run.path / "trials.csv").write_text("edited")
    run_recall_job("run", epochs=4)
    extended = run_recall_job("run", epochs=5)
    expected_source = "words.json (on the earlier run of epochs=3, runs=2, hidden=[8])"
    assert extended.table("prediction").equals(prediction.assign(source=expected_source))
    assert list(extended.manifest["predictors"]) == [expected_source] and "my_analysis" in extended.tables
    assert (run.path / "trials.csv").read_text() == "edited"
    assert pd.read_csv(run.path / "trials.new.csv")["epoch"].max() == 5


@pytest.mark.parametrize(
    "other", [{"epochs": 2}, {"runs": 3, "epochs": 2}, {"hidden": [9, 10]}, {"epochs": 4, "seed": 1}]
)
def test_smaller_or_changed_settings_are_rejected(run_recall_job, other):
    run = run_recall_job("run")
    before = read_run_files(run)
    with pytest.raises(InputError, match="other settings"):
        run_recall_job("run", **other)
    assert read_run_files(run) == before


def test_extension_without_optimiser_state_is_rejected_without_changes(run_recall_job, word_lexicon):
    run = run_recall_job("run", lexicon=word_lexicon)
    shutil.rmtree(run.path / "chunks/checkpoints")
    before = read_run_files(run)
    with pytest.raises(InputError, match="no optimiser state for h8r1"):
        run_recall_job("run", lexicon=word_lexicon, epochs=4)
    assert read_run_files(run) == before


def test_extension_inherits_save_settings(run_recall_job):
    run_recall_job("run", save_every=50, save_runs=1)
    assert run_recall_job("run", epochs=4).manifest["settings"]["save_every"] == 50
