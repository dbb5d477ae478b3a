"""Detecting from its outputs whether a model is masked, causal or mntp.

The config is not sufficient. GPT-BERT loads as a masked model, but predicts a masked token from the previous position
(masked next-token prediction, or mntp). BERT loads as a causal model, but still attends to later tokens.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from memling.lm.settings import ModelKind

LogitsFunction = Callable[[Tensor, Tensor], Tensor]

PROBE_SENTENCES = (
    "the dog is in the house.",
    "look at the big ball.",
    "do you want to play with it?",
    "she said that he was not there.",
    "what are you doing?",
    "the cats sleep on the bed.",
    "I think that this is a good book.",
    "we can go to the park and see the birds.",
    "where is the little boy?",
    "they have been waiting for a long time.",
)
MASK_STRIDE = 4
TOP_K = 5
MIN_Z_SCORE = 4


@torch.no_grad()
def is_bidirectional(compute_logits_at: LogitsFunction, vocab_size: int) -> bool | None:
    """Return whether changing a token changes earlier logits, or None if no logits depend on their context."""
    ids = torch.linspace(vocab_size // 4, vocab_size // 2, 7).long().repeat(2, 1)
    ids[1, 3] = vocab_size - 1
    original, changed = compute_logits_at(ids, torch.arange(ids.numel())).chunk(2)
    differences = (original - changed).abs().amax(1)
    before, after = differences[:3].max().item(), differences[4:].max().item()
    if before == after == 0:
        return None
    # Rounding error alone can change the earlier logits slightly.
    return before > 1e-3 * after


@torch.no_grad()
def detect_mask_convention(
    compute_logits_at: LogitsFunction, sentences: Sequence[list[int]], mask_id: int
) -> ModelKind | None:
    """Return "masked" if a masked token is predicted at its position, and "mntp" if at the previous one.

    Return None if the difference is not significant, as for a model that is too weak to predict the tokens at all.
    """
    masked_only_count = mntp_only_count = copied_count = token_count = 0
    for sentence in sentences:
        ids = torch.tensor(sentence)
        positions = torch.arange(1, len(ids) - 1)
        # Each token is masked in one of the first `MASK_STRIDE` rows. The last row has no mask.
        rows, row_of_token = ids.repeat(MASK_STRIDE + 1, 1), positions % MASK_STRIDE
        rows[row_of_token, positions] = mask_id
        top_ids = compute_logits_at(rows, torch.arange(rows.numel())).topk(TOP_K).indices.view(*rows.shape, -1)
        is_masked_hit = (top_ids[row_of_token, positions] == ids[positions, None]).any(1)
        is_mntp_hit = (top_ids[row_of_token, positions - 1] == ids[positions, None]).any(1)
        masked_only_count += int((is_masked_hit & ~is_mntp_hit).sum())
        mntp_only_count += int((is_mntp_hit & ~is_masked_hit).sum())
        if abs(masked_only_count - mntp_only_count) > MIN_Z_SCORE * math.sqrt(
            masked_only_count + mntp_only_count
        ):  # McNemar
            return "masked" if masked_only_count > mntp_only_count else "mntp"
        copied_count += int((top_ids[-1, positions - 1, 0] == ids[positions]).sum())
        token_count += len(positions)
    # Copying the next token indicates mntp in any language. Copying the current one is no evidence of a masked model,
    # because an untrained model does so too.
    return "mntp" if copied_count > token_count / 2 else None
