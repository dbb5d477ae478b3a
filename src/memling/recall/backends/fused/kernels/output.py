"""The output layer, its softmax, their gradients and RMSprop, without the logits ever reaching memory.

One kernel goes through the vocabulary for a block of tokens, and finds the softmax's denominators and the
states' gradient. The other goes through the tokens for a block of words, and updates those words' weights.
Products are in bf16, on a rounded copy of the weights; sums and the weights themselves are in fp32.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import triton
import triton.language as tl
from torch import Tensor

LOG2_E = tl.constexpr(1.4426950408889634)

# Tokens and words in a tile, warps, and pipeline stages.
STATES_TILE = (64, 128, 4, 3)
WEIGHTS_TILE = (32, 128, 4, 3)


@contextmanager
def train_output_layer(
    weight: Tensor,
    weight_bf16: Tensor,
    square: Tensor,
    states: Tensor,
    targets: Tensor,
    counts: Tensor,
    learning_rate: float,
    rho: float,
    epsilon: float,
) -> Iterator[Tensor]:
    """Yield the gradient of each model's first `counts` states, and update the weights while the block runs.

    The update is limited by memory, and the LSTM's backward pass by latency, so each hides the other.
    """
    (models, tokens, cells), words = states.shape, weight.shape[1]
    grad_states, log_sums = torch.zeros_like(states), states.new_empty(models, tokens)
    shared = (
        weight_bf16,
        states.to(weight_bf16.dtype),
        targets,
        counts,
        log_sums,
        tokens,
        words,
        cells,
        triton.next_power_of_2(cells),
    )
    *tile, warps, stages = STATES_TILE
    _grad_states_kernel[triton.cdiv(tokens, tile[0]), models](
        grad_states, *shared, *tile, num_warps=warps, num_stages=stages
    )
    *tile, warps, stages = WEIGHTS_TILE
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        _update_kernel[words // tile[1], models](
            weight, square, learning_rate, rho, epsilon, *shared, *tile, num_warps=warps, num_stages=stages
        )
    yield grad_states
    main.wait_stream(side)


@triton.jit(do_not_specialize=["tokens"])
def _grad_states_kernel(
    grad_states: tl.tensor,
    weight_bf16: tl.tensor,
    states: tl.tensor,
    targets: tl.tensor,
    counts: tl.tensor,
    log_sums: tl.tensor,
    tokens: tl.tensor,
    words: tl.tensor,
    CELLS: tl.constexpr,
    BLOCK_CELLS: tl.constexpr,
    TOKENS: tl.constexpr,
    WORDS: tl.constexpr,
) -> None:
    model, count = tl.program_id(1), tl.load(counts + tl.program_id(1))
    if tl.program_id(0) * TOKENS >= count:
        return
    index = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    token, unit = model * tokens + index, tl.arange(0, BLOCK_CELLS)[None, :]
    mask = (index < count)[:, None] & (unit < CELLS)
    state = tl.load(states + token[:, None] * CELLS + unit, mask, 0.0)
    table = weight_bf16 + model.to(tl.int64) * words * CELLS + unit
    maximum, total = tl.full((TOKENS,), -float("inf"), tl.float32), tl.zeros((TOKENS,), tl.float32)
    expected = tl.zeros((TOKENS, BLOCK_CELLS), tl.float32)
    for start in range(0, words, WORDS):
        weight = tl.load(table + (start + tl.arange(0, WORDS))[:, None] * CELLS, unit < CELLS, 0.0)
        logits = tl.dot(state, tl.trans(weight))
        new_maximum = tl.maximum(maximum, tl.max(logits, 1) * LOG2_E)
        exponentials, rescale = tl.exp2(logits * LOG2_E - new_maximum[:, None]), tl.exp2(maximum - new_maximum)
        maximum, total = new_maximum, total * rescale + tl.sum(exponentials, 1)
        expected = tl.dot(exponentials.to(weight.dtype), weight, expected * rescale[:, None])
    target_weight = tl.load(table + tl.load(targets + token, index < count, 0)[:, None] * CELLS, mask, 0.0)
    tl.store(grad_states + token[:, None] * CELLS + unit, (expected / total[:, None] - target_weight) / count, mask)
    tl.store(log_sums + token, maximum + tl.log2(total), index < count)


@triton.jit(do_not_specialize=["tokens"])
def _update_kernel(
    weights: tl.tensor,
    squares: tl.tensor,
    learning_rate: tl.tensor,
    rho: tl.tensor,
    epsilon: tl.tensor,
    weight_bf16: tl.tensor,
    states: tl.tensor,
    targets: tl.tensor,
    counts: tl.tensor,
    log_sums: tl.tensor,
    tokens: tl.tensor,
    words: tl.tensor,
    CELLS: tl.constexpr,
    BLOCK_CELLS: tl.constexpr,
    TOKENS: tl.constexpr,
    WORDS: tl.constexpr,
) -> None:
    model, count = tl.program_id(1), tl.load(counts + tl.program_id(1))
    word, unit = tl.program_id(0) * WORDS + tl.arange(0, WORDS)[:, None], tl.arange(0, BLOCK_CELLS)[None, :]
    entry = model.to(tl.int64) * words * CELLS + (word * CELLS + unit)
    weight = tl.load(weight_bf16 + entry, unit < CELLS, 0.0)
    gradient = tl.zeros((WORDS, BLOCK_CELLS), tl.float32)
    for start in range(0, count, TOKENS):
        index = start + tl.arange(0, TOKENS)
        token = model * tokens + index
        state = tl.load(states + token[:, None] * CELLS + unit, (index < count)[:, None] & (unit < CELLS), 0.0)
        total, target = tl.load(log_sums + token, index < count, 0.0), tl.load(targets + token, index < count, 0)
        probabilities = tl.exp2(tl.dot(weight, tl.trans(state)) * LOG2_E - total[None, :])
        grad_logits = tl.where(word == target.to(tl.int32)[None, :], probabilities - 1, probabilities)
        gradient = tl.dot(grad_logits.to(state.dtype), state, gradient)
    gradient /= count
    square = rho * tl.load(squares + entry, unit < CELLS, 0.0) + (1 - rho) * gradient * gradient
    updated = tl.load(weights + entry, unit < CELLS, 0.0) - learning_rate * gradient / (tl.sqrt(square) + epsilon)
    tl.store(squares + entry, square, unit < CELLS)
    tl.store(weights + entry, updated, unit < CELLS)
    tl.store(weight_bf16 + entry, updated.to(weight.dtype), unit < CELLS)
