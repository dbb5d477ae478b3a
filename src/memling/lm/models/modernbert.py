"""ModernBERT (Warner et al. 2024): rotary positions, a norm before each block, gated units and no biases.

Every layer attends to the whole line or passage. None has ModernBERT's local window.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from memling.lm.models.base import Encoder, TransformerConfig
from memling.lm.models.layers import (
    LayerNorm,
    Linear,
    apply_dropout,
    apply_rotary,
    compute_attention,
    compute_rotary_embeddings,
    split_heads,
)


class ModernBert(Encoder):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        width, epsilon = config.width, config.norm_epsilon
        self.embedding_norm = LayerNorm(width, epsilon, bias=False)
        self.layers = nn.ModuleList(ModernBertLayer(config, index) for index in range(config.layers))
        self.final_norm = LayerNorm(width, epsilon, bias=False)
        self.head = Linear(width, width, bias=False)
        self.head_norm = LayerNorm(width, epsilon, bias=False)

    @staticmethod
    def get_default_inner_width(width: int) -> int:
        # A gated layer has three matrices for RoBERTa's two, so 8/3 of the width gives it as many parameters.
        return 8 * math.ceil(width / 3)

    @torch.no_grad()
    def initialize_weights(self, seed: int) -> None:
        super().initialize_weights(seed)
        for name, parameter in self.named_parameters():
            if name.endswith(("out_proj.weight", "down_proj.weight", "head.weight")):
                parameter.div_(math.sqrt(2 * len(self.layers)))

    def embed_tokens(self, input_ids: Tensor, position_ids: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        rotary = compute_rotary_embeddings(position_ids, self.config.width // self.config.heads)
        return functional.embedding(input_ids, self.word_embeddings), rotary

    def forward(
        self, input_ids: Tensor, selected: Tensor, position_ids: Tensor | None = None, causal: Tensor | None = None
    ) -> Tensor:
        return self.final_norm(super().forward(input_ids, selected, position_ids, causal))


class ModernBertLayer(nn.Module):
    def __init__(self, config: TransformerConfig, index: int) -> None:
        super().__init__()
        width, epsilon = config.width, config.norm_epsilon
        self.heads = config.heads
        self.dropout_p = config.dropout
        # The first layer's input has just passed the embeddings' norm.
        self.attention_norm = nn.Identity() if index == 0 else LayerNorm(width, epsilon, bias=False)
        self.qkv_proj = Linear(width, 3 * width, bias=False)
        self.out_proj = Linear(width, width, bias=False)
        self.mlp_norm = LayerNorm(width, epsilon, bias=False)
        self.up_proj = Linear(width, 2 * config.inner_width, bias=False)
        self.down_proj = Linear(config.inner_width, width, bias=False)

    def forward(
        self,
        hidden: Tensor,
        row_count: int,
        attention_mask: Tensor | None,
        selected: Tensor | None,
        cos: Tensor,
        signed_sin: Tensor,
    ) -> Tensor:
        """`hidden` has the tokens of all rows along its first axis. With `selected`, only those are returned."""
        dropout_p = self.dropout_p if self.training else 0.0
        query, key, value = split_heads(self.qkv_proj(self.attention_norm(hidden)), row_count, self.heads)
        query = apply_rotary(query, cos, signed_sin)
        key = apply_rotary(key, cos, signed_sin)
        context = compute_attention(query, key, value, attention_mask, dropout_p).transpose(1, 2).reshape(hidden.shape)
        if selected is not None:
            hidden = hidden.index_select(0, selected)
            context = context.index_select(0, selected)
        hidden = hidden + apply_dropout(self.out_proj(context), dropout_p)
        inputs, gate = self.up_proj(self.mlp_norm(hidden)).chunk(2, -1)
        return hidden + self.down_proj(apply_dropout(functional.gelu(inputs) * gate, dropout_p))
