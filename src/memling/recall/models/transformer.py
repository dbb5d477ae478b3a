"""The Transformer of Vaswani et al. (2017), with one layer on each side and no dropout.

The capacity is its width. It has a single head, so that every width is possible and all widths are alike in form.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from memling.recall.models.base import RecallModel
from memling.recall.models.initialisation import initialise_linear


class TransformerState(NamedTuple):
    memory: Tensor
    """The encoder's output for each word, as utterances by positions by cells."""
    is_input: Tensor
    """False for padding, as utterances by 1 by positions."""
    decoder_inputs: Tensor
    """The decoder's inputs so far, as utterances by positions by cells."""


class AttentionBlock(nn.Module):
    """Scaled dot-product attention, with a residual connection and layer normalisation."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.query = nn.Linear(hidden_size, hidden_size)
        self.key = nn.Linear(hidden_size, hidden_size, bias=False)  # The softmax would cancel a bias.
        self.value = nn.Linear(hidden_size, hidden_size)
        self.norm = nn.LayerNorm(hidden_size)

    def forward(self, inputs: Tensor, sources: Tensor, is_visible: Tensor) -> Tensor:
        scores = self.query(inputs) @ self.key(sources).mT / math.sqrt(inputs.shape[2])
        attention = scores.masked_fill(~is_visible, -torch.inf).softmax(2)
        return self.norm(inputs + attention @ self.value(sources))


class FeedForwardBlock(nn.Module):
    """Two layers at each position, with a residual connection and layer normalisation."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(hidden_size, 4 * hidden_size), nn.ReLU(), nn.Linear(4 * hidden_size, hidden_size)
        )
        self.norm = nn.LayerNorm(hidden_size)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.norm(inputs + self.layers(inputs))


class TransformerModel(RecallModel):
    """Nothing is recurrent. The decoder attends to its previous inputs, and to all the encoder's outputs."""

    def __init__(self, vocab_size: int, embedding_dim: int, hidden_size: int) -> None:
        super().__init__(vocab_size, embedding_dim, hidden_size)
        self.encoder_projection = nn.Linear(embedding_dim, hidden_size)
        self.encoder_attention = AttentionBlock(hidden_size)
        self.encoder_feed_forward = FeedForwardBlock(hidden_size)
        self.decoder_projection = nn.Linear(embedding_dim, hidden_size)
        self.decoder_attention = AttentionBlock(hidden_size)
        self.cross_attention = AttentionBlock(hidden_size)
        self.decoder_feed_forward = FeedForwardBlock(hidden_size)

    def encode(self, words: Tensor, lengths: Tensor) -> TransformerState:
        inputs = add_position_encoding(self.encoder_projection(self.encoder_embedding(words)), first_position=0)
        is_input = (torch.arange(words.shape[1]) < lengths[:, None, None]).to(words.device)
        memory = self.encoder_feed_forward(self.encoder_attention(inputs, inputs, is_input))
        return TransformerState(memory, is_input, decoder_inputs=memory[:, :0])

    def decode(self, state: TransformerState, previous_words: Tensor) -> tuple[Tensor, TransformerState]:
        first_position = state.decoder_inputs.shape[1]
        inputs = add_position_encoding(self.decoder_projection(self.decoder_embedding(previous_words)), first_position)
        decoder_inputs = torch.cat([state.decoder_inputs, inputs], 1)
        positions = torch.arange(decoder_inputs.shape[1], device=decoder_inputs.device)
        causal_mask = positions <= positions[first_position:, None]
        hidden = self.decoder_attention(inputs, decoder_inputs, causal_mask)
        hidden = self.cross_attention(hidden, state.memory, state.is_input)
        return self.decoder_feed_forward(hidden), state._replace(decoder_inputs=decoder_inputs)

    def state_vector(self, state: TransformerState) -> Tensor:
        """The mean of the encoder's outputs over the words."""
        return state.memory[0].mean(0)

    def initialise(self) -> None:
        super().initialise()
        for layer in self.modules():
            if isinstance(layer, nn.Linear) and layer is not self.output:
                initialise_linear(layer)


def add_position_encoding(embeddings: Tensor, first_position: int) -> Tensor:
    """Scale embeddings by the root of their size, and add the sines and cosines that encode their positions."""
    _, length, hidden_size = embeddings.shape
    positions = torch.arange(first_position, first_position + length, device=embeddings.device)
    cells = torch.arange(hidden_size, device=embeddings.device)
    angles = positions[:, None] / 10_000 ** (2 * (cells // 2) / hidden_size)
    return embeddings * math.sqrt(hidden_size) + torch.where(cells % 2 == 0, angles.sin(), angles.cos())
