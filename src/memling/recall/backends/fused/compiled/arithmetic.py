"""Arithmetic in fp32, written so that the compiler can turn its loops into vector instructions.

The other files' compiled functions include these, and numba's cache does not notice when this file alone changes.
After an edit here, delete the `__pycache__` beside it.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numpy import float32, int32
from numpy.typing import NDArray

from memling.compute.jit import jit
from memling.recall.trainer import EPSILON, RHO

Float32Array = NDArray[float32]
Indices = NDArray[int32]
Float32Quad = tuple[float32, float32, float32, float32]
Operands = NDArray[Any]
"""The numbers of a matrix product: fp32, or bf16. NumPy has no bf16, so those are held as their bits, in int16."""

# There is no fast math. It would let the compiler round differently in each copy of a loop, and a process that compiles
# the code runs other copies than one that loads it from the cache.
kernel = jit(error_model="numpy")

ZERO, HALF, ONE, TWO = float32(0), float32(0.5), float32(1), float32(2)
LOG2_E = float32(np.log2(np.e))
MAX_POWER = float32(80)
POWER_OF_TWO = tuple(map(float32, (0.0018775767, 0.0089893397, 0.055826318, 0.24015361, 0.69315308, 1)))
"""The coefficients of a polynomial that is within 2e-7 of 2 ** x between 0 and 1, with the highest first.

It is exact at 0, which makes `tanh(0)` exactly 0. That keeps the ensemble's padding cells at zero.
"""


@intrinsic
def fma(typing_context, a, b, c):  # type: ignore[no-untyped-def]
    """`a * b + c` in one instruction, rounded once."""
    signature = types.float32(types.float32, types.float32, types.float32)
    return signature, lambda context, builder, signature, arguments: builder.fma(*arguments)


@kernel
def exp(x: float32) -> float32:
    """The C library's `exp` takes one number at a time. This one stops at 2 ** -80 and 2 ** 80."""
    power = min(max(x * LOG2_E, -MAX_POWER), MAX_POWER)
    whole = np.floor(power)
    fraction = power - whole
    a, b, c, d, e, f = POWER_OF_TWO
    result = fma(fma(fma(fma(fma(a, fraction, b), fraction, c), fraction, d), fraction, e), fraction, f)
    # Adding to a float's exponent, which starts at bit 23, multiplies it by a power of two.
    return int32(float32(result).view(int32) + (int32(whole) << 23)).view(float32)


@kernel
def sigmoid(x: float32) -> float32:
    return ONE / (ONE + exp(-x))


@kernel
def tanh(x: float32) -> float32:
    return TWO * sigmoid(TWO * x) - ONE


@kernel
def apply_rmsprop(weights: Float32Array, squares: Float32Array, gradients: Operands, learning_rate: float32) -> None:
    """Update a row of weights, and the running mean squares of their gradients."""
    for index in range(len(weights)):
        gradient = load(gradients, index)
        square = float32(RHO) * squares[index] + float32(1 - RHO) * gradient * gradient
        squares[index] = square
        weights[index] -= learning_rate * gradient / (np.sqrt(square) + float32(EPSILON))


@kernel
def apply_sparse_rmsprop(
    weights: Float32Array,
    squares: Float32Array,
    last_update_step: NDArray[np.int64],
    ids: Indices,
    gradients: Float32Array,
    step: int,
    learning_rate: float32,
) -> None:
    """Update the embeddings of some tokens. `gradients` has a row for each token, and is overwritten.

    Other embeddings have no gradient. `last_update_step` holds the step at which each was last updated, so that
    its mean squares can be decayed for the skipped steps.
    """
    # A word's gradient is summed at its first token.
    first_token = np.full(len(weights), -1, int32)
    for token, word in enumerate(ids):
        if first_token[word] < 0:
            first_token[word] = token
        else:
            total, part = gradients[first_token[word]], gradients[token]
            for i in range(weights.shape[1]):
                total[i] += part[i]
    for token, word in enumerate(ids):
        if first_token[word] == token:
            decay = float32(RHO ** float(step - 1 - last_update_step[word]))
            for i in range(weights.shape[1]):
                squares[word, i] *= decay
            last_update_step[word] = step
            apply_rmsprop(weights[word], squares[word], gradients[token], learning_rate)


@kernel
def matmul(left: Float32Array, right: Float32Array, out: Float32Array) -> None:
    """Write `left @ right` into `out`. For an LSTM's small matrices, calling a library costs more than it saves.

    It takes four rows and four terms of the sum at a time, so that a number is read once and used four times.
    """
    rows, terms = left.shape
    scratch_row = np.zeros(out.shape[1], float32)
    out[:] = 0
    for row in range(0, rows, 4):
        out0, out1 = out[row], out[row + 1] if row + 1 < rows else scratch_row
        out2, out3 = out[row + 2] if row + 2 < rows else scratch_row, out[row + 3] if row + 3 < rows else scratch_row
        for term in range(0, terms, 4):
            left0, left1 = _load_four_terms(left, row, term), _load_four_terms(left, row + 1, term)
            left2, left3 = _load_four_terms(left, row + 2, term), _load_four_terms(left, row + 3, term)
            right0, right1 = right[term], right[min(term + 1, terms - 1)]
            right2, right3 = right[min(term + 2, terms - 1)], right[min(term + 3, terms - 1)]
            for column in range(out.shape[1]):
                factors = right0[column], right1[column], right2[column], right3[column]
                out0[column] = _add_products(out0[column], left0, factors)
                out1[column] = _add_products(out1[column], left1, factors)
                out2[column] = _add_products(out2[column], left2, factors)
                out3[column] = _add_products(out3[column], left3, factors)


@kernel
def _load_four_terms(matrix: Float32Array, row: int, first: int) -> Float32Quad:
    """Return four values of a row, with zeros beyond its end. `row` is clamped to the last row."""
    row, length = min(row, len(matrix) - 1), matrix.shape[1]
    return (
        matrix[row, first],
        matrix[row, first + 1] if first + 1 < length else ZERO,
        matrix[row, first + 2] if first + 2 < length else ZERO,
        matrix[row, first + 3] if first + 3 < length else ZERO,
    )


@kernel
def _add_products(total: float32, left: Float32Quad, right: Float32Quad) -> float32:
    total = fma(left[1], right[1], fma(left[0], right[0], total))
    return fma(left[3], right[3], fma(left[2], right[2], total))


def load(row: Operands, index: int) -> float32:
    """`row[index]` as fp32."""
    raise NotImplementedError("Only compiled code can call this.")


def store(row: Operands, index: int, value: float32) -> None:
    """`row[index] = value`, rounded to the row's precision."""
    raise NotImplementedError("Only compiled code can call this.")


@overload(load)
def _load(row, index):  # type: ignore[no-untyped-def]
    if row.dtype == types.float32:
        return lambda row, index: row[index]
    # A bf16 is the upper half of an fp32.
    return lambda row, index: int32(row[index] << 16).view(float32)


@overload(store)
def _store(row, index, value):  # type: ignore[no-untyped-def]
    def store_fp32(row, index, value):  # type: ignore[no-untyped-def]
        row[index] = value

    def store_bf16(row, index, value):  # type: ignore[no-untyped-def]
        row[index] = int32(float32(value).view(int32) + 0x8000) >> 16

    return store_fp32 if row.dtype == types.float32 else store_bf16
