"""One LSTM with its embeddings: the forward pass, the backward pass and the update. Gates are in `nn.LSTM`'s order."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32
from numpy.typing import NDArray

from memling.recall.backends.fused.compiled.arithmetic import (
    ONE,
    Float32Array,
    Indices,
    apply_rmsprop,
    apply_sparse_rmsprop,
    kernel,
    matmul,
    sigmoid,
    tanh,
)
from memling.recall.data.batch import PaddedIds


class LSTMParameters(NamedTuple):
    """The weights of the encoder or the decoder, and RMSprop's mean squares for them."""

    weights: Float32Array
    """The input weights, the recurrent weights and the bias, one above the other, with a column for each gate."""
    squares: Float32Array
    embeddings: Float32Array
    embedding_squares: Float32Array
    last_update_step: NDArray[np.int64]
    """The step at which each embedding was last updated."""


class PackedTokens(NamedTuple):
    """A batch without its padding: all first words, then all second words, and so on."""

    ids: Indices
    utterances: Indices
    """The row of the batch that each token comes from."""
    offsets: Indices
    """Where the tokens of each position start, and where the last end."""


class LSTMState(NamedTuple):
    """The state of each utterance, or its gradient. A pass changes it in place."""

    hidden: Float32Array
    cell: Float32Array


class Tape(NamedTuple):
    """The values of each token that the forward pass saves for the backward pass."""

    inputs: Float32Array
    """The embedding, the previous hidden state, and a 1 for the bias."""
    gates: Float32Array
    previous_cell: Float32Array
    tanh_cell: Float32Array
    hidden: Float32Array


@kernel
def pack_tokens(ids: PaddedIds, lengths: Indices) -> PackedTokens:
    """Take the first `lengths` ids of each row."""
    count, positions = lengths.sum(), lengths.max()
    tokens = PackedTokens(np.empty(count, int32), np.empty(count, int32), np.zeros(positions + 1, int32))
    token = 0
    for position in range(positions):
        for utterance in range(len(ids)):
            if position < lengths[utterance]:
                tokens.ids[token] = ids[utterance, position]
                tokens.utterances[token] = utterance
                token += 1
        tokens.offsets[position + 1] = token
    return tokens


def create_tape(lstm: LSTMParameters, tokens: PackedTokens) -> Tape:
    inputs, gates = lstm.weights.shape
    cells = gates // 4
    return Tape(*(np.empty((len(tokens.ids), size), float32) for size in (inputs, gates, cells, cells, cells)))


@kernel
def run_forward_pass(
    lstm: LSTMParameters, tokens: PackedTokens, state: LSTMState, tape: Tape, first: int, last: int
) -> None:
    """Run the positions in `range(first, last)`, updating `state` and `tape`."""
    inputs, gates, previous_cell, tanh_cell, hidden = tape
    embeddings, (state_hidden, state_cell) = lstm.embeddings, state
    embedding, cells = embeddings.shape[1], hidden.shape[1]
    by_gate = gates.reshape(-1, 4, cells)
    for position in range(first, last):
        start, stop = tokens.offsets[position], tokens.offsets[position + 1]
        for token in range(start, stop):
            word, utterance = tokens.ids[token], tokens.utterances[token]
            _copy_row(embeddings[word], inputs[token])
            _copy_row(state_hidden[utterance], inputs[token, embedding:])
            inputs[token, -1] = 1
            _copy_row(state_cell[utterance], previous_cell[token])
        matmul(inputs[start:stop], lstm.weights, gates[start:stop])
        for token in range(start, stop):
            utterance = tokens.utterances[token]
            for gate in (0, 1, 3):
                for i in range(cells):
                    by_gate[token, gate, i] = sigmoid(by_gate[token, gate, i])
            for i in range(cells):
                by_gate[token, 2, i] = tanh(by_gate[token, 2, i])
            for i in range(cells):
                input_gate, forget_gate, cell_gate = by_gate[token, 0, i], by_gate[token, 1, i], by_gate[token, 2, i]
                state_cell[utterance, i] = forget_gate * previous_cell[token, i] + input_gate * cell_gate
            for i in range(cells):
                tanh_cell[token, i] = tanh(state_cell[utterance, i])
                hidden[token, i] = by_gate[token, 3, i] * tanh_cell[token, i]
            _copy_row(hidden[token], state_hidden[utterance])


@kernel
def run_backward_pass(
    lstm: LSTMParameters, tokens: PackedTokens, tape: Tape, grad_outputs: Float32Array, grad_state: LSTMState
) -> tuple[Float32Array, Float32Array]:
    """Return the gradients of the weights and of each token's inputs, which start with its embedding.

    `grad_outputs` is the gradient that each token's hidden state gets from outside the LSTM. `grad_state` is that of
    the final state, and becomes that of the starting state.
    """
    inputs, gates, previous_cell, tanh_cell, _ = tape
    grad_hidden, grad_cell = grad_state
    embedding, cells = lstm.embeddings.shape[1], tanh_cell.shape[1]
    # Products are fastest with rows that fill whole vectors.
    width = (embedding + cells + 15) // 16 * 16
    transposed = np.zeros((4 * cells, width), float32)
    for gate in range(4 * cells):
        for i in range(embedding + cells):
            transposed[gate, i] = lstm.weights[i, gate]
    grad_inputs, grad_gates = np.empty((len(inputs), width), float32), np.empty_like(gates)
    by_gate, grad_by_gate = gates.reshape(-1, 4, cells), grad_gates.reshape(-1, 4, cells)
    for position in range(len(tokens.offsets) - 2, -1, -1):
        start, stop = tokens.offsets[position], tokens.offsets[position + 1]
        for token in range(start, stop):
            utterance = tokens.utterances[token]
            # A loop that wrote the gradients of two gates would not be compiled to vector instructions.
            for i in range(cells):
                output_gate, activated_cell = by_gate[token, 3, i], tanh_cell[token, i]
                grad = grad_hidden[utterance, i] + grad_outputs[token, i]
                grad_by_gate[token, 3, i] = grad * activated_cell * output_gate * (ONE - output_gate)
                grad_cell[utterance, i] += grad * output_gate * (ONE - activated_cell * activated_cell)
            for i in range(cells):
                input_gate, cell_gate, grad = by_gate[token, 0, i], by_gate[token, 2, i], grad_cell[utterance, i]
                grad_by_gate[token, 0, i] = grad * cell_gate * input_gate * (ONE - input_gate)
            for i in range(cells):
                input_gate, cell_gate, grad = by_gate[token, 0, i], by_gate[token, 2, i], grad_cell[utterance, i]
                grad_by_gate[token, 2, i] = grad * input_gate * (ONE - cell_gate * cell_gate)
            for i in range(cells):
                forget_gate, grad = by_gate[token, 1, i], grad_cell[utterance, i]
                grad_by_gate[token, 1, i] = grad * previous_cell[token, i] * forget_gate * (ONE - forget_gate)
                grad_cell[utterance, i] = grad * forget_gate
        matmul(grad_gates[start:stop], transposed, grad_inputs[start:stop])
        for token in range(start, stop):
            _copy_row(grad_inputs[token, embedding : embedding + cells], grad_hidden[tokens.utterances[token]])
    grad_weights = np.empty_like(lstm.weights)
    matmul(inputs.T, grad_gates, grad_weights)
    return grad_weights, grad_inputs


@kernel
def update_lstm(
    lstm: LSTMParameters,
    ids: Indices,
    grad_weights: Float32Array,
    grad_inputs: Float32Array,
    step: int,
    learning_rate: float32,
) -> None:
    """Apply RMSprop to the weights, and to the embeddings of the words that were read."""
    apply_rmsprop(lstm.weights.ravel(), lstm.squares.ravel(), grad_weights.ravel(), learning_rate)
    apply_sparse_rmsprop(
        lstm.embeddings, lstm.embedding_squares, lstm.last_update_step, ids, grad_inputs, step, learning_rate
    )


@kernel
def _copy_row(source: Float32Array, destination: Float32Array) -> None:
    """This is several times faster than numba's assignment to a slice."""
    for i in range(len(source)):
        destination[i] = source[i]
