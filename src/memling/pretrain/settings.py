"""Settings of pre-training. The defaults are preset `small`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from memling.corpus.settings import DocumentBreak, SpeakerTags
from memling.errors import InputError
from memling.files.paths import PathArg
from memling.lexicon.settings import LexiconSettings
from memling.runs.classes import ClassSetting

MAX_STEPS = 10_000_000
PASSAGE_ROW_TOKENS = 512
MAX_PARAMETERS = 2_000_000_000
DEFAULT_SHAPED_SHARES = {"text": 1.0, "tokens": 0.1}
MIN_VOCABULARY_SIZE, MAX_VOCABULARY_SIZE = 261, 500_000
VocabularySize = Annotated[int, Field(ge=MIN_VOCABULARY_SIZE, le=MAX_VOCABULARY_SIZE)]


class TokenizerSettings(LexiconSettings):
    curriculum: bool = True
    """Train stage by stage. If false, there is one shuffled stage with the last lexicon and tokenizer."""
    tokenizer: str = Field(default="bpe", min_length=1)
    """`bpe` is learned from the corpus, and `lexicon` is made of the memory's percepts. Anything else is the path of
    your own tokenizer.json, model directory or run, which every stage then uses at the size that it has."""
    multiword_tokens: bool = True
    """With `tokenizer=lexicon`, let a token cross a space, as percepts do. If false, tokens stay within words."""
    staged_vocabulary: bool = True
    """Give each stage its own tokenizer. If false, every stage uses the last one."""
    vocabulary_sizes: list[VocabularySize] = [10_000, 20_000, 30_000, 40_000]
    """The maximum number of tokens in each stage's tokenizer, counting the 256 bytes and 5 special tokens."""
    vocabulary_size: int | None = Field(default=None, ge=MIN_VOCABULARY_SIZE, le=MAX_VOCABULARY_SIZE)
    """One size for every stage's tokenizer, instead of `vocabulary_sizes`."""

    @property
    def stage_count(self) -> int:
        return len(self.slots) if self.curriculum else 1

    @property
    def stage_vocabulary_sizes(self) -> list[int]:
        return [self.vocabulary_size] * len(self.slots) if self.vocabulary_size else self.vocabulary_sizes

    @property
    def tokenizer_path(self) -> Path | None:
        """The path of a custom tokenizer, or None if one is to be learned."""
        return None if self.tokenizer in ("bpe", "lexicon") else Path(self.tokenizer).expanduser()

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _convert_tokenizer_to_string(cls, tokenizer: object) -> object:
        if not isinstance(tokenizer, os.PathLike):
            return tokenizer
        path = os.fspath(tokenizer)
        return f"./{path}" if path in ("bpe", "lexicon") else path


class PretrainSettings(TokenizerSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "small": {},
        "tiny": {
            "layers": 2,
            "width": 64,
            "heads": 2,
            "vocabulary_sizes": [1000, 2000, 3000, 4000],
            "batch_tokens": 2048,
            "learning_rate": 2e-3,
            "dropout": 0.0,
            "epochs": 0.5,
        },
        "paper": {
            "layers": 12,
            "width": 768,
            "heads": 12,
            "row_tokens": 512,
            "batch_tokens": 256 * 512,
            "learning_rate": 1e-4,
            "epochs": 100,
        },
        "strong": {
            "curriculum": False,
            "shaping": "off",
            "architecture": "modernbert",
            "objective": "hybrid",
            "context": "passage",
            "row_tokens": 512,
            "early_lengths": [32, 128],
            "vocabulary_sizes": [16_384] * 4,
            "optimiser": "muon",
            "learning_rate": 6e-3,
            "weight_decay": 0.1,
            "mask_rate": 0.3,
            "epochs": 10,
        },
    }

    speaker_tags: SpeakerTags = "keep"
    """`keep` trains on a text file whole, with tags such as `*MOT:`, as BabyLM counts it. `read` selects by them."""
    stage_order: Literal["rising", "reversed", "random"] = "rising"
    """The curriculum's controls: the stages in reverse, or the lines assigned to them at random."""
    shaping: Literal["text", "tokens", "off"] = "text"
    """Train on the coarse and fine views as well as the original. `text` is the paper's: it inserts a space at each
    cut, as in `end ed`. `tokens` is ours: it forces a token boundary there, and adds no space."""
    shaped_share: float | None = Field(default=None, gt=0, le=1)
    """Share of the lines that are also seen in both views. By default all for `text`, and a tenth for `tokens`."""
    cuts: Literal["lexicon", "random"] = "lexicon"
    """Shaping's control: as many cuts in each line as the lexicon makes, at random positions."""
    save_text: bool = False
    """Quote a few lines of the corpus in the table `examples` and the report, instead of invented sentences."""
    context: Literal["line", "passage"] = "line"
    """What a token can attend to: its own `line`, or a `passage` of running text within its document."""
    document_break: DocumentBreak = "blank_line"
    """For passages, what ends a document: a `blank_line` as well as the end of a file, or only the end of a `file`."""
    document_heading: str | None = None
    """For passages, a line that starts with this text, such as `= = =`, begins a new document."""
    early_lengths: list[Annotated[int, Field(ge=8, le=8192)]] = [128, 256]
    """For passages, the tokens in a row early in the run, before it grows to `row_tokens`. None exceeds that."""
    early_until: list[Annotated[float, Field(gt=0, lt=1)]] = [0.7, 0.9]
    """For each of `early_lengths`, the share of the run's steps at which it ends."""
    line_order: Literal["shuffled", "given"] = "shuffled"
    """`given` reads each stage's lines in the corpus's own order, in every epoch."""
    architecture: Literal["roberta", "modernbert", "llama"] = "roberta"
    """The kind of model. `objective=causal` always trains a Llama."""
    transformers_config: str | None = None
    """A Hugging Face config.json, whose model replaces `architecture` and its sizes. It trains slowly."""
    trust_remote_code: bool = False
    """Run the Python code that the `auto_map` of `transformers_config` names."""
    objective: ClassSetting = "masked"
    """What the model learns to predict: `masked`, `causal`, `hybrid`, or a class of your own as `module:Class`."""
    causal_share: float = Field(default=1 / 16, ge=0, le=15 / 16)
    """For `hybrid`, the share of the rows that are causal. The others are masked."""
    layers: int = Field(default=8, ge=1, le=100)
    """Transformer layers."""
    width: int = Field(default=384, ge=1, le=8192)
    """Size of a token's state. The feed-forward layers are four times as wide, or 8/3 if gated."""
    heads: int = Field(default=6, ge=1, le=128)
    """Attention heads."""
    dropout: float = Field(default=0.1, ge=0, le=0.9)
    """Dropout of states and of attention weights."""
    row_tokens: int = Field(default=128, ge=8, le=8192)
    """Tokens in a packed row, which is the longest text that the model trains on. For passages the default is 512."""
    max_tokens: int | None = Field(default=512, ge=8, le=8192)
    """The longest input that the saved model takes, if that is more than `row_tokens`."""
    batch_tokens: int = Field(default=128 * 128, ge=1, le=8192 * 512)
    """Tokens in a step: a multiple of `row_tokens`. A step too large for the device is split into micro-batches."""
    mask_rate: float = Field(default=0.15, gt=0, le=1)
    """Share of tokens to predict. Of those, 80% are masked, 10% replaced at random and 10% kept."""
    final_mask_rate: float | None = Field(default=None, gt=0, le=1)
    """If set, the share moves linearly from `mask_rate` to this over the run."""
    masking: Literal["token", "word"] = "token"
    """`word` predicts all the tokens of a word, or none."""
    epochs: float = Field(default=2.0, gt=0, le=10_000)
    """Passes over each stage, with all its views. May be a fraction."""
    steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    """Total steps, instead of `epochs`; shared among the stages by their size."""
    words: int | None = Field(default=None, ge=1, le=10**13)
    """Total words to see, instead of `epochs`, counting each view and each repeat. The run never exceeds it."""
    view_words: Literal["spaces", "original"] = "spaces"
    """How a shaped view's words count as seen: split at its own `spaces`, as BabyLM counts, or as the `original`'s."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """Muon updates the layers' matrices, and leaves the rest to AdamW."""
    learning_rate: PositiveFloat = 7e-4
    """Peak rate. Each stage warms up to it, then falls linearly to zero."""
    muon_learning_rate: PositiveFloat | None = None
    """Muon's peak rate, if it is not `learning_rate`. Its updates are scaled to the size of AdamW's."""
    warmup: float = Field(default=0.06, ge=0, le=1)
    """Share of each stage's steps spent warming up."""
    weight_decay: float = Field(default=0.01, ge=0)
    """Weight decay of the matrices; biases and norms have none."""
    average_decay: float = Field(default=0.0, ge=0, lt=1)
    """If above 0, validate and save a moving average of the weights, which keeps this share of itself at each step."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The dtype of the activations. `auto` is bf16 where the device has it. The weights are always fp32."""
    validation: float = Field(default=0.005, ge=0, le=0.5)
    """Share of the lines held out from the model's training, up to 5,000 lines."""
    validation_file: str | None = None
    """A file or directory of text to validate on. No line of the corpus is then held out."""
    checkpoints: bool = False
    """Also save the model at BabyLM's marks of words seen, as `checkpoints/chck_1M` and so on."""

    @classmethod
    def resolve(
        cls, preset: str | None = None, config: PathArg | None = None, overrides: Mapping[str, Any] | None = None
    ) -> Self:
        settings = super().resolve(preset, config, overrides)
        if (overrides or {}).get("architecture", settings.architecture) != settings.architecture:
            raise InputError("objective=causal always trains a Llama. Leave `architecture` unset.")
        return settings

    @property
    def max_input_tokens(self) -> int:
        return max(self.row_tokens, self.max_tokens or 0)

    @property
    def row_lengths(self) -> list[int]:
        """Every row length that the run may use, in ascending order."""
        early = self.early_lengths if self.context == "passage" else []
        return sorted({min(length, self.row_tokens) for length in (*early, self.row_tokens)})

    @property
    def uses_lexicon(self) -> bool:
        return self.shaping != "off" or self.tokenizer == "lexicon"

    @property
    def is_plain(self) -> bool:
        """Whether each step is one ordinary backward pass, in fp32."""
        return self.backend == "plain" or self.transformers_config is not None

    @property
    def batch_rows(self) -> int:
        return self.batch_tokens // self.row_tokens

    @property
    def effective_shaped_share(self) -> float:
        """The share of lines that are also seen in the shaped views, whether or not `shaped_share` is set."""
        if self.shaping == "off":
            return 0.0
        return self.shaped_share or DEFAULT_SHAPED_SHARES[self.shaping]

    @property
    def layer_parameters(self) -> int:
        """The approximate parameter count of the Transformer layers: a third attention, the rest feed-forward."""
        return 12 * self.layers * self.width**2

    @field_validator("validation_file", "transformers_config", mode="before")
    @classmethod
    def _convert_path_to_string(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("words", mode="before")
    @classmethod
    def _convert_float_to_int(cls, value: Any) -> Any:
        """Accept a budget written as 1e8."""
        return int(value) if isinstance(value, float) and value.is_integer() else value

    @model_validator(mode="before")
    @classmethod
    def _set_implied_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("context") == "passage":
            values = {"row_tokens": PASSAGE_ROW_TOKENS, **values}
        if values.get("objective") == "causal":
            values = {**values, "architecture": "llama"}
        return values

    @model_validator(mode="after")
    def _check_schedules(self) -> Self:
        if len(self.early_lengths) != len(self.early_until) or self.early_until != sorted(self.early_until):
            raise ValueError(
                f"`early_until` ({self.early_until}) must have one entry for each of `early_lengths` "
                f"({self.early_lengths}), in rising order"
            )
        if self.steps and self.words:
            raise ValueError(f"`steps` ({self.steps}) and `words` ({self.words}) are both budgets. Set only one")
        if self.words and self.words < self.stage_count * self.row_tokens:
            raise ValueError(f"`words` must be at least {self.stage_count * self.row_tokens}, a row for each stage")
        if self.is_plain and self.precision == "bf16":
            raise ValueError("backend=plain and `transformers_config` train in fp32. Leave `precision` unset")
        return self

    @model_validator(mode="after")
    def _check_parameter_count(self) -> Self:
        parameters = self.layer_parameters + max(self.stage_vocabulary_sizes, default=0) * self.width
        if parameters > MAX_PARAMETERS:
            raise ValueError(
                f"the model would have about {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Lower `width`, `layers` or `vocabulary_sizes`"
            )
        return self

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if len(self.stage_vocabulary_sizes) != len(self.slots):
            raise ValueError(
                f"`vocabulary_sizes` and `slots` must have the same length, one entry a stage, but have "
                f"{len(self.stage_vocabulary_sizes)} and {len(self.slots)} entries"
            )
        if self.primitives == "symbols":
            raise ValueError("shaping cuts inside words, so pre-training needs characters as its `primitives`")
        if self.width % self.heads:
            raise ValueError(f"`width` ({self.width}) must be a multiple of `heads` ({self.heads})")
        if self.architecture != "roberta" and self.width // self.heads % 2:
            raise ValueError(f"rotary positions need an even `width` / `heads`, not {self.width} / {self.heads}")
        if self.batch_tokens % self.row_tokens:
            raise ValueError(
                f"`batch_tokens` must be a multiple of `row_tokens` ({self.row_tokens}), not {self.batch_tokens}"
            )
        if self.steps and self.steps < self.stage_count:
            raise ValueError(f"`steps` must be at least {self.stage_count}, one for each stage, not {self.steps}")
        return self
