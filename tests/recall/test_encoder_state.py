"""The encoder's input, and the decay and noise applied to its state."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from memling import InputError
from memling.recall.data.batch import UtteranceBatch
from memling.recall.models import ARCHITECTURES, AttentionModel, RecallModel
from memling.recall.models.building import CPU, create_model, seed_torch
from memling.recall.models.state import apply_state_noise, compute_state_vectors
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.trainer import PlainTrainer
from tests.recall.custom_models import NoisyElman

WORDS = np.array([[3, 1, 4, 2, 0, 0, 0], [5, 2, 0, 0, 0, 0, 0]], np.int32)


@pytest.mark.parametrize(("encoder_padding", "lengths"), [(False, [4, 2]), (True, [6, 6])])
def test_encoder_padding_sets_input_length(encoder_padding, lengths):
    settings = RecallSettings(max_words=6, encoder_padding=encoder_padding)
    model = create_model(settings, ModelSpec(5, 1), 6)
    log_probs = PlainTrainer([model], settings, CPU).compute_log_probs(UtteranceBatch(WORDS[None]))[0]
    for row, (words, length) in enumerate(zip(torch.from_numpy(WORDS).long(), lengths, strict=True)):
        _, state = model.encoder(model.encoder_embedding(words[None, :length]))
        hidden, _ = model.decode(state, torch.tensor([[0]]))
        torch.testing.assert_close(log_probs[row, 0], model.output(hidden[0, 0]).log_softmax(0)[words[0]])


@dataclass(frozen=True)
class NestedState:
    parts: dict
    count: int


def test_decay_and_noise_apply_to_nested_activations():
    ones, mask, ids = torch.ones(20_000), torch.tensor([True, False]), torch.tensor([3, 4])
    state = (NestedState({"layers": [ones, ones], "mask": mask}, 2), ids, None)
    with seed_torch(0):
        nested, same_ids, nothing = apply_state_noise(state, RecallSettings(state_decay=0.75, state_noise=0.5))
    layers = torch.stack(nested.parts["layers"])
    assert layers.mean(1).tolist() == pytest.approx([0.25, 0.25], abs=0.02)
    assert layers.std(1).tolist() == pytest.approx([0.5, 0.5], abs=0.02)
    assert abs(torch.corrcoef(layers)[0, 1]) < 0.03
    assert (nested.count, nothing) == (2, None)
    assert nested.parts["mask"] is mask
    assert same_ids is ids
    assert ones.eq(1).all()


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, NoisyElman])
def test_full_decay_makes_logits_independent_of_input(architecture):
    def is_input_dependent(**limits):
        settings = RecallSettings(architecture=architecture, max_words=6, **limits)
        trainer = PlainTrainer([create_model(settings, ModelSpec(5, 1), 6)], settings, CPU)
        first_logits = next(trainer.decode_greedy(UtteranceBatch(WORDS[None])))[0]
        return not torch.allclose(*first_logits, atol=1e-6)

    assert is_input_dependent()
    assert not is_input_dependent(state_decay=1)
    assert is_input_dependent(state_decay=1, state_noise=0.1)


@pytest.mark.parametrize(("limits", "encoder_learns"), [({}, True), ({"state_decay": 1}, False)])
def test_state_decay_applies_in_training(limits, encoder_learns):
    settings = RecallSettings(max_words=6, **limits)
    trainer = PlainTrainer([create_model(settings, ModelSpec(5, 1), 6)], settings, CPU)
    before = trainer.copy_weights(0)
    trainer.train(UtteranceBatch(WORDS[None, None]))
    assert torch.equal(trainer.copy_weights(0)["encoder.input"], before["encoder.input"]) != encoder_learns


def test_noise_on_state_without_activations_is_rejected():
    with pytest.raises(InputError, match="no floating-point tensor"):
        apply_state_noise((object(), torch.tensor([1])), RecallSettings(state_noise=0.1))


def test_variable_size_state_requires_state_vector():
    class VariableSizeStateModel(AttentionModel):
        state_vector = RecallModel.state_vector

    with pytest.raises(InputError, match="Give the class a `state_vector` method"):
        compute_state_vectors(
            VariableSizeStateModel(6, 4, 5), UtteranceBatch(WORDS), RecallSettings(encoder_padding=False)
        )
