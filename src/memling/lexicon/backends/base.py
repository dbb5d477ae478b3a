"""The `Backend` protocol, which runs a memory on many lines at once, and its implementation for Python classes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Lines
from memling.errors import InputError
from memling.lexicon.memory import Memory, MemoryStage, Unit
from memling.lexicon.primitives import CharacterAlphabet


class Backend(Protocol):
    """A memory together with all the lines that it will read or be queried on.

    The lines have one character for each primitive (see primitives.py). The methods work on `lines[start:stop]`.
    """

    def start_stage(self, stage: MemoryStage) -> None: ...

    def read(self, start: int, stop: int) -> None: ...

    def count_percepts(self) -> int: ...

    def get_activations(self) -> dict[str, float]:
        """Return each decoded percept with its activation."""

    def get_line_activations(self, start: int, stop: int) -> NDArray[np.float64]:
        """Return the activation of each line, taken as one percept."""

    def segment(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Return for each byte of the lines whether a unit starts there."""


class PythonBackend:
    """Calls a `Memory` with one utterance at a time, and validates its return values."""

    def __init__(self, memory: Memory, lines: Lines, alphabet: CharacterAlphabet) -> None:
        self.memory = memory
        self.lines = lines
        self.alphabet = alphabet
        self.name = type(memory).__name__

    def start_stage(self, stage: MemoryStage) -> None:
        primitives = frozenset(map(self.alphabet.decode, stage.primitives))
        vowels = frozenset(map(self.alphabet.decode, stage.vowels))
        self.memory.start_stage(replace(stage, primitives=primitives, vowels=vowels))

    def read(self, start: int, stop: int) -> None:
        for line in self.lines[start:stop].to_pylist():
            self.memory.read(self._decode_line(line))

    def count_percepts(self) -> int:
        return len(self.get_activations())

    def get_activations(self) -> dict[str, float]:
        units = [tuple(unit) for unit in self.memory.units()]
        strengths = {self.alphabet.separator.join(unit): self._get_strength(unit) for unit in units}
        return {percept: strength for percept, strength in strengths.items() if strength > 0}

    def get_line_activations(self, start: int, stop: int) -> NDArray[np.float64]:
        return np.array([self._get_strength(self._decode_line(line)) for line in self.lines[start:stop].to_pylist()])

    def segment(self, start: int, stop: int) -> NDArray[np.bool_]:
        starts = []
        for line in self.lines[start:stop].to_pylist():
            utterance = self._decode_line(line)
            starts += self._find_starts(line, utterance, self.memory.segment(utterance), "segment")
        return np.array(starts, np.bool_)

    def read_and_segment(self, start: int, stop: int) -> NDArray[np.bool_]:
        starts = []
        for line in self.lines[start:stop].to_pylist():
            utterance = self._decode_line(line)
            self.memory.read(utterance)
            if hasattr(self.memory, "last_units"):
                starts += self._find_starts(line, utterance, self.memory.last_units, "last_units")
            else:
                starts += self._find_starts(line, utterance, self.memory.segment(utterance), "segment")
        return np.array(starts, np.bool_)

    def get_line_familiarities(self, start: int, stop: int) -> NDArray[np.float64]:
        """Return the memory's `familiarity` of each line."""
        items = map(self._decode_line, self.lines[start:stop].to_pylist())
        return np.array([self._call_numeric_method("familiarity", item) for item in items])

    def _find_starts(
        self, line: str, utterance: Unit, segmentation: Iterable[Sequence[str]], method: str
    ) -> list[bool]:
        units = list(segmentation)
        if tuple(chain.from_iterable(units)) != utterance or not all(map(len, units)):
            raise InputError(
                f"{self.name}.{method} must cut an utterance into consecutive units, none of them empty. "
                f"For {utterance[:20]} it returned {units[:20]}."
            )
        starts, position = [], 0
        for unit in units:
            byte_count = len(line[position : position + len(unit)].encode())
            starts += [True] + [False] * (byte_count - 1)
            position += len(unit)
        return starts

    def _decode_line(self, line: str) -> Unit:
        return tuple(map(self.alphabet.decode, line))

    def _get_strength(self, unit: Unit) -> float:
        return self._call_numeric_method("strength", unit)

    def _call_numeric_method(self, method: str, unit: Unit) -> float:
        number: object = getattr(self.memory, method)(unit)
        if not isinstance(number, (int, float, Real)) or not 0 <= float(number) < math.inf:
            raise InputError(f"{self.name}.{method} must return a number from 0 up. For {unit} it returned {number!r}.")
        return float(number)


def read_and_segment(backend: Backend, start: int, stop: int) -> NDArray[np.bool_]:
    """Read the lines, and return for each byte whether a unit started there while its line was read.

    If the backend does not record that, each line is segmented directly after it has been read.
    """
    if hasattr(backend, "read_and_segment"):
        recorded_starts: NDArray[np.bool_] = backend.read_and_segment(start, stop)
        return recorded_starts
    starts = [np.empty(0, np.bool_)]
    for line in range(start, stop):
        backend.read(line, line + 1)
        starts.append(backend.segment(line, line + 1))
    return np.concatenate(starts)
