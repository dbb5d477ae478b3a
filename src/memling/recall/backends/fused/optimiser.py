"""One step of training for a whole ensemble, on each model's mean loss over its words and end markers.

The softmax is the full one. RMSprop and SGD touch only the embeddings of the words in a batch: the
others have no gradient, and the decay of their mean squares is applied when they next occur.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

from memling.compute.matmul import get_matmul_dtype
from memling.recall.backends.fused import kernels
from memling.recall.backends.fused.ensemble import Ensemble, ForwardPass, apply_batched_linear
from memling.recall.backends.fused.layout import DeviceBatch
from memling.recall.backends.fused.lstm import LSTMWeights
from memling.recall.settings import RecallSettings
from memling.recall.trainer import BETAS, EPSILON, RHO
lazy from memling.recall.backends.fused.kernels.output import train_output_layer

MOMENTS = {"sgd": (), "rmsprop": ("squares",), "adam": ("squares", "means")}
MIN_LOGITS_FOR_THREAD = 1 << 20


class EnsembleOptimiser:
    def __init__(self, ensemble: Ensemble, settings: RecallSettings) -> None:
        self.ensemble = ensemble
        self.settings = settings
        self.moments = {
            moment: {name: torch.zeros_like(weight) for name, weight in ensemble.weights.items()}
            for moment in MOMENTS[settings.optimiser]
        }
        embeddings = ensemble.weights["embeddings"]
        self.step_count = torch.zeros((), dtype=torch.int64, device=ensemble.device)
        self.last_update_step = torch.zeros(embeddings.shape[:-1], dtype=torch.int64, device=ensemble.device)
        """The step at which each embedding was last updated."""
        self._grad_embeddings = torch.zeros_like(embeddings).flatten(0, 2)
        # A second thread updates the output layer concurrently. Unlike a threaded matmul, it keeps the summation order.
        self._thread = ThreadPoolExecutor(1)
        self._in_bf16 = get_matmul_dtype(settings.precision, ensemble.device) == torch.bfloat16
        self._output_bf16: Tensor | None = None

    def get_state_views(self, index: int) -> dict[str, Tensor]:
        """Return views of the training state of model `index`, whose shapes do not depend on the other models."""
        state = {"clock": self.step_count, "last_seen": self.last_update_step[index]}
        for group, tensors in {"weights": self.ensemble.weights, **self.moments}.items():
            state |= {f"{group}/{name}": view for name, view in self.ensemble.get_model_views(index, tensors).items()}
        return state

    @torch.inference_mode()
    def train_step(self, batch: DeviceBatch) -> None:
        """Run the forward pass, the loss and the backward pass on a batch, and update the weights."""
        self.step_count += 1
        forward = self.ensemble.forward(batch, self.settings.teacher_forcing)
        with self._train_output_layer(forward) as grad_states:
            self._train_lstms(forward, grad_states)

    def _train_output_layer(self, forward: ForwardPass) -> AbstractContextManager[Tensor]:
        """A context manager that yields the gradient of the decoder's states at once.

        It may update the output layer in the background. That update is done when the `with` block ends.
        """
        weight = self.ensemble.weights["output"]
        counts = forward.is_target.sum(1)
        if (
            self.settings.optimiser == "rmsprop"
            and self._in_bf16
            and kernels.is_supported(weight.device, self.ensemble.cells)
        ):
            if self._output_bf16 is None:
                self._output_bf16 = weight.bfloat16()
            square, learning_rate = self.moments["squares"]["output"], self.settings.learning_rate
            return train_output_layer(
                weight,
                self._output_bf16,
                square,
                forward.states,
                forward.targets,
                counts.int(),
                learning_rate,
                RHO,
                EPSILON,
            )
        return self._train_output_layer_without_kernels(
            forward.states, forward.targets, forward.is_target / counts[:, None]
        )

    @contextmanager
    def _train_output_layer_without_kernels(
        self, states: Tensor, targets: Tensor, loss_weights: Tensor
    ) -> Iterator[Tensor]:
        weight = self.ensemble.weights["output"]
        rounded = weight.bfloat16() if self._in_bf16 else weight
        # The logits become probabilities, and then their own gradient, in place.
        grad_logits = apply_batched_linear(states.to(rounded.dtype), rounded)
        torch.softmax(grad_logits, 2, out=grad_logits)
        grad_logits.scatter_(2, targets, grad_logits.gather(2, targets) - 1)

        use_thread = weight.is_cpu and grad_logits.numel() >= MIN_LOGITS_FOR_THREAD
        submit = self._thread.submit if use_thread else _submit_inline
        grad_weight = submit(apply_batched_linear, (states * loss_weights).to(grad_logits.dtype).mT, grad_logits.mT)
        grad_states = apply_batched_linear(grad_logits, rounded.mT) * loss_weights
        update = submit(lambda: self._update_weight("output", grad_weight.result().mT.to(weight.dtype)))
        yield grad_states
        update.result()

    def _train_lstms(self, forward: ForwardPass, grad_states: Tensor) -> None:
        # The reserved bias cell must get no gradient.
        grad_states[..., -1] = 0
        grad_hidden = torch.zeros_like(forward.decoder.hidden).scatter_(1, forward.target_tokens, grad_states)
        decoder_grads = forward.decoder.backward(grad_hidden, torch.zeros_like(grad_hidden))

        encoder, last_tokens = forward.encoded.lstm, forward.encoded.last_tokens
        encoder_grads = encoder.backward(
            torch.zeros_like(encoder.hidden).scatter_add_(1, last_tokens, decoder_grads.start_hidden),
            torch.zeros_like(encoder.hidden).scatter_add_(1, last_tokens, decoder_grads.start_cell),
        )
        for side, gradients in (("encoder", encoder_grads), ("decoder", decoder_grads)):
            for part, gradient in zip(LSTMWeights._fields, gradients.weights, strict=True):
                self._update_weight(f"{side}.{part}", gradient)
        grad_inputs = torch.cat([encoder_grads.inputs, decoder_grads.inputs], 1)
        self._update_embeddings(forward.embedding_rows.flatten(), grad_inputs.flatten(0, 1))

    def _update_embeddings(self, rows: Tensor, gradients: Tensor) -> None:
        self._grad_embeddings.index_add_(0, rows, gradients)
        if self.settings.optimiser == "adam":
            # Momentum moves every row at every step.
            self._update_weight("embeddings", self._grad_embeddings.view_as(self.ensemble.weights["embeddings"]))
        else:
            tables = [group["embeddings"].flatten(0, 2) for group in (self.ensemble.weights, *self.moments.values())]
            weight, *squares = (table.index_select(0, rows) for table in tables)
            for square in squares:
                missed_steps = self.step_count - 1 - self.last_update_step.view(-1, 1)[rows]
                square.mul_(RHO ** missed_steps.to(square.dtype))
            # A duplicate row gets its summed gradient both times, so both writes store the same value.
            self._apply_update_rule(weight, self._grad_embeddings.index_select(0, rows), *squares)
            for table, updated in zip(tables, (weight, *squares), strict=True):
                table.index_copy_(0, rows, updated)
            self.last_update_step.view(-1).index_copy_(0, rows, self.step_count.expand(len(rows)))
        self._grad_embeddings.index_fill_(0, rows, 0)

    def _update_weight(self, name: str, gradient: Tensor) -> None:
        self._apply_update_rule(
            self.ensemble.weights[name], gradient, *(moment[name] for moment in self.moments.values())
        )

    def _apply_update_rule(
        self, weight: Tensor, gradient: Tensor, square: Tensor | None = None, mean: Tensor | None = None
    ) -> None:
        """Apply SGD, or RMSprop if there is a mean square, or Adam if there is also a mean."""
        learning_rate = self.settings.learning_rate
        if square is None:
            weight.sub_(gradient, alpha=learning_rate)
            return
        decay = RHO if mean is None else BETAS[1]
        square.mul_(decay).addcmul_(gradient, gradient, value=1 - decay)
        if mean is not None:
            steps = self.step_count.double()
            mean.lerp_(gradient, 1 - BETAS[0])
            gradient = mean / (1 - BETAS[0] ** steps)
            square = square / (1 - decay**steps)
        weight.addcdiv_(gradient, square.sqrt().add_(EPSILON), value=-learning_rate)


def _submit_inline(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(function(*arguments))
    return future
