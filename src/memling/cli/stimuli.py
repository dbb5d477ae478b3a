"""memling stimuli"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from memling.cli.options import (
    Corpus,
    CorpusOption,
    Device,
    OptionalLexicon,
    OptionalModel,
    Overrides,
    Seed,
    add_settings_options,
)
from memling.cli.output import print_csv, print_table
lazy from memling.stimuli.job import audit_stimuli, design_stimuli
lazy from memling.stimuli.settings import AuditSettings, DesignSettings

app = typer.Typer(no_args_is_help=True, help="Check stimuli against a corpus, or design new ones.")


@app.command("audit")
@add_settings_options(
    lambda: AuditSettings,
    factors=Annotated[
        list[str] | None,
        typer.Option("--factor", metavar="COLUMN", help="A column that is part of the condition. May be repeated."),
    ],
)
def run_audit_command(
    corpus: CorpusOption,
    overrides: Overrides,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A table of item, condition and text.  [default: the paper's 13 pairs]"),
    ] = None,
    lexicon: OptionalLexicon = None,
    memory: Annotated[
        str | None, typer.Option(metavar="MODULE:CLASS", help="Your own class, if it learned the lexicon.")
    ] = None,
    model: OptionalModel = None,
    device: Device = "auto",
) -> None:
    """Print each stimulus's frequencies as CSV, and flag ill-matched items."""
    table = audit_stimuli(file, corpus, lexicon=lexicon, memory=memory, model=model, device=device, **overrides)
    print_csv(table)
    flagged_count = table["item"][table["flags"] != ""].nunique()
    print(f"{flagged_count} of {table['item'].nunique()} items are flagged.", file=sys.stderr)


@app.command("design")
@add_settings_options(
    lambda: DesignSettings,
    kind=Annotated[str | None, typer.Option(metavar="NAME", help="pairs, scrambled or lengths.  [default: pairs]")],
    pairs=Annotated[int | None, typer.Option(metavar="N", help="Number of pairs.  [default: 20]")],
    seed=Seed,
)
def run_design_command(
    corpus: Corpus,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to save the stimuli.")],
    overrides: Overrides,
    exclude: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Phrases to exclude. Other items replace them.")
    ] = None,
    lists: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="Also save each counterbalanced list here.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="A language model, to rank by plausibility.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Design matched pairs of frequent and infrequent phrases, scrambled sentences, or sentences of rising length."""
    stimuli, balance = design_stimuli(
        corpus, out, exclude=exclude, lists=lists, model=model, device=device, **overrides
    )
    if "ratio" in balance:
        print(f"{len(stimuli) // 2} pairs in {out}. Geometric means, and their ratio with its 95% interval:")
    else:
        print(f"{len(stimuli)} sentences in {out}. Geometric means:")
    print_table(balance)
