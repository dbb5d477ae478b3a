"""The `RecallTrainer` that trains by compiled loops. It inherits evaluation and saving from `FusedTrainer`."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor

from memling.compute.matmul import get_matmul_dtype
from memling.recall.backends.fused.compiled.arithmetic import Float32Array
from memling.recall.backends.fused.compiled.lstm import (
    LSTMParameters,
    LSTMState,
    PackedTokens,
    Tape,
    create_tape,
    pack_tokens,
    run_backward_pass,
    run_forward_pass,
    update_lstm,
)
from memling.recall.backends.fused.compiled.output import OutputLayer
from memling.recall.backends.fused.ensemble import SIDES
from memling.recall.backends.fused.trainer import FusedTrainer
from memling.recall.data.batch import MARKER_ID, UtteranceBatch, drop_empty_rows
from memling.recall.settings import RecallSettings


class CompiledTrainer(FusedTrainer):
    """The default trainer of `LSTMModel` on a CPU. `PlainTrainer.train` is the reference implementation."""

    def train(self, batches: UtteranceBatch) -> None:
        step_count = int(self.optimiser.step_count)
        for index in range(len(self.ensemble)):
            self._train_model(index, batches[:, index], step_count)
        self.optimiser.step_count += len(batches)

    def _train_model(self, index: int, batches: UtteranceBatch, step_count: int) -> None:
        settings = self.optimiser.settings
        weights = {name: tensor[index] for name, tensor in self.ensemble.weights.items()}
        squares = {name: tensor[index] for name, tensor in self.optimiser.moments["squares"].items()}
        encoder, decoder = (
            LSTMParameters(
                weights=_stack_lstm(weights, side),
                squares=_stack_lstm(squares, side),
                embeddings=weights["embeddings"][side_index].numpy(),
                embedding_squares=squares["embeddings"][side_index].numpy(),
                last_update_step=self.optimiser.last_update_step[index, side_index].numpy(),
            )
            for side_index, side in enumerate(SIDES)
        )
        output = OutputLayer(
            weights["output"].T.numpy(),
            squares["output"].T.numpy(),
            hidden_size=self.ensemble.capacities[index],
            vocab_size=self.ensemble.vocab_size,
            max_tokens=int(np.count_nonzero(batches.words, (1, 2)).max()) + batches.words.shape[1],
            dtype=get_matmul_dtype(settings.precision, self.device),
        )
        for step in range(len(batches)):
            _train_step(encoder, decoder, output, batches[step], step_count + step + 1, settings)
        for side, lstm in zip(SIDES, (encoder, decoder), strict=True):
            _unstack_lstm(lstm.weights, weights, side)
            _unstack_lstm(lstm.squares, squares, side)


def _train_step(
    encoder: LSTMParameters,
    decoder: LSTMParameters,
    output: OutputLayer,
    batch: UtteranceBatch,
    step: int,
    settings: RecallSettings,
) -> None:
    """Run the forward and backward passes on `batch`, and update all the weights."""
    batch = drop_empty_rows(batch)
    encoder_lengths = (batch.encoder_ids != MARKER_ID).sum(1, dtype=int32)
    if settings.encoder_padding:
        encoder_lengths[:] = settings.max_words
    encoder_inputs = pack_tokens(batch.encoder_ids, encoder_lengths)
    # The decoder is fed the start marker and then the words. Its targets are the words and then the end marker.
    target_lengths = (batch.words != MARKER_ID).sum(1, dtype=int32) + int32(1)
    targets = pack_tokens(batch.words, target_lengths)
    decoder_inputs = pack_tokens(np.roll(batch.words, 1, axis=1), target_lengths)

    state_shape = (2, len(batch), decoder.weights.shape[1] // 4)
    state = LSTMState(*np.zeros(state_shape, float32))
    encoder_tape, decoder_tape = create_tape(encoder, encoder_inputs), create_tape(decoder, decoder_inputs)
    run_forward_pass(encoder, encoder_inputs, state, encoder_tape, 0, len(encoder_inputs.offsets) - 1)
    if settings.teacher_forcing:
        run_forward_pass(decoder, decoder_inputs, state, decoder_tape, 0, len(decoder_inputs.offsets) - 1)
        output.predict(decoder_tape.hidden, targets.ids, 0, len(decoder_inputs.ids))
    else:
        _decode_without_teacher_forcing(decoder, output, decoder_inputs, targets, state, decoder_tape)

    learning_rate = float32(settings.learning_rate)
    grad_hidden = output.backward_and_update(decoder_tape.hidden, learning_rate)
    grad_state = LSTMState(*np.zeros(state_shape, float32))
    update_lstm(
        decoder,
        decoder_inputs.ids,
        *run_backward_pass(decoder, decoder_inputs, decoder_tape, grad_hidden, grad_state),
        step,
        learning_rate,
    )
    no_outputs = np.zeros_like(encoder_tape.hidden)
    update_lstm(
        encoder,
        encoder_inputs.ids,
        *run_backward_pass(encoder, encoder_inputs, encoder_tape, no_outputs, grad_state),
        step,
        learning_rate,
    )


def _decode_without_teacher_forcing(
    decoder: LSTMParameters,
    output: OutputLayer,
    decoder_inputs: PackedTokens,
    targets: PackedTokens,
    state: LSTMState,
    tape: Tape,
) -> None:
    """Decode one position at a time, overwriting `decoder_inputs` with the decoder's most probable words."""
    last_words = np.full(len(state.hidden), MARKER_ID, int32)
    for position, (start, stop) in enumerate(pairwise(decoder_inputs.offsets.tolist())):
        utterances = decoder_inputs.utterances[start:stop]
        decoder_inputs.ids[start:stop] = last_words[utterances]
        run_forward_pass(decoder, decoder_inputs, state, tape, position, position + 1)
        last_words[utterances] = output.predict(tape.hidden, targets.ids, start, stop)


def _stack_lstm(tensors: Mapping[str, Tensor], side: str) -> Float32Array:
    """Return a copy of an LSTM's three weight tensors as one matrix, so that one product gives its gates."""
    return torch.cat(_get_lstm_parts(tensors, side)).numpy()


def _unstack_lstm(stacked: Float32Array, tensors: Mapping[str, Tensor], side: str) -> None:
    parts = _get_lstm_parts(tensors, side)
    for part, rows in zip(parts, torch.from_numpy(stacked).split([len(part) for part in parts]), strict=True):
        part.copy_(rows)


def _get_lstm_parts(tensors: Mapping[str, Tensor], side: str) -> list[Tensor]:
    return [tensors[f"{side}.input"].T, tensors[f"{side}.recurrent"].T, tensors[f"{side}.bias"][None]]
