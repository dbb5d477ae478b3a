"""Settings of reading, tokenizing, scoring and analysing responses."""

from collections import Counter
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from memling.corpus.settings import CorpusSettings
from memling.errors import InputError, format_suggestions
from memling.responses.reading.accounting import ExclusionRule
from memling.responses.reading.cells import is_declared_mark, is_missing, is_no_response
from memling.responses.text.language import resolve_language_code
from memling.stimuli.settings import StimuliSettings

AccentRule = Literal["distinctive", "count", "ignore"]


COLUMN_NAMES = tuple(
    "response target participant item condition group scored structure age age_months age_years rater".split()
)


class TranscriptionSettings(CorpusSettings):
    language: str | None = None
    """The language of all the sentences, as in `spa`, for its clitics, spellings, function words and inflections. By
    default it is English. It also selects the utterances of a corpus."""
    notation: Literal["chat", "salt"] = "chat"
    """`chat` reads plain transcriptions and CHAT's marks. `salt` reads those of SALT."""
    accents: AccentRule = "distinctive"
    """Whether a word that differs from the target's in its accents alone is an error. With `distinctive` it is one if
    it is another word or form."""
    fillers: list[str] | None = None
    """Words or phrases that are removed wherever they stand, unless the target has them. By default, the language's."""

    @property
    def main_language(self) -> str | None:
        """The first of the languages, which is that of the targets."""
        return self.language.split(",")[0] if self.language else None

    @field_validator("language")
    @classmethod
    def _convert_to_chat_codes(cls, language: str | None) -> str | None:
        if language is None:
            return None
        codes = [resolve_language_code(name) for name in language.split(",")]
        if not all(len(code) == 3 and code.isalpha() for code in codes):
            raise ValueError("give the language's three-letter code, such as eng, spa or zho")
        return ",".join(codes)


class ResponseSettings(TranscriptionSettings, StimuliSettings):
    by: list[str] = Field(default_factory=list)
    """Columns whose levels the report compares. By default they are `group`, and the factors or else `condition`."""
    score: str = "word_accuracy"
    """The score that the report analyses."""
    covariates: list[str] | None = None
    """Columns for which comparisons of groups are adjusted. By default age, if the study has it. `[]` is for none."""
    rater_top_mark: float | None = None
    """The rater's mark for an exact repetition. It is required unless the highest mark in the file is clearly that."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Your header for each of memling's columns, as in `{response = "Transcription", participant = "ID"}`."""
    wide: Literal["items", "participants"] | None = None
    """What each column stands for, where several hold responses. Columns named after stimuli need no setting."""
    participant_rows: list[str] = Field(default_factory=list)
    """With `wide=participants`, the labels of rows that describe the participants, besides `Group`, `Age` and `Sex`."""
    blank: Literal["no_response", "missing"] | None = None
    """What an empty cell means: `no_response` is scored, and `missing` is left out. Unset, such a cell is refused."""
    verbatim_marks: list[str] = Field(default_factory=list)
    """What you wrote in place of the words for an exact repetition, as in `["✓", "correct"]`, in any letter case."""
    no_response_marks: list[str] = Field(default_factory=list)
    """Your own marks for no response, which is scored with every word omitted."""
    missing_marks: list[str] = Field(default_factory=list)
    """Your own marks for a missing response, age or rater's score, as in `["-99", "fire alarm"]`."""
    speech: list[str] = Field(default_factory=list)
    """Cells that are what the participant said, although they look like marks."""
    response_key: str | None = None
    """The key of the repetition, as in `Q0`, where a response is a JSON object with several keys."""
    exclude: list[str] = Field(default_factory=list)
    """Trials that are not scored, each as `COLUMN=VALUE` or `COLUMN!=VALUE`. `sheet` and `row` are columns too."""
    reused_ids: Literal["different", "same"] | None = None
    """Whether an id that is in several groups, or has the same trials on several sheets, is one person."""
    similar_ids: Literal["different", "same"] | None = None
    """Whether ids that differ only in letter case, separators or leading zeros are one person."""
    duplicates: Literal["keep", "drop"] | None = None
    """For indistinguishable rows of one participant and stimulus, `keep` scores all and `drop` excludes the copies."""
    hidden_sheets: Literal["read", "exclude"] | None = None
    """What to do with a hidden sheet that has responses. Unset, such a sheet is refused."""

    def is_verbatim_mark(self, cell: str) -> bool:
        return is_declared_mark(cell, self.verbatim_marks)

    def is_declared(self, cell: str) -> bool:
        """Return whether a setting gives the meaning of `cell`, which then overrides that of a known mark."""
        return is_declared_mark(cell, self._list_declared_marks())

    def is_no_response(self, cell: str, target: str = "") -> bool:
        if is_no_response(cell, target) and not self.is_declared(cell):
            return True
        return is_declared_mark(cell, self.no_response_marks)

    def is_missing(self, cell: str, target: str = "") -> bool:
        if is_missing(cell, target) and not self.is_declared(cell):
            return True
        return is_declared_mark(cell, self.missing_marks)

    def _list_declared_marks(self) -> list[str]:
        return [*self.verbatim_marks, *self.no_response_marks, *self.missing_marks, *self.speech]

    def check_without_corpus(self) -> None:
        """Refuse the settings that select a corpus's utterances, which could be taken to select participants."""
        for name in ("speakers", "form", "min_age", "max_age"):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise InputError(
                    f"--{name.replace('_', '-')} selects the utterances of a --corpus, and there is none. It does not "
                    "select responses. To leave participants out, give --exclude participant=ID."
                )

    @field_validator("columns")
    @classmethod
    def _check_column_names(cls, columns: dict[str, str]) -> dict[str, str]:
        unknown = [name for name in columns if name not in COLUMN_NAMES]
        if unknown:
            advice = format_suggestions(unknown[0], COLUMN_NAMES).removesuffix(".")
            raise ValueError(f"write memling's name first, as in --column response=Transcription. {advice}")
        return columns

    @field_validator("verbatim_marks", "no_response_marks", "missing_marks", "speech", mode="before")
    @classmethod
    def _convert_marks_to_text(cls, marks: object) -> object:
        """Accept a single mark, and numbers, as in `missing_marks=-99`."""
        marks = marks if isinstance(marks, list) else [marks]
        return [str(mark) if type(mark) in (int, float) else mark for mark in marks]

    @field_validator("exclude")
    @classmethod
    def _check_exclusion_rules(cls, rules: list[str]) -> list[str]:
        return [str(ExclusionRule.parse(rule)) for rule in rules]

    @model_validator(mode="after")
    def _check_marks_are_distinct(self) -> Self:
        lists = (self.verbatim_marks, self.no_response_marks, self.missing_marks, self.speech)
        counts = Counter(mark for marks in lists for mark in set(map(str.casefold, marks)))
        repeated = [mark for mark, count in counts.items() if count > 1]
        if repeated:
            raise ValueError(
                f"{repeated[0]!r} is in more than one of verbatim_marks, no_response_marks, missing_marks and speech"
            )
        return self
