"""Prefix trees, in which a causal model computes the common prefix of several texts once."""

import torch
from torch import Tensor


def build_probe_tree(node_count: int, row_length: int) -> tuple[Tensor, Tensor]:
    """Return the depths of a tree's nodes, and the indices of the nodes of its last row.

    That row shares only the root with the others, so its tokens' indices differ as much as possible from their depths.
    """
    sibling_count = node_count - row_length
    sibling_depths = 1 + torch.arange(sibling_count) % (row_length - 1)
    row_depths = torch.arange(row_length)
    depths = torch.cat([row_depths[:1], sibling_depths, row_depths[1:]])
    return depths, torch.cat([row_depths[:1], sibling_count + row_depths[1:]])


def build_tree_inputs(depths: Tensor) -> dict[str, Tensor]:
    """Return the model inputs under which each node attends only to itself and its ancestors.

    `depths` has a row for each tree, whose nodes are listed depth first. So a node's descendants are the nodes that
    follow it, up to the first that is no deeper.
    """
    index = torch.arange(depths.shape[1], device=depths.device)
    query_is_later = index[:, None] > index[None, :]
    is_past_subtree = (query_is_later & (depths[:, :, None] <= depths[:, None, :])).cumsum(1, dtype=torch.int32) > 0
    blocked = is_past_subtree | query_is_later.T
    attention_mask = torch.zeros_like(blocked, dtype=torch.float32).masked_fill_(blocked, -torch.inf)
    return {"position_ids": depths, "attention_mask": attention_mask[:, None]}
