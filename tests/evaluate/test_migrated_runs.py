import json
import shutil
from pathlib import Path

import pytest

import memling
from tests.evaluate.inputs import format_json_lines


@pytest.fixture
def stored_runs(tmp_path):
    for name in ("format-1.zip", "format-1-more.zip"):
        shutil.unpack_archive(Path(__file__).parents[1] / "stored" / name, tmp_path)
    return tmp_path


def test_migrated_evaluation_has_formats_and_null_unknown_token_counts(stored_runs):
    run = memling.Run.load(stored_runs / "evaluate")
    record = run.manifest["tasks"]["t/p"]
    assert (record["format"], record["metric"], record["chance"]) == ("pairs", "accuracy", 50)
    assert run.table("scores")["unknown_tokens"].isna().all()
    assert "bootstrap" in memling.write_report(run).read_text(encoding="utf-8")
    assert memling.Run.load(stored_runs / "ablate").table("differences")["unit"].tolist() == ["points", "nats"]


def test_migrated_run_with_a_limit_keeps_even_sampling(stored_runs, write):
    file = stored_runs / "evaluate/manifest.json"
    manifest = json.loads(file.read_text())
    manifest["settings"]["limit"] = 2
    file.write_text(json.dumps(manifest))
    task = write("more/a.jsonl", format_json_lines([("a", "b")] * 10))
    for _ in range(2):
        run = memling.evaluate_model(stored_runs / "pretrain", task, stored_runs / "evaluate", limit=2)
        assert run.table("items")["row"].tolist() == [0, 0, 5]
    assert run.manifest["settings"]["start_token"] == "bos"
    assert run.table("scores")["unknown_tokens"].isna().tolist() == [True, False]

    even = memling.evaluate_model(stored_runs / "pretrain", task, stored_runs / "even", limit=2, sampling="even")
    assert memling.compare([run, even]).tasks["change"].tolist() == [0]
    with pytest.raises(memling.InputError, match="`sampling`"):
        memling.compare([run, memling.evaluate_model(stored_runs / "pretrain", task, stored_runs / "random", limit=2)])
