"""Auditing stimuli: their frequencies in a corpus, and whether each item's controls are matched in it."""

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from memling.corpus.ngrams import END, START, Ngrams
from memling.errors import InputError, format_suggestions, format_truncated_list
from memling.files.columns import add_columns, normalize_names
from memling.runs.progress import log
from memling.stimuli.items import Stimuli
from memling.stimuli.settings import AuditSettings

MEASURES = ("phrase_count", "utterance_count", "final_bigram_count", "final_word_count")
CONTROLS = {"final bigram": "final_bigram_count", "final word": "final_word_count"}
DEFAULT_ORDER = ("high", "low")


def count_frequencies(ngrams: Ngrams, phrases: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Count each phrase, its use as a whole utterance, its last two words and its last word."""
    queries = [part for words in phrases for part in (words, [START, *words, END], words[-2:], words[-1:])]
    return pd.DataFrame(ngrams.count_phrases(queries).reshape(-1, len(MEASURES)), columns=list(MEASURES))


def get_frequency_order(stimuli: Stimuli, settings: AuditSettings) -> list[str]:
    """Return the conditions in descending order of frequency, spelt as in `stimuli`, or [] if it is not known."""
    conditions = stimuli.table["condition"].drop_duplicates()
    if settings.order is None:
        return list(DEFAULT_ORDER) if set(DEFAULT_ORDER) <= set(conditions) else []
    spellings = dict(zip(normalize_names(conditions), conditions, strict=True))
    order = []
    for name, key in zip(settings.order, normalize_names(pd.Series(settings.order)), strict=True):
        if key not in spellings:
            raise InputError(
                f"`order` names {name!r}, which is no condition of the stimuli. {format_suggestions(name, conditions)}"
            )
        order.append(name if name in set(conditions) else spellings[key])
    return order


def warn_if_order_unknown(stimuli: Stimuli, settings: AuditSettings) -> None:
    """Log a warning if items have several conditions and their expected frequency order is not known."""
    if not get_frequency_order(stimuli, settings) and stimuli.table["item"].duplicated().any():
        conditions = stimuli.table["condition"].unique().tolist()
        example = ", ".join(f'"{name}"' for name in conditions[:2])
        log.warning(
            "The order of the phrases' frequencies was not checked, because the conditions (%s) are not `high` and "
            "`low`. To check it, name them from the most to the least frequent, as in --set 'order=[%s]'.",
            format_truncated_list(conditions),
            example,
        )


def build_audit_table(stimuli: Stimuli, ngrams: Ngrams, settings: AuditSettings) -> pd.DataFrame:
    """Return each stimulus's frequencies, and the flags for the checks that its item fails."""
    table = stimuli.to_target_table().reset_index(drop=True)
    items, conditions = table["item"], table["condition"]
    counts = count_frequencies(ngrams, stimuli.words)

    def get_item_counts(condition: str) -> pd.Series[float]:
        """Return, for each row, the count of its item's phrase in `condition`, or NaN if the item has none."""
        return counts["phrase_count"].where(conditions == condition).groupby(items).transform("max")

    flag_masks: dict[str, pd.Series[bool]] = {}
    for higher, lower in combinations(get_frequency_order(stimuli, settings), 2):
        flag = f"{higher} is not higher"
        flag_masks[flag] = (get_item_counts(higher) <= get_item_counts(lower)) | flag_masks.get(flag, False)
    matched = pd.Series(True, index=counts.index)
    for name, column in CONTROLS.items():
        by_item = counts[column].groupby(items)
        unmatched = by_item.transform("max") > settings.tolerance * by_item.transform("min")
        flag_masks[f"{name} unmatched"] = unmatched
        matched &= ~unmatched

    vocabulary = set(ngrams.words)
    flags = []
    for row, words in enumerate(stimuli.words):
        row_flags = [flag for flag, mask in flag_masks.items() if mask[row]]
        row_flags += [f"{word!r} is not in the corpus" for word in words if word not in vocabulary]
        flags.append("; ".join(row_flags))

    rows = zip(stimuli.words, stimuli.scored, strict=True)
    audit_columns = counts.assign(controls_matched=matched, flags=flags)
    audit_columns.insert(0, "scored_words", [" ".join(words[scored.start : scored.stop]) for words, scored in rows])
    return add_columns(table, audit_columns)
