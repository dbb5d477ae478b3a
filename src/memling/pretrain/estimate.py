"""`estimate_pretraining`: the cost of a job, from its prepared stages and a few timed steps."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import torch

from memling.compute.devices import choose_device, describe_device
from memling.files.inputs import CorpusArg
from memling.files.paths import PathArg
from memling.lm.models.base import Transformer
from memling.lm.tokenizer_files import PAD
from memling.pretrain.gradients import estimate_bytes_per_token
from memling.pretrain.job import PretrainingJob, StagedCorpus
from memling.pretrain.manifest import PretrainingManifest, PretrainingRun
from memling.pretrain.models import LanguageModel
from memling.pretrain.schedule import get_row_length
from memling.pretrain.settings import PretrainSettings
from memling.pretrain.trainer import LanguageModelTrainer
from memling.runs.arguments import check_argument_types

TIMED_SECONDS = 1.0
SAMPLED_ROW_COUNT = 2000
SCHEDULE_SAMPLE_COUNT = 100
"""The row length is sampled at this many points of the run."""


@dataclass(frozen=True)
class CostEstimate:
    """`words` is the corpus's size, `tokens` those that training reads, and `time` that of training alone."""

    words: int
    words_seen: int
    within_ten_epochs: bool | None
    """None for a corpus without spaces between its words."""
    tokens: int
    steps: int
    parameters: int
    memory_gib: float
    time: timedelta
    device: str


@check_argument_types
def estimate_pretraining(
    corpus: CorpusArg,
    *,
    preset: str | None = None,
    config: PathArg | None = None,
    device: str = "auto",
    **overrides: Any,
) -> CostEstimate:
    """Estimate what `pretrain_model` would cost on this machine.

    It takes the same arguments, apart from `out` and `callback`. The corpus is prepared in a temporary directory, and
    a few steps are timed.
    """
    settings = PretrainSettings.resolve(preset, config, overrides)
    torch_device = choose_device(device)
    job = PretrainingJob(StagedCorpus(corpus, settings), settings, torch_device)
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        run = PretrainingRun(Path(directory), PretrainingManifest())
        job.prepare(run)
        trainer, micro_batch_tokens = job.create_trainer(run)
        rng = np.random.default_rng(0)
        seconds = _estimate_training_seconds(trainer, micro_batch_tokens, rng)
        words_seen, tokens = _estimate_words_and_tokens(trainer, rng)
    return CostEstimate(
        words=job.corpus.word_count,
        words_seen=words_seen,
        within_ten_epochs=job.corpus.is_within_ten_epochs(words_seen),
        tokens=tokens,
        steps=trainer.schedule.total_steps,
        parameters=trainer.model.parameter_count,
        memory_gib=_estimate_peak_bytes(trainer.model, micro_batch_tokens, job.dtype) / 2**30,
        time=timedelta(seconds=round(seconds)),
        device=describe_device(job.device),
    )


def _estimate_training_seconds(
    trainer: LanguageModelTrainer, micro_batch_tokens: int, rng: np.random.Generator
) -> float:
    stage, schedule, settings = trainer.stages[-1], trainer.schedule, trainer.settings
    micro_batch_rows = micro_batch_tokens // settings.row_tokens
    micro_batch_count = sum(schedule.stage_read_counts) / micro_batch_rows
    lengths = Counter(
        get_row_length((index + 1) / SCHEDULE_SAMPLE_COUNT, settings) for index in range(SCHEDULE_SAMPLE_COUNT)
    )
    seconds = 0.0
    for row_tokens, sample_count in lengths.items():
        rows = stage.read_rows(rng.choice(len(stage.rows), micro_batch_rows), row_tokens, rng)
        micro_batch = trainer.objectives[stage.number].batch(rows, 0.5, rng)
        first_call_seconds, micro_batch_seconds = _time_calls(
            partial(trainer.backprop, micro_batch, 0), trainer.model.device
        )
        seconds += first_call_seconds + micro_batch_count * sample_count / SCHEDULE_SAMPLE_COUNT * micro_batch_seconds
    _, update_seconds = _time_calls(lambda: trainer.optimizer.step(0.0), trainer.model.device)
    return seconds + schedule.total_steps * update_seconds


def _estimate_words_and_tokens(trainer: LanguageModelTrainer, rng: np.random.Generator) -> tuple[int, int]:
    """Return the numbers of words and tokens that training reads.

    Tokens are counted in a sample of each stage's rows.
    """
    words = tokens = 0.0
    for stage, read_count in zip(trainer.stages, trainer.schedule.stage_read_counts, strict=True):
        sample = stage.rows[rng.permutation(len(stage.rows))[:SAMPLED_ROW_COUNT]]
        words += read_count * stage.words.mean()
        tokens += read_count * (sample != PAD).sum(1).mean()
    return min(round(words), trainer.settings.words or round(words)), round(tokens)


def _estimate_peak_bytes(model: LanguageModel, micro_batch_tokens: int, dtype: torch.dtype) -> int:
    if model.device.type == "cuda":
        return torch.cuda.max_memory_reserved(model.device)
    # The size of the activations is unknown for a model from `transformers_config`.
    activations = micro_batch_tokens * estimate_bytes_per_token(model, dtype) if isinstance(model, Transformer) else 0
    return psutil.Process().memory_info().rss + activations


def _time_calls(function: Callable[[], object], device: torch.device) -> tuple[float, float]:
    """Return the seconds of the first call, which may compile, and the median of later ones."""
    times: list[float] = []
    while sum(times[1:]) < TIMED_SECONDS:
        start = time.perf_counter()
        function()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return times[0], float(np.median(times[1:]))
