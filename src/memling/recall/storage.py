"""The files of a run's models: their paths, the names of their weights, their checkpoints and the save interval."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from memling.compute.checkpoints import Checkpoint
from memling.recall.data.batch import PaddedIds, UtteranceBatch
from memling.recall.models import LSTMModel, RecallModel
from memling.recall.settings import MAX_SAVED_MODELS, ModelSpec, RecallSettings

STORAGE_BUDGET_BYTES = 4 * 10**9
COPIES_PER_CHECKPOINT = {"sgd": 1, "rmsprop": 2, "adam": 3}
"""A checkpoint holds the weights, and each of the optimiser's moments."""
LSTM_PARAMETER_NAMES = {
    "encoder.embedding": "encoder_embedding.weight",
    "encoder.input": "encoder.weight_ih_l0",
    "encoder.recurrent": "encoder.weight_hh_l0",
    "encoder.bias": "encoder.bias_ih_l0",
    "decoder.embedding": "decoder_embedding.weight",
    "decoder.input": "decoder.weight_ih_l0",
    "decoder.recurrent": "decoder.weight_hh_l0",
    "decoder.bias": "decoder.bias_ih_l0",
    "output.weight": "output.weight",
    "output.bias": "output.bias",
}
"""The saved name of each LSTM parameter, which is the same for every back end."""


class RecallResults(NamedTuple):
    """One model's results. The first axis of each array is the test."""

    responses: PaddedIds
    """The decoded word ids for each stimulus."""
    log_probs: NDArray[np.float32]
    """The teacher-forced log-probability of each word of each stimulus."""
    validation_loss: NDArray[np.float32]
    words_seen: NDArray[np.int64]
    """The number of training words before each test. Future tests hold the current count."""

    @classmethod
    def zeros(cls, test_count: int, stimuli: UtteranceBatch) -> Self:
        return cls(
            responses=np.zeros((test_count, *stimuli.words.shape), np.int32),
            log_probs=np.zeros((test_count, *stimuli.words.shape), np.float32),
            validation_loss=np.zeros(test_count, np.float32),
            words_seen=np.zeros(test_count, np.int64),
        )

    @classmethod
    def concatenate(cls, results: Sequence[Self]) -> Self:
        """Concatenate the results of several models along the test axis."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*results, strict=True)))

    def restore_from(self, previous: Self, test_count: int) -> None:
        """Copy the first `test_count` tests and the current word count from `previous`."""
        self.words_seen[:] = previous.words_seen[-1]
        for name in self._fields:
            getattr(self, name)[:test_count] = getattr(previous, name)[:test_count]


def get_model_path(run_directory: Path, name: str, epoch: int) -> Path:
    return run_directory / "models" / f"{name}-e{epoch}.safetensors"


def get_checkpoint_path(run_directory: Path, spec: ModelSpec) -> Path:
    return run_directory / "checkpoints" / f"{spec.name}.safetensors"


def get_vocabulary_path(run_directory: Path) -> Path:
    return run_directory / "models" / "vocabulary.json"


def get_chunks_path(run_directory: Path) -> Path:
    return run_directory / "models" / "chunks.json"


def get_named_weights(model: RecallModel) -> dict[str, Tensor]:
    """Return the weights of `model` by saved name. They share its memory, so copying into them loads it."""
    state = model.state_dict()
    if type(model) is LSTMModel:
        del state["encoder.bias_hh_l0"], state["decoder.bias_hh_l0"]  # They are always zero.
        renamed = {saved_name: state.pop(name) for saved_name, name in LSTM_PARAMETER_NAMES.items()}
        return renamed | state
    return state


def load_checkpoint(run_directory: Path, spec: ModelSpec) -> dict[str, Tensor]:
    """Return the checkpoint of the model `spec`, or {} if it has none.

    Each model has its own checkpoint, so that a job can resume on another device or number of processes.
    """
    return Checkpoint(get_checkpoint_path(run_directory, spec)).load()


def save_checkpoint(
    run_directory: Path, spec: ModelSpec, trainer_state: Mapping[str, Tensor], results: RecallResults, epoch: int
) -> None:
    tensors = {name: torch.from_numpy(array) for name, array in results._asdict().items()}
    Checkpoint(get_checkpoint_path(run_directory, spec)).save({**trainer_state, **tensors, "done": torch.tensor(epoch)})


def load_completed_epochs(run_directory: Path, spec: ModelSpec) -> int:
    checkpoint = load_checkpoint(run_directory, spec)
    return int(checkpoint["done"]) if checkpoint else 0


def load_results(run_directory: Path, spec: ModelSpec) -> RecallResults:
    checkpoint = load_checkpoint(run_directory, spec)
    return RecallResults(*(checkpoint[name].numpy().copy() for name in RecallResults._fields))


def has_optimiser_state(run_directory: Path, spec: ModelSpec) -> bool:
    """Whether the model's checkpoint has more than results, so that training can continue from it."""
    return bool(load_checkpoint(run_directory, spec).keys() - {"done", *RecallResults._fields})


def list_saved_epochs(run_directory: Path, settings: RecallSettings) -> dict[str, list[int]]:
    """Return the saved epochs by model name, omitting models that have none."""
    saved: dict[str, list[int]] = {}
    for file in (run_directory / "models").glob("*-e*.safetensors"):
        name, _, epoch = file.stem.rpartition("-e")
        if epoch.isdigit():
            saved.setdefault(name, []).append(int(epoch))
    return {spec.name: sorted(saved[spec.name]) for spec in settings.model_specs if spec.name in saved}


def list_scheduled_epochs(run_directory: Path, settings: RecallSettings) -> dict[str, list[int]]:
    """Return the saved epochs that `settings` schedules. An extended run may have others from its smaller size."""
    saved = list_saved_epochs(run_directory, settings)
    return {
        spec.name: [epoch for epoch in saved.get(spec.name, []) if settings.is_saved(spec, epoch)]
        for spec in settings.model_specs
    }


def resolve_save_interval(settings: RecallSettings, vocab_size: int) -> RecallSettings:
    """Fill in `save_every`, if it is not set, with the shortest interval at which the run fits into 4 GB."""
    if settings.save_every is not None:
        return settings
    sizes = {spec: _estimate_model_bytes(settings, spec.hidden, vocab_size) for spec in settings.model_specs}
    # Every model has its last epoch and its checkpoint, whatever the interval.
    free_bytes = STORAGE_BUDGET_BYTES - (1 + COPIES_PER_CHECKPOINT[settings.optimiser]) * sum(sizes.values())
    periodic_sizes = [sizes[spec] for spec in settings.periodically_saved_specs]

    def fits_budget(interval: int) -> bool:
        save_count = (settings.epochs - 1) // interval
        return save_count == 0 or (
            save_count * sum(periodic_sizes) <= free_bytes
            and len(sizes) + save_count * len(periodic_sizes) <= MAX_SAVED_MODELS
        )

    return settings.model_copy(
        update={"save_every": next(filter(fits_budget, _generate_intervals(settings.test_every)))}
    )


def _generate_intervals(test_every: int) -> Iterator[int]:
    """Yield `test_every` times 1, 5, 10, 50 and so on. Each divides the next, so an extended run lacks no save."""
    for power in count():
        yield test_every * 10**power
        yield test_every * 10**power * 5


def _estimate_model_bytes(settings: RecallSettings, hidden: int, vocab_size: int) -> int:
    """Return the size of the paper's model. Other architectures are similar, since the word layers dominate."""
    word_layers = vocab_size * (2 * settings.embedding + hidden + 1)
    lstms = 2 * 4 * hidden * (settings.embedding + hidden + 1)
    return 4 * (word_layers + lstms)
