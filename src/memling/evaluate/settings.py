"""The settings of evaluation. Those of fine-tuning default to the protocol of each suite."""

from typing import Any, Literal

from pydantic import Field, field_validator

from memling.lexicon.settings import TextSettings
from memling.lm.settings import ScoreSettings
from memling.runs.classes import ClassSetting
from memling.runs.settings import ReadingSettings


class TaskSettings(ReadingSettings):
    """Which files are tasks, and which of their items are used."""

    task_formats: list[ClassSetting] = []
    """Task formats of your own, each a class or `module:Class`. They are tried before memling's."""
    limit: int | None = Field(default=None, ge=1, le=10**9)
    """Use only this many items of each task file. Every model gets the same ones."""
    sampling: Literal["random", "even"] = "random"
    """Whether `limit` takes a fixed random sample, or evenly spaced items."""

    @field_validator("task_formats", mode="before")
    @classmethod
    def _wrap_single_format(cls, formats: Any) -> Any:
        return [formats] if isinstance(formats, str | type) else formats


class EvaluateSettings(TaskSettings, TextSettings, ScoreSettings):
    per_token: bool | None = None
    """Rank the candidates of a task by their log-probability per token. By default only GlobalPIQA does."""
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """The seed of fine-tuning, and of the contexts of the suite `aoa`. By default 42 for `glue_2026`, and else 12."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """AdamW's highest rate in fine-tuning. By default 3e-5 for `glue_2026`, and 5e-5 for the suites of 2023."""
    batch_size: int | None = Field(default=None, ge=1, le=65_536)
    """The examples in a step of fine-tuning. By default 32 for `glue_2026` (16 for BoolQ and MultiRC), and else 64."""
    epochs: int | None = Field(default=None, ge=1, le=1000)
    """The greatest number of epochs of fine-tuning. By default 30 for WSC in `glue_2026`, and else 10."""
    max_tokens: int | None = Field(default=None, ge=8, le=65_536)
    """Fine-tuning cuts inputs to this, or to what the model takes. By default 512 for `glue_2026`, and else 128."""
    validate_every: int | None = Field(default=None, ge=1, le=10**9)
    """The number of steps between validations. By default an epoch's for `glue_2026`, and else 200."""
    patience: int | None = Field(default=None, ge=1, le=10**6)
    """Stop after this many validations without a gain of 0.001. By default never for `glue_2026`, and else 10."""
    precision: Literal["fp32", "bf16"] | None = None
    """Of the products in fine-tuning. Both protocols have `fp32`. `bf16` is faster on a device that has it."""
    contexts: int = Field(default=100, ge=1, le=100_000)
    """The greatest number of utterances in which a word's surprisal is measured, for age of acquisition."""
