"""Initial weights. The paper does not say how it drew them, so memling assumes the defaults of Keras."""

from torch import Tensor, nn


def initialise_embedding(weight: Tensor) -> None:
    nn.init.uniform_(weight, -0.05, 0.05)


def initialise_linear(layer: nn.Linear) -> None:
    nn.init.xavier_uniform_(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def initialise_recurrent(layer: nn.RNNBase) -> None:
    for name, parameter in layer.named_parameters():
        if name.startswith("weight_ih"):
            nn.init.xavier_uniform_(parameter)
        elif name.startswith("weight_hh"):
            nn.init.orthogonal_(parameter)
        elif name.startswith("bias_ih") and isinstance(layer, nn.LSTM):
            nn.init.zeros_(parameter)
            _, forget_gate, _, _ = parameter.detach().chunk(4)
            forget_gate.fill_(1)
        else:
            nn.init.zeros_(parameter)
