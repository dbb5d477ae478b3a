"""Selecting the fastest trainer that supports the models and settings."""

from collections.abc import Sequence

import torch

from memling.recall.backends.fast import FastTrainer, supports_fast_trainer
from memling.recall.backends.fused.compiled.trainer import CompiledTrainer
from memling.recall.backends.fused.trainer import FusedTrainer
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.models import LSTMModel, RecallModel
from memling.recall.models.building import create_model, load_architecture
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.trainer import PlainTrainer, RecallTrainer

MODELS_PER_GPU_ENSEMBLE = 40


def supports_fused_trainer(settings: RecallSettings) -> bool:
    """The fused back end implements only `LSTMModel` itself, since a subclass may override its methods."""
    has_state_noise_or_decay = settings.state_noise > 0 or settings.state_decay > 0
    return (
        settings.backend == "auto"
        and not has_state_noise_or_decay
        and load_architecture(settings.only_architecture) is LSTMModel
    )


def create_trainer(models: Sequence[RecallModel], settings: RecallSettings, device: torch.device) -> RecallTrainer:
    """Return the trainer for `models`.

    `LSTMModel` gets `CompiledTrainer` on a CPU and `FusedTrainer` on a GPU, and other models get `FastTrainer` on a
    CPU, if the settings allow it. `PlainTrainer` is the fallback, and the only trainer with `backend=plain`.
    """
    # The compiled loops round differently from PyTorch, and `precision="fp32"` reproduces PyTorch's results exactly.
    can_compile = device.type == "cpu" and settings.optimiser == "rmsprop" and settings.precision != "fp32"
    if supports_fused_trainer(settings):
        return CompiledTrainer(models, settings, device) if can_compile else FusedTrainer(models, settings, device)
    if settings.backend == "auto" and can_compile and all(map(supports_fast_trainer, models)):
        return FastTrainer(models, settings, device)
    return PlainTrainer(models, settings, device)


def initialise_trainer(model_specs: Sequence[ModelSpec], corpus: TrainingCorpus, device: torch.device) -> RecallTrainer:
    """Return a trainer with an untrained model for each of `model_specs`, which share one architecture."""
    chunk_count = 0 if corpus.chunks is None else len(corpus.chunks)
    settings = corpus.settings.select_architecture(model_specs[0])
    models = [create_model(settings, spec, len(corpus.vocabulary), chunk_count) for spec in model_specs]
    return create_trainer(models, settings, device)


def get_models_per_trainer(settings: RecallSettings, device: torch.device) -> int:
    """A CPU core trains one model at a time, which is as fast and makes its results independent of other models."""
    return MODELS_PER_GPU_ENSEMBLE if device.type == "cuda" and supports_fused_trainer(settings) else 1
