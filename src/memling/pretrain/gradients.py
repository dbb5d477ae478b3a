"""The fast form of `trainer.compute_gradients`. Both take their loss from `trainer.compute_target_losses`.

A batch is split into as many micro-batches as the device's memory requires, and the processes share them. The
activations may be in bf16. A GPU replays each micro-batch as a CUDA graph, and compiles the model for a long job.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from memling.compute.cuda_graph import CudaGraph
from memling.compute.devices import has_triton
from memling.compute.distributed import SINGLE_PROCESS, DistributedContext
from memling.lm.models.base import Transformer
from memling.lm.tokenizer_files import PAD
from memling.pretrain.objectives import NO_TARGET, Batch, TensorBatch
from memling.pretrain.trainer import SurprisalFunction, compute_target_losses

CPU_MICRO_BATCH_TOKENS = 2048
GPU_MEMORY_SHARE = 0.6
MIN_MICRO_BATCHES_TO_COMPILE = 3000
"""Compiling takes about half a minute, which is more than it saves in a shorter job."""


def estimate_bytes_per_token(model: Transformer, dtype: torch.dtype) -> int:
    """Return a rough estimate of the bytes of one token's activations."""
    config = model.config
    # It allows for 30 vectors of the model's width in each layer, and for two of logits.
    value_count = 30 * config.layers * config.width + 2 * config.vocab_size
    return value_count * dtype.itemsize


class FastBackprop:
    """Sets a model's gradients to those of a batch's mean loss, and returns the summed loss."""

    def __init__(
        self,
        model: Transformer,
        batch_rows: int,
        steps: int,
        distributed: DistributedContext = SINGLE_PROCESS,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.model = model
        self.distributed = distributed
        self.device = model.device
        self.dtype = dtype
        config = model.config

        max_rows = max(1, self._get_max_micro_batch_tokens() // config.max_tokens)
        micro_batch_count = distributed.all_reduce_max(math.ceil(batch_rows / max_rows))
        # The count is rounded up to a multiple of the process count, so that no process is idle. Each micro-batch has
        # its own dropout seed, so a CPU with dropout skips this, and gives the same masks for any process count.
        if self.device.type != "cpu" or not config.dropout:
            micro_batch_count = math.ceil(micro_batch_count / distributed.size) * distributed.size
        self.micro_batch_count = micro_batch_count
        self.batch_tokens = batch_rows * config.max_tokens
        self.micro_batch_tokens = math.ceil(batch_rows / micro_batch_count) * config.max_tokens

        compiled_surprisals = None
        if has_triton(self.device) and steps * micro_batch_count >= MIN_MICRO_BATCHES_TO_COMPILE:
            # The layers share their compiled code, so compiling takes no longer for a deep model.
            for layer in model.layers:
                layer.compile()
            compiled_surprisals = torch.compile(model.compute_surprisals)
        self.loss = torch.zeros((), device=self.device)
        self.accumulate: Callable[..., None] = partial(
            _accumulate_gradients, model, dtype, compiled_surprisals, self.loss
        )
        self.graph_shape = (0, 0)
        self.graph_target_count = 0
        """The CUDA graph was recorded for inputs of `graph_shape`, and for this many targets."""

    def __call__(self, batch: Batch, dropout_seed: int = 0) -> Tensor:
        # A CUDA graph accumulates into the gradient tensors that it was recorded with, so those must be kept.
        self.model.zero_grad(set_to_none=self.device.type == "cpu")
        self.loss.zero_()
        # Every target has the same weight, in any micro-batch or process.
        batch_target_count = torch.tensor(len(batch.targets))
        rows, length = batch.input_ids.shape
        # Repacked passages may need a few more rows than `batch_tokens` implies.
        micro_batch_rows = math.ceil(max(rows, self.batch_tokens // length) / self.micro_batch_count)
        for index, micro_batch in enumerate(batch.split(micro_batch_rows)):
            if index % self.distributed.size != self.distributed.rank or len(micro_batch.targets) == 0:
                continue
            if self.device.type == "cpu":
                torch.default_generator.manual_seed(dropout_seed + index)
                self.accumulate(*map(torch.from_numpy, micro_batch), batch_target_count)
            else:
                torch.cuda.manual_seed(dropout_seed + index)
                self._replay_graph(micro_batch, micro_batch_rows, batch_target_count)
        if self.distributed.size > 1 and len(batch.targets):
            self._reduce_gradients()
        return self.loss.clone()

    def _get_max_micro_batch_tokens(self) -> int:
        if self.device.type == "cpu":
            return CPU_MICRO_BATCH_TOKENS
        # Memory that is cached from an earlier model would count as used.
        torch.cuda.empty_cache()
        free_bytes, _ = torch.cuda.mem_get_info(self.device)
        return int(GPU_MEMORY_SHARE * free_bytes / estimate_bytes_per_token(self.model, self.dtype))

    def _reduce_gradients(self) -> None:
        """Sum the loss and the gradients over all processes, in one all-reduce."""
        tensors = [self.loss]
        for parameter in self.model.parameters():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            tensors.append(parameter.grad)
        sums = self.distributed.all_reduce_sum(torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, total in zip(tensors, sums.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))

    def _replay_graph(self, micro_batch: Batch, micro_batch_rows: int, batch_target_count: Tensor) -> None:
        length, targets = micro_batch.input_ids.shape[1], len(micro_batch.targets)
        if length != self.graph_shape[1]:
            self.graph_shape, self.graph_target_count = (0, length), 0
        if micro_batch_rows > self.graph_shape[0] or targets > self.graph_target_count:
            self.graph_shape = (max(micro_batch_rows, self.graph_shape[0]), length)
            # A binomial number of targets seldom exceeds a margin of six standard deviations.
            self.graph_target_count = max(
                self.graph_target_count, math.ceil((targets + 6 * math.sqrt(targets)) / 64) * 64
            )
            self.graph = CudaGraph(self.accumulate, self.device)
        padded = pad_batch(micro_batch, self.graph_shape[0], self.graph_target_count)
        tensors = [*map(torch.from_numpy, padded), batch_target_count]
        self.graph(*(tensor.pin_memory() for tensor in tensors))


def pad_batch(batch: Batch, rows: int, targets: int) -> Batch:
    """Add empty rows and ignored targets, since a CUDA graph needs the same shapes every time."""
    extra_rows = (0, rows - len(batch.input_ids))
    extra_targets = (0, targets - len(batch.targets))
    return Batch(
        np.pad(batch.input_ids, (extra_rows, (0, 0)), constant_values=PAD),
        np.pad(batch.position_ids, (extra_rows, (0, 0))),
        np.pad(batch.causal, extra_rows),
        np.pad(batch.target_indices, extra_targets, mode="wrap"),
        np.pad(batch.targets, extra_targets, constant_values=NO_TARGET),
    )


def _accumulate_gradients(
    model: Transformer,
    dtype: torch.dtype,
    compiled_surprisals: SurprisalFunction | None,
    summed_loss: Tensor,
    *tensors: Tensor,
) -> None:
    """Add one micro-batch's contribution to the gradients and to `summed_loss`.

    A CUDA graph takes only tensors. `tensors` are the micro-batch's fields, then the whole batch's target count.
    """
    *fields, batch_target_count = tensors
    with torch.autocast(model.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False):
        loss = compute_target_losses(model, TensorBatch(*fields), compiled_surprisals).sum()
    (loss / batch_target_count).backward()
    summed_loss += loss.detach()
