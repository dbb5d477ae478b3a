"""memling demo, memling compare, memling report"""

from pathlib import Path
from typing import Annotated

import typer

from memling.cli.options import Device, OptionalOut, Out, Seed
from memling.cli.output import print_findings, print_table
lazy from memling.workflows.compare.job import compare
lazy from memling.workflows.demo.job import demo
lazy from memling.workflows.report import write_report


def run_demo_command(out: Out = Path("memling-demo"), seed: Seed = None, device: Device = "auto") -> None:
    """Run both models on synthetic text and score an invented study, offline, in a few minutes."""
    print_findings(demo(out, seed=seed or 0, device=device).path)


def run_compare_command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="The first is the baseline.")],
    out: OptionalOut = None,
) -> None:
    """Compare evaluations, pre-training runs, or learners' tests."""
    for table in compare(runs, out):
        print_table(table)
    if out is not None:
        print_findings(out)


def run_report_command(run: Annotated[Path, typer.Argument(metavar="RUN", help="A finished run's directory.")]) -> None:
    """Write a run's report.html again, from its directory alone."""
    print_findings(write_report(run).parent)
