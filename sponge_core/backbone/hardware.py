"""Where the arithmetic runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def best_device() -> torch.device:
    """CUDA if there is a GPU, else the CPU. An empty `CUDA_VISIBLE_DEVICES` forces the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # Left alone, CUDA adds in varying order, and a resumed study would end with other weights.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    return torch.device("cuda")


def mixed_precision(device: torch.device, wanted: bool) -> torch.autocast:
    """On CUDA, products are then in half precision, which its fused attention needs too."""
    return torch.autocast(device.type, torch.float16, enabled=wanted and device.type == "cuda")


def mixed_training(device: torch.device, wanted: bool) -> torch.autocast:
    """Products in bfloat16, where the hardware has it. Its gradients need no scaling."""
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and native)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def arithmetic(device: torch.device) -> str:
    """All that can change a result's last bits. Cache keys hold it, so a hit equals a miss."""
    if device.type == "cuda":
        return f"{torch.__version__} {torch.cuda.get_device_name(device)}"
    return (
        f"{torch.__version__} {torch.backends.cpu.get_cpu_capability()} {torch.get_num_threads()}"
    )


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0
