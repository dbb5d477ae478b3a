"""Triton kernels for the two slowest parts of a GPU step. They are imported only if `is_supported` holds."""

from functools import cache

import torch

from memling.compute.devices import has_triton

MAX_CELLS = 64


@cache
def is_supported(device: torch.device, cells: int) -> bool:
    """Whether `device` supports Triton, and the recurrent weights of `cells` cells fit in on-chip memory."""
    return cells <= MAX_CELLS and has_triton(device)
