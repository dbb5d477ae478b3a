"""The paper's LSTMs with global attention (Luong, Pham and Manning, 2015), by their "general" score.

The decoder attends to the encoder's state after every word, so an utterance need not fit into one vector.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from memling.recall.models.base import RecallModel
from memling.recall.models.initialisation import initialise_linear, initialise_recurrent


class AttentionState(NamedTuple):
    hidden_and_cell: tuple[Tensor, Tensor]
    memory: Tensor
    """The encoder's hidden state after each word, as utterances by positions by cells."""
    is_padding: Tensor


class AttentionModel(RecallModel):
    """The encoder and the decoder are each a single-layer LSTM, and the decoder attends to the encoder's outputs."""

    def __init__(self, vocab_size: int, embedding_dim: int, hidden_size: int) -> None:
        super().__init__(vocab_size, embedding_dim, hidden_size)
        self.encoder = nn.LSTM(embedding_dim, hidden_size, batch_first=True)
        self.decoder = nn.LSTM(embedding_dim, hidden_size, batch_first=True)
        self.query = nn.Linear(hidden_size, hidden_size)
        self.combine = nn.Linear(2 * hidden_size, hidden_size)

    def encode(self, words: Tensor, lengths: Tensor) -> AttentionState:
        packed = pack_padded_sequence(self.encoder_embedding(words), lengths, batch_first=True, enforce_sorted=False)
        outputs, hidden_and_cell = self.encoder(packed)
        memory, _ = pad_packed_sequence(outputs, batch_first=True)
        is_padding = torch.arange(memory.shape[1]) >= lengths[:, None]
        return AttentionState(hidden_and_cell, memory, is_padding.to(words.device))

    def decode(self, state: AttentionState, previous_words: Tensor) -> tuple[Tensor, AttentionState]:
        hidden, hidden_and_cell = self.decoder(self.decoder_embedding(previous_words), state.hidden_and_cell)
        scores = self.query(hidden) @ state.memory.mT
        attention = scores.masked_fill(state.is_padding[:, None], -torch.inf).softmax(2)
        context = attention @ state.memory
        combined = torch.tanh(self.combine(torch.cat([context, hidden], 2)))
        return combined, state._replace(hidden_and_cell=hidden_and_cell)

    def state_vector(self, state: AttentionState) -> Tensor:
        """The hidden state and the cell state after the last word, as for the LSTM."""
        return super().state_vector(state.hidden_and_cell)

    def initialise(self) -> None:
        super().initialise()
        initialise_recurrent(self.encoder)
        initialise_recurrent(self.decoder)
        initialise_linear(self.query)
        initialise_linear(self.combine)
