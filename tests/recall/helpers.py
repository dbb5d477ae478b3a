"""Inputs and assertions shared by the recall tests."""

import numpy as np

from memling.corpus.lines import as_lines
from memling.corpus.words import Utterances
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.data.presentation import SentenceEncoder
from memling.recall.settings import RecallSettings

STIMULI = """item,condition,text,list
chair,high,"Sit in your chair!",A
chair,low,sit in your truck,A
dog,High,look at that dog,B
dog,low,look at the little dog,B
"""
LEARNING_SETTINGS = {
    "hidden": [24, 8],
    "runs": 2,
    "epochs": 5,
    "test_every": 2,
    "epoch_utterances": 2000,
    "learning_rate": 0.02,
    "teacher_forcing": True,
    "encoder_padding": False,
}
SMALL_SETTINGS = {"hidden": [8], "runs": 2, "epochs": 3, "test_every": 2, "epoch_utterances": 200}


def create_corpus(lines, chunks=None, **settings):
    return TrainingCorpus(Utterances.from_lines(as_lines(lines)), RecallSettings(**settings), chunks)


def decode_batches(training_corpus, batches):
    rows = batches.words.reshape(-1, batches.words.shape[-1])
    encoder = SentenceEncoder(training_corpus.vocabulary, training_corpus.chunks, training_corpus.settings)
    return [encoder.decode(row) for row in rows[np.any(rows, axis=1)].tolist()]


def assert_same_results(run, other):
    """Both runs have the same tables and the same saved weights, to the last bit."""
    models = [file.relative_to(run.path) for file in run.path.rglob("*.safetensors")]
    assert models
    for name in ("trials.csv", "words.csv", "learning.csv", *models):
        assert (run.path / name).read_bytes() == (other.path / name).read_bytes(), name
