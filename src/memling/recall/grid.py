"""Distributing the grid of capacities and runs over cores, GPUs and machines.

A GPU trains many LSTMs as one group. A CPU core trains one model at a time, on one thread, which makes
its results bit-identical whatever else the job or the machine runs.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from filelock import FileLock
from joblib import cpu_count
from numpy.typing import NDArray

from memling.compute.distributed import DistributedContext
from memling.recall.backends.selection import get_models_per_trainer, initialise_trainer
from memling.recall.data.batch import UtteranceBatch
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.data.sampling import EpochSampler
from memling.recall.models.building import seed_torch
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.storage import load_completed_epochs
from memling.recall.trainer import train_epochs
from memling.recall.workers import run_in_workers
from memling.runs.progress import Advance, track_progress

MIN_STEPS_FOR_WORKERS = 2000
"""Below this total number of steps, starting workers takes longer than it saves."""
TIMED_STEPS = {"cpu": 20, "cuda": 100}


def train_shard(
    run_directory: Path,
    corpus: TrainingCorpus,
    stimuli: UtteranceBatch,
    device: torch.device,
    distributed: DistributedContext,
) -> None:
    """Train the models of this rank to their last epoch."""
    settings = corpus.settings
    shard = settings.model_specs[distributed.rank :: distributed.size]
    completed_epochs = {spec: load_completed_epochs(run_directory, spec) for spec in shard}
    groups = _group_unfinished_models(completed_epochs, settings, device)
    if not groups:
        return
    (run_directory / "work").mkdir(exist_ok=True)
    # Each group counts its completed epochs in a memory-mapped file, which this process polls.
    epoch_counters = np.memmap(
        run_directory / "work" / f"progress-{distributed.rank}", np.int64, "w+", shape=len(groups)
    )
    calls = [
        (run_directory, group, corpus, stimuli, device, epoch_counters[index : index + 1])
        for index, group in enumerate(groups)
    ]
    worker_count = _get_worker_count(settings, device, distributed, len(groups))
    with (
        track_progress("Training", len(shard) * settings.epochs, sum(completed_epochs.values())) as advance,
        _report_progress(epoch_counters, advance),
    ):
        if worker_count == 1:
            for arguments in calls:
                _train_group(*arguments)
        else:
            run_in_workers(_train_group, calls, worker_count)


def estimate_seconds(corpus: TrainingCorpus, device: torch.device, distributed: DistributedContext) -> float:
    """Estimate the time of training from the start, by timing some steps. Tests add a few per cent."""
    settings = corpus.settings
    groups = _group_unfinished_models(dict.fromkeys(settings.model_specs[:: distributed.size], 0), settings, device)
    seconds_per_step = 0.0
    for architecture in dict.fromkeys(group[0].architecture for group in groups):
        architecture_groups = [group for group in groups if group[0].architecture == architecture]
        architecture_groups.sort(key=lambda group: group[0].hidden)
        median_group = architecture_groups[(len(architecture_groups) - 1) // 2]
        seconds_per_step += len(architecture_groups) * _time_step(corpus, median_group, device)
    round_count = math.ceil(len(groups) / _get_worker_count(settings, device, distributed, len(groups)))
    return seconds_per_step / len(groups) * settings.step_count * round_count


def _time_step(corpus: TrainingCorpus, model_specs: Sequence[ModelSpec], device: torch.device) -> float:
    batches = EpochSampler(corpus, model_specs).sample_training_batches(1)[: TIMED_STEPS[device.type]]
    with use_one_thread(), seed_torch(corpus.settings.seed, "estimate", device=device):
        trainer = initialise_trainer(model_specs, corpus, device)
        # The first pass is a warm-up, and the second gives the timing.
        for _ in range(2):
            start = perf_counter()
            trainer.train(batches)
            if device.type == "cuda":
                torch.cuda.synchronize()
            seconds_per_step = (perf_counter() - start) / len(batches)
    return seconds_per_step


def _group_unfinished_models(
    completed_epochs: dict[ModelSpec, int], settings: RecallSettings, device: torch.device
) -> list[list[ModelSpec]]:
    """Group the unfinished models that share an architecture and a number of `completed_epochs`."""
    similar_specs = defaultdict(list)
    for spec, epoch in completed_epochs.items():
        if epoch < settings.epochs:
            similar_specs[epoch, spec.architecture].append(spec)
    groups = []
    for _, model_specs in sorted(similar_specs.items()):
        group_size = get_models_per_trainer(settings.select_architecture(model_specs[0]), device)
        groups += [model_specs[start : start + group_size] for start in range(0, len(model_specs), group_size)]
    return groups


def _get_worker_count(
    settings: RecallSettings, device: torch.device, distributed: DistributedContext, group_count: int
) -> int:
    if device.type == "cuda" or group_count * settings.step_count < MIN_STEPS_FOR_WORKERS:
        return 1
    return max(1, min(group_count, cpu_count(only_physical_cores=True) // distributed.local_size))


def _train_group(
    run_directory: Path,
    model_specs: Sequence[ModelSpec],
    corpus: TrainingCorpus,
    stimuli: UtteranceBatch,
    device: torch.device,
    epoch_counter: NDArray[np.int64],
) -> None:
    """Train `model_specs` with one trainer, adding their completed epochs to `epoch_counter` in place."""
    # The worker of a job that has just been killed may still be writing. The lock makes a new job wait for it.
    with FileLock(run_directory / "work" / f"{model_specs[0].name}.lock"), use_one_thread():
        if load_completed_epochs(run_directory, model_specs[0]) == corpus.settings.epochs:
            return
        trainer = initialise_trainer(model_specs, corpus, device)
        for _ in train_epochs(trainer, model_specs, corpus, stimuli, run_directory, device):
            epoch_counter += len(model_specs)


@contextmanager
def use_one_thread() -> Iterator[None]:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def _report_progress(epoch_counters: NDArray[np.int64], advance: Advance) -> Iterator[None]:
    """Advance the progress bar from `epoch_counters` in a background thread, until the block ends."""
    stop = threading.Event()

    def poll_counters() -> None:
        reported = 0
        stopped = False
        while not stopped:
            stopped = stop.wait(0.5)
            total = int(epoch_counters.sum())
            advance(total - reported)
            reported = total

    polling_thread = threading.Thread(target=poll_counters)
    polling_thread.start()
    try:
        yield
    finally:
        stop.set()
        polling_thread.join()
