"""The device, the threads and the precision with which the backbone's arithmetic runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def best_device() -> torch.device:
    """Return CUDA if there is a GPU, else the CPU, which an empty `CUDA_VISIBLE_DEVICES` forces."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # Left alone, CUDA adds in varying order, and a resumed study would end with other weights.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    return torch.device("cuda")


def mixed_precision(device: torch.device, wanted: bool) -> torch.autocast:
    """Return a context in which CUDA multiplies in half precision, as fused attention needs."""
    return torch.autocast(device.type, torch.float16, enabled=wanted and device.type == "cuda")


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


def hardware_signature(device: torch.device) -> str:
    """Name all that can change a result's last bits, so that a cache hit equals a miss."""
    if device.type == "cuda":
        return f"{torch.__version__} {torch.cuda.get_device_name(device)}"
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{torch.__version__} {capability} {torch.get_num_threads()}"


def gpu_count() -> int:
    """Return the number of GPUs that torch can use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0
