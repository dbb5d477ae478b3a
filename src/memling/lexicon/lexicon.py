"""A learned lexicon, and its JSON file."""

import json
import sys
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self, get_args

import pyarrow as pa

from memling.corpus.lines import Lines, as_lines
from memling.errors import InputError, format_suggestions
from memling.files.inputs import Fingerprint, compute_bytes_fingerprint
from memling.files.paths import PathArg
from memling.files.text import read_json
from memling.files.writing import write_json
from memling.lexicon.memories import MEMORIES
from memling.lexicon.primitives import CharacterAlphabet, create_alphabet
from memling.lexicon.settings import MAX_PERCEPT_LENGTH, BackendName, Primitives
from memling.lexicon.shaping import View, shape_line
from memling.runs.arguments import check_argument_types
from memling.runs.classes import compute_class_fingerprints, get_class_name, load_class
from memling.runs.migration import FORMAT_VERSION
from memling.runs.migration.lexicon import migrate_lexicon
from memling.runs.run import Run
lazy from memling.lexicon.backends.trie import Trie

LEXICON_FILE = "lexicon.json"


class Lexicon:
    """Percepts and their activations.

    >>> Lexicon({"end": 5.0, "ed": 9.0, "ended": 2.0}).shape("ended", "fine")
    'end ed'
    >>> Lexicon({"sit down": 2.0}, primitives="symbols").shape("you sit down")
    'you sit_down'
    """

    def __init__(
        self,
        activations: Mapping[str, float],
        origin: Mapping[str, Any] | None = None,
        *,
        primitives: Primitives = "characters",
        memory: type | None = None,
    ) -> None:
        if primitives not in get_args(Primitives):
            raise InputError(
                f"Unknown primitives {primitives!r}. {format_suggestions(str(primitives), get_args(Primitives))}"
            )
        self.primitives = primitives
        for percept, activation in activations.items():
            if not 0 < self.length(percept) <= MAX_PERCEPT_LENGTH:
                raise InputError(f"The percept {percept[:40]!r} must have 1 to {MAX_PERCEPT_LENGTH} {primitives}.")
            if not isinstance(activation, (float, Real)) or not 0 < activation <= sys.float_info.max:
                raise InputError(f"The activation of {percept!r} must be a finite number above 0, not {activation!r}.")
        sorted_entries = sorted(activations.items(), key=lambda entry: (-entry[1], entry[0]))
        self._activations = {percept: float(activation) for percept, activation in sorted_entries}
        self.origin: dict[str, Any] = {"settings": {}, "inputs": [], **(origin or {})}
        """The `settings` and `inputs` from which the lexicon was learned. Both are empty if it was not learned."""
        self.memory = memory
        """The memory class, if the lexicon was learned in this process or `load` was given it. Files store its name."""

    @property
    def activations(self) -> dict[str, float]:
        """A copy of the percepts and their activations, strongest first."""
        return dict(self._activations)

    def __len__(self) -> int:
        return len(self._activations)

    def __repr__(self) -> str:
        return f"<Lexicon of {len(self):,} percepts>"

    def length(self, percept: str) -> int:
        """Return the number of primitives in `percept`."""
        return len(percept.split() if self.primitives == "symbols" else percept)

    @cached_property
    def _encoded(self) -> tuple[CharacterAlphabet, dict[str, float]]:
        """An alphabet with one character for each primitive, and the activations keyed by encoded percept."""
        alphabet = create_alphabet(self.primitives)
        percepts = alphabet.encode(pa.array(list(self._activations), pa.large_string())).to_pylist()
        return alphabet, dict(zip(percepts, self._activations.values(), strict=True))

    @cached_property
    def _trie(self) -> Trie:
        _, activations = self._encoded
        return Trie(activations)

    def shape(self, text: str, view: View = "coarse", *, backend: BackendName = "auto") -> str:
        """Segment each line of `text` into percepts. `backend="plain"` runs the code in shaping.py."""
        return "\n".join(self.shape_lines(as_lines(text.split("\n")), view, backend=backend).to_pylist())

    def shape_lines(self, lines: Lines, view: View, mark: str = " ", *, backend: BackendName = "auto") -> Lines:
        """Segment `lines` into percepts, inserting `mark` at each boundary that has no space already."""
        if view not in get_args(View):
            raise InputError(f"Unknown view {view!r}. {format_suggestions(view, get_args(View))}")
        if backend not in get_args(BackendName):
            raise InputError(f"Unknown backend {backend!r}. {format_suggestions(backend, get_args(BackendName))}")
        alphabet, activations = self._encoded
        lines = alphabet.encode(lines)
        if backend == "plain":
            shaped = [shape_line(activations, line, view, mark) for line in lines.to_pylist()]
            return alphabet.decode_units(pa.array(shaped, pa.large_string()))
        return alphabet.decode_units(self._trie.shape_lines(lines, view, mark))

    def _to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "primitives": self.primitives,
            "origin": self.origin,
            "activations": self._activations,
        }

    def fingerprint(self, role: str) -> Fingerprint:
        """Return a hash of the lexicon's content, for the `inputs` of a run's manifest."""
        # The version is fixed, so that the fingerprints in stored runs stay valid when FORMAT_VERSION changes.
        content = self._to_dict() | {"format_version": 2}
        return compute_bytes_fingerprint(role, "a Lexicon", json.dumps(content).encode())

    def save(self, path: PathArg) -> None:
        write_json(Path(path), self._to_dict())

    @classmethod
    @check_argument_types
    def load(cls, path: PathArg, memory: str | type | None = None) -> Self:
        """Read a lexicon's file, or the last lexicon of a run. This never imports a class that the file names.

        Args:
            path: A JSON file, or the run directory of `lexicon trace`, `lexicon test` or `pretrain`.
            memory: The user-defined class that learned the lexicon. Only the chunk measures need it.
        """
        file = resolve_lexicon_path(path)
        match migrate_lexicon(read_json(file), file):
            case {"format_version": int(version)} if version > FORMAT_VERSION:
                raise InputError(f"{file} was written by a newer memling. Upgrade memling to open it.")
            case {
                "format_version": int(),
                "primitives": primitives,
                "origin": {"settings": dict(), "inputs": list()} as origin,
                "activations": dict(activations),
            }:
                memory_class = None if memory is None else _load_recorded_class(file, origin, memory)
                return cls(activations, origin, primitives=primitives, memory=memory_class)
        raise InputError(f"{file} is not a lexicon. Make one with `memling lexicon learn`.")


LexiconArg = Lexicon | PathArg
"""A lexicon, its file, or a run that learned one."""


def as_lexicon(lexicon: LexiconArg, memory: str | type | None = None) -> Lexicon:
    if not isinstance(lexicon, Lexicon):
        return Lexicon.load(lexicon, memory)
    if memory is None:
        return lexicon
    memory_class = _load_recorded_class("The lexicon", lexicon.origin, memory)
    return Lexicon(lexicon.activations, lexicon.origin, primitives=lexicon.primitives, memory=memory_class)


def resolve_lexicon_path(path: PathArg) -> Path:
    """Return `path`, or the file of the last lexicon if `path` is a run directory."""
    if not Path(path).is_dir():
        return Path(path)
    run = Run.load(path)
    stages = sorted(run.path.glob("lexicons/stage-*.json"), key=lambda file: (len(file.name), file.name))
    file = stages[-1] if stages else run.path / LEXICON_FILE
    if not run.finished or not file.is_file():
        raise InputError(f"{run.path} is not a finished run that learned a lexicon.")
    return file


def _load_recorded_class(source: object, origin: Mapping[str, Any], memory: str | type) -> type:
    """Load the class `memory`, and check that its name and source code are those recorded in `origin`."""
    cls: type = load_class("memory", memory, MEMORIES)
    recorded_name = origin["settings"].get("memory")
    if cls is not MEMORIES.get(str(recorded_name)):
        recorded_hashes = [entry["sha256"] for entry in origin["inputs"] if entry["role"] == "memory"]
        hashes = [entry["sha256"] for entry in compute_class_fingerprints("memory", cls)]
        if hashes != recorded_hashes or (not hashes and get_class_name(cls) != recorded_name):
            raise InputError(
                f"{source} was not learned by the current code of {get_class_name(memory)}. "
                f"It records memory={recorded_name}."
            )
    return cls
