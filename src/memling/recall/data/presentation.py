"""Encoding stimuli as model input, and excluding those that are too long or have unknown words."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd

from memling.errors import InputError, format_truncated_list
from memling.files.inputs import TableArg
from memling.recall.data.batch import MARKER_ID, UtteranceBatch
from memling.recall.data.chunk_encoding import ChunkVocabulary, encode_sentences
from memling.recall.data.corpus import PLACEHOLDER
from memling.recall.settings import PresentationSettings, RecallSettings
from memling.runs.progress import log
from memling.stats.rng import create_rng
from memling.stimuli.items import BANNARD_MATTHEWS, Stimuli, read_stimuli


@dataclass(frozen=True)
class SentenceEncoder:
    """Converts between sentences and the ids of a run's models."""

    vocabulary: list[str]
    chunks: ChunkVocabulary | None
    settings: RecallSettings

    def find_unknown_words(self, sentences: list[list[str]]) -> list[list[str]]:
        """Return the distinct words of each sentence that are not in `vocabulary`."""
        known = set(self.vocabulary)
        return [[word for word in dict.fromkeys(words) if word not in known] for words in sentences]

    def choose_substitute(self, word: str) -> str:
        """Return the replacement for the unknown `word`: as in training, the placeholder or a random word."""
        if self.settings.unknown == "placeholder":
            return PLACEHOLDER
        return self.vocabulary[create_rng(self.settings.seed, "stand-in", word).integers(1, len(self.vocabulary))]

    def encode(self, sentences: list[list[str]]) -> UtteranceBatch:
        substitutes = {
            word: self.choose_substitute(word) for words in self.find_unknown_words(sentences) for word in words
        }
        return encode_sentences(sentences, self.vocabulary, self.chunks, self.settings.max_words, substitutes)

    def decode(self, ids: list[int]) -> str:
        """Return the words of `ids`, up to the first marker."""
        length = [*ids, MARKER_ID].index(MARKER_ID)
        return " ".join(self.vocabulary[word] for word in ids[:length])


@dataclass(frozen=True)
class StimulusPresentation:
    """The stimuli on which the models are tested."""

    sentence_encoder: SentenceEncoder
    all_stimuli: Stimuli
    stimuli: Stimuli
    """The stimuli that were not excluded (`set_aside`)."""
    batch: UtteranceBatch
    problems: pd.DataFrame
    """A row for each stimulus that is too long or has an unknown word, with what was done about it."""

    @classmethod
    def from_stimuli(cls, stimuli: Stimuli, sentence_encoder: SentenceEncoder) -> Self:
        settings = sentence_encoder.settings
        problems, is_included = [], []
        for words, unknown in zip(stimuli.words, sentence_encoder.find_unknown_words(stimuli.words), strict=True):
            if len(words) > settings.max_words:
                problems.append(f"{len(words)} words, but the models hear at most {settings.max_words}")
                is_included.append(False)
            elif settings.unknown_stimuli == "hear":
                problems.append(
                    "; ".join(f"{word} is heard as {sentence_encoder.choose_substitute(word)}" for word in unknown)
                )
                is_included.append(True)
            else:
                problems.append("; ".join(f"{word} is unknown" for word in unknown))
                is_included.append(not unknown)

        table = stimuli.to_target_table()[["item", "condition", "target"]].assign(problem=problems)
        table = table.assign(set_aside=~np.array(is_included))[table["problem"] != ""]
        if not any(is_included):
            raise InputError(
                f"None of the stimuli in {stimuli.name} can be presented: {_format_problems(table)}. The models "
                f"know the words that the corpus has at least {settings.min_count} times (`min_count`). To have them "
                "hear other words as unknown, add --set unknown_stimuli=hear."
            )
        included = replace(
            stimuli,
            table=stimuli.table[is_included],
            words=list(compress(stimuli.words, is_included)),
            scored=list(compress(stimuli.scored, is_included)),
        )
        return cls(sentence_encoder, stimuli, included, sentence_encoder.encode(included.words), table)

    def log_warnings(self) -> None:
        set_aside = self.problems["set_aside"]
        if set_aside.any():
            log.warning("Set aside from %s: %s.", self.stimuli.name, _format_problems(self.problems[set_aside]))
        if not set_aside.all():
            log.warning("Unknown words in %s: %s.", self.stimuli.name, _format_problems(self.problems[~set_aside]))


def read_stimuli_or_default(stimuli: TableArg | None, settings: PresentationSettings) -> Stimuli:
    """Read `stimuli`, or the paper's 13 pairs if it is None."""
    source, encoding = (BANNARD_MATTHEWS, "utf-8") if stimuli is None else (stimuli, settings.encoding)
    return read_stimuli(source, encoding, settings.factors, any_shared_start=settings.any_shared_start)


def _format_problems(problems: pd.DataFrame) -> str:
    return format_truncated_list((f"line {line} ({problem})" for line, problem in problems["problem"].items()), 30)
