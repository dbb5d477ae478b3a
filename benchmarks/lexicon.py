"""Lexicon learning and shaping, against Python dictionaries with lazy forgetting and remembered cuts."""

import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import typer

from benchmarks.timing import measure_seconds, print_ratio
from memling import Lexicon
from memling.corpus.lines import Lines, to_bytes
from memling.corpus.reading import read_corpus
from memling.lexicon.backends.activation_engine import ActivationEngine
from memling.lexicon.backends.activation_kernels import TICKS
from memling.lexicon.learning import learn_stages
from memling.lexicon.memory import MemoryStage
from memling.lexicon.primitives import CharacterAlphabet
from memling.lexicon.settings import LexiconSettings
from memling.lexicon.shaping import View, split_percept

FORGETTING = TICKS // 1000
SLOTS = 7


class CachedStage(MemoryStage):
    """Both learners get the same sizes, and neither is timed on drawing them."""

    random_sizes = cache(MemoryStage.random_sizes)


def learn_reference(lines: list[str], sizes: list[int]) -> dict[str, float]:
    """Each percept keeps the time at which it will have faded."""
    expiry_times: dict[str, int] = {}
    now, next_sizes = 0, iter(sizes)
    for line in lines:
        start = 0
        while start < len(line):
            stop = start + next(next_sizes)
            percept = line[start:stop]
            if len(percept) > 1:
                expiry_times[percept] = max(expiry_times.get(percept, 0), now) + TICKS
            start = stop
        now += FORGETTING
    return {percept: (time - now) / TICKS for percept, time in expiry_times.items() if time > now}


def iter_longest_matches(is_percept: dict[str, bool], line: str) -> Iterator[str]:
    """`is_percept` has every beginning of a percept, so that a search can stop as soon as nothing fits."""
    start, size = 0, len(line)
    while start < size:
        stop = start + 1
        for end in range(start + 2, size + 1):
            is_match = is_percept.get(line[start:end])
            if is_match is None:
                break
            if is_match:
                stop = end
        yield line[start:stop]
        start = stop


def shape_reference(activations: dict[str, float], lines: list[str], view: View) -> list[str]:
    prefixes = {percept[:stop] for percept in activations for stop in range(1, len(percept) + 1)}
    is_percept = {prefix: prefix in activations for prefix in prefixes}
    cut = cache(lambda percept: " ".join(split_percept(activations, percept)))
    units = (iter_longest_matches(is_percept, line) for line in lines)
    return [" ".join(" ".join(map(cut, line) if view == "fine" else line).split()) for line in units]


def time_shaping(activations: dict[str, float], lines: Lines, view: View) -> None:
    """Making the lexicon and its trie is timed too."""
    run_compiled = lambda: Lexicon(activations).shape_lines(lines, view)  # noqa: E731
    start = time.perf_counter()
    expected = shape_reference(activations, lines.to_pylist(), view)
    reference_seconds = time.perf_counter() - start
    assert run_compiled().to_pylist() == expected
    print_ratio(
        f"The {view} view",
        "lines",
        len(lines) / measure_seconds(run_compiled),
        len(lines) / reference_seconds,
        "Python",
    )


def time_best(lines: Lines) -> None:
    """The preset `best` against its plain class, which is given only the first lines."""

    def measure_rate(lines: Lines, backend: str) -> float:
        settings = LexiconSettings.resolve("best", overrides={"backend": backend})
        return int(to_bytes(lines)[1][-1]) / measure_seconds(lambda: next(learn_stages([lines], settings)), 1)

    print_ratio(
        "Preset best",
        "bytes",
        measure_rate(lines[:20_000], "auto"),
        measure_rate(lines[:20], "plain"),
        "the plain class",
    )


def main(corpus: Path, lines: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    text = read_corpus(corpus).lines
    sample = text.take(rng.permutation(len(text))[:lines])
    strings, settings = sample.to_pylist(), LexiconSettings()

    stage = CachedStage(1, SLOTS, rng, len(sample), int(to_bytes(sample)[1][-1]))

    def run_compiled() -> dict[str, float]:
        engine = ActivationEngine(settings, sample, CharacterAlphabet())
        engine.start_stage(stage)
        engine.read(0, len(sample))
        return engine.get_activations()

    run_reference = partial(learn_reference, strings, stage.random_sizes(2, SLOTS * settings.unit_length).tolist())
    assert run_compiled() == run_reference()
    print_ratio(
        "Learning",
        "lines",
        len(sample) / measure_seconds(run_compiled),
        len(sample) / measure_seconds(run_reference),
        "Python",
    )

    time_shaping(run_compiled(), sample, "coarse")
    time_shaping(run_compiled(), sample, "fine")
    time_best(sample)


if __name__ == "__main__":
    typer.run(main)
