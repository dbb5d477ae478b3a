"""memling pretrain, memling ablate"""

from pathlib import Path
from typing import Annotated

import typer

from memling.cli.options import (
    Corpus,
    Device,
    DryRun,
    Limit,
    OptionalOut,
    Out,
    Overrides,
    Seed,
    add_settings_options,
    require_output_directory,
)
from memling.cli.output import print_findings
lazy from memling.ablation.job import ablate
lazy from memling.ablation.settings import AblateSettings
lazy from memling.pretrain.babylm_rules import UNSPACED_TEXT_MESSAGE
lazy from memling.pretrain.estimate import estimate_pretraining
lazy from memling.pretrain.job import pretrain_model
lazy from memling.pretrain.settings import PretrainSettings

Preset = Annotated[str, typer.Option(metavar="NAME", help="tiny (for a CPU), small, paper or strong.")]


@add_settings_options(lambda: PretrainSettings, seed=Seed)
def run_pretrain_command(
    corpus: Corpus,
    overrides: Overrides,
    out: OptionalOut = None,
    preset: Preset = "small",
    device: Device = "auto",
    dry_run: DryRun = False,
) -> None:
    """Pre-train a language model, with CogMemLM's mechanisms or without."""
    if not dry_run:
        run = pretrain_model(corpus, require_output_directory(out), preset=preset, device=device, **overrides)
        print_findings(run.path, f"Model: {run.path / 'model'}")
        return
    cost = estimate_pretraining(corpus, preset=preset, device=device, **overrides)
    for name in ("words", "words_seen", "tokens", "steps", "parameters"):
        print(f"{name.replace('_', ' '):<12}{getattr(cost, name):>18,}")
    print(f"{'memory':<12}{cost.memory_gib:>14.1f} GiB")
    print(f"Training would take about {cost.time} ({cost.device}).")
    if cost.within_ten_epochs is None:
        print(UNSPACED_TEXT_MESSAGE)
    else:
        print(f"It {'keeps' if cost.within_ten_epochs else 'breaks'} BabyLM's limit of ten epochs.")


@add_settings_options(lambda: AblateSettings, seed=Seed, limit=Limit)
def run_ablate_command(
    corpus: Corpus,
    tasks: Annotated[
        list[Path],
        typer.Option("--tasks", metavar="TASKS", help="A task file, or a directory of them. May be repeated."),
    ],
    out: Out,
    overrides: Overrides,
    suites: Annotated[
        str | None, typer.Option(metavar="NAMES", help="As in blimp,glue.  [default: all minimal pairs]")
    ] = None,
    preset: Preset = "small",
    device: Device = "auto",
) -> None:
    """Train and compare recipes: CogMemLM's mechanisms, or conditions of your own."""
    print_findings(ablate(corpus, tasks, out, suites=suites, preset=preset, device=device, **overrides).path)
