"""Each built-in architecture computes what it should."""

import numpy as np
import pytest
import torch
from torch import nn

from memling.recall.data.batch import UtteranceBatch
from memling.recall.models import ARCHITECTURES
from memling.recall.models.building import CPU, create_model
from memling.recall.models.state import compute_state_vectors
from memling.recall.models.transformer import add_position_encoding
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.trainer import PlainTrainer, generate_responses

WORDS = torch.tensor([[5, 2, 0, 0, 0], [3, 1, 4, 2, 7], [6, 0, 0, 0, 0], [2, 5, 0, 0, 0]])
LENGTHS = (WORDS != 0).sum(1)
PREVIOUS = nn.functional.pad(WORDS, (1, 0))
every_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


def create_random_model(architecture, hidden=7):
    """A model with large random weights, in which no mistake can hide behind a small activation."""
    model = create_model(RecallSettings(architecture=architecture, embedding=4), ModelSpec(hidden, 1), 8).double()
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5, generator=generator)
    return model


@every_architecture
@pytest.mark.parametrize("hidden", [1, 2, 7, 30])
@pytest.mark.parametrize("words_per_call", [1, 4])
def test_decoding_a_whole_utterance_equals_decoding_it_in_parts(architecture, hidden, words_per_call):
    model = create_random_model(architecture, hidden)
    state = model.encode(WORDS, LENGTHS)
    whole, _ = model.decode(state, PREVIOUS)
    parts = []
    for inputs in PREVIOUS.split(words_per_call, 1):
        part, state = model.decode(state, inputs)
        parts.append(part)
    assert whole.shape == (4, 6, hidden)
    torch.testing.assert_close(torch.cat(parts, 1), whole)


@every_architecture
def test_output_is_independent_of_padding_and_batch(architecture):
    model = create_random_model(architecture)
    other_padding = nn.functional.pad(WORDS.masked_fill(WORDS == 0, 7), (0, 3), value=1)
    batched, _ = model.decode(model.encode(other_padding, LENGTHS), PREVIOUS)
    for row, length in enumerate(LENGTHS):
        state = model.encode(WORDS[row, None, :length], length[None])
        alone, _ = model.decode(state, PREVIOUS[row, None, : length + 1])
        torch.testing.assert_close(batched[row, : length + 1], alone[0])


@every_architecture
def test_padding_within_length_is_encoded(architecture):
    model = create_random_model(architecture)
    without, _ = model.decode(model.encode(WORDS, LENGTHS), PREVIOUS)
    with_padding, _ = model.decode(model.encode(WORDS, torch.full((4,), 5)), PREVIOUS)
    assert torch.isclose(without, with_padding).all((1, 2)).tolist() == [False, True, False, False]


@every_architecture
def test_model_generalises_to_held_out_utterances(architecture):
    rng = np.random.default_rng(0)
    words = rng.integers(1, 7, (4000, 5), np.int32)
    words[np.arange(5) >= rng.integers(1, 5, (4000, 1))] = 0
    is_held_out = (words.sum(1) % 7 == 0) & (words[:, 2] != 0)
    training, held_out = words[~is_held_out][: 100 * 32].reshape(100, 1, 32, 5), words[None, is_held_out]
    settings = RecallSettings(
        architecture=architecture,
        embedding=12,
        optimiser="adam",
        learning_rate=0.005,
        teacher_forcing=True,
        encoder_padding=False,
    )
    trainer = PlainTrainer([create_model(settings, ModelSpec(25, 1), 7)], settings, CPU)
    assert (generate_responses(trainer, UtteranceBatch(held_out)) == held_out).all(2).mean() < 0.02
    for _ in range(4):
        trainer.train(UtteranceBatch(training))
    assert (generate_responses(trainer, UtteranceBatch(held_out)) == held_out).all(2).mean() > 0.3


@pytest.mark.parametrize(
    ("architecture", "size"), [("lstm", 14), ("gru", 7), ("srn", 7), ("attention", 14), ("transformer", 7)]
)
def test_state_vectors_have_fixed_size_and_depend_on_word_order(architecture, size):
    batch = UtteranceBatch(nn.functional.pad(WORDS, (0, 1)).int().numpy())
    vectors = compute_state_vectors(
        create_random_model(architecture), batch, RecallSettings(state_noise=1, encoder_padding=False)
    )
    assert vectors.shape == (4, size)
    assert torch.pdist(vectors).min() > 1e-3
    assert torch.equal(
        vectors[2:],
        compute_state_vectors(create_random_model(architecture), batch[2:], RecallSettings(encoder_padding=False)),
    )


def test_transformer_encoder_matches_pytorch_layer():
    model = create_random_model("transformer")
    attention, feed_forward = model.encoder_attention, model.encoder_feed_forward
    layer = nn.TransformerEncoderLayer(7, 1, 28, dropout=0, batch_first=True, dtype=torch.float64)
    layer.linear1, _, layer.linear2 = feed_forward.layers
    layer.norm1, layer.norm2 = attention.norm, feed_forward.norm
    layer.self_attn.load_state_dict(
        {
            "in_proj_weight": torch.cat([attention.query.weight, attention.key.weight, attention.value.weight]),
            "in_proj_bias": torch.cat([attention.query.bias, torch.ones(7), attention.value.bias]),
            "out_proj.weight": torch.eye(7),
            "out_proj.bias": torch.zeros(7),
        }
    )
    inputs = add_position_encoding(model.encoder_projection(model.encoder_embedding(WORDS)), 0)
    torch.testing.assert_close(model.encode(WORDS, LENGTHS).memory, layer(inputs, src_key_padding_mask=WORDS == 0))


def test_position_encoding_is_sinusoidal():
    expected = [np.sin(3), np.cos(3), np.sin(3 / 10_000**0.4), np.cos(3 / 10_000**0.4), np.sin(3 / 10_000**0.8)]
    assert add_position_encoding(torch.zeros(1, 2, 5), 2)[0, 1].tolist() == pytest.approx(expected, abs=1e-6)
