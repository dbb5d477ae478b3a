"""Tracks, published scores, and the means that a report gives beside those of the suites."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling.evaluate.challenge import references
from memling.evaluate.challenge.protocol_2026 import COMPONENTS, compute_overall_scores
from memling.evaluate.challenge.tracks import get_track
from memling.evaluate.intervals import TaskSample, estimate_mean_score
from memling.evaluate.summary import summarize_phenomena, summarize_suites
from memling.evaluate.tasks.pairs import MinimalPairs
from tests.evaluate.inputs import PAIRS, build_pair_items, build_result, format_json_lines, write_evaluation_run


def test_published_scores_require_a_known_matching_track(trained, transformers_models, write, tmp_path, monkeypatch):
    task = write("supplement_filtered/hypernym.jsonl", format_json_lines(PAIRS[:4]))
    monkeypatch.setitem(references.OFFICIAL_SIZES, "supplement_2024", (1, 4))
    pretrained_run = memling.evaluate_model(trained, task, tmp_path / "own")
    assert pretrained_run.manifest["track"] == "strict-small"
    assert pretrained_run.table("published")["score"].tolist() == [57.25, 63.28, 61.73, 63.21, 63.71, 59.2]

    job = (transformers_models["masked"], task, tmp_path / "other")
    other = memling.evaluate_model(*job)
    report = (other.path / "report.html").read_text(encoding="utf-8")
    assert (
        other.table("published").empty and "track is unknown" in report and str(transformers_models["masked"]) in report
    )
    assert memling.compare([pretrained_run, other]).published.empty

    # A track can be declared afterwards, and nothing is scored again.
    monkeypatch.delattr(MinimalPairs, "score")
    assert memling.evaluate_model(*job, track="strict-unlimited").table("published")["score"].tolist() == [
        60.6,
        66.5,
        76.8,
    ]
    assert memling.evaluate_model(*job).manifest["track"] == "strict-unlimited"
    assert memling.compare([pretrained_run, other]).published.empty
    memling.evaluate_model(*job, track="strict-small")
    assert memling.compare([pretrained_run, other]).published.equals(pretrained_run.table("published"))
    with pytest.raises(memling.InputError, match="Did you mean 'strict-small'"):
        memling.evaluate_model(*job, track="strict_small")


@pytest.mark.parametrize(
    ("corpus_words", "epochs", "track"),
    [(10**7, 10, "strict-small"), (10**7, 11, "strict-small-unlimited"), (10**7 + 1, 1, "strict"), (10**9, 1, "open")],
)
def test_track_is_inferred_from_the_manifest(corpus_words, epochs, track, tmp_path):
    record = {"corpus_words": corpus_words, "words_seen": epochs * corpus_words, "within_ten_epochs": epochs <= 10}
    assert get_track(memling.Run(tmp_path, record), None) == track


def test_the_overall_score_is_that_of_the_leaderboard():
    for model in references.PUBLISHED["strict-small"]:
        if "overall" in model.scores:
            scores = compute_overall_scores(model.scores | {"aoa_2026": 0}).set_index("component")["score"]
            assert scores["overall"] == pytest.approx(model.scores["overall"], abs=0.01)


@given(st.dictionaries(st.sampled_from(list(COMPONENTS)), st.floats(0, 100), min_size=7))
def test_overall_score_requires_all_nine_components(scores):
    overall = compute_overall_scores(scores).set_index("component")["score"]["overall"]
    assert overall == pytest.approx(np.mean(list(scores.values())) if len(scores) == 9 else np.nan, nan_ok=True)


def test_entity_tracking_is_averaged_within_files_first(tmp_path):
    credits = {"regular_0_ops": [1, 1], "regular_1_ops": [1, 0], "ambiref_0_ops": [0, 0]}
    tasks = {f"{suite}/{name}": row for suite in ("entity_tracking", "mine") for name, row in credits.items()}
    suites = summarize_suites([build_result(key, build_pair_items(row)) for key, row in tasks.items()])
    assert suites["score"].tolist() == pytest.approx([37.5, 50])
    runs = [
        write_evaluation_run(tmp_path / "a", {key: [0, 0] for key in tasks}),
        write_evaluation_run(tmp_path / "b", tasks),
    ]
    assert memling.compare(runs).suites[["score", "change"]].iloc[0].tolist() == pytest.approx([37.5, 37.5])


def test_weighted_mean_interval_has_nominal_coverage():
    rng, chances, weights = np.random.default_rng(0), np.array([0.9, 0.8, 0.7, 0.4]), [1 / 3, 1 / 3, 1 / 3, 1]
    truth, covered = 100 * np.average(chances, weights=weights), []
    for _ in range(400):
        tables = [pd.DataFrame({"correct": rng.random(20) < chance}) for chance in chances]
        estimate = estimate_mean_score([TaskSample("accuracy", table) for table in tables], weights)
        covered.append(estimate.low <= truth <= estimate.high)
    assert 0.925 <= np.mean(covered) <= 0.98


def test_a_phenomenon_is_the_mean_of_its_paradigms():
    paradigms = {"a": ([1] * 9 + [0], "binding"), "b": ([1, 0], "binding"), "c": ([0], "ellipsis")}
    results = [
        build_result(f"blimp_2024/{name}", build_pair_items(row, phenomenon=term))
        for name, (row, term) in paradigms.items()
    ]
    table = summarize_phenomena([*results, build_result("zorro/d", build_pair_items([1]))])
    assert table[["phenomenon", "tasks", "score"]].to_numpy().tolist() == [["binding", 2, 70], ["ellipsis", 1, 0]]


def test_extended_suite_keeps_its_stored_format(trained, write, tmp_path):
    first, second = (write(f"supplement_filtered/{name}.jsonl", format_json_lines(PAIRS[:2])) for name in "ab")
    run = memling.evaluate_model(trained, first, tmp_path / "run")
    record = run.manifest["tasks"]["supplement_2024/a"] | {"format": "pairs"}
    run.update_manifest(
        {"tasks": {"supplement_2024/a": record}, "formats": {"pairs": run.manifest["formats"]["pairs_2026"]}}
    )
    run = memling.evaluate_model(trained, [first, second], run.path)
    assert [record["format"] for record in run.manifest["tasks"].values()] == ["pairs", "pairs"]
