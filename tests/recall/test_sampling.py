"""The vocabulary, and the utterances of an epoch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.data.sampling import EpochSampler
from memling.recall.settings import ModelSpec, RecallSettings
from tests.recall.helpers import create_corpus, decode_batches

MODEL_SPEC = ModelSpec(30, 1)


def sample_epoch(training_corpus, epoch, spec=MODEL_SPEC):
    """The sentences that an epoch trains on, and those that it validates on."""
    sampler = EpochSampler(training_corpus, [spec])
    return decode_batches(training_corpus, sampler.sample_training_batches(epoch)), decode_batches(
        training_corpus, sampler.sample_validation_batches(epoch)
    )


def test_long_utterances_and_rare_words_are_handled_as_in_the_paper():
    lines = ["The dog, ran."] * 5 + ["the rare"] * 4 + ["rare " * 16, "?"]
    training_corpus = create_corpus(lines, unknown="placeholder")
    assert training_corpus.vocabulary == ["</s>", "dog", "ran", "the", "<unk>"]
    assert (
        training_corpus.summary["too_long"],
        training_corpus.summary["without_words"],
        training_corpus.summary["unknown_words"],
    ) == (1, 1, 4)
    assert set(sample_epoch(training_corpus, 1)[0]) == {"the dog ran", "the <unk>"}
    assert set(sample_epoch(create_corpus(lines), 1)[0]) == {"the dog ran", "the dog", "the ran", "the the"}


@pytest.mark.parametrize("size", [50, 10_000, 12_000, 60_000])
def test_epoch_trains_on_8000_and_validates_on_2000_that_no_epoch_trains_on(size):
    training_corpus = create_corpus([f"w{number}" for number in range(size)], min_count=1)
    trained, validated = set(), set()
    for epoch in range(1, 6):
        training, validation = sample_epoch(training_corpus, epoch)
        assert (len(training), len(validation)) == (8000, 2000)
        assert len(set(training)) == min(8000, 0.8 * size)
        trained.update(training)
        validated.update(validation)
    assert not trained & validated
    assert len(validated) <= min(0.2 * size, 10_000)


def test_epoch_validation_is_disjoint_only_within_epoch():
    training_corpus = create_corpus(
        [f"w{number}" for number in range(120)], min_count=1, epoch_utterances=100, validation="epoch"
    )
    training, validation = sample_epoch(training_corpus, 2)
    assert (len(training), len(validation)) == (80, 20)
    assert not set(validation) & set(training)
    assert set(validation) & set(sample_epoch(training_corpus, 1)[0])


@given(st.lists(st.text("ab", min_size=1, max_size=4), min_size=5, max_size=60), st.integers(5, 40))
def test_held_out_validation_excludes_training_duplicates(lines, per_epoch):
    training_corpus = create_corpus([" ".join(line) for line in lines], min_count=1, epoch_utterances=per_epoch)
    epochs = [sample_epoch(training_corpus, epoch) for epoch in range(1, 8)]
    trained = {sentence for training, _ in epochs for sentence in training}
    assert all(trained.isdisjoint(validation) for _, validation in epochs)


def test_frequent_utterance_keeps_its_share_of_training():
    training_corpus = create_corpus(["that's right"] * 6000 + [f"w{number}" for number in range(14_000)], min_count=1)
    training, validation = sample_epoch(training_corpus, 1)
    assert training.count("that's right") / 8000 == pytest.approx(0.3, abs=0.02)
    assert "that's right" not in validation


def test_samples_depend_only_on_model_spec_and_epoch():
    training_corpus = create_corpus([f"w{number}" for number in range(300)], min_count=1, epoch_utterances=100)
    assert (
        sample_epoch(training_corpus, 2)
        != sample_epoch(training_corpus, 1)
        == sample_epoch(training_corpus, 1)
        != sample_epoch(training_corpus, 1, ModelSpec(30, 2))
    )
    joint_batches = EpochSampler(training_corpus, [ModelSpec(40, 3), MODEL_SPEC]).sample_training_batches(1)
    assert np.array_equal(
        joint_batches.words[:, 1:], EpochSampler(training_corpus, [MODEL_SPEC]).sample_training_batches(1).words
    )


def test_real_corpus_has_the_known_size(data):
    utterances = Utterances.from_lines(read_corpus(data / "cds").lines)
    assert TrainingCorpus(utterances, RecallSettings()).summary["utterances"] == 1_687_591
