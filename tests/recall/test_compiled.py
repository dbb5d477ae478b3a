"""The compiled loops for a CPU compute what the plain trainer does."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from memling.recall.backends.fused.compiled.arithmetic import exp, matmul
from memling.recall.backends.fused.compiled.output import OutputLayer
from memling.recall.backends.fused.compiled.trainer import CompiledTrainer
from memling.recall.backends.fused.trainer import FusedTrainer
from memling.recall.backends.selection import create_trainer
from memling.recall.trainer import PlainTrainer
from tests.recall.test_fused import create_random_batches, create_test_trainer

DECODING_SETTINGS = [
    {"teacher_forcing": forced, "encoder_padding": padded} for forced in (True, False) for padded in (True, False)
]


def compute_relative_errors(fast, plain, before):
    """How far each weight is from the plain trainer's, as a share of how far training moved it."""
    return {
        (index, name): float((fast.copy_weights(index)[name] - exact).norm() / (exact - weights[name]).norm())
        for index, weights in enumerate(before)
        for name, exact in plain.copy_weights(index).items()
    }


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.15)])
@pytest.mark.parametrize("chunks", [False, True])
@pytest.mark.parametrize("decoding", DECODING_SETTINGS)
def test_compiled_updates_match_plain_trainer(decoding, chunks, precision, tolerance):
    batches = create_random_batches(30, 3, 24, 1, chunks)
    compiled = create_test_trainer(
        CompiledTrainer, [12, 15, 32], chunks, torch.float32, precision=precision, **decoding
    )
    plain = create_test_trainer(PlainTrainer, [12, 15, 32], chunks, **decoding)
    before = [plain.copy_weights(index) for index in range(3)]
    compiled.train(batches)
    plain.train(batches)
    errors = compute_relative_errors(compiled, plain, before)
    if precision == "bf16" and not decoding["teacher_forcing"]:
        # An untrained model's words nearly tie, so rounding changes some of those that it is fed.
        tolerance *= 3
    assert max(errors.values()) < tolerance, errors


@pytest.mark.parametrize("decoding", DECODING_SETTINGS)
def test_restored_training_is_bit_identical(decoding):
    batches = create_random_batches(12, 1, 40, 2)
    whole, first, second = (
        create_test_trainer(CompiledTrainer, [20], dtype=torch.float32, precision="bf16", **decoding) for _ in "abc"
    )
    whole.train(batches)
    first.train(batches[:5])
    second.load_state_dict(0, first.state_dict(0))
    second.train(batches[5:])
    torch.testing.assert_close(second.state_dict(0), whole.state_dict(0), atol=0, rtol=0)


@pytest.mark.parametrize("hidden", [30, 40, 50, 60])
def test_padding_cell_weights_stay_zero(hidden):
    compiled = create_test_trainer(CompiledTrainer, [hidden], dtype=torch.float32, precision="bf16")
    compiled.train(create_random_batches(5, 1, 24, 2))
    weights = compiled.ensemble.weights
    assert not weights["encoder.recurrent"][..., hidden:].any()
    assert not weights["decoder.recurrent"][..., hidden:].any()
    assert not weights["output"][..., hidden:-1].any()


def test_fused_trainer_resumes_compiled_checkpoint():
    batches = create_random_batches(20, 1, 24, 3)
    compiled, fused = (
        create_test_trainer(trainer, [20], dtype=torch.float32) for trainer in (CompiledTrainer, FusedTrainer)
    )
    plain = create_test_trainer(PlainTrainer, [20])
    before = [plain.copy_weights(0)]
    compiled.train(batches[:10])
    fused.load_state_dict(0, compiled.state_dict(0))
    fused.train(batches[10:])
    plain.train(batches)
    assert max(compute_relative_errors(fused, plain, before).values()) < 1e-3


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_adam_and_sgd_use_bf16_matmul(optimiser):
    batches = create_random_batches(20, 1, 24, 4)
    fused = create_test_trainer(FusedTrainer, [20], dtype=torch.float32, precision="bf16", optimiser=optimiser)
    plain = create_test_trainer(PlainTrainer, [20], optimiser=optimiser)
    before = [plain.copy_weights(0)]
    fused.train(batches)
    plain.train(batches)
    assert 1e-4 < max(compute_relative_errors(fused, plain, before).values()) < 0.15


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, CompiledTrainer),
        ({"precision": "bf16"}, CompiledTrainer),
        ({"precision": "fp32"}, FusedTrainer),
        ({"precision": "auto", "optimiser": "adam"}, FusedTrainer),
    ],
)
def test_settings_choose_the_trainer(overrides, expected):
    assert (
        type(create_test_trainer(create_trainer, [5], dtype=torch.float32, **{"precision": "auto"} | overrides))
        is expected
    )


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 40))
def test_matmul_matches_numpy_for_any_shape(rows, terms, columns):
    rng = np.random.default_rng(0)
    left, right = rng.random((rows, terms), np.float32), rng.random((terms, columns), np.float32)
    out = np.full((rows, columns), np.nan, np.float32)
    matmul(left, right, out)
    np.testing.assert_allclose(out, left @ right, rtol=1e-5)


def test_exp_error_is_within_input_rounding():
    for x in np.linspace(-50, 50, 401, dtype=np.float32):
        assert exp(x) == pytest.approx(np.exp(float(x)), rel=3e-7 + 1.2e-7 * abs(float(x)), abs=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("bias", [[-3, -1, -2, -1], [-1, 0, 2, 1], [-500, -400, -300, -200], [900, 0, 0, -900]])
def test_output_layer_handles_extreme_logits(bias, dtype):
    weights = np.zeros((2, 16), np.float32)
    weights[-1, :4] = bias
    output = OutputLayer(weights, np.zeros_like(weights), hidden_size=1, vocab_size=4, max_tokens=1, dtype=dtype)
    assert output.predict(np.zeros((1, 1), np.float32), np.array([2], np.int32), 0, 1) == [np.argmax(bias)]
    expected = np.zeros(16)
    expected[:4] = torch.tensor(bias).double().softmax(0).numpy() - [0, 0, 1, 0]
    np.testing.assert_allclose(output.logits.tensor[0].float().numpy() / output.totals[0], expected, atol=0.01)
