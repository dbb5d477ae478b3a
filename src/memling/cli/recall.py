"""memling recall, except `recall code`, which is in responses.py."""

from pathlib import Path
from typing import Annotated

import typer

from memling.cli.options import (
    Corpus,
    CorpusOption,
    Device,
    DryRun,
    OptionalLexicon,
    OptionalModel,
    OptionalOut,
    Out,
    Overrides,
    Seed,
    Stimuli,
    add_settings_options,
    require_output_directory,
)
from memling.cli.output import print_csv, print_findings, print_table
from memling.errors import InputError
lazy from memling.corpus.settings import CorpusSettings
lazy from memling.recall.analysis.matching import pool_errors
lazy from memling.recall.analysis.prediction import predict_errors
lazy from memling.recall.job import estimate_recall, run_recall
lazy from memling.recall.report import build_candidate_grid
lazy from memling.recall.retest import recall_test
lazy from memling.recall.saved_models import recall_say
lazy from memling.recall.settings import RecallSettings, RetestSettings

app = typer.Typer(no_args_is_help=True, help="Model children's sentence repetition.")
RecallRun = Annotated[Path, typer.Argument(metavar="RUN", help="The directory of a recall run.")]
Factors = Annotated[
    list[str] | None,
    typer.Option("--factor", metavar="COLUMN", help="A column of the stimuli that makes up the condition. Repeatable."),
]
By = Annotated[
    list[str] | None, typer.Option("--by", metavar="COLUMN", help="A column whose levels to compare. Repeatable.")
]
Score = Annotated[str | None, typer.Option(metavar="NAME", help="The score to analyse.  [default: word_accuracy]")]
Architecture = Annotated[
    list[str] | None, typer.Option(metavar="MODULE:CLASS", help="Your own class, if the run was trained with one.")
]


@app.command("run")
@add_settings_options(lambda: RecallSettings, seed=Seed, factors=Factors, by=By, score=Score)
def run_recall_command(
    corpus: Corpus,
    overrides: Overrides,
    out: OptionalOut = None,
    stimuli: Stimuli = None,
    lexicon: OptionalLexicon = None,
    preset: Annotated[str, typer.Option(metavar="NAME", help="quick (for a CPU) or paper.")] = "paper",
    device: Device = "auto",
    dry_run: DryRun = False,
) -> None:
    """Train models to repeat a corpus, and test them on stimuli (by default, the paper's 13 pairs)."""
    arguments: Overrides = overrides | {"stimuli": stimuli, "lexicon": lexicon, "preset": preset, "device": device}
    if dry_run:
        print(f"Training would take about {estimate_recall(corpus, **arguments)}.")
        return
    print_findings(run_recall(corpus, require_output_directory(out), **arguments).path)


@app.command("test")
@add_settings_options(lambda: RetestSettings, selects_utterances=False, factors=Factors, by=By, score=Score)
def run_test_command(
    run_directory: RecallRun,
    out: Out,
    overrides: Overrides,
    stimuli: Stimuli = None,
    corpus: Annotated[
        list[Path] | None, typer.Option("--corpus", metavar="CORPUS", help="For counts, if it has moved or changed.")
    ] = None,
    counts: Annotated[bool, typer.Option(help="Add corpus counts and habit slips, which need the corpus.")] = True,
    architecture: Architecture = None,
) -> None:
    """Test a finished run's models on any stimuli, without training again."""
    run = recall_test(
        run_directory,
        out,
        stimuli=stimuli,
        corpus=corpus or None,
        counts=counts,
        architecture=architecture,
        **overrides,
    )
    print_findings(run.path)


@app.command("say")
def run_say_command(
    run_directory: RecallRun,
    sentences: Annotated[list[str] | None, typer.Argument(metavar="[SENTENCE]...", help="Each in quotes.")] = None,
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="Sentences, one to a line.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="As in h50r1.  [default: the first]")] = None,
    epoch: Annotated[int | None, typer.Option(metavar="N", help="A saved epoch.  [default: the last]")] = None,
    candidates: Annotated[
        bool | None, typer.Option(help="Show the ten most probable words.  [default: for a single sentence]")
    ] = None,
    hear_unknown: Annotated[bool, typer.Option("--hear-unknown", help="Take words that the models lack.")] = False,
    architecture: Architecture = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of the file, as in windows-1252.")] = "utf-8",
) -> None:
    """Have a model repeat sentences: one with the words that it considers, or several as a CSV table."""
    if bool(sentences) == (file is not None):
        raise InputError("Give either sentences or --file.")
    if candidates is None:
        candidates = len(sentences or []) == 1
    responses = recall_say(
        run_directory,
        file or sentences or [],
        model=model,
        epoch=epoch,
        candidates=candidates,
        architecture=architecture,
        hear_unknown=hear_unknown,
        encoding=encoding,
    )
    if not candidates:
        print_csv(responses)
        return
    for _, rows in responses.drop_duplicates().groupby("target", sort=False):
        caption, grid = build_candidate_grid(rows)
        print(caption, grid.to_string(index=False), sep="\n")


@app.command("errors")
def run_errors_command(
    run_directory: RecallRun,
    error_rate: Annotated[float, typer.Option(metavar="SHARE", help="The paper's is 0.37.")] = 0.37,
) -> None:
    """Count error types and habit slips over the tests nearest an error rate."""
    for table in pool_errors(run_directory, error_rate):
        print_table(table.drop(columns="pool"))


@app.command("predict")
@add_settings_options(lambda: CorpusSettings)
def run_predict_command(
    run_directory: Annotated[Path, typer.Argument(metavar="RUN", help="A recall run, or one of coded responses.")],
    corpus: CorpusOption,
    overrides: Overrides,
    lexicon: OptionalLexicon = None,
    memory: Annotated[
        str | None, typer.Option(metavar="MODULE:CLASS", help="Your own class, if the lexicon was learned by one.")
    ] = None,
    model: OptionalModel = None,
    device: Device = "auto",
) -> None:
    """Test whether chunks or surprisal predict a run's errors beyond frequency, and add that to its report."""
    config = overrides.pop("config", None)
    corpus_overrides = CorpusSettings.resolve(None, config, overrides).model_dump(exclude_unset=True)
    gains = predict_errors(
        run_directory, corpus, lexicon=lexicon, memory=memory, model=model, device=device, **corpus_overrides
    )
    print_table(gains)
    print_findings(run_directory)
