"""AdamW, alone or with Muon (Jordan et al. 2024) for the layers' matrices."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Muon

from memling.compute.matmul import get_matmul_dtype
from memling.pretrain.models import LanguageModel
from memling.pretrain.settings import PretrainSettings

# RoBERTa's values, to which the paper refers.
BETAS, EPSILON = (0.9, 0.98), 1e-6
MAX_GRAD_NORM = 1.0
ADAMW_RMS = 0.2
"""The typical root mean square of AdamW's updates, to which `match_rms_adamw` scales Muon's."""


class CombinedOptimizer:
    """Clips the gradients, and updates each parameter with AdamW or Muon."""

    def __init__(self, model: LanguageModel, settings: PretrainSettings) -> None:
        self.model = model
        self.muon_factor = (settings.muon_learning_rate or settings.learning_rate) / settings.learning_rate
        stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
        in_layers = {id(parameter) for stack in stacks for parameter in stack.parameters()}
        muon_matrices, matrices, vectors = [], [], []
        for name, parameter in model.named_parameters():
            if parameter.dim() < 2:
                vectors.append((name, parameter))
            elif settings.optimiser == "muon" and parameter.dim() == 2 and id(parameter) in in_layers:
                muon_matrices.append((name, parameter))
            else:
                matrices.append((name, parameter))

        decay = settings.weight_decay
        groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
        self.optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON, fused=True)]
        if muon_matrices:
            has_bf16 = get_matmul_dtype("auto", model.device) == torch.bfloat16
            muon_class = Muon if has_bf16 else Float32Muon
            self.optimizers.append(muon_class(muon_matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw"))

    def step(self, learning_rate: float) -> Tensor:
        """Update the weights, scaling Muon's rate with `learning_rate`. Return the gradient norm before clipping."""
        grad_norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_GRAD_NORM)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * self.muon_factor if isinstance(optimizer, Muon) else learning_rate
            optimizer.step()
        return grad_norm

    def state_dict(self) -> dict[str, Tensor]:
        """Return each parameter's optimizer state, under keys such as `exp_avg/head.weight`."""
        return {f"{key}/{name}": value for name, state in self._get_states().items() for key, value in state.items()}

    def load_state_dict(self, saved: Mapping[str, Tensor]) -> None:
        """Restore the optimisers from a checkpoint, which also holds the weights and the history."""
        states = self._get_states()
        for full_key, value in saved.items():
            key, _, name = full_key.partition("/")
            if name in states and key not in ("weights", "average"):
                states[name][key] = value.to(self.model.device, copy=True)

    def _get_states(self) -> dict[str, dict[str, Tensor]]:
        return {
            name: optimizer.state[parameter]
            for optimizer in self.optimizers
            for group in optimizer.param_groups
            for name, parameter in zip(group["param_names"], group["params"], strict=True)
        }


class Float32Muon(Muon):
    """`Muon` with Nesterov momentum and `match_rms_adamw`, computed in fp32.

    PyTorch always orthogonalizes in bf16, which takes 40 times as long on a CPU that has no bf16 instructions.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                state = self.state[matrix]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                momentum = state["momentum_buffer"].lerp_(matrix.grad, 1 - group["momentum"])
                update = _orthogonalize_matrix(matrix.grad.lerp(momentum, group["momentum"]), group)
                scaled_rate = group["lr"] * ADAMW_RMS * math.sqrt(max(matrix.shape))
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).add_(update, alpha=-scaled_rate)


def _orthogonalize_matrix(matrix: Tensor, options: Mapping[str, Any]) -> Tensor:
    """Bring the singular values near 1 by Newton-Schulz iterations, with the `options` of a parameter group."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    matrix = matrix / torch.linalg.vector_norm(matrix).clamp(min=options["eps"])
    a, b, c = options["ns_coefficients"]
    for _ in range(options["ns_steps"]):
        # The Gram matrix is taken on the shorter side.
        gram = matrix.T @ matrix if is_tall else matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factors = (matrix, polynomial) if is_tall else (polynomial, matrix)
        matrix = torch.addmm(matrix, *factors, beta=a)
    return matrix
