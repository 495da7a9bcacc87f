"""The device, threads and precision of the backbone's arithmetic, down to 8-bit integers."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_ZERO = 128  # The unsigned byte that stands for 0.
# oneDNN compiles a kernel for each number of rows, so rows are padded to a multiple of this.
_ROW_STEP = 32


def best_device() -> torch.device:
    """Return CUDA if there is a GPU, else the CPU, which an empty `CUDA_VISIBLE_DEVICES` forces."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # Left alone, CUDA adds in varying order, and a resumed study would end with other weights.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    return torch.device("cuda")


def mixed_training(device: torch.device, wanted: bool) -> torch.autocast:
    """Return a context that multiplies in bfloat16, if native. Its gradients need no scaling."""
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and native)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Let torch use this many threads inside the `with` block."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def signature(device: torch.device) -> str:
    """Return the torch version and hardware, which decide a result's last bits, for cache keys."""
    if device.type == "cuda":
        return f"{torch.__version__} {torch.cuda.get_device_name(device)}"
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{torch.__version__} {capability} {torch.get_num_threads()}"


def gpu_count() -> int:
    """Return the number of GPUs that torch can use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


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
