"""Training steps, against Transformers on the same packed rows, for the masked and the causal objective.

The baseline is a bare loop with gradient clipping and fused AdamW, in the same precision. As in Transformers' example
scripts, the lines of a row attend to each other, so it needs no mask. For the masked objective a second baseline
applies the head to the masked tokens alone. With --compile-baseline the faster is also run under `torch.compile`. The
baselines' batches are made beforehand and are on the device, while memling's time includes making its own. Rates count
real tokens, after a pass to warm up.
"""

import gc
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

from benchmarks.timing import measure_seconds, print_ratio
from memling.compute.devices import choose_device, describe_device
from memling.compute.matmul import get_matmul_dtype
from memling.corpus.reading import read_corpus
from memling.lm.model_files import save_pretrained
from memling.lm.tokenizer_files import PAD
from memling.pretrain.data.packing import Packing
from memling.pretrain.data.preparation import PreparedStage
from memling.pretrain.gradients import FastBackprop
from memling.pretrain.models import create_model
from memling.pretrain.objectives import NO_TARGET, Batch, load_objective
from memling.pretrain.schedule import TrainingSchedule, TrainingStep
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.tokenizers.bpe import build_stage_tokenizers, learn_merges
from memling.pretrain.tokenizers.encoding import encode_lines
from memling.pretrain.trainer import LanguageModelTrainer


def build_stage(corpus: Path, settings: PretrainSettings) -> PreparedStage:
    lines = read_corpus(corpus).lines
    (tokenizer,) = build_stage_tokenizers([learn_merges([lines], settings.stage_vocabulary_sizes[-1])])
    ids, lengths = encode_lines(tokenizer, lines)
    packing = Packing(lengths, settings.row_tokens, np.random.default_rng(0))
    return PreparedStage(1, tokenizer, packing.build_rows(ids), packing.count_row_words(lengths))


def time_memling(
    stage: PreparedStage, settings: PretrainSettings, row_indices: np.ndarray, device: torch.device, directory: Path
) -> float:
    """Return the seconds for a step on each row of `row_indices`. Save the untrained model to `directory`."""
    objective_class = load_objective(settings.objective)
    model = create_model(settings, stage.tokenizer.get_vocab_size(), objective_class.kind).to(device)
    save_pretrained(directory, model, stage.tokenizer, objective_class.kind)
    schedule = TrainingSchedule([stage.words], settings)
    dtype = get_matmul_dtype(settings.precision, device)
    backprop = FastBackprop(model, settings.batch_rows, schedule.total_steps, dtype=dtype)
    trainer = LanguageModelTrainer(model, [stage], objective_class, schedule, backprop)

    def run_steps() -> None:
        for indices in row_indices:
            index = trainer.history.steps_done
            step = TrainingStep(index, indices, settings.row_tokens, 1e-4, starts_stage=False, ends_stage=False)
            trainer.train_step(stage, step)

    return measure_seconds(run_steps, 2)


def build_stock_loss(model: torch.nn.Module) -> Callable[..., Tensor]:
    return lambda input_ids, labels, *_: model(input_ids=input_ids, labels=labels).loss


def build_masked_head_loss(model: torch.nn.Module) -> Callable[..., Tensor]:
    def compute_loss(input_ids: Tensor, labels: Tensor, target_indices: Tensor) -> Tensor:
        hidden = model.base_model(input_ids=input_ids)[0].flatten(0, 1)[target_indices]
        return torch.nn.functional.cross_entropy(model.lm_head(hidden), labels.flatten()[target_indices])

    return compute_loss


def convert_batch(batch: Batch, is_causal: bool, device: torch.device) -> list[Tensor]:
    """Return `input_ids`, `labels` and `target_indices`. Transformers shifts causal labels itself."""
    labels = np.full_like(batch.input_ids, NO_TARGET)
    labels.flat[batch.target_indices + is_causal] = batch.targets
    return [torch.from_numpy(array).to(device) for array in (batch.input_ids, labels, batch.target_indices)]


def time_transformers(
    model: torch.nn.Module, compute_loss: Callable[..., Tensor], batches: list[list[Tensor]], dtype: torch.dtype
) -> float:
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def run_steps() -> None:
        for batch in batches:
            with torch.autocast(model.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = compute_loss(*batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()

    return measure_seconds(run_steps, 2)


def main(
    corpus: Path,
    preset: str = "small",
    objectives: list[str] = ["masked", "causal"],  # noqa: B006
    steps: int = 2,
    batch_tokens: int = 4096,
    precision: str = "auto",
    compile_baseline: bool = False,
    device: str = "auto",
) -> None:
    torch_device, rng = choose_device(device), np.random.default_rng(0)
    overrides = {"curriculum": False, "steps": 10_000, "batch_tokens": batch_tokens, "precision": precision}
    stage = build_stage(corpus, PretrainSettings.resolve(preset, overrides=overrides))
    dtype = get_matmul_dtype(precision, torch_device)

    for objective_name in objectives:
        settings = PretrainSettings.resolve(preset, overrides=overrides | {"objective": objective_name})
        row_indices = rng.choice(len(stage.rows), (steps, settings.batch_rows))
        token_count = (stage.rows[row_indices] != PAD).sum()
        is_causal = objective_name == "causal"
        with tempfile.TemporaryDirectory() as directory:
            rate = token_count / time_memling(stage, settings, row_indices, torch_device, Path(directory))
            gc.collect()
            torch.cuda.empty_cache()
            model_class = AutoModelForCausalLM if is_causal else AutoModelForMaskedLM
            model = model_class.from_pretrained(directory).to(torch_device).train()
        model.config.use_cache = False

        objective = load_objective(objective_name)(settings, stage.tokenizer)
        batches = [objective.batch(stage.rows[indices].astype(np.int64), 0.0, rng) for indices in row_indices]
        batches = [convert_batch(batch, is_causal, torch_device) for batch in batches]
        losses = {"Transformers": build_stock_loss(model)}
        if not is_causal:
            losses["Transformers, head on masked tokens"] = build_masked_head_loss(model)
        if compile_baseline:
            # The last is the faster loop. The number of targets varies, so a second batch triggers one recompilation.
            name, compute_loss = list(losses.items())[-1]
            losses[f"{name}, compiled"] = torch.compile(compute_loss)
        job = f"Preset {preset}, {objective_name}, {dtype}, {describe_device(torch_device)}"
        for name, compute_loss in losses.items():
            print_ratio(job, "tokens", rate, token_count / time_transformers(model, compute_loss, batches, dtype), name)


if __name__ == "__main__":
    typer.run(main)
