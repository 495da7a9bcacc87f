"""The settings of a pilot's coordinator, which are read from `coordinator.yaml` at its start."""

from typing import Annotated

from pydantic import AfterValidator, Field

from protocol.config.validation import FormatVersion, Seconds
from protocol.errors import RefusedError
from protocol.records import Record
from protocol.rpc.credentials import DEFAULT_PORT, Address, host_and_port

LOOPBACK = "127.0.0.1"


def check_mlflow_url(url: str) -> str:
    """Return `url` if it is the HTTP address of an MLflow tracking server, and else refuse it."""
    if not url.startswith(("http://", "https://")):
        raise RefusedError("mlflow must be a server's address, such as http://127.0.0.1:5000")
    return url


class CoordinatorSettings(Record):
    """Where the coordinator listens, where it keeps its records, and how long it waits."""

    format_version: FormatVersion = 1
    address: Address = f"localhost:{DEFAULT_PORT}"
    """The host and port that members connect to, which is written into each invitation token."""
    other_names: tuple[str, ...] = ()
    """More host names for the server's certificate, such as that of an earlier `address`."""
    listen: str = LOOPBACK
    """The IP address that the server listens on, such as `0.0.0.0` to serve other machines."""
    port: int | None = Field(None, ge=0, le=65535)
    """The port that the server listens on, if that is not the port of `address`."""
    database: str | None = Field(None, repr=False)
    """A PostgreSQL database to use in place of SQLite, as `postgresql://user@host/name`."""
    mlflow: Annotated[str, AfterValidator(check_mlflow_url)] | None = Field(None, repr=False)
    """The address of an MLflow tracking server to use in place of the folder `RUN/mlflow`."""
    metrics_port: int | None = Field(None, ge=0, le=65535)
    """The port on which to serve Prometheus metrics, which are off unless it is given."""
    metrics_listen: str = LOOPBACK
    """The IP address on which the Prometheus metrics are served."""
    heartbeat: Seconds = 10
    """How often each node calls the coordinator to say that it is still there."""
    lease: Seconds = 120
    """How long a node may be silent before it loses its claim on the jobs that it has taken."""
    certificate_life: Seconds = 90 * 86400
    """How long a certificate is valid; each is renewed after a third of this time."""
    most_at_work: int | None = Field(None, ge=1)
    """The most nodes that may compute at once, for nodes that share a machine."""

    @property
    def listen_port(self) -> int:
        """The port that the server listens on: `port`, or else the port of `address`."""
        return host_and_port(self.address)[1] if self.port is None else self.port

    @property
    def seconds_between_heartbeats(self) -> float:
        """The pause that nodes are asked to make: `heartbeat`, or less if a lease is short."""
        return min(self.heartbeat, self.lease / 3)

    @property
    def seconds_to_return(self) -> float:
        """How long a running node may take to call again after the coordinator was unreachable."""
        return 3 * self.seconds_between_heartbeats + 1

    @property
    def local_host(self) -> str:
        """The host at which the server is reached from its own machine."""
        return LOOPBACK if self.listen in ("0.0.0.0", "::") else self.listen

    @property
    def certificate_names(self) -> list[str]:
        """The host names and IP addresses that the server's certificate is valid for."""
        hosts = (host_and_port(self.address)[0], *self.other_names, self.local_host)
        return list(dict.fromkeys((*hosts, "localhost", LOOPBACK)))
