"""Settings of sentence recall. The defaults are preset `paper`, and follow the paper except for `validation`."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_serializer,
    field_validator,
    model_validator,
)

from memling.corpus.settings import CorpusSettings
from memling.errors import InputError
from memling.runs.classes import get_class_name
from memling.stimuli.settings import StimuliSettings
lazy from memling.recall.models import ARCHITECTURES

TRAINING_SHARE = 0.8
MAX_MODELS = 1000
MAX_ARCHITECTURES = 12
MAX_SAVED_MODELS = 20_000

UnknownStimuli = Literal["set_aside", "hear"]


class ModelSpec(NamedTuple):
    """One model of the grid: its capacity, and its number among the runs of that capacity."""

    hidden: int
    number: int
    child: str = ""
    """The child on whose input the model is trained, with `by_child`."""
    architecture: str = ""
    """The name of its architecture, if the run has several."""

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.architecture, self.child, f"h{self.hidden}r{self.number}"]))

    @property
    def key(self) -> tuple[int | str, ...]:
        """The labels of the model's random streams. Models that differ only in architecture get the same samples."""
        return (self.hidden, self.number, self.child) if self.child else (self.hidden, self.number)


class PresentationSettings(StimuliSettings):
    """How stimuli are read, presented and scored."""

    any_shared_start: bool = False
    """Where `scored` is not given, score the start that an item's texts share, even if they part before the end."""
    unknown_stimuli: UnknownStimuli = "set_aside"
    """A stimulus with a word that the models do not know is `set_aside`, or they `hear` that word as unknown."""
    score: str = "word_accuracy"
    """The graded score that the report analyses."""
    by: list[str] = Field(default_factory=list)
    """Columns of the stimuli whose levels the report compares. By default, the factors or else `condition`."""


class RetestSettings(PresentationSettings):
    """Settings of `recall test`. All else is as in the run whose models are tested."""

    epochs: Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    """The saved epochs at which to test the models. By default, all."""


class RecallSettings(PresentationSettings, CorpusSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {},
        # With teacher forcing and without padding, a model learns in about half the epochs.
        "quick": {"hidden": [40, 60], "runs": 2, "epochs": 100, "teacher_forcing": True, "encoder_padding": False},
    }
    # Their defaults depend on a run's initial size, so an extended run keeps them.
    inherited_keys: ClassVar[Collection[str]] = ("save_every", "save_runs")

    seed: NonNegativeInt = 0
    """Seed of every random choice. A run's draws depend on it, the capacity and the run's number alone."""
    architecture: str | type | Annotated[list[str | type], Field(min_length=1, max_length=MAX_ARCHITECTURES)] = "lstm"
    """`lstm`, `gru`, `srn`, `attention`, `transformer`, your own class (or `module:Class`), or a list of these."""
    backend: Literal["auto", "plain"] = "auto"
    """`auto` trains by the fastest back end that suits the model. `plain` uses autograd and `torch.optim` alone."""
    hidden: list[Annotated[int, Field(ge=1, le=2048)]] = Field(default=[30, 40, 50, 60], min_length=1)
    """The capacities: the number of cells in the encoder, and in the decoder."""
    runs: int = Field(default=10, ge=1, le=MAX_MODELS)
    """Models trained at each capacity. The whole grid may have 1,000."""
    epochs: int = Field(default=500, ge=1, le=100_000)
    """Epochs of training, at most 100,000."""
    test_every: PositiveInt = 10
    """Epochs between tests on the stimuli. The last epoch is always tested."""
    epoch_utterances: int = Field(default=10_000, ge=5, le=1_000_000)
    """Utterances drawn for an epoch: 80% to train on, 20% to validate."""
    by_child: bool = False
    """Train each capacity's runs for each child, on that child's input alone. All share one vocabulary."""
    input_order: Literal["random", "age"] = "random"
    """With `age`, an epoch draws only from the speech up to an age, which rises over `age_epochs`."""
    age_epochs: PositiveInt | None = None
    """The epoch by which input in order of age has reached the oldest transcripts. By default, the last."""
    validation: Literal["held_out", "epoch"] = "held_out"
    """`held_out` validates on utterances that are never trained on. `epoch` uses any, as the paper does."""
    max_words: int = Field(default=15, ge=1, le=100)
    """Longer utterances are left out."""
    min_count: PositiveInt = 5
    """Words seen less often are unknown."""
    unknown: Literal["random", "placeholder"] = "random"
    """What stands for an unknown word: a random word of the vocabulary, or one placeholder."""
    embedding: int = Field(default=50, ge=1, le=2048)
    """Size of a word's embedding."""
    batch_size: int = Field(default=64, ge=1, le=10_000)
    """Utterances in a step. The paper does not say."""
    learning_rate: PositiveFloat = 1e-3
    """Rate of the optimiser. The paper does not say."""
    optimiser: Literal["rmsprop", "adam", "sgd"] = "rmsprop"
    """Each has the defaults that it has in Keras, but for its rate. The paper names none."""
    teacher_forcing: bool = False
    """In training, feed the decoder the right words. If false, it is fed its own best ones, as the paper says."""
    encoder_padding: bool = True
    """The encoder also reads the padding that follows an utterance, up to `max_words`."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """Of the output layer's products in training. `auto` takes bf16 where the device is faster with it."""
    state_noise: float = Field(default=0.0, ge=0, le=100)
    """Standard deviation of the Gaussian noise that is added to the encoder's state as the decoder gets it."""
    state_decay: float = Field(default=0.0, ge=0, le=1)
    """The share of the encoder's state that fades between hearing and speaking, before any noise is added."""
    hearing: Literal["words", "chunks", "both"] = "words"
    """What the encoder hears. With a lexicon the default is `both`, which trains each model twice and compares."""
    save_every: PositiveInt | None = None
    """Epochs between saved copies of a model. By default, every test, or every 5th, 10th or 50th to fit into 4 GB."""
    save_runs: NonNegativeInt | None = None
    """How many runs of each capacity are saved that often. By default, all. Every model is saved at the last epoch."""

    @property
    def selects_by_child(self) -> bool:
        return self.by_child or super().selects_by_child

    @property
    def selects_by_age(self) -> bool:
        return self.input_order == "age" or super().selects_by_age

    @property
    def architectures(self) -> dict[str, str | type]:
        """The entries of `architecture`, by their names in the tables."""
        architectures = self.architecture if isinstance(self.architecture, list) else [self.architecture]
        return {_get_short_name(architecture): architecture for architecture in architectures}

    @property
    def only_architecture(self) -> str | type:
        """The single architecture of settings that `select_architecture` returned."""
        (architecture,) = self.architectures.values()
        return architecture

    def get_architecture_name(self, spec: ModelSpec) -> str:
        return spec.architecture or _get_short_name(self.only_architecture)

    def select_architecture(self, spec: ModelSpec) -> Self:
        """Return a copy whose `architecture` is only that of `spec`."""
        return self.model_copy(update={"architecture": self.architectures[self.get_architecture_name(spec)]})

    def fill_corpus_settings(self, children: Sequence[str]) -> Self:
        """Return a copy with `child` set to the corpus's `children`, and the default of `age_epochs` filled in."""
        updates: dict[str, Any] = {}
        if self.by_child:
            updates["child"] = ",".join(children)
        if self.input_order == "age":
            updates["age_epochs"] = self.age_epochs or self.epochs
        settings = self.model_copy(update=updates)
        settings.check_limits()
        return settings

    @property
    def model_specs(self) -> list[ModelSpec]:
        architectures = list(self.architectures) if len(self.architectures) > 1 else [""]
        grid = product(architectures, self.hidden, self._children, range(1, self.runs + 1))
        return [ModelSpec(hidden, number, child, architecture) for architecture, hidden, child, number in grid]

    @property
    def _children(self) -> list[str]:
        return self.child.split(",") if self.by_child and self.child else [""]

    @property
    def training_utterance_count(self) -> int:
        """The number of utterances that an epoch trains on."""
        return int(TRAINING_SHARE * self.epoch_utterances)

    @property
    def step_count(self) -> int:
        """The number of training steps of each model."""
        return self.epochs * math.ceil(self.training_utterance_count / self.batch_size)

    @property
    def periodically_saved_specs(self) -> list[ModelSpec]:
        return [spec for spec in self.model_specs if self._is_saved_periodically(spec)]

    def is_saved(self, spec: ModelSpec, epoch: int) -> bool:
        is_due = epoch % (self.save_every or self.test_every) == 0
        return epoch == self.epochs or (is_due and self._is_saved_periodically(spec))

    def _is_saved_periodically(self, spec: ModelSpec) -> bool:
        return self.save_runs is None or spec.number <= self.save_runs

    @property
    def test_epochs(self) -> list[int]:
        return [*range(self.test_every, self.epochs, self.test_every), self.epochs]

    @field_validator("hidden")
    @classmethod
    def _check_distinct_capacities(cls, hidden: list[int]) -> list[int]:
        if len(set(hidden)) < len(hidden):
            raise ValueError("list each capacity once, and use `runs` to repeat it")
        return hidden

    @field_validator("architecture")
    @classmethod
    def _parse_architectures(cls, architecture: str | type | list[str | type]) -> str | type | list[str | type]:
        if isinstance(architecture, str):
            # A shell strips the quotes from ["lstm", "gru"].
            architecture = [name.strip() for name in architecture.strip("[]").split(",")]
        entries = architecture if isinstance(architecture, list) else [architecture]
        architectures = [_normalize_architecture(entry) for entry in entries]
        if len({_get_short_name(entry).lower() for entry in architectures}) < len(architectures):
            raise ValueError("list each architecture once, and give each class of your own a name of its own")
        return architectures if len(architectures) > 1 else architectures[0]

    @field_serializer("architecture", when_used="json")
    def _serialize_architectures(self, architecture: str | type | list[str | type]) -> str | list[str]:
        return (
            list(map(get_class_name, architecture)) if isinstance(architecture, list) else get_class_name(architecture)
        )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.age_epochs is not None and self.input_order != "age":
            raise ValueError("`age_epochs` needs input_order=age")
        self.check_limits()
        return self

    def check_limits(self) -> None:
        model_count = len(self.architectures) * len(self.hidden) * len(self._children) * self.runs
        if model_count > MAX_MODELS:
            raise InputError(
                f"The capacities, runs, architectures and children make {model_count:,} models, and the limit is "
                f"{MAX_MODELS:,}. Lower `runs`, or choose fewer of the others"
            )
        if self.save_every is None:
            return
        saved_count = model_count + len(self.periodically_saved_specs) * ((self.epochs - 1) // self.save_every)
        if saved_count > MAX_SAVED_MODELS:
            raise InputError(
                f"The run would save {saved_count:,} copies of its models, and the limit is {MAX_SAVED_MODELS:,}. "
                "Raise `save_every`, or lower `save_runs`"
            )


def _normalize_architecture(architecture: str | type) -> str | type:
    """Replace a built-in class by its name in `ARCHITECTURES`."""
    if isinstance(architecture, str):
        return architecture
    return next((name for name, model in ARCHITECTURES.items() if model is architecture), architecture)


def _get_short_name(architecture: str | type) -> str:
    """Return a built-in architecture's name, or a custom class's name without its module."""
    return re.split("[:.]", get_class_name(architecture))[-1]


def load_stored_settings(manifest: Mapping[str, Any]) -> RecallSettings:
    """Return a run's settings without validation, since the limits may have changed since it was created."""
    return RecallSettings.model_construct(**manifest["settings"])
