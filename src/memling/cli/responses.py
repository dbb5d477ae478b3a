"""memling recall code"""

from pathlib import Path
from typing import Annotated, Any

import typer

from memling.cli.options import Device, OptionalModel, Overrides, Stimuli, add_settings_options, parse_column_headers
from memling.cli.output import print_csv, print_findings
from memling.errors import InputError
lazy from memling.responses.job import code_responses
lazy from memling.responses.settings import ResponseSettings


def _create_option(metavar: str, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text)


@add_settings_options(
    lambda: ResponseSettings,
    wide=Annotated[str | None, _create_option("WHAT", "items or participants, where each has a column of responses.")],
    by=Annotated[list[str] | None, _create_option("COLUMN", "A column whose levels are compared. May be repeated.")],
    factors=Annotated[
        list[str] | None, _create_option("COLUMN", "A part of the condition. May be repeated.", "--factor")
    ],
    language=Annotated[str | None, _create_option("CODE", "The sentences' language, as in spa.  [default: eng]")],
    speakers=Annotated[str | None, _create_option("WHO", "Whose utterances of --corpus to count.  [default: adults]")],
    form=Annotated[str | None, _create_option("NAME", "The form of --corpus: cleaned or spoken.  [default: cleaned]")],
    min_age=Annotated[float | None, _create_option("MONTHS", "The least age of the children in --corpus.")],
    max_age=Annotated[float | None, _create_option("MONTHS", "The greatest age of the children in --corpus.")],
    notation=Annotated[str | None, _create_option("NAME", "chat, which covers plain text, or salt.  [default: chat]")],
    accents=Annotated[str | None, _create_option("RULE", "distinctive, count or ignore.  [default: distinctive]")],
    score=Annotated[str | None, _create_option("NAME", "The score to analyse.  [default: word_accuracy]")],
    covariates=Annotated[
        list[str] | None,
        _create_option(
            "COLUMN", "Adjust comparisons of groups for it. May be repeated.  [default: age]", "--covariate"
        ),
    ],
    exclude=Annotated[list[str] | None, _create_option("COLUMN=VALUE", "Trials to exclude. May be repeated.")],
    rater_top_mark=Annotated[
        float | None, _create_option("N", "The rater's mark for an exact repetition.", "--top-mark")
    ],
)
def run_code_command(
    responses: Annotated[Path, typer.Argument(metavar="RESPONSES", help="A CSV, TSV or xlsx file of responses.")],
    overrides: Overrides,
    out: Annotated[Path | None, _create_option("RUN", "A directory for the tables and a report.")] = None,
    column: Annotated[
        list[str] | None, _create_option("NAME=HEADER", "Your header for a column. May be repeated.")
    ] = None,
    stimuli: Stimuli = None,
    participants: Annotated[
        Path | None, _create_option("FILE", "A table of each participant's group, age and so on.")
    ] = None,
    variants: Annotated[
        Path | None, _create_option("FILE", "A table of form and variant, which count as the same.")
    ] = None,
    function_words: Annotated[Path | None, _create_option("FILE", "Your own function words, one to a line.")] = None,
    corpus: Annotated[
        list[Path] | None, _create_option("CORPUS", "For habit slips and word frequency.", "--corpus")
    ] = None,
    run: Annotated[
        Path | None, _create_option("RUN", "A recall run whose models are fitted to the people.", "--run")
    ] = None,
    model: OptionalModel = None,
    device: Device = "auto",
    no_covariates: Annotated[bool, typer.Option("--no-covariates", help="Do not adjust for age.")] = False,
    trials: Annotated[bool, typer.Option("--trials", help="Print a CSV row for each response.")] = False,
) -> None:
    """Score people's repetitions, and code their errors. Without --out or --trials, print a CSV row for each word.

    With --out, analyse the study and write a report. With --run too, measure how well that run's models fit the people.
    """
    if column:
        overrides["columns"] = parse_column_headers(
            column, "response=Transcription", "For a condition of several columns, use --factor."
        )
    if no_covariates:
        if overrides.get("covariates"):
            raise InputError("--no-covariates contradicts --covariate. Give only one of them.")
        overrides["covariates"] = []
    coded = code_responses(
        responses,
        out,
        stimuli=stimuli,
        participants=participants,
        variants=variants,
        function_words=function_words,
        corpus=corpus or None,
        run=run,
        model=model,
        device=device,
        **overrides,
    )
    if trials:
        print_csv(coded.trials)
    elif out is None:
        print_csv(coded.words)
    else:
        print_findings(out)
