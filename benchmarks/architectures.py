"""Recall training of the other architectures, each against a plain loop of the same model.

The plain loop is that of recall.py: padded batches, the whole softmax and `torch.optim`, with one model at a time
on all cores. memling trains a model on each core, and its time includes starting up, sampling, a test and saving.
"""

from pathlib import Path

import typer

from benchmarks.recall import compare_training
from memling.compute.devices import choose_device
from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.models import ARCHITECTURES
from memling.recall.settings import RecallSettings


def main(corpus: Path, epochs: int = 4, runs: int = 2) -> None:
    """Each architecture trains `runs` models of 40 cells and of 60, with teacher forcing."""
    utterances = Utterances.from_lines(read_corpus(corpus).lines)
    for architecture in ARCHITECTURES:
        if architecture != "lstm":
            settings = RecallSettings(
                architecture=architecture,
                hidden=[40, 60],
                runs=runs,
                epochs=epochs,
                teacher_forcing=True,
                encoder_padding=False,
                batch_size=64,
            )
            compare_training(TrainingCorpus(utterances, settings), choose_device("cpu"))


if __name__ == "__main__":
    typer.run(main)
