"""The `memling` command. Each subcommand imports its job only when it runs, so `--help` is instant."""

import atexit
import errno
import gc
import io
import os
import sys
from contextlib import nullcontext
from typing import Annotated
lazy from importlib.metadata import version

import typer

from memling.cli import corpus, evaluate, lexicon, lm, pretrain, recall, responses, stimuli, workflows
from memling.cli.output import is_main_rank
from memling.errors import InputError
from memling.runs.progress import show_progress

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(workflows.run_demo_command)
app.command("fetch")(corpus.run_fetch_command)
app.command("pretrain")(pretrain.run_pretrain_command)
app.command("ablate")(pretrain.run_ablate_command)
app.command("score")(lm.run_score_command)
app.command("surprisal")(lm.run_surprisal_command)
app.command("evaluate")(evaluate.run_evaluate_command)
app.command("submit")(evaluate.run_submit_command)
app.command("compare")(workflows.run_compare_command)
app.command("report")(workflows.run_report_command)
app.add_typer(corpus.app, name="corpus")
app.add_typer(stimuli.app, name="stimuli")
app.add_typer(lexicon.app, name="lexicon")
recall.app.command("code")(responses.run_code_command)
app.add_typer(recall.app, name="recall")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(version("memling"))
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Memory-limited models of language learning. Start with: memling demo"""


def _skip_final_garbage_collection() -> None:
    """Exempt all objects from the collections at exit, which take longer than a short command's work."""
    # PyTorch loads Triton, whose bindings print a warning about every object that is still alive at exit.
    if "torch" not in sys.modules:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    atexit.register(_skip_final_garbage_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with show_progress() if is_main_rank() else nullcontext():
            app(arguments, prog_name="memling")
    except (InputError, OSError) as error:
        message = f"Error: {error}"
        if os.strerror(errno.ENOSPC) in message:
            message += ". Free some disk space, and repeat the command."
        print(message, file=sys.stderr)
        sys.exit(2)
