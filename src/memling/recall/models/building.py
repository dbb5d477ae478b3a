"""Loading, validating and instantiating an architecture."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from memling.errors import InputError
from memling.recall.data.batch import MARKER_ID
from memling.recall.models import ARCHITECTURES, RecallModel
from memling.recall.models.initialisation import initialise_embedding
from memling.recall.models.state import apply_state_noise
from memling.recall.settings import ModelSpec, RecallSettings
from memling.runs.classes import get_class_name, load_class
from memling.stats.rng import create_rng

CPU = torch.device("cpu")


def load_architecture(name_or_class: str | type) -> type[RecallModel]:
    architecture = load_class("architecture", name_or_class, ARCHITECTURES)
    if not issubclass(architecture, RecallModel):
        raise InputError(
            f"The architecture {get_class_name(name_or_class)} is not a subclass of memling.recall.models.RecallModel."
        )
    if inspect.isabstract(architecture):
        missing = " and ".join(sorted(architecture.__abstractmethods__))
        raise InputError(f"The architecture {get_class_name(name_or_class)} must define {missing}.")
    return architecture


@contextmanager
def seed_torch(seed: int, *labels: str | int, device: torch.device = CPU) -> Iterator[None]:
    """Seed PyTorch from the stream `labels` inside the block, and restore its generators afterwards."""
    torch_seed = int(create_rng(seed, *labels).integers(2**63))
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(torch_seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(torch_seed)
        yield


def create_model(settings: RecallSettings, spec: ModelSpec, vocab_size: int, chunk_count: int = 0) -> RecallModel:
    """Return an untrained model. Chunk embeddings are initialised last, so that they change no other weight."""
    with seed_torch(settings.seed, "layers", *spec.key):
        model = load_architecture(settings.only_architecture)(vocab_size, settings.embedding, spec.hidden)
    with seed_torch(settings.seed, "weights", *spec.key):
        model.initialise()
        if chunk_count:
            _add_embeddings(model.encoder_embedding, chunk_count)
    return model


def _add_embeddings(layer: nn.Embedding, count: int) -> None:
    new_rows = torch.empty(count, layer.embedding_dim)
    initialise_embedding(new_rows)
    layer.weight = nn.Parameter(torch.cat([layer.weight.detach(), new_rows]), layer.weight.requires_grad)
    layer.num_embeddings += count


@torch.no_grad()
def check_architecture(settings: RecallSettings, vocab_size: int) -> None:
    """Run a model on two utterances, and raise `InputError` for errors in `decode` that training would not detect."""
    name = get_class_name(settings.only_architecture)
    spec = settings.model_specs[0]
    model = create_model(settings, spec, vocab_size).eval()
    last_word = vocab_size - 1
    words = torch.tensor([[1, last_word, 1], [last_word, 1, MARKER_ID]])[:, : settings.max_words]
    previous_words = nn.functional.pad(words, (1, 0), value=MARKER_ID)

    def decode_in_parts(positions_per_call: int, attempt: int) -> Tensor:
        with seed_torch(settings.seed, "encoding"):
            state = apply_state_noise(model.encode(words, (words != MARKER_ID).sum(1)), settings)
        parts = []
        with seed_torch(settings.seed, "decoding", attempt):
            for inputs in previous_words.split(positions_per_call, 1):
                result = model.decode(state, inputs)
                shape = (*inputs.shape, model.output.in_features)
                if not isinstance(result, tuple) or len(result) != 2 or result[0].shape != shape:
                    raise InputError(
                        f"{name}.decode must return the hidden states, as utterances by positions by cells (here "
                        f"{shape}), and the new state. PyTorch's recurrent layers need batch_first=True for that."
                    )
                hidden, state = result
                parts.append(hidden)
        return torch.cat(parts, 1)

    positions = previous_words.shape[1]
    full_output = decode_in_parts(positions, attempt=1)
    is_stochastic = not torch.equal(full_output, decode_in_parts(positions, attempt=2))
    if not is_stochastic and not torch.allclose(full_output, decode_in_parts(1, attempt=1), atol=1e-4):
        raise InputError(
            f"{name}.decode gives other hidden states word by word than for a whole utterance. It must return the "
            "state after its last word, and must not look at later words."
        )
