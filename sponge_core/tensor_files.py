"""Tensors as safetensors bytes. Equal tensors always give equal bytes."""

from collections.abc import Mapping

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from sponge_core.errors import InputError


def tensors_to_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    """Return named tensors, from any device, as the content of a safetensors file."""
    return safetensors.torch.save({k: t.detach().cpu().contiguous() for k, t in tensors.items()})


@torch.no_grad()
def load_tensors_into(tensors: Mapping[str, Tensor], content: bytes, what: str) -> None:
    """Set `tensors` from `content`, which must hold finite ones of just these names and shapes."""
    try:
        stored = safetensors.torch.load(content)
    except SafetensorError:
        raise InputError(f"The model's {what} is not a safetensors file.") from None
    if {k: t.shape for k, t in stored.items()} != {k: t.shape for k, t in tensors.items()}:
        raise InputError(f"The model's {what} does not have the shapes that its settings give.")
    if not all(tensor.isfinite().all() for tensor in stored.values()):
        raise InputError(f"The model's {what} holds values that are not finite.")
    for name, tensor in tensors.items():
        tensor.copy_(stored[name])
