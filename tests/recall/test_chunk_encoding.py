"""Encoding chunks in place of words."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import memling
from memling import InputError, Lexicon, write_report
from memling.recall.data.chunk_encoding import ChunkVocabulary
from memling.recall.data.sampling import EpochSampler
from memling.recall.settings import ModelSpec
from tests.recall.helpers import assert_same_results, create_corpus


@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "!"]), max_size=7), max_size=20))
def test_encoder_units_are_chunked_target_words(lines):
    lines = [*map(" ".join, lines), *["a b c"] * 5]
    chunks = ChunkVocabulary(Lexicon({"a b": 2, "a b c": 2, "c c": 2}, primitives="symbols"))
    settings = {"min_count": 1, "max_words": 5, "epoch_utterances": 20}
    training_corpus = create_corpus(lines, chunks, **settings)
    batches = EpochSampler(training_corpus, [ModelSpec(4, 1)]).sample_training_batches(1)
    without_chunks = EpochSampler(create_corpus(lines, **settings), [ModelSpec(4, 1)]).sample_training_batches(1)
    assert np.array_equal(batches.words, without_chunks.words)
    names = [*training_corpus.vocabulary, *chunks.names]
    for words, units in zip(batches.words.reshape(-1, 6).tolist(), batches.units.reshape(-1, 6), strict=True):
        assert [names[unit] for unit in units if unit] == chunks.lexicon.shape(
            " ".join(names[word] for word in words if word)
        ).split()


@pytest.mark.parametrize("architecture", ["lstm", "gru"])
def test_word_and_chunk_conditions_are_trained_resumed_and_compared(
    run_recall_job, word_lexicon, interrupt, architecture
):
    interrupt(lambda: run_recall_job("both", lexicon=word_lexicon, architecture=architecture), 7)
    both = run_recall_job("both", lexicon=word_lexicon, architecture=architecture)
    chunk_run = memling.Run.load(both.path / "chunks")
    assert_same_results(run_recall_job("words", architecture=architecture), both)
    lexicon = Lexicon.load(word_lexicon)
    assert_same_results(
        run_recall_job("chunks", lexicon=lexicon, hearing="chunks", architecture=architecture), chunk_run
    )
    assert not chunk_run.table("words").equals(both.table("words"))
    assert both.table("hearing")["chunks"][0] == pytest.approx(100 * chunk_run.table("trials")["error"].mean())
    stored = chunk_run.table("candidates")
    said = memling.recall_say(chunk_run, stored["target"][0], model=stored["run"][0], epoch=stored["epoch"][0])
    assert said.equals(stored.head(len(said)))


def test_report_compares_word_and_chunk_conditions(run_recall_job, word_lexicon):
    page = write_report(run_recall_job("both", lexicon=word_lexicon).path).read_text(encoding="utf-8")
    assert "Hearing chunks changed error" in page


def test_character_lexicon_is_rejected(run_recall_job):
    with pytest.raises(InputError, match="--preset words"):
        run_recall_job("run", lexicon=Lexicon({"the dog": 5.0}))
