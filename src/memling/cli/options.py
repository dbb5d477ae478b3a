"""The arguments that several commands take."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from memling.errors import InputError
lazy from memling.runs.settings import Settings, parse_assignments

Corpus = Annotated[
    list[Path],
    typer.Argument(metavar="CORPUS...", help="Text, CHAT or childes-db files, or directories or archives of them."),
]
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A pre-training run, or a model's directory or Hugging Face name.")
]
_OUT_OPTION = typer.Option(metavar="RUN", help="The run directory. The same command again resumes it.")
Out = Annotated[Path, _OUT_OPTION]
OptionalOut = Annotated[Path | None, _OUT_OPTION]
OptionalLexicon = Annotated[
    Path | None, typer.Option("--lexicon", metavar="FILE.json", help="A lexicon, for its chunks.")
]
OptionalModel = Annotated[str | None, typer.Option("--model", metavar="MODEL", help="A language model, for surprisal.")]
CorpusOption = Annotated[list[Path], typer.Option("--corpus", metavar="CORPUS", help="The corpus. May be repeated.")]
Stimuli = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of item, condition and text.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only check the inputs and estimate the cost.")]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Use only N items of each task.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Seed of every random choice.  [default: 0]")]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]

Overrides = dict[str, Any]
"""A command's settings, and its `config` file, as keyword arguments of its public function."""
Command = Callable[..., None]

_SETTINGS_OPTIONS = {
    "encoding": Annotated[
        str | None, typer.Option(metavar="NAME", help="Of text files, as in windows-1252.  [default: utf-8]")
    ],
    "config": Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Settings that override the preset.")],
    "assignments": Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting, as TOML. May be repeated.")
    ],
}
_SELECTION_OPTIONS = {
    "speakers": Annotated[
        str | None, typer.Option(metavar="WHO", help="adults, children, all, roles or codes.  [default: adults]")
    ],
    "form": Annotated[str | None, typer.Option(metavar="NAME", help="cleaned or spoken.  [default: cleaned]")],
    "min_age": Annotated[float | None, typer.Option(metavar="MONTHS", help="The child's least age.")],
    "max_age": Annotated[float | None, typer.Option(metavar="MONTHS", help="The child's greatest age.")],
    "child": Annotated[str | None, typer.Option(metavar="NAME", help="Only the input of this child, or these.")],
    "language": Annotated[str | None, typer.Option(metavar="CODE", help="Only this language, as in eng.")],
}


def require_output_directory(out: Path | None) -> Path:
    """Return `out`, which only a dry run may omit."""
    if out is None:
        raise InputError("Give a directory for the run with --out.")
    return out


def parse_column_headers(assignments: list[str], example: str, duplicate_advice: str) -> dict[str, str]:
    """Parse the `NAME=HEADER` values of --column. `duplicate_advice` ends the error for a repeated name."""
    headers = {}
    for assignment in assignments:
        name, _, header = assignment.partition("=")
        name, header = name.strip().lower(), header.strip()
        if not header:
            raise InputError(f"--column {assignment}: write it as NAME=HEADER, as in {example}.")
        if name in headers:
            raise InputError(f"--column names {name} twice. {duplicate_advice}")
        headers[name] = header
    return headers


def add_settings_options(
    get_settings_class: Callable[[], type[Settings]], *, selects_utterances: bool = True, **extra_options: Any
) -> Callable[[Command], Command]:
    """Decorate a command with the options for its settings, which it receives as the argument `overrides`.

    `get_settings_class` is called only when the command runs, so that `--help` does not import the class.
    `selects_utterances` adds the options that filter a corpus. `extra_options` maps further settings to options.
    """
    shared_options = (_SELECTION_OPTIONS if selects_utterances else {}) | _SETTINGS_OPTIONS
    options = extra_options | {name: option for name, option in shared_options.items() if name not in extra_options}

    def add_options(command: Command) -> Command:
        @wraps(command)
        def run_command(assignments: list[str] | None, **arguments: Any) -> None:
            assigned_values = parse_assignments(assignments or [])
            get_settings_class().check_keys(assigned_values)
            option_values = {name: arguments.pop(name) for name in options if name != "assignments"}
            command(
                overrides=assigned_values | {name: value for name, value in option_values.items() if value is not None},
                **arguments,
            )

        # Typer reads a command's options from its signature.
        command_parameters = [
            parameter for name, parameter in inspect.signature(command).parameters.items() if name != "overrides"
        ]
        keyword = inspect.Parameter.KEYWORD_ONLY
        option_parameters = [
            inspect.Parameter(name, keyword, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        vars(run_command)["__signature__"] = inspect.Signature([*command_parameters, *option_parameters])
        run_command.__annotations__ = command.__annotations__ | options
        return run_command

    return add_options
