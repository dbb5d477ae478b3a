"""A finished run can be shared: it holds neither its corpus nor an absolute path."""

import numpy as np
import pandas as pd
import pytest

import memling
from tests.conftest import MICRO
from tests.corpus.test_children import format_transcript
from tests.recall.helpers import SMALL_SETTINGS, STIMULI

PRIVATE = "my doctor is on elm street by the old mill"
ALLOWED_SUFFIXES = {".csv", ".parquet", ".json", ".html", ".pdf", ".safetensors", ".lock", ""}


@pytest.fixture
def speech(corpus, write):
    return write("speech.txt", f"{PRIVATE}\n" + "".join(file.read_text() for file in sorted(corpus.iterdir())))


def assert_shareable(run_directory):
    files = [file for file in run_directory.rglob("*") if file.is_file()]
    assert {file.suffix for file in files} <= ALLOWED_SUFFIXES
    for file in files:
        content = pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
        assert PRIVATE.encode() not in content and str(run_directory.parent).encode() not in content, file


def test_stopped_then_finished_recall_run(speech, write, tmp_path, interrupt):
    lexicon = memling.Lexicon({"the dog": 5}, primitives="symbols")
    arguments = {"stimuli": write("stimuli.csv", STIMULI), "lexicon": lexicon, "device": "cpu", **SMALL_SETTINGS}
    interrupt(lambda: memling.run_recall(speech, tmp_path / "run", **arguments), 1)
    assert_shareable(tmp_path / "run")
    assert_shareable(memling.run_recall(speech, tmp_path / "run", **arguments).path)


def test_stopped_then_finished_pretraining_run(speech, tmp_path, interrupt):
    settings = MICRO | {"slots": [4], "vocabulary_sizes": [300]}
    interrupt(lambda: memling.pretrain_model(speech, tmp_path / "run", **settings), 1)
    assert_shareable(memling.pretrain_model(speech, tmp_path / "run", **settings).path)


def test_segmentation_runs_and_their_comparison(speech, tmp_path):
    for name, save_text in (("a", False), ("b", True)):
        memling.score_segmentation(speech, tmp_path / name, seeds=2, save_text=save_text)
    assert memling.Run.load(tmp_path / "b").table("segmented")["gold"][0] == PRIVATE
    compared = memling.compare([tmp_path / "a", tmp_path / "b"], tmp_path / "compared").runs
    assert compared["run"].tolist() == ["a", "b"] and np.all(compared["change"] == 0)
    assert_shareable(tmp_path / "a")
    assert_shareable(tmp_path / "compared")


def test_production_run(write, tmp_path):
    speech = write("a.cha", format_transcript("Anne", "North", "2;00.00", PRIVATE, "the dog").replace("*MOT", "*CHI"))
    for name, save_text in (("a", False), ("b", True)):
        memling.score_production(speech, tmp_path / name, preset="cbl", save_text=save_text)
    assert memling.Run.load(tmp_path / "b").table("attempts")["utterance"][0] == PRIVATE
    assert memling.compare([tmp_path / "a", tmp_path / "b"]).scores["test"].nunique() == 1
    assert_shareable(tmp_path / "a")
