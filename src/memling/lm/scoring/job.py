"""`score`: tables of log-probabilities, with a row for each sentence, word or token."""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import torch

from memling.compute.devices import choose_device
from memling.corpus.lines import compute_offsets
from memling.errors import InputError, format_suggestions
from memling.files.inputs import SentencesArg
from memling.files.paths import PathArg, format_path
from memling.files.sentences import read_sentences
from memling.lm.loading import load_pretrained
from memling.lm.scoring.sentences import TextScorer, format_model_input
from memling.lm.scoring.word_alignment import align_tokens, find_word_spans
from memling.lm.settings import ScoreSettings
from memling.runs.arguments import check_argument_types
from memling.runs.progress import log, track_progress
from memling.stats.intervals import Floats

ScoreUnit = Literal["sentence", "word", "token"]
MEASURES = ["log_prob", "tokens", "unknown_tokens"]


@check_argument_types
def score(
    model: PathArg,
    sentences: SentencesArg,
    *,
    by: ScoreUnit = "sentence",
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> pd.DataFrame:
    """Return sentences' log-probabilities, which for a masked model are pseudo-log-likelihoods.

    Args:
        model: A pre-training run, or a masked or causal model's directory or name on the Hugging Face Hub.
        sentences: The sentences, a text file of them, or a table or DataFrame with a `text` column.
        by: A row for each "sentence", "word" or "token".
        config: A TOML file of settings.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Single settings, such as `pll="within_word"`.

    Returns:
        The columns `text`, `log_prob` (natural log), `tokens` and `unknown_tokens`, in the order of the input.
    """
    settings = ScoreSettings.resolve(None, config, overrides)
    return score_sentences(model, sentences, by, settings, choose_device(device))


def score_sentences(
    model: PathArg, sentences: SentencesArg, by: ScoreUnit, settings: ScoreSettings, device: torch.device
) -> pd.DataFrame:
    """Score `sentences` in their order. A repeated sentence is scored once."""
    if by not in get_args(ScoreUnit):
        raise InputError(f"Cannot score by={by!r}. {format_suggestions(by, get_args(ScoreUnit))}")
    text_by_line = read_sentences(sentences, settings.encoding)
    texts = [text.strip() for text in text_by_line.values()]
    inputs = [format_model_input(text, bool(settings.leading_space)) for text in texts]
    distinct_inputs = list(dict.fromkeys(inputs))
    label = f"{format_path(sentences)}, line" if isinstance(sentences, str | os.PathLike) else "Sentence"

    def format_location(index: int) -> str:
        return f"{label} {list(text_by_line)[inputs.index(distinct_inputs[index])]}"

    pretrained = load_pretrained(model, settings.kind, settings.trust_remote_code)
    scorer = TextScorer(
        pretrained, distinct_inputs, format_location, settings.pll == "within_word", settings.start_token or "document"
    )
    with track_progress("Scoring", 1) as advance:
        log_probs = scorer.compute_token_log_probs(device, advance)
    if scorer.is_unknown.any():
        first = format_location(scorer.text_index[scorer.is_unknown][0])
        log.warning("%s has text that the tokenizer cannot spell. See the column `unknown_tokens`.", first)

    index_by_input = {text: index for index, text in enumerate(distinct_inputs)}
    order = [index_by_input[text] for text in inputs]
    if by == "sentence":
        return _build_sentence_table(scorer, log_probs, order, texts)
    pieces = _group_scores_by_text(scorer, distinct_inputs, log_probs, by)
    rows = [
        (number, text, position, *piece)
        for number, (text, index) in enumerate(zip(texts, order, strict=True), 1)
        for position, piece in enumerate(pieces[index], 1)
    ]
    return pd.DataFrame(rows, columns=["sentence", "text", "position", by, *MEASURES])


def _build_sentence_table(scorer: TextScorer, log_probs: Floats, order: list[int], texts: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "text": texts,
            "log_prob": scorer.sum_by_text(log_probs)[order],
            "tokens": scorer.count_by_text(scorer.is_scored)[order],
            "unknown_tokens": scorer.count_by_text(scorer.is_unknown)[order],
        }
    )


def _group_scores_by_text(
    scorer: TextScorer, texts: Sequence[str], log_probs: Floats, by: ScoreUnit
) -> list[list[tuple[str, float, int, int]]]:
    """Return for each text its words or tokens with their `MEASURES`. A word that shares a token has no `log_prob`."""
    is_scored = scorer.is_scored
    text_index = scorer.text_index[is_scored]
    if by == "word":
        is_in_text = scorer.stops > 0
        word_spans = find_word_spans(texts)
        alignment = align_tokens(word_spans, text_index, scorer.starts[is_scored], scorer.stops[is_scored])
        names = [word for text in texts for word in text.split()]
        piece_of_token, offsets = alignment.word_of_token, alignment.word_offsets
        is_valid = alignment.has_exclusive_tokens
        # Without a start token, a text's first token is not scored, which leaves its word incomplete.
        is_valid[offsets[scorer.text_index[is_in_text & ~is_scored]]] = False
    else:
        names = [str(scorer.pretrained.tokenizer.id_to_token(token)) for token in scorer.ids[is_scored]]
        piece_of_token, offsets = np.arange(len(names)), compute_offsets(scorer.count_by_text(is_scored))
        is_valid = np.ones(len(names), bool)
    sums = np.where(is_valid, np.bincount(piece_of_token, log_probs[is_scored], len(names)), np.nan)
    counts = np.bincount(piece_of_token, minlength=len(names))
    unknown_counts = np.bincount(piece_of_token[scorer.is_unknown[is_scored]], minlength=len(names))
    pieces = list(zip(names, sums.tolist(), counts.tolist(), unknown_counts.tolist(), strict=True))
    return [pieces[start:stop] for start, stop in pairwise(offsets)]
