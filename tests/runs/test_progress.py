import logging
import re

from memling import show_progress
from memling.runs import progress


def test_progress_is_silent_by_default_and_gives_remaining_time(capsys, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LOG_SECONDS", 0)
    with progress.track_progress("Working", 4) as advance:
        advance(1)
    assert capsys.readouterr() == ("", "")
    with show_progress(), progress.track_progress("Working", 4) as advance:
        advance(1)
        logging.getLogger("memling").info("a [notice]")
    out, err = capsys.readouterr()
    assert out == ""
    assert re.fullmatch(r"Working: 25%, 0:00:\d\d left\na \[notice\]\n", err)


def test_slow_first_step_is_excluded_from_remaining_time(capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with show_progress(), progress.track_progress("Working", 100) as advance:
        for seconds in (60, 1, 1, 1):
            now[0] += seconds
            advance(1)
    assert capsys.readouterr().err == "Working: 4%, 0:01:36 left\n"
