"""Llama (Touvron et al. 2023): causal attention, rotary positions, an RMS norm before each block, and gated units.

The output weights are the word embeddings. Transformers' Llama drops only attention weights. This one also drops the
embeddings and each block's output while it trains, since it passes over a small corpus many times.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from memling.lm.models.base import Transformer, TransformerConfig
from memling.lm.models.layers import (
    Linear,
    RMSNorm,
    apply_dropout,
    apply_rotary,
    compute_attention,
    compute_rotary_embeddings,
    split_heads,
)
from memling.lm.models.modernbert import ModernBert
from memling.lm.models.prefix_trees import build_tree_inputs


class Llama(Transformer):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.embedding_norm = nn.Identity()
        self.layers = nn.ModuleList(LlamaLayer(config) for _ in range(config.layers))
        self.final_norm = RMSNorm(config.width, config.norm_epsilon)

    @staticmethod
    def get_default_inner_width(width: int) -> int:
        return ModernBert.get_default_inner_width(width)

    def embed_tokens(self, input_ids: Tensor, position_ids: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        rotary = compute_rotary_embeddings(position_ids, self.config.width // self.config.heads)
        return functional.embedding(input_ids, self.word_embeddings), rotary

    def forward(
        self, input_ids: Tensor, selected: Tensor, position_ids: Tensor | None = None, causal: Tensor | None = None
    ) -> Tensor:
        """Attend causally in every row, unless `causal` is given."""
        if position_ids is None:
            position_ids = torch.arange(input_ids.shape[1], device=input_ids.device)[None]
        if causal is None:
            causal = torch.ones_like(position_ids[:, 0], dtype=torch.bool)
        return self.final_norm(super().forward(input_ids, selected, position_ids, causal))

    def compute_tree_states(self, input_ids: Tensor, selected: Tensor, depths: Tensor) -> Tensor:
        """As `forward`, where each row is a tree of texts (see prefix_trees.py)."""
        return self.final_norm(self.run_layers(input_ids, selected, **build_tree_inputs(depths)))

    def compute_logits(self, hidden: Tensor) -> Tensor:
        return self.apply_output_layer(hidden)


class LlamaLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width, epsilon = config.width, config.norm_epsilon
        self.heads = config.heads
        self.dropout_p = config.dropout
        self.attention_norm = RMSNorm(width, epsilon)
        self.qkv_proj = Linear(width, 3 * width, bias=False)
        self.out_proj = Linear(width, width, bias=False)
        self.mlp_norm = RMSNorm(width, epsilon)
        self.up_proj = Linear(width, 2 * config.inner_width, bias=False)
        self.down_proj = Linear(config.inner_width, width, bias=False)

    def forward(
        self, hidden: Tensor, row_count: int, attention_mask: Tensor, selected: Tensor | None, *rotary: Tensor
    ) -> Tensor:
        """`hidden` has the tokens of all rows along its first axis. With `selected`, only those are returned."""
        dropout_p = self.dropout_p if self.training else 0.0
        query, key, value = split_heads(self.qkv_proj(self.attention_norm(hidden)), row_count, self.heads)
        context = compute_attention(
            apply_rotary(query, *rotary), apply_rotary(key, *rotary), value, attention_mask, dropout_p
        )
        context = context.transpose(1, 2).reshape(hidden.shape)
        if selected is not None:
            hidden = hidden.index_select(0, selected)
            context = context.index_select(0, selected)
        hidden = hidden + apply_dropout(self.out_proj(context), dropout_p)
        gate, inputs = self.up_proj(self.mlp_norm(hidden)).chunk(2, -1)
        return hidden + apply_dropout(self.down_proj(functional.silu(gate) * inputs), dropout_p)
