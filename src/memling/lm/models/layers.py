"""The building blocks of the native models. Each one that names a PyTorch function is a faster form of it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from memling.compute.matmul import linear

INT16_VALUES = 2**16
ROPE_THETA = 10_000.0


class Linear(nn.Module):
    """`nn.Linear` for two-dimensional inputs. `Transformer.initialize_weights` initializes its weights."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(out_features, in_features))
        self.bias = nn.Parameter(torch.zeros(out_features)) if bias else None

    def forward(self, hidden: Tensor) -> Tensor:
        return linear(hidden, self.weight, self.bias)


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        # Under autocast the result would be fp32, which doubles the memory traffic of all that follows.
        return super().forward(input).to(input.dtype)


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        # PyTorch has no fused kernel for an input and a weight of different types.
        return functional.rms_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.eps).to(x.dtype)


def split_heads(projected: Tensor, row_count: int, heads: int) -> list[Tensor]:
    """Return the queries, keys and values, each as rows by heads by tokens by a head's width."""
    tokens = len(projected) // row_count
    parts = projected.view(row_count, tokens, 3, heads, -1).unbind(2)
    return [part.transpose(1, 2) for part in parts]


def compute_attention(
    query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, dropout_p: float
) -> Tensor:
    """`scaled_dot_product_attention`, with an additive mask."""
    # A CPU has no fused kernel with dropout, and the gradient of its fused kernel is slow in bf16.
    if not query.is_cpu or (dropout_p == 0 and query.dtype != torch.bfloat16):
        return functional.scaled_dot_product_attention(query, key, value, attention_mask, dropout_p)
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    if attention_mask is not None:
        scores += attention_mask
    return apply_dropout(scores.softmax(-1), dropout_p) @ value


def apply_dropout(values: Tensor, p: float) -> Tensor:
    """`functional.dropout`. On a CPU it draws 16 random bits for each value, where PyTorch draws 64 on one thread."""
    if p == 0 or not values.is_cpu:
        return functional.dropout(values, p, training=p > 0)
    bits = torch.empty(math.ceil(values.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
    # A value is dropped if its draw is among the lowest of the possible ones.
    dropped = round(p * INT16_VALUES)
    keep = draws.ge_(torch.iinfo(torch.int16).min + dropped).to(values.dtype)
    return values * keep.mul_(INT16_VALUES / (INT16_VALUES - dropped))


def compute_rotary_embeddings(position_ids: Tensor, head_dim: int) -> tuple[Tensor, Tensor]:
    """Return the `cos` and `signed_sin` of each position (Su et al. 2021), for `apply_rotary`."""
    even_dims = torch.arange(0, head_dim, 2, device=position_ids.device)
    inv_freq = torch.exp(even_dims * (-math.log(ROPE_THETA) / head_dim))
    angles = position_ids[:, None, :, None] * inv_freq
    cos, sin = angles.cos(), angles.sin()
    return cos.tile(2), torch.cat([-sin, sin], -1)


def apply_rotary(vectors: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    """Rotate queries or keys by their positions. `signed_sin` carries the minus sign of Transformers' `rotate_half`."""
    halves_swapped = vectors.roll(vectors.shape[-1] // 2, -1)
    return torch.addcmul(vectors * cos, halves_swapped, signed_sin).to(vectors.dtype)
