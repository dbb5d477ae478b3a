"""The output layer of one model: its logits, the gradient of the loss, and RMSprop.

The weights and all sums are fp32. The three matrix products take a copy of the weights, which may be bf16.
"""

import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor

from memling.compute.matmul import matmul_into
from memling.recall.backends.fused.compiled.arithmetic import (
    Float32Array,
    Indices,
    Operands,
    apply_rmsprop,
    exp,
    kernel,
    load,
    store,
)
from memling.recall.backends.fused.layout import round_up

FIXED_POINT_ONE = float32(2**30)
"""The fixed-point representation of 1 in the softmax's sum."""
TOKENS_PER_TILE = 16
"""oneDNN builds a kernel for each shape of product, so the number of tokens is rounded up to keep the shapes few."""


class OutputLayer:
    """For each batch, call `predict` until it has had every token, and then `backward_and_update`."""

    def __init__(
        self,
        weights: Float32Array,
        squares: Float32Array,
        hidden_size: int,
        vocab_size: int,
        max_tokens: int,
        dtype: torch.dtype,
    ) -> None:
        """`weights` and `squares` are the ensemble's, as cells by words, with the bias as the last cell."""
        self.weights = weights
        self.squares = squares
        self.hidden_size = hidden_size
        self.vocab_size = vocab_size
        # The products omit the padding cells, except one if needed for the even count that bf16 kernels prefer.
        self.cells = np.array([*range(round_up(hidden_size + 1, 2) - 1), len(weights) - 1], int32)
        tokens, cells, words = round_up(max_tokens, TOKENS_PER_TILE), len(self.cells), weights.shape[1]
        self.rounded = SharedMatrix(cells, words, dtype)
        self.grad_weights = SharedMatrix(cells, words, dtype)
        self.states = SharedMatrix(tokens, cells, dtype)
        self.grad_states = SharedMatrix(tokens, cells, dtype)
        self.logits = SharedMatrix(tokens, words, dtype)
        self.totals = np.empty(tokens, float32)
        for row, cell in enumerate(self.cells):
            _round_row(weights[cell], self.rounded.array[row])

    def predict(self, hidden: Float32Array, targets: Indices, start: int, stop: int) -> Indices:
        """Return the most probable word for the tokens from `start` to `stop`, and keep their logits' gradient."""
        _fill_states(hidden[start:stop], np.ones(stop - start, float32), self.states.array[start:stop])
        end = round_up(stop, TOKENS_PER_TILE) if start == 0 and stop == len(hidden) else stop
        matmul_into(self.states.tensor[start:end], self.rounded.tensor, self.logits.tensor[start:end])
        return _compute_softmax_gradient(
            self.logits.array[start:stop], targets[start:stop], self.vocab_size, self.totals[start:stop]
        )

    def backward_and_update(self, hidden: Float32Array, learning_rate: float32) -> Float32Array:
        """Take a step on the mean loss of the tokens, and return the gradient of their hidden states."""
        count = len(hidden)
        end = round_up(count, TOKENS_PER_TILE)
        self.logits.array[count:end] = 0
        grad_logits = self.logits.tensor[:end]
        # Dividing the narrow side of each product by the softmax's totals saves a pass over the logits.
        scales = 1 / (count * self.totals[:count])
        _fill_states(hidden, scales, self.states.array)
        matmul_into(grad_logits, self.rounded.tensor.T, self.grad_states.tensor[:end])
        matmul_into(self.states.tensor[:end].T.contiguous(), grad_logits, self.grad_weights.tensor)
        _update_weights(
            self.weights, self.squares, self.cells, self.grad_weights.array, self.rounded.array, learning_rate
        )
        grad_hidden = np.zeros_like(hidden)
        _scale_gradients(self.grad_states.array, scales, self.hidden_size, grad_hidden)
        return grad_hidden


class SharedMatrix:
    """The same memory as a tensor, for PyTorch's products, and as an array, for the loops below."""

    def __init__(self, rows: int, columns: int, dtype: torch.dtype) -> None:
        self.tensor: Tensor = torch.zeros(rows, columns, dtype=dtype)
        self.array: Operands = (self.tensor.view(torch.int16) if dtype == torch.bfloat16 else self.tensor).numpy()


@kernel
def _compute_softmax_gradient(logits: Operands, targets: Indices, vocab_size: int, totals: Float32Array) -> Indices:
    """Turn each row of logits into its loss's gradient times `totals`, and return each row's most probable word."""
    most_probable = np.empty(len(logits), int32)
    for token in range(len(logits)):
        row = logits[token]
        most_probable[token] = _argmax(row[:vocab_size])
        maximum = load(row, most_probable[token])
        target = exp(load(row, targets[token]) - maximum)
        totals[token] = _exponentiate(row[:vocab_size], maximum)
        store(row, targets[token], target - totals[token])
        row[vocab_size:] = 0
    return most_probable


@kernel
def _exponentiate(row: Operands, maximum: float32) -> float32:
    """Replace `row` by `exp(row - maximum)` and return its sum, which is accumulated in integers to vectorise it."""
    total = np.int64(0)
    for word in range(len(row)):
        weight = exp(load(row, word) - maximum)
        total += int32(weight * FIXED_POINT_ONE)
        store(row, word, weight)
    return float32(total) / FIXED_POINT_ONE


@kernel
def _argmax(row: Operands) -> int:
    """The compiler makes vector instructions for the maximum of integers, but not for that of floats."""
    maximum = _to_ordered_int(load(row, 0))
    for word in range(len(row)):
        maximum = max(maximum, _to_ordered_int(load(row, word)))
    word = 0
    while _to_ordered_int(load(row, word)) != maximum:
        word += 1
    return word


@kernel
def _to_ordered_int(number: float32) -> int32:
    """Map a float to an integer with the same ordering. Only the bits of negative numbers need inverting."""
    bits = float32(number).view(int32)
    return int32(bits ^ 0x7FFFFFFF) if bits < 0 else bits


@kernel
def _update_weights(
    weights: Float32Array,
    squares: Float32Array,
    cells: Indices,
    gradients: Operands,
    rounded: Operands,
    learning_rate: float32,
) -> None:
    for row, cell in enumerate(cells):
        apply_rmsprop(weights[cell], squares[cell], gradients[row], learning_rate)
        _round_row(weights[cell], rounded[row])


@kernel
def _round_row(exact: Float32Array, rounded: Operands) -> None:
    for i in range(len(exact)):
        store(rounded, i, exact[i])


@kernel
def _fill_states(hidden: Float32Array, scales: Float32Array, states: Operands) -> None:
    """Write each token's hidden state and then a 1 for the bias, both times the token's scale."""
    bias = states.shape[1] - 1
    for token, scale in enumerate(scales):
        row = states[token]
        for i in range(bias):
            store(row, i, hidden[token, i] * scale)
        store(row, bias, scale)


@kernel
def _scale_gradients(grad_states: Operands, scales: Float32Array, cells: int, grad_hidden: Float32Array) -> None:
    for token, scale in enumerate(scales):
        row = grad_states[token]
        for i in range(cells):
            grad_hidden[token, i] = load(row, i) * scale
