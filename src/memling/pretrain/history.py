"""The metrics of each training step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from memling.errors import InputError

DEVICE_ARRAYS = ("losses", "grad_norms")
HOST_ARRAYS = ("words", "tokens", "targets", "validation_losses", "learning_rates", "seconds")


class TrainingHistory:
    def __init__(self, stage_steps: Sequence[int], device: torch.device) -> None:
        self.stages = np.repeat(np.arange(1, len(stage_steps) + 1), stage_steps)
        total_steps = sum(stage_steps)
        self.steps_done = 0
        # These stay on the device, because copying one to the host at each step would synchronize a GPU.
        self.losses = torch.zeros(total_steps, device=device)
        self.grad_norms = torch.zeros(total_steps, device=device)
        self.words = np.zeros(total_steps)
        self.tokens = np.zeros(total_steps, np.int64)
        self.targets = np.zeros(total_steps, np.int64)
        self.validation_losses = np.full(total_steps, np.nan)
        self.learning_rates = np.zeros(total_steps)
        self.seconds = np.zeros(total_steps)

    def add_step(self, **values: Any) -> None:
        """Record a step's value in each of the arrays that are named."""
        for name, value in values.items():
            getattr(self, name)[self.steps_done] = value
        self.steps_done += 1

    def check_losses(self) -> None:
        diverged = (~self.losses.isfinite()).nonzero()
        if len(diverged):
            raise InputError(f"Training diverged at step {int(diverged[0]) + 1}. Try a lower `learning_rate`.")

    def build_table(self, first_step: int = 0) -> pd.DataFrame:
        """Return a row for each completed step from index `first_step` on.

        `loss` is NaN where a step had no targets.
        """
        steps = slice(first_step, self.steps_done)

        def compute_cumulative_sum(values: NDArray[Any]) -> NDArray[Any]:
            return np.nansum(values[:first_step]) + np.nancumsum(values[steps])

        targets = self.targets[steps]
        return pd.DataFrame(
            {
                "step": np.arange(first_step, self.steps_done) + 1,
                "stage": self.stages[steps],
                "words_seen": compute_cumulative_sum(self.words).round().astype(np.int64),
                "tokens_seen": compute_cumulative_sum(self.tokens),
                "targets": targets,
                "loss": self.losses[steps].cpu().numpy() / np.where(targets > 0, targets, np.nan),
                "validation_loss": self.validation_losses[steps],
                "learning_rate": self.learning_rates[steps],
                "grad_norm": self.grad_norms[steps].double().cpu().numpy(),
                "seconds": np.where(np.isnan(self.seconds[steps]), np.nan, compute_cumulative_sum(self.seconds)),
            }
        )

    def state_dict(self) -> dict[str, Tensor]:
        arrays = {name: torch.as_tensor(getattr(self, name)) for name in (*DEVICE_ARRAYS, *HOST_ARRAYS)}
        return {"steps_done": torch.tensor(self.steps_done), **arrays}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.steps_done = int(state["steps_done"])
        for name in (*DEVICE_ARRAYS, *HOST_ARRAYS):
            torch.as_tensor(getattr(self, name)).copy_(state[name])
