"""Printing the results of commands to standard output."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

lazy import pandas as pd

lazy from memling.runs.run import Run


def print_lines(lines: Iterator[str]) -> None:
    while batch := list(islice(lines, 10_000)):
        sys.stdout.write("\n".join(batch) + "\n")


def print_csv(table: pd.DataFrame) -> None:
    table.to_csv(sys.stdout, index=False, lineterminator="\n")


def print_table(table: pd.DataFrame) -> None:
    """Print a table for reading, unless it is empty."""
    if len(table):
        p_value_formatters = {name: "{:.2g}".format for name in table.columns if name.endswith("_p")}
        print(
            table.to_string(index=False, float_format="{:.2f}".format, formatters=dict(p_value_formatters), na_rep=""),
            end="\n\n",
        )


def is_main_rank() -> bool:
    """Whether this process prints. Under torchrun, only rank 0 does."""
    return os.environ.get("RANK", "0") == "0"


def print_findings(run_directory: Path, *extra_lines: str) -> None:
    """Print a finished run's findings, the path of its report, and `extra_lines`."""
    if is_main_rank():
        print(
            *Run.load(run_directory).read_summary()["findings"],
            f"Report: {run_directory / 'report.html'}",
            *extra_lines,
            sep="\n",
        )
