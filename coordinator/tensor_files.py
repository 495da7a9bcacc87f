"""Checks on safetensors files that hold no more than a small piece of one in memory."""

import json
import math
from pathlib import Path

import numpy as np

_LONGEST_HEADER = 2**20
_VALUES_AT_ONCE = 2**18


def tensor_fault(path: Path, like: Path | None = None) -> str | None:
    """Why `path` is not a file of finite float32 tensors, laid out just as `like` is."""
    if (header := _header(path)) is None:
        return "a file is not safetensors of float32"
    # An equal header leaves no room for anything beside the tensors, such as text.
    if like and header != _header(like):
        return "its tensors do not have the shapes of its parent's"
    with path.open("rb") as stream:
        stream.seek(8 + len(header))
        while piece := stream.read(4 * _VALUES_AT_ONCE):
            if not np.isfinite(np.frombuffer(piece, "<f4")).all():
                return "it holds values that are not finite"
    return None


def _header(path: Path) -> bytes | None:
    """The header, if the tensors that it describes fill the rest of the file."""
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = stream.read(min(length, _LONGEST_HEADER))
    try:
        tensors = [one for name, one in json.loads(header).items() if name != "__metadata__"]
        size = 8 + length + sum(4 * math.prod(map(int, one["shape"])) for one in tensors)
        sound = size == path.stat().st_size and all(one["dtype"] == "F32" for one in tensors)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
    return header if sound else None
