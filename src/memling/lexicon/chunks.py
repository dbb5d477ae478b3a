"""Chunk measures of phrases: in a lexicon, and averaged over a replay of its learning.

A lexicon is one snapshot of a memory, and at the paper's forgetting rate it contains almost no whole phrase. So
learning is also replayed on the whole corpus at each of `FORGETTING_RATES`, and averaged over time and seeds. A memory
without forgetting is replayed unchanged, and labelled with the rate 0.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from memling.corpus.lines import Lines, as_lines, compute_offsets, count_words, index_words, to_bytes
from memling.corpus.reading import Corpus
from memling.corpus.words import Utterances, split_words
from memling.errors import InputError
from memling.lexicon.learning import LexiconLearner, build_stages, list_distinct_seeds
from memling.lexicon.lexicon import Lexicon
from memling.lexicon.memories import MEMORIES, load_memory_class, uses_setting
from memling.lexicon.primitives import SYMBOL_JOINER, create_alphabet
from memling.lexicon.settings import LexiconSettings, TextSettings
from memling.runs.progress import log, track_progress

FORGETTING_RATES = ("0.001", "0.0001", "0.00001", "0.000001")
"""The rates of forgetting, as they are written in the names of columns."""
SEED_COUNT = 3
MIN_SNAPSHOT_COUNT = 200
PHRASE_FORMS = {"characters": ("{}", " {}", "{} ", " {} "), "symbols": ("{}",)}
"""The percepts that count as a phrase. Among characters, it may have a space at either edge."""


def compute_chunk_measures(lexicon: Lexicon, corpus: Corpus, phrases: Sequence[str]) -> pd.DataFrame:
    """Return each phrase's number of units, and its activation as a single percept."""
    settings = _resolve_replay_settings(lexicon)
    forms = [form.format(phrase) for form in PHRASE_FORMS[lexicon.primitives] for phrase in phrases]

    def sum_forms(activations: ArrayLike) -> NDArray[np.float64]:
        sums: NDArray[np.float64] = np.reshape(activations, (-1, len(phrases))).sum(axis=0)
        return sums

    normalized = _normalize_percepts(lexicon)
    stored_activations = normalized.activations
    columns = {
        "chunk_count": _count_units(normalized, phrases),
        "chunk_activation": sum_forms([stored_activations.get(form, 0.0) for form in forms]),
    }

    alphabet = create_alphabet(lexicon.primitives)
    stages = [alphabet.encode(Utterances.from_lines(lines).to_lines()) for lines in build_stages(corpus, settings)]
    probes = alphabet.encode(pa.array(forms, pa.large_string()))
    # The first form is the bare phrase, so the first probes are those to segment.
    phrase_offsets = to_bytes(probes)[1][: len(phrases) + 1]
    has_forgetting = uses_setting(load_memory_class(settings), "forgetting")
    rates = FORGETTING_RATES if has_forgetting else ("0",)
    seeds = list_distinct_seeds(settings, SEED_COUNT)
    with track_progress("Replaying the memory", len(rates) * len(seeds)) as advance:
        for rate in rates:
            unit_counts = np.zeros(len(phrases))
            activations = np.zeros(len(forms))
            snapshot_count = 0
            for seed in seeds:
                changes = {"seed": seed, "forgetting": float(rate)} if has_forgetting else {"seed": seed}
                learner = LexiconLearner(stages, settings.model_copy(update=changes), probes, alphabet)
                interval = learner.line_count // MIN_SNAPSHOT_COUNT
                if has_forgetting:
                    # A percept that occurs once lasts 1 / rate lines, so two snapshots in that time cannot miss it.
                    interval = min(interval, round(0.5 / float(rate)))
                for _ in learner.read_stages(max(1, interval)):
                    unit_counts += np.diff(compute_offsets(learner.segment_probes(len(phrases)))[phrase_offsets])
                    activations += learner.get_probe_activations()
                    snapshot_count += 1
                advance(1)
            columns[f"chunk_count_at_{rate}"] = unit_counts / snapshot_count
            columns[f"chunk_activation_at_{rate}"] = sum_forms(activations) / snapshot_count
    return pd.DataFrame(columns)


def _resolve_replay_settings(lexicon: Lexicon) -> LexiconSettings:
    """Return the lexicon's own settings, without those of corpus reading and with `sample=1`."""
    overrides = {
        key: value for key, value in lexicon.origin["settings"].items() if key not in TextSettings.model_fields
    }
    if not overrides:
        log.warning("The lexicon does not record how it was learned, so the paper's memory is replayed.")
    if lexicon.memory is not None:
        overrides["memory"] = lexicon.memory
    settings = LexiconSettings.resolve(
        overrides=overrides | {"primitives": lexicon.primitives, "sample": 1.0, "stages": {}}
    )
    if lexicon.memory is None and settings.memory not in MEMORIES:
        raise InputError(
            f"The lexicon was learned by {settings.memory}, and memling never runs code because a file names it. "
            "If you trust that class, name it yourself: with --memory, or in Python with Lexicon.load(path, memory)."
        )
    return settings


def select_active_chunks(lexicon: Lexicon, lines: Lines, min_count: int) -> Lexicon:
    """Return the multi-word percepts with an activation above 1 that occur at least `min_count` times in `lines`."""
    if lexicon.primitives != "symbols":
        raise InputError("Chunks of words need a lexicon of words. Make one: memling lexicon learn --preset words.")
    activations = _normalize_percepts(lexicon).activations
    candidates = {
        percept: activation for percept, activation in activations.items() if activation > 1 and " " in percept
    }
    units, indices, _ = index_words(Lexicon(candidates, primitives="symbols").shape_lines(lines, "coarse"))
    frequent = {
        unit.replace(SYMBOL_JOINER, " ") for unit in units.filter(np.bincount(indices) >= min_count).to_pylist()
    }
    chunks = {percept: activation for percept, activation in candidates.items() if percept in frequent}
    if not chunks:
        raise InputError(
            f"The lexicon has no chunk with an activation above 1 that the corpus uses {min_count} times. "
            "Learn it from this corpus, or with less `forgetting`."
        )
    return Lexicon(chunks, primitives="symbols")


def _normalize_percepts(lexicon: Lexicon) -> Lexicon:
    """Merge the percepts of words that differ only in case or punctuation, since stimuli have neither."""
    if lexicon.primitives == "characters":
        return lexicon
    merged: Counter[str] = Counter()
    for percept, activation in lexicon.activations.items():
        merged.update({" ".join(split_words(percept)): activation})
    del merged[""]
    return Lexicon(merged, primitives="symbols")


def _count_units(lexicon: Lexicon, phrases: Sequence[str]) -> NDArray[np.number]:
    if lexicon.primitives == "characters":
        # Shaping separates units with spaces, so the text's own spaces are replaced with null characters.
        lexicon = Lexicon({percept.replace(" ", "\0"): value for percept, value in lexicon.activations.items()})
        phrases = [phrase.replace(" ", "\0") for phrase in phrases]
    return count_words(lexicon.shape_lines(as_lines(phrases), "coarse"))
