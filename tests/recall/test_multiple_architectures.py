"""Several architectures in one run."""

import pandas as pd
import pytest

import memling
from memling import InputError
from memling.recall.analysis.architectures import select_architecture_rows
from memling.recall.report import build_sections, format_findings, format_methods
from memling.recall.settings import RecallSettings
from tests.recall.custom_models import NoisyElman
from tests.recall.helpers import LEARNING_SETTINGS, assert_same_results

ONE_CAPACITY = LEARNING_SETTINGS | {"hidden": [24], "epochs": 4}


def test_each_architecture_matches_single_architecture_run(run_recall_job, word_lexicon):
    both = run_recall_job("both", **ONE_CAPACITY, architecture=["lstm", "gru"], lexicon=word_lexicon)
    assert both.table("trials")["run"].unique().tolist() == ["lstm-h24r1", "lstm-h24r2", "gru-h24r1", "gru-h24r2"]
    alone = run_recall_job("alone", **ONE_CAPACITY, architecture="gru", lexicon=word_lexicon)
    for name in set(alone.tables) - {"stimuli"}:
        expected = alone.table(name)
        actual = select_architecture_rows("gru", both.table(name))[expected.columns].replace("^gru-", "", regex=True)
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, obj=name)
    assert [text for text in format_findings(both) if text.startswith("gru: ")] == [
        f"gru: {text}" for text in format_findings(alone)
    ]
    assert all(text.startswith(("lstm: ", "gru: ")) for text in format_findings(both))
    titles = [section.title for section in build_sections(both)]
    assert titles[0] == "The architectures side by side" and "gru: Hearing chunks" in titles
    assert "2 architectures (lstm and gru)" in format_methods(both)
    pooled = select_architecture_rows("gru", memling.pool_errors(both).error_types).drop(columns="architecture")
    assert pooled.equals(memling.pool_errors(alone).error_types)


def test_run_is_extended_by_architecture_and_retested_with_custom_class(run_recall_job, tmp_path):
    run_recall_job("run", architecture=[NoisyElman, "lstm"])
    three = {"architecture": [NoisyElman, "srn", "lstm"]}
    run = run_recall_job("run", **three)
    assert_same_results(run_recall_job("fresh", **three), run)
    arguments = {"stimuli": tmp_path / "stimuli.csv"}
    with pytest.raises(InputError, match=r"--architecture \S+:NoisyElman"):
        memling.recall_test(run, tmp_path / "test", **arguments)
    tested = memling.recall_test(run, tmp_path / "test", architecture=NoisyElman, **arguments)
    assert tested.table("words").equals(run.table("words"))
    assert type(memling.recall_model(run, "srn-h8r2").module).__name__ == "SRNModel"
    with pytest.raises(InputError, match="--model"):
        memling.recall_model(run, architecture="srn")


def test_predictors_are_tested_for_each_architecture(run_recall_job, corpus, word_lexicon):
    texts = list(dict.fromkeys(line.lower() for line in memling.export_corpus(corpus) if len(line.split()) < 5))[:14]
    run = run_recall_job(
        "run",
        **ONE_CAPACITY | {"runs": 1},
        architecture="lstm,gru",
        stimuli=pd.DataFrame({"item": texts, "text": texts}),
    )
    sources = memling.predict_errors(run, corpus, lexicon=word_lexicon)["source"].unique()
    assert [source.partition(" ")[2] for source in sources] == ["(for lstm)", "(for gru)"]


@pytest.mark.parametrize(
    ("value", "recorded"), [(["gru"], "gru"), ("[lstm, gru]", ["lstm", "gru"]), (("srn", "a:B"), ["srn", "a:B"])]
)
def test_architecture_list_notations_are_parsed(value, recorded):
    settings = RecallSettings.resolve(overrides={"architecture": value})
    assert settings.model_dump(mode="json")["architecture"] == recorded


@pytest.mark.parametrize("value", [["gru", "gru"], ["a:Mine", "b:Mine"], []])
def test_duplicate_or_empty_architectures_are_rejected(value):
    with pytest.raises(InputError, match="architecture"):
        RecallSettings.resolve(overrides={"architecture": value})
