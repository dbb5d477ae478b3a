"""The compiled loops of context_engine.py. memories/context.py is the reference, and explains the theory.

Everything that the memory holds is in one hash table: units, pairs, and the counts for spelling and onsets. A key is a
63-bit hash of the primitives. Among a million entries, the probability of any collision is 1 in 18 million.
An entry keeps the time of its last update, so forgetting costs nothing until it is looked up.

Numba recompiles a function only when the function's own file changes. So all these loops share one file, and whatever
they need from elsewhere is passed to them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memling.corpus.lines import Ints
from memling.lexicon.backends.activation_kernels import compiled, inlined

Records = NDArray[Any]
Floats = NDArray[np.float64]

ENTRY = np.dtype(
    [
        ("key", np.int64),
        ("value", np.float64),  # The activation of a unit or a pair, or the count of an outcome.
        ("total", np.float64),  # The sum of the values that have this unit, or these primitives, as their context.
        ("last_update", np.int64),
        ("start", np.int64),  # For a unit, the offset of an occurrence in the text.
        ("length", np.int64),
    ],
    align=True,
)
CANDIDATE = np.dtype(
    [
        ("key", np.int64),
        ("activation", np.float64),
        ("pair_total", np.float64),
        ("unigram_probability", np.float64),
        ("bigram_probability", np.float64),  # The mean over the units before it, each weighted by its `share`.
        ("log_forward", np.float64),
        ("share", np.float64),  # Its part in all the parses of the text up to its end.
        ("posterior", np.float64),  # The probability that it is in the parse of the whole line.
    ],
    align=True,
)
LINK = np.dtype(
    [
        ("start", np.int64),
        ("previous", np.int64),
        ("length", np.int64),
        ("posterior", np.float64),
        ("gain", np.float64),
    ],
    align=True,
)
STATE = np.dtype([("time", np.int64), ("entries", np.int64), ("total_activation", np.float64)], align=True)

FREE = 0
"""The key of an unused entry. All other keys are odd."""
NO_DECAY = -1
"""The `last_update` of a count."""
UNITS, SPELLING, ONSETS = 0x1234567, 0x3456789, 0x56789AB
"""The key of the empty sequence of each kind. That of UNITS is the start of an utterance."""
EDGE = -1
"""The edge of a unit in its spelling, and the start of an utterance among the onsets."""
HASH_MULTIPLIER = np.uint64(0x2545F4914F6CDD1D)
HALF_WORD_BITS = np.uint64(32)


class ContextParameters(NamedTuple):
    forgetting: float
    floor: float
    novelty: float
    pair_novelty: float
    onset_weight: float
    spelling_smoothing: float
    onset_smoothing: float
    uniform: float
    """The probability of a primitive before any has been counted."""


class ContextStore(NamedTuple):
    text: NDArray[np.int32]
    """The code point of each primitive."""
    is_vowel: NDArray[np.bool_]
    """For each code point."""
    vowel_biases: Floats
    """For each number of vowels in a unit."""
    table: Records
    """A hash table of ENTRY, with linear probing. Its length is a power of two."""
    state: Any
    """One record of STATE."""
    candidates: Records
    """A CANDIDATE for each offset in the current line and each length of a unit that ends there."""
    spelling: Floats
    """For each offset in the current line, and 0, 1, or more primitives before it in a unit: the probabilities of
    its primitive and of the unit's end."""
    links: Records
    """The links of the current line whose posterior is above the floor."""
    parameters: ContextParameters


# The hash table


@inlined
def _extend_key(key: int, part: int) -> int:
    """Return the key of the sequence `key` followed by `part`. Only unsigned overflow is defined in compiled code."""
    code = np.uint64(key) * HASH_MULTIPLIER + np.uint64(part)
    code = (code ^ (code >> HALF_WORD_BITS)) * HASH_MULTIPLIER
    return int(np.int64(code ^ (code >> HALF_WORD_BITS))) | 1


@inlined
def _find_entry(table: Records, key: int) -> Any:
    """Return the entry with `key`, or else the free entry for inserting it, which is all zeros."""
    index = (key >> 1) & (len(table) - 1)
    while table[index].key != key and table[index].key != FREE:
        index = (index + 1) & (len(table) - 1)
    return table[index]


@inlined
def _get_current_values(store: ContextStore, entry: Any) -> tuple[float, float]:
    """Return the entry's `value` and `total` after decay."""
    age = store.state.time - entry.last_update
    if entry.key == FREE or entry.last_update == NO_DECAY or not age:
        return entry.value, entry.total
    retention = math.exp(-store.parameters.forgetting * age)
    value, total = entry.value * retention, entry.total * retention
    return value if value > store.parameters.floor else 0.0, total if total > store.parameters.floor else 0.0


@inlined
def _update_entry(store: ContextStore, key: int, time: int) -> Any:
    """Return the entry with `key`, after inserting it or applying its decay."""
    entry = _find_entry(store.table, key)
    entry.value, entry.total = _get_current_values(store, entry)
    store.state.entries += entry.key == FREE
    entry.key, entry.last_update = key, time
    return entry


@compiled
def fill_current_values(store: ContextStore, values: Floats, totals: Floats) -> None:
    for index in range(len(store.table)):
        values[index], totals[index] = _get_current_values(store, store.table[index])


@compiled
def insert_entries(table: Records, entries: Records) -> None:
    for index in range(len(entries)):
        source = entries[index]
        entry = _find_entry(table, source.key)
        entry.key, entry.value, entry.total = source.key, source.value, source.total
        entry.last_update, entry.start, entry.length = source.last_update, source.start, source.length


@compiled
def fill_line_activations(store: ContextStore, offsets: Ints, out: Floats) -> None:
    for line in range(len(out)):
        key = UNITS
        for position in range(offsets[line], offsets[line + 1]):
            key = _extend_key(key, store.text[position])
        out[line] = _get_current_values(store, _find_entry(store.table, key))[0]


# Spelling and onsets


@inlined
def _estimate_probability(store: ContextStore, context: int, outcome: int, prior: float, smoothing: float) -> float:
    count, total = (
        _find_entry(store.table, _extend_key(context, outcome)).value,
        _find_entry(store.table, context).total,
    )
    return float((count + smoothing * prior) / (total + smoothing))


@inlined
def _add_count(store: ContextStore, context: int, outcome: int, amount: float) -> None:
    _update_entry(store, context, NO_DECAY).total += amount
    _update_entry(store, _extend_key(context, outcome), NO_DECAY).value += amount


@compiled
def _fill_spelling(store: ContextStore, first: int, size: int) -> None:
    text, smoothing = store.text, store.parameters.spelling_smoothing
    at_start = _extend_key(SPELLING, EDGE)
    for offset in range(size + 1):
        for is_end in range(int(offset == size), 2):
            outcome = EDGE if is_end else text[first + offset]
            probability = _estimate_probability(store, SPELLING, outcome, store.parameters.uniform, smoothing)
            store.spelling[offset, 0, is_end] = _estimate_probability(store, at_start, outcome, probability, smoothing)
            if offset >= 1:
                last = text[first + offset - 1]
                probability = _estimate_probability(store, _extend_key(SPELLING, last), outcome, probability, smoothing)
                store.spelling[offset, 1, is_end] = _estimate_probability(
                    store, _extend_key(at_start, last), outcome, probability, smoothing
                )
            if offset >= 2:
                last_two = _extend_key(_extend_key(SPELLING, text[first + offset - 2]), text[first + offset - 1])
                store.spelling[offset, 2, is_end] = _estimate_probability(
                    store, last_two, outcome, probability, smoothing
                )


@inlined
def _count_spelling(store: ContextStore, start: int, length: int, amount: float) -> None:
    last_one, last_two = _extend_key(SPELLING, EDGE), FREE
    for index in range(length + 1):
        outcome = store.text[start + index] if index < length else EDGE
        _add_count(store, SPELLING, outcome, amount)
        _add_count(store, last_one, outcome, amount)
        if index:
            _add_count(store, last_two, outcome, amount)
        last_one, last_two = _extend_key(SPELLING, outcome), _extend_key(last_one, outcome)


@inlined
def _compute_onset_bias(store: ContextStore, start: int, end: int) -> float:
    baseline = _estimate_probability(store, ONSETS, EDGE, 0.5, store.parameters.onset_smoothing)
    context, local = ONSETS, baseline
    for position in range(start, min(start + 2, end)):
        context = _extend_key(context, store.text[position])
        local = _estimate_probability(store, context, EDGE, local, store.parameters.onset_smoothing)
    return store.parameters.onset_weight * math.log(local / baseline)


@inlined
def _count_onsets(store: ContextStore, first: int, end: int) -> None:
    for start in range(first, end):
        context = ONSETS
        for position in range(start, min(start + 2, end) + 1):
            _update_entry(store, context, NO_DECAY).total += 1
            if start == first:
                _update_entry(store, _extend_key(context, EDGE), NO_DECAY).value += 1
            if position < end:
                context = _extend_key(context, store.text[position])


# The forward-backward algorithm over the parses of a line


@inlined
def _get_unit_lengths(store: ContextStore, offset: int) -> range:
    """Return the lengths of the units that can end at `offset`. The start of the line is a unit of length 0."""
    return range(min(offset, 1), min(offset + 1, store.candidates.shape[1]))


@inlined
def _get_pair_activation(store: ContextStore, previous: Any, unit: Any) -> float:
    if not unit.activation or not previous.pair_total:
        return 0.0
    return _get_current_values(store, _find_entry(store.table, _extend_key(previous.key, unit.key)))[0]


@inlined
def _normalize_shares(store: ContextStore, offset: int) -> float:
    """Set the `share` of each unit that ends at `offset`, and return the log of their total weight."""
    candidates = store.candidates
    highest, total = -math.inf, 0.0
    for length in _get_unit_lengths(store, offset):
        highest = max(highest, candidates[offset, length].log_forward)
    for length in _get_unit_lengths(store, offset):
        candidates[offset, length].share = math.exp(candidates[offset, length].log_forward - highest)
        total += candidates[offset, length].share
    for length in _get_unit_lengths(store, offset):
        candidates[offset, length].share /= total
    return highest + math.log(total)


@compiled
def _run_forward(store: ContextStore, first: int, size: int) -> None:
    parameters, candidates = store.parameters, store.candidates
    _fill_spelling(store, first, size)
    origin = candidates[0, 0]
    origin.key, origin.log_forward = UNITS, 0.0
    origin.pair_total = _get_current_values(store, _find_entry(store.table, UNITS))[1]
    for offset in range(size):
        log_before = _normalize_shares(store, offset) + _compute_onset_bias(store, first + offset, first + size)
        # Most units are in no pair, and the context does the same for all of those.
        backoff_weight = 0.0
        for before in _get_unit_lengths(store, offset):
            previous = candidates[offset, before]
            backoff_weight += previous.share * parameters.pair_novelty / (previous.pair_total + parameters.pair_novelty)
        key, spelling_probability, vowel_count = UNITS, 1.0, 0
        for length in range(1, min(size - offset + 1, candidates.shape[1])):
            primitive = store.text[first + offset + length - 1]
            key = _extend_key(key, primitive)
            spelling_probability *= store.spelling[offset + length - 1, min(length - 1, 2), 0]
            vowel_count += store.is_vowel[primitive]
            unit = candidates[offset + length, length]
            unit.key, unit.posterior = key, 0.0
            unit.activation, unit.pair_total = _get_current_values(store, _find_entry(store.table, key))
            weight = (
                unit.activation
                + parameters.novelty * spelling_probability * store.spelling[offset + length, min(length, 2), 1]
            )
            unit.unigram_probability = weight / (store.state.total_activation + parameters.novelty)
            unit.bigram_probability = backoff_weight * unit.unigram_probability
            if unit.activation:
                for before in _get_unit_lengths(store, offset):
                    previous = candidates[offset, before]
                    pair = _get_pair_activation(store, previous, unit)
                    unit.bigram_probability += previous.share * pair / (previous.pair_total + parameters.pair_novelty)
            unit.log_forward = log_before + math.log(unit.bigram_probability) + store.vowel_biases[vowel_count]
    _normalize_shares(store, size)


@compiled
def _run_backward(store: ContextStore, size: int) -> int:
    """Propagate posteriors backwards, and return the number of links, which may exceed `len(store.links)`."""
    parameters, candidates = store.parameters, store.candidates
    for length in _get_unit_lengths(store, size):
        candidates[size, length].posterior = candidates[size, length].share
    link_count = 0
    for stop in range(size, 0, -1):
        for length in _get_unit_lengths(store, stop):
            unit = candidates[stop, length]
            if not unit.posterior:
                continue
            backoff_weight = parameters.pair_novelty * unit.unigram_probability
            for before in _get_unit_lengths(store, stop - length):
                previous = candidates[stop - length, before]
                weight = _get_pair_activation(store, previous, unit) + backoff_weight
                path_weight = previous.share * weight / (previous.pair_total + parameters.pair_novelty)
                posterior = unit.posterior * (path_weight / unit.bigram_probability)
                previous.posterior += posterior
                if posterior > parameters.floor:
                    if link_count < len(store.links):
                        link = store.links[link_count]
                        link.start, link.previous, link.length = stop - length, before, length
                        link.posterior, link.gain = posterior, posterior * backoff_weight / weight
                    link_count += 1
    return link_count


# Reading


@compiled
def read_lines(store: ContextStore, offsets: Ints, first_line: int, last_line: int) -> tuple[int, int, int]:
    """Read lines until an array might overflow. Return the first unread line, and its link and entry counts."""
    state = store.state
    for line in range(first_line, last_line):
        first, size = offsets[line], offsets[line + 1] - offsets[line]
        _run_forward(store, first, size)
        link_count = _run_backward(store, size)
        max_new_entries = _compute_max_new_entries(size, link_count)
        if link_count > len(store.links) or 2 * state.entries + max_new_entries > len(store.table):
            return line, link_count, max_new_entries
        for index in range(link_count):
            link = store.links[index]
            previous = store.candidates[link.start, link.previous]
            unit = store.candidates[link.start + link.length, link.length]
            _update_entry(store, _extend_key(previous.key, unit.key), state.time).value += link.posterior
            _update_entry(store, previous.key, state.time).total += link.posterior
            entry = _update_entry(store, unit.key, state.time)
            entry.value += link.gain
            entry.start, entry.length = first + link.start, link.length
            state.total_activation += link.gain
            _count_spelling(store, first + link.start, link.length, link.gain / (1 + unit.activation))
        _count_onsets(store, first, first + size)
        state.total_activation *= math.exp(-store.parameters.forgetting)
        state.time += 1
    return last_line, 0, 0


@inlined
def _compute_max_new_entries(size: int, link_count: int) -> int:
    """A link can add a pair and two units. An offset can add eight entries for spelling, and two for onsets."""
    return 3 * link_count + 10 * (size + 1)


@compiled
def fill_boundary_probabilities(store: ContextStore, offsets: Ints, out: Floats) -> None:
    """Set `out` to the probability that a unit starts at each primitive of the lines."""
    for line in range(len(offsets) - 1):
        first, size = offsets[line], offsets[line + 1] - offsets[line]
        _run_forward(store, first, size)
        _run_backward(store, size)
        for offset in range(size):
            posterior = 0.0
            for length in _get_unit_lengths(store, offset):
                posterior += store.candidates[offset, length].posterior
            out[first - offsets[0] + offset] = posterior if offset else 1.0
