"""Which rows are the same participant, and which are the same trial."""

import re
from collections.abc import Sequence

import pandas as pd

from memling.corpus.words import split_words
from memling.errors import format_truncated_list
from memling.files.columns import normalize_names
from memling.files.sheets import normalize_header
from memling.responses.reading.accounting import CellTable
from memling.responses.reading.ambiguities import Ambiguities, format_list_option
from memling.responses.reading.cells import is_missing
from memling.responses.reading.headers import PARTICIPANT_ATTRIBUTES, is_notes_header
from memling.responses.settings import ResponseSettings

GROUP_HEADERS = ("group", "diagnosis", "cohort", "population")
SESSION_HEADERS = ("session", "time", "timepoint", "time_point", "wave", "visit", "occasion", "date", "test_date")
ID_HEADERS = ("id", "name", "code", "speaker", "pid", "subj", "pp")
DITTO_OR_UNKNOWN = re.compile(r"[\"'\u201c\u201d\u3003]+|\?+|ditto|same|as above", re.IGNORECASE)
RATING_HEADER = re.compile(r"(?:\b|_)(?:rater|score|transcriber|coder)(?:\b|_|\d)", re.IGNORECASE)
"""Rows that differ only in these columns are two ratings of one trial."""
UNNAMED_HEADER = re.compile(r"column_\d+|Unnamed: \d+")
"""R and pandas write row numbers under an empty header, and those differ between copies of a row."""


def fill_participant_attributes(table: pd.DataFrame) -> pd.DataFrame:
    """Unify the letter case of groups, and copy a group or age that is on some rows of a participant to the rest."""
    if "group" in table:
        keys = normalize_names(table["group"])
        keys = keys.map({key: re.sub(r"(?<=[^\W\d])\.", "", key) for key in keys.unique()})  # "T.D." is "TD".
        table = table.assign(group=_unify_spellings(table["group"], keys))
    if "participant" not in table:
        return table
    for column in _find_columns(table, PARTICIPANT_ATTRIBUTES):
        is_empty = table[column].isin(["", *filter(is_missing, table[column].unique())])
        if is_empty.any():
            values = table[column].mask(is_empty).groupby(table["participant"])
            only_value = values.transform("first").where(values.transform("nunique") == 1, table[column])
            table = table.assign(**{column: table[column].mask(is_empty, only_value)})
    return table


def check_identity_cells(table: pd.DataFrame, settings: ResponseSettings, ambiguities: Ambiguities) -> None:
    """Refuse a ditto mark or a question mark as a participant or a group."""
    for column in table.columns.intersection(["participant", "group"]):
        marks = list(filter(DITTO_OR_UNKNOWN.fullmatch, table[column].unique()))
        advice = f"give --exclude {column}=VALUE"
        if column == "group":
            # "same" can be a level of a design.
            marks = [mark for mark in marks if not settings.is_missing(mark) and mark.lower() != "same"]
            advice = f"give {format_list_option('missing_marks', marks)}"
        if marks:
            ambiguities.add_problem(
                table.index[table[column].isin(marks)],
                f"the {column} {marks[0]!r} is a ditto mark or an unknown value. Write the {column}, or {advice}.",
            )


def infer_participant_column(table: pd.DataFrame, settings: ResponseSettings, min_id_count: int) -> pd.DataFrame:
    """Copy the only column of ids to `participant`, if it has `min_id_count` ids and is crossed with the stimuli."""
    headers = _find_id_columns(table, settings)
    if len(headers) != 1 or normalize_header(headers[0]) == "code":  # A code can also classify the response.
        return table
    ids, stimuli = _list_id_stimulus_pairs(table, headers[0])
    is_crossed = ids.duplicated().any() and (stimuli.duplicated().any() or ids.nunique() == 1)
    return table.assign(participant=table[headers[0]]) if is_crossed and ids.nunique() >= min_id_count else table


def check_ids_mapped(table: pd.DataFrame, settings: ResponseSettings, ambiguities: Ambiguities) -> None:
    """Refuse a table without `participant` if an unmapped column may identify the participants."""
    headers = []
    for header in _find_id_columns(table, settings):
        ids, stimuli = _list_id_stimulus_pairs(table, header)
        identifies_stimuli = ids.is_unique and stimuli.is_unique and len(ids) < (table[header] != "").sum()
        if len(ids) and not identifies_stimuli:
            headers.append(header)
    if headers:
        options = " or ".join(f"--column participant={header}" for header in headers)
        ambiguities.add_problem(
            [],
            f"no column is named 'participant', and {format_truncated_list(map(repr, headers))} may identify the "
            f"participants. If so, give {options}. For ids of sentences, give --column item={headers[0]}. Otherwise "
            "rename the column.",
        )


def _find_id_columns(table: pd.DataFrame, settings: ResponseSettings) -> list[str]:
    """Return the headers in `ID_HEADERS` that `settings` does not use, or none if `table` has `participant`."""
    if "participant" in table:
        return []
    used_keys = set(map(normalize_header, [*settings.columns.values(), *settings.factors]))
    return _find_columns(table, [key for key in ID_HEADERS if key not in used_keys])


def _list_id_stimulus_pairs(table: pd.DataFrame, header: str) -> tuple[pd.Series[str], pd.Series[int]]:
    """Return the id and the stimulus index of each distinct pair of them, without empty ids."""
    key = table.columns.intersection(["target" if "target" in table else "item"]).tolist()
    pairs = pd.DataFrame({"id": table[header], "stimulus": table.groupby(key).ngroup() if key else 0})
    pairs = pairs[pairs["id"] != ""].drop_duplicates()
    return pairs["id"], pairs["stimulus"]


def merge_similar_ids(
    table: pd.DataFrame, listed_ids: Sequence[str], ambiguities: Ambiguities | None = None
) -> pd.DataFrame:
    """Unify the ids that differ only in letter case, separators or leading zeros, and add them to `ambiguities`.

    `listed_ids` are those of the participants' table. Similar ids that each have a row there are different people.
    """
    if "participant" not in table:
        return table
    ids = table["participant"]
    spellings = pd.Series(sorted({*ids.unique(), *listed_ids}), dtype=str)
    keys = normalize_names(spellings).str.replace(r"\s", "", regex=True).str.replace(r"(?<!\d)0+(?=\d)", "", regex=True)
    keys = keys.map(lambda key: re.sub(r"(?<=[^\W\d_])[-_.](?=\d)", "", key))  # "P-1" is similar to "P1".
    is_similar = keys.duplicated(keep=False)
    replacements: dict[str, str] = {}
    descriptions = []
    for _, similar in spellings[is_similar].groupby(keys[is_similar]):
        listed = similar[similar.isin(listed_ids)]
        if len(listed) > 1:
            continue
        replacements |= dict.fromkeys(similar, listed.iloc[0] if len(listed) else similar.iloc[0])
        descriptions.append(" and ".join(map(repr, similar)))
    if ambiguities is not None and replacements:
        ambiguities.add_problem(
            ids[ids.isin(list(replacements))].drop_duplicates().index,
            f"the ids {format_truncated_list(descriptions)} differ only in letter case, separators or leading zeros. "
            "If they are the same participants, give --set similar_ids=same. If not, give --set similar_ids=different.",
        )
    return table.assign(participant=ids.replace(replacements)) if replacements else table


def resolve_reused_ids(table: pd.DataFrame, settings: ResponseSettings, ambiguities: Ambiguities) -> pd.DataFrame:
    """Apply `reused_ids` to ids that are in several groups, or that have the same stimulus on several sheets."""
    if "participant" not in table or settings.reused_ids == "same":
        return table
    columns = [
        column
        for column in _find_columns(table, GROUP_HEADERS)
        if len(_find_conflicts(_select_present(table, column, settings), ["participant"], column))
    ]
    if not columns and "sheet" in table and not _find_columns(table, SESSION_HEADERS):
        trial_key = list(table.columns.intersection(["participant", "item", "condition", "target"]))
        columns = ["sheet"] if len(_find_conflicts(table, trial_key, "sheet")) else []
    if columns and settings.reused_ids is None:
        conflicts = _find_conflicts(_select_present(table, columns[0], settings), ["participant"], columns[0])
        values = format_truncated_list(conflicts[columns[0]].unique())
        ambiguities.add_problem(
            conflicts.index,
            f"the ids {_format_ids(conflicts)} are in more than one {columns[0]} ({values}). For different people, "
            "give --set reused_ids=different. For the same people, give --set reused_ids=same. Otherwise correct the "
            f"cells, or give --exclude {columns[0]}=VALUE.",
        )
    for column in columns:
        table = table.assign(participant=table[column] + "/" + table["participant"])
    return table


def check_ages_consistent(table: pd.DataFrame, settings: ResponseSettings, ambiguities: Ambiguities) -> None:
    """Refuse a participant with several ages, unless a column of sessions, or one that is compared, explains them."""
    if not {"participant", "age_months"} <= set(table.columns) or settings.reused_ids == "same":
        return
    sessions = _find_columns(table, [*SESSION_HEADERS, *map(normalize_header, settings.by)])
    key = ["participant", *(column for column in sessions if normalize_header(column) not in PARTICIPANT_ATTRIBUTES)]
    conflicts = _find_conflicts(table.dropna(subset="age_months"), key, "age_months")
    if len(conflicts):
        ambiguities.add_problem(
            conflicts.index,
            f"the ids {_format_ids(conflicts)} have more than one age. Correct the ages or the ids. If a participant "
            "was tested at several ages, give --set reused_ids=same.",
        )


def resolve_duplicates(cells: CellTable, settings: ResponseSettings, ambiguities: Ambiguities) -> None:
    """Apply `duplicates` to rows with one participant and stimulus that no other column distinguishes."""
    table = cells.table
    if "participant" not in table or settings.duplicates == "keep":
        return
    key = table.columns.intersection(["participant", "item", "condition", "target"]).tolist()
    if "item" in table:
        table = table.assign(item=normalize_names(table["item"]))
    if "target" in table:
        normalized = {target: " ".join(split_words(target)) for target in table["target"].unique()}
        table = table.assign(target=table["target"].map(normalized))
    repeated = table[table.duplicated(key, keep=False)]
    if repeated.empty:
        return
    others = [
        column
        for column in repeated.columns.drop([*key, "response"])
        if not is_notes_header(column)
        and not RATING_HEADER.search(column)
        and not UNNAMED_HEADER.fullmatch(column)
        and column != settings.columns.get("rater")
    ]
    # A column distinguishes the rows of a trial only if it has a value in each of them.
    has_gap = (repeated[others].isna() | (repeated[others] == "")).groupby([repeated[name] for name in key])
    described = repeated[key].join(repeated[others].mask(has_gap.transform("any"))) if others else repeated[key]
    if settings.duplicates == "drop":
        is_copy = described.join(repeated[repeated.columns.intersection(["response", "rater"])]).duplicated()
        cells.remove_cells(is_copy.reindex(table.index, fill_value=False), "excluded", "copy of another row")
        described = described[~is_copy]
    duplicates = described[described.duplicated(keep=False)].sort_values(key, kind="stable")
    if len(duplicates):
        participant, stimulus = duplicates.iloc[0][["participant", "target" if "target" in key else "item"]]
        ambiguities.add_problem(
            duplicates.index,
            f"{participant!r} has {stimulus!r} more than once, and no column distinguishes the trials. For separate "
            "trials, add a column such as `trial`, or give --set duplicates=keep. To count identical rows once, give "
            "--set duplicates=drop. If the responses to one trial differ, choose with --exclude row=NUMBER.",
        )


def _format_ids(table: pd.DataFrame) -> str:
    return format_truncated_list(map(repr, table["participant"].unique()))


def _find_columns(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return sorted(
        (column for column in table.columns if normalize_header(column) in keys), key=lambda name: name != "group"
    )


def _select_present(table: pd.DataFrame, column: str, settings: ResponseSettings) -> pd.DataFrame:
    absent = [cell for cell in table[column].unique() if not cell or settings.is_missing(cell)]
    return table[~table[column].isin(absent)]


def _find_conflicts(table: pd.DataFrame, key: list[str], column: str) -> pd.DataFrame:
    """Return the first row with each value of `column`, for each value of `key` that has several."""
    first_rows = table.drop_duplicates([*key, column])
    return first_rows[first_rows.duplicated(key, keep=False)].sort_values(key, kind="stable")


def _unify_spellings(cells: pd.Series[str], keys: pd.Series[str]) -> pd.Series[str]:
    """Replace each cell by the most frequent spelling of its key. Ties go to the first in code point order."""
    return cells.groupby(keys).transform(lambda spellings: spellings.mode().iloc[0])
