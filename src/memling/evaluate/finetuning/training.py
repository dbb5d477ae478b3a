"""Fine-tuning a copy of a model as a classifier, by a protocol of protocols.py. It can resume after Ctrl-C."""

import math
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn

from memling.compute.checkpoints import Checkpoint, SaveTimer
from memling.corpus.lines import Ints
from memling.errors import InputError
from memling.evaluate.finetuning.classifiers import (
    Classifier,
    create_classifier,
    create_last_token_classifier,
    has_rotary_positions,
)
from memling.evaluate.finetuning.protocols import FinetuningConfig
from memling.evaluate.metrics import compute_metric
from memling.lm.loading import Pretrained, check_token_ids
from memling.pretrain.data.packing import group_within_budget
from memling.runs.progress import Advance
from memling.stats.rng import create_rng


@dataclass(frozen=True)
class FinetuningProgress:
    """Everything that the next step depends on, apart from the weights and the optimiser."""

    cpu_rng_state: Tensor
    cuda_rng_state: Tensor
    """Empty on a CPU."""
    step_count: int = 0
    validated_step: int = 0
    best_step: int = 0
    best_score: float = -math.inf
    best_predictions: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    validations_without_gain: int = 0

    def state_dict(self) -> dict[str, Tensor]:
        return {f"progress/{name}": torch.as_tensor(np.asarray(value)) for name, value in vars(self).items()}

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Tensor]) -> Self:
        tensors = {each.name: state[f"progress/{each.name}"] for each in fields(cls)}
        values: dict[str, Any] = {name: value if value.ndim else value.item() for name, value in tensors.items()}
        values["best_predictions"] = tensors["best_predictions"].numpy()
        return cls(**values)

    def restore_rng_states(self, device: torch.device) -> None:
        torch.set_rng_state(self.cpu_rng_state)
        if device.type == "cuda" and len(self.cuda_rng_state):
            torch.cuda.set_rng_state(self.cuda_rng_state, device)


def get_rng_states(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the states of the CPU's generator and of the CUDA generator of `device`."""
    cuda_state = torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.zeros(0, dtype=torch.uint8)
    return torch.get_rng_state(), cuda_state


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Deliver SIGINT only after the block, so that Ctrl-C cannot leave its updates half applied."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    received: list[int] = []
    previous_handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if received:
        signal.raise_signal(signal.SIGINT)


CLASSIFIER_FACTORIES = {2023: create_classifier, 2026: create_last_token_classifier}
GPU_MICRO_BATCH_TOKENS = 8192
MIN_IMPROVEMENT = 0.1
"""In points. The protocol of 2023 gives it as 0.001."""


def encode_examples(pretrained: Pretrained, examples: pd.DataFrame, config: FinetuningConfig) -> list[Encoding]:
    is_2026 = config.year == 2026
    tokenizer = Tokenizer.from_str(pretrained.tokenizer.to_str())
    tokenizer.encode_special_tokens = True
    accepts_any_length = is_2026 and has_rotary_positions(pretrained)
    tokenizer.enable_truncation(
        config.max_tokens if accepts_any_length else min(config.max_tokens, pretrained.max_tokens)
    )
    inputs = [segments if len(segments) > 1 else segments[0] for segments in examples["segments"]]
    # In 2026, a model whose own tokenizer adds no start token gets none.
    encodings = tokenizer.encode_batch_fast(inputs, add_special_tokens=not (is_2026 and pretrained.start_is_added))
    for line, encoding in zip(examples.get("line", examples.index), encodings, strict=True):
        if len(encoding) == 0:
            raise InputError(f"The example on line {line} has no text.")
    max_ids = (max(encoding.ids) for encoding in encodings)
    check_token_ids(max_ids, tokenizer, pretrained.vocab_size, pretrained.directory)
    return encodings


class ClassifierTrainer:
    """A classifier with its optimiser and its `FinetuningProgress`."""

    def __init__(self, model: Classifier, config: FinetuningConfig, total_steps: int, device: torch.device) -> None:
        self.model, self.config, self.device = model.to(device), config, device
        self.optimiser = torch.optim.AdamW(
            model.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        self.total_steps = total_steps
        self.progress = FinetuningProgress(*get_rng_states(device))

    def state_dict(self) -> dict[str, Tensor]:
        state = {f"model/{name}": tensor for name, tensor in self._iterate_model_tensors()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
        return state | self.progress.state_dict()

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self._iterate_model_tensors():
            tensor.copy_(state[f"model/{name}"])
        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            if key.startswith("optimiser/"):
                _, index, name = key.split("/")
                moments.setdefault(int(index), {})[name] = tensor.clone()
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.progress = FinetuningProgress.from_state_dict(state)
        self.progress.restore_rng_states(self.device)

    def _iterate_model_tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Yield the parameters and buffers. Unlike in `nn.Module.state_dict`, tied ones occur once."""
        yield from self.model.named_parameters()
        yield from self.model.named_buffers()

    def step(self, examples: Sequence[Encoding], labels: Ints) -> Tensor:
        """Train on one batch, and return its mean loss."""
        self.model.train()
        batch_loss = torch.zeros((), device=self.device)
        for indices, logits in self._iterate_micro_batches(examples):
            targets = torch.from_numpy(labels[indices]).to(self.device)
            loss = nn.functional.cross_entropy(logits, targets, reduction="sum") / len(examples)
            loss.backward()
            batch_loss += loss.detach()
        if self.config.max_gradient_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.config.max_gradient_norm)
        step_count = self.progress.step_count
        for group in self.optimiser.param_groups:
            group["lr"] = self.config.learning_rate * self.config.schedule(step_count, self.total_steps)
        cpu_state, cuda_state = get_rng_states(self.device)
        with defer_interrupt():
            self.optimiser.step()
            self.progress = replace(
                self.progress, step_count=step_count + 1, cpu_rng_state=cpu_state, cuda_rng_state=cuda_state
            )
        self.optimiser.zero_grad()
        return batch_loss

    @torch.no_grad()
    def compute_logits(self, examples: Sequence[Encoding]) -> Tensor:
        self.model.eval()
        size, order, parts = self.config.validation_batch_size or len(examples), [], []
        for first in range(0, len(examples), size):
            for indices, logits in self._iterate_micro_batches(examples[first : first + size]):
                order.append(first + indices)
                parts.append(logits)
        return torch.cat(parts).cpu()[np.argsort(np.concatenate(order))]

    def predict_labels(self, examples: Sequence[Encoding]) -> Ints:
        logits = self.compute_logits(examples)
        if not logits.isfinite().all():
            raise InputError(f"Fine-tuning diverged. Try a lower `learning_rate` than {self.config.learning_rate:g}.")
        return logits.argmax(1).numpy()

    def _iterate_micro_batches(self, examples: Sequence[Encoding]) -> Iterator[tuple[Ints, Tensor]]:
        """Yield the indices and logits of a batch's examples, in groups of similar length, longest first."""
        lengths = np.array([len(example) for example in examples])
        budget = self.model.cpu_micro_batch_tokens if self.device.type == "cpu" else GPU_MICRO_BATCH_TOKENS
        for indices in group_within_budget(lengths, budget):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.config.precision == "bf16"):
                logits = self.model([examples[index] for index in indices], int(lengths.max()))
            yield indices, logits.float()


def finetune_classifier(
    training: pd.DataFrame,
    validation: pd.DataFrame,
    class_count: int,
    selection_metric: str,
    config: FinetuningConfig,
    *,
    task_name: str,
    pretrained: Pretrained,
    device: torch.device,
    checkpoint: Checkpoint | None,
    advance: Advance,
) -> pd.DataFrame:
    """Return `validation` with the predictions of the best validated step, or of the last if none was validated.

    Training resumes from `checkpoint`, to the result of an uninterrupted run.
    """
    training_inputs = encode_examples(pretrained, training, config)
    validation_inputs = encode_examples(pretrained, validation, config)
    labels = training["label"].to_numpy()
    batches_per_epoch = len(training) / config.batch_size
    steps_per_epoch = max(1, math.floor(batches_per_epoch) if config.drops_last_batch else math.ceil(batches_per_epoch))
    total_steps = config.epochs * steps_per_epoch
    rng = create_rng(config.seed, "fine-tuning", task_name)
    items = validation.drop(columns="segments").assign(
        training_rows=len(training),
        unknown_tokens=[_count_unknown_tokens(encoding, pretrained) for encoding in validation_inputs],
    )

    def add_predictions(predictions: Ints, step: int) -> pd.DataFrame:
        return items.assign(prediction=predictions, correct=(predictions == items["label"]).astype(float), step=step)

    def validate_if_due(step: int) -> None:
        progress = trainer.progress
        if step == progress.validated_step or step % (config.validate_every or steps_per_epoch):
            return
        predictions = trainer.predict_labels(validation_inputs)
        score = compute_metric(selection_metric, add_predictions(predictions, step))
        without_gain = 0 if score > progress.best_score + MIN_IMPROVEMENT else progress.validations_without_gain + 1
        if score > progress.best_score:
            progress = replace(progress, best_step=step, best_score=score, best_predictions=predictions)
        trainer.progress = replace(progress, validated_step=step, validations_without_gain=without_gain)

    def save_checkpoint() -> None:
        if checkpoint and trainer.progress.step_count:
            with save_timer:
                checkpoint.save(trainer.state_dict())

    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(config.seed)
        trainer = ClassifierTrainer(
            CLASSIFIER_FACTORIES[config.year](pretrained, class_count), config, total_steps, device
        )
        if checkpoint and checkpoint.path.exists():
            trainer.load_state_dict(checkpoint.load())
            advance(trainer.progress.step_count / total_steps)
        batches = islice(
            enumerate(_iterate_batches(len(training), steps_per_epoch, config, rng), 1),
            trainer.progress.step_count,
            None,
        )
        save_timer = SaveTimer()
        try:
            validate_if_due(trainer.progress.step_count)
            for step, batch in batches:
                if trainer.progress.validations_without_gain == config.patience:
                    break
                trainer.step([training_inputs[index] for index in batch], labels[batch])
                advance(1 / total_steps)
                validate_if_due(step)
                if save_timer.is_due():
                    save_checkpoint()
            if not trainer.progress.best_step:
                return add_predictions(trainer.predict_labels(validation_inputs), total_steps)
        except KeyboardInterrupt:
            save_checkpoint()
            raise
    return add_predictions(trainer.progress.best_predictions, trainer.progress.best_step)


def _iterate_batches(
    example_count: int, steps_per_epoch: int, config: FinetuningConfig, rng: np.random.Generator
) -> Iterator[Ints]:
    for _ in range(config.epochs):
        order = rng.permutation(example_count)
        for step in range(steps_per_epoch):
            yield order[step * config.batch_size : (step + 1) * config.batch_size]


def _count_unknown_tokens(encoding: Encoding, pretrained: Pretrained) -> int:
    tokens = zip(encoding.ids, encoding.special_tokens_mask, strict=True)
    return sum(token == pretrained.unknown_id and not is_special for token, is_special in tokens)
