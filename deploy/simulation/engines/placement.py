"""Where a simulation's clinics run: on this machine, or on a Ray cluster that the user names."""

import re
import socket

from protocol.errors import RefusedError
from protocol.records import Record
from sponge_core.process import core_count

_MOST_WORKERS = 4  # Each worker holds a backbone in memory.


class Placement(Record):
    """The Ray cluster to run on, if any, and the share of one GPU that each clinic takes."""

    ray_address: str | None = None
    gpu_share: float | None = None

    @classmethod
    def of(cls, engine: str, ray_address: str | None, gpu_share: float | None) -> "Placement":
        """Check `--ray-address`, that its cluster answers, and `--gpu-share`. Return the result."""
        if engine != "flower" and (ray_address is not None or gpu_share is not None):
            raise RefusedError("--ray-address and --gpu-share are only for --engine flower.")
        if ray_address is not None and not re.fullmatch(r"[\w.-]+:\d{1,5}", ray_address):
            raise RefusedError(
                f"--ray-address is '{ray_address}'. Give the head's HOST:PORT, as `ray start` "
                "prints it."
            )
        if gpu_share is not None and not 0 <= gpu_share <= 1:
            raise RefusedError(f"--gpu-share is {gpu_share}. Give a number from 0 to 1.")
        if ray_address:
            host, _, port = ray_address.rpartition(":")
            try:  # Ray itself would retry for many minutes.
                socket.create_connection((host, int(port)), timeout=10).close()
            except (OSError, OverflowError, UnicodeError):
                raise RefusedError(
                    f"No Ray cluster answers at {ray_address}. Start it, or check --ray-address."
                ) from None
        return cls(ray_address=ray_address, gpu_share=gpu_share)

    def gpu_share_with(self, gpus: float) -> float:
        """Return each clinic's share of a GPU, given `gpus` in all: by default one, if any."""
        if self.gpu_share and not gpus:
            raise RefusedError("--gpu-share is given, and there is no GPU. Leave it out.")
        return min(gpus, 1) if self.gpu_share is None else self.gpu_share

    def local_workers(self, threads: int, clinics: int, gpus: int) -> int:
        """Return how many clinics work at once on this machine. A cluster is counted later."""
        share = 0 if self.ray_address else self.gpu_share_with(gpus)
        fitting = clinics_at_once(core_count(), gpus, threads, share)
        return max(1, min(fitting, clinics, _MOST_WORKERS))


def clinics_at_once(cpus: float, gpus: float, threads: int, gpu_share: float) -> int:
    """Return how many clinics fit on a machine with these CPUs and GPUs at the same time."""
    return int(min(cpus // threads, gpus / gpu_share) if gpu_share else cpus // threads)
