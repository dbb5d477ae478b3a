"""The public functions that summarise a corpus, export it, and count its phrases."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from memling.corpus.lines import Ints, Lines, iter_blocks
from memling.corpus.reading import read_corpus
from memling.corpus.settings import CorpusSettings
from memling.corpus.summary import CorpusStats, summarise_corpus
from memling.corpus.words import Utterances
from memling.errors import InputError
from memling.files.inputs import CorpusArg, SentencesArg
from memling.files.paths import PathArg
from memling.files.sentences import read_sentences
from memling.runs.arguments import check_argument_types
lazy from memling.corpus.ngrams import Ngrams, split_phrase


@check_argument_types
def corpus_stats(corpus: CorpusArg, *, config: PathArg | None = None, **overrides: Any) -> CorpusStats:
    """Count a corpus's utterances, words, speakers, children and ages, and its excluded lines by reason.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; a DataFrame; or utterances.
        config: A TOML file of settings.
        overrides: Single settings, such as `speakers="Mother"` or `max_age=36`.
    """
    return summarise_corpus(read_corpus(corpus, CorpusSettings.resolve(None, config, overrides)))


@check_argument_types
def export_corpus(corpus: CorpusArg, *, config: PathArg | None = None, **overrides: Any) -> Iterator[str]:
    """Yield a corpus's utterances as plain text. The arguments are those of `corpus_stats`."""
    for block in iter_blocks(read_corpus(corpus, CorpusSettings.resolve(None, config, overrides)).lines):
        yield from block.to_pylist()


@check_argument_types
def corpus_table(corpus: CorpusArg, *, config: PathArg | None = None, **overrides: Any) -> pd.DataFrame:
    """Return a corpus's utterances as a table, which is itself a corpus. The arguments are those of `corpus_stats`.

    Returns:
        The columns `child`, `age_months`, `speaker`, `role`, `language` and `text`.
    """
    return read_corpus(corpus, CorpusSettings.resolve(None, config, overrides)).to_frame()


@check_argument_types
def count_phrases(
    corpus: CorpusArg,
    phrases: SentencesArg | None = None,
    *,
    length: int | None = None,
    top: int | None = None,
    config: PathArg | None = None,
    **overrides: Any,
) -> pd.DataFrame:
    """Count phrases within utterances, ignoring case and punctuation. `<s>` and `</s>` match their edges.

    Args:
        corpus: Files, directories or archives of plain text, CHAT or childes-db tables; a DataFrame; or utterances.
        phrases: One phrase as a string, several phrases, a DataFrame with a `text` column, or the `Path` of a file.
        length: Instead of `phrases`, list every phrase with this many words and markers, most frequent first.
        top: The maximum number of phrases to list.
        config: A TOML file of settings.
        overrides: Single settings, such as `speakers="children"`.

    Returns:
        The columns `phrase`, `count` and `per_million` (words).
    """
    settings = CorpusSettings.resolve(None, config, overrides)
    texts = None
    if phrases is not None:
        texts = [phrases] if isinstance(phrases, str) else list(read_sentences(phrases, settings.encoding).values())
    _check_phrase_arguments(texts, length, top)
    return _build_phrase_table(read_corpus(corpus, settings).lines, texts, length, top)


def _check_phrase_arguments(phrases: Sequence[str] | None, length: int | None, top: int | None) -> None:
    if (phrases is None) == (length is None) or (length is not None and length < 1):
        raise InputError("Give either the phrases to count (--phrase), or a --length of 1 or more to list.")
    if top is not None and top < 1:
        raise InputError(f"--top must be 1 or more, not {top}.")
    if empty_phrases := [phrase for phrase in phrases or [] if not split_phrase(phrase)]:
        raise InputError(f"The phrase {empty_phrases[0]!r} has no words.")


def _build_phrase_table(
    lines: Lines, phrases: Sequence[str] | None, length: int | None, top: int | None
) -> pd.DataFrame:
    ngrams = Ngrams(Utterances.from_lines(lines))
    if length is None:
        texts = list(phrases or [])
        counts = ngrams.count_phrases([split_phrase(text) for text in texts])
    else:
        texts, counts = _list_top_phrases(ngrams, length, top)
    return pd.DataFrame({"phrase": texts, "count": counts, "per_million": 1e6 * counts / max(1, ngrams.word_count)})


def _list_top_phrases(ngrams: Ngrams, length: int, top: int | None) -> tuple[list[str], Ints]:
    level = next(islice(ngrams.iter_levels(), min(length - 1, len(ngrams.tokens)), None), None)
    if level is None:
        return [], np.empty(0, np.int64)
    order = np.argsort(-level.counts, kind="stable")[:top]
    return ngrams.decode_phrases(ngrams.get_word_ids(level, order)), level.counts[order].astype(np.int64)
