"""Matrix products, by PyTorch's fastest kernel.

On x86, PyTorch sends fp32 products to MKL, which runs at half speed on AMD processors. The oneDNN
kernel that PyTorch also ships has no such penalty, but no gradient either, so that is added here.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from memling.compute.devices import has_bf16

# The kernel is private to PyTorch. A release without it falls back to `functional.linear`.
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)

# oneDNN builds a kernel for each new shape, which costs more than it saves on a small product.
MIN_ONEDNN_SIZE = 1 << 20


def get_matmul_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the dtype of the operands. `auto` is bf16 if `device` has bf16 instructions, and otherwise fp32."""
    if precision == "auto":
        is_native = (
            has_bf16(device)
            if device.type == "cuda"
            else HAS_ONEDNN and torch.cpu.get_capabilities().get("avx512_bf16")
        )
        precision = "bf16" if is_native else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def matmul_into(left: Tensor, right: Tensor, out: Tensor) -> None:
    """Write `left @ right` into `out`, without a gradient."""
    if _should_use_onednn(left, right):
        out.copy_(linear(left, right.T))
    else:
        torch.mm(left, right, out=out)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs @ weight.T + bias`, for two-dimensional `inputs`."""
    if _should_use_onednn(inputs, weight):
        return _OneDnnLinear.apply(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


def _should_use_onednn(inputs: Tensor, weight: Tensor) -> bool:
    """Whether this is a large fp32 product on x86. PyTorch itself sends bf16 and autocast products to oneDNN."""
    if torch.is_autocast_enabled("cpu"):
        return False
    is_fp32_on_x86 = inputs.dtype == torch.float32 and inputs.is_cpu and HAS_ONEDNN
    return is_fp32_on_x86 and len(inputs) * weight.numel() >= MIN_ONEDNN_SIZE


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        # The fast kernels take a dense weight or its transpose; any other falls to a reference loop.
        weight = weight if weight.T.is_contiguous() else weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = ctx.saved_tensors
        grad_output = grad_output.contiguous()
        # The first operand has to be copied, so put the narrower one first.
        if inputs.shape[1] < grad_output.shape[1]:
            grad_weight = linear(inputs.T, grad_output.T).T
        else:
            grad_weight = linear(grad_output.T, inputs.T)
        grad_bias = grad_output.sum(0) if ctx.needs_input_grad[2] else None
        return linear(grad_output, weight.T), grad_weight, grad_bias
