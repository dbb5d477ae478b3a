import shutil
from types import SimpleNamespace

import huggingface_hub
import pandas as pd
import pytest

import memling
from memling.evaluate.checkpoints.discovery import find_checkpoints
from memling.evaluate.tasks import base
from memling.evaluate.tasks.pairs import MinimalPairs
from memling.pretrain import babylm_rules
from tests.babylm.evaluation_data import write_evaluation_data
from tests.conftest import MICRO
from tests.evaluate.inputs import PAIRS, format_json_lines

NAMES = ["chck_1M", "chck_2M", "chck_9M", "chck_10M"]


@pytest.fixture(scope="module")
def staged(corpus, tmp_path_factory):
    """A run with four checkpoints. The first two have the tokenizer of its first stage, and the others a later one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(babylm_rules, "WORDS_PER_MARK", 300)
        run = memling.pretrain_model(
            corpus, tmp_path_factory.mktemp("staged"), **MICRO | {"steps": 60}, checkpoints=True
        )
    for directory in (run.path / "checkpoints").iterdir():
        if directory.name not in NAMES:
            shutil.rmtree(directory)
    return run


@pytest.fixture
def pairs(write):
    return write("pairs/agreement.jsonl", format_json_lines(PAIRS))


def count_calls(monkeypatch, owner, name):
    original, calls = getattr(owner, name), []

    def record_call(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, name, record_call)
    return calls


def test_cached_checkpoint_scores_equal_separate_scores(staged, pairs, tmp_path, monkeypatch):
    directories = [staged.path / "checkpoints" / name for name in NAMES]
    tokenizers = {(directory / "tokenizer.json").read_bytes() for directory in directories}
    read, tokenised = count_calls(monkeypatch, MinimalPairs, "read"), count_calls(monkeypatch, base, "TextScorer")
    run = memling.evaluate_model(staged, pairs, tmp_path / "run", checkpoints=True)
    assert len(read) == 1 and 1 < len(tokenised) == len(tokenizers) < len(directories)

    scores = run.table("scores")
    assert scores["checkpoint"].tolist() == NAMES
    assert (scores["words_seen"] / 10**6).tolist() == [1, 2, 9, 10]
    for directory, score in zip(directories, scores["score"], strict=True):
        good = memling.score(directory, [sentence for sentence, _ in PAIRS])["log_prob"]
        items = memling.Run.load(run.path / "checkpoints" / directory.name).table("items")
        assert items["log_prob_good"].tolist() == pytest.approx(good.tolist(), abs=1e-4)
        assert score == pytest.approx(100 * items["correct"].mean())
    assert "at chck_1M to" in (run.path / "report.html").read_text(encoding="utf-8")


def test_interrupted_run_resumes_and_adds_new_checkpoints(staged, pairs, tmp_path, monkeypatch):
    model = tmp_path / "training"
    for name in NAMES[:3]:
        shutil.copytree(staged.path / "checkpoints" / name, model / "checkpoints" / name)
    job, score = (model, pairs, tmp_path / "run"), MinimalPairs.score

    def raise_interrupt(self, items, scorer):
        if scorer.pretrained.directory.name == NAMES[2]:
            raise KeyboardInterrupt
        return score(self, items, scorer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MinimalPairs, "score", raise_interrupt)
        memling.evaluate_model(*job, checkpoints=True)
    shutil.copytree(staged.path / "checkpoints" / NAMES[3], model / "checkpoints" / NAMES[3])
    scored = count_calls(monkeypatch, MinimalPairs, "score")
    assert memling.evaluate_model(*job, checkpoints=True).table("suites")["checkpoint"].tolist() == NAMES
    assert len(scored) == 2

    shutil.copytree(model / "checkpoints" / NAMES[3], model / "checkpoints" / NAMES[2], dirs_exist_ok=True)
    with pytest.raises(memling.InputError, match="other inputs"):
        memling.evaluate_model(*job, checkpoints=True)


def test_hub_branches_are_checkpoints(staged, pairs, tmp_path, monkeypatch):
    directories = {f"commit of {name}": staged.path / "checkpoints" / name for name in NAMES}
    directories[None] = shutil.copytree(staged.path / "model", tmp_path / "main")
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", tmp_path / "hub")
    names = ["main", "chck_10M", "chck_final", "chck_2M"]
    refs = SimpleNamespace(
        branches=[SimpleNamespace(name=name, target_commit=f"commit of {name}") for name in names], tags=[]
    )
    monkeypatch.setattr(huggingface_hub, "list_repo_refs", {"someone/model": refs}.__getitem__)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, revision=None, **_: directories[revision])

    missing = directories.pop("commit of chck_10M")
    with pytest.raises(memling.InputError, match="did not supply chck_10M of someone/model"):
        memling.evaluate_model("someone/model", pairs, tmp_path / "run", checkpoints=True)
    directories["commit of chck_10M"] = missing
    run = memling.evaluate_model("someone/model", pairs, tmp_path / "run", checkpoints=True)
    assert run.table("suites")["checkpoint"].tolist() == ["chck_2M", "chck_10M"]
    last = memling.Run.load(run.path / "checkpoints/chck_10M").table("items")["log_prob_good"]
    assert last[0] == pytest.approx(memling.score(missing, [PAIRS[0][0]])["log_prob"][0], abs=1e-4)
    with pytest.raises(memling.InputError, match="track is unknown"):
        memling.submit("someone/model", pairs, tmp_path / "entry")
    with pytest.raises(memling.InputError, match="branches of someone/other"):
        find_checkpoints("someone/other")


def test_age_of_acquisition_needs_checkpoints_and_fine_tuning_must_be_named(staged, write, tmp_path, command):
    full = write_evaluation_data(write) / "full_eval"
    with pytest.raises(memling.InputError, match="--checkpoints"):
        memling.evaluate_model(staged, full / "aoa", tmp_path / "run")
    with pytest.raises(memling.InputError, match="only if --suites"):
        memling.evaluate_model(staged, full / "glue_filtered", tmp_path / "run", checkpoints=True)

    out = command("evaluate", staged.path, full, "--checkpoints", "--suites", "aoa_2026", "--out", tmp_path / "run").out
    run = memling.Run.load(tmp_path / "run")
    assert "Age of acquisition" in out and run.tables == ["aoa_contexts", "aoa_surprisals", "aoa_words"]
    assert run.table("aoa_surprisals").groupby("checkpoint").size().to_dict() == dict.fromkeys(NAMES, 12)
    write("evaluation_data/full_eval/aoa/cdi_childes.json", '{"dog": [{"context": "a"}]}')
    with pytest.raises(memling.InputError, match="other contexts"):
        memling.evaluate_model(staged, full / "aoa", tmp_path / "run", checkpoints=True)
    write("evaluation_data/full_eval/aoa/cdi_human.csv", (full / "aoa/cdi_human.csv").read_text().upper())
    with pytest.raises(memling.InputError, match="none of the words"):
        memling.evaluate_model(staged, full / "aoa", tmp_path / "other", checkpoints=True)


def test_model_without_checkpoints_is_rejected_before_writing(trained, tmp_path):
    with pytest.raises(memling.InputError, match="checkpoints=true"):
        memling.evaluate_model(trained, pd.DataFrame({"good": ["a"], "bad": ["b"]}), tmp_path / "run", checkpoints=True)
    assert not (tmp_path / "run").exists()
