"""Settings of the demo."""

from pydantic import Field, NonNegativeInt

from memling.runs.settings import Settings


class DemoSettings(Settings):
    seed: NonNegativeInt = 0
    lines_per_level: int = Field(default=15_000, ge=100, le=1_000_000)
    pairs_per_task: int = Field(default=200, ge=1, le=10_000)
    pretrain_steps: int = Field(default=3000, ge=4, le=1_000_000)
    recall_epochs: int = Field(default=12, ge=1, le=1000)
