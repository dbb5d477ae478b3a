"""Initialisation, resuming, workers and validation, for built-in and custom architectures."""

import sys

import pytest
import torch

import memling
from memling import InputError
from memling.recall import grid
from memling.recall.backends.selection import supports_fused_trainer
from memling.recall.models import ARCHITECTURES, GRUModel, LSTMModel
from memling.recall.models.building import create_model
from memling.recall.report import format_methods
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.storage import get_named_weights
from tests.conftest import gpu
from tests.recall.custom_models import NoisyElman, ZeroStateLSTM
from tests.recall.helpers import LEARNING_SETTINGS, assert_same_results

CUSTOM_MODULE = "tests.recall.custom_models"


def test_initial_weights_are_those_of_keras():
    weights = get_named_weights(create_model(RecallSettings(), ModelSpec(30, 1), 1000))
    assert weights["encoder.embedding"].abs().max() == pytest.approx(0.05, abs=1e-3)
    assert weights["output.weight"].abs().max() == pytest.approx((6 / 1030) ** 0.5, abs=1e-3)
    torch.testing.assert_close(weights["decoder.recurrent"].T @ weights["decoder.recurrent"], torch.eye(30))
    assert weights["encoder.bias"].nonzero().ravel().tolist() == list(range(30, 60))
    assert not torch.equal(weights["encoder.embedding"], weights["decoder.embedding"])


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, NoisyElman])
def test_chunk_embeddings_leave_other_initial_weights_unchanged(architecture):
    settings, random_state = RecallSettings(architecture=architecture), torch.get_rng_state()
    words, chunks = (create_model(settings, ModelSpec(6, 1), 20, count).state_dict() for count in (0, 7))
    assert len(chunks["encoder_embedding.weight"]) == 27
    assert all(torch.equal(tensor, chunks[name][: len(tensor)]) for name, tensor in words.items())
    assert torch.equal(random_state, torch.get_rng_state())


def test_only_the_papers_lstm_is_fused():
    assert supports_fused_trainer(RecallSettings())
    assert RecallSettings(architecture=LSTMModel).architecture == "lstm"
    for choice in ({"backend": "plain"}, {"architecture": "gru"}, {"architecture": ZeroStateLSTM}):
        assert not supports_fused_trainer(RecallSettings(**choice))


def test_plain_backend_run_matches_fused_run(run_recall_job):
    fused, plain = run_recall_job("fused"), run_recall_job("plain", backend="plain")
    for table, column in (("words", "log_prob"), ("learning", "validation_loss"), ("candidates", "probability")):
        # The fused back end may round its products to bf16.
        assert plain.table(table)[column].tolist() == pytest.approx(fused.table(table)[column].tolist(), abs=5e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
def test_gru_learns_to_repeat(run_recall_job, device):
    run = run_recall_job("run", **LEARNING_SETTINGS | {"hidden": [24], "runs": 1}, architecture=GRUModel, device=device)
    losses = run.table("learning")["validation_loss"]
    assert losses.is_monotonic_decreasing
    assert 0 in run.table("trials")["error"].tolist()
    assert format_methods(run).startswith("GRU encoder-decoders")
    last = run.table("trials").iloc[-1]
    said = memling.recall_say(run, last["target"]).query("rank == 1")["word"]
    assert " ".join(said).removesuffix("</s>").strip() == last["response"]


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"architecture": "gru", "optimiser": "adam", "teacher_forcing": False},
        {"backend": "plain", "optimiser": "sgd"},
        {"architecture": NoisyElman},
    ],
)
def test_resumed_run_equals_uninterrupted_run(run_recall_job, interrupt, word_lexicon, overrides):
    overrides = overrides | {"lexicon": word_lexicon, "hearing": "chunks"}
    for saves in (1, 1, 2):
        interrupt(lambda: run_recall_job("broken", **overrides), saves)
    assert_same_results(run_recall_job("whole", **overrides), run_recall_job("broken", **overrides))


def test_custom_class_in_workers_matches_single_process(run_recall_job, monkeypatch):
    alone = run_recall_job("alone", architecture=NoisyElman)
    monkeypatch.setattr(grid, "_get_worker_count", lambda *arguments: 2)
    assert_same_results(alone, run_recall_job("workers", architecture=f"{CUSTOM_MODULE}:NoisyElman"))


def test_users_class_is_imported_only_when_it_is_named(run_recall_job, write, tmp_path, monkeypatch, command):
    source = "from memling.recall.models import GRUModel\n\n\nclass Mine(GRUModel):\n    pass\n"
    write("my_model.py", source)
    monkeypatch.syspath_prepend(tmp_path)
    run = run_recall_job("run", architecture="my_model:Mine")
    del sys.modules["my_model"]
    assert "the class my_model:Mine" in format_methods(run)
    assert "--architecture my_model:Mine" in command("recall", "say", run.path, "the dog", code=2).err
    assert "my_model" not in sys.modules
    assert 'hears "the dog"' in command("recall", "say", run.path, "the dog", "--architecture", "my_model:Mine").out

    del sys.modules["my_model"]
    write("my_model.py", source.replace("pass", "changed = True"))
    for architecture in ("my_model:Mine", "gru"):
        with pytest.raises(InputError, match="whose code was not that of"):
            memling.recall_say(run, "the dog", architecture=architecture)
    with pytest.raises(InputError, match="other inputs"):
        run_recall_job("run", architecture="my_model:Mine")
    del sys.modules["my_model"]


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ("GRU", "Did you mean 'gru'"),
        ("torch.nn:LSTM", "not a subclass"),
        (f"{CUSTOM_MODULE}:Missing", "cannot be imported"),
        (f"{CUSTOM_MODULE}:EncoderOnly", "must define decode"),
        (f"{CUSTOM_MODULE}:LogitsGRU", "must return the hidden states"),
        (f"{CUSTOM_MODULE}:StaleStateGRU", "word by word"),
    ],
)
def test_faulty_architecture_is_rejected_before_training(run_recall_job, tmp_path, architecture, message):
    with pytest.raises(InputError, match=message):
        run_recall_job("run", architecture=architecture)
    assert not (tmp_path / "run").exists()
