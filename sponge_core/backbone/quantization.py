"""Linear layers in 8-bit integers, which a CPU with VNNI multiplies several times as fast."""

import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_ZERO = 128
# The library compiles a kernel for each number of rows, so few numbers should occur.
_ROW_STEP = 32


class Int8Linear:
    """One or more linear layers side by side, in 8-bit integers.

    Each token has its own scale, so no token's result depends on the others in its batch.
    """

    def __init__(self, *side_by_side: nn.Linear) -> None:
        weight = torch.cat([linear.weight for linear in side_by_side])
        self._bias = torch.cat([linear.bias for linear in side_by_side])
        self._scales = weight.abs().amax(dim=1).clamp(min=1e-12) / largest_weight()
        self._packed = _prepack((weight / self._scales[:, None]).round())

    def __call__(self, rows: Tensor) -> Tensor:
        """Return `[tokens, outputs]` from `[tokens, inputs]`."""
        peak = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
        scale = peak.clamp_(min=1e-12).div_(_ZERO - 1)
        padded = torch.empty(len(rows) + -len(rows) % _ROW_STEP, rows.shape[1], dtype=torch.uint8)
        # The cast cuts towards zero, so the half makes it round. It is far quicker by way of int16.
        padded[: len(rows)] = rows.mul(scale.reciprocal()).add_(_ZERO + 0.5).short()
        product = _product(padded, self._packed, self._scales)[: len(rows)]
        return torch.addcmul(self._bias, product, scale, out=product)


def has_int8(device: torch.device) -> bool:
    """Return whether `Int8Linear` runs on `device`, which must be an x86 CPU with oneDNN."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    has_onednn = "onednn" in torch.backends.quantized.supported_engines
    return device.type == "cpu" and is_x86 and has_onednn


@cache
def largest_weight() -> int:
    """Return the largest safe weight: 127, or 63 without VNNI, which adds products in 16 bits."""
    full, scales = torch.full((_ROW_STEP, 64), 255, dtype=torch.uint8), torch.ones(64)
    product = _product(full, _prepack(torch.full((64, 64), 127)), scales)
    return 127 if (product == 64 * 127 * (255 - _ZERO)).all() else 63


def _prepack(weight: Tensor) -> Any:
    return torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), [512, weight.shape[1]])


def _product(rows: Tensor, packed: Any, scales: Tensor) -> Tensor:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    product: Tensor = torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, _ZERO, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return product
