"""Settings for loading a language model, and for scoring sentences and words with it."""

from typing import Any, Literal

from pydantic import Field, field_validator

from memling.runs.settings import ReadingSettings

ModelKind = Literal["masked", "causal", "mntp"]
StartToken = Literal["document", "bos", "eos", "tokenizer"]


class ModelSettings(ReadingSettings):
    kind: Literal["auto", "masked", "causal", "mntp"] = "auto"
    """How the model predicts a token. A kind that the model's behaviour contradicts is refused."""
    trust_remote_code: bool = False
    """Run the Python code that comes with a model."""


class ScoreSettings(ModelSettings):
    pll: Literal["original", "within_word"] = "original"
    """Whether a masked model has each token masked alone, or together with the later tokens of its word."""
    leading_space: bool | None = None
    """Put a space before each sentence. By default, only the BabyLM 2023 tasks get one, as in their protocol."""
    start_token: StartToken | None = None
    """The token before a causal model's text. `document`, the default, is the one that precedes the model's documents.
    `tokenizer` adds none unless the tokenizer does. BabyLM's 2026 tasks default to it, and those of 2023 to `eos`."""


class SurprisalSettings(ModelSettings):
    columns: dict[Literal["word", "text", "position", "space_after"], str] = {}
    """Your headers for the words, their texts, their positions and the spaces after them, as in `{word = "Token"}`."""
    by: list[str] = []
    """Further columns that tell texts apart, such as the condition."""
    ignore_columns: list[str] = []
    """Columns that say nothing about which text a word is in, or where. They are only copied to the output."""
    spacing: Literal["printed", "spaces", "none"] = "printed"
    """How a text's cells are joined. `printed` puts no space before `,` or after `well-`, or between Chinese words."""
    window: int | None = Field(default=None, ge=8, le=10**6)
    """The maximum number of tokens in one input. By default as many as the model was trained on, up to 2,048."""
    min_context: int | None = Field(default=None, ge=1, le=10**6)
    """The tokens of context that a word keeps when the window slides on. By default half of what a window holds."""
    leading_space: bool = False
    """Put a space before each text, so that its first word has the tokens that it has elsewhere."""
    start_token: StartToken = "document"
    """The token before a causal model's text. `document` is the one that precedes the model's documents."""
    prefix: str = ""
    """What the names of the added columns start with, so that a table can hold those of several models."""

    @field_validator("by", "ignore_columns", mode="before")
    @classmethod
    def _wrap_single_column(cls, columns: Any) -> Any:
        return [columns] if isinstance(columns, str) else columns
