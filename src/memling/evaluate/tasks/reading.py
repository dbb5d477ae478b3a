"""The reading measure of the BabyLM challenge: how well surprisal predicts the reading times of de Varda et al."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from memling.errors import InputError
from memling.evaluate.reading_times.regression import REGRESSIONS
from memling.evaluate.task_files import MISSING_VALUES, TaskFile, parse_numbers
from memling.evaluate.tasks.base import Scorer, Task, TaskFormat
from memling.files.inputs import compute_fingerprint
from memling.files.sheets import Columns, read_sheets, read_table
from memling.lm.surprisal.next_word import WordQueries, build_next_word_queries

METRIC_OF_TASK = {"eye_tracking": "eye_tracking_gain", "self_paced": "self_paced_gain"}
# The file's headers, in lower case, and the names of their columns in the items.
TEXT_COLUMNS = {"item": "context", "word": "word", "prev_item": "previous_context", "prev_word": "previous_word"}
NUMERIC_COLUMNS = {
    "subtlex_log10": "frequency",
    "length": "length",
    "context_length": "position",
    "prev_length": "previous_length",
    "rtfirstfix": "first_fixation",
    "rtfirstpass": "first_pass",
    "rtgopast": "go_past",
    "rtrightbound": "right_bounded",
    "self_paced_reading_time": "self_paced",
}
# The challenge's code takes an empty context for this word, and this word for a missing previous context.
NONE = "None"


class ReadingTimes(TaskFormat):
    title = "Reading times"
    description = (
        "The score is the percentage that surprisal explains of the variance in reading times that frequency, length "
        "and position leave. For self-paced reading, the baseline also has the previous word's length and surprisal. "
        "The intervals are from a jackknife over sentences."
    )
    columns = ("context", "word")
    table = "reading"
    start_token = "tokenizer"
    can_be_sampled = False

    def recognises(self, file: TaskFile) -> bool:
        if file.is_json:
            return False
        try:
            read_sheets(file.source, Columns(list(TEXT_COLUMNS)), file.encoding)
        except InputError:
            # A table that cannot be parsed is left to a later format, which reports the error.
            return False
        return True

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        """The challenge has the same file in two directories, and it is scored once."""
        distinct = list({compute_fingerprint("task", file.source)["sha256"]: file for file in files}.values())
        if len(distinct) > 1:
            raise InputError(f"{distinct[0]} and {distinct[1]} have different reading times. Score them apart.")
        return [
            Task("reading", name, self, (file,), metric, None)
            for file in distinct
            for name, metric in METRIC_OF_TASK.items()
        ]

    def read(self, task: Task) -> pd.DataFrame:
        (file,) = task.files
        may_be_blank = [header for header in TEXT_COLUMNS if header != "word"]
        cells = read_table(
            file.source, list(TEXT_COLUMNS), [*NUMERIC_COLUMNS, "sent_id"], blank=may_be_blank, encoding=file.encoding
        )
        missing_headers = [header for header in NUMERIC_COLUMNS if header not in cells]
        if missing_headers:
            raise InputError(
                f"{file} lacks these columns of the challenge's reading file: {', '.join(missing_headers)}."
            )
        items = cells[list(TEXT_COLUMNS)].rename(columns=TEXT_COLUMNS)
        items["context"] = items["context"].replace("", NONE)
        items.insert(0, "sentence", cells["sent_id"] if "sent_id" in cells else cells.index.astype(str))
        for header, name in NUMERIC_COLUMNS.items():
            items[name] = parse_numbers(cells[header]).astype(float)
            invalid = cells[header][~np.isfinite(items[name]) & ~cells[header].isin(MISSING_VALUES)]
            if len(invalid):
                raise InputError(
                    f"{file}, line {invalid.index[0]}: {header} must be a number, not {invalid.iloc[0]!r}."
                )
        return items

    def score(self, items: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        has_previous = ~items["previous_context"].isin([*MISSING_VALUES, NONE]) & (items["previous_word"] != "")
        previous = items[has_previous]
        contexts = [*items["context"], *previous["previous_context"]]
        words = [*items["word"], *previous["previous_word"]]
        surprisals, unknown_tokens = _compute_surprisals(contexts, words, [*items["line"], *previous["line"]], scorer)
        items = items.assign(
            surprisal=surprisals[: len(items)],
            previous_surprisal=pd.Series(surprisals[len(items) :], previous.index, float),
            unknown_tokens=unknown_tokens[: len(items)],
        )
        regression = REGRESSIONS[scorer.task.metric]
        # As in the challenge, a word with unknown tokens counts, and only one with a missing value does not.
        has_controls = items[list(regression.controls)].notna().all(axis=1)
        has_times = items[list(regression.measures)][has_controls].notna()
        if has_times.sum().min() <= regression.coefficient_count:
            raise InputError(
                f"{scorer.task.files[0]} has {has_times.sum().min()} complete rows, and the regression needs more "
                f"than {regression.coefficient_count}."
            )
        return items.assign(scored=has_times.any(axis=1).reindex(items.index, fill_value=False))


def _compute_surprisals(
    contexts: list[str], words: list[str], lines: list[int], scorer: Scorer
) -> tuple[list[float], list[int]]:
    """Return each word's surprisal and unknown-token count. Both tasks share them through `scorer.score_cache`."""
    space = " " if scorer.leading_space else ""
    pairs = [(space + context, word) for context, word in zip(contexts, words, strict=True)]
    line_of_pair = dict(zip(pairs, lines, strict=True))
    protocol = f"reading, {scorer.start_token}"
    keys = {(context, word): (protocol, (context + word, len(context))) for context, word in line_of_pair}
    uncached_pairs = tuple(pair for pair, key in keys.items() if key not in scorer.score_cache)
    if uncached_pairs:
        if (protocol, uncached_pairs) not in scorer.token_cache:
            scorer.token_cache[protocol, uncached_pairs] = build_next_word_queries(
                scorer.pretrained,
                uncached_pairs,
                scorer.start_token,
                lambda index: f"{scorer.task.files[0]}, line {line_of_pair[uncached_pairs[index]]}",
            )
        queries: WordQueries = scorer.token_cache[protocol, uncached_pairs]
        log_probs = -queries.compute_surprisals(scorer.pretrained, scorer.device, scorer.advance)
        measures = zip(log_probs, queries.tokens, queries.count_token(scorer.pretrained.unknown_id), strict=True)
        scorer.score_cache.update(zip((keys[pair] for pair in uncached_pairs), measures, strict=True))
    scores = [scorer.score_cache[keys[pair]] for pair in pairs]
    return [-log_prob for log_prob, _, _ in scores], [unknown_tokens for _, _, unknown_tokens in scores]
