"""Training any architecture on a CPU with the fused LSTM's output layer, where most of a plain step's time goes.

The model's own layers still run by autograd. Up to rounding, this computes what `PlainTrainer` does with RMSprop, and
it keeps the optimiser's state in the same place, so either can resume the other's work.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from memling.compute.matmul import get_matmul_dtype
from memling.recall.backends.fused.compiled.arithmetic import apply_rmsprop
from memling.recall.backends.fused.compiled.output import OutputLayer
from memling.recall.backends.fused.ensemble import WORDS_PER_TILE
from memling.recall.backends.fused.layout import round_up
from memling.recall.data.batch import MARKER_ID, UtteranceBatch, drop_empty_rows
from memling.recall.models import RecallModel
from memling.recall.models.base import State
from memling.recall.models.building import seed_torch
from memling.recall.trainer import PlainTrainer, build_targets, decode_with_teacher_forcing


class FastTrainer(PlainTrainer):
    """Trains models for which `supports_fast_trainer` holds. Evaluation and saving are inherited."""

    def train(self, batches: UtteranceBatch) -> None:
        _, _, utterances, _ = batches.words.shape
        max_tokens = int(np.count_nonzero(batches.words, (2, 3)).max()) + utterances
        for index, model in enumerate(self.models):
            model.train()
            with self._open_output_layer(index, max_tokens) as output, _flush_denormals():
                for step in range(len(batches)):
                    self._train_step(index, output, drop_empty_rows(batches[step, index]))

    def _train_step(self, index: int, output: OutputLayer, batch: UtteranceBatch) -> None:
        model, learning_rate = self.models[index], np.float32(self.settings.learning_rate)
        targets, is_target = build_targets(batch, self.device)
        state = self._compute_decoder_state(model, batch)
        if self.settings.teacher_forcing:
            hidden = _pad_hidden(decode_with_teacher_forcing(model, state, targets)[is_target])
            output.predict(hidden.detach().numpy(), targets[is_target].int().numpy(), 0, len(hidden))
        else:
            hidden = _decode_without_teacher_forcing(model, state, output, targets, is_target)

        grad_hidden = output.backward_and_update(hidden.detach().numpy(), learning_rate)
        model.zero_grad()
        hidden.backward(torch.from_numpy(grad_hidden))
        for parameter in model.parameters():
            if parameter.grad is not None:
                squares = self._get_mean_squares(index, parameter).view(-1)
                apply_rmsprop(
                    parameter.detach().view(-1).numpy(),
                    squares.numpy(),
                    parameter.grad.flatten().numpy(),
                    learning_rate,
                )

    def _get_mean_squares(self, index: int, parameter: Tensor) -> Tensor:
        """Return the running mean squares of the gradient of `parameter`, from the state of `torch.optim.RMSprop`."""
        state = self._get_optimiser(index).state[parameter]
        if not state:
            state.update(step=torch.tensor(0.0), square_avg=torch.zeros_like(parameter))
        return state["square_avg"]

    @contextmanager
    def _open_output_layer(self, index: int, max_tokens: int) -> Iterator[OutputLayer]:
        """Yield an `OutputLayer` with a copy of the model's output layer, and copy the weights back afterwards."""
        layer = self.models[index].output
        weight, bias = layer.weight.detach(), layer.bias.detach()
        weight_squares, bias_squares = (
            self._get_mean_squares(index, layer.weight),
            self._get_mean_squares(index, layer.bias),
        )
        weights, squares = _stack_layer(weight, bias), _stack_layer(weight_squares, bias_squares)
        dtype = get_matmul_dtype(self.settings.precision, self.device)
        yield OutputLayer(weights.numpy(), squares.numpy(), layer.in_features, layer.out_features, max_tokens, dtype)
        _unstack_layer(weights, weight, bias)
        _unstack_layer(squares, weight_squares, bias_squares)


def supports_fast_trainer(model: RecallModel) -> bool:
    """Whether the weights are fp32, and `output` is a trainable `nn.Linear` that affects only the logits.

    A custom class might replace that layer, freeze it, tie it to an embedding, or call it while decoding.
    """
    layer = model.output
    is_trainable_linear = (
        type(layer) is nn.Linear and sum(parameter.requires_grad for parameter in layer.parameters()) == 2
    )
    is_fp32 = all(parameter.dtype == torch.float32 and parameter.is_contiguous() for parameter in model.parameters())
    return is_trainable_linear and is_fp32 and not _depends_on_output_layer(model)


@torch.no_grad()
def _depends_on_output_layer(model: RecallModel) -> bool:
    """Whether the hidden states change when the output layer is perturbed. The weights are restored afterwards."""
    words = torch.ones(2, 1, dtype=torch.long)
    weights = copy.deepcopy(model.state_dict())

    def compute_hidden_states() -> Tensor:
        with seed_torch(0):
            hidden, _ = model.train().decode(model.encode(words, words.sum(1)), words.repeat(1, 2))
        return hidden

    original = compute_hidden_states()
    for parameter in model.output.parameters():
        parameter.copy_(1 - parameter)
    perturbed = compute_hidden_states()
    model.load_state_dict(weights)
    return not torch.equal(original, perturbed)


def _decode_without_teacher_forcing(
    model: RecallModel, state: State, output: OutputLayer, targets: Tensor, is_target: Tensor
) -> Tensor:
    """Feed the decoder its own predictions, and return the hidden states that have a target, ordered by position."""
    target_ids = targets.T[is_target.T].int().numpy()
    all_hidden = np.empty((len(target_ids), len(output.cells) - 1), np.float32)
    words = torch.full((len(targets),), MARKER_ID)
    steps, start = [], 0
    for has_target in is_target.T:
        hidden, state = model.decode(state, words[:, None])
        steps.append(_pad_hidden(hidden[has_target, 0]))
        stop = start + len(steps[-1])
        all_hidden[start:stop] = steps[-1].detach().numpy()
        best_words = torch.from_numpy(output.predict(all_hidden, target_ids, start, stop))
        words = words.masked_scatter(has_target, best_words.long())
        start = stop
    return torch.cat(steps)


def _pad_hidden(hidden: Tensor) -> Tensor:
    """`OutputLayer` requires an even number of cells, including the one that it adds for the bias."""
    return nn.functional.pad(hidden, (0, 1)) if hidden.shape[1] % 2 == 0 else hidden


def _stack_layer(weight: Tensor, bias: Tensor) -> Tensor:
    """Return a zero-padded matrix of shape `(cells, words)`, whose last row is `bias`."""
    words, cells = weight.shape
    stacked = torch.zeros(round_up(cells + 1, 2), round_up(words, WORDS_PER_TILE))
    stacked[:cells, :words] = weight.T
    stacked[-1, :words] = bias
    return stacked


def _unstack_layer(stacked: Tensor, weight: Tensor, bias: Tensor) -> None:
    words, cells = weight.shape
    weight.copy_(stacked[:cells, :words].T)
    bias.copy_(stacked[-1, :words])


@contextmanager
def _flush_denormals() -> Iterator[None]:
    """Flush denormals to zero. A rare word's mean squares decay to denormals, which many processors handle slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
