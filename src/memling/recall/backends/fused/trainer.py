"""The `RecallTrainer` for an ensemble: eager on a CPU, and by CUDA graph on a GPU."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest

import torch
from torch import Tensor

from memling.compute.cuda_graph import CudaGraph
from memling.recall.backends.fused.ensemble import Ensemble
from memling.recall.backends.fused.layout import BatchExtent, DeviceBatch, PackedLayout, move_to_device, round_up
from memling.recall.backends.fused.optimiser import EnsembleOptimiser
from memling.recall.data.batch import UtteranceBatch
from memling.recall.models import RecallModel
from memling.recall.settings import RecallSettings
from memling.recall.storage import get_named_weights


class FusedTrainer:
    """Copies the weights of `LSTMModel`s into an ensemble, and does not modify the modules."""

    def __init__(self, models: Sequence[RecallModel], settings: RecallSettings, device: torch.device) -> None:
        self.device = device
        padded_length = settings.max_words if settings.encoder_padding else None
        self.ensemble = Ensemble([get_named_weights(model) for model in models], device, padded_length)
        self.optimiser = EnsembleOptimiser(self.ensemble, settings)
        self._graph_extent = BatchExtent((), 0)

    def train(self, batches: UtteranceBatch) -> None:
        if self.device.type == "cuda":
            self._train_with_cuda_graph(batches)
            return
        for step in range(len(batches)):
            self.optimiser.train_step(move_to_device(batches[step], self.device))

    def _train_with_cuda_graph(self, batches: UtteranceBatch) -> None:
        """Replay a CUDA graph whose extent fits every batch so far, and capture it again when a batch exceeds that."""
        arrays = [batches.words] if batches.units is None else [batches.words, batches.units]
        queues = [torch.from_numpy(array).pin_memory().to(self.device, non_blocking=True) for array in arrays]
        required = BatchExtent.from_batches(queues[0])
        batch_size = batches.words.shape[2]
        max_widths = map(max, zip_longest(required.widths, self._graph_extent.widths, fillvalue=0))
        widths = tuple(min(round_up(width, 4), batch_size) for width in max_widths)
        extent = BatchExtent(widths, max(required.targets, self._graph_extent.targets))
        if extent != self._graph_extent:
            self._graph_extent = extent
            self._graph = CudaGraph(
                partial(_train_step_in_tf32, self.optimiser, PackedLayout(extent, self.device)), self.device
            )
        for tensors in zip(*queues, strict=True):
            self._graph(*tensors)

    def compute_log_probs(self, batch: UtteranceBatch) -> Tensor:
        return self.ensemble.compute_log_probs(move_to_device(batch, self.device))

    def decode_greedy(self, batch: UtteranceBatch) -> Iterator[Tensor]:
        return self.ensemble.decode_greedy(move_to_device(batch, self.device))

    def copy_weights(self, index: int) -> dict[str, Tensor]:
        return self.ensemble.copy_model_weights(index)

    def state_dict(self, index: int) -> dict[str, Tensor]:
        return self.optimiser.get_state_views(index)

    def load_state_dict(self, index: int, state: Mapping[str, Tensor]) -> None:
        for name, view in self.optimiser.get_state_views(index).items():
            view.copy_(state[name])


def _train_step_in_tf32(
    optimiser: EnsembleOptimiser, layout: PackedLayout, words: Tensor, units: Tensor | None = None
) -> None:
    matmul = torch.backends.cuda.matmul
    precision = matmul.fp32_precision
    matmul.fp32_precision = "tf32"
    try:
        optimiser.train_step(DeviceBatch(layout, words, units))
    finally:
        matmul.fp32_precision = precision
