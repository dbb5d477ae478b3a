"""memling score, memling surprisal"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from memling.cli.options import Device, Model, Overrides, add_settings_options, parse_column_headers
from memling.cli.output import print_csv
from memling.errors import InputError
lazy from memling.files.tables import write_csv
lazy from memling.lm.scoring.job import score
lazy from memling.lm.settings import ScoreSettings, SurprisalSettings
lazy from memling.lm.surprisal.job import word_surprisals


@add_settings_options(lambda: ScoreSettings, selects_utterances=False)
def run_score_command(
    model: Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="One sentence a line, or a table with a text column.")],
    overrides: Overrides,
    by: Annotated[Literal["sentence", "word", "token"], typer.Option(help="What a row is.")] = "sentence",
    device: Device = "auto",
) -> None:
    """Print each sentence's log-probability, as CSV."""
    print_csv(score(model, file, by=by, device=device, **overrides))


@add_settings_options(
    lambda: SurprisalSettings,
    selects_utterances=False,
    by=Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A further column that tells texts apart. May be repeated."),
    ],
    ignore_columns=Annotated[
        list[str] | None,
        typer.Option("--ignore-column", metavar="COLUMN", help="A column that is only copied. May be repeated."),
    ],
)
def run_surprisal_command(
    model: Model,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A row for each word or region.")],
    overrides: Overrides,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADER", help="Your header for word, text, position or space_after."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write this file, for a spreadsheet.")] = None,
    device: Device = "auto",
) -> None:
    """Print a table of words with each word's surprisal added, as CSV."""
    if column:
        overrides["columns"] = parse_column_headers(
            column, "word=Token", "For texts told apart by several columns, use --by."
        )
    if out is not None and out.suffix.lower() != ".csv":
        raise InputError(f"--out {out}: the table is written as CSV, so give it a name that ends in .csv.")
    if out is not None and out.exists():
        raise InputError(f"{out} exists. Choose another --out, or delete it.")
    words = word_surprisals(model, table, device=device, **overrides)
    if out is None:
        print_csv(words)
    else:
        write_csv(words, out, replace=False)
