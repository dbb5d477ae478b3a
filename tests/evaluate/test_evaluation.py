import pandas as pd
import pytest

import memling
from memling.evaluate.report import select_settings
from memling.evaluate.tasks.pairs import MinimalPairs
from memling.lm.loading import load_pretrained
from memling.lm.model_files import save_pretrained
from tests.evaluate.inputs import PAIRS, format_json_lines, save_word_level_model


def test_swapped_columns_give_100_minus_the_accuracy(trained, write, tmp_path):
    write("tasks/right.jsonl", format_json_lines(PAIRS))
    directory = write("tasks/swapped.csv", "Bad;Good\n" + "".join(f"{good};{bad}\n" for good, bad in PAIRS)).parent
    run = memling.evaluate_model(trained.path, directory, tmp_path / "run")
    scores, items = run.table("scores"), run.table("items")
    assert scores[["suite", "task", "metric", "n"]].to_numpy().tolist() == [
        ["tasks", "right", "accuracy", 40],
        ["tasks", "swapped", "accuracy", 40],
    ]
    good, bad = (memling.score(trained.path, texts)["log_prob"] for texts in zip(*PAIRS, strict=True))
    assert scores["score"].tolist() == pytest.approx([100 * (good > bad).mean(), 100 * (good < bad).mean()])
    assert items["log_prob_good"][:40].tolist() == pytest.approx(good.tolist(), abs=1e-4)
    assert run.table("suites")["score"].tolist() == pytest.approx([50])
    reported = select_settings(run).keys()
    assert {"pll", "limit"} <= reported and not {"min_age", "learning_rate", "start_token", "sampling"} & reported


def test_a_constant_model_scores_50_with_its_ties_counted(trained, write, tmp_path):
    pretrained = load_pretrained(trained.path)
    for parameter in pretrained.model.parameters():
        parameter.zero_()
    save_pretrained(tmp_path / "constant", pretrained.model, pretrained.tokenizer)
    task = write("task.jsonl", format_json_lines([("the dog", "the cat"), ("this dog plays", "these dog plays")]))
    scores = memling.evaluate_model(tmp_path / "constant", task, tmp_path / "run").table("scores")
    assert scores[["score", "ties"]].to_numpy().tolist() == [[50, 2]]


@pytest.mark.parametrize("line", ['{"sentence_good": "a"}', '{"sentence_good": "a", "sentence_bad": " "}', "{oops"])
def test_malformed_task_fails_alone_and_is_the_only_one_retried(trained, write, tmp_path, monkeypatch, line):
    write("tasks/a.jsonl", format_json_lines([("a", "b")]) + line)
    job = (trained.path, write("tasks/b.jsonl", format_json_lines(PAIRS)).parent, tmp_path / "run")
    with pytest.raises(memling.InputError, match=r"tasks/a failed.*line 2"):
        memling.evaluate_model(*job)
    assert memling.Run.load(job[2]).table("scores")["task"].tolist() == ["b"]
    saved = (job[2] / "tasks/tasks/b.parquet").stat().st_mtime_ns
    write("tasks/a.jsonl", format_json_lines([("a", "b")]))
    run = memling.evaluate_model(*job)
    assert run.table("scores")["task"].tolist() == ["b", "a"] and not run.manifest["failures"]
    assert (job[2] / "tasks/tasks/b.parquet").stat().st_mtime_ns == saved
    write("tasks/b.jsonl", format_json_lines(PAIRS[1:]))
    with pytest.raises(memling.InputError, match="from other files"):
        memling.evaluate_model(*job)


def test_only_the_2023_tasks_get_a_leading_space_and_start_with_the_end_token(transformers_models, write, tmp_path):
    tasks = [
        write(name, format_json_lines([("dog", "cat")])) for name in ("binding.json", "blimp_filtered/binding.jsonl")
    ]
    items = memling.evaluate_model(transformers_models["causal"], tasks, tmp_path / "run").table("items")
    assert items[["suite", "leading_space"]].to_numpy().tolist() == [["blimp", True], ["blimp_2024", False]]
    scores = [
        memling.score(transformers_models["causal"], ["dog"], leading_space=space, start_token=start)["log_prob"][0]
        for space, start in [(True, "eos"), (False, "tokenizer"), (True, "bos")]
    ]
    assert items["log_prob_good"].tolist() == pytest.approx(scores[:2], abs=1e-4)
    assert len({round(score, 2) for score in scores}) == 3


def test_pairs_with_unknown_tokens_are_counted_and_excluded(tmp_path):
    model = save_word_level_model(tmp_path / "model", "la knabino legas legi libron a b c d e".split())
    known, unknown = ("knabino legas", "knabino legi"), ("knabino legas", "knabino ĝĝĝ ĉĉĉ")
    tasks = {
        name: pd.DataFrame(pairs, columns=["good", "bad"])
        for name, pairs in {"eo/some": [known, unknown], "eo/all": [unknown], "other/all": [unknown]}.items()
    }
    run = memling.evaluate_model(model, tasks, tmp_path / "run")
    items, scores, suites = run.table("items"), run.table("scores"), run.table("suites")
    assert items["scored"].tolist() == [True, False, False, False]
    assert scores[["n", "unknown_tokens", "set_apart"]].to_numpy().tolist() == [[1, 2, 1], [0, 2, 1], [0, 2, 1]]
    assert scores["score"][0] == suites["score"][0] == 100 * items["correct"][0]
    assert suites[["tasks", "n", "unknown_tokens", "set_apart"]].iloc[0].tolist() == [1, 1, 4, 2]
    report = (run.path / "report.html").read_text(encoding="utf-8")
    assert "4 unknown tokens. The score leaves out 2 items" in report and "no item could be scored" in report


def test_internal_error_propagates_and_keeps_finished_tasks(trained, write, tmp_path, monkeypatch):
    tasks, score = [write(f"tasks/{name}.jsonl", format_json_lines(PAIRS[:2])) for name in "ab"], MinimalPairs.score

    def raise_for_task_b(self, items, scorer):
        if scorer.task.name == "b":
            raise RuntimeError("a fault")
        return score(self, items, scorer)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="a fault"):
        patch.setattr(MinimalPairs, "score", raise_for_task_b)
        memling.evaluate_model(trained, tasks, tmp_path / "run")
    assert list(memling.Run.load(tmp_path / "run").manifest["tasks"]) == ["tasks/a"]
    assert memling.evaluate_model(trained, tasks, tmp_path / "run").table("scores")["task"].tolist() == ["a", "b"]


def test_moved_tasks_are_not_scored_again(trained, write, tmp_path):
    directory = write("here/a.jsonl", format_json_lines(PAIRS[:2])).parent
    memling.evaluate_model(trained, directory, tmp_path / "run")
    run = memling.evaluate_model(trained, directory.rename(tmp_path / "there"), tmp_path / "run")
    assert list(run.manifest["tasks"]) == ["here/a"]


@pytest.mark.parametrize("setting", ["epochs", "batch_size", "max_tokens", "contexts", "limit", "seed"])
def test_out_of_range_setting_is_rejected_before_writing(trained, write, tmp_path, setting):
    with pytest.raises(memling.InputError, match=f"{setting}=.*less than"):
        memling.evaluate_model(
            trained, write("a.jsonl", format_json_lines(PAIRS)), tmp_path / "run", **{setting: 10**20}
        )
    assert not (tmp_path / "run").exists()
