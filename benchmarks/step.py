"""The parts of a training step: bf16 against fp32, and the share of the optimisers, on random tokens."""

from functools import partial

import numpy as np
import torch
import typer

from benchmarks.timing import measure_seconds, print_ratio
from memling.compute.devices import choose_device, describe_device
from memling.lm.models.base import Transformer
from memling.lm.tokenizer_files import PAD, SPECIAL_TOKENS
from memling.pretrain.data.packing import Packing
from memling.pretrain.gradients import CPU_MICRO_BATCH_TOKENS, FastBackprop
from memling.pretrain.models import create_model
from memling.pretrain.objectives import NO_TARGET, Batch
from memling.pretrain.optimizers import CombinedOptimizer
from memling.pretrain.settings import PretrainSettings


def time_backprop(settings: PretrainSettings, device: torch.device, dtype: torch.dtype) -> tuple[Transformer, float]:
    """A model with its gradients, and the seconds that a whole batch's take. A CPU is timed on two parts of it."""
    rng = np.random.default_rng(0)
    vocab_size = settings.stage_vocabulary_sizes[-1]
    tokens = min(2 * CPU_MICRO_BATCH_TOKENS, settings.batch_tokens) if device.type == "cpu" else settings.batch_tokens
    lengths = rng.integers(3, 22, tokens)
    ids = rng.integers(len(SPECIAL_TOKENS), vocab_size, lengths.sum())
    rows = Packing(lengths, settings.row_tokens, rng).build_rows(ids)[: tokens // settings.row_tokens].astype(np.int64)
    is_target = (rng.random(rows.shape) < settings.mask_rate) & (rows != PAD)
    batch = Batch.from_labels(rows, rows, np.where(is_target, rows, NO_TARGET))

    model = create_model(settings, vocab_size).to(device)
    assert isinstance(model, Transformer)
    backprop = FastBackprop(model, len(rows), 1, dtype=dtype)
    return model, measure_seconds(partial(backprop, batch)) * settings.batch_tokens / tokens


def main(preset: str = "small", device: str = "auto") -> None:
    torch_device = choose_device(device)
    settings = PretrainSettings.resolve(preset)
    job = f"Preset {preset}, {describe_device(torch_device)}"

    _, fp32 = time_backprop(settings, torch_device, torch.float32)
    model, bf16 = time_backprop(settings, torch_device, torch.bfloat16)
    update = measure_seconds(partial(CombinedOptimizer(model, settings).step, 1e-4))
    tokens = settings.batch_tokens
    print_ratio(f"{job}, bf16", "tokens", tokens / (bf16 + update), tokens / (fp32 + update), "fp32")

    with_muon = measure_seconds(
        partial(CombinedOptimizer(model, settings.model_copy(update={"optimiser": "muon"})).step, 1e-4)
    )
    print(f"With Muon, clipping and the optimisers take {with_muon / (bf16 + with_muon):.1%} of a step.")


if __name__ == "__main__":
    typer.run(main)
