"""Mining pairs as Bannard and Matthews (2008) built theirs.

A pair shares all but its last word. Its two phrases differ in frequency, while their controls are matched: the counts
of the final word and the final bigram, the length, and the use as a whole utterance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from memling.corpus.lines import Ints
from memling.errors import InputError
from memling.stats.intervals import Floats
from memling.stimuli.design.exclusions import ExcludedPhrases
from memling.stimuli.design.plausibility import PlausibilityModel, compute_model_costs
from memling.stimuli.design.suitability import evaluate_phrases, find_usable_words, has_repeated_word
from memling.stimuli.design.usage import Phrases, UsageIndex
from memling.stimuli.settings import DesignSettings

MAX_ENDINGS_PER_PREFIX = 2000
MAX_PAIRS_PER_PREFIX = 20
# A model scores this many of the best candidates, or five for each requested pair if that is more.
MODEL_SHORTLIST_SIZE = 1000

# The weights of a pair's cost terms, relative to its phrases' penalties. All terms are in log units.
MISMATCH_WEIGHT = 0.25
CONTRAST_WEIGHT = 0.5
WHOLE_UTTERANCE_WEIGHT = 0.75
SIMILARITY_WEIGHT = 4.0
IMBALANCE_WEIGHT = 0.3


@dataclass(frozen=True)
class PhrasePool:
    """The usable phrases, in alphabetical order. Every field has a row for each."""

    phrases: Phrases
    prefix: Ints
    """The id of the phrase's words before the last."""
    measures: pd.DataFrame
    penalty: Floats
    ending_contexts: Floats
    """The unit context vector of the last word."""


def design_pairs(
    usage: UsageIndex, settings: DesignSettings, exclusions: ExcludedPhrases, model: PlausibilityModel | None
) -> pd.DataFrame:
    """Return up to `settings.pairs` items, best first, with distinct prefixes and distinct pairs of endings."""
    pool = _build_pool(usage, settings)
    candidates = _find_candidate_pairs(pool, settings)
    if not len(candidates):
        raise InputError(
            f"No pair of {settings.length}-word phrases in these {len(usage.ids):,} words meets the settings. "
            "Use more text, set `whole_utterance` to free, lower `length`, `min_high`, `min_low` or `contrast`, "
            "raise `tolerance`, or allow fragments with `complete=false`."
        )
    costs = _compute_costs(pool, candidates, settings)
    if model is not None:
        shortlist = np.argsort(costs, kind="stable")[: max(MODEL_SHORTLIST_SIZE, 5 * settings.pairs)]
        candidates = candidates[shortlist]
        plausibilities = model.score_phrases(usage, pool.phrases[candidates.ravel()]).reshape(-1, 2)
        costs = costs[shortlist] + compute_model_costs(plausibilities.min(axis=1))

    # Filter after ranking, so that excluding one pair does not change the order of the others.
    ranked = _iter_selected_pairs(pool, candidates, costs)
    allowed = (
        pair for pair in ranked if not any(map(exclusions.matches_text, usage.decode_phrases(pool.phrases[pair])))
    )
    selected_rows = np.array(list(islice(allowed, settings.pairs)), np.int64).ravel()
    table = pd.DataFrame(
        {
            "item": usage.decode_phrases(pool.phrases[selected_rows, :-1]),
            "condition": ["high", "low"] * (len(selected_rows) // 2),
            "text": usage.decode_phrases(pool.phrases[selected_rows]),
        }
    )
    return table.join(pool.measures.iloc[selected_rows].reset_index(drop=True))


def _build_pool(usage: UsageIndex, settings: DesignSettings) -> PhrasePool:
    """Return the usable phrases whose prefix also starts a phrase with at least `min_high` occurrences."""
    phrases, counts = usage.list_phrases(settings.length, min(settings.min_low, settings.min_high))
    prefix = np.cumsum((np.diff(phrases[:, :-1], axis=0, prepend=-1) != 0).any(axis=1))
    is_candidate = np.isin(prefix, prefix[counts >= settings.min_high]) & (counts >= settings.min_low)
    is_candidate &= find_usable_words(usage, settings)[phrases].all(axis=1) & ~has_repeated_word(phrases)
    phrases, prefix = phrases[is_candidate], prefix[is_candidate]
    if settings.whole_utterance == "absent":
        is_never_whole = usage.count_phrases(phrases, at_start=True, at_end=True) == 0
        phrases, prefix = phrases[is_never_whole], prefix[is_never_whole]

    suitability = evaluate_phrases(usage, phrases, settings)
    phrases, prefix = phrases[suitability.is_usable], prefix[suitability.is_usable]
    penalty = suitability.penalty[suitability.is_usable]
    ending_contexts = usage.compute_context_vectors(phrases[:, -1])
    return PhrasePool(phrases, prefix, usage.compute_measures(phrases), penalty, ending_contexts)


def _get_control_counts(pool: PhrasePool, settings: DesignSettings) -> Ints:
    """Return, for each phrase, the counts that must be within `tolerance` of the other phrase of its pair."""
    counts = [pool.measures["final_bigram_count"], pool.measures["final_word_count"]]
    if settings.whole_utterance == "matched":
        counts.append(pool.measures["utterance_count"] + 1)
    return np.column_stack(counts)


def _find_candidate_pairs(pool: PhrasePool, settings: DesignSettings) -> Ints:
    """Return the pool indices of the high and the low phrase of each pair that meets `settings`."""
    counts, letters = pool.measures["phrase_count"].to_numpy(), pool.measures["letters"].to_numpy()
    control_counts = _get_control_counts(pool, settings)
    prefix_starts = np.flatnonzero(np.diff(pool.prefix, prepend=-1))
    pair_blocks = [np.empty((0, 2), np.int64)]
    for start, stop in pairwise([*prefix_starts, len(counts)]):
        if stop - start < 2:
            continue
        lows = start + np.argsort(-counts[start:stop], kind="stable")[:MAX_ENDINGS_PER_PREFIX]
        highs = lows[counts[lows] >= settings.min_high, None]
        larger = np.maximum(control_counts[highs], control_counts[lows])
        smaller = np.minimum(control_counts[highs], control_counts[lows])
        is_valid = (larger <= settings.tolerance * smaller).all(axis=2)
        is_valid &= counts[highs] >= settings.contrast * counts[lows]
        is_valid &= np.abs(letters[highs] - letters[lows]) <= settings.letter_tolerance
        high_rows, low_rows = is_valid.nonzero()
        pair_blocks.append(np.column_stack([highs[high_rows, 0], lows[low_rows]]))
    pairs = np.concatenate(pair_blocks)

    pairs = pairs[np.argsort(_compute_costs(pool, pairs, settings), kind="stable")]
    rank_in_prefix = pd.Series(pairs[:, 0]).groupby(pool.prefix[pairs[:, 0]]).cumcount().to_numpy()
    return pairs[rank_in_prefix < MAX_PAIRS_PER_PREFIX]


def _compute_mismatches(pool: PhrasePool, pairs: Ints) -> Floats:
    """Return, for each pair, the log ratio of each control that may favour either condition."""
    controls = np.log(pool.measures[["final_bigram_count", "final_word_count", "letters"]].to_numpy())
    return np.asarray(controls[pairs[:, 0]] - controls[pairs[:, 1]])


def _compute_costs(pool: PhrasePool, pairs: Ints, settings: DesignSettings) -> Floats:
    """Return each pair's cost, which is low for small penalties, matched controls and a large frequency ratio."""
    high_counts, low_counts = pool.measures["phrase_count"].to_numpy()[pairs].T
    mismatch = np.abs(_compute_mismatches(pool, pairs)).sum(axis=1)
    penalty = pool.penalty[pairs].sum(axis=1)
    costs: Floats = penalty + MISMATCH_WEIGHT * mismatch - CONTRAST_WEIGHT * np.log(high_counts / low_counts)
    # Endings of one kind, such as two nouns, give both phrases the same structure.
    similarity = (pool.ending_contexts[pairs[:, 0]] * pool.ending_contexts[pairs[:, 1]]).sum(axis=1)
    costs -= SIMILARITY_WEIGHT * similarity
    if settings.whole_utterance == "matched":
        high_whole, low_whole = pool.measures["utterance_count"].to_numpy()[pairs].T + 1
        # The high phrase nearly always has the larger count, so a pair with the opposite sign improves the balance.
        costs += WHOLE_UTTERANCE_WEIGHT * np.log(high_whole / low_whole)
    return costs


def _iter_selected_pairs(pool: PhrasePool, pairs: Ints, costs: Floats) -> Iterator[Ints]:
    """Yield pairs greedily by cost, with a term that keeps the summed mismatch of each control near zero."""
    mismatches = _compute_mismatches(pool, pairs)
    prefixes = pool.prefix[pairs[:, 0]]
    high_endings, low_endings = pool.phrases[pairs, -1].T
    available = np.ones(len(pairs), bool)
    imbalance = np.zeros(mismatches.shape[1])
    while available.any():
        total_costs = costs + IMBALANCE_WEIGHT * ((imbalance + mismatches) ** 2).sum(axis=1)
        best = np.argmin(np.where(available, total_costs, np.inf))
        yield pairs[best]
        imbalance += mismatches[best]
        available &= prefixes != prefixes[best]
        available &= (high_endings != high_endings[best]) | (low_endings != low_endings[best])
