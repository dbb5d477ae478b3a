"""Recall training, against `nn.LSTM`: one model at a time on all cores, each batch padded to its longest.

memling's time is that of whole epochs as `recall run` trains them, with starting up, sampling, a test and saving.
It is taken with teacher forcing and no padding, and then as in preset `paper`, with the decoder fed its own words.
The baseline's is that of its steps alone, at each capacity in turn. It always has teacher forcing, and its encoder
skips the padding, since that is the fastest plain loop.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import typer
from torch import nn

from benchmarks.timing import measure_seconds, print_ratio
from memling.compute.devices import choose_device, describe_device
from memling.compute.distributed import DistributedContext
from memling.corpus.reading import read_corpus
from memling.corpus.words import Utterances
from memling.recall.backends.selection import initialise_trainer
from memling.recall.data.batch import MARKER_ID, PaddedIds
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.data.sampling import EpochSampler
from memling.recall.grid import train_shard
from memling.recall.models.building import create_model
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.trainer import OPTIMISERS

IGNORED = -100


def build_baseline_step(
    training_corpus: TrainingCorpus, hidden: int, device: torch.device
) -> Callable[[PaddedIds], None]:
    """The usual training step, which gives logits at every position and leaves the padding out of the loss."""
    model = create_model(training_corpus.settings, ModelSpec(hidden, 1), len(training_corpus.vocabulary)).to(device)
    optimiser = OPTIMISERS["rmsprop"](model.parameters(), lr=training_corpus.settings.learning_rate)

    def step(batch: PaddedIds) -> None:
        words = torch.from_numpy(batch).long()
        lengths = (words != MARKER_ID).sum(1)
        words = words[:, : lengths.max() + 1]
        targets = words.masked_fill(torch.arange(words.shape[1]) > lengths[:, None], IGNORED).to(device)
        words = words.to(device)
        states, _ = model.decode(
            model.encode(words, lengths), nn.functional.pad(words[:, :-1], (1, 0), value=MARKER_ID)
        )
        optimiser.zero_grad()
        nn.functional.cross_entropy(model.output(states).flatten(0, 1), targets.flatten()).backward()
        optimiser.step()

    return step


def measure_baseline_rate(training_corpus: TrainingCorpus, device: torch.device) -> float:
    """The baseline's steps a second, over all the capacities."""
    settings = training_corpus.settings
    batches = EpochSampler(training_corpus, settings.model_specs[:1]).sample_training_batches(1)[
        : 16 if device.type == "cpu" else None, 0
    ]
    steps = [build_baseline_step(training_corpus, hidden, device) for hidden in settings.hidden]
    return (
        len(steps)
        * len(batches)
        / measure_seconds(lambda: [step(batch) for step in steps for batch in batches.words], 1)
    )


def compare_training(training_corpus: TrainingCorpus, device: torch.device, baseline: float | None = None) -> None:
    settings = training_corpus.settings
    baseline = baseline or measure_baseline_rate(training_corpus, device)
    batches = EpochSampler(training_corpus, settings.model_specs[:1]).sample_training_batches(1)
    if device.type == "cpu":
        # numba compiles its loops once after memling is installed, and that is not timed.
        initialise_trainer(settings.model_specs[:1], training_corpus, device).train(batches[:1])
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        train_shard(Path(directory), training_corpus, batches[0, 0, :26], device, DistributedContext())
        rate = len(settings.model_specs) * settings.step_count / (time.perf_counter() - start)
    feeding = "teacher forcing" if settings.teacher_forcing else "own words"
    if settings.encoder_padding:
        feeding += " and padding"
    vocabulary_size = len(training_corpus.vocabulary)
    job = f"{len(settings.model_specs)} models, {vocabulary_size:,} words, {feeding}, {describe_device(device)}"
    name = "nn.LSTM" if settings.architecture == "lstm" else f"plain {settings.architecture}"
    print_ratio(job, "steps", rate, baseline, name)


def main(corpus: Path, epochs: int = 2, device: str = "auto", architecture: str = "lstm") -> None:
    """One model trains for five times the epochs. The small vocabulary is that of words seen 1,000 times."""
    utterances = Utterances.from_lines(read_corpus(corpus).lines)
    torch_device = choose_device(device)
    for min_count in (5, 1000):
        for grid in ({"hidden": [60], "runs": 1, "epochs": 5 * epochs}, {"epochs": epochs}):
            shared = {"min_count": min_count, "architecture": architecture, **grid}
            teacher_forced = TrainingCorpus(
                utterances, RecallSettings(teacher_forcing=True, encoder_padding=False, **shared)
            )
            baseline = measure_baseline_rate(teacher_forced, torch_device)
            compare_training(teacher_forced, torch_device, baseline)
            compare_training(TrainingCorpus(utterances, RecallSettings(**shared)), torch_device, baseline)


if __name__ == "__main__":
    typer.run(main)
