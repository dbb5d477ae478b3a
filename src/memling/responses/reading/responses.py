"""Reading people's responses: which trials there are, and what the target of each was.

Each step adds what it cannot decide to `Ambiguities` and continues, so that one error lists all of it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from memling.errors import InputError
from memling.files.columns import rename_conflicting_columns
from memling.files.inputs import SentencesArg, TableArg, describe_input
from memling.files.sentences import read_word_list
from memling.responses.reading.accounting import MISSING, CellTable, Exclusions
from memling.responses.reading.ambiguities import Ambiguities
from memling.responses.reading.cells import convert_binary_ratings, find_possible_marks, read_numbers
from memling.responses.reading.exports import check_platform_cells, decode_platform_cells, remove_summary_rows
from memling.responses.reading.identities import (
    check_ages_consistent,
    check_identity_cells,
    check_ids_mapped,
    fill_participant_attributes,
    resolve_duplicates,
    resolve_reused_ids,
)
from memling.responses.reading.layouts import read_cells
from memling.responses.reading.marks import check_marks, check_targets_are_sentences
from memling.responses.reading.participants import (
    add_age_in_months,
    check_participants_listed,
    join_participants,
    read_participants,
)
from memling.responses.reading.targets import TargetedTrials, find_column, find_targets, tokenize_stimuli
from memling.responses.reading.wide import check_wide_responses
from memling.responses.settings import ResponseSettings
from memling.responses.text.language import ENGLISH, Language
from memling.responses.text.notation import UNINTELLIGIBLE
from memling.responses.text.tokenizer import Tokenizer
from memling.runs.progress import log
from memling.stimuli.items import STRUCTURE_COLUMNS, Stimuli

MAX_ERRORS_PER_CHECK = 20


@dataclass(frozen=True)
class Responses:
    """A file's trials, with `response` still as it was transcribed."""

    name: str
    targeted: TargetedTrials
    """The trials with their targets, scored positions and target structures."""
    unscored: pd.DataFrame
    """A row for each response cell that is missing or excluded, with its location and the reason."""
    factors: list[str]
    """The headers that the setting `factors` names."""
    by: list[str]
    """The headers that the setting `by` names."""

    def count_unscored(self, status: str) -> int:
        return int((self.unscored["status"] == status).sum())


def read_responses(
    source: TableArg,
    settings: ResponseSettings,
    stimuli: Stimuli | None = None,
    participants: TableArg | None = None,
    *,
    are_run_stimuli: bool = False,
) -> Responses:
    """Read the trials of `source` and match them to their targets, or raise one `InputError` with every ambiguity."""
    name, language = describe_input(source), settings.main_language or ENGLISH
    ambiguities = Ambiguities(name)
    exclusions = Exclusions(settings.exclude, ambiguities)
    stimuli = tokenize_stimuli(stimuli, language) if stimuli else None
    participant_table = None if participants is None else read_participants(participants, settings, ambiguities)
    # With --wide items the headers are the people's own targets, which a run's stimuli need not cover.
    headers_are_targets = settings.wide == "items" and (stimuli is None or are_run_stimuli)
    cells = read_cells(source, settings, None if headers_are_targets else stimuli, participant_table, exclusions)

    remove_summary_rows(cells)
    decode_platform_cells(cells, settings.response_key, ambiguities)
    if participants is not None and participant_table is not None:
        cells.table = fill_participant_attributes(
            join_participants(cells.table, participant_table, describe_input(participants), ambiguities)
        )
        exclusions.apply_rules(cells, cells.table)
    _remove_missing(cells, settings)
    _require_cells(cells, ambiguities)

    factors = (
        stimuli.factors if stimuli else [find_column(name, list(cells.table.columns), key) for key in settings.factors]
    )
    match_targets = partial(
        find_targets,
        name,
        stimuli=stimuli,
        factors=factors,
        labels=[*factors, *(column.lower() for column in settings.by)],
        language=language,
        are_run_stimuli=are_run_stimuli,
    )
    _check_key_cells(cells, factors, ambiguities)
    if participants is not None and participant_table is not None:
        check_participants_listed(cells.table, participant_table, describe_input(participants), ambiguities)
    cells.table = resolve_reused_ids(cells.table, settings, ambiguities)
    if exclusions.pending:  # Some rules name columns that exist only after target matching.
        matched = _match_valid_rows(match_targets, cells.table, factors, Ambiguities(name))
        exclusions.apply_rules(cells, cells.table)
        if matched is not None:
            exclusions.apply_rules(cells, matched.trials)
    exclusions.check_all_applied()
    _require_cells(cells, ambiguities)
    check_platform_cells(cells.table, ambiguities)
    check_ids_mapped(cells.table, settings, ambiguities)
    _resolve_trials(cells, settings, ambiguities)

    targeted = _match_valid_rows(match_targets, cells.table, factors, ambiguities)
    if targeted is None:
        raise ambiguities.build_error()
    wide_headers = cells.locations["column"] if headers_are_targets or settings.wide == "participants" else None
    _check_response_cells(targeted, wide_headers, settings, ambiguities)
    with ambiguities.collect_errors():
        by = [find_column(name, list(targeted.trials.columns), column) for column in settings.by]
    if ambiguities.messages:
        raise ambiguities.build_error()

    responses = Responses(name, targeted, cells.build_unscored_table(), factors, by)
    for (status, reason), rows in responses.unscored.groupby(["status", "reason"]):
        log.warning("Cells that were left out as %s (%s): %d.", status, reason, len(rows))
    return responses


def _remove_missing(cells: CellTable, settings: ResponseSettings) -> None:
    is_untranscribed = cells.locations["is_untranscribed"][cells.table.index]
    cells.remove_cells(is_untranscribed, "missing", "participant not transcribed")
    cells.remove_cells(cells.table["response"] == MISSING, "missing", "missing value")
    if settings.blank == "missing":
        cells.remove_cells(cells.table["response"] == "", "missing", "empty cell")
    responses = cells.table["response"]
    candidates = responses if settings.missing_marks else responses[find_possible_marks(responses)]
    is_mark = responses.isin([cell for cell in candidates.unique().tolist() if settings.is_missing(cell)])
    if "target" in cells.table and is_mark.any():
        targets = cells.table["target"][is_mark]
        is_mark[is_mark] = np.fromiter(map(settings.is_missing, responses[is_mark], targets, strict=True), bool)
    cells.remove_cells(is_mark, "missing", "marked as missing")


def _require_cells(cells: CellTable, ambiguities: Ambiguities) -> None:
    if cells.table.empty:
        if not ambiguities.messages:
            ambiguities.add_problem(
                [], f"{ambiguities.source_name} has no responses that are neither missing nor excluded."
            )
        raise ambiguities.build_error()


def _check_key_cells(cells: CellTable, factors: list[str], ambiguities: Ambiguities) -> None:
    """Refuse the rows that lack their participant or stimulus, and remove them so that the others can be checked."""
    for column in cells.table.columns.intersection(["target", "item", "condition", "participant", *factors]):
        is_empty = cells.table[column] == ""
        if is_empty.any():
            message = f"the {column!r} cell is empty. Fill it, or give --exclude {column}= to exclude such rows."
            ambiguities.add_problem(cells.table.index[is_empty], message)
            cells.table = cells.table[~is_empty]


def _match_valid_rows(
    match_targets: Callable[[pd.DataFrame], TargetedTrials],
    table: pd.DataFrame,
    factors: list[str],
    ambiguities: Ambiguities,
) -> TargetedTrials | None:
    """Match the rows of `table` that have a valid stimulus. The errors of the others are found by bisection."""
    with suppress(InputError):
        return match_targets(table)
    columns = table.columns.intersection(["target", "item", "condition", "scored", *STRUCTURE_COLUMNS, *factors])
    keys = pd.Series(list(map(tuple, table[columns].to_numpy())), table.index)
    pending, invalid_keys = [table[~keys.duplicated()]], list[object]()
    while pending and len(invalid_keys) < MAX_ERRORS_PER_CHECK:
        rows = pending.pop()
        try:
            match_targets(rows)
        except InputError as error:
            if len(rows) > 1:
                pending += [rows.iloc[len(rows) // 2 :], rows.iloc[: len(rows) // 2]]
            else:
                ambiguities.add_error(error)
                invalid_keys += keys[rows.index].tolist()
    with ambiguities.collect_errors():
        return match_targets(table[~keys.isin(invalid_keys)])
    return None


def _resolve_trials(cells: CellTable, settings: ResponseSettings, ambiguities: Ambiguities) -> None:
    """Read the ages, groups and ratings, and decide which rows are one trial."""
    check_identity_cells(cells.table, settings, ambiguities)
    table = add_age_in_months(cells.table, settings, ambiguities)
    check_ages_consistent(table, settings, ambiguities)
    if "group" in table:
        # "-" may be the group without some trait, beside "+".
        absent = [cell for cell in table["group"].unique() if settings.is_missing(cell)]
        table = table.assign(group=table["group"].mask(table["group"].isin(absent), ""))
    if "rater" in settings.columns:
        ratings = convert_binary_ratings(table["rater"], settings.missing_marks)
        table = table.assign(rater=read_numbers(ratings, "rater's score", settings.missing_marks, ambiguities))
    else:
        table = rename_conflicting_columns(table, ["rater"])
    cells.table = rename_conflicting_columns(table, ["ticked"])
    resolve_duplicates(cells, settings, ambiguities)
    if settings.verbatim_marks:
        cells.table = cells.table.assign(ticked=cells.table["response"].map(settings.is_verbatim_mark).astype(int))


def _check_response_cells(
    targeted: TargetedTrials, wide_headers: pd.Series[str] | None, settings: ResponseSettings, ambiguities: Ambiguities
) -> None:
    """Add the cells that may not be speech, and those with unbalanced brackets, to `ambiguities`."""
    trials, tokenizer = targeted.trials, Tokenizer(settings)
    parse_speech = partial(_parse_speech, settings, tokenizer)
    if wide_headers is not None:
        trials = trials.drop(index=check_wide_responses(trials, wide_headers, settings, parse_speech, ambiguities))
    check_targets_are_sentences(trials, ambiguities)
    check_marks(trials, settings, parse_speech, ambiguities)
    unbalanced = trials[trials["response"].str.count(r"\[") != trials["response"].str.count(r"\]")]
    for location, cell, target in unbalanced[["response", "target"]].head(MAX_ERRORS_PER_CHECK).itertuples():
        try:
            tokenizer.parse_response(cell, target, targeted.texts.get(target, ""))
        except InputError as error:
            if not settings.is_declared(cell):
                ambiguities.add_problem([location], str(error))


def _parse_speech(settings: ResponseSettings, tokenizer: Tokenizer, cell: str, target: str) -> list[str]:
    """Return the intelligible words of `cell`. A cell that cannot be parsed has none."""
    if settings.is_no_response(cell, target):
        return []
    try:
        words = tokenizer.parse_response(cell, target).words
    except InputError:
        return []
    return [word for word in words if word != UNINTELLIGIBLE]


def read_language(settings: ResponseSettings, function_words: SentencesArg | None) -> Language:
    """Return the declared language, with the user's own function words if there are any."""
    if function_words is None:
        return Language(settings.main_language)
    entries = read_word_list(function_words, settings.encoding).values()
    split_words = Language(settings.main_language).split_words
    return Language(settings.main_language, (word for entry in entries for word in split_words(entry)))
