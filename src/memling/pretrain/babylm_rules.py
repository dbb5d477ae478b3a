"""The rules of the BabyLM challenge that apply to training."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from memling.corpus.lines import Lines, count_words
from memling.pretrain.manifest import PretrainingRun

CHECKPOINT_MARKS = (*range(1, 10), *range(10, 100, 10), *range(100, 1001, 100))
"""The numbers of words seen, in millions, at which the challenge asks for a model."""
WORDS_PER_MARK = 10**6
MAX_MEAN_WORD_LENGTHS = {
    r"[\p{Han}\p{Hiragana}\p{Katakana}]": 3,
    r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]": 6,
}
"""For the scripts that are written without spaces, an upper bound on the mean number of characters in a word."""
MAX_UNCOUNTED_WORD_SHARE = 0.02
MAX_SAMPLED_LINE_COUNT = 20_000
UNSPACED_TEXT_MESSAGE = (
    "The corpus has text without spaces between its words. BabyLM counts words between spaces, "
    "so its limits cannot be checked."
)


def is_unspaced(lines: Lines) -> bool:
    """Return whether splitting at spaces misses over `MAX_UNCOUNTED_WORD_SHARE` of the words, as in Chinese."""
    sample = lines.take(np.arange(0, len(lines), 1 + len(lines) // MAX_SAMPLED_LINE_COUNT))
    non_ascii = sample.filter(pc.invert(pc.string_is_ascii(sample)))
    uncounted = 0.0
    for script, word_length in MAX_MEAN_WORD_LENGTHS.items():
        character_count = pc.count_substring_regex(non_ascii, script).to_numpy().sum()
        word_count = pc.count_substring_regex(non_ascii, f"{script}[^ ]*").to_numpy().sum()
        uncounted += max(0, character_count / word_length - word_count)
    return bool(uncounted > MAX_UNCOUNTED_WORD_SHARE * count_words(sample).sum())


def has_undercounted_views(manifest: Mapping[str, Any]) -> bool:
    """Return whether a run counted the words of its re-spaced views as those of the original, which is fewer."""
    settings = manifest.get("settings", {})
    return (settings.get("shaping"), settings.get("view_words")) == ("text", "original")


def get_word_count_problem(run: PretrainingRun) -> str | None:
    """Return why the run's word counts cannot be checked against a track's limits, or None if they can."""
    if run.manifest["within_ten_epochs"] is None:
        return UNSPACED_TEXT_MESSAGE
    if has_undercounted_views(run.manifest):
        return (
            "The run counted each shaped view as the words of its original (`view_words=original`). BabyLM splits the "
            "views at their spaces, which gives more words, so its limits cannot be checked."
        )
    return None


def is_within_ten_epochs(words_seen: int, corpus_words: int) -> bool:
    """Return whether a run is within the challenge's limit. `words_seen` includes the words of each view."""
    return words_seen <= 10 * corpus_words


def list_checkpoint_names(words_before: float, words_after: float) -> list[str]:
    """Return the names of the checkpoints that are due after `words_before`, up to and including `words_after`."""
    before, after = round(words_before), round(words_after)
    return [f"chck_{mark}M" for mark in CHECKPOINT_MARKS if before < mark * WORDS_PER_MARK <= after]
