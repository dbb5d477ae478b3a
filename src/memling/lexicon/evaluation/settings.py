"""Settings of forced choice, of production, and of the artificial languages that forced choice tests."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from memling.lexicon.settings import MAX_PERCEPT_LENGTH, LexiconSettings
from memling.runs.settings import ReadingSettings


class SymbolSettings(LexiconSettings):
    """A test whose primitives are syllables or words. Each of those has a vowel, so no preset looks for vowels."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        name: {**values, "primitives": "symbols", "vowels": ""} for name, values in LexiconSettings.presets.items()
    }

    punctuation: bool = False
    """Keep the commas and final marks of transcripts. Plain text always keeps its own."""
    sample: float = Field(default=1.0, gt=0, le=1)
    """Share of the lines that the learner reads."""
    order: Literal["shuffled", "file"] = "file"
    """Order in which the lines are read."""

    @model_validator(mode="after")
    def _reject_stages(self) -> Self:
        if self.stages:
            raise ValueError("the stages of a test are consecutive parts of its text, so `stages` cannot be set")
        return self


class ChoiceSettings(SymbolSettings):
    """An experiment lasts minutes, so by default working memory does not grow."""

    # The threshold of `best` only keeps weak units out of its lexicon, and a choice has to weigh those too.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **SymbolSettings.presets,
        "best": {**SymbolSettings.presets["best"], "threshold": 0.0},
    }

    slots: list[Annotated[int, Field(ge=1, le=40)]] = Field(default=[4], min_length=1, max_length=20)
    """Working-memory slots in each stage. The stages are consecutive parts of a stream's lines."""
    seeds: int = Field(default=20, ge=1, le=10_000)
    """The number of participants who hear each stream. Their seeds count up from `seed`."""


class ProductionSettings(SymbolSettings):
    """Each child's learner hears all that is said in the child's transcripts, in order."""

    speakers: str = "all"
    """Whose utterances the learner hears. They must include the child's own."""
    seeds: int = Field(default=3, ge=1, le=1000)
    """The number of learners for each child, whose seeds count up from `seed`."""
    shortest: int = Field(default=2, ge=2, le=MAX_PERCEPT_LENGTH)
    """The fewest words in an utterance that is attempted."""
    longest: int = Field(default=40, ge=2, le=MAX_PERCEPT_LENGTH)
    """The most words in an utterance that is attempted. Longer ones are only heard."""
    save_text: bool = False
    """Keep the children's utterances in the run, as the column `utterance` of the table `attempts`."""

    @property
    def selects_by_child(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check_reading_order(self) -> Self:
        if (self.sample, self.order, self.primitives) != (1, "file", "symbols"):
            raise ValueError("production reads all the words in order, so `sample`, `order` and `primitives` are fixed")
        if self.shortest > self.longest:
            raise ValueError(f"shortest={self.shortest} is above longest={self.longest}")
        return self


class LanguageSettings(ReadingSettings):
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seed of the order of the words, and of the draw of the foils."""
    repetitions: int = Field(default=45, ge=1)
    """How often each line of the word list occurs in a stream."""
    streams: int = Field(default=10, ge=1, le=1000)
    """The number of streams, each in another order."""
    utterance_lengths: list[Annotated[int, Field(ge=1, le=10_000)]] = []
    """The numbers of words between pauses, one of which is drawn for each utterance. By default there are no pauses."""
    foils: int = Field(default=12, ge=1, le=100)
    """The most part-words, and the most phantom words, of each length."""
    separator: str = Field(default=" ", min_length=1)
    """What parts the syllables of a word in the list."""
