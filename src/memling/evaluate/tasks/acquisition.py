"""Predicting words' ages of acquisition from their mean surprisal (Portelance, Duan, Frank and Lupyan 2023).

The official code reads a word's logits while the word is visible. Here it is hidden: a causal model has not reached
it, and a masked one has its tokens masked and then revealed from left to right.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from memling.corpus.lines import Lines, compute_offsets, count_words
from memling.corpus.words import Utterances, split_words
from memling.errors import InputError, format_truncated_list
from memling.evaluate.finetuning.protocols import CONFIG_2023
from memling.evaluate.settings import EvaluateSettings
from memling.evaluate.task_files import TaskFile, parse_numbers
from memling.evaluate.tasks.base import Scorer, Task, TaskFormat
from memling.lm.loading import Pretrained
from memling.lm.scoring.sentences import TextScorer, clean_text
from memling.runs.progress import log
from memling.stats.intervals import Floats
from memling.stats.rng import create_rng

NUMERIC_COLUMNS = ["aoa", "concreteness", "frequency"]
MAX_CONTEXT_LENGTH = 50
MIN_WORDS_PER_CLASS = 6


class WordOccurrence(NamedTuple):
    """An utterance in which a word occurs, from the character `start` up to `stop`."""

    word: str
    utterance: str
    start: int
    stop: int


class AgeOfAcquisition(TaskFormat):
    title = "Age of acquisition"
    description = (
        "Each word's age was predicted by a regression on surprisal, frequency, concreteness and class, "
        "fitted to the other words."
    )
    columns = ("word",)
    aliases = {"word_clean": "word"}
    metric = "error_months"
    table = "aoa"
    can_be_sampled = False
    needs_corpus = True

    def recognises(self, file: TaskFile) -> bool:
        return file.has_columns(["word", "aoa"], self.aliases)

    def tasks(self, files: Sequence[TaskFile]) -> list[Task]:
        return [self.task("aoa", "aoa", file) for file in files]

    def read(self, task: Task) -> pd.DataFrame:
        (file,) = task.files
        words = file.table(["word", "lexical_category", *NUMERIC_COLUMNS], self.aliases)
        numbers = words[NUMERIC_COLUMNS].apply(parse_numbers)
        is_count = words["frequency"].str.fullmatch(r"[1-9]\d*(\.0)?")
        valid = is_count & np.isfinite(numbers.to_numpy(float)).all(axis=1)
        if not valid.all():
            line = words.index[~valid][0]
            raise InputError(f"{file}, line {line}: aoa and concreteness must be numbers, and frequency a count.")
        return words[["word", "lexical_category"]].assign(word=words["word"].map(clean_text)).join(numbers)

    def score(self, items: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
        assert scorer.corpus is not None
        contexts = find_contexts(list(dict.fromkeys(items["word"])), scorer.corpus, scorer.pretrained, scorer.settings)
        missing_words = sorted(set(items["word"]) - {context.word for context in contexts})
        if missing_words:
            log.warning(
                "Age of acquisition skips the words that the corpus lacks: %s.", format_truncated_list(missing_words)
            )
        by_word = compute_occurrence_surprisals(contexts, scorer).groupby("word", as_index=False)
        words = items.merge(
            by_word.agg(
                contexts=("surprisal", "size"),
                surprisal=("surprisal", "mean"),
                unknown_tokens=("unknown_tokens", "max"),
            )
        )
        known_words = words[words["unknown_tokens"] == 0]
        if known_words.empty or known_words["lexical_category"].value_counts().min() < MIN_WORDS_PER_CLASS:
            raise InputError(
                f"The corpus has only {len(known_words)} words of {scorer.task.files[0]}. "
                f"Each class of words needs {MIN_WORDS_PER_CLASS}."
            )
        return words.join(predict_ages(known_words))


def predict_ages(words: pd.DataFrame) -> pd.DataFrame:
    """Return each word's leave-one-out predicted age, and its error with and without surprisal."""
    classes, ages = pd.get_dummies(words["lexical_category"]).to_numpy(float), words["aoa"].to_numpy()
    # With unigram surprisal in the regression, residualising on it first would change no prediction.
    controls = [np.ones(len(words)), -np.log(words["frequency"].to_numpy()), words["concreteness"].to_numpy()]
    baseline = np.hstack([classes * predictor[:, None] for predictor in controls])
    design = np.hstack([baseline, classes * words["surprisal"].to_numpy()[:, None]])
    predicted = predict_leave_one_out(design, ages)
    columns = {
        "predicted": predicted,
        "error": np.abs(predicted - ages),
        "error_without_model": np.abs(predict_leave_one_out(baseline, ages) - ages),
        "coefficients": design.shape[1],
    }
    return pd.DataFrame(columns, index=words.index)


def predict_leave_one_out(design: Floats, values: Floats) -> Floats:
    """Predict each of `values` by a least-squares fit to all the others."""
    inverse = np.linalg.pinv(design)
    residuals = values - design @ (inverse @ values)
    leverages = (design * inverse.T).sum(axis=1)
    return values - residuals / (1 - leverages)


def find_contexts(
    words: list[str], lines: Lines, pretrained: Pretrained, settings: EvaluateSettings
) -> list[WordOccurrence]:
    """Sample, for each word, distinct utterances that contain it once and have at most `MAX_CONTEXT_LENGTH` tokens."""
    lines = pc.unique(lines.filter(count_words(lines) <= MAX_CONTEXT_LENGTH))
    utterances = Utterances.from_lines(lines)
    word_ids = {word: index for index, word in enumerate(utterances.words)}
    line_numbers = np.repeat(np.arange(len(lines)), utterances.lengths)[np.argsort(utterances.ids, kind="stable")]
    offsets = compute_offsets(np.bincount(utterances.ids, minlength=len(word_ids)))
    max_tokens = min(MAX_CONTEXT_LENGTH, pretrained.max_tokens)
    max_context_count = min(settings.contexts, settings.limit or settings.contexts)
    seed = CONFIG_2023.seed if settings.seed is None else settings.seed

    contexts = []
    for word in words:
        parts = split_words(word)  # An entry such as "ice cream" has several.
        if not parts or any(part not in word_ids for part in parts):
            continue
        lines_by_part = [line_numbers[offsets[word_ids[part]] : offsets[word_ids[part] + 1]] for part in parts]
        candidates = np.unique(min(lines_by_part, key=len))
        pattern = re.compile(rf"(?<![\w'\u2019-]){re.escape(word)}(?![\w'\u2019-])", re.IGNORECASE)
        word_contexts = []
        for line in create_rng(seed, "contexts", word).permutation(candidates):
            utterance = clean_text(lines[line].as_py())
            matches = list(pattern.finditer(utterance))
            # A second occurrence would reveal the masked word.
            if len(matches) == 1 and len(pretrained.tokenizer.encode(utterance)) <= max_tokens:
                word_contexts.append(WordOccurrence(word, utterance, *matches[0].span()))
            if len(word_contexts) == max_context_count:
                break
        contexts += word_contexts
    return contexts


def compute_occurrence_surprisals(contexts: list[WordOccurrence], scorer: Scorer) -> pd.DataFrame:
    """Return the `word`, `surprisal` and `unknown_tokens` of each of `contexts`."""
    utterances = [context.utterance for context in contexts]
    sentences = TextScorer(scorer.pretrained, utterances, str, start_token=scorer.start_token)
    sentences.restrict_to_spans(
        np.array([(context.start, context.stop) for context in contexts], np.int64).reshape(-1, 2)
    )
    return pd.DataFrame(
        {
            "word": pd.Series([context.word for context in contexts], dtype=str),
            "surprisal": -sentences.compute_log_probs(scorer.device, scorer.advance),
            "unknown_tokens": sentences.count_by_text(sentences.is_unknown),
        }
    )
