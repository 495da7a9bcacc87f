"""Names the cause of a failed MLflow sync, which lies at the bottom of a chain of exceptions."""

import errno
import sqlite3
import ssl
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from mlflow import MlflowException

_REBUILD = "Delete {folder}, which Sponge rebuilds from the ledger"
_DAMAGED = f"its database is damaged. {_REBUILD}"
_FULL = "the disk is full. Free some space"
_READ_ONLY = "its database cannot be written. Check the permissions of {folder} and its files"
_LOCKED = "another program holds a lock on its database. Stop that program"
_SQLITE_CAUSES = {
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_ERROR: _DAMAGED,  # A table or a column is missing.
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_IOERR: "its database cannot be read or written. Check the disk",
}
_LOG_IN = "Set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
_HTTP_CAUSES = {
    401: f"asks for a valid login. {_LOG_IN}",
    403: "denies access. Check your rights there, and that its --allowed-hosts has this name",
    404: "has no MLflow at this address, or lacks an entry. Check the address",
    429: "is too busy. Wait a while",
}


def store_failure(error: BaseException, folder: Path) -> str:
    """Return why the store in `folder` failed, and what to do, with no full stop at the end."""
    for cause in _chain(error):
        code = getattr(cause, "sqlite_errorcode", 0) & 0xFF  # The upper bits only refine it.
        if code in _SQLITE_CAUSES:
            return _SQLITE_CAUSES[code].format(folder=folder)
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return _FULL
        if isinstance(cause, OSError) and cause.strerror:
            return f"{cause.filename or folder}: {cause.strerror}. Check it and its permissions"
    reason = str(error).partition("\n")[0].rstrip(".")
    return f"{reason or type(error).__name__}. {_REBUILD.format(folder=folder)}"


def server_failure(error: BaseException, url: str) -> str:
    """Return why the tracking server at `url` failed, and what to do, with no full stop.

    The address may hold a password, and MLflow's messages quote it, so they are left out.
    """
    server = f"the server at {urlsplit(url).netloc.rpartition('@')[2]}"
    for cause in _chain(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"{server} has a certificate that is not trusted ({cause.verify_message}). Name "
                "its authority's file in MLFLOW_TRACKING_SERVER_CERT_PATH"
            )
        if isinstance(cause, TimeoutError):
            return f"{server} does not answer in time. Check the server and the network"
        if isinstance(cause, OSError) and cause.filename:
            return f"{cause.filename}: {cause.strerror}. Check that path on this machine"
        if isinstance(cause, OSError) and cause.strerror:
            return f"{server} cannot be reached ({cause.strerror}). Check it and its address"
    status = error.get_http_status_code() if isinstance(error, MlflowException) else 0
    other = "gave an error, or an answer that is not MLflow's. Check the address and its log"
    return f"{server} {_HTTP_CAUSES.get(status, other)}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
