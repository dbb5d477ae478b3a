"""Reading tables of utterances exported from childes-db.

The database gives ages in days. Its R package, childesr, divides them into months under the same column name,
so a file does not identify its unit, and the setting `age_unit` is required.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from memling.corpus.readers import records
from memling.corpus.readers.chat import parse_first_language
from memling.corpus.readers.chat_markup import find_skip_reason, join_plain_text
from memling.corpus.readers.records import MAX_UTTERANCE_LENGTH, UNKNOWN_ROLE, LineRecord
from memling.corpus.settings import ReaderOptions
from memling.errors import InputError
from memling.files.sheets import Columns, parse_delimited_rows

_LINE_COLUMNS = ("gloss", "speaker_role", "speaker_code", "target_child_age", "language", "type", "ipa_transcription")
_CHILD_COLUMNS = ("target_child_name", "target_child_id", "corpus_name")
COLUMNS = Columns(_LINE_COLUMNS[:2], [*_LINE_COLUMNS[2:], *_CHILD_COLUMNS, "token_order", "count", "utterance_order"])

# A decimal comma is allowed, unless it could also separate thousands.
_AGE = re.compile(r"(?!\d,\d{3}$)\d+([.,]\d+)?")


def read_childesdb(path: Path, text: str, options: ReaderOptions) -> list[LineRecord]:
    """Read a table of utterances. Their `gloss` is the spoken form, regardless of `options.form`."""
    header, rows = parse_delimited_rows(path, text, COLUMNS)
    _check_rows_are_utterances(path, header)
    indices = [header.index(name) if name in header else None for name in (*_LINE_COLUMNS, *_CHILD_COLUMNS)]
    is_phonemic = options.phonemes and "ipa_transcription" in header
    utterances = []
    for line_number, row in rows:
        cells = ("" if index is None else row[index].strip() for index in indices)
        values = ["" if cell == "NA" else cell for cell in cells]
        gloss, role, code, age, language, sentence_type, ipa = values[: len(_LINE_COLUMNS)]
        child_name, child_id, corpus = values[len(_LINE_COLUMNS) :]
        if max(len(gloss), len(ipa)) > MAX_UTTERANCE_LENGTH:
            raise records.create_line_length_error(path, line_number, MAX_UTTERANCE_LENGTH)
        if age and not _AGE.fullmatch(age):
            raise InputError(f"{path}, line {line_number}: the age {age!r} is not a plain number.")
        if is_phonemic:
            words = " ".join(ipa.split())
        else:
            # A gloss has no codes left to resolve, so only the marks on its words are removed.
            words = join_plain_text([*gloss.split(), _get_final_mark(sentence_type)], "cleaned")
        skip_reason = find_skip_reason(gloss) or (None if words else records.NO_WORDS)
        months = _convert_to_months(age, options.age_unit)
        child = records.format_child_label(child_name or child_id, child_id or corpus)
        role = role or UNKNOWN_ROLE
        language_code = parse_first_language(language)
        utterances.append(LineRecord(words, skip_reason, code.upper(), role, months, language_code, is_phonemic, child))
    return utterances


def _check_rows_are_utterances(path: Path, header: Sequence[str]) -> None:
    advice = "Export utterances instead (get_utterances in childesr)."
    if "token_order" in header:
        raise InputError(f"{path} has a row for each word, as get_tokens gives. {advice}")
    if "count" in header and not {"type", "utterance_order"} & set(header):
        raise InputError(f"{path} has the counts of word types, as get_types gives. {advice}")


def _get_final_mark(sentence_type: str) -> str:
    if "question" in sentence_type.lower():
        return "?"
    return "!" if "emphatic" in sentence_type.lower() else "."


def _convert_to_months(age: str, unit: str | None) -> float | None:
    if not age or unit is None:
        return None
    value = float(age.replace(",", "."))
    if unit == "days":
        return value / records.DAYS_PER_MONTH
    # childesr's month is slightly shorter than the database's, so that 2;00.00 comes out as 24.0005.
    return round(value, 2)
