"""Matching each response to its target: the words, the scored positions and the target structure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from memling.errors import InputError, format_suggestions
from memling.files.columns import normalize_names, unify_spellings
from memling.files.sheets import normalize_header
from memling.responses.text.language import Language
from memling.responses.text.tokenizer import MAX_WORD_COUNT, tokenize_target
from memling.stimuli.items import ONLY_CONDITION, STRUCTURE_COLUMNS, Stimuli, build_stimuli
from memling.stimuli.positions import get_word_indices, join_tokens, parse_scored_positions, parse_structure_positions

UNMATCHED = -1


@dataclass(frozen=True)
class TargetedTrials:
    """The trials with `item`, `condition` and `target` filled in. The lists follow their rows."""

    trials: pd.DataFrame
    scored: list[range]
    structures: list[tuple[int, ...]] | None
    texts: dict[str, str] = field(default_factory=dict)
    """The user's spellings of each target, one on each line."""


def tokenize_stimuli(stimuli: Stimuli, language: str) -> Stimuli:
    """Return the stimuli with their texts tokenized as a response is."""
    rules = Language(language)
    texts = stimuli.table["text"]
    tokens = [tokenize_target(text, rules) for text in texts]
    if tokens == stimuli.words:
        return stimuli
    table = stimuli.table.assign(text=list(map(join_tokens, tokens)))
    for column in table.columns.intersection(["scored", *STRUCTURE_COLUMNS]):
        table[column] = table[column].map(rules.normalize_text)
    if [text.split() for text in table["text"]] != stimuli.words:
        stimuli = build_stimuli(stimuli.source, table, stimuli.factors)
    scored = []
    for target, span in zip(tokens, stimuli.scored, strict=True):
        positions = [position for position, index in enumerate(get_word_indices(target)) if index in span]
        scored.append(range(positions[0], positions[-1] + 1))
    return replace(stimuli, table=stimuli.table.assign(text=texts), words=tokens, scored=scored)


def join_clitics(targeted: TargetedTrials) -> TargetedTrials:
    """Attach each clitic to its host, as in the words of a corpus and of a recall run."""
    targets = targeted.trials["target"]
    word_indices = {target: get_word_indices(target.split()) for target in targets.unique()}
    row_indices = [word_indices[target] for target in targets.tolist()]
    scored = [range(row[span[0]], row[span[-1]] + 1) for row, span in zip(row_indices, targeted.scored, strict=True)]
    structures = targeted.structures and [
        tuple(sorted({row[position] for position in positions}))
        for row, positions in zip(row_indices, targeted.structures, strict=True)
    ]
    texts = {target: join_tokens(target.split()) for target in word_indices}
    return TargetedTrials(targeted.trials.assign(target=targets.map(texts)), scored, structures)


def find_targets(
    source_name: str,
    table: pd.DataFrame,
    stimuli: Stimuli | None,
    factors: Sequence[str],
    labels: Sequence[str],
    language: str,
    are_run_stimuli: bool = False,
) -> TargetedTrials:
    """Match each row of a long table to its target. No row's match depends on any other row.

    `labels` are the columns of the design. One of them that is named `structure` holds labels, and not words.
    A recall run's stimuli need not cover a table that has its own targets, and only supply what it lacks.
    """
    for column in table.columns.intersection(["target", "item", "condition", "participant", *factors]):
        empty = table.index[table[column] == ""]
        if len(empty):
            raise InputError(f"{source_name}, {empty[0]}: the {column!r} cell is empty. Fill it, or delete the row.")
    rules = Language(language)
    spellings = [] if stimuli is None else list(zip(map(" ".join, stimuli.words), stimuli.table["text"], strict=True))
    if "target" in table:
        tokenized = _tokenize_targets(source_name, table["target"], rules)
        spellings += [(target, text) for text, target in tokenized.items()]
        table = table.assign(target=table["target"].map(tokenized))
    elif stimuli is None or "item" not in table:
        raise InputError(
            f"{source_name} needs a `target` column, or else an `item` column and --stimuli. "
            "Name your own column with --column target=HEADER."
        )

    original_columns = table.columns
    if stimuli is None:
        table = _add_design_columns(table, factors)
        scored = [range(len(target.split())) for target in table["target"].tolist()]
        declares_scored, structures = [False] * len(table), None
    elif are_run_stimuli and "target" in table:
        completed = _complete_from_run_stimuli(source_name, table, stimuli, labels)
        table, scored, structures = (
            _add_design_columns(completed.trials, factors),
            completed.scored,
            completed.structures,
        )
        declares_scored = [False] * len(table)
    else:
        rows = _match_stimulus_rows(source_name, table, stimuli)
        table = _add_stimulus_columns(table, stimuli, rows)
        scored = [stimuli.scored[row] for row in rows]
        declares_scored = (stimuli.table.reindex(columns=["scored"], fill_value="")["scored"] != "").iloc[rows].tolist()
        has_structure = _find_structure_column(stimuli.table.columns, labels) is not None
        structures = [stimuli.structure[row] for row in rows] if has_structure and stimuli.structure else None

    targets = table["target"]
    if "scored" in original_columns:
        scored = _parse_position_cells(
            source_name, table["scored"], targets, parse_scored_positions, scored, declares_scored, rules
        )
    structure_column = _find_structure_column(original_columns, labels)
    if structure_column is not None:
        default_structures = structures or [()] * len(table)
        declared = [bool(positions) for positions in default_structures]
        cells = table[structure_column]
        structures = _parse_position_cells(
            source_name, cells, targets, parse_structure_positions, default_structures, declared, rules
        )
    texts: dict[str, str] = {}
    for target, text in dict.fromkeys(spellings):
        texts[target] = f"{texts[target]}\n{text}" if target in texts else text
    return TargetedTrials(table, scored, structures, texts)


def find_column(source_name: str, headers: Sequence[str], requested_header: str) -> str:
    """Return the one of `headers` that equals `requested_header`, or else matches it after normalization."""
    spellings = {normalize_header(header): header for header in headers}
    if normalize_header(requested_header) not in spellings:
        raise InputError(
            f"{source_name} has no column {requested_header!r}. {format_suggestions(requested_header, headers)}"
        )
    return requested_header if requested_header in headers else spellings[normalize_header(requested_header)]


def _find_structure_column(headers: pd.Index[str], labels: Sequence[str]) -> str | None:
    return next((column for column in STRUCTURE_COLUMNS if column in headers and column not in labels), None)


def _tokenize_targets(source_name: str, cells: pd.Series[str], language: Language) -> dict[str, str]:
    """Return the tokens of each distinct cell, joined by spaces."""
    targets = {}
    for location, cell in cells.drop_duplicates().items():
        words = tokenize_target(cell, language)
        if not 0 < len(words) <= MAX_WORD_COUNT:
            raise InputError(
                f"{source_name}, {location}: the target has {len(words)} words, and needs from 1 to {MAX_WORD_COUNT}."
            )
        targets[cell] = " ".join(words)
    return targets


def _add_design_columns(table: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    """Normalize `item` and `condition`. By default each target is an item, and all are in one condition."""
    lines = table.index
    table = table.reset_index(drop=True)
    if "item" in table:
        table["item"] = table.groupby(normalize_names(table["item"]))["item"].transform("first")
    else:
        table["item"] = table["target"]
    for column in table.columns.intersection(["condition", *factors]):
        # Two spellings are two levels only where they have different targets.
        levels = table[column].groupby([table["target"], normalize_names(table[column])]).transform("first")
        table[column] = unify_spellings(levels, table["item"])
    if "condition" not in table:
        table["condition"] = (
            ["_".join(levels) for levels in table[list(factors)].to_numpy()] if factors else ONLY_CONDITION
        )
    return table.set_axis(lines)


def _match_stimulus_rows(source_name: str, table: pd.DataFrame, stimuli: Stimuli) -> list[int]:
    """Return each trial's row of `stimuli`, matched on its identifying columns. Exact spellings take precedence."""
    described = stimuli.to_target_table()
    columns = [column for column in dict.fromkeys(["item", "condition", "target", *stimuli.factors]) if column in table]

    def build_keys(rows: pd.DataFrame, *, exact: bool) -> list[tuple[str, ...]]:
        cells = [
            (rows[column] if exact and column != "item" else normalize_names(rows[column])).tolist()
            for column in columns
        ]
        return list(zip(*cells, strict=True))

    exact_rows: dict[tuple[str, ...], list[int]] = {}
    normalized_rows: dict[tuple[str, ...], list[int]] = {}
    for row, (exact, normalized) in enumerate(
        zip(build_keys(described, exact=True), build_keys(described, exact=False), strict=True)
    ):
        exact_rows.setdefault(exact, []).append(row)
        normalized_rows.setdefault(normalized, []).append(row)

    rows = []
    for location, exact, normalized in zip(
        table.index, build_keys(table, exact=True), build_keys(table, exact=False), strict=True
    ):
        matches = exact_rows.get(exact) or normalized_rows.get(normalized, [])
        if len(matches) != 1:
            key_text = "/".join(exact)
            advice = (
                "Add `item` and `condition` columns."
                if matches
                else format_suggestions(key_text, map("/".join, exact_rows))
            )
            raise InputError(f"{source_name}, {location}: {key_text!r} does not pick out one stimulus. {advice}")
        rows.append(matches[0])
    return rows


def _complete_from_run_stimuli(
    source_name: str, table: pd.DataFrame, stimuli: Stimuli, labels: Sequence[str]
) -> TargetedTrials:
    """Copy the scored positions and the missing columns from the stimulus with each trial's target, if any."""
    described = stimuli.to_target_table().reset_index(drop=True)
    row_of_target = {target: row for row, target in enumerate(described["target"])}
    rows = np.array([row_of_target.get(target, UNMATCHED) for target in table["target"].tolist()])
    missing_columns = described.columns.difference(list(table.columns), sort=False)
    if len(missing_columns):
        is_ambiguous = table["target"].isin(described["target"][described["target"].duplicated()]).to_numpy()
        rows[is_ambiguous] = _match_stimulus_rows(source_name, table[is_ambiguous], stimuli)

    added = described[missing_columns].reindex(rows).set_axis(table.index)
    defaults: dict[str, Any] = {"item": table["target"], "condition": ONLY_CONDITION}
    table = table.assign(**{column: added[column].fillna(defaults.get(column, "")) for column in missing_columns})
    scored = [
        range(len(target.split())) if row == UNMATCHED else stimuli.scored[row]
        for row, target in zip(rows, table["target"].tolist(), strict=True)
    ]
    structures = None
    if _find_structure_column(stimuli.table.columns, labels) is not None and stimuli.structure:
        structures = [() if row == UNMATCHED else stimuli.structure[row] for row in rows]
    return TargetedTrials(table, scored, structures)


def _add_stimulus_columns(table: pd.DataFrame, stimuli: Stimuli, rows: list[int]) -> pd.DataFrame:
    """Copy the identifying columns of the stimuli's `rows` to `table`, and the other columns that it lacks."""
    described = stimuli.to_target_table()
    identifying = ["item", "condition", "target", *stimuli.factors]
    copied_columns = [column for column in described.columns if column in identifying or column not in table]
    return table.assign(**{column: described[column].to_numpy()[rows] for column in copied_columns})


def _parse_position_cells[Positions: (range, tuple[int, ...])](
    source_name: str,
    cells: pd.Series[str],
    targets: pd.Series[str],
    parse_cell: Callable[[str, str, list[str]], Positions],
    defaults: Sequence[Positions],
    are_declared: Sequence[bool],
    language: Language,
) -> list[Positions]:
    """Return the positions that each trial's own cell gives. They may not contradict those that the stimuli declare."""
    parsed: dict[tuple[str, str], Positions] = {}
    positions = list(defaults)
    for row, (location, cell, target) in enumerate(zip(cells.index, cells, targets, strict=True)):
        if not cell:
            continue
        if (cell, target) not in parsed:
            parsed[cell, target] = parse_cell(
                f"{source_name}, {location}", language.normalize_text(cell), target.split()
            )
        if are_declared[row] and parsed[cell, target] != defaults[row]:
            raise InputError(
                f"{source_name}, {location}: `{cells.name}` is {cell!r}, which conflicts with the stimuli's. "
                "Keep only one."
            )
        positions[row] = parsed[cell, target]
    return positions
