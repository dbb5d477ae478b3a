"""Computing the log-probabilities of `Queries`, which every score uses.

layout.py arranges the rows so that shared tokens are computed once. The output layer is applied only at queried
positions, in blocks of the vocabulary, so the memory of a batch is bounded for any number of queries.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from memling.compute.matmul import linear
from memling.corpus.lines import Ints
from memling.errors import InputError
from memling.lm.loading import Pretrained, ScoringModel
from memling.lm.models.base import Encoder, Transformer
from memling.lm.models.llama import Llama
from memling.lm.scoring.layout import ANY_OF_SET, Queries, SequenceLayout
from memling.runs.progress import Advance
from memling.stats.intervals import Floats

# The number of values in the widest array of a batch. A CPU is fastest while that array stays in its cache.
VALUES_PER_BATCH = {"cpu": 1 << 21, "cuda": 1 << 27}
MIN_TOKENS_PER_BATCH = 512
OutputLayer = tuple[Tensor, Tensor | None]
"""The weight and the bias that turn a state into logits."""
MIN_TOKENS_PER_BLOCK = 1024


@torch.inference_mode()
def compute_log_probs(
    pretrained: Pretrained,
    queries: Queries,
    device: torch.device,
    advance: Advance = lambda share: None,
    token_set: NDArray[np.bool_] | None = None,
) -> Floats:
    """Return each query's log-probability. Progress is reported in shares of the whole.

    `token_set` marks the part of the vocabulary that the target `ANY_OF_SET` stands for.
    """
    if not len(queries):
        return np.zeros(0)
    with torch.inference_mode(False):  # Fine-tuning may copy these weights later.
        model = pretrained.model.to(device)
    budget = VALUES_PER_BATCH[device.type]
    output_layer = _get_output_layer(model)
    values_per_token = 4 * pretrained.width if output_layer else max(4 * pretrained.width, pretrained.vocab_size)
    layout = _choose_layout(pretrained, queries)
    is_batch_invariant = isinstance(model, Transformer) or model.is_batch_invariant
    tokens_per_batch = max(MIN_TOKENS_PER_BATCH, budget // values_per_token) if is_batch_invariant else 1
    in_set = None if token_set is None else torch.as_tensor(token_set, device=device)

    def copy_to_device(array: Ints) -> Tensor:
        return torch.from_numpy(array.astype(np.int64)).to(device, non_blocking=True)

    log_probs = torch.zeros(len(queries), device=device)
    for batch in layout.iter_batches(tokens_per_batch):
        input_ids, selected = copy_to_device(batch.input_ids), copy_to_device(batch.selected)
        needs_depths = isinstance(model, Llama) or batch.has_branches
        states = _compute_states(model, input_ids, selected, copy_to_device(batch.depths) if needs_depths else None)
        state_of_query, targets = copy_to_device(batch.state_of_query), copy_to_device(queries.targets[batch.queries])
        batch_log_probs = _compute_target_log_probs(states, output_layer, state_of_query, targets, in_set, budget)
        log_probs[copy_to_device(batch.queries)] = batch_log_probs
        advance(len(batch.queries) / len(queries))
    if not log_probs.isfinite().all():
        raise InputError(f"The model in {pretrained.directory} gives scores that are not finite numbers.")
    return log_probs.double().cpu().numpy()


def _choose_layout(pretrained: Pretrained, queries: Queries) -> SequenceLayout:
    """Return the layout with the most sharing under which the model's probes agree with its own forward pass."""
    model = pretrained.model
    if pretrained.kind != "causal" or not (isinstance(model, Transformer) or model.is_length_invariant):
        return SequenceLayout(queries, "copies", pretrained.max_tokens)
    layout = SequenceLayout(queries, "trees", pretrained.max_tokens)
    if isinstance(model, Transformer):
        return layout
    tree_size = layout.measure_trees()
    if tree_size is None or model.supports_trees(*tree_size):
        return layout
    return SequenceLayout(queries, "extensions", pretrained.max_tokens)


def _get_output_layer(model: ScoringModel) -> OutputLayer | None:
    if isinstance(model, Transformer):
        return model.word_embeddings, model.output_bias if isinstance(model, Encoder) else None
    return model.output_layer


def _compute_states(model: ScoringModel, ids: Tensor, selected: Tensor, depths: Tensor | None) -> Tensor:
    """Return the inputs of the output layer at the selected nodes. `depths` is given for trees."""
    if not isinstance(model, Transformer):
        return model.compute_states_at(ids, selected, depths)
    if isinstance(model, Encoder):
        return model.apply_head_transform(model(ids, selected))
    assert isinstance(model, Llama) and depths is not None
    return model.compute_tree_states(ids, selected, depths)


def _compute_target_log_probs(
    states: Tensor,
    output_layer: OutputLayer | None,
    state_of_query: Tensor,
    targets: Tensor,
    in_set: Tensor | None,
    budget: int,
) -> Tensor:
    """Return for each query `log_softmax(logits[state_of_query])[target]`.

    Args:
        states: The inputs of the output layer. If that is None, they are the logits themselves.
        in_set: For each token of the vocabulary, whether it counts towards the target `ANY_OF_SET`.
        budget: The number of values in the widest array of a batch.
    """
    tokens = targets.clamp(min=0)
    if output_layer is None:
        target_logits = states[state_of_query, tokens]
        vocab_size = states.shape[1]
        blocks = iter([states])
        block_size = vocab_size
    else:
        weight, bias = output_layer
        target_logits = (states[state_of_query] * weight[tokens]).sum(1) + (0 if bias is None else bias[tokens])
        vocab_size = len(weight)
        multiple = budget // (len(states) * MIN_TOKENS_PER_BLOCK)
        block_size = MIN_TOKENS_PER_BLOCK * max(1, multiple)
        parts = (slice(start, start + block_size) for start in range(0, vocab_size, block_size))
        blocks = (linear(states, weight[part], None if bias is None else bias[part]) for part in parts)

    if in_set is None:
        log_totals = torch.stack([_compute_log_sums(logits, None) for logits in blocks]).logsumexp(0)
        return target_logits - log_totals[state_of_query, 0]
    set_blocks = functional.pad(in_set, (0, vocab_size - len(in_set))).to(states.dtype).split(block_size)
    log_totals = torch.stack([_compute_log_sums(*pair) for pair in zip(blocks, set_blocks, strict=True)]).logsumexp(0)
    log_total, log_set_total = log_totals[state_of_query].T
    return torch.where(targets == ANY_OF_SET, log_set_total, target_logits) - log_total


def _compute_log_sums(logits: Tensor, in_set: Tensor | None) -> Tensor:
    """Return a column with each row's `logsumexp`, and a second with that over the set, if any.

    It overwrites `logits`.
    """
    max_logits = logits.amax(1, keepdim=True)
    weights = logits.sub_(max_logits).exp_()
    sums = [weights.sum(1)] if in_set is None else [weights.sum(1), weights @ in_set]
    return torch.stack(sums, 1).log() + max_logits
