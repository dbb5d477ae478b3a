import numpy as np
import pandas as pd
import pytest

import memling
from memling.reporting.page import Report
from tests.lexicon.evaluation.test_choice import WORDS, TrigramMemory
from tests.lexicon.evaluation.test_production import DIALOGUE, format_transcript


@pytest.fixture
def no_reports(monkeypatch):
    """Disable `Report.write`, since runs that are only compared need no report."""
    monkeypatch.setattr(Report, "write", lambda self, run_directory: None)
    return monkeypatch


def test_compare_tabulates_learners_by_test(corpus, write, command, tmp_path, no_reports):
    lines = (corpus / "level3.txt").read_text().splitlines()
    language = memling.generate_language(WORDS, tmp_path / "language", streams=3)
    chat = write("anne.cha", format_transcript("Anne", "2;00.00", DIALOGUE * 4))
    targets = list(dict.fromkeys(lines))[:12]
    responses = pd.DataFrame({"target": targets, "response": [*targets[:6], *["no"] * 6]})
    study_directory = tmp_path / "people"
    memling.code_responses(responses, out=study_directory, speech=["no"])
    runs = []
    learners = {
        "cbl": {"preset": "cbl"},
        "mine": {"memory": TrigramMemory},
        "slow": {"preset": "parser", "forgetting": 0.01},
    }
    for name, learner in learners.items():
        runs += [tmp_path / f"{name}-{test}" for test in ("segmentation", "choice", "production")]
        memling.score_segmentation(lines[:60], runs[-3], seeds=2, **learner)
        memling.choose_words(tmp_path / "language/streams", language.choices, runs[-2], seeds=3, **learner)
        memling.score_production(chat, runs[-1], seeds=2, **learner)
    memling.predict_errors(study_directory, lines, lexicon=memling.learn_lexicon(lines, preset="cbl"))
    no_reports.undo()

    printed = command("compare", *runs, study_directory, "--out", tmp_path / "all").out
    assert "In production, the highest score is" in printed
    single_words = memling.Run.load(runs[-1]).table("scores").set_index("producer")["accuracy"]["single_words"]
    assert printed.count(f"single words by their transitions scores {single_words:.1f}") == 1
    grid, scores = (memling.Run.load(tmp_path / "all").table(name) for name in ("learners", "scores"))
    assert list(grid) == ["learner", "segmentation", "choice: word vs part-word", "production", "prediction"]
    assert grid["learner"].tolist() == ["cbl", f"{TrigramMemory.__module__}:TrigramMemory", "parser, forgetting=0.01"]
    assert (grid["prediction"] != "").tolist() == [True, False, False]
    production = scores[scores["test"] == "production"]
    assert production["score"].iloc[2] == memling.Run.load(runs[-1]).table("scores")["accuracy"][0]
    assert np.allclose(production["change"][1:], production["score"][1:] - production["score"].iloc[0])
    changed = scores.dropna(subset="change")
    assert changed["change"].between(changed["change_low"] - 1e-9, changed["change_high"] + 1e-9).all()


def test_different_material_adds_column_and_repeated_learner_adds_row(tmp_path, no_reports):
    runs = [tmp_path / name for name in "abc"]
    for run, language_seed, seed in zip(runs, (0, 0, 1), (0, 9, 0), strict=True):
        language = memling.generate_language(WORDS, streams=1, seed=language_seed)
        memling.choose_words(language.streams["stream-1.txt"], language.choices, run, preset="parser", seed=seed)
    grid = memling.compare(runs).learners.set_index("learner")
    assert list(grid.index) == ["parser", "parser (2)"]
    assert (grid != "").to_numpy().tolist() == [[True, True], [True, False]]
    with pytest.raises(memling.InputError, match="at least two"):
        memling.compare(runs[:1])


def test_one_seed_of_segmentation_gives_no_paired_interval(corpus, write, tmp_path, no_reports):
    lines = (corpus / "level3.txt").read_text().splitlines()[:60]
    runs = [tmp_path / name for name in "abc"]
    for seed in (0, 1):
        memling.score_segmentation(lines, runs[seed], seed=seed, seeds=1)
    memling.score_production(
        write("anne.cha", format_transcript("Anne", "2;00.00", DIALOGUE)), runs[2], memory=TrigramMemory
    )
    second = memling.compare(runs).scores.iloc[1]
    assert second[["change", "change_low"]].isna().tolist() == [False, True]
