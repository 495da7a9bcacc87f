"""A PostgreSQL server of the tests' own, on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.pilot.rig import free_port

PASSWORD = "pass-7f3a9c"


def require_program(name, *places):
    """Skips the test if it is not installed. CI installs every one, and must not skip."""
    found = shutil.which(name) or next((path for path in places if path.exists()), None)
    if not found and os.environ.get("SPONGE_TEST_EVERYTHING"):
        pytest.fail(f"{name} is not installed")
    return found or pytest.skip(f"needs {name}")


@contextmanager
def postgres_server():
    """Yields a function that makes an empty database and returns its URL."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    programs, port = Path(require_program("initdb", *debian)).resolve().parent, free_port()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def new_database():
            url, name = (
                f"postgresql://sponge:{PASSWORD}@127.0.0.1:{port}",
                f"t{secrets.token_hex(6)}",
            )
            with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"{url}/{name}"

        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        run(
            "initdb",
            "-U",
            "sponge",
            "-A",
            "password",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=300"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
