"""The training loop and its loss.

Each stage starts from the previous stage's weights (CogMemLM, A.1). Giving it a new optimizer and warm-up is
memling's own choice. A stage's rows already mix the original, coarse and fine views (data/preparation.py),
schedule.py selects each step's rows, and monitor.py validates and saves between steps.

`compute_target_losses` is the loss of every job and of validation. With `backend=plain`, `compute_gradients`
backpropagates it. By default gradients.py does, in micro-batches that fit the device's memory.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from memling.lm.tokenizer_files import PAD
from memling.pretrain.data.preparation import PreparedStage
from memling.pretrain.history import TrainingHistory
from memling.pretrain.models import LanguageModel
from memling.pretrain.objectives import Batch, Objective, TensorBatch
from memling.pretrain.optimizers import CombinedOptimizer
from memling.pretrain.schedule import TrainingSchedule, TrainingStep
from memling.stats.rng import create_rng

Backprop = Callable[[Batch, int], Tensor]
"""`compute_gradients`, or a faster form of it, for a given model."""
SurprisalFunction = Callable[[Tensor, Tensor], Tensor]


def compute_target_losses(
    model: LanguageModel, batch: TensorBatch, compiled_surprisals: SurprisalFunction | None = None
) -> Tensor:
    """Return the cross-entropy of each target. A long job on a GPU passes a compiled form of `compute_surprisals`."""
    hidden = model(batch.input_ids, selected=batch.target_indices, position_ids=batch.position_ids, causal=batch.causal)
    surprisals = compiled_surprisals or model.compute_surprisals
    return surprisals(hidden, batch.targets)


def compute_gradients(model: LanguageModel, batch: Batch, dropout_seed: int) -> Tensor:
    """Set the model's gradients to those of the batch's mean loss, and return the summed loss."""
    torch.manual_seed(dropout_seed)
    model.zero_grad()
    losses = compute_target_losses(model, batch.to(model.device))
    losses.mean().backward()
    return losses.detach().sum()


class WeightAverage:
    """An exponential moving average of the weights of `trained`, held in `model`, which is a copy of it."""

    def __init__(self, trained: LanguageModel, decay: float) -> None:
        self.trained = trained
        self.decay = decay
        self.model = deepcopy(trained).requires_grad_(False)

    @torch.no_grad()
    def update_weights(self, steps_done: int) -> None:
        # The bias is corrected as in Adam, so that the initial weights do not enter the average.
        weight = (1 - self.decay) / (1 - self.decay**steps_done)
        for average, parameter in zip(self.model.parameters(), self.trained.parameters(), strict=True):
            average.lerp_(parameter, weight)
        for copy, buffer in zip(self.model.buffers(), self.trained.buffers(), strict=True):
            copy.copy_(buffer)


class LanguageModelTrainer:
    """Trains a model through the steps of a schedule. The objective builds each step's batch."""

    def __init__(
        self,
        model: LanguageModel,
        stages: Sequence[PreparedStage],
        objective_class: type[Objective],
        schedule: TrainingSchedule,
        backprop: Backprop,
    ) -> None:
        self.model = model
        self.stages = stages
        self.settings = schedule.settings
        self.objectives = {stage.number: objective_class(self.settings, stage.tokenizer) for stage in stages}
        self.schedule = schedule
        self.backprop = backprop
        self.optimizer = CombinedOptimizer(model, self.settings)
        self.history = TrainingHistory(schedule.stage_steps, model.device)
        decay = self.settings.average_decay
        self.average = WeightAverage(model, decay) if decay else None

    @property
    def output_model(self) -> LanguageModel:
        """The model that is validated and saved."""
        return self.average.model if self.average else self.model

    def run_steps(self) -> Iterator[tuple[PreparedStage, TrainingStep]]:
        """Run the remaining steps, yielding after each."""
        for stage in self.stages:
            for step in self.schedule.iter_remaining_steps(stage.number, self.history.steps_done):
                if step.starts_stage:
                    self.optimizer = CombinedOptimizer(self.model, self.settings)
                self.train_step(stage, step)
                yield stage, step

    def train_step(self, stage: PreparedStage, step: TrainingStep) -> None:
        started = time.perf_counter()
        rng = create_rng(self.settings.seed, "step", step.index)
        rows = stage.read_rows(step.row_indices, step.row_tokens, rng)
        progress = step.index / self.schedule.total_steps

        batch = self.objectives[stage.number].batch(rows, progress, rng)
        loss = self.backprop(batch, int(rng.integers(2**63)))
        grad_norm = self.optimizer.step(step.learning_rate)
        if self.average:
            self.average.update_weights(step.index + 1)

        self.history.add_step(
            losses=loss,
            grad_norms=grad_norm,
            words=stage.words[step.row_indices].sum(),
            tokens=np.count_nonzero(rows != PAD),
            targets=len(batch.targets),
            learning_rates=step.learning_rate,
            seconds=time.perf_counter() - started,
        )

    def state_dict(self) -> dict[str, Tensor]:
        weights = dict(self._iter_weights())
        return {**weights, **self.optimizer.state_dict(), **self.history.state_dict()}

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for key, tensor in self._iter_weights():
            tensor.copy_(state[key])
        self.optimizer.load_state_dict(state)
        self.history.load_state_dict(state)

    def _iter_weights(self) -> Iterator[tuple[str, Tensor]]:
        """Yield the checkpoint key and tensor of each weight of the model and its average. Tied ones occur once."""
        models = {"weights": self.model, "average": self.output_model} if self.average else {"weights": self.model}
        for prefix, model in models.items():
            for name, tensor in (*model.named_parameters(), *model.named_buffers()):
                yield f"{prefix}/{name}", tensor
