import hashlib
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import memling
from memling.files import archives
from tests.corpus.samples import build_zip

VALID_ZIP = build_zip({"set/a.txt": "some text\n" * 500})
FILES = {
    "/good": VALID_ZIP,
    "/broken": VALID_ZIP,
    "/page": b"<!DOCTYPE html><title>Sign in</title>",
    "/half": VALID_ZIP[:-30],
    "/upwards": build_zip({"a.txt": "", "../../escaped.txt": ""}),
    "/absolute": build_zip({"/escaped.txt": ""}),
    "/windows": build_zip({"..\\escaped.txt": ""}),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in FILES:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(FILES[self.path]))
        self.end_headers()
        self.wfile.write(FILES[self.path][: 40 if self.path == "/broken" else None])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


def test_dataset_is_downloaded_once_with_checksum_and_licence(server, tmp_path, monkeypatch):
    dataset = replace(memling.DATASETS["blimp"], url=f"{server}/good", sha256=hashlib.sha256(VALID_ZIP).hexdigest())
    monkeypatch.setitem(memling.DATASETS, "blimp", dataset)
    monkeypatch.chdir(tmp_path)
    directory = memling.fetch("blimp")
    assert memling.corpus_stats(directory).utterances == 500
    assert "CC BY 4.0" in (directory / ".source").read_text()
    assert memling.fetch("blimp", url=f"{server}/missing") == directory
    with pytest.raises(memling.InputError, match="already exists"):
        memling.fetch("zorro", directory, url=f"{server}/good")


@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("blimp", "broken", "failed"),
        ("blimp", "missing", "404"),
        ("blimp", "page", "a web page"),
        ("blimp", "half", "no complete zip"),
        ("babylm-2023", "good", "checksum"),
        *(("blimp", path, "outside its directory") for path in ("upwards", "absolute", "windows")),
    ],
)
def test_failed_download_leaves_no_files(server, tmp_path, name, path, message):
    with pytest.raises(memling.InputError, match=message):
        memling.fetch(name, tmp_path / "set", url=f"{server}/{path}")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("limit", [50, 1000])
def test_oversized_download_or_content_is_rejected(server, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", limit)
    with pytest.raises(memling.InputError, match="limit"):
        memling.fetch("blimp", tmp_path / "set", url=f"{server}/good")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("is_working_directory", [False, True])
def test_empty_directory_is_filled_under_windows_rename_rules(is_working_directory, server, write, monkeypatch):
    def reject_existing_directory(rename):
        def rename_unless_directory(source, target):
            if os.path.isdir(target):  # noqa: PTH112
                raise PermissionError("Access is denied")
            return rename(source, target)

        return rename_unless_directory

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, reject_existing_directory(getattr(os, name)))
    directory = write("empty/desktop.ini", "").parent
    monkeypatch.chdir(directory if is_working_directory else directory.parent)
    memling.fetch("blimp", "." if is_working_directory else "empty", url=f"{server}/good")
    assert sorted(entry.name for entry in directory.iterdir()) == [".source", "desktop.ini", "set"]
    assert memling.corpus_stats(directory).utterances == 500


def test_hub_dataset_is_downloaded_through_huggingface_hub(tmp_path, monkeypatch):
    calls = []

    def download_mock(repository, *, repo_type, local_dir):
        calls.append((repository, repo_type))
        local_dir.mkdir()
        (local_dir / "childes.train.txt").write_text("the dog\n")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_mock)
    for _ in range(2):
        assert list(memling.export_corpus(memling.fetch("babylm-2026", tmp_path / "set"))) == ["the dog"]
    assert calls == [("BabyLM-community/BabyLM-2026-Strict-Small", "dataset")]


def test_failed_hub_download_reports_cause_and_login_command(tmp_path, monkeypatch):
    def download_mock(repository, *, repo_type, local_dir):
        local_dir.mkdir()
        raise OSError("401: gated repository")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_mock)
    with pytest.raises(memling.InputError, match=r"401: gated repository.*hf auth login"):
        memling.fetch("eval-2026", tmp_path / "set")
    assert list(tmp_path.iterdir()) == []
