"""The GPU's kernels match the plain trainer when Triton's interpreter runs them on a CPU."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch

from memling.recall.backends.fused import kernels
from memling.recall.backends.fused.trainer import FusedTrainer
from memling.recall.trainer import PlainTrainer
from tests.recall.test_fused import create_random_batches, create_test_trainer

pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="test_fused.py runs the compiled kernels on the GPU")

CAPACITIES = [12, 20]
BATCH_SIZE = 20
"""More than `UTTERANCES_PER_PROGRAM`, so that the LSTM kernels launch two programs for each model."""


@pytest.fixture
def launched_kernels(monkeypatch):
    """Enable the kernels on the CPU, and return the set to which each launch adds its kernel's name."""
    from memling.recall.backends.fused.kernels import lstm, output

    names = set()
    for kernel in (lstm._forward_kernel, lstm._backward_kernel, output._grad_states_kernel, output._update_kernel):

        def run_and_record(*args, kernel=kernel, run=kernel.run, **kwargs):
            names.add(kernel.fn.__name__)
            return run(*args, **kwargs)

        monkeypatch.setattr(kernel, "run", run_and_record)
    monkeypatch.setattr(kernels, "is_supported", lambda device, cells: True)
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    monkeypatch.setattr(torch.cuda, "Stream", Mock())
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: nullcontext())
    return names


def assert_same_updates(fused, overrides, tolerance):
    plain = create_test_trainer(PlainTrainer, CAPACITIES, **overrides)
    initial_weights = [plain.copy_weights(index) for index in range(len(CAPACITIES))]
    batches = create_random_batches(3, len(CAPACITIES), BATCH_SIZE, 0)
    fused.train(batches)
    plain.train(batches)
    for index, initial in enumerate(initial_weights):
        for name, expected in plain.copy_weights(index).items():
            error = (fused.copy_weights(index)[name] - expected).norm()
            assert error < tolerance * (expected - initial[name]).norm(), name


@pytest.mark.parametrize("overrides", [{}, {"teacher_forcing": False, "encoder_padding": True}])
def test_lstm_kernels_match_plain_trainer(launched_kernels, overrides):
    assert_same_updates(
        create_test_trainer(FusedTrainer, CAPACITIES, dtype=torch.float32, **overrides), overrides, 1e-3
    )
    assert launched_kernels == {"_forward_kernel", "_backward_kernel"}


def test_output_kernels_match_plain_trainer(launched_kernels):
    fused = create_test_trainer(FusedTrainer, CAPACITIES, dtype=torch.float32, precision="bf16")
    # The kernels expect the GPU's row-major output weights, and the interpreter has fp16 but no bf16.
    for tensors in (fused.ensemble.weights, fused.optimiser.moments["squares"]):
        tensors["output"] = tensors["output"].contiguous()
    fused.optimiser._output_bf16 = fused.ensemble.weights["output"].half()
    assert_same_updates(fused, {}, 1e-2)
    assert launched_kernels == {"_forward_kernel", "_backward_kernel", "_grad_states_kernel", "_update_kernel"}
