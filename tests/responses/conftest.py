import pytest

from memling.responses.job import StudyJob


@pytest.fixture
def without_report(monkeypatch):
    """Skip the figures, which take most of a run's time."""
    monkeypatch.setattr(StudyJob, "write_report", lambda job, run: None)
