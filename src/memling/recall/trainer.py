"""The training loop, the plain trainer (autograd and `torch.optim`), and the tests during training.

A test is the evaluation of one model on all the stimuli, after one of the settings' `test_epochs`.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from memling.compute.checkpoints import SaveTimer, save_tensors
from memling.errors import InputError
from memling.recall.data.batch import MARKER_ID, PaddedIds, UtteranceBatch, drop_empty_rows
from memling.recall.data.corpus import TrainingCorpus
from memling.recall.data.sampling import EpochSampler
from memling.recall.models import RecallModel
from memling.recall.models.base import State
from memling.recall.models.building import CPU, seed_torch
from memling.recall.models.state import apply_state_noise, encode_batch
from memling.recall.settings import ModelSpec, RecallSettings
from memling.recall.storage import (
    RecallResults,
    get_model_path,
    get_named_weights,
    load_checkpoint,
    load_completed_epochs,
    load_results,
    save_checkpoint,
)

# The paper names no optimiser. These are the defaults of Keras, which memling assumes.
RHO, BETAS, EPSILON = 0.9, (0.9, 0.999), 1e-7
OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "rmsprop": partial(torch.optim.RMSprop, alpha=RHO, eps=EPSILON),
    "adam": partial(torch.optim.Adam, betas=BETAS, eps=EPSILON),
    "sgd": torch.optim.SGD,
}
STIMULI_PER_BATCH = 64


class RecallTrainer(Protocol):
    """Trains and tests some models.

    A `batch` has the shape `(models, utterances, max_words + 1)`, with the longest utterance first. The first axis lets
    the fused back end train many models at once on a GPU. Any other trainer has one model.
    """

    def train(self, batches: UtteranceBatch) -> None:
        """Take a step on each batch. The shape is `(steps, models, utterances, max_words + 1)`."""

    def compute_log_probs(self, batch: UtteranceBatch) -> Tensor:
        """Return the teacher-forced log-probability of each word and end marker, and 0 for padding."""

    def decode_greedy(self, batch: UtteranceBatch) -> Iterator[Tensor]:
        """Yield each position's logits, as `(models, utterances, vocabulary)`, feeding back the most probable word."""

    def copy_weights(self, index: int) -> dict[str, Tensor]:
        """Return a copy of the weights of model `index`, by their saved names."""

    def state_dict(self, index: int) -> dict[str, Tensor]:
        """Return the weights and optimiser state of model `index`."""

    def load_state_dict(self, index: int, state: Mapping[str, Tensor]) -> None:
        """Restore model `index` from the result of `state_dict`."""


def train_epochs(
    trainer: RecallTrainer,
    model_specs: Sequence[ModelSpec],
    corpus: TrainingCorpus,
    stimuli: UtteranceBatch,
    run_directory: Path,
    device: torch.device,
) -> Iterator[int]:
    """Train the models of `trainer` from their checkpoints, which are at the same epoch. Yield each completed epoch."""
    settings = corpus.settings
    test_epochs = settings.test_epochs
    completed_epochs = load_completed_epochs(run_directory, model_specs[0])
    results = [RecallResults.zeros(len(test_epochs), stimuli) for _ in model_specs]
    if completed_epochs > 0:
        for index, spec in enumerate(model_specs):
            trainer.load_state_dict(index, load_checkpoint(run_directory, spec))
            # An extended run drops the test at its former last epoch, unless that is a multiple of `test_every`.
            results[index].restore_from(load_results(run_directory, spec), completed_epochs // settings.test_every)

    sampler = EpochSampler(corpus, model_specs)
    save_timer = SaveTimer()
    for epoch in range(completed_epochs + 1, settings.epochs + 1):
        next_test_index = bisect_left(test_epochs, epoch)
        batches = sampler.sample_training_batches(epoch)
        for index, result in enumerate(results):
            # This epoch's words count towards every later test.
            result.words_seen[next_test_index:] += np.count_nonzero(batches.words[:, index])

        # Seed any dropout or noise. Only a GPU trains several models at once, and there they share a stream.
        with seed_torch(settings.seed, "noise", *model_specs[0].key, epoch, device=device):
            trainer.train(batches)
            if epoch == test_epochs[next_test_index]:
                losses = compute_validation_loss(trainer, sampler.sample_validation_batches(epoch))
                responses, log_probs = evaluate_stimuli(trainer, settings, model_specs, epoch, stimuli, device)
                if not np.isfinite(log_probs).all():
                    raise InputError(
                        f"Training diverged by epoch {epoch}. Try a `learning_rate` below {settings.learning_rate:g}."
                    )
                for index, result in enumerate(results):
                    result.responses[next_test_index] = responses[index]
                    result.log_probs[next_test_index] = log_probs[index]
                    result.validation_loss[next_test_index] = losses[index]

        for index, spec in enumerate(model_specs):
            if settings.is_saved(spec, epoch):
                save_tensors(get_model_path(run_directory, spec.name, epoch), trainer.copy_weights(index))
        if epoch == settings.epochs or save_timer.is_due():
            with save_timer:
                for index, spec in enumerate(model_specs):
                    save_checkpoint(run_directory, spec, trainer.state_dict(index), results[index], epoch)
        yield epoch


class PlainTrainer:
    """The `RecallTrainer` for any architecture, which the setting `backend=plain` chooses.

    By default backends/selection.py selects a faster trainer, so set `backend=plain` before you edit this class.
    """

    def __init__(self, models: Sequence[RecallModel], settings: RecallSettings, device: torch.device) -> None:
        self.models = [model.to(device) for model in models]
        self.settings = settings
        self.device = device
        self._optimisers: dict[int, torch.optim.Optimizer] = {}

    def train(self, batches: UtteranceBatch) -> None:
        for index, model in enumerate(self.models):
            optimiser = self._get_optimiser(index)
            model.train()
            for step in range(len(batches)):
                losses, _ = self._compute_losses(model, batches[step, index], self.settings.teacher_forcing)
                optimiser.zero_grad()
                losses.mean().backward()
                optimiser.step()

    @torch.no_grad()
    def compute_log_probs(self, batch: UtteranceBatch) -> Tensor:
        log_probs = torch.zeros(batch.words.shape, dtype=self.models[0].output.weight.dtype, device=self.device)
        for index, model in enumerate(self.models):
            if batch.words[index].any():
                losses, is_target = self._compute_losses(model.eval(), batch[index], teacher_forcing=True)
                utterance_count, position_count = is_target.shape
                log_probs[index, :utterance_count, :position_count][is_target] = -losses
        return log_probs

    @torch.no_grad()
    def decode_greedy(self, batch: UtteranceBatch) -> Iterator[Tensor]:
        max_words = batch.words.shape[2] - 1
        decoders = []
        for index, model in enumerate(self.models):
            state = self._compute_decoder_state(model.eval(), batch[index])
            decoders.append(self._run_greedy_decoder(model, state, len(batch[index]), max_words))
        for steps in zip(*decoders, strict=True):
            yield torch.stack([logits for _, logits in steps])

    def _compute_losses(
        self, model: RecallModel, batch: UtteranceBatch, teacher_forcing: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the cross-entropy of every word and end marker, and the mask of their positions in `batch`."""
        batch = drop_empty_rows(batch)
        targets, is_target = build_targets(batch, self.device)
        state = self._compute_decoder_state(model, batch)
        if teacher_forcing:
            hidden = decode_with_teacher_forcing(model, state, targets)
        else:
            steps = self._run_greedy_decoder(model, state, *targets.shape)
            hidden = torch.stack([step_hidden for step_hidden, _ in steps], 1)
        logits = model.output(hidden[is_target])
        return nn.functional.cross_entropy(logits, targets[is_target], reduction="none"), is_target

    def _compute_decoder_state(self, model: RecallModel, batch: UtteranceBatch) -> State:
        return apply_state_noise(encode_batch(model, batch, self.settings), self.settings)

    def _run_greedy_decoder(
        self, model: RecallModel, state: State, utterance_count: int, position_count: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the hidden states and logits at each position, feeding back the most probable word."""
        words = torch.full((utterance_count,), MARKER_ID, device=self.device)
        for _ in range(position_count):
            hidden, state = model.decode(state, words[:, None])
            # No gradient passes through the choice of a word. `_compute_losses` computes the logits again for the loss.
            with torch.no_grad():
                logits = model.output(hidden[:, 0])
            yield hidden[:, 0], logits
            words = logits.argmax(1)

    def _get_optimiser(self, index: int) -> torch.optim.Optimizer:
        """Create the optimiser on first use, since PyTorch's first optimiser takes seconds to import."""
        if index not in self._optimisers:
            parameters = self.models[index].parameters()
            self._optimisers[index] = OPTIMISERS[self.settings.optimiser](parameters, lr=self.settings.learning_rate)
        return self._optimisers[index]

    def copy_weights(self, index: int) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in get_named_weights(self.models[index]).items()}

    def state_dict(self, index: int) -> dict[str, Tensor]:
        state = {f"weights/{name}": tensor for name, tensor in self.copy_weights(index).items()}
        for parameter, moments in self._get_optimiser(index).state_dict()["state"].items():
            state |= {f"optimiser/{parameter}/{name}": tensor for name, tensor in moments.items()}
        return state

    def load_state_dict(self, index: int, state: Mapping[str, Tensor]) -> None:
        for name, tensor in get_named_weights(self.models[index]).items():
            tensor.copy_(state[f"weights/{name}"])
        moments: defaultdict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            if key.startswith("optimiser/"):
                _, parameter, name = key.split("/")
                moments[int(parameter)][name] = tensor.clone()
        optimiser = self._get_optimiser(index)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(moments)})


def build_targets(batch: UtteranceBatch, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the decoder's targets, of shape `(utterances, positions)`, and a mask that is false for padding."""
    words = torch.from_numpy(batch.words).long()
    # One id both ends and pads an utterance. The first after the words is the end marker, and is a target too.
    lengths = (words != MARKER_ID).sum(1) + 1
    positions = int(lengths.max())
    is_target = torch.arange(positions) < lengths[:, None]
    return words[:, :positions].to(device), is_target.to(device)


def decode_with_teacher_forcing(model: RecallModel, state: State, targets: Tensor) -> Tensor:
    """Feed the decoder the start marker and then `targets` (the paper's footnote 1), and return its hidden states."""
    hidden, _ = model.decode(state, nn.functional.pad(targets[:, :-1], (1, 0), value=MARKER_ID))
    return hidden


def seed_test_noise(
    settings: RecallSettings, spec: ModelSpec, epoch: int, stimuli: UtteranceBatch, device: torch.device = CPU
) -> AbstractContextManager[None]:
    """Seed PyTorch by the model, epoch and stimuli, so that a saved model with noise reproduces its responses."""
    encoder_ids = stimuli.encoder_ids.ravel().tolist()
    return seed_torch(settings.seed, "test", *spec.key, epoch, *encoder_ids, device=device)


def generate_responses(trainer: RecallTrainer, batch: UtteranceBatch) -> PaddedIds:
    """Return each model's greedy response to each utterance, up to its first end marker."""
    responses = np.full_like(batch.words, MARKER_ID)
    is_unfinished = np.ones(responses.shape[:2], bool)
    for position, logits in enumerate(trainer.decode_greedy(batch)):
        words = logits.argmax(2).cpu().numpy()
        is_unfinished &= words != MARKER_ID
        if not is_unfinished.any():
            break
        responses[..., position] = np.where(is_unfinished, words, MARKER_ID)
    return responses


def evaluate_stimuli(
    trainer: RecallTrainer,
    settings: RecallSettings,
    model_specs: Sequence[ModelSpec],
    epoch: int,
    stimuli: UtteranceBatch,
    device: torch.device = CPU,
) -> tuple[PaddedIds, NDArray[np.float32]]:
    """Return the responses and the targets' log-probabilities, both of shape `(models, stimuli, positions)`."""
    model_count = len(model_specs)
    # With noise, each stimulus is its own batch, so that its noise does not depend on the other stimuli.
    batch_size = 1 if settings.state_noise > 0 else STIMULI_PER_BATCH
    length_order = np.argsort(-(stimuli.words != MARKER_ID).sum(1), kind="stable")
    responses = np.empty((model_count, *stimuli.words.shape), np.int32)
    log_probs = np.empty(responses.shape, np.float32)
    for start in range(0, len(stimuli), batch_size):
        rows = length_order[start : start + batch_size]
        batch = stimuli[rows].map(lambda ids: np.tile(ids, (model_count, 1, 1)))
        # The response and the probabilities come from the same noisy state.
        with seed_test_noise(settings, model_specs[0], epoch, stimuli[rows], device):
            responses[:, rows] = generate_responses(trainer, batch)
        with seed_test_noise(settings, model_specs[0], epoch, stimuli[rows], device):
            log_probs[:, rows] = trainer.compute_log_probs(batch).cpu().numpy()
    return responses, log_probs


def compute_validation_loss(trainer: RecallTrainer, batches: UtteranceBatch) -> NDArray[np.floating]:
    """Return each model's mean loss over words and end markers, or NaN for a model whose batches are empty."""
    is_word = batches.words != MARKER_ID
    target_counts = is_word.sum((0, 2, 3)) + is_word[..., 0].sum((0, 2))
    if not target_counts.any():
        return np.full(len(target_counts), np.nan)
    log_probs = torch.stack([trainer.compute_log_probs(batches[step]) for step in range(len(batches))])
    return -log_probs.sum((0, 2, 3)).cpu().numpy() / np.where(target_counts > 0, target_counts, np.nan)
