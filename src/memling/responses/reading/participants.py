"""The participants' table, which is joined to the trials, and the participants' ages in months."""

import math
import re

import pandas as pd

from memling.errors import InputError, format_suggestions, format_truncated_list
from memling.files.columns import normalize_names
from memling.files.inputs import TableArg, describe_input
from memling.files.sheets import normalize_header, read_sheets
from memling.responses.reading.ambiguities import Ambiguities, format_list_option
from memling.responses.reading.cells import is_absent_value, read_numbers
from memling.responses.reading.headers import HEADER_ALIASES, ResponseHeader, map_columns
from memling.responses.settings import COLUMN_NAMES, ResponseSettings
from memling.runs.progress import log

SHARED_COLUMNS = ("group", "age", "age_months", "age_years")
"""The columns that must agree if both the responses and the participants' table have them."""

DAYS_PER_MONTH = 365.25 / 12
MIN_AGE_MONTHS, MAX_AGE_MONTHS = 12, 120 * 12

_AGE_PATTERNS = (
    re.compile(r"(\d{1,3}) ?; ?(\d{1,2})?(?:[.;](\d{1,2})?)?"),  # 4;10 and 4;10.15, as in CHAT
    re.compile(r"(\d{1,3}):(\d{1,2})(?::(\d{2}))?(?: AM)?"),  # 4:10, which a spreadsheet may save as 04:10:00 AM
    # 4y10m, 4 ans et 10 mois, 4 J. 10 M.
    re.compile(r"(\d{1,3}) ?(?:[yj][a-z]*|a[nñ]\w*)\.?,? ?(?:(?:and |et |y |e |und )?(\d{1,2}) ?m[a-z]*\.?)?()", re.I),
)
_AGE_IN_MONTHS = re.compile(r"(\d{1,4}) ?m(?:o|os|ths?|onths?|ois|eses|esi|onate|aanden)?\.?", re.IGNORECASE)
_YEARS_POINT_MONTHS = re.compile(r"\d+(?:[.,](?:0?\d|1[01]))?")


def read_participants(source: TableArg, settings: ResponseSettings, ambiguities: Ambiguities) -> pd.DataFrame:
    """Read a table that has a row for each participant."""
    name = describe_input(source)
    headers = [settings.columns.get("participant", "participant"), "participant", *HEADER_ALIASES["participant"]]
    spellings = {normalize_header(header): header for header in (*COLUMN_NAMES, *settings.columns.values())}
    advice = "Name the column of participants with --column participant=HEADER."
    header = ResponseHeader(list(dict.fromkeys(map(normalize_header, headers))), spellings=spellings, advice=advice)
    tables = list(read_sheets(source, header, settings.encoding).tables.values())
    # In a workbook that also has the responses, their sheets have a column of participants too.
    response_header = settings.columns.get("response", "response")
    participant_table = pd.concat([table for table in tables if response_header not in table] or tables).fillna("")
    participant_table = map_columns(
        name,
        participant_table,
        {standard_name: key for standard_name, key in settings.columns.items() if key in participant_table},
    )
    repeated = participant_table["participant"][participant_table["participant"].duplicated()]
    if len(repeated):
        ambiguities.add_problem(
            [f"{name}, line {line}" for line in repeated.index],
            f"{repeated.iloc[0]!r} already has a row. Give each participant one row, and an id of their own.",
        )
    return participant_table.drop_duplicates("participant")


def join_participants(
    table: pd.DataFrame, participant_table: pd.DataFrame, name: str, ambiguities: Ambiguities
) -> pd.DataFrame:
    """Add each trial's row of `participant_table`, which was read from the source `name`."""
    if "participant" not in table:
        raise InputError(f"To use {name}, name the responses' participants with --column participant=HEADER.")
    suffix = "_of_participant"
    joined = (
        table.merge(participant_table, on="participant", how="left", suffixes=("", suffix))
        .set_axis(table.index)
        .fillna("")
    )
    for column in SHARED_COLUMNS:
        if column in table and column in participant_table:
            trial_values, listed = joined[column], joined[column + suffix]
            conflicts = (
                (trial_values != "") & (listed != "") & (_normalize_values(trial_values) != _normalize_values(listed))
            )
            if conflicts.any():
                ambiguities.add_problem(
                    joined.index[conflicts],
                    f"the {column} is {trial_values[conflicts].iloc[0]!r}, but {listed[conflicts].iloc[0]!r} "
                    f"in {name}. Correct one of them.",
                )
            joined[column] = trial_values.where(trial_values != "", listed)
    return joined


def check_participants_listed(
    table: pd.DataFrame, participant_table: pd.DataFrame, name: str, ambiguities: Ambiguities
) -> None:
    """Refuse the ids of `table` that `participant_table` lacks, and log the listed ids with no scored trial."""
    ids = table["participant"]
    unlisted = ids[~ids.isin(participant_table["participant"]) & (ids != "")].drop_duplicates()
    if len(unlisted):
        ambiguities.add_problem(
            unlisted.index,
            f"{name} has no row for {format_truncated_list(map(repr, unlisted))}. Add one, or give --exclude "
            f"participant=ID. {format_suggestions(unlisted.iloc[0], participant_table['participant'])}",
        )
    unscored = participant_table["participant"][~participant_table["participant"].isin(ids)]
    if len(unscored):
        log.warning("These participants of %s have no scored response: %s.", name, format_truncated_list(unscored))


def _normalize_values(cells: pd.Series[str]) -> pd.Series[str]:
    return normalize_names(cells.map({cell: str(parse_age(cell) or cell) for cell in cells.unique()}))


def add_age_in_months(table: pd.DataFrame, settings: ResponseSettings, ambiguities: Ambiguities) -> pd.DataFrame:
    """Give `table` the numeric column `age_months`, if it has ages. The unit of a bare number is never guessed."""
    if "age_months" in table and not {"age", "age_years"} & settings.columns.keys():
        cells = table["age_months"]
        months = read_numbers(cells, "age in months", settings.missing_marks, ambiguities)
        if "age" in table and "age_months" not in settings.columns:
            _check_columns_agree(table["age"], months, ambiguities)
    elif "age_years" in table and "age" not in settings.columns:
        cells = table["age_years"]
        months = 12 * read_numbers(cells, "age in years", settings.missing_marks, ambiguities)
        _check_years_are_decimal(cells[months.notna()], ambiguities)
    elif "age" in table:
        cells = table["age"]
        months = _read_years_and_months(cells, settings, ambiguities)
    else:
        return table
    is_implausible = (months < MIN_AGE_MONTHS) | (months > MAX_AGE_MONTHS)
    implausible = cells[is_implausible]
    if len(implausible):
        ambiguities.add_problem(
            implausible.index,
            f"the age {implausible.iloc[0]!r} in {cells.name!r} is not between 1 and 120 years. Correct it, name its "
            "unit with --column age_months=HEADER or --column age_years=HEADER, or, for a missing-value code, give "
            f"{format_list_option('missing_marks', implausible.unique()[:5])}.",
        )
    return table.assign(age_months=months.mask(is_implausible))


def _check_years_are_decimal(cells: pd.Series[str], ambiguities: Ambiguities) -> None:
    """Refuse ages in years whose fractional parts are all month counts, if one of them is .10 or .11."""
    suspicious = cells[cells.str.contains(r"[.,]1[01]$")]
    if len(suspicious) and all(map(_YEARS_POINT_MONTHS.fullmatch, cells.unique())):
        ambiguities.add_problem(
            suspicious.index,
            f"the age {suspicious.iloc[0]!r} may be years and months, since no fractional part exceeds 11. If so, "
            "write the ages as 4;10 under `age`. If they are decimal years, write this one with three decimals.",
        )


def _check_columns_agree(ages: pd.Series[str], months: pd.Series[float], ambiguities: Ambiguities) -> None:
    """Refuse the rows whose `age` and `age_months` differ by more than rounding."""
    conflicts = ages[(ages.map({cell: parse_age(cell) for cell in ages.unique()}).astype(float) - months).abs() > 1]
    if len(conflicts):
        ambiguities.add_problem(
            conflicts.index,
            f"the age {conflicts.iloc[0]!r} differs from age_months. Correct one, or choose with --column age=HEADER "
            "or --column age_months=HEADER.",
        )


def _read_years_and_months(
    cells: pd.Series[str], settings: ResponseSettings, ambiguities: Ambiguities
) -> pd.Series[float]:
    months = {
        cell: math.nan if is_absent_value(cell, settings.missing_marks) else parse_age(cell) for cell in cells.unique()
    }
    unparsed = cells[cells.isin([cell for cell, age in months.items() if age is None])]
    if len(unparsed):
        ambiguities.add_problem(
            unparsed.index,
            f"the age {unparsed.iloc[0]!r} is not in years and months, as 4;10 is. For plain numbers, give --column "
            "age_months=HEADER or --column age_years=HEADER. List a missing-value code in missing_marks. If a "
            "spreadsheet has turned an age into a date, format the column as text and type it again.",
        )
    return cells.map(months).astype(float)


def parse_age(cell: str) -> float | None:
    """Return the months in an age that is written as years and months or with the unit of months, or None."""
    if match := _AGE_IN_MONTHS.fullmatch(cell):
        return float(match[1])
    for pattern in _AGE_PATTERNS:
        match = pattern.fullmatch(cell)
        if match:
            years, months, days = (int(part or 0) for part in match.groups())
            return 12 * years + months + days / DAYS_PER_MONTH if months < 12 and days < 32 else None
    return None
