"""From a user's table of responses, however it is laid out, to a row for each response cell.

The headers, the sheets and the settings declare the layout. The content of the response cells never decides it.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

import pandas as pd

from memling.errors import InputError, format_truncated_list
from memling.files.columns import rename_conflicting_columns
from memling.files.inputs import TableArg, describe_input
from memling.files.sheets import Sheets, normalize_header, read_sheets
from memling.responses.reading.accounting import MISSING, CellTable, Exclusions
from memling.responses.reading.ambiguities import Ambiguities, format_exclude_option
from memling.responses.reading.cells import split_tokens
from memling.responses.reading.exports import find_qualtrics_header_rows
from memling.responses.reading.headers import PARTICIPANT_ATTRIBUTES, ResponseHeader, build_header, map_columns
from memling.responses.reading.identities import (
    fill_participant_attributes,
    infer_participant_column,
    merge_similar_ids,
)
from memling.responses.reading.marks import resembles_target
from memling.responses.reading.wide import melt_wide_table
from memling.responses.settings import ResponseSettings
from memling.runs.progress import log
from memling.stimuli.items import Stimuli


def read_cells(
    source: TableArg,
    settings: ResponseSettings,
    stimuli: Stimuli | None,
    participant_table: pd.DataFrame | None,
    exclusions: Exclusions,
) -> CellTable:
    """Return the response cells as text under memling's headers, without those that the file's own columns exclude.

    The setting `columns` may also refer to the headers of `participant_table`.
    """
    participant_headers = [] if participant_table is None else participant_table.columns.tolist()
    listed_ids = [] if participant_table is None else participant_table["participant"].tolist()
    columns = {
        standard_name: key
        for standard_name, key in settings.columns.items()
        if standard_name == "participant" or key not in participant_headers
    }
    settings = settings.model_copy(update={"columns": columns})
    header, ambiguities = build_header(settings, stimuli), exclusions.ambiguities
    sheets = read_sheets(source, header, settings.encoding, MISSING)
    titles = [*sheets.tables, *sheets.without_header]
    excluded_titles = [title for title in titles if exclusions.is_sheet_excluded(title, titles)]

    parts = []
    for title, table in sheets.tables.items():
        if table.empty:
            continue
        if len(sheets.tables) > 1 or (title and "sheet" in columns.values()):
            table = rename_conflicting_columns(table, ["sheet"])
            table.insert(0, "sheet", title)
        if len(sheets.tables) > 1 and settings.wide is None:
            table = _add_sheet_attributes(table, sheets.above_header.get(title, []), header)
        present = {
            standard_name: key
            for standard_name, key in columns.items()
            if key in table or key not in participant_headers
        }
        sheet_settings = settings.model_copy(update={"columns": present})
        # An excluded sheet need not be readable, but its cells are listed if it is.
        sheet_ambiguities = Ambiguities("") if title in excluded_titles else ambiguities
        with sheet_ambiguities.collect_errors():
            parts.append(
                _read_sheet(describe_input(source), title, table, sheet_settings, stimuli, header, sheet_ambiguities)
            )
    if not parts:
        if ambiguities.messages:
            raise ambiguities.build_error()
        raise InputError(f"{describe_input(source)} has no responses that are not excluded.")

    table, locations = pd.concat([part[0] for part in parts]).fillna(""), pd.concat([part[1] for part in parts])
    others = table.columns.drop("response")
    table[others] = table[others].replace(MISSING, "")
    has_stimulus = (table[table.columns.intersection(["target", "item"])] != "").any(axis=1)
    cells = CellTable(table[~table["response"].isin(["", MISSING]) | has_stimulus], locations)
    cells.remove_cells(locations["is_export_header"][cells.table.index], "excluded", "header row of a Qualtrics export")
    if settings.similar_ids == "same":
        cells.table = merge_similar_ids(cells.table, listed_ids)
    cells.table = fill_participant_attributes(cells.table)
    if exclusions.pending:
        exclusions.apply_rules(cells, _add_location_columns(cells), titles)

    _resolve_hidden_sheets(cells, sheets, settings, ambiguities)
    if settings.similar_ids is None:
        cells.table = merge_similar_ids(cells.table, listed_ids, ambiguities)
    targets = {*(table["target"].unique() if "target" in table else ()), *(stimuli.table["text"] if stimuli else ())}
    _check_sheets_without_header(sheets, excluded_titles, targets, ambiguities)
    _check_rows_above_header(sheets, excluded_titles, targets, settings, ambiguities)
    return cells


def _add_sheet_attributes(
    table: pd.DataFrame, rows_above_header: Iterable[tuple[int, Sequence[str]]], header: ResponseHeader
) -> pd.DataFrame:
    """Add a column for each label above the header that has a value in the next cell, as in `Age:` and `4;10`."""
    existing_keys = set(map(normalize_header, table.columns))
    for _, row in rows_above_header:
        for label, value in pairwise(cell.strip() for cell in row):
            key = normalize_header(label.rstrip(":"))
            is_label = value.endswith(":") or normalize_header(value) in PARTICIPANT_ATTRIBUTES
            if key in PARTICIPANT_ATTRIBUTES and key not in existing_keys and value and not is_label:
                table = table.assign(**{header.spellings.get(key, label.rstrip(":")): value})
    return table


def _read_sheet(
    source_name: str,
    title: str,
    table: pd.DataFrame,
    settings: ResponseSettings,
    stimuli: Stimuli | None,
    header: ResponseHeader,
    ambiguities: Ambiguities,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each response cell of one sheet, and the cells' locations."""
    sheet_name = f"{source_name}, sheet {title}" if title else source_name
    prefix = f"sheet {title}, " if title else ""
    response_header = settings.columns.get("response", "response")
    is_export_header = find_qualtrics_header_rows(table.drop(columns="sheet", errors="ignore"))
    if settings.wide is None and response_header in table:
        long = map_columns(sheet_name, table, settings.columns)
        is_untranscribed = bool(title) and (long["response"] == "").all()
        locations = pd.DataFrame({"row": table.index, "column": response_header, "is_untranscribed": is_untranscribed})
        has_sheet_ids = bool(title) and "sheet" in long
        long = infer_participant_column(long, settings, min_id_count=2 if has_sheet_ids else 1)
        if has_sheet_ids and "participant" not in long:
            long["participant"] = title
        index = [f"{prefix}line {row}" for row in table.index]
    else:
        long, locations = melt_wide_table(sheet_name, table, settings, stimuli, header.stimulus_rows, ambiguities)
        index = [f"{prefix}line {row}, column {column}" for row, column in locations[["row", "column"]].to_numpy()]
    locations = locations.assign(sheet=title, is_export_header=is_export_header[locations["row"]].to_numpy())
    return long.set_axis(index), locations.set_axis(index)


def _add_location_columns(cells: CellTable) -> pd.DataFrame:
    """`cells.table` with `sheet` and `row`. If there are several sheets, a row is named as in `Sheet1!7`."""
    locations = cells.locations.loc[cells.table.index]
    rows = locations["row"].astype(str)
    if cells.locations["sheet"].nunique() > 1:
        rows = locations["sheet"] + "!" + rows
    existing_keys = set(map(normalize_header, cells.table.columns))
    added = {"sheet": locations["sheet"], "row": rows}
    return cells.table.assign(**{name: values for name, values in added.items() if name not in existing_keys})


def _resolve_hidden_sheets(
    cells: CellTable, sheets: Sheets, settings: ResponseSettings, ambiguities: Ambiguities
) -> None:
    locations = cells.locations.loc[cells.table.index]
    is_hidden = locations["sheet"].isin(sheets.hidden_titles) & ~locations["is_untranscribed"]
    if settings.hidden_sheets is None and is_hidden.any():
        ambiguities.add_problem(
            [f"sheet {title}" for title in locations["sheet"][is_hidden].unique()],
            "the sheet is hidden, and has responses. Give --set hidden_sheets=read or --set hidden_sheets=exclude.",
        )
    if settings.hidden_sheets == "exclude":
        cells.remove_cells(is_hidden, "excluded", "hidden sheet")


def _check_sheets_without_header(
    sheets: Sheets, excluded_titles: Collection[str], targets: Collection[str], ambiguities: Ambiguities
) -> None:
    """Refuse a sheet without the header if it has repetitions. Notes, or a plain list of the targets, are skipped."""
    target_tokens = set(map(split_tokens, targets))
    skipped_titles = []
    for title, rows in sheets.without_header.items():
        if title in excluded_titles:
            continue
        matches = {number: [cell for cell in row if resembles_target(cell, targets)] for number, row in rows}
        numbers = [
            number
            for number, cells in matches.items()
            if len(cells) > 1 or any(split_tokens(cell) not in target_tokens for cell in cells)
        ]
        # A quarter of the rows, so that a note that quotes a target is not enough.
        if numbers and len(numbers) >= len(rows) / 4:
            ambiguities.add_problem(
                [f"sheet {title}, line {numbers[0]}"],
                "the sheet seems to have responses, but lacks the header of the other sheets. Add or correct its "
                f"header, or give {format_exclude_option('sheet', title)}.",
            )
        else:
            skipped_titles.append(title)
    if skipped_titles:
        log.warning(
            "No responses were read from these sheets, which lack the header: %s. To use a sheet of participants, give "
            "the workbook as --participants too.",
            format_truncated_list(skipped_titles),
        )


def _check_rows_above_header(
    sheets: Sheets,
    excluded_titles: Collection[str],
    targets: Collection[str],
    settings: ResponseSettings,
    ambiguities: Ambiguities,
) -> None:
    """Refuse trials, and a row of the participants' groups or ages, above the header. Titles are skipped."""
    locations = []
    for title, rows in sheets.above_header.items():
        for number, row in rows if title not in excluded_titles else ():
            label, *values = [cell.strip() for cell in row if cell.strip()] or [""]
            is_attribute = (
                settings.wide == "participants" and normalize_header(label.rstrip(":")) in PARTICIPANT_ATTRIBUTES
            )
            is_trial = any(len(split_tokens(cell)) > 2 and resembles_target(cell, targets) for cell in row)
            if values and (is_attribute or is_trial):
                locations.append(f"sheet {title}, line {number}" if title else f"line {number}")
    if locations:
        ambiguities.add_problem(
            locations, "the row seems to have data, but is above the header. Move it below, or delete it."
        )
