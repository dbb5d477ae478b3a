"""The compiled backend of `ContextMemory`. This file allocates the arrays for the loops in context_kernels.py."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from memling.corpus.lines import Lines, compute_offsets, to_bytes
from memling.lexicon.backends import context_kernels as kernels
from memling.lexicon.backends.context_kernels import Floats
from memling.lexicon.memories.activation import NO_VOWEL_COST
from memling.lexicon.memories.context import BOUNDARY_THRESHOLD, ONSET_SMOOTHING, SPELLING_SMOOTHING
from memling.lexicon.memory import MemoryStage
from memling.lexicon.primitives import CharacterAlphabet
from memling.lexicon.settings import LexiconSettings

MIN_ENTRY_COUNT = 4096


class ContextEngine:
    """A `Backend` that runs the rules of `ContextMemory` in compiled code."""

    def __init__(self, settings: LexiconSettings, lines: Lines, alphabet: CharacterAlphabet) -> None:
        data, offsets = to_bytes(lines)
        self.settings = settings
        self.alphabet = alphabet
        self.lines = lines
        self.text = np.frombuffer(data[offsets[0] : offsets[-1]].tobytes().decode().encode("utf-32-le"), np.int32)
        self.offsets = compute_offsets(pc.utf8_length(lines).to_numpy())
        self.table = np.zeros(MIN_ENTRY_COUNT, kernels.ENTRY)
        self.state = np.zeros(1, kernels.STATE)[0]

    def start_stage(self, stage: MemoryStage) -> None:
        settings = self.settings
        offset_count = int(np.diff(self.offsets).max(initial=0)) + 1
        lengths = np.arange(stage.slots * settings.unit_length + 1)
        vowel_biases = np.where(lengths, -settings.vowel_cost * (lengths - 1), -NO_VOWEL_COST)
        self.store = kernels.ContextStore(
            text=self.text,
            is_vowel=np.isin(np.arange(self.text.max(initial=0) + 1), [ord(vowel) for vowel in stage.vowels]),
            vowel_biases=vowel_biases if stage.vowels else np.zeros(len(lengths)),
            table=self.table,
            state=self.state,
            candidates=np.zeros((offset_count, len(lengths)), kernels.CANDIDATE),
            spelling=np.zeros((offset_count, 3, 2)),
            links=np.empty(0, kernels.LINK),
            parameters=kernels.ContextParameters(
                forgetting=settings.forgetting,
                floor=settings.floor,
                novelty=settings.novelty,
                pair_novelty=settings.pair_novelty,
                onset_weight=settings.onset_weight,
                spelling_smoothing=SPELLING_SMOOTHING,
                onset_smoothing=ONSET_SMOOTHING,
                uniform=1 / (len(stage.primitives) + 1),
            ),
        )

    def read(self, start: int, stop: int) -> None:
        while True:
            start, link_count, new_entry_count = kernels.read_lines(self.store, self.offsets, start, stop)
            if start == stop:
                return
            if link_count > len(self.store.links):
                self.store = self.store._replace(links=np.empty(2 * link_count, kernels.LINK))
            else:
                self._resize_table(new_entry_count)

    def count_percepts(self) -> int:
        return int(np.count_nonzero(self._compute_unit_strengths()))

    def get_activations(self) -> dict[str, float]:
        strengths = self._compute_unit_strengths()
        units = self.table[strengths > 0][["start", "length"]].tolist()
        encoded = [self.text[start : start + length].tobytes().decode("utf-32-le") for start, length in units]
        percepts = self.alphabet.decode_all(pa.array(encoded, pa.large_string()))
        return dict(zip(percepts, strengths[strengths > 0].tolist(), strict=True))

    def get_line_activations(self, start: int, stop: int) -> NDArray[np.float64]:
        activations = np.empty(stop - start)
        kernels.fill_line_activations(self.store, self.offsets[start : stop + 1], activations)
        return self._apply_threshold(activations)

    def segment(self, start: int, stop: int) -> NDArray[np.bool_]:
        probabilities = np.empty(self.offsets[stop] - self.offsets[start])
        kernels.fill_boundary_probabilities(self.store, self.offsets[start : stop + 1], probabilities)
        data, offsets = to_bytes(self.lines[start:stop])
        starts: NDArray[np.bool_] = data[offsets[0] : offsets[-1]] & 0xC0 != 0x80
        starts[np.flatnonzero(starts)] = probabilities > BOUNDARY_THRESHOLD
        return starts

    def _apply_threshold(self, activations: Floats) -> Floats:
        rounded = activations.round(9)
        return np.where(rounded >= self.settings.threshold, rounded, 0.0)

    def _compute_unit_strengths(self) -> Floats:
        """Return the strength of each entry of the table, which is 0 for all but units."""
        values, _ = self._compute_current_values()
        return self._apply_threshold(np.where(self.table["length"] > 0, values, 0.0))

    def _compute_current_values(self) -> tuple[Floats, Floats]:
        values, totals = np.empty((2, len(self.table)))
        kernels.fill_current_values(self.store, values, totals)
        return values, totals

    def _resize_table(self, new_entry_count: int) -> None:
        """Remove decayed entries and rehash, so that the size of the table is proportional to the memory's."""
        values, totals = self._compute_current_values()
        live_entries = self.table[values + totals > 0]
        # Most of the table stays empty, so searches are short.
        self.table = np.zeros(
            max(MIN_ENTRY_COUNT, 2 ** (3 * len(live_entries) + new_entry_count).bit_length()), kernels.ENTRY
        )
        kernels.insert_entries(self.table, live_entries)
        self.state["entries"] = len(live_entries)
        self.store = self.store._replace(table=self.table)
