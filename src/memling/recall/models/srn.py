"""The simple recurrent network of Elman (1990), which has no gates."""

from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from memling.recall.models.base import RecallModel
from memling.recall.models.initialisation import initialise_recurrent


class SRNModel(RecallModel):
    """The encoder and the decoder each compute `hidden = tanh(W @ word + U @ hidden + bias)` at every word."""

    def __init__(self, vocab_size: int, embedding_dim: int, hidden_size: int) -> None:
        super().__init__(vocab_size, embedding_dim, hidden_size)
        self.encoder = nn.RNN(embedding_dim, hidden_size, batch_first=True)
        self.decoder = nn.RNN(embedding_dim, hidden_size, batch_first=True)

    def encode(self, words: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(self.encoder_embedding(words), lengths, batch_first=True, enforce_sorted=False)
        _, state = self.encoder(packed)
        return state

    def decode(self, state: Tensor, previous_words: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoder(self.decoder_embedding(previous_words), state)

    def initialise(self) -> None:
        super().initialise()
        initialise_recurrent(self.encoder)
        initialise_recurrent(self.decoder)
