import errno
import os

import pandas as pd
import pytest

import memling
from memling import InputError
from memling.files.inputs import compute_fingerprint
from memling.files.paths import find_files
from memling.files.writing import write_atomically


def test_symlinked_directories_are_followed_once(write, tmp_path):
    write("corpus/a.txt", "a")
    write("elsewhere/b.txt", "b")
    (tmp_path / "corpus/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "corpus")
    assert [file.name for file in find_files(tmp_path / "corpus", [".txt"])[0]] == ["a.txt", "b.txt"]


def test_broken_symlink_error_names_the_file(write, tmp_path):
    (tmp_path / "b.txt").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match=r"b\.txt is a link"):
        find_files(tmp_path, [".txt"])


def test_only_memling_run_directories_are_skipped(write, tmp_path):
    write("theirs/manifest.json", '{"format_version": 1}')
    table = write("theirs/r.csv", "target,response\na b,a b\n")
    memling.code_responses(table, tmp_path / "run")
    assert find_files(tmp_path, [".csv"])[0] == [table]


def test_fingerprint_depends_on_content_and_accepts_non_utf8_names(write, tmp_path):
    assert compute_fingerprint("x", write(os.fsdecode(b"ni\xf1o.txt"), "a"))["name"] == r"ni\xf1o.txt"
    assert compute_fingerprint("x", pd.DataFrame({"a": [1]})) != compute_fingerprint("x", pd.DataFrame({"a": [2]}))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="read only once"):
        compute_fingerprint("x", tmp_path / "pipe")


def test_failed_write_preserves_existing_file(write):
    path = write("file.txt", "old")
    with pytest.raises(OSError, match="disk full"), write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise OSError("disk full")
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_permission_error_names_the_output_path(command, corpus, tmp_path, monkeypatch):
    def deny_write(path, *_, **__):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    # Root ignores permissions, so the error is simulated.
    monkeypatch.setattr("pathlib.Path.write_text", deny_write)
    message = command("lexicon", "learn", corpus, "--out", tmp_path / "a.json", code=2).err.splitlines()[-1]
    assert message == f"Error: Cannot write {tmp_path / 'a.json'}: Permission denied"
