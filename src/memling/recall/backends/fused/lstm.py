"""Many LSTMs at once, on packed sequences, with the gradient written out.

Tensors are models by tokens by features. At this size the cost of a step lies in its number of operations,
and the gradient below needs far fewer than autograd would. Gates are in the order of `nn.LSTM`.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class LSTMWeights(NamedTuple):
    input: Tensor
    recurrent: Tensor
    bias: Tensor


class PackedSteps(NamedTuple):
    """Tokens are packed by time step. Step `t` holds the first `widths[t]` sequences, and starts at `offsets[t]`."""

    widths: list[int]
    offsets: Tensor


class LSTMGradients(NamedTuple):
    weights: LSTMWeights
    inputs: Tensor
    start_hidden: Tensor
    start_cell: Tensor


def project_inputs(weights: LSTMWeights, inputs: Tensor) -> Tensor:
    """The part of the gates that does not depend on the state."""
    return torch.baddbmm(weights.bias[:, None], inputs, weights.input.mT)


def run_lstm_step(
    projection: Tensor, recurrent: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the new hidden and cell states, the sigmoids of all four gates, and the tanh of the cell gate."""
    gates = torch.baddbmm(projection, hidden, recurrent.mT)
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, 2)
    cell_gate = cell_gate.contiguous().tanh()
    # The other three gates are views, so this one call activates them all.
    gates.sigmoid_()
    cell = (forget_gate * cell).addcmul_(input_gate, cell_gate)
    return output_gate * cell.tanh(), cell, gates, cell_gate


class LSTMPass:
    """A forward pass that can be run backward. `hidden` and `cells` hold the states after every token."""

    def __init__(self, weights: LSTMWeights, inputs: Tensor, steps: PackedSteps, hidden: Tensor, cell: Tensor) -> None:
        self.weights = weights
        self.inputs = inputs
        self.steps = steps
        self._forward(project_inputs(weights, inputs), hidden, cell)

    def backward(self, grad_hidden: Tensor, grad_cells: Tensor) -> LSTMGradients:
        """Return the gradients of the weights, inputs and initial states. Both arguments are overwritten."""
        grad_gates, previous_hidden, grad_start_hidden, grad_start_cell = self._backward(grad_hidden, grad_cells)
        grad_weights = LSTMWeights(grad_gates.mT @ self.inputs, grad_gates.mT @ previous_hidden, grad_gates.sum(1))
        return LSTMGradients(grad_weights, grad_gates @ self.weights.input, grad_start_hidden, grad_start_cell)

    def _forward(self, projections: Tensor, hidden: Tensor, cell: Tensor) -> None:
        steps = []
        for projection, width in zip(projections.split(self.steps.widths, 1), self.steps.widths, strict=True):
            previous_hidden, previous_cell = hidden[:, :width], cell[:, :width]
            hidden, cell, gates, cell_gate = run_lstm_step(
                projection, self.weights.recurrent, previous_hidden, previous_cell
            )
            steps.append((hidden, cell, gates, cell_gate, previous_hidden, previous_cell))
        hiddens, cells, *self._saved = zip(*steps, strict=True)
        self.hidden = torch.cat(hiddens, 1)
        self.cells = torch.cat(cells, 1)

    def _backward(self, grad_hidden: Tensor, grad_cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the gates' gradient, the hidden state before each token, and the starting states' gradients."""
        gates, cell_gate, previous_hidden, previous_cell = (torch.cat(parts, 1) for parts in self._saved)
        input_gate, forget_gate, _, output_gate = gates.chunk(4, 2)
        tanh_cells = self.cells.tanh()
        widths = self.steps.widths

        # The local derivatives depend on no later step, so they are found for all tokens at once.
        hidden_by_cell = torch.ops.aten.tanh_backward(output_gate, tanh_cells)
        gated = torch.cat([cell_gate, previous_cell, input_gate, tanh_cells], 2)
        grad_gates = torch.ops.aten.sigmoid_backward(gated, gates)
        grad_by_gate = grad_gates.unflatten(2, (4, -1))
        grad_by_gate[:, :, 2] = torch.ops.aten.tanh_backward(input_gate, cell_gate)

        # From here each tensor is a sequence of views, one for each time step.
        grad_hidden_at = grad_hidden.split(widths, 1)
        grad_cell_at = grad_cells.split(widths, 1)
        hidden_by_cell_at = hidden_by_cell.split(widths, 1)
        forget_gate_at = forget_gate.split(widths, 1)
        grad_gates_at = grad_gates.split(widths, 1)
        grad_first_three_gates_at = grad_by_gate[:, :, :3].split(widths, 1)
        grad_output_gate_at = grad_by_gate[:, :, 3].split(widths, 1)
        for t in reversed(range(len(widths))):
            grad_cell_at[t].addcmul_(grad_hidden_at[t], hidden_by_cell_at[t])
            grad_first_three_gates_at[t].mul_(grad_cell_at[t][:, :, None])
            grad_output_gate_at[t].mul_(grad_hidden_at[t])
            grad_previous_hidden = torch.bmm(grad_gates_at[t], self.weights.recurrent)
            if t > 0:
                grad_hidden_at[t - 1][:, : widths[t]].add_(grad_previous_hidden)
                grad_cell_at[t - 1][:, : widths[t]].addcmul_(grad_cell_at[t], forget_gate_at[t])
        return grad_gates, previous_hidden, grad_previous_hidden, grad_cell_at[0] * forget_gate_at[0]
