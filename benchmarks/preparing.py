"""The time and peak memory of preparing a corpus for pre-training, and the same for ten copies of it.

Each is a dry run with the paper's lexicons, views, tokenizers and rows, a very small model, and nothing cached.
Memory is the sum over the command's processes, sampled 20 times a second.
"""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import typer

SETTINGS = ("layers=1", "width=8", "heads=1", "batch_tokens=512")


def measure_cost(corpus: Path, extra_settings: list[str]) -> tuple[float, float]:
    command = [sys.executable, "-m", "memling", "pretrain", str(corpus), "--preset=paper", "--device=cpu", "--dry-run"]
    with tempfile.TemporaryDirectory() as cache:
        start, peak = time.perf_counter(), 0
        options = [f"--set={setting}" for setting in (*SETTINGS, *extra_settings)]
        process = psutil.Popen([*command, *options], env=os.environ | {"MEMLING_CACHE": cache})
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                processes = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in processes))
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 2**30


def main(corpus: Path, copies: int = 10, setting: list[str] = []) -> None:  # noqa: B006
    with tempfile.TemporaryDirectory() as directory:
        for file in corpus.iterdir():
            (Path(directory) / file.name).write_bytes(file.read_bytes() * copies)
        seconds, gib = measure_cost(corpus, setting)
        more_seconds, more_gib = measure_cost(Path(directory), setting)
    print(f"One copy: {seconds:.0f} s, {gib:.1f} GiB; {copies} copies: {more_seconds:.0f} s, {more_gib:.1f} GiB")
    print(f"Ratios: {more_seconds / seconds:.1f} in time, {more_gib / gib:.1f} in memory")


if __name__ == "__main__":
    typer.run(main)
