"""Finding the header row of a table of responses, and mapping its columns to memling's names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from memling.corpus.words import split_words
from memling.errors import InputError, format_suggestions
from memling.files.columns import rename_conflicting_columns
from memling.files.sheets import Columns, MissingColumnsError, normalize_header
from memling.responses.settings import COLUMN_NAMES, ResponseSettings
from memling.responses.text.tokenizer import remove_annotations
from memling.stimuli.items import STRUCTURE_COLUMNS, Stimuli

HEADER_ALIASES = {
    "target": ("text", "stimulus", "sentence", "target_sentence"),
    "participant": ("child", "subject", "participant_id", "child_id", "subject_id"),
    "age_months": ("age_(months)", "age_in_months", "age_(mo)", "age_(mos)", "age_mo", "age_mos"),
    "age_years": ("age_(years)", "age_in_years", "age_(yrs)", "age_yrs"),
}
PARTICIPANT_ATTRIBUTES = (
    *"group diagnosis cohort population sex gender age age_months age_years".split(),
    *HEADER_ALIASES["age_months"],
    *HEADER_ALIASES["age_years"],
)
"""Headers that describe a participant, and not a trial."""
NOTES_HEADERS = {"notes", "comments", "remarks", "total"}


@dataclass(frozen=True)
class ResponseHeader(Columns):
    """A row is the header if it has one of the `required` columns, or names both a participant and a stimulus."""

    spellings: Mapping[str, str] = field(default_factory=dict)
    """How to spell each header that is known, by its key."""
    participant_keys: Sequence[str] = ()
    stimulus_rows: Mapping[str, int] = field(default_factory=dict)
    advice: str = (
        "Name your own columns with --column, as in --column response=HEADER. For a column for each participant, give "
        "--wide participants. For a column for each item, give --column participant=HEADER, and --stimuli or "
        "--wide items."
    )
    """What to tell the user if no row is the header."""

    def parse_header(self, row: Sequence[str]) -> list[str] | None:
        keys = [normalize_header(cell) for cell in row]
        has_participant = any(key in self.participant_keys for key in keys)
        has_stimulus = has_participant and any(normalize_stimulus_header(cell) in self.stimulus_rows for cell in row)
        if has_stimulus or any(key in self.required for key in keys):
            return [self.spellings.get(key, cell.strip()) for key, cell in zip(keys, row, strict=True)]
        return None

    def create_missing_error(self, path: Path, description: str) -> MissingColumnsError:
        expected = " or ".join(repr(self.spellings.get(key, key)) for key in self.required)
        return MissingColumnsError(
            f"{path} needs a header row with a column {expected}, but {description}. {self.advice}"
        )


def map_columns(sheet_name: str, table: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Copy the user's columns to memling's names for them. Only the target and the response are not kept twice."""
    missing_headers = [header for header in columns.values() if header not in table]
    if missing_headers:
        advice = format_suggestions(missing_headers[0], table.columns)
        raise InputError(f"{sheet_name} has no column {missing_headers[0]!r}. {advice}")
    columns = dict(columns)
    for standard_name, aliases in HEADER_ALIASES.items():
        matches = [
            header for header in table if normalize_header(str(header)) in aliases and header not in columns.values()
        ]
        if matches and standard_name not in table and standard_name not in columns:
            if len(matches) > 1:
                raise InputError(
                    f"{sheet_name}: the {standard_name} could be in {matches[0]!r} or in {matches[1]!r}. "
                    f"Say which with --column {standard_name}=HEADER."
                )
            columns[standard_name] = str(matches[0])

    copies = {standard_name: table[header] for standard_name, header in columns.items() if standard_name != header}
    table = table.drop(
        columns=[columns[standard_name] for standard_name in ("target", "response") if standard_name in copies]
    )
    return rename_conflicting_columns(table, copies).assign(**copies)


def build_header(settings: ResponseSettings, stimuli: Stimuli | None) -> ResponseHeader:
    def list_keys(name: str) -> list[str]:
        if name in settings.columns:
            return [normalize_header(settings.columns[name])]
        return [name, *HEADER_ALIASES.get(name, ())]

    required = {
        None: list_keys("response"),
        "items": list_keys("participant"),
        "participants": list_keys("target") + list_keys("item"),
    }
    known = [*COLUMN_NAMES, *STRUCTURE_COLUMNS, *settings.columns.values()]
    may_name_stimuli = settings.wide == "items" or (settings.wide is None and "response" not in settings.columns)
    return ResponseHeader(
        required[settings.wide],
        spellings={normalize_header(header): header for header in known},
        participant_keys=list_keys("participant"),
        stimulus_rows=_index_stimuli(stimuli) if stimuli and may_name_stimuli else {},
    )


def _index_stimuli(stimuli: Stimuli) -> dict[str, int]:
    """Map each header that identifies one stimulus (by item and condition, item, or text) to its row."""
    rows: dict[str, set[int]] = {}
    for row, (item, condition, text) in enumerate(stimuli.table[["item", "condition", "text"]].to_numpy()):
        for header in (f"{item} {condition}", item, text, remove_annotations(text)):
            rows.setdefault(normalize_stimulus_header(header), set()).add(row)
    return {key: matching_rows.pop() for key, matching_rows in rows.items() if len(matching_rows) == 1}


def normalize_stimulus_header(header: str) -> str:
    return " ".join(split_words(re.sub(r"-|(?<=\d)\.0$", " ", header)))


def is_notes_header(header: str) -> bool:
    return any(word in NOTES_HEADERS or f"{word}s" in NOTES_HEADERS for word in re.findall("[a-z]+", header.lower()))
