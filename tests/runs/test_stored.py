"""What users stored must keep opening. Each archive has tiny runs on synthetic text, and is never made again.

format-1.zip is from version 0.1.0. format-1-more.zip and format-1-stopped.zip are from 0.2.0. The last has a run of
each kind twice: once stopped part of the way, and once whole. format-2.zip has the same from 0.3.0,
format-3.zip from 0.4.0, and format-4.zip from 0.5.0.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from safetensors.numpy import load_file

import memling
from memling.runs.migration import FORMAT_VERSION

STORED = Path(__file__).parents[1] / "stored"
REPORT_SUFFIXES = (".html", ".pdf")
REPORT_FILES = ("summary.json", ".checksums")
"""Writing a report may change these files, and no others."""


def unpack_archive(name, directory, index_name="expected.json"):
    shutil.unpack_archive(STORED / name, directory)
    return json.loads((directory / index_name).read_text())


def read_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.mark.parametrize("archive", sorted(file.name for file in STORED.glob("*.zip")))
def test_stored_runs_load_and_report_without_modification(archive, tmp_path):
    shutil.unpack_archive(STORED / archive, tmp_path)
    before = read_files(tmp_path)
    runs = [memling.Run.load(manifest.parent) for manifest in tmp_path.rglob("manifest.json")]
    assert len(runs) >= 4
    for run in runs:
        assert run.manifest["format_version"] == FORMAT_VERSION
        for name in run.tables:
            stored = pd.read_parquet(run.path / f"{name}.parquet")
            pd.testing.assert_frame_equal(run.table(name)[stored.columns], stored)
        # The runs inside an ablation or a submission, and the parts of a stopped one, add no kind of report.
        if run.finished and len(run.path.relative_to(tmp_path).parts) <= 2:
            assert "<h3>Methods</h3>" in memling.write_report(run).read_text(encoding="utf-8")
    after = read_files(tmp_path)
    modified = [file for file in before if after[file] != before[file]]
    assert [file for file in modified if file.suffix not in REPORT_SUFFIXES and file.name not in REPORT_FILES] == []


def test_format_1_models_and_lexicons_reproduce_their_outputs(tmp_path):
    expected = unpack_archive("format-1.zip", tmp_path)
    assert memling.Lexicon.load(tmp_path / "lexicon.json").shape("look at that cookie", "fine") == expected["shaped"]
    log_prob = memling.score(tmp_path / "pretrain", ["the dog plays."])["log_prob"][0]
    probability = memling.recall_say(tmp_path / "recall", "the dog")["probability"][0]
    assert [log_prob, probability] == pytest.approx([expected["log_prob"], expected["said"]], rel=1e-4)
    assert memling.pool_errors(tmp_path / "recall").pools["trials"].tolist() == [2, 2]


def test_format_1_memories_and_chunk_models_reproduce_their_outputs(tmp_path):
    expected = unpack_archive("format-1-more.zip", tmp_path)
    assert memling.Lexicon.load(tmp_path / "words.json").shape("look at the dog") == expected["shaped"]
    log_prob = memling.score(tmp_path / "strong", ["the dog plays."])["log_prob"][0]
    probability = memling.recall_say(tmp_path / "recall/chunks", "look at the dog")["probability"][0]
    assert [log_prob, probability] == pytest.approx([expected["log_prob"], expected["said"]], rel=1e-4)
    comparison = memling.compare([tmp_path / "best", tmp_path / "parser"]).runs
    assert comparison["change"].equals(memling.Run.load(tmp_path / "compare").table("runs")["change"])


def test_format_1_evaluation_is_paired_by_item_with_a_new_evaluation(tmp_path, monkeypatch):
    unpack_archive("format-1-stopped.zip", tmp_path, "jobs.json")
    monkeypatch.chdir(tmp_path)
    old = memling.Run.load("whole/evaluate")
    # With `correct` inverted in its stored items, the new run is wrong wherever the old one is right.
    new = memling.evaluate_model("whole/pretrain", "tasks", "new", **old.manifest["settings"])
    for file in new.path.glob("tasks/*/*.parquet"):
        items = pd.read_parquet(file)
        items.assign(correct=1 - items["correct"]).to_parquet(file)
    stored = pd.read_parquet("whole/evaluate/scores.parquet")["score"]
    tasks = memling.compare([old, new]).tasks
    assert tasks["baseline"].tolist() == stored.tolist()
    assert tasks["change"].tolist() == (100 - 2 * stored).tolist()
    assert tasks["change"].abs().sum() > 0


RESULTS = {
    "pretrain": {"training": ["loss", "words_seen"]},
    "strong": {"training": ["loss", "words_seen"]},
    "ablate": {"task_scores": ["score", "n"], "runs": ["steps", "tokens_seen"]},
    "recall": {"words": ["response_word", "is_scored", "log_prob"], "learning": ["validation_loss"]},
    "trace": {"activations": ["percept", "activation"]},
    "segmentation": {"seeds": ["token_f"]},
    "responses": {"trials": ["child", "response", "error"]},
    "evaluate": {"items": ["row", "log_prob_good", "correct"]},
    "compare": {"tasks": ["change"]},
}

SINCE_FORMAT_3 = {
    "causal": {"training": ["loss", "words_seen"]},
    "choice": {"scores": ["accuracy"]},
    "production": {"attempts": ["memory"]},
    "checkpoints": {"scores": ["checkpoint", "score"]},
    "submit": {
        "final/comps": ["log_prob_0"],
        "final/reading": ["surprisal"],
        "checkpoints/aoa_surprisals": ["surprisal"],
    },
}
RECENT_ARCHIVES = ("format-3.zip", "format-4.zip")
STOPPED = [
    (name, archive) for archive in ("format-1-stopped.zip", "format-2.zip", *RECENT_ARCHIVES) for name in RESULTS
]
STOPPED += [(name, archive) for archive in RECENT_ARCHIVES for name in SINCE_FORMAT_3]


@pytest.mark.parametrize(("name", "archive"), STOPPED)
def test_stopped_run_resumes_to_the_stored_results(name, archive, tmp_path, monkeypatch):
    function, arguments, settings = unpack_archive(archive, tmp_path, "jobs.json")[name]
    monkeypatch.chdir(tmp_path)
    assert not memling.Run.load(f"stopped/{name}").finished
    getattr(memling, function)(*arguments, f"stopped/{name}", **settings)

    resumed, whole = memling.Run.load(f"stopped/{name}"), Path("whole", name)
    assert json.loads((resumed.path / "manifest.json").read_text())["format_version"] == FORMAT_VERSION
    # Another processor rounds differently.
    for table, columns in (RESULTS | SINCE_FORMAT_3)[name].items():
        expected = pd.read_parquet(whole / f"{table}.parquet")[columns]
        actual = memling.Run.load((resumed.path / table).parent).table(Path(table).name)
        pd.testing.assert_frame_equal(actual[columns], expected, check_dtype=False, atol=1e-2)
    for file in whole.rglob("*.safetensors"):
        weights = load_file(resumed.path / file.relative_to(whole))
        assert sorted(array.sum() for array in weights.values()) == pytest.approx(
            sorted(array.sum() for array in load_file(file).values()), abs=0.05
        )

    manifest = (whole / "manifest.json").read_bytes()
    getattr(memling, function)(*arguments, whole, **settings)
    assert (whole / "manifest.json").read_bytes() == manifest


def test_format_2_evaluation_resumes_only_with_the_former_default(tmp_path, monkeypatch):
    _, arguments, settings = unpack_archive("format-2.zip", tmp_path, "jobs.json")["evaluate"]
    monkeypatch.chdir(tmp_path)
    with pytest.raises(memling.InputError, match="epochs was None, now 3"):
        memling.evaluate_model(*arguments, "stopped/evaluate", **settings, epochs=3)
    assert memling.evaluate_model(*arguments, "stopped/evaluate", **settings, epochs=10).finished
