"""A recall run holds no corpus, and finds its own again for counting."""

import shutil

import pandas as pd
import pytest

import memling
from memling import InputError
from tests.recall.helpers import SMALL_SETTINGS, STIMULI


@pytest.fixture
def project(corpus, write, tmp_path, monkeypatch, skip_reports):
    """A directory with `speech/`, `stimuli.csv` and a cache of its own. Reports are skipped."""
    monkeypatch.setenv("MEMLING_CACHE", str(tmp_path / "cache"))
    shutil.copytree(corpus, tmp_path / "project/speech")
    monkeypatch.chdir(write("project/stimuli.csv", STIMULI).parent)
    return tmp_path / "project"


def train_run(corpus):
    return memling.run_recall(corpus, "runs/a", stimuli="stimuli.csv", device="cpu", **SMALL_SETTINGS).table("words")


def retest_run(out="tested", **arguments):
    return memling.recall_test("runs/a", out, stimuli="stimuli.csv", **arguments).table("words")


@pytest.mark.parametrize("change", ["cache_deleted", "corpus_deleted", "project_moved"])
def test_counts_survive_losing_either_cache_or_corpus(change, project, tmp_path, monkeypatch):
    expected = train_run(project / "speech")
    shutil.rmtree(project / "speech" if change == "corpus_deleted" else tmp_path / "cache")
    if change == "project_moved":
        monkeypatch.chdir(project.rename(tmp_path / "moved"))
    pd.testing.assert_frame_equal(retest_run(), expected)


def test_in_memory_corpus_comes_from_cache(project, tmp_path):
    lines = pd.Series(["...", *memling.export_corpus("speech")])
    expected = train_run(lines)
    pd.testing.assert_frame_equal(retest_run(), expected)
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(InputError, match="does not record its location"):
        retest_run("second")


def test_moved_or_changed_corpus_requires_corpus_or_no_counts(project, tmp_path, command):
    expected = train_run("speech")
    shutil.rmtree(tmp_path / "cache")
    (project / "speech").rename("elsewhere")
    with pytest.raises(InputError, match=r"no longer at .*speech.*--corpus.*--no-counts"):
        retest_run()
    shutil.copytree("elsewhere", "speech")
    (project / "speech/level1.txt").write_text("another text\n")
    with pytest.raises(InputError, match="has changed since training"):
        retest_run()
    assert not (project / "tested").exists()
    pd.testing.assert_frame_equal(retest_run(corpus="elsewhere"), expected)
    command("recall", "test", "runs/a", "--stimuli", "stimuli.csv", "--no-counts", "--out", "uncounted")
    assert "word_count" not in memling.Run.load("uncounted").table("words")


def test_path_through_a_home_directory_is_not_recorded(project, tmp_path, monkeypatch):
    home = tmp_path / "alice"
    shutil.copytree("speech", home / "clinic")
    monkeypatch.setenv("HOME", str(home))
    train_run(home / "clinic")
    assert "alice" not in (project / "runs/a/manifest.json").read_text()
