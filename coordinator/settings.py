"""A pilot's `coordinator.yaml`. `docs/operator.md` explains each setting."""

from typing import Annotated

from pydantic import AfterValidator, Field

from protocol.config.fields import Seconds
from protocol.errors import RefusedError
from protocol.records import FormatVersion, Record
from protocol.rpc.address import DEFAULT_PORT, Address, host_and_port

LOOPBACK = "127.0.0.1"


def checked_server(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise RefusedError("mlflow must be a server's address, such as http://127.0.0.1:5000")
    return url


class CoordinatorSettings(Record):
    format_version: FormatVersion = 1
    address: Address = f"localhost:{DEFAULT_PORT}"
    """What members dial."""
    other_names: tuple[str, ...] = ()
    listen: str = LOOPBACK
    port: int | None = Field(None, ge=0, le=65535)
    """To listen on, if it is not that of `address`."""
    database: str | None = Field(None, repr=False)
    mlflow: Annotated[str, AfterValidator(checked_server)] | None = Field(None, repr=False)
    metrics_port: int | None = Field(None, ge=0, le=65535)
    metrics_listen: str = LOOPBACK
    heartbeat: Seconds = 10
    lease: Seconds = 120
    certificate_life: Seconds = 90 * 86400
    most_at_work: int | None = Field(None, ge=1)
    """How many nodes may compute at once. For nodes that share a machine."""

    @property
    def listen_port(self) -> int:
        return host_and_port(self.address)[1] if self.port is None else self.port

    @property
    def local_host(self) -> str:
        """Where the server is found from its own machine."""
        return LOOPBACK if self.listen in ("0.0.0.0", "::") else self.listen

    @property
    def names(self) -> list[str]:
        """That the server's certificate is for."""
        given = (host_and_port(self.address)[0], *self.other_names, self.local_host)
        return list(dict.fromkeys((*given, "localhost", LOOPBACK)))
