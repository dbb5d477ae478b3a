import pytest

import memling
from tests.recall.helpers import SMALL_SETTINGS, STIMULI


@pytest.fixture
def skip_reports(monkeypatch):
    """Disable the jobs' reports, which take longer than their training."""
    monkeypatch.setattr("memling.recall.job.RecallJob.write_report", lambda self, run: None)
    monkeypatch.setattr("memling.recall.retest.RetestJob.write_report", lambda self, run: None)
    monkeypatch.setattr("memling.recall.analysis.prediction._write_report", lambda run: None)


@pytest.fixture
def run_recall_job(corpus, write, tmp_path, skip_reports):
    """Return a function that runs a small experiment in the directory `tmp_path / name`, without a report."""
    stimuli = write("stimuli.csv", STIMULI)

    def run_experiment(name, **changes):
        return memling.run_recall(
            corpus, tmp_path / name, **{"stimuli": stimuli, "device": "cpu"} | SMALL_SETTINGS | changes
        )

    return run_experiment


@pytest.fixture(scope="session")
def word_lexicon(tmp_path_factory):
    path = tmp_path_factory.mktemp("lexicon") / "words.json"
    memling.Lexicon({"the dog": 5, "sit in": 5, "sit in your": 2, "look at": 3}, primitives="symbols").save(path)
    return path
