import pandas as pd
import pytest

import memling
from memling.evaluate.challenge import protocol_2023
from memling.evaluate.challenge.protocol_2023 import format_submission_lines
from memling.evaluate.challenge.references import build_reference_table
from memling.evaluate.summary import summarize_suites
from tests.evaluate.inputs import build_pair_items, build_result, write_evaluation_run


def test_changes_wins_and_paired_intervals(tmp_path):
    base = {f"a/t{number}": [1] * 200 + [0] * 200 for number in range(6)}
    better = {f"a/t{number}": [1] * (204 + 4 * number) + [0] * (196 - 4 * number) for number in range(6)}
    task_table, suites, published = memling.compare(
        [write_evaluation_run(tmp_path / "a", base), write_evaluation_run(tmp_path / "b", better | {"a/x": [1]})]
    )
    assert task_table["change"].tolist() == pytest.approx([1, 2, 3, 4, 5, 6])
    assert task_table["relative"].tolist() == pytest.approx([2, 4, 6, 8, 10, 12])
    # Unpaired, 400 items would leave about seven points of doubt.
    assert task_table.loc[5, ["low", "high"]].tolist() == pytest.approx([3.7, 8.3], abs=0.4)
    assert suites.loc[0, ["change", "wins", "tasks", "sign_p", "wilcoxon_p"]].tolist() == pytest.approx(
        [3.5, 6, 6, 1 / 32, 1 / 32]
    )
    assert published.empty
    with pytest.raises(memling.InputError, match="share no task"):
        memling.compare([tmp_path / "a", write_evaluation_run(tmp_path / "c", base, "2")])


def test_published_scores_require_the_complete_suite(tmp_path):
    complete_suite = {
        f"supplement/{task}": [1] * size
        for task, size in zip(protocol_2023.SUPPLEMENT, (860, 64, 165, 4099, 280), strict=True)
    }
    runs = [write_evaluation_run(tmp_path / name, complete_suite) for name in "ab"]
    for run in runs:
        memling.Run.load(run).update_manifest({"track": "strict-unlimited"})
    assert memling.compare(runs).published["score"].tolist()[:2] == [61.94, 42.43]
    part = memling.Run.load(write_evaluation_run(tmp_path / "c", dict(list(complete_suite.items())[:4])))
    part.update_manifest({"track": "strict-unlimited"})
    assert memling.compare([*runs, part]).published.empty


def test_a_submission_gives_ties_no_advantage():
    items = pd.DataFrame({"row": range(4), "sentence_good": "g", "sentence_bad": "b", "correct": [1, 0, 0.5, 0.5]})
    (line,) = format_submission_lines(
        [build_result("blimp/binding", items, "blimp_2023"), build_result("zorro/binding", items, "zorro")]
    )
    assert line.startswith('{"task": "blimp", "sub_task": "binding", "predictions": [{"id": "binding_0", "pred": "g"}')
    assert (line.count('"g"'), line.count('"b"')) == (2, 2)


def test_all_counts_each_item_once(tmp_path):
    def build_tasks(credit):
        return {
            "blimp/binding": build_pair_items([credit] * 30, "binding"),
            "blimp_2024/principle_a": build_pair_items([credit] * 28, "binding"),
            "blimp_2024/ellipsis": build_pair_items([credit] * 20, "ellipsis"),
            "zorro/case": build_pair_items([credit] * 2 + [0] * 8, "case").replace(
                {"case 0": "binding 0", "case 1": "binding 1"}
            ),
        }

    suites = memling.compare(
        [write_evaluation_run(tmp_path / "a", build_tasks(0)), write_evaluation_run(tmp_path / "b", build_tasks(1))]
    ).suites
    assert suites["suite"].tolist() == ["blimp", "blimp_2024", "zorro", "all"]
    assert suites["change"].tolist() == pytest.approx([100, 100, 20, 200 / 3])
    assert suites[["wins", "tasks"]].iloc[-1].tolist() == [2, 3]


def test_item_excluded_in_either_run_is_excluded_from_both(tmp_path):
    first = write_evaluation_run(tmp_path / "a", {"a/t": build_pair_items([0, 1, 1], scored=[False, True, True])})
    second = write_evaluation_run(tmp_path / "b", {"a/t": build_pair_items([1, 0, 1], scored=[True, False, True])})
    task_table = memling.compare([first, second]).tasks
    assert task_table[["baseline", "score", "n", "set_apart"]].to_numpy().tolist() == [[100, 100, 1, 2]]


def test_reference_table_adds_a_glue_mean_with_cola_accuracy():
    # Every prediction is class 1, which is right for three items in four.
    items = build_pair_items([1, 1, 1, 0], label=[1, 1, 1, 0], training_rows=10_000)
    results = [build_result(f"glue/{name}", items, metric=recipe.metric) for name, recipe in protocol_2023.GLUE.items()]
    published = build_reference_table({"this run": results}, ["glue"], "strict-unlimited").set_index("published")[
        "score"
    ]
    f1 = 600 / 7
    assert published["CogMemLM-s"] == 72.22
    assert published["this run"] == pytest.approx((9 * 75 + 2 * f1) / 11)
    assert summarize_suites(results)["score"][0] == pytest.approx((8 * 75 + 2 * f1 + 0) / 11)
