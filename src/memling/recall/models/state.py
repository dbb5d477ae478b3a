"""Computing the encoder's final state, and applying `state_decay` and `state_noise` to it."""

import torch
from torch import Tensor

from memling.errors import InputError
from memling.recall.data.batch import MARKER_ID, UtteranceBatch
from memling.recall.models.base import RecallModel, State, check_activations, map_activations
from memling.recall.settings import RecallSettings


def encode_batch(model: RecallModel, batch: UtteranceBatch, settings: RecallSettings) -> State:
    """Return the encoder's final state for the rows of `batch`."""
    ids = torch.from_numpy(batch.encoder_ids).long()
    lengths = (ids != MARKER_ID).sum(1)
    if settings.encoder_padding:
        lengths.fill_(settings.max_words)
    return model.encode(ids[:, : int(lengths.max())].to(model.output.weight.device), lengths)


def apply_state_noise(state: State, settings: RecallSettings) -> State:
    """Scale the activations by `1 - state_decay`, and add Gaussian noise of standard deviation `state_noise`."""
    if not settings.state_decay and not settings.state_noise:
        return state
    check_activations(state)

    def add_decay_and_noise(activations: Tensor) -> Tensor:
        return (1 - settings.state_decay) * activations + settings.state_noise * torch.randn_like(activations)

    return map_activations(add_decay_and_noise, state)


@torch.no_grad()
def compute_state_vectors(model: RecallModel, batch: UtteranceBatch, settings: RecallSettings) -> Tensor:
    """Return each utterance's encoder state before decay and noise, of shape `(utterances, activations)`."""
    model.eval()
    # The batch axis of the state depends on the model, so each utterance is encoded separately.
    vectors = [model.state_vector(encode_batch(model, batch[row : row + 1], settings)) for row in range(len(batch))]
    if len({len(vector) for vector in vectors}) > 1:
        raise InputError(
            f"The state of {type(model).__name__} grows with the sentence. Give the class a `state_vector` method "
            "that reduces it to a vector of fixed size."
        )
    return torch.stack(vectors)
