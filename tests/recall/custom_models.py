"""Custom architectures, both valid and invalid."""

from types import SimpleNamespace

import torch
from torch import nn

from memling.recall.models import GRUModel, LSTMModel, RecallModel


class NoisyElman(RecallModel):
    """It draws random numbers both in training and in tests."""

    def __init__(self, vocabulary, embedding, hidden):
        super().__init__(vocabulary, embedding, hidden)
        self.encoder = nn.RNN(embedding, hidden, batch_first=True)
        self.decoder = nn.RNN(embedding, hidden, batch_first=True)
        self.dropout = nn.Dropout(0.1)

    def encode(self, words, lengths):
        states, _ = self.encoder(self.dropout(self.encoder_embedding(words)))
        last = states[torch.arange(len(words)), lengths - 1]
        return (last + 0.1 * torch.randn_like(last))[None]

    def decode(self, state, previous_words):
        return self.decoder(self.decoder_embedding(previous_words), state)


class ZeroStateLSTM(LSTMModel):
    def encode(self, words, lengths):
        return tuple(0 * part for part in super().encode(words, lengths))


class StaleStateGRU(GRUModel):
    def decode(self, state, previous_words):
        return super().decode(state, previous_words)[0], state


class LogitsGRU(GRUModel):
    def decode(self, state, previous_words):
        hidden, state = super().decode(state, previous_words)
        return self.output(hidden), state


class EncoderOnly(RecallModel):
    def encode(self, words, lengths):
        return None


class OpaqueStateGRU(GRUModel):
    """Its state is an object that memling cannot look into."""

    def encode(self, words, lengths):
        return SimpleNamespace(hidden=super().encode(words, lengths))

    def decode(self, state, previous_words):
        hidden, last = super().decode(state.hidden, previous_words)
        return hidden, SimpleNamespace(hidden=last)
