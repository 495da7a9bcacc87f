"""Keeps Ray on this machine.

Left alone, Ray asks cloud metadata addresses what it runs on at every start, and listens on the
machine's outside address. It skips the first if its home holds a cluster's configuration, and the
second if it is told that it is no cluster. Both must be set before it is imported.
"""

import os
import secrets
import site
from pathlib import Path

from sponge_core.files import user_cache

_BOOTSTRAP = "ray_bootstrap_config.yaml"
_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
}


def isolated_environment(home: Path) -> dict[str, str]:
    """The environment of a process that will start Ray. `home` is an empty, private folder."""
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
        "HOME": str(home),
        "TMPDIR": str(home),
        # These were found through the real home.
        "SPONGE_CACHE": str(user_cache()),
        "PYTHONUSERBASE": site.getuserbase(),
        # Nodes are given the backbone as a folder.
        "HF_HUB_OFFLINE": "1",
        # Ray runs code for whoever reaches its ports, and other users can reach loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def require_isolated() -> None:
    settled = all(os.environ.get(name) == value for name, value in _SETTINGS.items())
    if not (settled and (Path.home() / _BOOTSTRAP).is_file()):
        raise SystemExit("Ray may start only in the environment that `sponge simulate` prepares.")
