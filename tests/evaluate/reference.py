"""A reference implementation of the ranking protocol of BabyLM 2026, one text and one token at a time."""

import torch


@torch.no_grad()
def compute_completion_log_prob(model, tokenizer, kind, context, completion):
    """The completion's log-probability, and its number of tokens."""
    encoding = tokenizer(context + completion, return_offsets_mapping=True)
    ids = encoding["input_ids"]
    scored = [index for index, (_, stop) in enumerate(encoding["offset_mapping"]) if stop > len(context) and index > 0]
    total = 0.0
    for index in scored:
        row = ids[:index] if kind == "causal" else [*ids[:index], tokenizer.mask_token_id, *ids[index + 1 :]]
        logits = model(torch.tensor([row])).logits[0, index if kind == "masked" else index - 1]
        total += logits.log_softmax(0)[ids[index]].item()
    return total, len(scored)
