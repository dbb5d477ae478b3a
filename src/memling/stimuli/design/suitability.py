"""Whether words and phrases are suitable as stimuli for children, from corpus statistics and no word lists."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from memling.corpus.lines import Ints
from memling.stats.intervals import Floats
from memling.stimuli.design.usage import Mask, Phrases, PhraseUsage, UsageIndex
from memling.stimuli.settings import DesignSettings

# Function words such as "I" and "a" differ from names and letters: they are frequent, and rarely end a clause.
MIN_FUNCTION_WORD_FREQUENCY = 0.002
MAX_FUNCTION_WORD_END_RATE = 0.1
# An interjection or a noise, such as "oh" or "moo", is a clause by itself in at least this fraction of its uses.
MIN_INTERJECTION_ISOLATION_RATE = 0.4

# A phrase is a fragment if the fraction of its occurrences that start a clause, or end one, is below these.
MIN_START_RATE, MIN_END_RATE, MIN_LAST_WORD_END_RATE = 0.04, 0.3, 0.1
# At these rates or above, there is no penalty.
TARGET_START_RATE, TARGET_END_RATE = 0.4, 0.7
# Each rate is smoothed towards that of a shorter phrase, with this pseudo-count.
PSEUDO_COUNT = 2

# The weight of each term in a phrase's penalty.
START_PENALTY, END_PENALTY = 1.0, 1.5
NEVER_WHOLE_PENALTY, NEVER_STARTS_PENALTY = 0.5, 0.5
ONE_FILE_PENALTY, FEW_TRANSCRIPTS_PENALTY = 0.5, 0.3


@dataclass(frozen=True)
class Suitability:
    """For each phrase, whether it may be used, and a penalty for weak evidence (0 at best)."""

    is_usable: Mask
    penalty: Floats


def find_usable_words(usage: UsageIndex, settings: DesignSettings) -> Mask:
    """Return a mask of the vocabulary's words that a stimulus may contain."""
    is_usable = usage.utterances.count_words(settings.max_words) >= settings.min_count

    # "Anna's" is counted with "Anna", "I'll" with "I", and "l'eau" with every other "l'".
    stems = pd.Series([re.split("['-]", word)[0] for word in usage.words], dtype=object)

    def count_stems(mask: Mask) -> Floats:
        return pd.Series(usage.count_words(mask)).groupby(stems).transform("sum").to_numpy(float)

    noninitial_counts = count_stems(~usage.starts_clause)
    stem_counts = noninitial_counts + count_stems(usage.starts_clause)
    is_frequent = stem_counts >= MIN_FUNCTION_WORD_FREQUENCY * len(usage.ids)
    is_function_word = is_frequent & (count_stems(usage.ends_clause) <= MAX_FUNCTION_WORD_END_RATE * stem_counts)
    if not settings.names:
        is_name = 2 * count_stems(usage.capitalised) > noninitial_counts
        is_usable &= is_function_word | ~is_name
    if not settings.letters:
        is_letter = np.array([bool(re.fullmatch(r"\w('s)?", word)) and word.islower() for word in usage.words], bool)
        is_usable &= is_function_word | ~is_letter
    if settings.complete:
        isolated_counts = usage.count_words(usage.starts_clause & usage.ends_clause)
        is_usable &= isolated_counts < MIN_INTERJECTION_ISOLATION_RATE * usage.word_counts
    return is_usable


def has_repeated_word(phrases: Phrases) -> Mask:
    """Return a mask of the phrases that repeat a word. An error in them could not be attributed to one position."""
    return np.asarray((np.diff(np.sort(phrases), axis=1) == 0).any(axis=1))


def evaluate_phrases(usage: UsageIndex, phrases: Phrases, settings: DesignSettings) -> Suitability:
    """Evaluate `phrases`, which may be parts of longer utterances."""
    counts = usage.count_usage(phrases)
    is_usable = _check_pauses_and_names(counts, settings) & (counts.transcripts >= settings.min_phrase_transcripts)
    if not settings.complete:
        return Suitability(is_usable, np.zeros(len(phrases)))
    boundaries = _evaluate_boundaries(usage, phrases, counts)
    # "do you like best" starts as clauses do, but it nearly always follows "what".
    has_fixed_predecessor = 2 * counts.after_same_word > counts.occurrences + 1
    penalty = (
        boundaries.penalty
        + NEVER_WHOLE_PENALTY * (counts.whole_clause == 0)
        + NEVER_STARTS_PENALTY * (counts.starts_clause == 0)
        + ONE_FILE_PENALTY * (counts.files < 2)
        + FEW_TRANSCRIPTS_PENALTY * (counts.transcripts < 3)
        + FEW_TRANSCRIPTS_PENALTY * (counts.transcripts_ending < 2)
    )
    return Suitability(is_usable & boundaries.is_usable & (counts.ends_clause > 0) & ~has_fixed_predecessor, penalty)


def evaluate_sentences(usage: UsageIndex, sentences: Phrases, settings: DesignSettings) -> Suitability:
    """Evaluate whole utterances. A long one rarely recurs, so this uses the dispersion of its n-grams."""
    counts = usage.count_usage(sentences)
    is_usable = _check_pauses_and_names(counts, settings)
    is_usable &= _count_min_transcripts(usage, sentences, 3) >= settings.min_transcripts
    if not settings.complete:
        return Suitability(is_usable, np.zeros(len(sentences)))
    boundaries = _evaluate_boundaries(usage, sentences, counts)
    transcripts = _count_min_transcripts(usage, sentences, min(4, sentences.shape[1]))
    penalty = boundaries.penalty + FEW_TRANSCRIPTS_PENALTY * np.maximum(3 - transcripts, 0)
    return Suitability(is_usable & boundaries.is_usable, penalty)


def _check_pauses_and_names(counts: PhraseUsage, settings: DesignSettings) -> Mask:
    """Return a mask of the phrases that mostly have no internal pause, and mostly are not names such as "Big Bird"."""
    is_usable = np.ones(len(counts.occurrences), bool)
    if settings.complete:
        is_usable &= 2 * counts.interrupted < counts.occurrences
    if not settings.names:
        is_usable &= 2 * counts.capitalised < counts.occurrences
    return is_usable


def _evaluate_boundaries(usage: UsageIndex, phrases: Phrases, counts: PhraseUsage) -> Suitability:
    """Evaluate whether `phrases` start and end at clause boundaries, smoothing by their prefixes and suffixes."""
    start_rate = usage.count_phrases(phrases[:, :1], at_start=True) / usage.count_phrases(phrases[:, :1])
    last_word_end_rate = usage.count_phrases(phrases[:, -1:], at_end=True) / usage.count_phrases(phrases[:, -1:])
    end_rate = last_word_end_rate
    for length in range(2, min(phrases.shape[1], 4)):
        prefixes, suffixes = phrases[:, :length], phrases[:, -length:]
        start_rate = _smooth_rate(
            usage.count_phrases(prefixes, at_start=True), usage.count_phrases(prefixes), start_rate
        )
        end_rate = _smooth_rate(usage.count_phrases(suffixes, at_end=True), usage.count_phrases(suffixes), end_rate)
    prefix_start_rate = start_rate
    start_rate = _smooth_rate(counts.starts_clause, counts.occurrences, start_rate)
    end_rate = _smooth_rate(counts.ends_clause, counts.occurrences, end_rate)

    is_usable = (
        (start_rate >= MIN_START_RATE) & (end_rate >= MIN_END_RATE) & (last_word_end_rate >= MIN_LAST_WORD_END_RATE)
    )
    start_penalty = np.log(TARGET_START_RATE / np.clip(start_rate, MIN_START_RATE, TARGET_START_RATE))
    # A phrase that starts clauses far less often than its opening words do usually completes something earlier.
    start_penalty += np.log(np.maximum(prefix_start_rate / (2 * np.maximum(start_rate, MIN_START_RATE)), 1))
    end_penalty = np.log(TARGET_END_RATE / np.clip(end_rate, MIN_END_RATE, TARGET_END_RATE))
    # "you want the red" ends a clause now and then, but "the red" mostly does not.
    final_bigram_end_rate = usage.count_phrases(phrases[:, -2:], at_end=True) / usage.count_phrases(phrases[:, -2:])
    end_penalty += np.log(MIN_END_RATE / np.clip(final_bigram_end_rate, MIN_LAST_WORD_END_RATE, MIN_END_RATE))
    return Suitability(is_usable, START_PENALTY * start_penalty + END_PENALTY * end_penalty)


def _smooth_rate(counts: Ints, totals: Ints, prior_rate: Floats) -> Floats:
    return (counts + PSEUDO_COUNT * prior_rate) / (totals + PSEUDO_COUNT)


def _count_min_transcripts(usage: UsageIndex, sentences: Phrases, ngram_length: int) -> Floats:
    """Return, for each sentence, the minimum number of transcripts over its n-grams of `ngram_length` words."""
    ngrams = np.lib.stride_tricks.sliding_window_view(sentences, ngram_length, axis=1)
    transcripts = usage.count_usage(ngrams.reshape(-1, ngram_length)).transcripts
    return np.asarray(transcripts.reshape(ngrams.shape[:2]).min(axis=1), float)
