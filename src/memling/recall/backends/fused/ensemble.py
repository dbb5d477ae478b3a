"""Many LSTM encoder-decoders in one set of tensors.

The first axis of every tensor is the model. Smaller models are padded with cells whose weights are
zero. Such a cell gives no output and gets no gradient, so its weights stay zero without a mask.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from memling.compute.matmul import linear
from memling.recall.backends.fused import kernels
from memling.recall.backends.fused.layout import DeviceBatch, round_up
from memling.recall.backends.fused.lstm import LSTMPass, LSTMWeights, PackedSteps, project_inputs, run_lstm_step
from memling.recall.data.batch import MARKER_ID
lazy from memling.recall.backends.fused.kernels.lstm import TritonPass

SIDES = ("encoder", "decoder")
CELLS_PER_TILE, WORDS_PER_TILE = 16, 128
PADDING_BIAS = -1e4
"""The bias of the padding words in the vocabulary's last tile, which makes their probability exactly zero."""


@dataclass
class EncoderOutput:
    lstm: LSTMPass
    words: Tensor
    """The packed words, even if the encoder's input was chunks."""
    lengths: Tensor
    """The number of words in each utterance."""
    embedding_rows: Tensor
    last_tokens: Tensor
    """The index that gathers `hidden` and `cell`, the final states, from those of the pass."""
    hidden: Tensor
    cell: Tensor


@dataclass
class ForwardPass:
    """A pass up to the output layer, with the tokens that have a target moved to the front."""

    encoded: EncoderOutput
    decoder: LSTMPass
    embedding_rows: Tensor
    """The embedding rows of the encoder's inputs, followed by those of the decoder's."""
    target_tokens: Tensor
    """The index that gathers `states` from the decoder's."""
    states: Tensor
    targets: Tensor
    is_target: Tensor
    """1 where a token has a target, and 0 for padding."""


class Ensemble:
    def __init__(
        self, models: Sequence[Mapping[str, Tensor]], device: torch.device, padded_length: int | None = None
    ) -> None:
        """Each model is given by its weights, under the names with which they are saved.

        If there is a `padded_length`, the encoder reads that many positions of every row, padding and all.
        """
        self.device = device
        self.padded_length = padded_length
        self.capacities = [model["output.weight"].shape[1] for model in models]
        self.vocab_size = len(models[0]["output.bias"])
        encoder_rows, embedding = models[0]["encoder.embedding"].shape
        # The last cell is reserved. Its state is set to 1, so that its output weights act as the bias.
        self.cells = round_up(max(self.capacities) + 1, CELLS_PER_TILE)

        shapes: dict[str, tuple[int, ...]] = {"embeddings": (len(SIDES), encoder_rows, embedding)}
        for side in SIDES:
            shapes[f"{side}.input"] = (4 * self.cells, embedding)
            shapes[f"{side}.recurrent"] = (4 * self.cells, self.cells)
            shapes[f"{side}.bias"] = (4 * self.cells,)
        shapes["output"] = (round_up(self.vocab_size, WORDS_PER_TILE), self.cells)
        dtype = models[0]["output.bias"].dtype
        self.weights = {
            name: torch.zeros(len(models), *shape, dtype=dtype, device=device) for name, shape in shapes.items()
        }
        if device.type == "cpu":
            # This is how its gradient is laid out, which saves a transposition at each step.
            self.weights["output"] = self.weights["output"].mT.contiguous().mT
        self.weights["output"][:, self.vocab_size :, -1] = PADDING_BIAS
        for index, model in enumerate(models):
            for name, view in self.get_model_views(index, self.weights).items():
                view.copy_(model[name].view(view.shape))
        self._first_rows = torch.arange(len(models) * len(SIDES), device=device).view(-1, len(SIDES)) * encoder_rows

    def __len__(self) -> int:
        return len(self.capacities)

    def copy_model_weights(self, index: int) -> dict[str, Tensor]:
        """Return a copy of the weights of model `index`, with the names and shapes that the constructor takes."""
        weights = self.get_model_views(index, self.weights)
        for side in SIDES:
            for part in LSTMWeights._fields:
                weights[f"{side}.{part}"] = weights[f"{side}.{part}"].flatten(0, 1)
        return {name: tensor.clone() for name, tensor in weights.items()}

    def get_model_views(self, index: int, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return views of model `index` in `tensors`, which are shaped like `weights`. The gates get their own axis."""
        hidden = self.capacities[index]
        output = tensors["output"][index, : self.vocab_size]
        views = {"output.weight": output[:, :hidden], "output.bias": output[:, -1]}
        for side, embedding in zip(SIDES, tensors["embeddings"][index], strict=True):
            views[f"{side}.embedding"] = embedding if side == "encoder" else embedding[: self.vocab_size]
            for part in LSTMWeights._fields:
                views[f"{side}.{part}"] = tensors[f"{side}.{part}"][index].unflatten(0, (4, -1))[:, :hidden]
            views[f"{side}.recurrent"] = views[f"{side}.recurrent"][..., :hidden]
        return views

    def forward(self, batch: DeviceBatch, teacher_forcing: bool = True) -> ForwardPass:
        layout = batch.layout
        encoded = self._encode_batch(batch)
        if teacher_forcing:
            decoder_inputs = encoded.words
        else:
            decoder_inputs = torch.cat(
                [logits.argmax(2) for logits in self._decode_greedy(encoded, layout.encoder.widths)], 1
            )
        rows, inputs = self._lookup_embeddings(
            "decoder", nn.functional.pad(decoder_inputs, (layout.utterances, 0), value=MARKER_ID)
        )
        decoder = self._run_lstm("decoder", inputs, layout.decoder, encoded.hidden, encoded.cell)

        lengths = encoded.lengths[:, layout.utterance]
        is_target = (layout.position <= lengths) & (lengths > 0)
        order = is_target.argsort(dim=1, descending=True, stable=True)[:, : layout.extent.targets]
        target_tokens = order[..., None].expand(-1, -1, self.cells)
        states = decoder.hidden.gather(1, target_tokens)
        states[..., -1] = 1
        return ForwardPass(
            encoded=encoded,
            decoder=decoder,
            embedding_rows=torch.cat([encoded.embedding_rows, rows], 1),
            target_tokens=target_tokens,
            states=states,
            targets=batch.words[:, layout.utterance, layout.position].gather(1, order).long()[..., None],
            is_target=is_target.gather(1, order)[..., None].to(states.dtype),
        )

    def compute_log_probs(self, batch: DeviceBatch) -> Tensor:
        forward = self.forward(batch)
        logits = apply_batched_linear(forward.states, self.weights["output"])
        packed = logits.log_softmax(2).gather(2, forward.targets) * forward.is_target
        shape, layout = batch.words.shape, batch.layout
        padded_index = (layout.utterance * shape[2] + layout.position)[forward.target_tokens[..., 0]]
        return packed.new_zeros(shape).flatten(1).scatter_(1, padded_index, packed[..., 0]).view(shape)

    def decode_greedy(self, batch: DeviceBatch) -> Iterator[Tensor]:
        _, utterances, columns = batch.words.shape
        return self._decode_greedy(self._encode_batch(batch), [utterances] * (columns - 1))

    def _encode_batch(self, batch: DeviceBatch) -> EncoderOutput:
        layout = batch.layout
        words, lengths = layout.pack(batch.words), layout.compute_lengths(batch.words)
        if self.padded_length is not None:
            padded = batch.words if batch.units is None else batch.units
            encoder_inputs = padded[:, : layout.utterances, : self.padded_length].mT.flatten(1)
            steps, encoder_lengths = (
                layout.build_padded_steps(self.padded_length),
                torch.full_like(lengths, self.padded_length),
            )
        elif batch.units is None:
            encoder_inputs, steps, encoder_lengths = words, layout.encoder, lengths
        else:
            encoder_inputs, steps, encoder_lengths = (
                layout.pack(batch.units),
                layout.encoder,
                layout.compute_lengths(batch.units),
            )
        rows, inputs = self._lookup_embeddings("encoder", encoder_inputs)
        zeros = inputs.new_zeros(len(self), layout.utterances, self.cells)
        lstm = self._run_lstm("encoder", inputs, steps, zeros, zeros)
        last = layout.find_last_tokens(steps, encoder_lengths)[..., None].expand_as(zeros)
        return EncoderOutput(lstm, words, lengths, rows, last, lstm.hidden.gather(1, last), lstm.cells.gather(1, last))

    def _decode_greedy(self, encoded: EncoderOutput, widths: Sequence[int]) -> Iterator[Tensor]:
        """Yield the logits at each position for its first `widths` utterances, feeding back the most probable word."""
        weights = self._get_lstm_weights("decoder")
        hidden, cell = encoded.hidden, encoded.cell
        words = torch.full(hidden.shape[:2], MARKER_ID, device=self.device)
        for width in widths:
            _, inputs = self._lookup_embeddings("decoder", words[:, :width])
            projection = project_inputs(weights, inputs)
            hidden, cell, _, _ = run_lstm_step(projection, weights.recurrent, hidden[:, :width], cell[:, :width])
            logits = apply_batched_linear(nn.functional.pad(hidden[..., :-1], (0, 1), value=1), self.weights["output"])
            yield logits
            words = logits.argmax(2)

    def _get_lstm_weights(self, side: str) -> LSTMWeights:
        return LSTMWeights(*(self.weights[f"{side}.{part}"] for part in LSTMWeights._fields))

    def _run_lstm(self, side: str, inputs: Tensor, steps: PackedSteps, hidden: Tensor, cell: Tensor) -> LSTMPass:
        if kernels.is_supported(self.device, self.cells):
            return TritonPass(self._get_lstm_weights(side), inputs, steps, hidden, cell)
        return LSTMPass(self._get_lstm_weights(side), inputs, steps, hidden, cell)

    def _lookup_embeddings(self, side: str, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ids' rows among all the embeddings of the ensemble, and their embeddings."""
        rows = ids + self._first_rows[:, SIDES.index(side), None]
        return rows, nn.functional.embedding(rows, self.weights["embeddings"].flatten(0, 2))


def apply_batched_linear(inputs: Tensor, weights: Tensor) -> Tensor:
    """`inputs @ weights.T` for each model."""
    if inputs.is_cuda:
        return inputs @ weights.mT
    outputs = [linear(inputs[index], weights[index]) for index in range(len(inputs))]
    return outputs[0][None] if len(outputs) == 1 else torch.stack(outputs)
