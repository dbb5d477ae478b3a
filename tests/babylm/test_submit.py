import json
import math
import shutil
from dataclasses import replace

import pytest

import memling
from memling.babylm import job as submission_job
from memling.evaluate.challenge import protocol_2026
from memling.evaluate.challenge.tracks import TRACKS
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.task_discovery import discover_tasks
from memling.evaluate.tasks import Ranking
from memling.pretrain import babylm_rules
from tests.babylm.evaluation_data import NOUNS, write_evaluation_data
from tests.conftest import STRONG

RANKED = ["blimp", "blimp_supplement", "ewok", "entity_tracking_filtered"]
PIQA = ["global_piqa_parallel", "global_piqa_nonparallel"]


@pytest.fixture(scope="module")
def model(corpus, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(babylm_rules, "WORDS_PER_MARK", 20)
        settings = STRONG | {"steps": None, "words": 2000, "max_tokens": 512, "checkpoints": True}
        return memling.pretrain_model(corpus, tmp_path_factory.mktemp("entry"), **settings)


@pytest.fixture
def tasks(write, monkeypatch):
    """Invented files, whose sizes count as the official ones."""
    directory = write_evaluation_data(write)
    settings = EvaluateSettings()
    sizes = {protocol_2026.ACQUISITION: [2 * len(NOUNS)]}
    for task in discover_tasks(directory, settings).tasks:
        sizes.setdefault(task.suite, []).append(len(task.items(settings)))
    for name, counts in sizes.items():
        monkeypatch.setitem(
            protocol_2026.SUITES,
            name,
            replace(protocol_2026.SUITES[name], task_count=len(counts), item_count=sum(counts)),
        )
    return directory


def copy_run(model, directory, checkpoint_names=TRACKS["strict-small"].checkpoints, **manifest_fields):
    shutil.copytree(model.path, directory)
    for checkpoint in (directory / "checkpoints").iterdir():
        if checkpoint.name not in checkpoint_names:
            shutil.rmtree(checkpoint)
    memling.Run.load(directory).update_manifest(manifest_fields)
    return directory


def test_the_file_has_the_layout_of_the_challenge(model, tasks, tmp_path, monkeypatch):
    run = memling.submit(model, tasks, tmp_path / "run", epochs=1)
    file = run.path / run.manifest["submission"]
    content = json.loads(file.read_text())
    assert file.name in {f"all_full_preds_and_fast_scores_{backend}.json" for backend in ("mlm", "mntp")}
    assert list(content) == [*RANKED, "comps", *PIQA, "reading", "aoa_surprisals", "aoa", "glue", "fast_eval_results"]

    final = memling.Run.load(run.path / "final")
    pair = final.table("items").iloc[1]
    chosen = pair["sentence_good" if pair["log_prob_good"] > pair["log_prob_bad"] else "sentence_bad"]
    assert content["blimp"]["agreement_1"]["predictions"][1] == {"id": "agreement_1_1", "pred": chosen}
    assert content["ewok"]["toy"]["predictions"][0]["pred"] in {
        f"I see a {noun}. The dog is here." for noun in NOUNS[:2]
    }
    assert list(content["comps"]) == ["base", "wugs_dist_before"]
    # The item with "nothing" among its options leaves no gap in the numbers.
    boxes = content["entity_tracking_filtered"]["regular_0_ops"]["predictions"]
    assert [box["id"] for box in boxes] == ["regular_0_ops_0", "regular_0_ops_1"]
    (solution,) = content["global_piqa_parallel"]["parallel_cat"]["predictions"]
    assert solution["id"] == "parallel_cat_0" and solution["pred"].startswith(" a ")
    first, second, *_ = content["reading"]["reading"]["predictions"]
    assert (first["id"], second["id"], second["prev_pred"]) == (0, 1, first["pred"]) and math.isnan(first["prev_pred"])
    assert content["glue"]["rte"]["predictions"][5] in [{"id": "rte_5", "pred": label} for label in (0, 1)]
    surprisals = content["aoa_surprisals"]["results"]
    assert len(surprisals) == 19 * 12 and surprisals[-1].pop("surprisal") > 0
    assert surprisals[-1] == {
        "step": "chck_100M", "word_count": 10**8, "target_word": "baby", "context_id": 1, "context": "where is the "
    }  # fmt: skip

    fast = content["fast_eval_results"]
    assert {key: len(scores) for key, scores in fast.items()} == dict.fromkeys([*RANKED, *PIQA, "reading"], 19)
    checkpoint_scores = (
        memling.Run.load(run.path / "checkpoints").table("scores").set_index(["suite", "task"]).sort_index()
    )
    for key, name, task in [
        ("blimp", "binding_1", ("blimp_fast", "binding_1")),
        ("ewok", "toy", ("ewok_fast", "toy")),
        (PIQA[1], PIQA[1], ("global_piqa", "nonparallel")),
        ("reading", "spr", ("reading", "self_paced")),
    ]:
        expected = checkpoint_scores.loc[task].sort_values("words_seen")["score"] / 100
        assert [scores[name] for scores in fast[key]] == pytest.approx(expected.tolist())

    component_scores = [*final.table("suites")["score"], 100 * content["aoa"]["aoa"]]
    assert len(component_scores) == 9 and f"is {sum(component_scores) / 9:.2f} (NLP" in (
        run.path / "report.html"
    ).read_text(encoding="utf-8")
    with pytest.raises(memling.InputError, match="an evaluation for each checkpoint"):
        memling.compare([run.path, run.path / "checkpoints"])
    compared = memling.compare([run.path, run.path / "checkpoints/checkpoints/chck_1M"])
    assert sorted(compared.suites["suite"]) == ["global_piqa", "reading"]  # They have no mean in common.

    written = file.read_bytes()
    monkeypatch.delattr(Ranking, "score")
    monkeypatch.setattr(submission_job.SubmissionJob, "write_report", lambda self, run: None)
    memling.submit(model, tasks, run.path, epochs=1)
    assert file.read_bytes() == written
    with pytest.raises(memling.InputError, match=r"results for aoa_2026, .* which the new file would lack"):
        memling.submit(model, tasks / "full_eval/ewok_filtered", run.path, epochs=1, incomplete=True)
    assert file.read_bytes() == written


def test_missing_parts_are_listed_and_null_only_with_incomplete(model, tasks, tmp_path, command, monkeypatch):
    stopped = copy_run(model, tmp_path / "stopped", ["chck_1M", "chck_3M"], within_ten_epochs=False, corpus_words=100)
    for directory in ("full_eval/ewok_filtered", "full_eval/glue_filtered", "full_eval/aoa", "fast_eval/reading"):
        shutil.rmtree(tasks / directory)
    (tasks / "full_eval/comps/comps_base.jsonl").unlink()
    monkeypatch.setattr(submission_job, "REQUIRED_TOKEN_COUNT", 9999)
    arguments = (
        "submit",
        stopped,
        tasks,
        "--out",
        tmp_path / "run",
        "--set",
        "pll=within_word",
        "--track",
        "strict-small",
    )
    message = command(*arguments, code=2).err
    for part in ("lacks chck_2M, chck_4M", "need 9999", "`pll`", "lack EWoK", "fetch ewok", "COMPS has 5 items"):
        assert part in message
    assert "Reading" not in message and not (tmp_path / "run").exists()

    out = command(*arguments, "--incomplete").out
    assert (
        "more than ten epochs" in out
        and "It is not complete" in out
        and "lacks EWoK, (Super)GLUE and Age of acquisition" in out
    )
    content = json.loads(next((tmp_path / "run").glob("all_full*")).read_text())
    assert [content[key] for key in ("ewok", "comps", "aoa", "aoa_surprisals", "glue")] == [*[None] * 4, {}]
    assert [scores is None for scores in content["fast_eval_results"]["reading"]] == [False, True, False]


def test_tasks_of_the_wrong_size_get_no_predictions(model, tasks, tmp_path, monkeypatch):
    for name in ("blimp_2024", "ewok_fast", "glue_2026", "global_piqa", protocol_2026.ACQUISITION):
        suite = protocol_2026.SUITES[name]
        task_item_counts = {"parallel": 3, "nonparallel": 4} if name == "global_piqa" else suite.task_item_counts
        monkeypatch.setitem(
            protocol_2026.SUITES,
            name,
            replace(suite, item_count=suite.item_count + 1, task_item_counts=task_item_counts),
        )
    run = memling.submit(
        copy_run(model, tmp_path / "copy", ["chck_1M"]), tasks, tmp_path / "run", epochs=1, incomplete=True
    )
    content = json.loads((run.path / run.manifest["submission"]).read_text())
    assert {key for key, value in content.items() if not value} == {"blimp", PIQA[1], "glue", "aoa", "aoa_surprisals"}
    assert {key for key, scores in content["fast_eval_results"].items() if scores == [None]} == {"ewok", PIQA[1]}


@pytest.mark.parametrize(
    ("manifest_fields", "track", "message"),
    [
        ({"within_ten_epochs": False}, None, "over ten epochs.*--track strict-small"),
        ({"within_ten_epochs": False, "words_seen": 10**8 + 1}, "strict-small", "seen 100,000,001 words"),
        ({"within_ten_epochs": False, "words_seen": 10**9 + 1}, None, "no track"),
        ({"corpus_words": 10**7 + 1}, "strict-small", "10,000,001 words, and the limit is 10,000,000"),
        ({"corpus_words": 10**8 + 1}, None, "the limit is 100,000,000"),
        ({"within_ten_epochs": None}, None, "is unknown. The corpus has text without spaces"),
        ({}, "strict-unlimited", "has no track"),
    ],
)
def test_exceeded_track_limit_is_always_rejected(model, tasks, tmp_path, manifest_fields, track, message):
    with pytest.raises(memling.InputError, match=message):
        memling.submit(
            copy_run(model, tmp_path / "copy", **manifest_fields), tasks, tmp_path / "run", track=track, incomplete=True
        )
    assert not (tmp_path / "run").exists()


def test_malformed_training_file_is_rejected_before_writing(model, tasks, tmp_path):
    (tasks / "full_eval/glue_filtered/rte.train.jsonl").write_text('{"sentence1": "cut off')
    with pytest.raises(memling.InputError, match=r"rte\.train\.jsonl, line 1"):
        memling.submit(model, tasks, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_strict_has_28_checkpoints_and_strict_small_none_past_100m(model, tasks, tmp_path):
    with pytest.raises(memling.InputError, match="28 checkpoints, and the model lacks chck_200M"):
        memling.submit(model, tasks, tmp_path / "run", track="strict")
    longer = copy_run(model, tmp_path / "copy")
    shutil.copytree(longer / "model", longer / "checkpoints/chck_200M")
    with pytest.raises(memling.InputError, match="has the checkpoint chck_200M"):
        memling.submit(longer, tasks, tmp_path / "run", incomplete=True)
