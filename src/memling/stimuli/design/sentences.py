"""Designs from a corpus's whole utterances: with scrambled versions, or of increasing length."""

from itertools import islice

import numpy as np
import pandas as pd

from memling.errors import InputError
from memling.stats.rng import create_rng
from memling.stimuli.design.exclusions import ExcludedPhrases
from memling.stimuli.design.plausibility import PlausibilityModel, compute_model_costs
from memling.stimuli.design.suitability import evaluate_sentences, find_usable_words, has_repeated_word
from memling.stimuli.design.usage import Phrases, UsageIndex
from memling.stimuli.settings import DesignSettings

# The number of sentences sampled for each length, or ten for each requested sentence if that is more.
SAMPLE_SIZE = 5000
MODEL_SHORTLIST_SIZE = 200
SHUFFLE_COUNT = 100


def design_scrambled(
    usage: UsageIndex, settings: DesignSettings, exclusions: ExcludedPhrases, model: PlausibilityModel | None
) -> pd.DataFrame:
    """Return up to `settings.pairs` sentences, each followed by a permutation that does not occur in the corpus."""
    ranked = _rank_sentences(usage, settings.length, settings.pairs, settings, model)
    pairs = (np.stack([sentence, _scramble_sentence(usage, sentence, settings.seed)]) for sentence in ranked)
    unattested = (pair for pair in pairs if usage.count_phrases(pair[1:])[0] == 0)
    allowed = (pair for pair in unattested if not any(map(exclusions.matches_text, usage.decode_phrases(pair))))
    phrases = np.array(list(islice(allowed, settings.pairs)), np.int32).reshape(-1, settings.length)
    table = pd.DataFrame(
        {
            "item": usage.decode_phrases(phrases[::2].repeat(2, axis=0)),
            "condition": ["sentence", "scrambled"] * (len(phrases) // 2),
            "text": usage.decode_phrases(phrases),
        }
    )
    return table.join(usage.compute_measures(phrases))


def design_lengths(
    usage: UsageIndex, settings: DesignSettings, exclusions: ExcludedPhrases, model: PlausibilityModel | None
) -> pd.DataFrame:
    """Return up to `per_length` sentences of each length, ascending. Each is an item, with its length as condition."""
    tables = []
    for length in sorted(set(settings.lengths)):
        ranked = _rank_sentences(usage, length, settings.per_length, settings, model)
        allowed = np.array([not exclusions.matches_text(text) for text in usage.decode_phrases(ranked)])
        sentences = ranked[allowed][: settings.per_length]
        texts = usage.decode_phrases(sentences)
        table = pd.DataFrame({"item": texts, "condition": f"{length} words", "text": texts, "length": length})
        tables.append(table.join(usage.compute_measures(sentences)))
    return pd.concat(tables, ignore_index=True)


def _rank_sentences(
    usage: UsageIndex, length: int, requested_count: int, settings: DesignSettings, model: PlausibilityModel | None
) -> Phrases:
    """Return the usable whole utterances of `length` words, best first. Ties are in random order."""
    starts = usage.utterances.offsets[:-1][usage.utterances.lengths == length]
    sentences = usage.ids[starts[:, None] + np.arange(length)]
    sentences = sentences[find_usable_words(usage, settings)[sentences].all(axis=1) & ~has_repeated_word(sentences)]
    sentences = create_rng(settings.seed, "sentences", length).permutation(np.unique(sentences, axis=0))
    sentences = sentences[: max(SAMPLE_SIZE, 10 * requested_count)]

    suitability = evaluate_sentences(usage, sentences, settings)
    if not suitability.is_usable.any():
        raise InputError(
            f"No sentence of {length} words in these {len(usage.ids):,} words meets the settings. "
            "Use more text, ask for shorter sentences, or lower `min_transcripts` or `min_count`."
        )
    order = np.flatnonzero(suitability.is_usable)
    order = order[np.argsort(suitability.penalty[order], kind="stable")]
    if model is not None:
        order = order[: max(MODEL_SHORTLIST_SIZE, 5 * requested_count)]
        costs = suitability.penalty[order] + compute_model_costs(model.score_phrases(usage, sentences[order]))
        order = order[np.argsort(costs, kind="stable")]
    # For variety, no two start with the same three words.
    has_duplicate_prefix = pd.DataFrame(sentences[order, :3]).duplicated().to_numpy()
    return sentences[order[~has_duplicate_prefix]]


def _scramble_sentence(usage: UsageIndex, sentence: Phrases, seed: int) -> Phrases:
    """Sample permutations that preserve no bigram of `sentence`, and return the one with the rarest bigrams."""
    rng = create_rng(seed, "scramble", *usage.decode_phrases(sentence[None]))
    positions = np.arange(len(sentence))
    shuffles = rng.permuted(np.tile(positions, (SHUFFLE_COUNT, 1)), axis=1)
    # The reverse order always qualifies.
    orders = np.vstack([shuffles, positions[::-1]])
    scrambles = sentence[orders[(np.diff(orders, axis=1) != 1).all(axis=1)]]
    bigrams = np.stack([scrambles[:, :-1], scrambles[:, 1:]], axis=2)
    bigram_log_counts = np.log1p(usage.count_phrases(bigrams.reshape(-1, 2))).reshape(len(scrambles), -1).sum(axis=1)
    return np.asarray(scrambles[np.argmin(bigram_log_counts)])
