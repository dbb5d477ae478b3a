"""Tables with a column of responses for each item or participant.

The stimuli or the user name those columns, or else they are those on the right. That default is checked, so that
notes are never scored and responses are never taken for notes. A check only refuses: it never changes what is read.
"""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from statistics import median

import pandas as pd

from memling.errors import InputError, format_suggestions, format_truncated_list
from memling.files.columns import rename_conflicting_columns
from memling.files.sheets import normalize_header
from memling.responses.reading.accounting import MISSING
from memling.responses.reading.ambiguities import Ambiguities, format_exclude_option, format_list_option
from memling.responses.reading.cells import split_tokens
from memling.responses.reading.headers import (
    HEADER_ALIASES,
    NOTES_HEADERS,
    PARTICIPANT_ATTRIBUTES,
    is_notes_header,
    map_columns,
    normalize_stimulus_header,
)
from memling.responses.reading.marks import SpeechParser, resembles_target
from memling.responses.settings import COLUMN_NAMES, ResponseSettings
from memling.runs.progress import log
from memling.stimuli.items import STRUCTURE_COLUMNS, Stimuli

MIN_SHARED_TOKEN_SHARE = 1 / 3
"""In a column of responses, at least this share of the tokens are tokens of their targets."""
MIN_SENTENCE_TOKEN_COUNT = 3


def melt_wide_table(
    sheet_name: str,
    table: pd.DataFrame,
    settings: ResponseSettings,
    stimuli: Stimuli | None,
    stimulus_rows: Mapping[str, int],
    ambiguities: Ambiguities,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each response cell of `table`, and each cell's `row`, `column` and `is_untranscribed`."""
    if "rater" in settings.columns:
        raise InputError(f"{sheet_name}: a rater's scores need a table with a row for each response.")
    known_keys = _list_known_keys(settings, stimuli)
    if stimuli and settings.wide != "participants":
        headers = [header for header in table.columns if normalize_stimulus_header(header) in stimulus_rows]
    elif "response" in settings.columns:
        headers = _select_declared_headers(sheet_name, list(table.columns), settings.columns["response"])
    else:
        headers = _select_right_headers(list(table.columns), known_keys, settings.wide or "items", ambiguities)
    if not headers:
        advice = "Head each with its item, as in s1, or its item and condition, as in s1_passive."
        if not stimuli or settings.wide == "participants":
            advice = "Put them to the right of the others, or name the first and last, as in --column response=P1..P9."
        raise InputError(f"{sheet_name} has no columns of responses. {advice}")

    columns = {
        standard_name: header for standard_name, header in settings.columns.items() if standard_name != "response"
    }
    if settings.wide == "participants":
        table, by_header = _split_participant_rows(table, headers, settings)
        _check_group_row(by_header, table, columns.get("group", "group"), ambiguities)
        attribute_columns = {standard_name: header for standard_name, header in columns.items() if header in by_header}
        by_header = map_columns(sheet_name, by_header, attribute_columns)
        columns = {
            standard_name: header for standard_name, header in columns.items() if standard_name not in attribute_columns
        }
    elif stimuli:
        by_header = _select_stimuli(stimuli, [stimulus_rows[normalize_stimulus_header(header)] for header in headers])
    else:
        by_header = pd.DataFrame({"target": headers})
    by_row = map_columns(sheet_name, table.drop(columns=headers), columns)
    long = rename_conflicting_columns(by_row, [*by_header.columns, "response"]).merge(by_header, how="cross")
    long["response"] = table[headers].to_numpy().ravel()

    has_all_stimuli = stimuli is not None and settings.wide != "participants" and len(headers) >= len(stimuli.table)
    if "response" not in settings.columns and not has_all_stimuli:
        other_headers = [header for header in by_row.columns if normalize_header(header) not in known_keys]
        targets = stimuli.table["text"] if stimuli else long.get("target", pd.Series(dtype=str)).unique()
        _check_other_columns(by_row[other_headers], headers, list(targets), settings, ambiguities)
    locations = pd.MultiIndex.from_product([table.index, headers], names=["row", "column"]).to_frame(index=False)
    participant_axis = locations["column" if settings.wide == "participants" else "row"]
    locations["is_untranscribed"] = (long["response"] == "").groupby(participant_axis).transform("all")
    return long, locations


def _list_known_keys(settings: ResponseSettings, stimuli: Stimuli | None) -> set[str]:
    known = [*COLUMN_NAMES, *STRUCTURE_COLUMNS, *settings.columns.values(), *settings.by, *settings.factors, "sheet"]
    known += settings.covariates or []
    known += [header for aliases in HEADER_ALIASES.values() for header in aliases]
    known += [*PARTICIPANT_ATTRIBUTES, *(stimuli.table.columns if stimuli else ())]
    return set(map(normalize_header, known))


def _select_declared_headers(sheet_name: str, headers: Sequence[str], declared: str) -> list[str]:
    """Return the headers that fit a pattern such as `P*`, or those in a range such as `Anna..Zoe`."""
    if ".." not in declared:
        return [header for header in headers if fnmatchcase(header.lower(), declared.lower())]
    keys = [normalize_header(header) for header in headers]
    # A header may itself end with a period, as in "The cow ran...A dog sat."
    starts = [match.start() for match in re.finditer(r"(?=\.\.)", declared)]
    splits = [(declared[:start].strip(), declared[start + 2 :].strip()) for start in starts]
    ends = max(splits, key=lambda split: sum(normalize_header(end) in keys for end in split))
    for end in ends:
        if normalize_header(end) not in keys:
            raise InputError(f"{sheet_name} has no column {end!r}. {format_suggestions(end, headers)}")
    first, last = sorted(keys.index(normalize_header(end)) for end in ends)
    return list(headers[first : last + 1])


def _select_right_headers(
    headers: Sequence[str], known_keys: set[str], wide: str, ambiguities: Ambiguities
) -> list[str]:
    """Return the headers to the right of all the known ones, except those of notes. They must be alike in form."""
    last_known = max(index for index, header in enumerate(headers) if normalize_header(header) in known_keys)
    selected = [header for header in headers[last_known + 1 :] if not _is_notes_column(header, wide)]
    # A participant's code has a digit, and a sentence has several words.
    expected_pattern = r"\d" if wide == "participants" else r"\w\W*\s\W*\w"
    outlier_headers = [header for header in selected if not re.search(expected_pattern, header)]
    if 0 < len(outlier_headers) <= len(selected) / 2:
        ambiguities.add_problem(
            [f"column {header}" for header in outlier_headers],
            f"the header {outlier_headers[0]!r} is unlike the others. "
            + _format_range_advice(selected, outlier_headers),
        )
        return [header for header in selected if header not in outlier_headers]
    log.warning("Reading %d columns as %s: %s.", len(selected), wide, format_truncated_list(selected, 40))
    return selected


def _is_notes_column(header: str, wide: str) -> bool:
    return header.lower() in NOTES_HEADERS if wide == "items" else is_notes_header(header)


def _split_participant_rows(
    table: pd.DataFrame, headers: list[str], settings: ResponseSettings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of `table` that are trials, and a row for each participant with the values of the other rows.

    A row describes the participants if it has a label such as `Group` or `Age` in place of its stimulus.
    """
    mapped = [header for standard_name, header in settings.columns.items() if standard_name in PARTICIPANT_ATTRIBUTES]
    spellings = {key: key if key in COLUMN_NAMES else "" for key in PARTICIPANT_ATTRIBUTES}
    declared = (*mapped, *settings.by, *(settings.covariates or ()), *settings.participant_rows)
    spellings |= {normalize_header(label): label for label in declared}
    spellings |= {key: key for key in spellings if key in COLUMN_NAMES and key not in map(normalize_header, mapped)}
    labels = table.drop(columns=[*headers, "sheet"], errors="ignore").replace(MISSING, "")
    participant_table, label_rows = pd.DataFrame({"participant": headers}), []
    for row, cells in zip(labels.index, labels.to_numpy(), strict=True):
        keys = {normalize_header(cell.rstrip(":")): cell.rstrip(":") for cell in cells if cell}
        if len(keys) == 1 and (key := next(iter(keys))) in spellings:
            label = spellings[key] or keys[key]
            if label in participant_table:
                raise InputError(f"Line {row}: there is already a row {keys[key]!r}. Delete or rename one.")
            participant_table[label] = table.loc[row, headers].tolist()
            label_rows.append(row)
    return table.drop(index=label_rows), participant_table


def _check_group_row(
    participant_table: pd.DataFrame, table: pd.DataFrame, label: str, ambiguities: Ambiguities
) -> None:
    """Refuse a transcribed participant without a group, whose cell may be part of a merged one."""
    if label in participant_table:
        ungrouped = [
            header
            for header in participant_table["participant"][participant_table[label] == ""]
            if (table[header] != "").any()
        ]
        if ungrouped:
            ambiguities.add_problem(
                [f"column {header}" for header in ungrouped],
                f"the row {label!r} is empty or merged there. Write each participant's group, or NA.",
            )


def _select_stimuli(stimuli: Stimuli, rows: list[int]) -> pd.DataFrame:
    named = stimuli.table[["item", "condition"]].reset_index(drop=True)
    unnamed = named.drop(index=rows)
    if len(unnamed):
        log.warning(
            "These stimuli have no column of responses: %s.", format_truncated_list(unnamed.agg("_".join, axis=1))
        )
    return named.iloc[rows]


def _check_other_columns(
    columns: pd.DataFrame,
    response_headers: Sequence[str],
    targets: list[str],
    settings: ResponseSettings,
    ambiguities: Ambiguities,
) -> None:
    """Refuse the columns that are not read as responses, although their cells or their header suggest it."""
    wide = settings.wide or "items"
    code_patterns = {_mask_digits(header) for header in response_headers if re.search(r"\d", header)}
    for header in columns.columns:
        cells = [cell for cell in columns[header].unique() if cell and not _is_mark(cell, settings)]
        texts = [cell for cell in cells if len(split_tokens(cell)) > 1]
        has_repetitions = sum(resembles_target(cell, [header, *targets]) for cell in texts) > len(texts) / 2
        is_like_responses = _mask_digits(header) in code_patterns
        if settings.wide == "items" and len(split_tokens(header)) >= MIN_SENTENCE_TOKEN_COUNT:
            is_like_responses = all(split_tokens(cell) & split_tokens(header) for cell in cells)
        if (has_repetitions or is_like_responses) and not _is_notes_column(header, wide):
            ambiguities.add_problem(
                [f"column {header}"],
                "it resembles the columns of responses, but is not read as one. If it holds responses, "
                "head it with its stimulus or participant, and move it to the right of the known columns. If not, "
                f"give --wide {wide} --column response=FIRST..LAST.",
            )


def _mask_digits(header: str) -> str:
    return re.sub(r"\d+", "0", header.lower())


def _is_mark(cell: str, settings: ResponseSettings) -> bool:
    return settings.is_declared(cell) or settings.is_missing(cell) or settings.is_no_response(cell)


def check_wide_responses(
    trials: pd.DataFrame,
    headers: pd.Series[str],
    settings: ResponseSettings,
    parse_speech: SpeechParser,
    ambiguities: Ambiguities,
) -> list[str]:
    """Refuse the columns and rows whose cells are not repetitions of their targets, and return those cells' index.

    `headers` has the header of each trial's column.
    """
    pairs = zip(trials["response"].tolist(), trials["target"].tolist(), strict=True)
    tokens = [
        (frozenset() if settings.is_declared(cell) else split_tokens(" ".join(parse_speech(cell, target))), target)
        for cell, target in pairs
    ]
    counts = trials[["target"]].assign(
        header=headers,
        total=[len(spoken) for spoken, _ in tokens],
        shared=[len(spoken & split_tokens(target)) for spoken, target in tokens],
    )
    label_rows = _check_label_rows(counts, ambiguities) if settings.wide == "participants" else []
    counts = counts[~counts["target"].isin(label_rows)]
    sums = counts.groupby("header", sort=False)[["total", "shared"]].sum()
    unrelated = sums.index[sums["shared"] < MIN_SHARED_TOKEN_SHARE * sums["total"]].tolist()
    if "response" in settings.columns:
        unrelated = []
    if unrelated:
        ambiguities.add_problem(
            [f"column {header}" for header in unrelated],
            f"the column {unrelated[0]!r} has few of the targets' words, so it may not hold responses. "
            + _format_range_advice(sums.index.tolist(), unrelated),
        )
    return trials.index[trials["target"].isin(label_rows) | headers[trials.index].isin(unrelated)].tolist()


def _check_label_rows(counts: pd.DataFrame, ambiguities: Ambiguities) -> list[str]:
    """Refuse and return the targets that share no token with any of their cells, if they are short or have several."""
    by_target = counts[counts["total"] > 0].groupby("target", sort=False)["shared"]
    shared_counts, cell_counts = by_target.sum(), by_target.size()
    lengths = [len(split_tokens(target)) for target in shared_counts.index[shared_counts > 0]]
    if not lengths:
        return []
    max_label_length = median(lengths) / 2
    labels = [
        target
        for target in shared_counts.index[shared_counts == 0]
        if len(split_tokens(target)) <= max_label_length or (cell_counts[target] > 1 and median(lengths) > 1)
    ]
    for label in labels:
        ambiguities.add_problem(
            counts.index[counts["target"] == label][:1],
            f"the row {label!r} has none of that target's words. If it describes the participants, give "
            f"{format_list_option('participant_rows', [label])}. To ignore it, give "
            f"{format_exclude_option('target', label)}. If it is a trial, list its cells in the setting speech.",
        )
    return labels


def _format_range_advice(headers: Sequence[str], suspect_headers: Sequence[str]) -> str:
    others = [header for header in headers if header not in suspect_headers] or headers
    return f'Name the first and last columns of responses, as in --column "response={others[0]}..{others[-1]}".'
