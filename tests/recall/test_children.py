"""Input by child, and in order of the child's age."""

import pandas as pd
import pytest

import memling
from memling import InputError
from memling.recall.data.sampling import EpochSampler
from memling.recall.experiment import Experiment
from memling.recall.report import format_methods
from memling.recall.settings import RecallSettings
from tests.recall.helpers import SMALL_SETTINGS, assert_same_results, decode_batches

# Each line says whose input it is and at what age. The oldest come first.
ROWS = [(child, age, f"{child} m{age} w{word}") for child in ("al", "bo") for age in (36, 30, 24) for word in range(20)]
CORPUS = pd.DataFrame(
    [*ROWS, ("", 24, "unnamed m24"), ("al", None, "al ageless")], columns=["child", "age_months", "text"]
)
CORPUS["speaker"] = "MOT"
STIMULI = pd.DataFrame({"item": [1, 1, 2, 2], "condition": ["x", "y"] * 2, "text": ["al", "bo", "al w1", "bo w1"]})
SETTINGS = SMALL_SETTINGS | {"min_count": 1}


def sample_words_at(model_name, epoch, position, **overrides):
    settings = RecallSettings(**SETTINGS | overrides)
    training_corpus = Experiment(CORPUS, STIMULI, None, settings, "cpu").conditions[0].corpus
    model_specs = [spec for spec in training_corpus.settings.model_specs if spec.name == model_name]
    return {
        text.split()[position]
        for text in decode_batches(
            training_corpus, EpochSampler(training_corpus, model_specs).sample_training_batches(epoch)
        )
    }


@pytest.fixture
def run_on_children(skip_reports, tmp_path):
    def run_experiment(name, corpus=CORPUS, **overrides):
        return memling.run_recall(corpus, tmp_path / name, stimuli=STIMULI, device="cpu", **SETTINGS | overrides)

    return run_experiment


@pytest.mark.parametrize("validation", ["held_out", "epoch"])
def test_by_child_samples_only_that_childs_input(validation):
    overrides = {"by_child": True, "validation": validation, "epoch_utterances": 50}
    assert sample_words_at("al-h8r1", 1, 0, **overrides) == {"al"}
    assert sample_words_at("bo-h8r2", 2, 0, **overrides) == {"bo"}


def test_age_order_excludes_later_utterances():
    sampled = [
        sample_words_at("h8r1", epoch, 1, input_order="age", epochs=20, age_epochs=10) for epoch in (2, 5, 10, 20)
    ]
    assert sampled == [{"m24"}, {"m24", "m30"}, {"m24", "m30", "m36"}, {"m24", "m30", "m36"}]


def test_children_are_the_units_of_the_analysis(run_on_children, tmp_path):
    run = run_on_children("run", by_child=True, input_order="age", epochs=4)
    learning = run.table("learning")
    assert learning["run"].unique().tolist() == ["al-h8r1", "al-h8r2", "bo-h8r1", "bo-h8r2"]
    assert learning["age_months"].tolist() == [30, 36] * 4
    assert run.table("trials")["child"].unique().tolist() == run.table("participants")["participant"].tolist()
    assert run.manifest["left_out"] == {"the child is not named": 1, "the child's age is not known": 1}
    assert "Each child (al, bo)" in format_methods(run) and "oldest transcripts at epoch 4" in format_methods(run)
    assert memling.recall_test(run, tmp_path / "test", stimuli=STIMULI).table("trials").equals(run.table("trials"))


def test_age_order_extension_requires_same_age_epochs(run_on_children):
    run_on_children("run", input_order="age")
    with pytest.raises(InputError, match="age_epochs was 3, now 5"):
        run_on_children("run", input_order="age", epochs=5)
    longer = {"input_order": "age", "epochs": 5, "age_epochs": 3}
    assert_same_results(run_on_children("fresh", **longer), run_on_children("run", **longer))


@pytest.mark.parametrize(
    ("corpus", "overrides", "message"),
    [
        (CORPUS["text"], {"by_child": True}, "does not name its children"),
        (CORPUS["text"], {"input_order": "age"}, "age is not known"),
        (CORPUS.head(62), {"by_child": True}, "fewer for bo"),
        (CORPUS, {"by_child": True, "runs": 501}, "1,002 models"),
        (CORPUS, {"age_epochs": 2}, "needs input_order"),
    ],
)
def test_invalid_child_or_age_settings_are_rejected(run_on_children, tmp_path, corpus, overrides, message):
    with pytest.raises(InputError, match=message):
        run_on_children("run", corpus, **overrides)
    assert not (tmp_path / "run").exists()
