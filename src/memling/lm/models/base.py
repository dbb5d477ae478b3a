"""The base classes of the native models, which compute only the positions that a loss or a score needs.

A *line* is one sentence of the corpus. A *row* is one sequence of a batch, and may have several lines packed into it:
`<s> a b </s> <s> c </s> <pad>`. The lines of a row do not attend to each other.

Each model computes the same function as its class in Transformers, with less work. Queries, keys and values come from
one matrix product, and everything after the last layer's attention runs on the selected tokens alone.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from memling.compute.matmul import linear
from memling.lm.models.layers import LayerNorm, Linear, apply_dropout

INITIALIZER_RANGE = 0.02
"""The standard deviation of the initial weights."""
GPU_ALIGNMENT = 64


@dataclass(frozen=True)
class TransformerConfig:
    """The sizes of a model. `inner_width` is that of the feed-forward layers."""

    vocab_size: int
    layers: int
    width: int
    heads: int
    inner_width: int
    max_tokens: int
    dropout: float = 0.1
    norm_epsilon: float = 1e-5
    pad_id: int = 1


class Transformer(nn.Module, ABC):
    """Embeddings, a stack of Transformer layers, and an output layer whose weights are the word embeddings."""

    embedding_norm: nn.Module
    layers: nn.ModuleList

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.word_embeddings = nn.Parameter(torch.empty(config.vocab_size, config.width))

    @property
    def device(self) -> torch.device:
        return self.word_embeddings.device

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @staticmethod
    @abstractmethod
    def get_default_inner_width(width: int) -> int:
        """Return the width of the feed-forward layers in a new model of this architecture."""

    @staticmethod
    def get_first_position(pad_id: int) -> int:
        """Return the position id that Transformers gives to a line's first token."""
        return 0

    @abstractmethod
    def embed_tokens(self, input_ids: Tensor, position_ids: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the tokens' embeddings, and any position embeddings that each layer needs."""

    @abstractmethod
    def compute_logits(self, hidden: Tensor) -> Tensor:
        """Return the logits for final hidden states."""

    def initialize_weights(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=INITIALIZER_RANGE, generator=generator)

    def forward(
        self, input_ids: Tensor, selected: Tensor, position_ids: Tensor | None = None, causal: Tensor | None = None
    ) -> Tensor:
        """Return the final hidden states of the selected tokens, for `compute_logits` or `compute_surprisals`.

        Args:
            input_ids: Token ids, as rows by tokens.
            selected: Indices into the flattened `input_ids`.
            position_ids: Each token's position in its line, so a line starts at each 0. By default a row is one line.
            causal: For each row of `position_ids`, whether its tokens may attend only to themselves and earlier ones.
        """
        if position_ids is None:
            position_ids = torch.arange(input_ids.shape[1], device=input_ids.device)[None]
            return self.run_layers(input_ids, selected, position_ids, attention_mask=None)
        attention_mask = build_attention_mask(position_ids, causal, self.compute_dtype)
        return self.run_layers(input_ids, selected, position_ids, attention_mask)

    @property
    def compute_dtype(self) -> torch.dtype:
        if torch.is_autocast_enabled(self.device.type):
            return torch.get_autocast_dtype(self.device.type)
        return self.word_embeddings.dtype

    def run_layers(
        self, input_ids: Tensor, selected: Tensor, position_ids: Tensor, attention_mask: Tensor | None
    ) -> Tensor:
        """Return the last layer's output for the selected tokens. The mask is added to the attention scores."""
        row_count, dtype = len(input_ids), self.compute_dtype
        hidden, position_embeddings = self.embed_tokens(input_ids, position_ids)
        position_embeddings = tuple(embedding.to(dtype) for embedding in position_embeddings)
        hidden = self.embedding_norm(hidden.flatten(0, 1)).to(dtype)
        hidden = apply_dropout(hidden, self.config.dropout if self.training else 0.0)
        *lower_layers, last_layer = self.layers
        for layer in lower_layers:
            hidden = layer(hidden, row_count, attention_mask, None, *position_embeddings)
        return last_layer(hidden, row_count, attention_mask, selected, *position_embeddings)

    def apply_output_layer(self, hidden: Tensor, bias: Tensor | None = None) -> Tensor:
        # Tensor cores need aligned sizes, so the vocabulary is padded, and the logits are sliced afterwards.
        padding = -len(self.word_embeddings) % GPU_ALIGNMENT if hidden.is_cuda else 0
        if not padding:
            return linear(hidden, self.word_embeddings, bias)
        weight = functional.pad(self.word_embeddings, (0, 0, 0, padding))
        bias = None if bias is None else functional.pad(bias, (0, padding))
        return linear(hidden, weight, bias)[:, :-padding]

    def compute_logits_at(self, input_ids: Tensor, selected: Tensor) -> Tensor:
        """Return the logits of the selected tokens, where each row is one line."""
        return self.compute_logits(self(input_ids, selected))

    def compute_surprisals(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Return each target's negative log-probability, in nats."""
        return functional.cross_entropy(self.compute_logits(hidden), targets, reduction="none")


class Encoder(Transformer):
    """A model that attends in both directions, and has BERT's head before its output layer."""

    embedding_norm: LayerNorm
    head: Linear
    head_norm: LayerNorm

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size))

    def apply_head_transform(self, hidden: Tensor) -> Tensor:
        """Apply the head's dense layer, GELU and norm, which come before the output layer."""
        return self.head_norm(functional.gelu(self.head(hidden)))

    def compute_logits(self, hidden: Tensor) -> Tensor:
        return self.apply_output_layer(self.apply_head_transform(hidden), self.output_bias)


def build_attention_mask(position_ids: Tensor, causal: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Return the additive attention mask: minus infinity where a query may not attend to a key, and otherwise 0."""
    line = (position_ids == 0).cumsum(1)
    blocked = line[:, :, None] != line[:, None, :]
    if causal is not None:
        key_is_later = torch.ones_like(blocked[0]).triu(1)
        blocked |= causal[:, None, None] & key_is_later
    # The new axis is that of the heads.
    blocked = blocked[:, None]
    return torch.zeros_like(blocked, dtype=dtype).masked_fill_(blocked, -torch.inf)
