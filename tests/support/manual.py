"""Reads the commands in the manual, and runs them in a shell as a reader would."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]


def code_blocks(page, language):
    """Return the text of each fenced code block in `language` on a page of the repository."""
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def environment(**variables):
    """Return an environment with this Python's `sponge` and `mlflow` first on the path."""
    return {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "no_proxy": "*",
        **variables,
    }


def shell(line, folder, **variables):
    """Run `line` with bash in `folder`, assert that it succeeds, and return what it printed."""
    command = ["bash", "-eo", "pipefail", "-c", line]
    done = subprocess.run(
        command, cwd=folder, env=environment(**variables), capture_output=True, text=True
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@contextmanager
def in_background(line, folder, status=0, **variables):
    """Run the command `line` while the block lasts, logging to `background.log` in `folder`.

    It is stopped with SIGTERM, as a service manager would stop it. It must then end with `status`,
    unless that is None.
    """
    with (folder / "background.log").open("ab") as log:
        process = subprocess.Popen(
            ["bash", "-c", f"exec {line}"],
            cwd=folder,
            env=environment(**variables),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
        assert process.poll() is None, (folder / "background.log").read_text()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        ended = process.wait(120)
    assert status in (None, ended)
