"""Keeps Ray from calling, or listening to, anything outside this machine.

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
    """Return the environment in which to start Ray, or to join `cluster`.

    `home` is an empty, private folder, which becomes the process's home.
    """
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
        # At Ray's default priority for workers, any other busy program starves the clinics.
        "RAY_worker_niceness": "0",
        "HOME": str(home),
        "TMPDIR": str(home),
        # These two default to places under the real home, so they are resolved now.
        "SPONGE_CACHE": str(user_cache()),
        "PYTHONUSERBASE": site.getuserbase(),
        # Nodes are given the backbone as a folder.
        "HF_HUB_OFFLINE": "1",
        **(_cluster_access(cluster) if cluster else _local_access()),
    }


def _local_access() -> dict[str, str]:
    """Lock Ray with a new token: it runs any caller's code, and other users reach loopback."""
    return {_IS_CLUSTER: "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def _cluster_access(cluster: str) -> dict[str, str]:
    """Pass on the user's token and certificates, and let a remote cluster reach the driver."""
    access = {k: v for k, v in os.environ.items() if re.match("RAY_(AUTH_|USE_TLS|TLS_)", k)}
    if (token_file := Path.home() / ".ray" / "auth_token").is_file():
        access.setdefault("RAY_AUTH_TOKEN_PATH", str(token_file))
    return {**access, _IS_CLUSTER: "0" if re.match(r"localhost:|127\.", cluster) else "1"}


def require_isolated() -> None:
    """Exit unless this process runs in the environment that `isolated_environment` gives."""
    settled = all(os.environ.get(name) == value for name, value in _SETTINGS.items())
    if not (settled and _IS_CLUSTER in os.environ and (Path.home() / _BOOTSTRAP).is_file()):
        raise SystemExit("Ray may start only in the environment that `sponge simulate` prepares.")


def worker_environment() -> dict[str, str]:
    """Return the environment variables that a cluster's workers must take from this process."""
    names = (*_SETTINGS, "PYTHONPATH", "SPONGE_CACHE", "HF_HUB_OFFLINE")
    return {name: os.environ[name] for name in names}
