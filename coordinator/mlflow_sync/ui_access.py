"""The names and addresses under which MLflow's web server answers.

MLflow refuses an unknown `Host` header, which stops DNS rebinding, and a POST from an unknown
`Origin`, which stops other sites. Its own pages search with POST, so each name needs both.
"""

import glob
import ipaddress
import socket
from collections.abc import Iterable, Mapping

import psutil
from mlflow.server.security_utils import get_default_allowed_hosts

_HOSTS, _ORIGINS = "MLFLOW_SERVER_ALLOWED_HOSTS", "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"


def names_of(host: str, address: str) -> list[str]:
    """Return what a browser may call a server that was given `host`, and listens on `address`."""
    listening = ipaddress.ip_address(address.partition("%")[0])
    names = [host, address]
    if not listening.is_loopback:
        machine = socket.gethostname()
        short = machine.partition(".")[0]
        names += [machine, short, f"{short}.local", socket.getfqdn(machine)]
    if listening.is_unspecified:
        interfaces = (entry for entries in psutil.net_if_addrs().values() for entry in entries)
        names += [e.address for e in interfaces if e.family in (socket.AF_INET, socket.AF_INET6)]
    return [name.lower().partition("%")[0] for name in names if name]


def access_settings(names: Iterable[str], port: int, given: Mapping[str, str]) -> dict[str, str]:
    """Return MLflow's environment variables that allow `names`, beside those in `given`."""
    added = _listed(given, _HOSTS)
    exact = [f"[{name}]" if ":" in name else name for name in names]
    # A pattern is left as it is: as an origin, it would let in every site that matches it.
    exact += [name for name in added if "*" not in name and ":" not in name]
    hosts = [form for name in exact for form in (name, f"{glob.escape(name)}:*")]
    origins = [f"http://{name}" if port == 80 else f"http://{name}:{port}" for name in exact]
    origins += [f"http://{name}" for name in added if "*" not in name and ":" in name]
    return {
        _HOSTS: ",".join([*get_default_allowed_hosts(), *hosts, *added]),
        _ORIGINS: ",".join([*origins, *_listed(given, _ORIGINS)]),
    }


def _listed(environment: Mapping[str, str], variable: str) -> list[str]:
    return [item.strip() for item in environment.get(variable, "").split(",") if item.strip()]
