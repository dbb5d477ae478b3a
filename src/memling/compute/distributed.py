"""The process group of a job under torchrun. Without torchrun, every collective operation is a no-op."""

import atexit
import os
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module

lazy import torch
lazy from torch import Tensor, distributed

from memling.errors import InputError

COLLECTIVE_TIMEOUT = timedelta(days=14)
"""A process that is done early may have to wait as long as the whole job takes."""

# A `type` alias is evaluated lazily. Without it, `dataclass` would import torch.
type OptionalDevice = torch.device | None


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    size: int = 1
    local_size: int = 1
    """The number of processes on this machine."""
    device: OptionalDevice = None

    def all_reduce_sum(self, values: Tensor) -> Tensor:
        """Replace each process's values by their sum."""
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def all_reduce_max(self, number: int) -> int:
        """Wait for every process, and return the greatest of their numbers."""
        if self.size == 1:
            return number
        maximum = torch.tensor(number, device=self.device)
        distributed.all_reduce(maximum, distributed.ReduceOp.MAX)
        return int(maximum)

    def broadcast_flag(self, flag: bool) -> bool:
        """Wait for every process, and return rank 0's `flag`."""
        return bool(self.all_reduce_max(int(flag and self.rank == 0)))

    def barrier(self) -> None:
        """Wait for every process."""
        self.all_reduce_max(0)


SINGLE_PROCESS = DistributedContext()


def init_distributed(device: torch.device | None = None) -> DistributedContext:
    """Join the other processes of a torchrun job, if there are any. `device` holds the tensors that they will sum."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return SINGLE_PROCESS
    local_size = int(os.environ["LOCAL_WORLD_SIZE"])
    uses_cuda = device is not None and device.type == "cuda"
    if uses_cuda and local_size > torch.cuda.device_count():
        raise InputError(
            f"torchrun started {local_size} processes on a machine with {torch.cuda.device_count()} GPUs, and "
            f"each needs one of its own. Use --nproc-per-node {torch.cuda.device_count()}."
        )
    if not distributed.is_initialized():
        # Any optimiser imports this module, whose default arguments keep a reference to any existing group.
        # The group's threads would then outlive Python, and sometimes abort the process as it exits.
        import_module("torch.distributed.nn")
        distributed.init_process_group("nccl" if uses_cuda else "gloo", timeout=COLLECTIVE_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return DistributedContext(distributed.get_rank(), distributed.get_world_size(), local_size, device)
