"""Checks of a table without positions, in which the row order is the only record of each word's context."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby, islice

import numpy as np
import pandas as pd

from memling.corpus.lines import Ints
from memling.lm.surprisal.tables import ColumnRoles, WordTable, format_ignore_option

POSITION_ADVICE = "If a column numbers each text's words, name it with --column position=HEADER."
MIN_COPY_WORD_COUNT = 3
"""A sequence with fewer distinct words may be repeated on purpose."""
MIN_COPY_SIMILARITY = 0.6
MAX_COMPARED_WORD_COUNT = 200
MAX_COMPARED_TEXT_COUNT = 200
MIN_BLOCK_SHARE = 0.8


def group_rows_in_order(table: WordTable, roles: ColumnRoles) -> list[Ints]:
    """Return the row indices of each presentation of a text. Add a problem for each sign that they are not one."""
    words = table.get_cells(roles.word).to_numpy()
    conditions = [header for header in roles.conditions if _is_copy_separator(table, words, roles.text, header)]
    text_headers = [*(header for header in roles.text if header not in roles.participants), *conditions]
    headers = [*text_headers, *roles.participants]
    group_ids = table.get_group_ids(headers)
    presentations = _split_rows(group_ids)

    advice = f"If it is there once for each participant or condition, add --by COLUMN. {POSITION_ADVICE}"
    if split := [rows for rows in presentations if rows[-1] - rows[0] >= len(rows)]:
        row = split[0][np.argmax(np.diff(split[0]) > 1) + 1]
        label = ", ".join(table.get_cells(header)[row] for header in headers)
        table.add_problem(row, f"the text {label} comes again after another. {advice}")
    if repeated := [rows for rows in presentations if _is_repeated(words[rows].tolist())]:
        table.add_problem(repeated[0][0], f"the text that starts here repeats its words. {advice}")
    if roles.participants:
        _check_participants(table, roles, presentations, table.get_group_ids(text_headers))
    for header in roles.unassigned:
        if header not in conditions:
            _check_unassigned_column(table, roles, header, headers, group_ids)
    return presentations


def _split_rows(group_ids: Ints) -> list[Ints]:
    rows = np.argsort(group_ids, kind="stable")
    return np.split(rows, np.flatnonzero(np.diff(group_ids[rows])) + 1)


def _is_repeated(words: list[str]) -> bool:
    """Return whether `words` are copies of one text: concatenated, or sorted so that each word repeats."""
    if len(set(words)) < MIN_COPY_WORD_COUNT:
        return False
    text = "\n".join([*words, ""])
    # A string is a repetition of a shorter one exactly if it occurs inside two of itself.
    return text in (2 * text)[1:-1] or all(len(list(run)) > 1 for _, run in groupby(words))


def _check_participants(table: WordTable, roles: ColumnRoles, presentations: Sequence[Ints], text_ids: Ints) -> None:
    """Check that all participants have the same words for a text, unless they stop early or `by` names them."""
    words, header = table.get_cells(roles.word).to_numpy(), roles.participants[0]
    is_declared = any(header in roles.text for header in roles.participants)
    reference_rows_by_text: dict[int, Ints] = {}
    for rows in sorted(presentations, key=len, reverse=True):
        reference_rows = reference_rows_by_text.setdefault(text_ids[rows[0]], rows)
        (differences,) = np.nonzero(words[rows] != words[reference_rows[: len(rows)]])
        if not len(differences):
            continue
        # `by` declares different texts, but words that are only absent are rows that were excluded.
        if is_declared and not _has_only_omissions(words[rows].tolist(), words[reference_rows].tolist()):
            continue
        row, reference_row = rows[differences[0]], reference_rows[differences[0]]
        by_advice = "--by COLUMN for the condition" if is_declared else f"--by {header!r}"
        table.add_problem(
            row,
            f"this {header!r} has {words[row]!r} where another has {words[reference_row]!r} (line "
            f"{table.lines[reference_row]}). If rows were excluded, add a column `position` that numbers each text's "
            f"words. If the texts differ, add {by_advice}. If {header!r} does not divide texts, use "
            f"{format_ignore_option(header)}.",
        )
        return


def _has_only_omissions(first: list[str], second: list[str]) -> bool:
    return all(tag != "replace" for tag, *_ in SequenceMatcher(None, first, second, autojunk=False).get_opcodes())


def _check_unassigned_column(
    table: WordTable, roles: ColumnRoles, header: str, group_headers: Sequence[str], group_ids: Ints
) -> None:
    words, numbers = table.get_cells(roles.word), table.parse_integers(header)
    if (numbers == words.str.len()).all():
        return
    has_text_column = any(name not in roles.participants for name in roles.text)
    if _is_unordered_index(numbers, group_ids):
        reading = "seems to number the words, but out of order or with gaps"
        option = f"--column position={header!r}"
    elif _is_copy_separator(table, words.to_numpy(), group_headers, header):
        reading, option = "seems to separate versions or readers of one text", f"--by {header!r}"
    elif not has_text_column and _is_restarting_index(numbers, group_ids):
        reading, option = "seems to number the words of several texts", "--column text=HEADER"
    elif (not has_text_column or header in roles.conditions) and _has_blocks(table, group_headers, header):
        reading = "may divide the rows into texts"
        option = f"--by {header!r}" if has_text_column else f"--column text={header!r}"
    else:
        return
    table.problems.append(
        f"{table.name}: the column {header!r} {reading}. If so, add {option}. "
        f"If not, add {format_ignore_option(header)}."
    )


def _is_unordered_index(numbers: pd.Series[float], group_ids: Ints) -> bool:
    """Return whether `numbers` are dense and unique in each group, but not consecutive from a common start."""
    if numbers.isna().any() or numbers.min() not in (0, 1):
        return False
    groups = numbers.groupby(group_ids)
    sizes, starts = groups.size(), groups.min()
    if sizes.max() < MIN_COPY_WORD_COUNT or (groups.nunique() < sizes).any():
        return False
    if (groups.max() - starts).sum() >= 2 * len(numbers):
        return False
    return bool((groups.diff().dropna() != 1).any() or (starts.nunique() > 1 and not numbers.is_unique))


def _is_restarting_index(numbers: pd.Series[float], group_ids: Ints) -> bool:
    increments = numbers.groupby(group_ids).diff()
    is_restart = (increments < 0) & (numbers == numbers.min())
    is_regular = increments.isna() | (increments == 1) | is_restart
    return bool(
        numbers.notna().all()
        and numbers.min() in (0, 1)
        and numbers.max() > 2
        and is_restart.any()
        and is_regular.all()
    )


def _has_blocks(table: WordTable, group_headers: Sequence[str], header: str) -> bool:
    """Return whether `header` varies within a group, and nearly always keeps its value for several consecutive rows."""
    subgroup_ids = table.get_group_ids([*group_headers, header])
    if subgroup_ids.max() + 1 == table.count_groups(group_headers):
        return False
    run_lengths = np.diff(np.flatnonzero(np.diff(subgroup_ids, prepend=-1, append=-1)))
    return bool(np.mean(run_lengths > 1) >= MIN_BLOCK_SHARE)


def _is_copy_separator(table: WordTable, words: np.ndarray, group_headers: Sequence[str], header: str) -> bool:
    """Whether, within some group, two values of `header` have nearly the same sequence of words."""
    group_ids, subgroup_ids = table.get_group_ids(group_headers), table.get_group_ids([*group_headers, header])
    if subgroup_ids.max() == group_ids.max() or 2 * (subgroup_ids.max() + 1) > len(words):
        return False
    divided_groups = (rows for rows in _split_rows(group_ids) if np.ptp(subgroup_ids[rows]))
    for rows in islice(divided_groups, MAX_COMPARED_TEXT_COUNT):
        *_, shorter, longer = sorted(_split_rows(subgroup_ids[rows]), key=len)
        word_count = min(len(shorter), MAX_COMPARED_WORD_COUNT)
        first, second = (words[rows[indices[:word_count]]].tolist() for indices in (shorter, longer))
        similarity = SequenceMatcher(None, first, second, autojunk=False).ratio()
        if len(set(first)) >= MIN_COPY_WORD_COUNT and similarity >= MIN_COPY_SIMILARITY:
            return True
    return False
