"""Where the arithmetic runs."""

import os

import torch


def best_device() -> torch.device:
    """CUDA if there is a GPU, else the CPU. An empty `CUDA_VISIBLE_DEVICES` forces the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # Left alone, CUDA adds in varying order, and a resumed study would end with other weights.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    return torch.device("cuda")


def use_threads(threads: int) -> None:
    torch.set_num_threads(threads)


def arithmetic(device: torch.device) -> str:
    """All that can change a result's last bits. Cache keys hold it, so a hit equals a miss."""
    if device.type == "cuda":
        return f"{torch.__version__} {torch.cuda.get_device_name(device)}"
    return f"{torch.__version__} {torch.backends.cpu.get_cpu_capability()} {torch.get_num_threads()}"
