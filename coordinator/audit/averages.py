"""Whether an average's tensors are the mean of its parents'. No clinic has signed them."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from coordinator.audit.evidence import Evidence
from protocol.checkpoints.manifest import FileRef, Manifest

_BYTES_AT_ONCE = 2**20
_ROUNDING = 1e-5
"""Of float32, summed over many parents, as a share of their mean size."""


def is_mean(evidence: Evidence, parents: Sequence[Manifest], child: Manifest) -> bool:
    weights = np.array([one.train_notes or 1 for one in parents], dtype=np.float64)
    every = (*parents, child)
    return all(
        _is_mean(evidence, files, weights / weights.sum())
        for files in ([one.inputs for one in every], [one.heads[-1].file for one in every])
    )


def _is_mean(evidence: Evidence, files: Sequence[FileRef], shares: np.ndarray) -> bool:
    """The last of `files`, of the others."""
    if len({file.size for file in files}) > 1:
        return False
    with ExitStack() as stack:
        streams = [stack.enter_context(evidence.open(file.sha256)) for file in files]
        headers = {one.read(min(int.from_bytes(one.read(8), "little"), 2**20)) for one in streams}
        while len(headers) == 1 and (pieces := [one.read(_BYTES_AT_ONCE) for one in streams])[0]:
            *parts, found = (np.frombuffer(piece, "<f4") for piece in pieces)
            allowed = _ROUNDING * (shares @ np.abs(parts)) + 1e-30
            if not (np.abs(shares @ parts - found) <= allowed).all():
                return False
    return len(headers) == 1
