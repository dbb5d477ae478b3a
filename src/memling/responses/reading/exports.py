"""Rows and cells that are not trials or not plain text: summaries, and what experiment platforms add to an export."""

import html
import json
import re

import pandas as pd

from memling.files.sheets import normalize_header
from memling.responses.reading.accounting import MISSING, CellTable
from memling.responses.reading.ambiguities import Ambiguities, format_exclude_option

TOTAL_LABEL = r"(?:sub-?|grand )?totals?(?: score| correct)?:?"
SUMMARY_LABEL = (
    r"(?:mean|average|avg|median|sd|sum|(?:raw )?score|accuracy|(?:%|percent|number|n) ?correct|percent(?:age)?|%"
    r"|summe|gesamt|mittelwert|totale|totaal|toplam|suma|media|moyenne|promedio)(?: score)?:?"
)
QUALTRICS_LABELS = {"responseid": "response_id", "startdate": "start_date", "recordeddate": "recorded_date"}
QUALTRICS_PREVIEWS = {"Status": "Survey Preview", "DistributionChannel": "preview"}
JSPSYCH_PLUGINS_WITHOUT_TEXT = (
    r".*-(?:keyboard|button|slider)-response|instructions|preload|fullscreen|call-function|browser-check"
    r"|external-html|initialize-microphone|survey-(?:likert|multi-choice|multi-select)"
)
_WORDLESS = rf"[\d\s.,:/%=()-]*|#.*|{MISSING}"
_STRUCTURED_VALUE = r"""(?s)\{\s*["'].*["']\s*:.*\}|\[\s*["'].*["']\s*\]"""
_HTML_TAG = re.compile(r"</?(?:p|div|span|br|b|i|u|em|strong|font|center|h\d)\b[^<>]*>", re.IGNORECASE)
_MEDIA_FILE = r"(?i).*\.(?:wav|mp3|ogg|m4a|flac|webm|mp4|png|jpe?g)"


def find_qualtrics_header_rows(table: pd.DataFrame) -> pd.Series[bool]:
    """Return the rows of question texts and of import ids that Qualtrics writes below the header."""
    is_import_row = table.iloc[:, 0].str.startswith('{"ImportId"')
    is_label_row = pd.Series(False, table.index)
    for header in table.columns:
        if normalize_header(header) in QUALTRICS_LABELS:
            is_label_row |= table[header].map(normalize_header) == QUALTRICS_LABELS[normalize_header(header)]
    # The labels may be translated, or their columns renamed.
    if len(table) > 1 and is_import_row.iloc[1] and not is_label_row.any():
        is_label_row.iloc[0] = True
    return is_import_row | is_label_row


def remove_summary_rows(cells: CellTable) -> None:
    """Exclude the cells without words whose stimulus or participant is a label such as `Total` or `Mean`."""
    table = cells.table
    is_summary = pd.Series(False, table.index)
    for column in table.columns.intersection(["item", "target", "participant"]):
        is_summary |= table[column].str.fullmatch(TOTAL_LABEL, case=False)
        # "Mean" may be a target and "SD" a participant, so these labels need a number and no words.
        labelled = table[table[column].str.fullmatch(SUMMARY_LABEL, case=False)]
        for label, responses in labelled.groupby(column)["response"]:
            if responses.str.fullmatch(_WORDLESS).all() and responses.str.contains("[1-9]").any():
                is_summary |= table[column] == label
    if is_summary.any():
        is_summary &= table["response"].str.fullmatch(_WORDLESS)
    if "target" in table:
        is_label = table["response"].str.fullmatch(f"{TOTAL_LABEL}|{SUMMARY_LABEL}", case=False)
        is_summary |= (table["target"] == "") & is_label
    cells.remove_cells(is_summary, "excluded", "summary")


def decode_platform_cells(cells: CellTable, response_key: str | None, ambiguities: Ambiguities) -> None:
    """Replace JSON responses and HTML targets by their text, and exclude jsPsych's trials that record no text."""
    if "trial_type" in cells.table:
        has_no_text = cells.table["trial_type"].str.fullmatch(JSPSYCH_PLUGINS_WITHOUT_TEXT)
        if cells.table["trial_type"][~has_no_text].str.startswith("survey").any():
            cells.remove_cells(has_no_text, "excluded", "jsPsych trial that records no text")
    table = cells.table
    encoded = table["response"][table["response"].str.fullmatch(_STRUCTURED_VALUE)]
    if len(encoded):
        decoded = encoded.map(lambda cell: _decode_response(cell, response_key))
        undecoded = encoded[decoded.isna()]
        if len(undecoded):
            ambiguities.add_problem(
                undecoded.index,
                f"{undecoded.iloc[0][:80]!r} is not JSON with one text. Name the key of the repetition, as in --set "
                "response_key=Q0, or exclude the rows that are not trials with --exclude COLUMN=VALUE.",
            )
        table.loc[encoded.index, "response"] = decoded.fillna(MISSING)
    if "target" in table:
        table["target"] = table["target"].map({target: _strip_html(target) for target in table["target"].unique()})


def check_platform_cells(table: pd.DataFrame, ambiguities: Ambiguities) -> None:
    """Add Qualtrics' previews, and targets that are file names, to `ambiguities`."""
    for column, value in QUALTRICS_PREVIEWS.items():
        if column in table and (table[column] == value).any():
            ambiguities.add_problem(
                table.index[table[column] == value],
                f"{column} is {value!r}, so this may be a test of the survey. Give "
                f"{format_exclude_option(column, value)}, or change the cell if it is a participant's.",
            )
            break
    if "target" in table:
        files = table["target"][table["target"].str.fullmatch(_MEDIA_FILE)]
        if len(files):
            ambiguities.add_problem(
                files.index,
                f"the target {files.iloc[0]!r} is a file name. Name the column of sentences with --column "
                "target=HEADER, or give --column item=HEADER and --stimuli with the sentence of each file.",
            )


def _decode_response(cell: str, response_key: str | None) -> str | None:
    try:
        value = json.loads(cell)
    except ValueError, RecursionError:
        return None
    if isinstance(value, dict):
        value = list(value.values()) if response_key is None else [value.get(response_key)]
    return value[0].strip() if len(value) == 1 and isinstance(value[0], str) else None


def _strip_html(text: str) -> str:
    return html.unescape(_HTML_TAG.sub(" ", text)).strip() if _HTML_TAG.search(text) and "</" in text else text
