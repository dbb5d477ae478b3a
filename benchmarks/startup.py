"""The time of `memling recall code` as a command, for this checkout and for another source tree.

    python -m benchmarks.startup OTHER_CHECKOUT/src

Each tree is copied and compiled to bytecode, as an installation is. The two alternate, and the first run is not timed.
"""

import compileall
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

from tests.responses.reference import generate_responses

SOURCE_DIRECTORY = Path(__file__).parents[1] / "src"


def write_study(path: Path, participant_count: int, item_count: int) -> Path:
    """Write invented responses of two groups whose ages overlap, so that a report has every section."""
    responses = generate_responses(participant_count * item_count, items=item_count)
    participant_index = responses.index.to_series() // item_count
    groups = (participant_index % 2).map({0: "DLD", 1: "control"})
    responses.assign(group=groups, age_months=48 + participant_index).to_csv(path, index=False)
    return path


def measure_cpu_seconds(source_directory: Path, arguments: list[str]) -> float:
    """Run `memling recall code` from `source_directory`, and return its user and system time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [sys.executable, "-m", "memling", "recall", "code", *arguments],
        env=os.environ | {"PYTHONPATH": str(source_directory)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(other_source_directory: Path, repeats: int = 5) -> None:
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        trees = [directory / "this", directory / "other"]
        for source, tree in zip((SOURCE_DIRECTORY, other_source_directory), trees, strict=True):
            shutil.copytree(source / "memling", tree / "memling")
            compileall.compile_dir(tree, quiet=1)
        run_directory = directory / "run"
        commands = {
            "Scoring 96 responses": [str(write_study(directory / "96.csv", 4, 24)), "--trials"],
            "A report on 360 responses": [str(write_study(directory / "360.csv", 36, 10)), "--out", str(run_directory)],
        }
        for title, arguments in commands.items():
            seconds: dict[Path, list[float]] = {tree: [] for tree in trees}
            for tree in trees * (repeats + 1):
                shutil.rmtree(run_directory, ignore_errors=True)
                seconds[tree].append(measure_cpu_seconds(tree, arguments))
            this, other = (statistics.median(seconds[tree][1:]) for tree in trees)
            print(
                f"{title}: {this:.2f} s of CPU time; the other tree: {other:.2f} s; ratio {this / other:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
