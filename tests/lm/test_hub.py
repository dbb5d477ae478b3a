"""Downloads and offline use, with the Hub's client mocked or in offline mode."""

import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import constants, errors

import memling
from memling.evaluate.checkpoints.discovery import find_checkpoints
from memling.lm.loading import resolve_model_directory
from tests.conftest import run_python

COMMITS = {"main": "0" * 40, "chck_1M": "1" * 40, "chck_2M": "2" * 40}


@pytest.fixture(autouse=True)
def _isolate_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)


def fill_cache(write, ref_names):
    for name, commit in COMMITS.items():
        for file_name in ("config.json", "model.safetensors"):
            write(f"hub/models--me--entry/snapshots/{commit}/{file_name}", "{}")
        if name in ref_names:
            write(f"hub/models--me--entry/refs/{name}", commit)


def list_checkpoint_commits():
    return [checkpoint.fetch_directory().name for checkpoint in find_checkpoints("me/entry")[0]]


def test_repository_is_found_beside_a_directory_named_as_its_owner(write, tmp_path):
    fill_cache(write, ["main"])
    (tmp_path / "me").mkdir()
    assert resolve_model_directory("me/entry").name == COMMITS["main"]
    with pytest.raises(memling.InputError, match=r"me/other, which does not exist.*HF_HUB_OFFLINE"):
        resolve_model_directory("me/other")
    with pytest.raises(memling.InputError, match="Check the path"):
        resolve_model_directory("./me/entry")


def test_checkpoints_listed_online_are_found_offline(write, tmp_path, monkeypatch):
    fill_cache(write, ["main"])
    branches = [SimpleNamespace(name=name, target_commit=commit) for name, commit in COMMITS.items()]
    with monkeypatch.context() as online:
        online.setattr(huggingface_hub, "list_repo_refs", lambda _: SimpleNamespace(branches=branches, tags=[]))
        expected = list_checkpoint_commits()
    assert list_checkpoint_commits() == expected == [COMMITS["chck_1M"], COMMITS["chck_2M"]]
    shutil.rmtree(tmp_path / "hub/models--me--entry/snapshots" / COMMITS["chck_2M"])
    with pytest.raises(memling.InputError, match=r"chck_2M of me/entry\. It is not in the local cache"):
        list_checkpoint_commits()


def test_hub_module_works_in_a_new_process(write, tmp_path, monkeypatch):
    fill_cache(write, COMMITS)
    for name, value in {"HF_HUB_OFFLINE": "1", "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub"}.items():
        monkeypatch.setenv(name, str(value))
    script = "from memling.lm import hub; print(hub.is_repository_id('me/entry'), len(hub.list_revisions('me/entry')))"
    assert run_python("-c", script) == "True 3\n"


def test_checkpoints_cached_by_another_program_are_found_offline(write):
    fill_cache(write, COMMITS)
    assert list_checkpoint_commits() == [COMMITS["chck_1M"], COMMITS["chck_2M"]]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError("403", response=Mock(headers={})), "gated.*hf auth login"),
        (errors.RepositoryNotFoundError("401", response=Mock(headers={})), "no public model of that name"),
        (OSError(28, "No space left on device"), "No space left on device"),
    ],
)
def test_failed_download_gives_its_cause(monkeypatch, error, message):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", Mock(side_effect=error))
    with pytest.raises(memling.InputError, match=message):
        resolve_model_directory("me/entry")


@pytest.mark.parametrize("has_safetensors", [False, True])
def test_pytorch_weights_are_downloaded_only_without_safetensors(write, monkeypatch, has_safetensors):
    file = write("snapshot/model.safetensors" if has_safetensors else "snapshot/config.json", "")
    download = Mock(return_value=file.parent)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    resolve_model_directory("me/entry")
    patterns = [pattern for call in download.call_args_list for pattern in call.kwargs["allow_patterns"]]
    assert ("pytorch_model*.bin" in patterns) != has_safetensors
