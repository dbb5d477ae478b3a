"""Choosing the device."""

import os
import re
import shutil
from functools import cache
from importlib.util import find_spec

import torch

from memling.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and torch.cuda.is_available() and "LOCAL_RANK" in os.environ:
        name = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"Device {name}: PyTorch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
        if device.index is not None:
            torch.cuda.set_device(device)
        _check_kernels(device)
    else:
        # Freeing a large block raises glibc's mmap threshold (to at most 32 MiB). Smaller blocks are then reused,
        # instead of being unmapped and zeroed again at every step.
        torch.empty(31 << 20, dtype=torch.uint8)
    return device


def _check_kernels(device: torch.device) -> None:
    """Raise `InputError` if this build of PyTorch has no kernels for the architecture of `device`."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        raise InputError(
            f"This build of PyTorch has no kernels for the {torch.cuda.get_device_name(device)}. Install one that "
            "has (see pytorch.org), or use --device cpu."
        ) from None


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@cache
def has_triton(device: torch.device) -> bool:
    """Whether Triton, and so `torch.compile`, can build kernels here. It needs a recent GPU and a C compiler."""
    compilers = (os.environ.get("CC", "gcc"), "clang")
    return has_bf16(device) and find_spec("triton") is not None and any(map(shutil.which, compilers))


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    thread_count = torch.get_num_threads()
    return "CPU, 1 thread" if thread_count == 1 else f"CPU, {thread_count} threads"
