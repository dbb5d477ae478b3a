"""RoBERTa (Liu et al. 2019): learned positions, and a norm after each block."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from memling.lm.models.base import Encoder, TransformerConfig
from memling.lm.models.layers import LayerNorm, Linear, apply_dropout, compute_attention, split_heads


class Roberta(Encoder):
    """RoBERTa's position embeddings, layers and head. Preset `paper` has the sizes of RoBERTa-base (CogMemLM, A.4).

    `Encoder`, in base.py, has the rest: the word embeddings, `forward`, and the output layer that follows the head.
    """

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        width, epsilon = config.width, config.norm_epsilon
        positions = self.get_first_position(config.pad_id) + config.max_tokens
        self.position_embeddings = nn.Parameter(torch.empty(positions, width))
        self.token_type_embeddings = nn.Parameter(torch.empty(1, width))
        self.embedding_norm = LayerNorm(width, epsilon)
        self.layers = nn.ModuleList(RobertaLayer(config) for _ in range(config.layers))
        self.head = Linear(width, width)
        self.head_norm = LayerNorm(width, epsilon)

    @staticmethod
    def get_default_inner_width(width: int) -> int:
        return 4 * width

    @staticmethod
    def get_first_position(pad_id: int) -> int:
        # As in Transformers, the positions start after the padding id.
        return pad_id + 1

    def embed_tokens(self, input_ids: Tensor, position_ids: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        position_ids = position_ids + self.get_first_position(self.config.pad_id)
        positions = functional.embedding(position_ids, self.position_embeddings)
        words = functional.embedding(input_ids, self.word_embeddings)
        # The positions are added here, so the layers need no embeddings of them, as ModernBERT's do.
        return words + (positions + self.token_type_embeddings[0]), ()


class RobertaLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width, epsilon = config.width, config.norm_epsilon
        self.heads = config.heads
        self.dropout_p = config.dropout
        self.qkv_proj = Linear(width, 3 * width)
        self.out_proj = Linear(width, width)
        self.attention_norm = LayerNorm(width, epsilon)
        self.up_proj = Linear(width, config.inner_width)
        self.down_proj = Linear(config.inner_width, width)
        self.mlp_norm = LayerNorm(width, epsilon)

    def forward(self, hidden: Tensor, row_count: int, attention_mask: Tensor | None, selected: Tensor | None) -> Tensor:
        """`hidden` has the tokens of all rows along its first axis. With `selected`, only those are returned."""
        dropout_p = self.dropout_p if self.training else 0.0
        query, key, value = split_heads(self.qkv_proj(hidden), row_count, self.heads)
        context = compute_attention(query, key, value, attention_mask, dropout_p).transpose(1, 2).reshape(hidden.shape)
        if selected is not None:
            hidden = hidden.index_select(0, selected)
            context = context.index_select(0, selected)
        hidden = self.attention_norm(hidden + apply_dropout(self.out_proj(context), dropout_p))
        mlp_output = self.down_proj(functional.gelu(self.up_proj(hidden)))
        return self.mlp_norm(hidden + apply_dropout(mlp_output, dropout_p))
