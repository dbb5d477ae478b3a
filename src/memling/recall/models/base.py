"""The base class of the architectures, and functions on their states."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from memling.errors import InputError
from memling.recall.models.initialisation import initialise_embedding, initialise_linear

State = Any
"""The value that `encode` returns and `decode` updates.

It is a tensor, or tensors in tuples, lists, dictionaries or dataclasses. Its floating-point tensors are its
activations. Noise and decay leave other values, such as masks and counts, unchanged.
"""


class RecallModel(nn.Module, ABC):
    """An encoder-decoder that reproduces its input.

    This class has the two embedding layers and the output layer. A subclass adds the encoder and the decoder between
    them. `embedding_dim` is the setting `embedding`, and `hidden_size` is the capacity, the setting `hidden`.
    docs/contributing/extending.md has a worked example.
    """

    def __init__(self, vocab_size: int, embedding_dim: int, hidden_size: int) -> None:
        super().__init__()
        self.encoder_embedding = nn.Embedding(vocab_size, embedding_dim)
        self.decoder_embedding = nn.Embedding(vocab_size, embedding_dim)
        self.output = nn.Linear(hidden_size, vocab_size)

    @abstractmethod
    def encode(self, words: Tensor, lengths: Tensor) -> State:
        """Encode a batch of utterances, and return the decoder's initial state.

        `words` holds ids for `encoder_embedding`, of shape `(utterances, positions)`, padded with 0. `lengths` holds
        each utterance's length, and is on the CPU, as `pack_padded_sequence` requires. Use `lengths` rather than the
        zeros: with `encoder_padding`, the padding is part of the input.
        """

    @abstractmethod
    def decode(self, state: State, previous_words: Tensor) -> tuple[Tensor, State]:
        """Continue decoding from `state`, and return the hidden states and the new state.

        `previous_words` holds ids for `decoder_embedding`, as utterances by positions. It may be whole utterances, or
        one position at a time. The hidden states are utterances by positions by `hidden_size`, and `output` turns each
        into the logits of the next word.
        """

    def state_vector(self, state: State) -> Tensor:
        """The encoder's state for a batch of one utterance, as a vector. By default it is all its activations."""
        check_activations(state)
        return torch.cat([activations.flatten() for activations in list_activations(state)])

    def initialise(self) -> None:
        """Draw the initial weights. It is called once, after `__init__`. Other layers keep PyTorch's own draws."""
        initialise_embedding(self.encoder_embedding.weight)
        initialise_embedding(self.decoder_embedding.weight)
        initialise_linear(self.output)


def map_activations(function: Callable[[Tensor], Tensor], state: State) -> State:
    """Return a state of the same structure, with `function` applied to each floating-point tensor."""
    if isinstance(state, Tensor):
        return function(state) if state.is_floating_point() else state
    if isinstance(state, dict):
        return {name: map_activations(function, part) for name, part in state.items()}
    if isinstance(state, tuple | list):
        parts = [map_activations(function, part) for part in state]
        is_named_tuple = hasattr(state, "_fields")
        return type(state)(*parts) if is_named_tuple else type(state)(parts)
    if dataclasses.is_dataclass(state) and not isinstance(state, type):
        fields = {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
        return dataclasses.replace(state, **map_activations(function, fields))
    return state


def list_activations(state: State) -> list[Tensor]:
    """Return the floating-point tensors of `state`, in order."""
    tensors = []

    def append_tensor(activations: Tensor) -> Tensor:
        tensors.append(activations)
        return activations

    map_activations(append_tensor, state)
    return tensors


def check_activations(state: State) -> None:
    if not list_activations(state):
        raise InputError(
            "There is no floating-point tensor in the encoder's state. For noise, decay or a state vector, `encode` "
            "must return a tensor, or tensors in tuples, lists, dictionaries or dataclasses."
        )
