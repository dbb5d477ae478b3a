"""Runs with noise and decay in the state repeat exactly."""

import pandas as pd
import pytest

import memling
from tests.recall.custom_models import OpaqueStateGRU
from tests.recall.helpers import assert_same_results

LIMITS = {"state_noise": 0.5, "state_decay": 0.2}
SENTENCES = ["look at that dog", "the dog", "sit in your chair", "look at the little dog"]


@pytest.mark.parametrize(
    "overrides",
    [
        {"architecture": "lstm", "teacher_forcing": True},
        {"architecture": "transformer", "teacher_forcing": False, "encoder_padding": True},
    ],
)
def test_resumed_noisy_run_equals_uninterrupted_run(run_recall_job, interrupt, overrides):
    for saves in (1, 2):
        interrupt(lambda: run_recall_job("broken", **LIMITS, **overrides), saves)
    assert_same_results(run_recall_job("whole", **LIMITS, **overrides), run_recall_job("broken", **LIMITS, **overrides))


@pytest.mark.parametrize("architecture", ["lstm", "attention"])
def test_stimulus_noise_is_reproducible_across_stimulus_sets(run_recall_job, tmp_path, architecture):
    run = run_recall_job("run", architecture=architecture, state_noise=5)
    stimuli = pd.DataFrame({"item": range(len(SENTENCES)), "text": SENTENCES})
    later = memling.recall_test(run, tmp_path / "test", stimuli=stimuli)
    for table, column in (("trials", "response"), ("words", "log_prob")):
        keys = ["run", "epoch", "target", *(["position"] if table == "words" else [])]
        shared = run.table(table).merge(later.table(table), on=keys)
        assert shared["target"].nunique() == 3
        assert shared[f"{column}_x"].equals(shared[f"{column}_y"])

    model = memling.recall_model(run, "h8r1")
    said = model.say(SENTENCES)["response"].tolist()
    assert said == model.candidates(SENTENCES).drop_duplicates("target")["response"].tolist()


def test_noise_differs_between_tests(run_recall_job):
    """With a negligible learning rate and full decay, only the noise differs between tests."""
    words = run_recall_job("run", state_noise=5, state_decay=1, learning_rate=1e-12).table("words")
    first_words = words.query("position == 1")["log_prob"].round(5)
    assert first_words.is_unique


def test_opaque_state_is_rejected_only_with_noise(run_recall_job, tmp_path):
    with pytest.raises(memling.InputError, match="no floating-point tensor"):
        run_recall_job("run", architecture=OpaqueStateGRU, state_noise=0.1)
    assert not (tmp_path / "run").exists()
    assert len(run_recall_job("run", architecture=OpaqueStateGRU).table("trials")) == 16
