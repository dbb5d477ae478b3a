"""The LSTM's loop over time as one kernel in each direction, in TF32.

Each program runs all the time steps of a few utterances of one model, with the recurrent weights in on-chip memory.
"""

import triton
import triton.language as tl
from torch import Tensor

from memling.recall.backends.fused.lstm import LSTMPass

UTTERANCES_PER_PROGRAM = 16
WARPS = 8


class TritonPass(LSTMPass):
    def _forward(self, projections: Tensor, hidden: Tensor, cell: Tensor) -> None:
        # The kernel turns the input projections into the gates, in place.
        self._gates = projections
        self.hidden, self.cells, self._previous_hidden, self._previous_cells = projections.new_empty(
            4, *projections.shape[:2], cell.shape[2]
        )
        states = (self.hidden, self.cells, self._previous_hidden, self._previous_cells)
        self._launch_kernel(_forward_kernel, self.weights.recurrent, hidden.contiguous(), cell.contiguous(), *states)

    def _backward(self, grad_hidden: Tensor, grad_cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        grad_start = grad_hidden.new_empty(2, len(grad_hidden), self.steps.widths[0], grad_hidden.shape[2])
        # The kernel overwrites the gates with their gradients.
        self._launch_kernel(
            _backward_kernel,
            self.weights.recurrent.mT.contiguous(),
            *grad_start,
            grad_hidden,
            grad_cells,
            self.cells,
            self._previous_cells,
        )
        return self._gates, self._previous_hidden, grad_start[0], grad_start[1]

    def _launch_kernel(self, kernel: triton.JITFunction, recurrent: Tensor, *tensors: Tensor) -> None:
        """`recurrent` has the axis that is summed over last, where the matrix units read it fastest."""
        (models, tokens, cells), widths = self.hidden.shape, self.steps.widths
        kernel[triton.cdiv(widths[0], UTTERANCES_PER_PROGRAM), models](
            self._gates,
            recurrent,
            self.steps.offsets,
            *tensors,
            tokens,
            widths[0],
            len(widths),
            cells,
            triton.next_power_of_2(cells),
            UTTERANCES_PER_PROGRAM,
            num_warps=WARPS,
            num_stages=1,
        )


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _count_steps(offsets: tl.tensor, steps: tl.tensor, first_row: tl.tensor) -> tl.tensor:
    """Return the number of time steps whose width exceeds `first_row`."""
    step = tl.arange(0, 128)
    widths = tl.load(offsets + step + 1, step < steps, 0) - tl.load(offsets + step, step < steps, 0)
    return tl.sum((widths > first_row).to(tl.int32))


@triton.jit(do_not_specialize=["tokens", "batch", "steps"], do_not_specialize_on_alignment=["offsets"])
def _forward_kernel(
    gates: tl.tensor,
    recurrent: tl.tensor,
    offsets: tl.tensor,
    start_hidden: tl.tensor,
    start_cell: tl.tensor,
    hiddens: tl.tensor,
    cells: tl.tensor,
    previous_hiddens: tl.tensor,
    previous_cells: tl.tensor,
    tokens: tl.tensor,
    batch: tl.tensor,
    steps: tl.tensor,
    CELLS: tl.constexpr,
    BLOCK_CELLS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    model, first_row = tl.program_id(1), tl.program_id(0) * ROWS
    row, unit = first_row + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK_CELLS)[None, :]
    source = tl.arange(0, BLOCK_CELLS)[:, None]
    weights, weight_mask = recurrent + (model * 4 * CELLS + unit) * CELLS + source, (unit < CELLS) & (source < CELLS)
    w_input, w_forget = tl.load(weights, weight_mask, 0.0), tl.load(weights + CELLS * CELLS, weight_mask, 0.0)
    w_cell, w_output = (
        tl.load(weights + 2 * CELLS * CELLS, weight_mask, 0.0),
        tl.load(weights + 3 * CELLS * CELLS, weight_mask, 0.0),
    )
    start = (model * batch + row) * CELLS + unit
    hidden = tl.load(start_hidden + start, (row < batch) & (unit < CELLS), 0.0)
    cell = tl.load(start_cell + start, (row < batch) & (unit < CELLS), 0.0)
    for step in range(_count_steps(offsets, steps, first_row)):
        token = tl.load(offsets + step) + row
        mask = (token < tl.load(offsets + step + 1)) & (unit < CELLS)
        state, gate = (model * tokens + token) * CELLS + unit, gates + (model * tokens + token) * 4 * CELLS + unit
        input_gate, forget_gate = tl.load(gate, mask, 0.0), tl.load(gate + CELLS, mask, 0.0)
        cell_gate, output_gate = tl.load(gate + 2 * CELLS, mask, 0.0), tl.load(gate + 3 * CELLS, mask, 0.0)
        tl.store(previous_hiddens + state, hidden, mask)
        tl.store(previous_cells + state, cell, mask)
        input_gate, forget_gate = (
            tl.sigmoid(tl.dot(hidden, w_input, input_gate)),
            tl.sigmoid(tl.dot(hidden, w_forget, forget_gate)),
        )
        cell_gate, output_gate = (
            _tanh(tl.dot(hidden, w_cell, cell_gate)),
            tl.sigmoid(tl.dot(hidden, w_output, output_gate)),
        )
        cell = forget_gate * cell + input_gate * cell_gate
        hidden = output_gate * _tanh(cell)
        tl.store(gate, input_gate, mask)
        tl.store(gate + CELLS, forget_gate, mask)
        tl.store(gate + 2 * CELLS, cell_gate, mask)
        tl.store(gate + 3 * CELLS, output_gate, mask)
        tl.store(hiddens + state, hidden, mask)
        tl.store(cells + state, cell, mask)


@triton.jit(do_not_specialize=["tokens", "batch", "steps"], do_not_specialize_on_alignment=["offsets"])
def _backward_kernel(
    gates: tl.tensor,
    recurrent: tl.tensor,
    offsets: tl.tensor,
    grad_start_hidden: tl.tensor,
    grad_start_cell: tl.tensor,
    grad_hiddens: tl.tensor,
    grad_cells: tl.tensor,
    cells: tl.tensor,
    previous_cells: tl.tensor,
    tokens: tl.tensor,
    batch: tl.tensor,
    steps: tl.tensor,
    CELLS: tl.constexpr,
    BLOCK_CELLS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    model, first_row = tl.program_id(1), tl.program_id(0) * ROWS
    row, unit = first_row + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK_CELLS)[None, :]
    target = tl.arange(0, BLOCK_CELLS)[:, None]
    weights, weight_mask = recurrent + (model * CELLS + unit) * 4 * CELLS + target, (unit < CELLS) & (target < CELLS)
    w_input, w_forget = tl.load(weights, weight_mask, 0.0), tl.load(weights + CELLS, weight_mask, 0.0)
    w_cell, w_output = tl.load(weights + 2 * CELLS, weight_mask, 0.0), tl.load(weights + 3 * CELLS, weight_mask, 0.0)
    grad_hidden, grad_cell = tl.zeros((ROWS, BLOCK_CELLS), tl.float32), tl.zeros((ROWS, BLOCK_CELLS), tl.float32)
    step_count = _count_steps(offsets, steps, first_row)
    for steps_back in range(step_count):
        token = tl.load(offsets + step_count - 1 - steps_back) + row
        mask = (token < tl.load(offsets + step_count - steps_back)) & (unit < CELLS)
        state, gate = (model * tokens + token) * CELLS + unit, gates + (model * tokens + token) * 4 * CELLS + unit
        input_gate, forget_gate = tl.load(gate, mask, 0.0), tl.load(gate + CELLS, mask, 0.0)
        cell_gate, output_gate = tl.load(gate + 2 * CELLS, mask, 0.0), tl.load(gate + 3 * CELLS, mask, 0.0)
        tanh_cell = _tanh(tl.load(cells + state, mask, 0.0))
        grad_hidden += tl.load(grad_hiddens + state, mask, 0.0)
        grad_cell += tl.load(grad_cells + state, mask, 0.0) + grad_hidden * output_gate * (1 - tanh_cell * tanh_cell)
        grad_input_gate = grad_cell * cell_gate * input_gate * (1 - input_gate)
        grad_forget_gate = grad_cell * tl.load(previous_cells + state, mask, 0.0) * forget_gate * (1 - forget_gate)
        grad_cell_gate = grad_cell * input_gate * (1 - cell_gate * cell_gate)
        grad_output_gate = grad_hidden * tanh_cell * output_gate * (1 - output_gate)
        grad_hidden = tl.dot(
            grad_input_gate,
            w_input,
            tl.dot(grad_forget_gate, w_forget, tl.dot(grad_cell_gate, w_cell, tl.dot(grad_output_gate, w_output))),
        )
        grad_cell *= forget_gate
        tl.store(gate, grad_input_gate, mask)
        tl.store(gate + CELLS, grad_forget_gate, mask)
        tl.store(gate + 2 * CELLS, grad_cell_gate, mask)
        tl.store(gate + 3 * CELLS, grad_output_gate, mask)
    start = (model * batch + row) * CELLS + unit
    tl.store(grad_start_hidden + start, grad_hidden, (row < batch) & (unit < CELLS))
    tl.store(grad_start_cell + start, grad_cell, (row < batch) & (unit < CELLS))
