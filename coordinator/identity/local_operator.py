"""The identity that is given to whoever works in the coordinator's own folder."""

from coordinator.identity.members import Members
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError
from protocol.rpc.address import address_of
from protocol.rpc.credentials import Credentials

LOCAL_OPERATOR = "operator"
"""Whoever can read the authority's key could make any identity, and so is given this one."""


def members_of(run: RunFolder) -> Members:
    if not run.settings_file.is_file():
        raise RefusedError(
            f"{run.path} is not a pilot's folder. Make one with `sponge coordinator init`."
        )
    return Members(run.registry, run.settings)


def local_operator(run: RunFolder) -> Credentials:
    settings = run.settings
    address = address_of(settings.local_host, settings.listen_port)
    return members_of(run).issue_credentials(LOCAL_OPERATOR, "operator", address)
