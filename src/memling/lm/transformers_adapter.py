"""A model of Transformers adapted to the interface of the native models.

Each optimization is enabled only if a probe shows that it reproduces the model's own forward pass on single rows.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from memling.compute.matmul import linear
from memling.errors import InputError
from memling.lm.models.prefix_trees import build_probe_tree, build_tree_inputs

PROBE_TOLERANCE = 1e-3
"""The largest difference in any token's log-probability, in nats, that counts as fp32 rounding error."""
PROBE_RELATIVE_TOLERANCE = 1e-5
"""The further tolerance per unit of the median absolute logit, since rounding error grows with the logits."""
PROBE_ROW_LENGTH = 8
POSITION_LIMIT_KEYS = ("max_position_embeddings", "max_sequence_length", "max_seq_len", "n_positions", "block_size")


def get_logits(outputs: Any) -> Tensor:
    """Return the logits in the result of a forward pass without labels."""
    if isinstance(outputs, Tensor):
        return outputs
    return outputs["logits"] if isinstance(outputs, Mapping) else outputs[0]


def get_max_tokens(model: Any) -> int | None:
    """Return the model's maximum input length, if its config has one."""
    config = model.config.get_text_config()
    limits = (getattr(config, key, None) for key in POSITION_LIMIT_KEYS)
    position_count = next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)
    # Models like RoBERTa reserve the positions up to the padding index.
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding_index = getattr(embeddings, "padding_idx", None)
    return position_count if position_count is None or padding_index is None else position_count - padding_index - 1


def install_fast_layers(model: nn.Module) -> list[nn.Module]:
    """Override `forward` of the linear and GELU layers that have no override yet, and return those layers."""
    layers = [
        module
        for module in model.modules()
        if type(module) in (nn.Linear, Conv1D, NewGELUActivation) and "forward" not in vars(module)
    ]
    for layer in layers:
        # Transformers computes GPT-2's GELU in eight operations.
        is_gelu = isinstance(layer, NewGELUActivation)
        layer.forward = partial(functional.gelu, approximate="tanh") if is_gelu else partial(_apply_linear, layer)
    return layers


def _apply_linear(module: Any, inputs: Tensor) -> Tensor:
    weight = module.weight.T if isinstance(module, Conv1D) else module.weight
    return linear(inputs.reshape(-1, inputs.shape[-1]), weight, module.bias).view(*inputs.shape[:-1], len(weight))


class HuggingFaceModel(nn.Module):
    is_batch_invariant: bool
    """Whether a row's logits are independent of the other rows of its batch."""
    is_length_invariant: bool
    """Whether a position's logits are independent of the number of later tokens, so rows can be cut and padded."""

    @torch.no_grad()
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.eval()
        text_config = model.config.get_text_config()
        model.config.use_cache = text_config.use_cache = False
        self.max_tokens = get_max_tokens(model)
        embeddings = (module for module in model.modules() if isinstance(module, nn.Embedding))
        self.width: int = getattr(text_config, "hidden_size", None) or next(embeddings).embedding_dim
        self.vocab_size: int = getattr(text_config, "vocab_size", None) or model.get_input_embeddings().num_embeddings
        self._tree_probes: dict[tuple[int, int], bool] = {}
        self._probe_optimizations()

    @property
    def output_layer(self) -> tuple[Tensor, Tensor | None] | None:
        """The weight and bias that map `compute_states_at` to logits, or None if it returns logits."""
        if not self._ends_in_linear_layer:
            return None
        layer = self.model.get_output_embeddings()
        return layer.weight, layer.bias

    def compute_states_at(self, ids: Tensor, selected: Tensor, depths: Tensor | None = None) -> Tensor:
        """Return the inputs of `output_layer` at the `selected` positions, which index the flattened `ids`.

        With `depths`, each row of `ids` is a tree (see models/prefix_trees.py).
        """
        compute = self._compute_output_layer_inputs if self._ends_in_linear_layer else self._compute_logits
        return compute(ids, depths)[selected]

    def compute_logits_at(self, ids: Tensor, selected: Tensor, depths: Tensor | None = None) -> Tensor:
        states, output_layer = self.compute_states_at(ids, selected, depths), self.output_layer
        return states if output_layer is None else linear(states, *output_layer)

    @torch.no_grad()
    def supports_trees(self, node_count: int, row_length: int) -> bool:
        """Return whether trees of up to `node_count` nodes, with rows of up to `row_length` tokens, are scored exactly.

        The probe has that size, because a dependence on token indices, such as a window, may begin at any distance.
        """
        for (probed_nodes, probed_length), agreed in self._tree_probes.items():
            if agreed and node_count <= probed_nodes and row_length <= probed_length:
                return True
            if not agreed and node_count >= probed_nodes and row_length >= probed_length:
                return False
        # Rounding the sizes up to powers of two bounds the number of probes.
        limit = self.max_tokens or 2 * node_count
        row_length = min(limit - 1, 1 << (max(row_length, 2) - 1).bit_length())
        node_count = min(limit, max(row_length + 2, 1 << (node_count - 1).bit_length()))
        depths, last_row = build_probe_tree(node_count, row_length)
        ids = self._generate_probe_ids(node_count)
        positions = torch.linspace(0, row_length - 1, min(row_length, PROBE_ROW_LENGTH)).long()
        expected = self.compute_logits_at(ids[None, last_row], positions)
        tree_logits = partial(self.compute_logits_at, ids[None], last_row[positions], depths[None].to(ids.device))
        self._tree_probes[node_count, row_length] = _matches_logits(tree_logits, expected)
        return self._tree_probes[node_count, row_length]

    def _probe_optimizations(self) -> None:
        length = min(PROBE_ROW_LENGTH, self.max_tokens or PROBE_ROW_LENGTH)
        rows = self._generate_probe_ids(2 * length).view(2, length)
        row = rows[1:]
        expected = self._compute_logits(row)

        fast_layers = install_fast_layers(self.model)
        for layer in fast_layers:
            if isinstance(layer, Conv1D):  # Products are an eighth faster in the memory layout of `nn.Linear`.
                layer.weight.data = layer.weight.data.T.contiguous().T
        self.is_batch_invariant = _matches_logits(lambda: self._compute_logits(rows)[length:], expected)
        if not self.is_batch_invariant:
            if not _matches_logits(lambda: self._compute_logits(row), expected):
                for layer in fast_layers:
                    del layer.forward
                self.is_batch_invariant = _matches_logits(lambda: self._compute_logits(rows)[length:], expected)
            if not _matches_logits(lambda: self._compute_logits(row), expected):
                raise InputError(
                    f"{type(self.model).__name__} returns different or non-finite logits for the same input in "
                    "evaluation mode. Check its weights, and that its dropout depends on `self.training`."
                )
        half = length // 2
        self.is_length_invariant = _matches_logits(lambda: self._compute_logits(row[:, :half]), expected[:half])

        self._ends_in_linear_layer = self._probe_output_layer(row)

    def _probe_output_layer(self, row: Tensor) -> bool:
        """Return whether the logits are the output of a linear layer. Some models scale, cap or shift that output.

        The comparison is exact, because a cap can be negligible on the probe and large on other inputs.
        """
        layer = self.model.get_output_embeddings()
        if type(layer) is not nn.Linear:
            return False
        try:
            actual = linear(self._compute_output_layer_inputs(row), layer.weight, layer.bias)
        except InputError, RuntimeError, IndexError:
            return False
        return torch.equal(actual, self._compute_logits(row))

    def _generate_probe_ids(self, count: int) -> Tensor:
        """Return fixed pseudo-random ids from the middle of the vocabulary, where special tokens are rare."""
        generator = torch.Generator().manual_seed(0)
        ids = torch.randint(self.vocab_size // 4, self.vocab_size * 3 // 4 + 1, (count,), generator=generator)
        return ids.to(next(self.parameters()).device)

    def _run_model(self, ids: Tensor, depths: Tensor | None) -> Any:
        inputs = {"attention_mask": torch.ones_like(ids)} if depths is None else build_tree_inputs(depths)
        try:
            return self.model(input_ids=ids, **inputs)
        except torch.OutOfMemoryError, MemoryError:
            raise
        except Exception as error:  # A model's own code can raise anything.
            raise InputError(
                f"The forward pass of {type(self.model).__name__} failed on input_ids of shape {tuple(ids.shape)}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _compute_logits(self, ids: Tensor, depths: Tensor | None = None) -> Tensor:
        logits = get_logits(self._run_model(ids, depths))
        if logits.shape[:-1] != ids.shape:
            raise InputError(
                f"{type(self.model).__name__} returns logits of shape {tuple(logits.shape)} for input_ids of shape "
                f"{tuple(ids.shape)}. Expected one vector of logits for each token."
            )
        return logits.flatten(0, 1)

    def _compute_output_layer_inputs(self, ids: Tensor, depths: Tensor | None = None) -> Tensor:
        """Run the model and capture its output layer's inputs. That layer gets an empty tensor, to save its cost."""
        captured = []

        def capture_inputs(_: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
            captured.append(arguments[0].flatten(0, 1))
            return arguments[0][:, :0]

        with self.model.get_output_embeddings().register_forward_pre_hook(capture_inputs):
            self._run_model(ids, depths)
        return captured[0]


def _matches_logits(compute_logits: Callable[[], Tensor], expected: Tensor) -> bool:
    """Return whether `compute_logits` succeeds and gives the log-probabilities of the `expected` logits."""
    try:
        actual = compute_logits()
    except InputError, RuntimeError, IndexError:
        return False
    tolerance = PROBE_TOLERANCE + PROBE_RELATIVE_TOLERANCE * expected.abs().median().nan_to_num(0, 0).item()
    return actual.shape == expected.shape and torch.allclose(
        actual.log_softmax(1), expected.log_softmax(1), rtol=0, atol=tolerance
    )
