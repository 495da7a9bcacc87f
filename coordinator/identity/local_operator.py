"""What the local operator, who works in the coordinator's own folder, does without enrolling."""

from typing import get_args

from coordinator.identity.members import Members
from coordinator.registry.authority import AUTHORITY_FILE
from coordinator.registry.database import Database, require_sqlite_file
from coordinator.registry.registry import DATABASE_FILE
from coordinator.run_folder import RunFolder
from coordinator.settings import CoordinatorSettings
from protocol.config.validation import validate_settings
from protocol.config.yaml_file import write_settings
from protocol.errors import RefusedError
from protocol.rpc.credentials import Credentials, address_of
from protocol.signing.certificates import MemberRole
from protocol.study.clinic import clinic_name

LOCAL_OPERATOR = "operator"
"""Whoever can read the authority's key could forge any identity, and so is given this name."""
_MOST_HOURS = 30 * 24


def create_coordinator(run: RunFolder, options: dict[str, object]) -> None:
    """Write a new coordinator's settings, and create its database and certificate authority."""
    if (run.keys / AUTHORITY_FILE).exists():
        raise RefusedError(
            f"{run.path} has an authority already, and a new one would lock every member out. "
            f"To change a setting, edit {run.settings_file}."
        )
    if run.settings_file.exists() and run.registry.is_founded():
        raise RefusedError(
            f"{run.keys / AUTHORITY_FILE} is missing. Restore it from a backup: a new "
            "authority would lock every member out."
        )
    settings = validate_settings(CoordinatorSettings, options)
    if not run.settings_file.exists():
        run.require_empty()
    if settings.database:
        Database(settings.database).require_unused()
    write_settings(run.settings_file, settings)
    run.mark()
    run.require_run()
    run.registry.authority()


def invite_member(run: RunFolder, name: str, role: MemberRole, hours: float) -> str:
    """Check an invitation, and return its token, which is valid for `hours`."""
    if role not in get_args(MemberRole):
        raise RefusedError(f"There is no role '{role}'. Choose node, operator or auditor.")
    if not 0 < hours <= _MOST_HOURS:
        raise RefusedError(f"--hours is {hours}. Give more than 0, and at most {_MOST_HOURS}.")
    if name == LOCAL_OPERATOR:
        raise RefusedError(f"'{name}' is whoever works in this folder. Choose another name.")
    try:
        clinic_name(name)
    except ValueError as error:
        raise RefusedError(f"{error}.") from None
    return members_of(run).invite(name, role, hours * 3600).as_token()


def members_of(run: RunFolder) -> Members:
    """Return the members of a pilot, and refuse a folder that is not a pilot's."""
    if not run.settings_file.is_file():
        raise RefusedError(
            f"{run.path} is not a pilot's folder. Make one with `sponge coordinator init`."
        )
    if (run.keys / AUTHORITY_FILE).exists():
        _require_ledger(run)
    return Members(run.registry, run.settings)


def _require_ledger(run: RunFolder) -> None:
    """Refuse a pilot whose database is gone, which would otherwise start afresh without a word."""
    if not run.settings.database:
        require_sqlite_file(run.path / "registry" / DATABASE_FILE)
    if not run.registry.is_founded():
        raise run.registry.database.damaged("it is empty")


def local_operator_credentials(run: RunFolder) -> Credentials:
    """Return new credentials with which the local operator calls the server on this machine."""
    settings = run.settings
    address = address_of(settings.local_host, settings.listen_port)
    return members_of(run).issue_credentials(LOCAL_OPERATOR, "operator", address)
