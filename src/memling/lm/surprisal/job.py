"""`word_surprisals`: adding each word's surprisal to a table of running text."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from memling.compute.devices import choose_device
from memling.files.inputs import TableArg, describe_input
from memling.files.paths import PathArg
from memling.lm.loading import load_pretrained
from memling.lm.settings import SurprisalSettings
from memling.lm.surprisal.tables import WordTable, assign_roles, read_words
from memling.lm.surprisal.texts import find_texts
from memling.lm.surprisal.words import MEASURES, measure_words
from memling.runs.arguments import check_argument_types
from memling.runs.progress import log, track_progress

OUTPUT_COLUMNS = [*MEASURES, "start_token"]
MISSING_CELLS = ["", ".", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"]
# A leading zero or more than 15 digits marks an identifier, which a number would not reproduce.
NUMBER = r"[+-]?(?:(?:0|[1-9]\d{0,14})(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d{1,2})?"
INTEGER = r"[+-]?\d+"
THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


@check_argument_types
def word_surprisals(
    model: PathArg, table: TableArg, *, config: PathArg | None = None, device: str = "auto", **overrides: Any
) -> pd.DataFrame:
    """Return each word's surprisal after the words before it, corrected for where a word's space belongs.

    Args:
        model: A pre-training run, or a model's directory or name on the Hugging Face Hub.
        table: A table or DataFrame with a row for each `word` or region. A column `text` tells its texts apart. With
            a column `position`, the rows may have any order, and a word may have several.
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `columns={"text": "story"}` or `min_context=200`.

    Returns:
        The table, with `surprisal` and `uncorrected_surprisal` in nats, `tokens`, `context_tokens`,
        `unknown_tokens` and `start_token`. A file's numeric columns are numbers.
    """
    settings = SurprisalSettings.resolve(None, config, overrides)
    return _add_surprisals(model, table, settings, choose_device(device))


def _add_surprisals(
    model: PathArg, source: TableArg, settings: SurprisalSettings, device: torch.device
) -> pd.DataFrame:
    """Return the table with `OUTPUT_COLUMNS` added. A text that occurs several times is scored once."""
    table, lines = read_words(source, settings)
    word_table = WordTable(table, lines, describe_input(source))
    roles = assign_roles(word_table, settings, OUTPUT_COLUMNS)
    if existing := [settings.prefix + name for name in OUTPUT_COLUMNS if settings.prefix + name in table]:
        word_table.problems.append(
            f"{describe_input(source)} already has a column {existing[0]!r}. "
            "Name the new ones with --set prefix=model_."
        )
    if not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() != ".xlsx":
        _check_open_quotes(word_table, roles.word)
    texts = find_texts(word_table, roles, settings.spacing)
    rows_of_word = [rows for word_rows in texts.values() for rows in word_rows]

    def format_location(word: int) -> str:
        return word_table.format_location(rows_of_word[word][0])

    pretrained = load_pretrained(model, settings.kind, settings.trust_remote_code)
    with track_progress("Measuring surprisal", 1) as advance:
        words, separators = zip(*texts, strict=True)
        measures = measure_words(pretrained, words, settings, device, format_location, advance, separators)
    if measures["unknown_tokens"].any():
        first = format_location(int(np.argmax(measures["unknown_tokens"] > 0)))
        log.warning("%s has text that the tokenizer cannot spell. See the column `unknown_tokens`.", first)
    if measures["surprisal"].isna().any():
        first = format_location(int(np.argmax(measures["surprisal"].isna())))
        log.warning(
            "A word gets no surprisal if it shares a token or has no token before it. The first is in %s.", first
        )

    word_of_row = np.full(len(table), -1)
    for word, rows in enumerate(rows_of_word):
        word_of_row[rows] = word
    # The row of an empty region has the index -1: no surprisal, and counts of 0.
    count_columns = measures.select_dtypes("integer").columns
    measures = measures.reindex(word_of_row).fillna(dict.fromkeys(count_columns, 0)).astype(measures.dtypes)
    start_id = pretrained.get_start_id(settings.start_token)
    measures["start_token"] = "" if start_id is None else pretrained.tokenizer.id_to_token(start_id)
    if not isinstance(source, pd.DataFrame):
        table = table.assign(
            **{
                name: _parse_numbers(table[name], name in roles.text)
                for name in word_table.headers
                if name != roles.word
            }
        )
    return table.assign(**{settings.prefix + name: measures[name].to_numpy() for name in OUTPUT_COLUMNS})


def _parse_numbers(cells: pd.Series[str], is_label: bool) -> pd.Series[Any]:
    """Convert a column whose cells are all numbers or missing. Labels are converted only if they are integers."""
    values = cells[~cells.isin(MISSING_CELLS)]
    with_comma = values[values.str.contains(",", regex=False)]
    if not with_comma.str.fullmatch(THOUSANDS).all():
        values = values.str.replace(",", ".", regex=False)
    if values.empty or not values.str.fullmatch(NUMBER).all():
        return cells
    if values.str.fullmatch(INTEGER).all():
        return pd.to_numeric(values).astype("int64" if len(values) == len(cells) else "Int64").reindex(cells.index)
    return cells if is_label else values.astype(float).reindex(cells.index)


def _check_open_quotes(word_table: WordTable, header: str) -> None:
    """Add a problem for a multi-line cell, which results from an unescaped opening quotation mark in a CSV file."""
    (rows,) = np.nonzero(word_table.table[header].str.contains("\n", regex=False))
    if len(rows):
        word_table.add_problem(
            rows[0],
            f"the {header!r} cell runs over several lines. If a quotation mark belongs to the word, write it as in "
            '"""Hello", or save the table with tabs.',
        )
