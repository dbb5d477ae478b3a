"""Settings of reading, auditing and designing stimuli."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from memling.corpus.settings import CorpusSettings
from memling.runs.settings import ReadingSettings

Length = Annotated[int, Field(ge=3, le=15)]


class StimuliSettings(ReadingSettings):
    """Base of the settings of each job that reads stimuli."""

    factors: list[str] = Field(default_factory=list)
    """Columns of the stimuli whose levels together make up a condition, in place of a `condition` column."""


class MatchingSettings(CorpusSettings):
    tolerance: float = Field(default=2.0, ge=1)
    """The largest factor between the counts of an item's final words, and between those of its final bigrams."""


class AuditSettings(MatchingSettings, StimuliSettings):
    order: Annotated[list[str], Field(min_length=2)] | None = None
    """Conditions from the most to the least frequent, if they are not `high` and `low`."""


class DesignSettings(MatchingSettings):
    kind: Literal["pairs", "scrambled", "lengths"] = "pairs"
    """Frequent and infrequent phrases, sentences with their scrambled versions, or sentences of rising length."""
    pairs: int = Field(default=20, ge=1, le=100_000)
    """The number of pairs, of phrases or of a sentence and its scrambled version."""
    length: Length = 4
    """Words in each member of a pair."""
    lengths: list[Length] = Field(default=[3, 4, 5, 6, 7, 8, 9, 10], min_length=1)
    """For the kind `lengths`, the numbers of words."""
    per_length: int = Field(default=5, ge=1, le=100_000)
    """For the kind `lengths`, the number of sentences of each length."""
    contrast: float = Field(default=3.0, gt=1)
    """The high phrase is at least this many times as frequent as the low one."""
    min_high: PositiveInt = 6
    """The least count of a high phrase."""
    min_low: PositiveInt = 2
    """The least count of a low phrase. One that occurs only once is often a slip of the tongue or the pen."""
    min_transcripts: PositiveInt = 2
    """A phrase, or each run of three words in a sentence, is said in this many transcripts."""
    complete: bool = True
    """Use only phrases that start and end where clauses do, and that have no pause or interjection."""
    names: bool = False
    """Allow words that are written with a capital inside a clause. German nouns need this."""
    letters: bool = False
    """Allow any word of one letter. Very common ones, such as "a" and "I", are always allowed."""
    letter_tolerance: NonNegativeInt = 2
    """The two phrases of a pair differ in length by at most this many letters."""
    whole_utterance: Literal["free", "matched", "absent"] = "matched"
    """A control for use as a whole utterance: none, counts plus one within the tolerance, or never so used."""
    min_count: PositiveInt = 5
    """Every word occurs this often in utterances of up to `max_words`, so that `recall run` knows it."""
    max_words: PositiveInt = 15
    """See `min_count`."""
    seed: NonNegativeInt = 0
    """Seed of the lists' order, of the draw of sentences and of their scrambling."""

    @model_validator(mode="after")
    def _check_size_keys(self) -> Self:
        size_keys = ("lengths", "per_length") if self.kind == "lengths" else ("pairs", "length")
        invalid_keys = self.model_fields_set & {"lengths", "per_length", "pairs", "length"} - set(size_keys)
        if invalid_keys:
            raise ValueError(
                f"the kind `{self.kind}` takes `{size_keys[0]}` and `{size_keys[1]}`, not `{min(invalid_keys)}`"
            )
        return self

    @property
    def requested_item_count(self) -> int:
        return self.per_length * len(set(self.lengths)) if self.kind == "lengths" else self.pairs

    @property
    def min_phrase_transcripts(self) -> int:
        """`min_transcripts`, capped at `min_low` unless it was set explicitly: a phrase that occurs once is in one
        transcript.
        """
        if "min_transcripts" in self.model_fields_set:
            return self.min_transcripts
        return min(self.min_transcripts, self.min_low)
