"""The compiled backend of `ActivationMemory`. This file allocates the arrays for the loops in activation_kernels.py."""

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Bytes, Ints, Lines, compute_offsets, expand_ranges, from_bytes, to_bytes
from memling.lexicon.backends import activation_kernels as kernels
from memling.lexicon.backends.activation_kernels import INT64_BYTES, NO_ENTRY, TICKS
from memling.lexicon.memories.activation import MIN_SPAN_LENGTH, NO_VOWEL_COST, get_size_range
from memling.lexicon.memory import MemoryStage
from memling.lexicon.primitives import CharacterAlphabet
from memling.lexicon.settings import MAX_PERCEPT_LENGTH, LexiconSettings

MIN_ENTRY_COUNT = 12_000
CODE_POINTS_BELOW_BYTE = {0x80: 0x80, 0xE0: 0x800, 0xF0: 0x10000, 0x100: 0x110000}
"""How many code points UTF-8 can encode with bytes below each bound."""


class ActivationEngine:
    """A `Backend` that runs the rules of `ActivationMemory` in compiled code."""

    def __init__(self, settings: LexiconSettings, lines: Lines, alphabet: CharacterAlphabet) -> None:
        data, offsets = to_bytes(lines)
        self.settings = settings
        self.alphabet = alphabet
        self.offsets = offsets - offsets[0]
        self.store = _create_store(data[offsets[0] : offsets[-1]], settings)
        scratch_size = int(np.diff(offsets).max(initial=0)) + 1
        self.perception = kernels.Perception(
            kind=kernels.PERCEPTS[settings.percepts],
            forgets_each_percept=settings.clock == "percept",
            threshold=max(1, _to_ticks(settings.threshold)),
            min_span_length=MIN_SPAN_LENGTH,
            max_percept_length=MAX_PERCEPT_LENGTH,
            max_unit_length=0,
            novelty=settings.novelty,
            no_vowel_cost=0.0,
            alphabet_size=0,
            part_entries=np.empty(scratch_size, np.int64),
            unit_stops=np.empty(scratch_size, np.int64),
            costs=np.empty(scratch_size, np.float64),
        )

    def start_stage(self, stage: MemoryStage) -> None:
        self._sizes = stage.random_sizes(*get_size_range(self.settings, stage))
        self.store.counters["sizes_used"] = 0
        self.store.primitives["is_vowel"][[ord(vowel) for vowel in stage.vowels]] = 1
        self.perception = self.perception._replace(
            max_unit_length=stage.slots * self.settings.unit_length,
            no_vowel_cost=NO_VOWEL_COST if stage.vowels else 0.0,
            alphabet_size=len(stage.primitives),
        )

    def read(self, start: int, stop: int) -> None:
        while True:
            start = kernels.read_lines(self.store, self.perception, self.offsets, start, stop, self._sizes)
            if start == stop:
                return
            self._resize_table(self.offsets[start + 1] - self.offsets[start])

    def count_percepts(self) -> int:
        return int(np.count_nonzero(self._compute_entry_ticks()))

    def get_activations(self) -> dict[str, float]:
        ticks = self._compute_entry_ticks()
        live_indices = np.flatnonzero(ticks)
        starts, byte_counts = self.store.entries["start"][live_indices], self.store.entries["byte_count"][live_indices]
        percepts = from_bytes(self.store.text[expand_ranges(starts, byte_counts)], compute_offsets(byte_counts))
        return dict(zip(self.alphabet.decode_all(percepts), (ticks[live_indices] / TICKS).tolist(), strict=True))

    def get_line_activations(self, start: int, stop: int) -> NDArray[np.float64]:
        ticks = np.empty(stop - start, np.int64)
        kernels.fill_line_activations(self.store, self.offsets[start : stop + 1], ticks)
        return ticks / TICKS

    def segment(self, start: int, stop: int) -> NDArray[np.bool_]:
        starts = np.zeros(self.offsets[stop] - self.offsets[start], np.bool_)
        kernels.segment_lines(self.store, self.perception, self.offsets[start : stop + 1], starts)
        return starts

    def _compute_entry_ticks(self) -> Ints:
        """Return the current activation of each entry, in ticks."""
        ticks = np.empty(self.store.counters["entries"], np.int64)
        kernels.fill_entry_activations(self.store, ticks)
        return ticks

    def _resize_table(self, new_entry_count: int) -> None:
        """Remove decayed entries before growing the table, so that its size is proportional to the lexicon's."""
        kernels.compact_entries(self.store)
        live_count = self.store.counters["entries"]
        entries, shares = self.store.entries, self.store.shares
        if len(entries) < 2 * live_count + new_entry_count:
            entries = np.empty(max(MIN_ENTRY_COUNT, 3 * live_count + new_entry_count), kernels.ENTRY)
            entries[:live_count] = self.store.entries[:live_count]
            shares = np.empty((len(entries) + 1, shares.shape[1]))
            shares[:live_count] = self.store.shares[:live_count]
            shares[kernels.TOTAL_ROW] = self.store.shares[kernels.TOTAL_ROW]
        # The first power of two above four times the entries. Most buckets stay empty, so searches are short.
        buckets = np.full(2 ** (4 * len(entries)).bit_length(), NO_ENTRY, np.int32)
        self.store = self.store._replace(entries=entries, shares=shares, buckets=buckets)
        kernels.fill_buckets(self.store)


def _create_store(data: Bytes, settings: LexiconSettings) -> kernels.ActivationStore:
    # Eight bytes are loaded at once even at the last position, so the text is padded.
    text = np.concatenate([data, np.zeros(INT64_BYTES, np.uint8)])
    highest_byte = int(text.max())
    code_points = next(count for bound, count in CODE_POINTS_BELOW_BYTE.items() if highest_byte < bound)
    return kernels.ActivationStore(
        text=text,
        # An overlapping view, whose item i is the bytes from i to i + 7.
        int64_at=np.ndarray(len(data) + 1, "<i8", text, strides=(1,)),
        entries=np.empty(0, kernels.ENTRY),
        shares=np.zeros((1, len(kernels.RATES) if settings.curve == "base_level" else 0)),
        buckets=np.full(1, NO_ENTRY, np.int32),
        primitives=np.zeros(code_points, kernels.PRIMITIVE),
        counters=np.zeros(1, kernels.COUNTERS)[0],
        dynamics=kernels.Dynamics(
            curve=kernels.CURVES[settings.curve],
            exponent=settings.exponent,
            spacing=settings.spacing,
            forgetting=_to_ticks(settings.forgetting),
            interference=_to_ticks(settings.interference),
            floor=0 if settings.curve == "linear" else _to_ticks(settings.floor),
            gain=_to_ticks(settings.gain),
        ),
    )


def _to_ticks(activation: float) -> int:
    return round(activation * TICKS)
