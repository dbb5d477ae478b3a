"""After a full disk, a kill or a damaged file, a job gives a clear error and then resumes to the same results."""

import errno
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import memling
from memling.runs.run import lock_directory
from tests.conftest import MICRO, disable_save_interval, to_cli_options

GRID = {"hidden": [4], "runs": 2, "epochs": 2, "epoch_utterances": 50}
JOBS = {
    "pretrain": ["pretrain", "text.txt", *to_cli_options(MICRO | {"slots": [4, 5], "vocabulary_sizes": [300, 400]})],
    "ablate": [
        *("ablate", "text.txt", "--tasks", "pairs.csv"),
        *to_cli_options(MICRO | {"conditions": ["plain", "shaping"], "seeds": 1, "steps": 4}),
    ],
    "evaluate": ["evaluate", "model", "pairs.csv", "more.csv"],
    "recall": ["recall", "run", "text.txt", "--stimuli", "items.csv", "--lexicon", "words.json", *to_cli_options(GRID)],
    "trace": ["lexicon", "trace", "text.txt"],
    "test": ["lexicon", "test", "text.txt", "--set", "seeds=1"],
    "code": ["recall", "code", "responses.csv"],
}


@pytest.fixture(autouse=True)
def _write_inputs(corpus, trained, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("text.txt", (corpus / "level1.txt").read_text())
    for name in ("pairs.csv", "more.csv"):
        write(name, "good,bad\nthe dog plays.,the dog play.\n")
    write("items.csv", "item,condition,text\n1,high,the dog\n")
    write("responses.csv", "target,response\nthe dog,a dog\n")
    memling.Lexicon({"the dog": 2.0}, primitives="symbols").save("words.json")
    (tmp_path / "model").symlink_to(trained.path)


def read_results(directory):
    files = [file for file in directory.rglob("*") if file.suffix in (".parquet", ".csv", ".safetensors", ".html")]
    assert files
    return {file.relative_to(directory): read_comparable_content(file, directory) for file in files}


def read_comparable_content(file, directory):
    """Read a file without the training time and the name of `directory`, which differ between equal runs."""
    if file.stem == "training":
        table = pd.read_csv(file) if file.suffix == ".csv" else pd.read_parquet(file)
        return table.drop(columns="seconds").to_csv()
    return file.read_bytes().replace(f"{directory.name}/models/".encode(), b"models/")


@pytest.mark.parametrize("job", JOBS)
def test_job_resumes_after_repeated_full_disk(job, command, tmp_path, monkeypatch):
    rng, writes, sync = np.random.default_rng(0), [], os.fsync
    disable_save_interval(monkeypatch)
    monkeypatch.setattr(os, "fsync", writes.append)
    command(*JOBS[job], "--out", "reference")

    def fail_when_full(file):
        if not (write_count := remaining_writes.pop()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        remaining_writes.append(write_count - 1)

    monkeypatch.setattr(os, "fsync", fail_when_full)
    for write_count in (0, *rng.integers(1, max(2, len(writes) // 3), 2)):
        remaining_writes = [write_count]
        assert "No space left" in command(*JOBS[job], "--out", "interrupted", code=2).err.splitlines()[-1]
    monkeypatch.setattr(os, "fsync", sync)
    command(*JOBS[job], "--out", "interrupted")
    assert read_results(tmp_path / "interrupted") == read_results(tmp_path / "reference")


def test_killed_process_releases_lock(command, tmp_path):
    job = [*JOBS["pretrain"], "--set", "steps=300"]
    process = subprocess.Popen(
        [sys.executable, "-m", "memling", *job, "--out", "interrupted"], stderr=subprocess.DEVNULL
    )
    while process.poll() is None and not (tmp_path / "interrupted/work/prepared").exists():
        time.sleep(0.01)
    process.kill()
    assert process.wait() != 0
    for name in ("interrupted", "reference"):
        command(*job, "--out", name)
    assert read_results(tmp_path / "interrupted") == read_results(tmp_path / "reference")


@pytest.mark.parametrize("job", JOBS)
def test_locked_directory_is_rejected(job, command, tmp_path):
    (tmp_path / "run").mkdir()
    with lock_directory(tmp_path / "run"):
        assert "Another process" in command(*JOBS[job], "--out", "run", code=2).err


@pytest.mark.parametrize("name", ["rows-1.npy", "words-2.npy", "held-out-1.npy"])
def test_truncated_prepared_data_is_reported(name, command, tmp_path, interrupt):
    settings = MICRO | {"slots": [4, 5], "vocabulary_sizes": [300, 400], "validation": 0.1}
    interrupt(lambda: memling.pretrain_model("text.txt", "run", **settings), 2)
    os.truncate(tmp_path / "run/work" / name, 130)
    with pytest.raises(memling.InputError, match=f"{name} is damaged. Delete .*prepared"):
        memling.pretrain_model("text.txt", "run", **settings)
    (tmp_path / "run/work/prepared").unlink()
    for directory in ("run", "reference"):
        memling.pretrain_model("text.txt", directory, **settings)
    assert read_results(tmp_path / "run") == read_results(tmp_path / "reference")


@pytest.mark.parametrize(
    ("job", "accepts_one_line"),
    [("pretrain", False), ("ablate", True), ("recall", False), ("trace", True), ("test", True)],
)
def test_empty_and_single_line_corpus(job, accepts_one_line, command, write, tmp_path):
    for text, code in (("", 2), ("\n \n", 2), ("the dog plays", 0 if accepts_one_line else 2)):
        write("text.txt", text)
        command(*JOBS[job], "--out", "run", code=code)
        assert (tmp_path / "run").exists() == (code == 0)


def test_truncated_table_is_reported(command, tmp_path):
    command(*JOBS["code"], "--out", "run")
    os.truncate(tmp_path / "run/trials.parquet", 100)
    assert "trials.parquet is damaged" in command("report", "run", code=2).err
