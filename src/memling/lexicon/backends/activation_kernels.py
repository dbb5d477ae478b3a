"""The compiled loops of the engine. memories/activation.py is the reference, and explains the theory.

The plain memory ages every percept at every step. Here only clocks move: one for time, and one for each primitive,
which counts how often it has been read. A percept keeps its activation and the reading of the clocks from its last
occurrence, both in whole ticks. Its present activation follows from those, so that neither forgetting nor interference
costs anything per percept, and linear forgetting has no rounding.

For the curve `base_level`, the plain memory keeps every encounter. Here a percept keeps one row of numbers, however
often it occurs. A power law is a mixture of exponentials: (1 + t)^-d is the mean of e^(-rate t) over rates that have a
gamma distribution of shape d. So an encounter's gain is shared among a fixed grid of rates, and the shares of all
encounters add up, since those at one rate decay equally.

A primitive is one UTF-8 character of the text, and a percept is held as the bytes from `start` to `stop` in that text.

Numba recompiles a function only when the function's own file changes. So all these loops share one file, and whatever
they need from elsewhere is passed to them. Numba unpickles a cache index before checking whether it is stale, and finds
it by function name and line number. So if you rename an argument's class, one of those two must change as well.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Bytes, Ints

TICKS = 10**9
"""The ticks in an activation of 1."""
LINEAR, EXPONENTIAL, POWER, BASE_LEVEL = range(4)
CURVES = {"linear": LINEAR, "exponential": EXPONENTIAL, "power": POWER, "base_level": BASE_LEVEL}
SPANS, UNITS, PARSE = range(3)
PERCEPTS = {"spans": SPANS, "units": UNITS, "parse": PARSE}
NO_ENTRY = -1
HASH_MULTIPLIER = 0x2545F4914F6CDD1D
INT64_BYTES = 8
"""The text is hashed and compared eight bytes at a time."""
RATE_STEP = 0.5
LOG_RATES = np.arange(-20, 5 + RATE_STEP, RATE_STEP)
RATES = np.exp(LOG_RATES)
"""With these, a power law is right to 0.5% for exponents up to 10, and for t up to a million."""
TOTAL_ROW = -1
"""The row of shares for the total activation of a parse."""

ENTRY = np.dtype(
    [
        ("hash", np.int64),
        ("start", np.int64),
        ("byte_count", np.int64),
        ("activation", np.int64),  # At the percept's last occurrence.
        ("last_update", np.int64),  # The reading of its clock at that time.
    ],
    align=True,
)
PRIMITIVE = np.dtype([("times_read", np.int64), ("times_in_new_units", np.int64), ("is_vowel", np.int64)], align=True)
COUNTERS = np.dtype(
    [
        ("entries", np.int64),  # Those in use.
        ("time", np.int64),
        ("sizes_used", np.int64),
        ("max_entry_bytes", np.int64),  # In bytes.
        ("total_activation", np.int64),
        ("total_last_update", np.int64),
        ("new_units", np.int64),
        ("primitives_in_new_units", np.int64),
    ],
    align=True,
)

# Reference counting (_nrt) would take longer than the work itself. Without it, a function cannot allocate.
compiled = jit(nogil=True, _nrt=False, error_model="numpy")
inlined = jit(_nrt=False, error_model="numpy", forceinline=True)


class Dynamics(NamedTuple):
    """The settings by which activation rises and falls. The whole numbers after `curve` are in ticks."""

    curve: int
    exponent: float
    spacing: float
    forgetting: int
    interference: int
    floor: int
    gain: int


class ActivationStore(NamedTuple):
    text: Bytes
    int64_at: Ints
    """The eight bytes from each position in the text, as one number."""
    entries: NDArray[Any]
    """An ENTRY for each percept, including those that have decayed to 0 since the last compaction."""
    shares: NDArray[np.float64]
    """With `base_level`, each entry's activation at each of the RATES at its last occurrence. Otherwise it is empty."""
    buckets: NDArray[np.int32]
    """A hash table, with linear probing, of indices into `entries`. Its length is a power of two."""
    primitives: NDArray[Any]
    """A PRIMITIVE for each code point."""
    counters: Any
    """One record of COUNTERS."""
    dynamics: Dynamics


class Perception(NamedTuple):
    """The settings by which a line is cut, and scratch arrays sized for the longest line."""

    kind: int
    forgets_each_percept: bool
    threshold: int
    min_span_length: int
    max_percept_length: int
    max_unit_length: int
    novelty: float
    no_vowel_cost: float
    alphabet_size: int
    part_entries: Ints
    """The entries of the known units that make up the current percept."""
    unit_stops: Ints
    """For each byte of a parsed line, where the first unit of the likeliest parse from there ends."""
    costs: NDArray[np.float64]
    """For each byte of a parsed line, the cost of the likeliest parse from there."""


# UTF-8


@inlined
def _is_primitive_start(byte: int) -> bool:
    return byte & 0xC0 != 0x80


@inlined
def _find_next_primitive(text: Bytes, position: int) -> int:
    position += 1
    while not _is_primitive_start(text[position]):
        position += 1
    return position


@inlined
def _decode_code_point(text: Bytes, start: int, stop: int) -> int:
    code = int(text[start]) & (0x7F if stop - start == 1 else 0x7F >> (stop - start))
    for position in range(start + 1, stop):
        code = (code << 6) | (text[position] & 0x3F)
    return code


@inlined
def _is_ascii(store: ActivationStore, start: int, stop: int) -> bool:
    bits = 0
    for position in range(start, stop, INT64_BYTES):
        bits |= store.int64_at[position]
    return bits & ~0x7F7F7F7F7F7F7F7F == 0


# The hash table


@inlined
def _load_masked_int64(store: ActivationStore, position: int, bytes_left: int) -> int:
    """Return the eight bytes at `position`, with those beyond `bytes_left` set to zero."""
    beyond_the_end = -256 << (8 * min(bytes_left, INT64_BYTES) - 8)
    return store.int64_at[position] & ~beyond_the_end


@inlined
def _hash_bytes(store: ActivationStore, start: int, byte_count: int) -> int:
    code = byte_count
    for offset in range(0, byte_count, INT64_BYTES):
        code = (code ^ _load_masked_int64(store, start + offset, byte_count - offset)) * HASH_MULTIPLIER
        code ^= code >> 32
    return code * HASH_MULTIPLIER


@inlined
def _find_bucket(store: ActivationStore, start: int, byte_count: int, code: int) -> int:
    """Return the bucket of the percept with these bytes and the hash `code`, or the free bucket for inserting it."""
    mask = len(store.buckets) - 1
    bucket = (code >> 32) & mask
    while store.buckets[bucket] != NO_ENTRY:
        entry = store.entries[store.buckets[bucket]]
        if entry.hash == code:
            difference = entry.byte_count ^ byte_count
            for offset in range(0, min(byte_count, entry.byte_count), INT64_BYTES):
                bytes_left = byte_count - offset
                query = _load_masked_int64(store, start + offset, bytes_left)
                stored = _load_masked_int64(store, entry.start + offset, bytes_left)
                difference |= query ^ stored
            if not difference:
                break
        bucket = (bucket + 1) & mask
    return bucket


@compiled
def fill_buckets(store: ActivationStore) -> None:
    mask = len(store.buckets) - 1
    for index in range(store.counters.entries):
        bucket = (store.entries[index].hash >> 32) & mask
        while store.buckets[bucket] != NO_ENTRY:
            bucket = (bucket + 1) & mask
        store.buckets[bucket] = index


@compiled
def compact_entries(store: ActivationStore) -> None:
    """Move the entries with a positive activation to the front. The buckets must then be refilled."""
    live_count = 0
    max_byte_count = 0
    for index in range(store.counters.entries):
        # Which entries survive is unpredictable, so arithmetic on `is_live` is much faster than a branch.
        is_live = int(_get_activation(store, index) > 0)
        max_byte_count = max(max_byte_count, is_live * store.entries[index].byte_count)
        # Copying field by field is several times faster than assigning the record.
        source, destination = store.entries[index], store.entries[live_count]
        destination.hash = source.hash
        destination.start = source.start
        destination.byte_count = source.byte_count
        destination.activation = source.activation
        destination.last_update = source.last_update
        for column in range(store.shares.shape[1]):
            store.shares[live_count, column] = store.shares[index, column]
        live_count += is_live
    store.counters.entries = live_count
    store.counters.max_entry_bytes = max_byte_count


# Activation and forgetting


@compiled
def _compute_base_level(shares: NDArray[np.float64], row: int, time: float) -> float:
    activation = 0.0
    for column in range(len(RATES)):
        activation += shares[row, column] * math.exp(-RATES[column] * time)
    return activation


@inlined
def _compute_gamma_weight(column: int, exponent: float) -> float:
    """Return the unnormalised weight of `RATES[column]`. The lowest rate's weight includes all the rates below it."""
    weight = math.exp(exponent * LOG_RATES[column] - RATES[column])
    return weight if column else weight / -math.expm1(-exponent * RATE_STEP)


@compiled
def _add_encounter(
    shares: NDArray[np.float64], row: int, dynamics: Dynamics, age: int, activation: int, gain: int
) -> None:
    """Decay `shares[row]` by `age`, after which it sums to `activation`, and distribute `gain` over its rates."""
    time = age / TICKS / dynamics.exponent
    exponent = min(dynamics.exponent + dynamics.spacing * activation / TICKS, RATES[-1])
    total_weight = 0.0
    for column in range(len(RATES)):
        total_weight += _compute_gamma_weight(column, exponent)
    for column in range(len(RATES)):
        remainder = shares[row, column] * math.exp(-RATES[column] * time) if activation else 0.0
        shares[row, column] = remainder + gain / TICKS * (_compute_gamma_weight(column, exponent) / total_weight)


@inlined
def _apply_curve(store: ActivationStore, row: int, activation: int, age: int) -> int:
    """Return what the forgetting curve leaves of `activation` after `age`, or 0 if that is at most the floor."""
    dynamics = store.dynamics
    if dynamics.curve == LINEAR:
        activation -= age
    elif dynamics.curve == EXPONENTIAL:
        activation = int(activation * math.exp(-age / TICKS) + 0.5)
    elif dynamics.curve == POWER:
        activation = int(activation * (1 + age / TICKS / dynamics.exponent) ** -dynamics.exponent + 0.5)
    else:
        activation = int(TICKS * _compute_base_level(store.shares, row, age / TICKS / dynamics.exponent) + 0.5)
    return activation if activation > dynamics.floor else 0


@inlined
def _read_clock(store: ActivationStore, start: int, stop: int) -> int:
    """Return a percept's clock: the time, plus the accumulated interference with each of its primitives."""
    clock = store.counters.time
    while store.dynamics.interference and start < stop:
        after = _find_next_primitive(store.text, start)
        clock += store.dynamics.interference * store.primitives[_decode_code_point(store.text, start, after)].times_read
        start = after
    return int(clock)


@inlined
def _get_activation(store: ActivationStore, index: int) -> int:
    entry = store.entries[index]
    age = _read_clock(store, entry.start, entry.start + entry.byte_count) - entry.last_update
    return _apply_curve(store, index, entry.activation, age)


@inlined
def _lookup_activation(store: ActivationStore, start: int, stop: int) -> int:
    """Return the current activation of the percept `text[start:stop]`."""
    index = store.buckets[_find_bucket(store, start, stop - start, _hash_bytes(store, start, stop - start))]
    return 0 if index == NO_ENTRY else _get_activation(store, index)


@compiled
def fill_entry_activations(store: ActivationStore, out: Ints) -> None:
    for index in range(store.counters.entries):
        out[index] = _get_activation(store, index)


@compiled
def fill_line_activations(store: ActivationStore, offsets: Ints, out: Ints) -> None:
    for line in range(len(out)):
        out[line] = _lookup_activation(store, offsets[line], offsets[line + 1])


@inlined
def _strengthen_percept(store: ActivationStore, start: int, stop: int) -> tuple[int, bool]:
    """Record an occurrence of `text[start:stop]`. Return the index of its entry, and whether it is new."""
    counters = store.counters
    code = _hash_bytes(store, start, stop - start)
    bucket = _find_bucket(store, start, stop - start, code)
    index = store.buckets[bucket]
    if index == NO_ENTRY:
        index = counters.entries
        counters.entries += 1
        counters.max_entry_bytes = max(counters.max_entry_bytes, stop - start)
        store.buckets[bucket] = index
        store.entries[index].hash = code
        store.entries[index].start = start
        store.entries[index].byte_count = stop - start
        activation = 0
    else:
        activation = _get_activation(store, index)
    gain, now = store.dynamics.gain if activation else TICKS, _read_clock(store, start, stop)
    if store.dynamics.curve == BASE_LEVEL:
        _add_encounter(store.shares, index, store.dynamics, now - store.entries[index].last_update, activation, gain)
    store.entries[index].activation = activation + gain
    store.entries[index].last_update = now
    return index, activation == 0


@inlined
def _reset_interference(store: ActivationStore, index: int) -> None:
    """Undo the interference with entry `index` since it was strengthened in this step."""
    entry = store.entries[index]
    entry.last_update = _read_clock(store, entry.start, entry.start + entry.byte_count)


@inlined
def _process_percept(
    store: ActivationStore, perception: Perception, start: int, stop: int, is_stored: bool, part_count: int
) -> bool:
    """Strengthen a percept, apply its interference to all but itself and its parts, and return whether it is new."""
    index, is_new = _strengthen_percept(store, start, stop) if is_stored else (NO_ENTRY, False)
    if store.dynamics.interference:
        position = start
        while position < stop:
            after = _find_next_primitive(store.text, position)
            store.primitives[_decode_code_point(store.text, position, after)].times_read += 1
            position = after
        for part in range(part_count):
            _reset_interference(store, perception.part_entries[part])
        if is_stored:
            _reset_interference(store, index)
    if perception.forgets_each_percept:
        store.counters.time += store.dynamics.forgetting
        if is_new:
            store.entries[index].last_update += store.dynamics.forgetting
    return is_new


# Reading


@compiled
def read_lines(
    store: ActivationStore, perception: Perception, offsets: Ints, first: int, last: int, sizes: Bytes
) -> int:
    """Read lines until `store.entries` might overflow, and return the index of the first unread line."""
    for line in range(first, last):
        start, end = offsets[line], offsets[line + 1]
        if store.counters.entries + end - start > len(store.entries):
            return line
        if perception.kind == SPANS:
            _read_spans(store, perception, start, end, sizes)
        elif perception.kind == UNITS:
            _read_units(store, perception, start, end, sizes)
        else:
            _read_parse(store, perception, start, end)
        if not perception.forgets_each_percept:
            store.counters.time += store.dynamics.forgetting
    return last


@compiled
def segment_lines(store: ActivationStore, perception: Perception, offsets: Ints, starts: NDArray[np.bool_]) -> None:
    """Mark the first byte of each unit of some lines, without learning from them."""
    for line in range(len(offsets) - 1):
        line_start, end = offsets[line], offsets[line + 1]
        if perception.kind == PARSE:
            _parse_line(store, perception, line_start, end)
        start = line_start
        while start < end:
            starts[start - offsets[0]] = True
            if perception.kind == PARSE:
                start = perception.unit_stops[start - line_start]
            else:
                start = _find_unit_end(store, perception, start, end)


@inlined
def _pop_size(store: ActivationStore, sizes: Bytes) -> int:
    store.counters.sizes_used += 1
    return int(sizes[store.counters.sizes_used - 1])


@inlined
def _read_spans(store: ActivationStore, perception: Perception, start: int, end: int, sizes: Bytes) -> None:
    is_ascii = _is_ascii(store, start, end)
    while start < end:
        size = _pop_size(store, sizes)
        if is_ascii:
            stop = min(start + size, end)
            length = stop - start
        else:
            stop, length = start, 0
            while stop < end and length < size:
                stop = _find_next_primitive(store.text, stop)
                length += 1
        _process_percept(store, perception, start, stop, length >= perception.min_span_length, 0)
        start = stop


@compiled
def _find_unit_end(store: ActivationStore, perception: Perception, start: int, end: int) -> int:
    """Return the end of the longest unit at `start` that reaches the threshold, or else of the first primitive."""
    primitive_stop = _find_next_primitive(store.text, start)
    for stop in range(min(end, start + store.counters.max_entry_bytes), primitive_stop, -1):
        if _is_primitive_start(store.text[stop]) and _lookup_activation(store, start, stop) >= perception.threshold:
            return stop
    return primitive_stop


@compiled
def _read_units(store: ActivationStore, perception: Perception, start: int, end: int, sizes: Bytes) -> None:
    while start < end:
        size = _pop_size(store, sizes)
        stop, unit_count, part_count = start, 0, 0
        while stop < end and unit_count < size:
            unit_start = stop
            stop = _find_unit_end(store, perception, unit_start, end)
            unit_count += 1
            if stop > _find_next_primitive(store.text, unit_start):
                perception.part_entries[part_count] = _strengthen_percept(store, unit_start, stop)[0]
                part_count += 1
        length = 0
        for position in range(start, stop):
            length += _is_primitive_start(store.text[position])
        _process_percept(
            store, perception, start, stop, unit_count > 1 and length <= perception.max_percept_length, part_count
        )
        start = stop


@inlined
def _get_total_activation(store: ActivationStore) -> int:
    """Return the activation that a percept would have if every unit of every parse had been that percept."""
    counters = store.counters
    return _apply_curve(store, TOTAL_ROW, counters.total_activation, counters.time - counters.total_last_update)


@compiled
def _parse_line(store: ActivationStore, perception: Perception, line_start: int, end: int) -> None:
    """Fill in `costs` and `unit_stops` for a line, from its end backwards."""
    counters, costs = store.counters, perception.costs
    total_weight = _get_total_activation(store) / TICKS + perception.novelty
    smoothed_total = counters.new_units + counters.primitives_in_new_units + perception.alphabet_size + 1
    costs[end - line_start] = 0
    for start in range(end - 1, line_start - 1, -1):
        if not _is_primitive_start(store.text[start]):
            continue
        costs[start - line_start] = math.inf
        # The unit grows by one primitive at a time, and so does the product that is its probability as a new unit.
        novel_weight = perception.novelty * (counters.new_units + 1) / smoothed_total
        stop, length, vowel_count = start, 0, 0
        while stop < end and length < perception.max_unit_length:
            after = _find_next_primitive(store.text, stop)
            primitive = store.primitives[_decode_code_point(store.text, stop, after)]
            stop = after
            length += 1
            vowel_count += primitive.is_vowel
            novel_weight *= (primitive.times_in_new_units + 1) / smoothed_total
            activation = _lookup_activation(store, start, stop)
            weight = novel_weight + (activation / TICKS if activation >= perception.threshold else 0)
            cost = costs[stop - line_start] - math.log(weight / total_weight)
            if not vowel_count:
                cost += perception.no_vowel_cost
            # Parses with the same units in another order tie, but for rounding. The shorter first unit wins.
            if cost < costs[start - line_start] - 1e-9:
                costs[start - line_start] = cost
                perception.unit_stops[start - line_start] = stop


@compiled
def _read_parse(store: ActivationStore, perception: Perception, line_start: int, end: int) -> None:
    _parse_line(store, perception, line_start, end)
    counters = store.counters
    start = line_start
    while start < end:
        stop = perception.unit_stops[start - line_start]
        total = _get_total_activation(store)
        if store.dynamics.curve == BASE_LEVEL:
            age = counters.time - counters.total_last_update
            _add_encounter(store.shares, TOTAL_ROW, store.dynamics, age, total, store.dynamics.gain)
        counters.total_activation = total + store.dynamics.gain
        counters.total_last_update = counters.time
        is_new = _process_percept(store, perception, start, stop, True, 0)
        if is_new:
            counters.new_units += 1
            while start < stop:
                after = _find_next_primitive(store.text, start)
                store.primitives[_decode_code_point(store.text, start, after)].times_in_new_units += 1
                counters.primitives_in_new_units += 1
                start = after
        start = stop
