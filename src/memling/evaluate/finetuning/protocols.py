"""How the BabyLM challenges of 2023 and of 2026 fine-tune a model. A user's settings override either."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

FINETUNING_SETTINGS = (
    "seed",
    "learning_rate",
    "batch_size",
    "epochs",
    "max_tokens",
    "validate_every",
    "patience",
    "precision",
)
WARMUP_FRACTION = 0.06
FINAL_RATE_FACTOR = 0.1


def compute_linear_decay(step: int, step_count: int) -> float:
    return 1 - step / step_count


def compute_cosine_with_warmup(step: int, step_count: int) -> float:
    warmup_step_count = int(WARMUP_FRACTION * step_count)
    if step < warmup_step_count:
        return step / warmup_step_count
    progress = (step - warmup_step_count) / (step_count - warmup_step_count)
    return FINAL_RATE_FACTOR + (1 - FINAL_RATE_FACTOR) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True)
class FinetuningConfig:
    year: Literal[2023, 2026]
    """The challenge whose head and pooling are used."""
    seed: int
    learning_rate: float
    batch_size: int
    epochs: int
    max_tokens: int
    validate_every: int | None
    """In steps. Without it, the model is validated after each epoch."""
    patience: int | None
    schedule: Callable[[int, int], float]
    """Takes a step, counted from 0, and the number of steps. Returns the factor of `learning_rate` for that step."""
    weight_decay: float
    max_gradient_norm: float | None
    drops_last_batch: bool
    """Whether an epoch leaves out the examples that do not fill a batch."""
    validation_batch_size: int | None = None
    """It matters only where the padding of a batch moves its examples' positions."""
    precision: Literal["fp32", "bf16"] = "fp32"

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, **{name: settings[name] for name in FINETUNING_SETTINGS if settings[name] is not None})


CONFIG_2023 = FinetuningConfig(
    year=2023,
    seed=12,
    learning_rate=5e-5,
    batch_size=64,
    epochs=10,
    max_tokens=128,
    validate_every=200,
    patience=10,
    schedule=compute_linear_decay,
    weight_decay=0.0,
    max_gradient_norm=1.0,
    drops_last_batch=False,
)
_DEFAULT_CONFIG_2026 = FinetuningConfig(
    year=2026,
    seed=42,
    learning_rate=3e-5,
    batch_size=32,
    epochs=10,
    max_tokens=512,
    validate_every=None,
    patience=None,
    schedule=compute_cosine_with_warmup,
    weight_decay=0.01,
    max_gradient_norm=None,
    drops_last_batch=True,
    validation_batch_size=64,
)
CONFIGS_2026 = {
    "boolq": replace(_DEFAULT_CONFIG_2026, batch_size=16),
    "mnli": _DEFAULT_CONFIG_2026,
    "mrpc": _DEFAULT_CONFIG_2026,
    "multirc": replace(_DEFAULT_CONFIG_2026, batch_size=16),
    "qqp": _DEFAULT_CONFIG_2026,
    "rte": _DEFAULT_CONFIG_2026,
    "wsc": replace(_DEFAULT_CONFIG_2026, epochs=30),
}
"""By task. These have the same input templates and metrics as in 2023."""
