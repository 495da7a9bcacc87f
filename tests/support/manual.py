"""The commands that the manual gives, and running them as a reader would."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def environment(**more):
    """With the `sponge` and `mlflow` of this Python first on the path."""
    return {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "no_proxy": "*",
        **more,
    }


def shell(line, folder, **more):
    command = ["bash", "-eo", "pipefail", "-c", line]
    done = subprocess.run(
        command, cwd=folder, env=environment(**more), capture_output=True, text=True
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@contextmanager
def in_background(line, folder, status=0, **more):
    """Stopped as a service manager would. It must then end with `status`, unless that is None."""
    with (folder / "background.log").open("ab") as log:
        process = subprocess.Popen(
            ["bash", "-c", f"exec {line}"],
            cwd=folder,
            env=environment(**more),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
        assert process.poll() is None, (folder / "background.log").read_text()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, 15)
        ended = process.wait(120)
    assert status in (None, ended)
