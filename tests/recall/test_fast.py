"""The fast output layer trains any architecture as the plain trainer does."""

import numpy as np
import pytest
import torch
from torch import nn

from memling import InputError
from memling.recall.backends import fast
from memling.recall.backends.fast import FastTrainer
from memling.recall.backends.selection import create_trainer
from memling.recall.data.batch import UtteranceBatch
from memling.recall.models import ARCHITECTURES, GRUModel
from memling.recall.models.building import CPU, create_model, seed_torch
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.trainer import PlainTrainer
from tests.recall.custom_models import NoisyElman

VOCABULARY = 140


def create_batches():
    """Four steps of twelve utterances, in which the last batch is not full."""
    rng = np.random.default_rng(0)
    words = rng.integers(1, VOCABULARY, (4, 1, 12, 7), np.int32)
    words[np.arange(7) >= -np.sort(-rng.integers(1, 7, (4, 1, 12, 1)), axis=2)] = 0
    words[-1, :, 9:] = 0
    return UtteranceBatch(words)


def create_test_trainer(trainer_class, hidden=8, **settings):
    settings = RecallSettings(max_words=6, embedding=8, **settings)
    return trainer_class([create_model(settings, ModelSpec(hidden, 1), VOCABULARY)], settings, CPU)


def compute_weight_updates(trainer, batches):
    """What training does to each weight."""
    before = trainer.copy_weights(0)
    with seed_torch(0):
        trainer.train(batches)
    return {name: weight - before[name] for name, weight in trainer.copy_weights(0).items()}


def assert_updates_close(fast_trainer, plain, tolerance):
    assert fast_trainer.keys() == plain.keys()
    for name, change in plain.items():
        assert (fast_trainer[name] - change).norm() <= tolerance * change.norm(), name


@pytest.fixture
def force_fp32(monkeypatch):
    monkeypatch.setattr(fast, "get_matmul_dtype", lambda precision, device: torch.float32)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, NoisyElman])
@pytest.mark.parametrize(
    "overrides",
    [
        {"hidden": 8, "teacher_forcing": True, "encoder_padding": False},
        {"hidden": 7, "teacher_forcing": True, "encoder_padding": True, "state_noise": 0.1, "state_decay": 0.2},
        {"hidden": 8, "teacher_forcing": False, "encoder_padding": True},
        {"hidden": 7, "teacher_forcing": False, "encoder_padding": False},
    ],
)
def test_fp32_updates_match_plain_trainer(force_fp32, architecture, overrides):
    fast_trainer, plain = (
        create_test_trainer(trainer_class, architecture=architecture, **overrides)
        for trainer_class in (FastTrainer, PlainTrainer)
    )
    assert_updates_close(
        compute_weight_updates(fast_trainer, create_batches()), compute_weight_updates(plain, create_batches()), 0.005
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bf16_updates_approximate_plain_trainer(architecture):
    overrides = {"architecture": architecture, "precision": "bf16", "teacher_forcing": True}
    fast_trainer, plain = (
        create_test_trainer(trainer_class, **overrides) for trainer_class in (FastTrainer, PlainTrainer)
    )
    assert_updates_close(
        compute_weight_updates(fast_trainer, create_batches()), compute_weight_updates(plain, create_batches()), 0.15
    )


@pytest.mark.parametrize(("first", "second"), [(FastTrainer, PlainTrainer), (PlainTrainer, FastTrainer)])
def test_fast_and_plain_checkpoints_are_interchangeable(force_fp32, first, second):
    batches = create_batches()
    uninterrupted, resumed = (
        create_test_trainer(first, architecture="gru"),
        create_test_trainer(second, architecture="gru"),
    )
    uninterrupted.train(batches[:2])
    resumed.load_state_dict(0, uninterrupted.state_dict(0))
    assert_updates_close(
        compute_weight_updates(resumed, batches[2:]), compute_weight_updates(uninterrupted, batches[2:]), 0.005
    )


class TiedOutputGRU(GRUModel):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.output.weight = self.decoder_embedding.weight


class FrozenBiasGRU(GRUModel):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.output.bias.requires_grad_(False)


class ScaledOutputGRU(GRUModel):
    class Output(nn.Linear):
        def forward(self, hidden):
            return super().forward(hidden) / 2

    def __init__(self, vocab_size, embedding_dim, hidden_size):
        super().__init__(vocab_size, embedding_dim, hidden_size)
        self.output = self.Output(hidden_size, vocab_size)


class OutputFeedbackGRU(GRUModel):
    def decode(self, state, previous_words):
        hidden, state = super().decode(state, previous_words)
        return hidden + self.decoder_embedding(self.output(hidden).argmax(2)), state


@pytest.mark.parametrize(
    ("overrides", "trainer_class"),
    [
        ({"architecture": "transformer"}, FastTrainer),
        ({"architecture": NoisyElman}, FastTrainer),
        ({"state_noise": 0.1}, FastTrainer),
        ({"state_decay": 0.1}, FastTrainer),
        *[
            ({"architecture": unusual}, PlainTrainer)
            for unusual in (TiedOutputGRU, FrozenBiasGRU, ScaledOutputGRU, OutputFeedbackGRU)
        ],
        ({"architecture": "gru", "backend": "plain"}, PlainTrainer),
        ({"architecture": "gru", "optimiser": "adam"}, PlainTrainer),
        ({"architecture": "gru", "precision": "fp32"}, PlainTrainer),
    ],
)
def test_fast_trainer_is_selected_only_when_equivalent(overrides, trainer_class):
    random_state = torch.get_rng_state()
    trainer = create_test_trainer(create_trainer, **overrides)
    assert type(trainer) is trainer_class
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(
        trainer.copy_weights(0), create_test_trainer(PlainTrainer, **overrides).copy_weights(0), rtol=0, atol=0
    )


def test_divergence_is_reported(run_recall_job):
    with pytest.raises(InputError, match="diverged"):
        run_recall_job("run", architecture="transformer", learning_rate=1e30)
