"""Sampling each epoch's utterances, 80% for training and 20% for validation, and padding them into batches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.corpus.lines import Ints
from memling.recall.data.batch import MARKER_ID, PaddedIds, UtteranceBatch
from memling.recall.data.chunk_encoding import merge_chunks
from memling.recall.data.corpus import UNKNOWN_ID, TrainingCorpus
from memling.recall.settings import TRAINING_SHARE, ModelSpec
from memling.stats.rng import create_rng


class EpochSplit(NamedTuple):
    """The indices of one epoch's utterances."""

    training: NDArray[np.integer]
    validation: NDArray[np.integer]


class SamplingPools(NamedTuple):
    """The indices of the utterances from which a model samples. With `input_order=age`, `training` is sorted by age."""

    training: NDArray[np.integer]
    validation: NDArray[np.integer]
    with_replacement: bool
    """True if the model's input has fewer than `epoch_utterances` utterances."""


class EpochSampler:
    """Samples batches for `model_specs`. A model's samples depend only on the seed, its spec and the epoch."""

    def __init__(self, corpus: TrainingCorpus, model_specs: Sequence[ModelSpec]) -> None:
        self.corpus = corpus
        self.settings = corpus.settings
        self.model_specs = model_specs
        self._pools = {spec: self._split_corpus(spec) for spec in model_specs}

    def sample_training_batches(self, epoch: int) -> UtteranceBatch:
        """Return batches of shape `(steps, models, utterances, max_words + 1)`, longest utterance first."""
        rngs, splits = self._sample_epoch(epoch)
        return self._build_batches([split.training for split in splits], rngs)

    def sample_validation_batches(self, epoch: int) -> UtteranceBatch:
        """Like `sample_training_batches`. A model whose validation pool is empty gets empty rows."""
        rngs, splits = self._sample_epoch(epoch)
        return self._build_batches([split.validation for split in splits], rngs)

    def get_max_age(self, spec: ModelSpec, epoch: int) -> float:
        """With `input_order=age`, return the child's age in months in the last utterance that `epoch` can sample."""
        pools = self._pools[spec]
        if pools is None or self.corpus.ages is None:
            return math.nan
        return float(self.corpus.ages[self._select_available(pools.training, epoch)[-1]])

    def _split_corpus(self, spec: ModelSpec) -> SamplingPools | None:
        """Return the fixed pools of the model `spec`, or None if each epoch samples from the whole corpus."""
        corpus, epoch_size = self.corpus, self.settings.epoch_utterances
        uses_whole_corpus = corpus.children is None and corpus.ages is None
        if self.settings.validation == "epoch" and uses_whole_corpus and len(corpus) >= epoch_size:
            return None
        utterances = corpus.select_utterances(spec.child)
        order = utterances[create_rng(self.settings.seed, "split", *spec.key).permutation(len(utterances))]
        # At most one epoch's number of utterances is held out.
        training_count = max(int(TRAINING_SHARE * len(utterances)), len(utterances) - epoch_size)
        training, held_out = order[:training_count], order[training_count:]
        if corpus.ages is not None:
            training = training[np.argsort(corpus.ages[training], kind="stable")]
        if self.settings.validation == "held_out":
            # Utterances recur, so exclude from validation any utterance whose words also occur in the training pool.
            # Looking up the many hashes among the few is much faster than the other way round.
            training_hashes, hashes = pd.Series(corpus.utterance_hashes[training]), corpus.utterance_hashes[held_out]
            held_out = held_out[~np.isin(hashes, training_hashes[training_hashes.isin(hashes)])]
        return SamplingPools(training, held_out, with_replacement=len(utterances) < epoch_size)

    def _select_available(self, training: NDArray[np.integer], epoch: int) -> NDArray[np.integer]:
        """Return the part of `training` that `epoch` samples. With `input_order=age`, it grows linearly by epoch."""
        if self.corpus.ages is None:
            return training
        return training[: math.ceil(len(training) * epoch / (self.settings.age_epochs or self.settings.epochs))]

    def _sample_epoch(self, epoch: int) -> tuple[list[np.random.Generator], list[EpochSplit]]:
        rngs = [create_rng(self.settings.seed, "epoch", *spec.key, epoch) for spec in self.model_specs]
        return rngs, [self._sample_split(spec, epoch, rng) for spec, rng in zip(self.model_specs, rngs, strict=True)]

    def _sample_split(self, spec: ModelSpec, epoch: int, rng: np.random.Generator) -> EpochSplit:
        epoch_size, training_count = self.settings.epoch_utterances, self.settings.training_utterance_count
        pools = self._pools[spec]
        if pools is None:
            return EpochSplit(*np.split(rng.choice(len(self.corpus), epoch_size, replace=False), [training_count]))

        def sample_pool(pool: NDArray[np.integer], count: int) -> NDArray[np.integer]:
            return rng.choice(pool, count, replace=pools.with_replacement or len(pool) < count)

        validation_count = epoch_size - training_count if len(pools.validation) else 0
        return EpochSplit(
            sample_pool(self._select_available(pools.training, epoch), training_count),
            sample_pool(pools.validation, validation_count),
        )

    def _build_batches(self, samples: list[NDArray[np.integer]], rngs: list[np.random.Generator]) -> UtteranceBatch:
        corpus = self.corpus
        count = max(1, *map(len, samples))
        batch_size = min(self.settings.batch_size, count)
        shape = (math.ceil(count / batch_size), len(samples), batch_size, self.settings.max_words + 1)
        words = np.full(shape, MARKER_ID, np.int32)
        row_starts = np.zeros(shape[:-1], np.int64)
        for model_index, (utterances, rng) in enumerate(zip(samples, rngs, strict=True)):
            starts, lengths = corpus.starts[utterances], corpus.lengths[utterances]
            _fill_rows(words, row_starts, model_index, corpus.ids, starts, lengths, len(corpus.vocabulary), rng)
        if corpus.chunks is None:
            return UtteranceBatch(words)
        units = merge_chunks(words.reshape(-1, shape[-1]), row_starts.ravel(), corpus.chunk_roles)
        return UtteranceBatch(words, units.reshape(shape))


@jit()
def _fill_rows(
    words: PaddedIds,
    row_starts: Ints,
    model_index: int,
    ids: NDArray[np.int32],
    starts: Ints,
    lengths: Ints,
    vocabulary_size: int,
    rng: np.random.Generator,
) -> None:
    """Write one model's utterances into `words`, longest first, and their offsets in `ids` into `row_starts`."""
    step_count, _, batch_size, column_count = words.shape
    for step in range(step_count):
        row = 0
        for length in range(column_count - 1, 0, -1):
            for utterance in range(step * batch_size, min((step + 1) * batch_size, len(starts))):
                if lengths[utterance] != length:
                    continue
                start = starts[utterance]
                for position in range(length):
                    word = ids[start + position]
                    words[step, model_index, row, position] = (
                        rng.integers(1, vocabulary_size) if word == UNKNOWN_ID else word
                    )
                row_starts[step, model_index, row] = start
                row += 1
