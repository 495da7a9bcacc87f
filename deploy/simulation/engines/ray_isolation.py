"""Keeps Ray on this machine.

Left alone, Ray asks cloud metadata addresses what it runs on at every start, and listens on the
machine's outside address. It skips the first if its home holds a cluster's configuration, and the
second if it is told that it is no cluster. Both must be set before it is imported.
"""

import os
import re
import secrets
import site
from pathlib import Path

from sponge_core.files import user_cache

_BOOTSTRAP = "ray_bootstrap_config.yaml"
_IS_CLUSTER = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # A cluster's head would report to Ray's makers that its statistics are off.
    "RAY_USAGE_STATS_REPORT_URL": "",
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
}


def isolated_environment(home: Path, cluster: str | None = None) -> dict[str, str]:
    """Of a process that will start Ray, or join `cluster`. `home` is an empty, private folder."""
    (home / _BOOTSTRAP).write_text("provider: {type: local}\n")
    # The user's own settings for Ray could name a cluster or a collector, and a proxy would be
    # handed Ray's loopback traffic.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RAY_") and not name.lower().endswith("_proxy")
    }
    return {
        **inherited,
        **_SETTINGS,
        # At Ray's own priority for workers, any other busy program starves the clinics.
        "RAY_worker_niceness": "0",
        "HOME": str(home),
        "TMPDIR": str(home),
        # These were found through the real home.
        "SPONGE_CACHE": str(user_cache()),
        "PYTHONUSERBASE": site.getuserbase(),
        # Nodes are given the backbone as a folder.
        "HF_HUB_OFFLINE": "1",
        **(_access_to(cluster) if cluster else _own_access()),
    }


def _own_access() -> dict[str, str]:
    # Ray runs code for whoever reaches its ports, and other users can reach loopback.
    return {_IS_CLUSTER: "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def _access_to(cluster: str) -> dict[str, str]:
    """The user's own token and certificates. Other machines must be able to reach the driver."""
    own = {k: v for k, v in os.environ.items() if re.match("RAY_(AUTH_|USE_TLS|TLS_)", k)}
    if (usual := Path.home() / ".ray" / "auth_token").is_file():
        own.setdefault("RAY_AUTH_TOKEN_PATH", str(usual))
    return {**own, _IS_CLUSTER: "0" if re.match(r"localhost:|127\.", cluster) else "1"}


def require_isolated() -> None:
    settled = all(os.environ.get(name) == value for name, value in _SETTINGS.items())
    if not (settled and _IS_CLUSTER in os.environ and (Path.home() / _BOOTSTRAP).is_file()):
        raise SystemExit("Ray may start only in the environment that `sponge simulate` prepares.")


def worker_environment() -> dict[str, str]:
    """What a cluster's workers need of this process's."""
    names = (*_SETTINGS, "PYTHONPATH", "SPONGE_CACHE", "HF_HUB_OFFLINE")
    return {name: os.environ[name] for name in names}
