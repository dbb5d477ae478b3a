"""The settings that select a corpus's utterances and their form. Every job that reads a corpus has them."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import NonNegativeFloat, model_validator

from memling.runs.settings import ReadingSettings

Form = Literal["cleaned", "spoken"]
AgeUnit = Literal["days", "months"]
SpeakerTags = Literal["read", "keep", "majority"]
ChildFrom = Literal["header", "folder", "file"]
Namesakes = Literal["same", "different"]
DocumentBreak = Literal["blank_line", "file"]

SELECTION_KEYS = frozenset({"speakers", "form", "min_age", "max_age", "language", "child"})


@dataclass(frozen=True)
class ReaderOptions:
    """The settings that determine a file's records, and so its cache key. The other settings only filter records."""

    encoding: str
    form: Form
    speaker_tags: SpeakerTags
    age_unit: AgeUnit | None
    phonemes: bool
    text_column: str | None = None


class CorpusSettings(ReadingSettings):
    speakers: str = "adults"
    """`adults`, `children`, `all`, or roles and codes with commas between, as in `Mother,FAT`."""
    form: Form = "cleaned"
    """`cleaned` leaves out retracings and fillers, and applies replacements. `spoken` is what was said."""
    min_age: NonNegativeFloat | None = None
    """Use transcripts in which the child is at least this many months old."""
    max_age: NonNegativeFloat | None = None
    """Use transcripts in which the child is at most this many months old; 24 ends at the second birthday."""
    language: str | None = None
    """Use utterances in these languages, as in `eng` or `eng,spa`. A corpus that names none is used whole."""
    child: str | None = None
    """Use the transcripts of these target children, as in `Anne` or `Anne,Aran`. `corpus stats` lists them."""
    child_from: ChildFrom = "header"
    """What names the child: a transcript's `header` (or a table's column), or else its `folder` or its `file`."""
    namesakes: Namesakes | None = None
    """Whether transcripts that give one child's name in unrelated directories are of the `same` child or of
    `different` children. It must be set before such children are selected, exported or given a model each."""
    text_column: str | None = None
    """The column of a Parquet or JSON Lines corpus that has the utterances, if it is not `text`."""
    punctuation: bool = False
    """Keep the commas and final marks of transcripts. Plain text always keeps its own."""
    speaker_tags: SpeakerTags = "read"
    """In text files, `read` takes lines that start like `*MOT:` as CHAT, and `keep` leaves every line as it is.
    `majority` also takes a whole file as CHAT if most of its lines are tagged."""
    age_unit: AgeUnit | None = None
    """The unit of the ages in childes-db tables: `months` from childesr, `days` straight from the database."""
    copies: Literal["skip", "read"] = "skip"
    """`skip` reads a transcript once however often it is there, as when a zip lies beside its unzipped directory."""

    @property
    def selects_by_age(self) -> bool:
        return self.min_age is not None or self.max_age is not None

    @property
    def selects_by_child(self) -> bool:
        return self.child is not None

    @model_validator(mode="after")
    def _check_age_range(self) -> Self:
        if self.max_age is not None and (self.min_age or 0) > self.max_age:
            raise ValueError(f"`min_age` is above `max_age` ({self.min_age} > {self.max_age})")
        return self

    @model_validator(mode="after")
    def _enable_tag_parsing(self) -> Self:
        """Default `speaker_tags` to "read" if any of `SELECTION_KEYS` is set, even where a subclass has "keep"."""
        if self.model_fields_set & SELECTION_KEYS and "speaker_tags" not in self.model_fields_set:
            # The settings are frozen, and the value must still count as a default when a run is resumed.
            vars(self)["speaker_tags"] = "read"
        return self
