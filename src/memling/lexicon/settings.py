"""Settings of lexicon learning, which pre-training shares, and of the segmentation test."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, field_validator, model_validator

from memling.corpus.settings import CorpusSettings
from memling.runs.classes import ClassSetting

Curve = Literal["linear", "exponential", "power", "base_level"]
Percepts = Literal["spans", "units", "parse"]
BackendName = Literal["auto", "plain"]
Primitives = Literal["characters", "symbols"]
MAX_PERCEPT_LENGTH = 120
"""The maximum number of primitives in a percept."""
THEORY_SETTINGS = (
    "slots", "unit_length", "forgetting", "percepts", "curve", "clock", "exponent", "floor", "interference", "gain",
    "threshold", "novelty", "vowels", "spacing", "pair_novelty", "onset_weight", "vowel_cost",
)  # fmt: skip
"""The settings that only the memory class reads."""
CONTEXT_SETTINGS = (
    "slots", "unit_length", "forgetting", "percepts", "curve", "floor", "threshold", "novelty", "vowels",
    "pair_novelty", "onset_weight", "vowel_cost",
)  # fmt: skip
"""The `THEORY_SETTINGS` that `memory=context` reads."""
COGMEMLM_SETTINGS = ("slots", "unit_length", "forgetting")
COUNTING_SETTINGS = ("slots",)
ALL_LINES_IN_ORDER = {"sample": 1.0, "order": "file"}


class TextSettings(CorpusSettings):
    """A corpus as written text."""

    punctuation: bool = True
    """Keep the commas and final marks of transcripts. Plain text always keeps its own."""


class ShapingSettings(TextSettings):
    """The text that a lexicon shapes, and the code that does it."""

    backend: BackendName = "auto"
    """`auto` shapes by compiled code. `plain` runs lexicon/shaping.py, which gives the same far more slowly."""


class LexiconSettings(TextSettings):
    """A theory of memory, and what it reads."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {},
        "parser": ALL_LINES_IN_ORDER
        | {
            "primitives": "symbols",
            "percepts": "units",
            "slots": [3],
            "clock": "percept",
            "forgetting": 0.05,
            "interference": 0.005,
            "gain": 0.5,
            "threshold": 1.0,
        },
        "best": ALL_LINES_IN_ORDER
        | {
            "memory": "context",
            "percepts": "parse",
            "slots": [4],
            "vowels": "auto",
            "curve": "exponential",
            "forgetting": 0.0015,
            "floor": 0.01,
            "threshold": 0.5,
            "novelty": 500.0,
        },
        "unigram": ALL_LINES_IN_ORDER
        | {
            "percepts": "parse",
            "slots": [4],
            "vowels": "auto",
            "curve": "exponential",
            "forgetting": 0.003,
            "interference": 1e-4,
        },
        "words": {"primitives": "symbols", "unit_length": 1, "sample": 1.0, "forgetting": 1e-4, "punctuation": False},
        "forward_tp": ALL_LINES_IN_ORDER | {"memory": "forward_tp", "slots": [1]},
        "backward_tp": ALL_LINES_IN_ORDER | {"memory": "backward_tp", "slots": [1]},
        "puddle": ALL_LINES_IN_ORDER | {"memory": "puddle", "slots": [1]},
        "cbl": ALL_LINES_IN_ORDER | {"memory": "cbl", "slots": [1], "primitives": "symbols", "punctuation": False},
    }

    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seed of every random choice."""
    memory: ClassSetting = "activation"
    """`activation` follows the settings below. `context` also learns which unit follows which. `cogmemlm` is the
    paper's rule alone, in plain Python. `forward_tp`, `backward_tp`, `puddle` and `cbl` are the learners of those
    presets. A class of your own is named as `module:Class`."""
    memory_options: dict[str, JsonValue] = {}
    """Keyword arguments for a `memory` class of your own, as in `{window = 3}`."""
    backend: BackendName = "auto"
    """`plain` runs the readable code in place of the fast code: for the memory, and in pre-training also for
    the shaping and the gradients. It is far slower."""
    slots: list[Annotated[int, Field(ge=1, le=40)]] = Field(default=[4, 5, 6, 7], min_length=1, max_length=20)
    """Working-memory slots in each stage. The length of this list is the number of stages."""
    unit_length: int = Field(default=3, ge=1, le=60)
    """Primitives in a slot, for `spans` and `parse`. A percept has at most `unit_length` x `slots` of them."""
    primitives: Primitives = "characters"
    """The smallest things read: `characters`, or `symbols` between spaces, such as phonemes, syllables or words."""
    percepts: Percepts = "spans"
    """`spans` of 2 to `unit_length` x `slots` primitives; 1 to `slots` known `units`; or the likeliest `parse`."""
    curve: Curve = "linear"
    """The shape of forgetting. `base_level` is ACT-R's sum over encounters, each of which fades by a power law."""
    forgetting: float = Field(default=0.001, ge=0, le=1)
    """The rate of forgetting: what an activation of 1 loses in the first step of the `clock`, to nine decimals."""
    clock: Literal["line", "percept"] = "line"
    """Whether forgetting follows each line or each percept."""
    exponent: float = Field(default=0.5, ge=0.01, le=100)
    """The exponent of the `power` and `base_level` curves."""
    spacing: float = Field(default=0.0, ge=0, le=10)
    """With `base_level`, an encounter's exponent grows by this times the activation that the percept already had."""
    floor: float = Field(default=0.1, ge=0, lt=1)
    """The activation at which a percept is removed, on the curves that never reach zero."""
    interference: float = Field(default=0.0, ge=0, le=1)
    """Further forgetting, each time that one of a percept's primitives is read in another."""
    gain: float = Field(default=1.0, ge=1e-6, le=10)
    """What a stored percept gains when it is met. A new one starts at 1."""
    threshold: float = Field(default=0.0, ge=0, le=1e6)
    """The activation from which a percept is read as a unit, in learning and in `lexicon test`. With
    `memory=context`, it is only the activation from which a unit is listed in the lexicon."""
    novelty: float = Field(default=300.0, ge=1e-3, le=1e9)
    """In a `parse`, the activation that all new units share."""
    vowels: str = ""
    """In a `parse`, every unit has one of these primitives. `auto` finds them from their alternation with the rest."""
    pair_novelty: float = Field(default=80.0, ge=1e-3, le=1e9)
    """With `memory=context`, the activation that all new pairs after a unit share. More makes context count less."""
    onset_weight: float = Field(default=0.4, ge=0, le=10)
    """With `memory=context`, how strongly a unit is expected to begin as utterances begin."""
    vowel_cost: float = Field(default=2.0, ge=0, le=10)
    """With `memory=context`, the cost in nats of each of a unit's `vowels` after the first."""
    sample: float = Field(default=0.1, gt=0, le=1)
    """Share of each stage's lines that the lexicon learns from."""
    order: Literal["shuffled", "file"] = "shuffled"
    """Order in which the sampled lines are read."""
    stages: dict[str, Annotated[list[PositiveInt], Field(min_length=1)]] = {}
    """Your own curriculum: the stages of each file or directory, as in `{speech = [1], books = [2, 3, 4]}`."""

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        stage_numbers = sorted({stage for stages in self.stages.values() for stage in stages})
        if self.stages and stage_numbers != list(range(1, len(self.slots) + 1)):
            raise ValueError(f"`stages` uses stages {stage_numbers}, but `slots` gives stages 1 to {len(self.slots)}")
        return self

    @model_validator(mode="after")
    def _check_percept_lengths(self) -> Self:
        sizes = [slots * self.unit_length for slots in self.slots]
        if self.percepts != "units" and not 2 <= min(sizes) <= max(sizes) <= MAX_PERCEPT_LENGTH:
            raise ValueError(f"`slots` x `unit_length` must be from 2 to {MAX_PERCEPT_LENGTH}, not {sizes}")
        return self

    @model_validator(mode="after")
    def _check_memory_settings(self) -> Self:
        if self.spacing and self.curve != "base_level":
            raise ValueError(f"`spacing` needs curve=base_level, not curve={self.curve}")
        for key in ("pair_novelty", "onset_weight", "vowel_cost"):
            if self.memory in ("activation", "cogmemlm") and getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"`{key}` needs memory=context, as in preset `best`")
        if self.memory == "context" and (self.percepts, self.curve) != ("parse", "exponential"):
            raise ValueError(
                "memory=context, as in preset `best`, needs percepts=parse and curve=exponential. "
                "Preset `unigram` is a parse that takes any curve"
            )
        return self


class SegmentationSettings(LexiconSettings):
    """Every line is read, in order. The notation of the gold corpus decides what the primitives are."""

    punctuation: bool = False
    """Keep the commas and final marks of transcripts. Plain text always keeps its own."""
    sample: float = Field(default=1.0, gt=0, le=1)
    """Share of the lines that the lexicon learns from. All are scored."""
    order: Literal["shuffled", "file"] = "file"
    """Order in which the lines are read."""
    seeds: int = Field(default=5, ge=1, le=1000)
    """The number of learners, whose seeds count up from `seed`. An interval needs at least two."""
    save_text: bool = False
    """Keep the whole gold corpus and its segmentation in the run, as the table `segmented`."""
    phonemes: bool = True
    """From a table that has IPA-CHILDES's column `ipa_transcription`, segment that in place of the spelling."""
    word_separator: str | None = None
    """What parts the words. By default it is `;eword`, `WORD_BOUNDARY` or `|` where that occurs, or else a space."""
    phone_separator: str | None = None
    """What parts the symbols of a word, or `""` if each character is one. By default it is a space where the words
    have a mark, and otherwise `""`."""
    syllable_separator: str = ";esyll"
    """A mark between syllables, which is ignored."""

    @field_validator("word_separator", "phone_separator", "syllable_separator")
    @classmethod
    def _strip_separator(cls, separator: str | None) -> str | None:
        if separator is None or separator == " ":
            return separator
        if separator.isspace():
            raise ValueError("tabs and repeated spaces are read as one space, so use a visible mark")
        return separator.strip()

    @model_validator(mode="after")
    def _check_separators(self) -> Self:
        separators = [mark for mark in (self.word_separator, self.phone_separator, self.syllable_separator) if mark]
        if self.word_separator == "":
            raise ValueError("`word_separator` cannot be empty")
        if len(set(separators)) < len(separators):
            raise ValueError("`word_separator`, `phone_separator` and `syllable_separator` must differ")
        return self

    @model_validator(mode="after")
    def _reject_stages(self) -> Self:
        if self.stages:
            raise ValueError("the stages of a gold corpus are its consecutive parts, so `stages` cannot be set")
        return self


def select_memory_settings(values: Mapping[str, Any], *, has_lexicon: bool = True) -> dict[str, Any]:
    """Return a run's stored settings without those that its memory never reads. This imports no user class.

    If `has_lexicon` is false, all the settings of lexicon learning are dropped. `seed`, `backend`, `slots` and `stages`
    are always returned, since pre-training reads them itself.
    """
    if has_lexicon:
        unused_keys = set(THEORY_SETTINGS) - _select_theory_keys(values)
    else:
        unused_keys = {*THEORY_SETTINGS, "memory", "memory_options", "primitives", "sample", "order"} - {"slots"}
    return {key: value for key, value in values.items() if key not in unused_keys}


def _select_theory_keys(values: Mapping[str, Any]) -> set[str]:
    """Return the `THEORY_SETTINGS` that the memory reads. A user's class may read any of them."""
    match values["memory"]:
        case "activation":
            is_read = {
                "unit_length": values["percepts"] != "units",
                "novelty": values["percepts"] == "parse",
                "vowels": values["percepts"] == "parse",
                "floor": values["curve"] != "linear",
                "exponent": values["curve"] in ("power", "base_level"),
                "spacing": values["curve"] == "base_level",
            } | dict.fromkeys(("pair_novelty", "onset_weight", "vowel_cost"), False)
            return {key for key in THEORY_SETTINGS if is_read.get(key, True)}
        case "context":
            return {key for key in CONTEXT_SETTINGS if key != "vowel_cost" or values["vowels"]}
        case "cogmemlm":
            return set(COGMEMLM_SETTINGS)
        case "forward_tp" | "backward_tp" | "puddle" | "cbl":
            return set(COUNTING_SETTINGS)
    return set(THEORY_SETTINGS)


def get_learner_name(settings: Mapping[str, Any], settings_class: type[LexiconSettings] = LexiconSettings) -> str:
    """Return the nearest preset of `settings_class`, or a user's class name, and the settings that differ from it."""
    presets = {name: settings_class.resolve(name).model_dump(mode="json") for name in settings_class.presets}
    candidates = {name: preset for name, preset in presets.items() if preset["memory"] == settings["memory"]}
    if not candidates:
        candidates = {settings["memory"]: next(iter(presets.values()))}
    changes = {name: _format_differences(settings, preset) for name, preset in candidates.items()}
    nearest = min(changes, key=lambda name: len(changes[name]))
    return ", ".join([nearest, *changes[nearest]])


def _format_differences(settings: Mapping[str, Any], preset: Mapping[str, Any]) -> list[str]:
    changed = {key: settings[key] for key in THEORY_SETTINGS if key in settings and settings[key] != preset[key]}
    if settings["primitives"] == "symbols" and not settings["vowels"]:
        # Among words or syllables, a learner that needs vowels is still the same learner without them.
        changed.pop("vowels", None)
    values = changed | settings["memory_options"]
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
