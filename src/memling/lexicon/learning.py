"""Training a memory on the stages of a corpus (CogMemLM, section 2.2)."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Lines, as_lines, concatenate_lines, count_words, to_bytes
from memling.corpus.reading import Corpus
from memling.corpus.stages import make_curriculum
from memling.errors import InputError
from memling.files.inputs import Fingerprint
from memling.lexicon.backends.base import Backend, PythonBackend
from memling.lexicon.lexicon import Lexicon
from memling.lexicon.memories import COUNTING_MEMORIES, compute_memory_fingerprints, load_memory_class
from memling.lexicon.memories.activation import ActivationMemory
from memling.lexicon.memories.context import ContextMemory
from memling.lexicon.memory import MemoryStage
from memling.lexicon.primitives import CharacterAlphabet, create_alphabet, find_distinct_characters, find_vowels
from memling.lexicon.settings import LexiconSettings
from memling.runs.progress import track_progress
from memling.stats.rng import create_rng
lazy from memling.lexicon.backends.activation_engine import ActivationEngine
lazy from memling.lexicon.backends.context_engine import ContextEngine
lazy from memling.lexicon.backends.counting_engine import CountingEngine


class ReadingPosition(NamedTuple):
    stage: int
    lines: int
    """The lines read so far, in all stages."""


class LexiconLearner:
    """Trains a memory stage by stage. The `probes` can be queried at any point, and are never learned from.

    Args:
        stages: The lines of each stage, of which the memory reads a sample.
        settings: The memory class and its parameters.
        probes: Percepts whose activation will be queried, or lines to be segmented.
        alphabet: The encoding with one character for each primitive (see primitives.py). Pass it only if `stages`
            and `probes` are already encoded.
        inventory: Encoded lines that have all the primitives of the language. By default, these are the lines read.
    """

    def __init__(
        self,
        stages: Sequence[Lines],
        settings: LexiconSettings,
        probes: Lines,
        alphabet: CharacterAlphabet | None = None,
        inventory: Lines | None = None,
    ) -> None:
        self.settings = settings
        rngs = [create_rng(settings.seed, "lexicon", number) for number in range(1, len(stages) + 1)]
        samples = [_sample_lines(lines, settings, rng) for lines, rng in zip(stages, rngs, strict=True)]
        if alphabet is None:
            alphabet = create_alphabet(settings.primitives)
            samples = [alphabet.encode(sample) for sample in samples]
            probes = alphabet.encode(probes)
        self.alphabet = alphabet
        self.line_count = sum(map(len, samples))
        self.probe_count = len(probes)
        # A compiled backend identifies a percept by its offset in one text, so that text must include the probes.
        text = concatenate_lines([*samples, probes])

        self.backend = _create_backend(settings, text, alphabet)

        primitives: frozenset[str] = frozenset()
        self.vowels = ""
        if settings.percepts == "parse" or isinstance(self.backend, PythonBackend):
            sampled = text[: self.line_count]
            primitives = find_distinct_characters(sampled if inventory is None else inventory)
            self.vowels = self._resolve_vowels(sampled, primitives)
        self.stages = [
            MemoryStage(
                number=number,
                slots=slots,
                rng=rng,
                utterance_count=len(sample),
                max_primitive_count=_count_bytes(sample),
                primitives=primitives,
                vowels=primitives.intersection(self.vowels),
            )
            for number, (slots, rng, sample) in enumerate(zip(settings.slots, rngs, samples, strict=True), 1)
        ]

    def _resolve_vowels(self, lines: Lines, primitives: frozenset[str]) -> str:
        if self.settings.vowels == "auto":
            return find_vowels(lines)
        vowels: str = self.alphabet.encode(as_lines([self.settings.vowels]))[0].as_py().replace(" ", "")
        if vowels and primitives.isdisjoint(vowels):
            raise InputError(
                f"None of the vowels {self.settings.vowels!r} is among the {self.alphabet.primitives} that are read. "
                'Symbols are named with spaces between them, as in --set "vowels=a e i".'
            )
        return vowels

    def read_stages(self, interval: int | None = None) -> Iterator[ReadingPosition]:
        """Read the stages, yielding at the end of each and after every `interval` lines."""
        lines_read = 0
        for stage in self.stages:
            self.backend.start_stage(stage)
            end = lines_read + stage.utterance_count
            yield_points = range((lines_read // interval + 1) * interval, end, interval) if interval else ()
            for stop in (*yield_points, end):
                self.backend.read(lines_read, stop)
                lines_read = stop
                yield ReadingPosition(stage.number, lines_read)

    def read_all(self) -> None:
        for _ in self.read_stages():
            pass

    def build_lexicon(self, inputs: Sequence[Fingerprint] = ()) -> Lexicon:
        """Return the memory's current lexicon. `inputs` are the fingerprints of the corpus."""
        return Lexicon(
            self.backend.get_activations(),
            describe_origin(self.settings, inputs),
            primitives=self.settings.primitives,
            memory=load_memory_class(self.settings),
        )

    def get_probe_activations(self) -> NDArray[np.float64]:
        return self.backend.get_line_activations(self.line_count, self.line_count + self.probe_count)

    def segment_probes(self, count: int | None = None) -> NDArray[np.bool_]:
        """Return for each byte of the encoded probes, or of the first `count` of them, whether a unit starts there."""
        return self.backend.segment(self.line_count, self.line_count + (self.probe_count if count is None else count))


def _create_backend(settings: LexiconSettings, text: Lines, alphabet: CharacterAlphabet) -> Backend:
    """Use a compiled backend only for the built-in classes, since a subclass may override their rules."""
    cls = load_memory_class(settings)
    if settings.backend == "auto" and cls is ActivationMemory:
        return ActivationEngine(settings, text, alphabet)
    if settings.backend == "auto" and cls is ContextMemory:
        return ContextEngine(settings, text, alphabet)
    memory = cls(settings, **settings.memory_options)
    if settings.backend == "auto" and cls in COUNTING_MEMORIES:
        return CountingEngine(memory, text, alphabet)
    return PythonBackend(memory, text, alphabet)


def list_distinct_seeds(settings: LexiconSettings, count: int) -> range:
    """Return `count` seeds from `settings.seed` up, or only the first if learning is known to be deterministic."""
    has_fixed_input = settings.sample == 1 and settings.order == "file"
    if has_fixed_input and load_memory_class(settings) in (*COUNTING_MEMORIES, ContextMemory):
        count = 1
    return range(settings.seed, settings.seed + count)


def _sample_lines(lines: Lines, settings: LexiconSettings, rng: np.random.Generator) -> Lines:
    indices = rng.permutation(len(lines))[: max(1, round(settings.sample * len(lines)))]
    return lines.take(np.sort(indices) if settings.order == "file" else indices)


def _count_bytes(lines: Lines) -> int:
    _, offsets = to_bytes(lines)
    return int(offsets[-1] - offsets[0])


def describe_origin(settings: LexiconSettings, inputs: Sequence[Fingerprint]) -> dict[str, Any]:
    """Return a lexicon's `origin`: its `LexiconSettings`, and the fingerprints of its corpus and memory class."""
    corpus = [fingerprint for fingerprint in inputs if fingerprint["role"] == "corpus"]
    return {"settings": _dump_settings(settings), "inputs": [*corpus, *compute_memory_fingerprints(settings)]}


def _dump_settings(settings: LexiconSettings) -> dict[str, Any]:
    # Unless these are set they are omitted, so that a lexicon has the fingerprint that it had before they existed.
    unset_keys = {key for key in ("namesakes", "text_column") if getattr(settings, key) is None}
    return settings.model_dump(mode="json", include=LexiconSettings.model_fields.keys() - unset_keys)


def check_replaceable(file: Path, settings: LexiconSettings, inputs: Sequence[Fingerprint]) -> None:
    """Raise an InputError if `file` exists and is not a lexicon learned with these `settings` and `inputs`."""
    if not file.exists():
        return
    origin = describe_origin(settings, inputs)
    try:
        stored = Lexicon.load(file).origin
        stored_settings = LexiconSettings.resolve(overrides=stored["settings"])
        has_same_settings = _dump_settings(stored_settings) == origin["settings"]
        is_same = file.is_file() and has_same_settings and stored["inputs"] == origin["inputs"]
    except InputError:
        is_same = False
    if not is_same:
        raise InputError(f"{file} exists, and was not made from this corpus and settings. Choose another --out.")


def learn_stages(
    stages: Sequence[Lines], settings: LexiconSettings, inputs: Sequence[Fingerprint] = ()
) -> Iterator[Lexicon]:
    """Yield the lexicon after each stage."""
    learner = LexiconLearner(stages, settings, as_lines([]))
    return (learner.build_lexicon(inputs) for _ in learner.read_stages())


def learn_final_lexicon(stages: Sequence[Lines], settings: LexiconSettings, inputs: Sequence[Fingerprint]) -> Lexicon:
    """Return the lexicon after the last stage."""
    learner = LexiconLearner(stages, settings, as_lines([]))
    with track_progress("Learning the lexicon", len(stages)) as advance:
        for _ in learner.read_stages():
            advance(1)
    return learner.build_lexicon(inputs)


def build_stages(corpus: Corpus, settings: LexiconSettings) -> list[Lines]:
    """Return the lines of each stage. If every line is a single symbol, each file is joined into one line."""
    curriculum = make_curriculum(corpus, len(settings.slots), settings.stages)
    if not _has_one_symbol_per_line(corpus, settings):
        return curriculum.get_stage_lines()
    if len(settings.slots) > 1 and not settings.stages:
        raise InputError(
            f"With one symbol a line, each file is one stream, but slots={settings.slots} gives several stages. "
            "Use one stage, as in --set slots=[3]."
        )
    return [concatenate_lines(join_into_stream(file.lines) for file in stage) for stage in curriculum.stages]


def _has_one_symbol_per_line(corpus: Corpus, settings: LexiconSettings) -> bool:
    return settings.primitives == "symbols" and bool(count_words(corpus.lines).max() <= 1)


def join_into_stream(lines: Lines) -> Lines:
    """Join `lines` into a single line."""
    return as_lines([" ".join(lines.to_pylist())])


def split_into_stages(lines: Lines, settings: LexiconSettings) -> list[Lines]:
    """Split `lines` into consecutive stages of equal size, as the tests of a learner do."""
    edges = np.linspace(0, len(lines), len(settings.slots) + 1).astype(int)
    return [lines[first:last] for first, last in pairwise(edges)]
