"""Counting 1- to 5-grams, against `collections.Counter`, and the cost of ten times the corpus.

Both start from the corpus's lines, clean each distinct word once, and keep every count. Each runs in a
separate process, and memory is its peak above what the lines and the libraries took. Linux only.
"""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer

from memling.corpus.lines import Lines, concatenate_lines, iter_blocks
from memling.corpus.ngrams import Ngrams
from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances, split_words
from tests.corpus.reference import count_ngrams

MAX_ORDER = 5


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    distinct_ngrams: int


def count_with_index(lines: Lines) -> int:
    levels = list(islice(Ngrams(Utterances.from_lines(lines)).iter_levels(), MAX_ORDER))
    return sum(len(level.counts) for level in levels)


def count_with_counter(lines: Lines) -> int:
    clean = cache(split_words)
    texts = (line for block in iter_blocks(lines) for line in block.to_pylist())
    return len(count_ngrams(([word for form in text.split() for word in clean(form)] for text in texts), MAX_ORDER))


def read_memory_mib(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_cost(count, corpus: Path, scale: float) -> Cost:
    lines = read_corpus(corpus).lines
    lines = (
        concatenate_lines([lines] * int(scale))
        if scale >= 1
        else lines.take(np.arange(0, len(lines), round(1 / scale)))
    )
    count(lines[:100])
    Path("/proc/self/clear_refs").write_text("5")
    memory, start = read_memory_mib("VmRSS"), time.perf_counter()
    distinct = count(lines)
    return Cost(time.perf_counter() - start, read_memory_mib("VmHWM") - memory, distinct)


def main(corpus: Path) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        jobs = [(count_with_counter, 1), (count_with_index, 1), (count_with_index, 0.1), (count_with_index, 10)]
        baseline, indexed, tenth, tenfold = (
            pool.submit(measure_cost, count, corpus, scale).result() for count, scale in jobs
        )
    assert baseline.distinct_ngrams == indexed.distinct_ngrams
    print(f"{indexed.distinct_ngrams:,} distinct n-grams in {indexed.seconds:.2f} s and {indexed.mebibytes:,.0f} MiB")
    for name, larger, smaller in (
        ("Counter against the index", baseline, indexed),
        ("The corpus against a tenth of it", indexed, tenth),
        ("Ten copies against one", tenfold, indexed),
    ):
        time_ratio, memory_ratio = larger.seconds / smaller.seconds, larger.mebibytes / smaller.mebibytes
        print(f"{name}: {time_ratio:.1f} times the time, {memory_ratio:.1f} times the memory")


if __name__ == "__main__":
    typer.run(main)
