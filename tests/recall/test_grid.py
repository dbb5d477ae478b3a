"""Sharing the grid between workers and processes."""

import itertools
import subprocess
import sys
import time

import psutil
import pytest

import memling
from memling.recall import grid
from memling.recall.workers import run_in_workers
from tests.conftest import run_two_processes, to_cli_options
from tests.recall.helpers import SMALL_SETTINGS, STIMULI, assert_same_results

JOB = """
import os, sys, time
from pathlib import Path
from memling.recall.workers import run_in_workers

def record_pid(directory, seconds):
    (Path(directory) / str(os.getpid())).touch()
    while len(os.listdir(directory)) < 2:
        time.sleep(0.05)
    time.sleep(seconds)

run_in_workers(record_pid, [(sys.argv[1], int(seconds)) for seconds in sys.argv[2:]], 2)
time.sleep(600)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process_id):
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("killed", [True, False], ids=["one busy and one idle", "while the results are written"])
def test_workers_exit_after_job_or_parent_ends(tmp_path, killed):
    command = [sys.executable, "-c", JOB, tmp_path, "0", "600" if killed else "0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
        try:
            wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
            if killed:
                parent.kill()
            wait_until(lambda: all(has_ended(int(file.name)) for file in tmp_path.iterdir()))
            assert killed or parent.poll() is None
        finally:
            parent.kill()


def test_workers_error_reaches_the_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        run_in_workers(int, [("1",), ("one",)], 2)


def test_results_are_independent_of_grid_and_worker_count(run_recall_job, monkeypatch):
    alone = run_recall_job("alone", runs=1)
    monkeypatch.setattr(grid, "_get_worker_count", lambda *arguments: 2)
    among = run_recall_job("among", hidden=[24, 8])
    assert among.table("words").query("run == 'h8r1'").reset_index(drop=True).equals(alone.table("words"))
    assert len({(run.path / "models/h8r1-e3.safetensors").read_bytes() for run in (alone, among)}) == 1


def test_two_torchrun_processes_give_the_results_of_one(run_recall_job, corpus, tmp_path):
    alone = run_recall_job("one")
    command = ["recall", "run", corpus, "--stimuli", tmp_path / "stimuli.csv", *to_cli_options(SMALL_SETTINGS)]
    assert run_two_processes(*command, "--out", tmp_path / "two").count("Report:") == 1
    assert_same_results(alone, memling.Run.load(tmp_path / "two"))


@pytest.mark.parametrize("architecture", ["lstm", "gru"])
def test_time_estimate_scales_with_job_size(corpus, write, word_lexicon, monkeypatch, architecture):
    # By this clock the timed pass takes a second. It has all three steps of an epoch.
    monkeypatch.setattr(grid, "perf_counter", itertools.count().__next__)
    monkeypatch.setattr(grid, "cpu_count", lambda only_physical_cores: 2)
    arguments = SMALL_SETTINGS | {
        "stimuli": write("s.csv", STIMULI),
        "device": "cpu",
        "architecture": architecture,
        "runs": 1,
    }

    def estimate_seconds(**changes):
        return memling.estimate_recall(corpus, **arguments | changes).total_seconds()

    assert estimate_seconds(epochs=10) == 10
    assert estimate_seconds(epochs=70) == 70
    assert estimate_seconds(epochs=10, runs=3, hidden=[4, 8]) == 60
    assert estimate_seconds(epochs=10, lexicon=word_lexicon) == 20
    assert estimate_seconds(epochs=1000, runs=4) == 2000, "A long job is shared by the two cores."
