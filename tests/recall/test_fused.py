"""The fused back end computes what the plain trainer does."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from memling.compute import matmul
from memling.recall.backends.fused import kernels, optimiser
from memling.recall.backends.fused.layout import BatchExtent, DeviceBatch, PackedLayout
from memling.recall.backends.fused.trainer import FusedTrainer
from memling.recall.data.batch import UtteranceBatch
from memling.recall.models.building import CPU, create_model
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.trainer import PlainTrainer, generate_responses
from tests.conftest import gpu

WORDS, MAX_WORDS, CHUNKS = 140, 6, 30
SETTING_OVERRIDES = [
    {},
    {"optimiser": "adam"},
    {"optimiser": "sgd"},
    {"teacher_forcing": False},
    {"encoder_padding": True},
    {"teacher_forcing": False, "encoder_padding": True},
]


def create_random_batches(steps, models, size, seed, chunks=False):
    """Zipfian words, so that some embeddings get no gradient for many steps. Some rows are empty."""
    rng = np.random.default_rng(seed)
    lengths = -np.sort(-rng.integers(0, MAX_WORDS + 1, (steps, models, size, 1)), axis=2)
    lengths[:, :, 0] = np.maximum(lengths[:, :, 0], 1)
    shape, positions = (steps, models, size, MAX_WORDS + 1), np.arange(MAX_WORDS + 1)
    words = np.where(positions < lengths, np.minimum(rng.zipf(1.5, shape), WORDS - 1), 0).astype(np.int32)
    if not chunks:
        return UtteranceBatch(words)
    unit_counts = np.minimum(lengths, rng.integers(1, MAX_WORDS + 1, lengths.shape))
    return UtteranceBatch(
        words, np.where(positions < unit_counts, rng.integers(1, WORDS + CHUNKS, shape), 0).astype(np.int32)
    )


def create_test_trainer(trainer, capacities, chunks=False, dtype=torch.float64, device=CPU, **overrides):
    defaults = {"precision": "fp32", "teacher_forcing": True, "encoder_padding": False}
    recall_settings = RecallSettings(embedding=7, max_words=MAX_WORDS, **defaults | overrides)
    model_specs = [ModelSpec(hidden, number) for number, hidden in enumerate(capacities)]
    models = [create_model(recall_settings, spec, WORDS, CHUNKS if chunks else 0).to(dtype) for spec in model_specs]
    return trainer(models, recall_settings, device)


def assert_same_weights(fused, plain):
    for index in range(len(plain.models)):
        torch.testing.assert_close(fused.copy_weights(index), plain.copy_weights(index), atol=1e-9, rtol=0)


@settings(max_examples=4)
@given(st.lists(st.integers(1, 20), min_size=1, max_size=3), st.integers(1, 9), st.integers(0, 99))
@pytest.mark.parametrize("chunks", [False, True])
@pytest.mark.parametrize("overrides", SETTING_OVERRIDES)
def test_fused_weights_match_plain_trainer(overrides, chunks, capacities, size, seed):
    batches = create_random_batches(20, len(capacities), size, seed, chunks)
    fused, plain = (
        create_test_trainer(trainer, capacities, chunks, **overrides) for trainer in (FusedTrainer, PlainTrainer)
    )
    before = plain.copy_weights(0)
    fused.train(batches)
    plain.train(batches)
    assert_same_weights(fused, plain)
    assert not any(
        torch.equal(before[name], tensor) for name, tensor in plain.copy_weights(0).items() if "bias" in name
    )


def test_oversized_layout_gives_same_weights():
    batches = create_random_batches(10, 2, 8, 0, chunks=True)
    fused, plain = (create_test_trainer(trainer, [5, 16], chunks=True) for trainer in (FusedTrainer, PlainTrainer))
    layout = PackedLayout(BatchExtent((8,) * MAX_WORDS, 8 * (MAX_WORDS + 1)), CPU)
    for words, units in zip(batches.words, batches.units, strict=True):
        fused.optimiser.train_step(DeviceBatch(layout, torch.from_numpy(words), torch.from_numpy(units)))
    plain.train(batches)
    assert_same_weights(fused, plain)


@pytest.mark.parametrize(
    ("device", "capacities", "overrides", "tolerance"),
    [
        ("cpu", [12, 20], {}, 1e-3),
        *(pytest.param("cuda", sizes, {}, 0.05, marks=gpu) for sizes in ([12, 40], [30, 60], [12, kernels.MAX_CELLS])),
        *(
            pytest.param("cuda", [30, 60], overrides, 0.1, marks=gpu)
            for overrides in [*SETTING_OVERRIDES[1:], {"chunks": True}]
        ),
    ],
)
def test_reduced_precision_approximates_float64(monkeypatch, device, capacities, overrides, tolerance):
    monkeypatch.setattr(matmul, "MIN_ONEDNN_SIZE", 1)
    monkeypatch.setattr(optimiser, "MIN_LOGITS_FOR_THREAD", 1)
    batches = create_random_batches(40, 2, 40, 1, "chunks" in overrides)
    precision = "auto" if device == "cuda" else "fp32"
    fused = create_test_trainer(
        FusedTrainer, capacities, dtype=torch.float32, device=torch.device(device), precision=precision, **overrides
    )
    plain = create_test_trainer(PlainTrainer, capacities, **overrides)
    before = [plain.copy_weights(index) for index in range(2)]
    for first, last in [(0, 1), (1, 3), (3, 20), (20, 30), (30, 40)]:
        fused.train(batches[first:last])
    plain.train(batches)
    for index in range(2):
        for name, exact in plain.copy_weights(index).items():
            error = (fused.copy_weights(index)[name].cpu() - exact).norm()
            assert error < tolerance * (exact - before[index][name]).norm(), name


def test_log_probs_and_responses_are_independent_of_batch():
    batches = create_random_batches(300, 2, 16, 2)
    fused, plain = (
        create_test_trainer(trainer, [9, 20], learning_rate=1e-2) for trainer in (FusedTrainer, PlainTrainer)
    )
    fused.train(batches)
    for index in range(2):
        plain.load_state_dict(index, {f"weights/{name}": tensor for name, tensor in fused.copy_weights(index).items()})
    batch = batches[0, :, :9]
    responses = generate_responses(fused, batch)
    assert len(np.unique(responses[1], axis=0)) > 3
    assert np.array_equal(responses, generate_responses(plain, batch))
    for row in range(9):
        alone = batch[:, row : row + 1]
        assert np.array_equal(generate_responses(plain, alone)[:, 0], responses[:, row])
        for trainer in (fused, plain):
            torch.testing.assert_close(trainer.compute_log_probs(batch)[:, row], plain.compute_log_probs(alone)[:, 0])
    assert torch.equal(fused.compute_log_probs(batches[0]) < 0, plain.compute_log_probs(batches[0]) < 0)
