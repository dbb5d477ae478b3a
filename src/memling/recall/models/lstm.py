"""The model of Freudenthal, Pine and Bannard (2022): see their "Model Architecture" and Figure 1."""

from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from memling.recall.models.base import RecallModel
from memling.recall.models.initialisation import initialise_embedding, initialise_linear, initialise_recurrent

HiddenAndCell = tuple[Tensor, Tensor]


class LSTMModel(RecallModel):
    """The encoder and the decoder are each a single-layer LSTM, with an embedding layer of its own.

    Editing `encode` or `decode` here changes nothing by default, because this exact class is trained by `fused/`,
    which only copies its initial weights. To change the model, subclass it and give the subclass as `architecture`.
    """

    def __init__(self, vocab_size: int, embedding_dim: int, hidden_size: int) -> None:
        super().__init__(vocab_size, embedding_dim, hidden_size)
        self.encoder = nn.LSTM(embedding_dim, hidden_size, batch_first=True)
        self.decoder = nn.LSTM(embedding_dim, hidden_size, batch_first=True)
        # An LSTM in Keras has one bias where PyTorch has two, so the second stays at zero.
        self.encoder.get_parameter("bias_hh_l0").requires_grad_(False)
        self.decoder.get_parameter("bias_hh_l0").requires_grad_(False)

    def encode(self, words: Tensor, lengths: Tensor) -> HiddenAndCell:
        """Return the state after the last word, which is the decoder's only information about the utterance."""
        packed = pack_padded_sequence(self.encoder_embedding(words), lengths, batch_first=True, enforce_sorted=False)
        _, state = self.encoder(packed)
        return state

    def decode(self, state: HiddenAndCell, previous_words: Tensor) -> tuple[Tensor, HiddenAndCell]:
        """Run the decoder from `state` on `previous_words`, which begin with the start marker."""
        return self.decoder(self.decoder_embedding(previous_words), state)

    def initialise(self) -> None:
        # `super().initialise()` would draw in another order, and a seed would no longer give the runs that it gave.
        initialise_embedding(self.encoder_embedding.weight)
        initialise_recurrent(self.encoder)
        initialise_embedding(self.decoder_embedding.weight)
        initialise_recurrent(self.decoder)
        initialise_linear(self.output)
