"""Reference implementations of scoring."""

import torch


@torch.no_grad()
def compute_pseudo_log_likelihood(model, tokenizer, text):
    """Pseudo-log-likelihood with Transformers, one masked copy at a time."""
    ids = tokenizer(text, return_tensors="pt", split_special_tokens=True)["input_ids"]
    total = 0.0
    for position in range(1, ids.shape[1] - 1):
        masked = ids.clone()
        masked[0, position] = tokenizer.mask_token_id
        total += model(masked).logits[0, position].log_softmax(0)[ids[0, position]].item()
    return total


@torch.no_grad()
def compute_log_likelihood(model, ids):
    """The log-probability of all but the first of these ids, each from those before it."""
    log_probs = model(torch.tensor([ids])).logits[0].log_softmax(1)
    return sum(log_probs[position, token].item() for position, token in enumerate(ids[1:]))
