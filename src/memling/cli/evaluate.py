"""memling evaluate, memling submit"""

from pathlib import Path
from typing import Annotated

import typer

from memling.cli.options import Device, Limit, Model, Out, Overrides, add_settings_options
from memling.cli.output import print_findings, print_table
lazy from memling.babylm.job import submit
lazy from memling.babylm.manifest import SubmissionRun
lazy from memling.evaluate.job import evaluate_model
lazy from memling.evaluate.settings import EvaluateSettings
lazy from memling.evaluate.summary import drop_empty_counts, pivot_suites_by_checkpoint


@add_settings_options(
    lambda: EvaluateSettings,
    limit=Limit,
    seed=Annotated[int | None, typer.Option(metavar="N", help="Seed of fine-tuning.  [default: the suite's own]")],
)
def run_evaluate_command(
    model: Model,
    tasks: Annotated[list[Path], typer.Argument(metavar="TASKS...", help="Task files, or directories of them.")],
    out: Out,
    overrides: Overrides,
    suites: Annotated[str | None, typer.Option(metavar="NAMES", help="Only these, as in blimp,supplement.")] = None,
    corpus: Annotated[
        list[Path] | None, typer.Option("--corpus", metavar="CORPUS", help="For age of acquisition.")
    ] = None,
    checkpoints: Annotated[bool, typer.Option("--checkpoints", help="Every checkpoint, with curves.")] = False,
    track: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose published scores to show, as in strict-small.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Evaluate a model on minimal pairs and on BabyLM's other tasks."""
    run = evaluate_model(
        model,
        tasks,
        out,
        suites=suites,
        corpus=corpus,
        checkpoints=checkpoints,
        track=track,
        device=device,
        **overrides,
    )
    if not checkpoints:
        print_table(drop_empty_counts(run.table("scores")))
    elif "suites" in run.tables:
        print_table(pivot_suites_by_checkpoint(run.table("suites")))
    print_findings(run.path)


@add_settings_options(lambda: EvaluateSettings, selects_utterances=False)
def run_submit_command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A pre-training run with checkpoints, or a Hugging Face name.")
    ],
    tasks: Annotated[list[Path], typer.Argument(metavar="TASKS...", help="The challenge's evaluation_data directory.")],
    out: Out,
    overrides: Overrides,
    track: Annotated[
        str | None, typer.Option(metavar="NAME", help="strict-small or strict.  [default: that of the run]")
    ] = None,
    incomplete: Annotated[
        bool, typer.Option("--incomplete", help="Write the file even if tasks or checkpoints are missing.")
    ] = False,
    device: Device = "auto",
) -> None:
    """Check an entry to BabyLM 2026, run all its evaluations, and write the submission file."""
    run = submit(model, tasks, out, track=track, incomplete=incomplete, device=device, **overrides)
    submission_name = SubmissionRun.load(run).manifest["submission"]
    print_findings(run.path, f"Submission: {run.path / submission_name}")
