"""The Compose file and the systemd units: checked by their own tools, and their commands run."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

import sponge
from tests.support.manual import ROOT, code_blocks, environment, in_background, shell
from tests.support.pilot.local_pilot import free_port, make_coordinator
from tests.support.postgres import PASSWORD
from tests.support.processes import require_program, wait_until
from tests.support.studies import TINY

CONTAINERS = ROOT / "deploy/containers"


def test_compose_accepts_its_file_and_nothing_is_root_or_public():
    done = subprocess.run(
        [require_program("docker-compose"), "-f", CONTAINERS / "compose.yaml", "config"],
        env=environment(SPONGE_DATABASE_PASSWORD="x"),
        capture_output=True,
        check=True,
    )
    services = yaml.safe_load(done.stdout)["services"]
    assert services.keys() == {"postgres", "mlflow", "coordinator", "north", "south"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ["127.0.0.1" in str(port) for port in ports] == [True, True]
    users = re.findall(r"^USER (.*)", (CONTAINERS / "Dockerfile").read_text(), flags=re.MULTILINE)
    assert users == ["10001"]


def unit(name, folder):
    """Return a unit's text, as if Sponge were installed here with its state in `folder`."""
    text = (ROOT / f"deploy/systemd/sponge-{name}.service").read_text()
    return text.replace("/opt/sponge", sys.prefix).replace("/var/lib", str(folder))


@pytest.mark.parametrize("name", ["coordinator", "node"])
def test_systemd_accepts_its_units(name, tmp_path):
    (path := tmp_path / f"sponge-{name}.service").write_text(unit(name, tmp_path))
    done = subprocess.run([require_program("systemd-analyze"), "verify", path], capture_output=True)
    assert (done.returncode, path.name in done.stderr.decode()) == (0, False), done.stderr


@pytest.mark.fleet
def test_the_units_commands_start_connect_and_stop_cleanly(study, tmp_path):
    serve, run = (
        re.findall(r"ExecStart=(.*)", unit(n, tmp_path))[0] for n in ("coordinator", "node")
    )
    coordinator, _ = make_coordinator(Path(serve.split()[-1]))
    node = sponge.ClinicNode.init(
        run.split()[-1], data=study.with_name("north.jsonl"), studies=["*"], proxy="none"
    )
    log = tmp_path / "background.log"
    with in_background(serve, tmp_path):
        wait_until(lambda: '"serving"' in log.read_text(), "the coordinator")
        assert node.enroll(coordinator.invite("north")).clinic == "north"
        with in_background(run, tmp_path):
            wait_until(lambda: '"node_connected"' in log.read_text(), "the node")


class ComposeWithoutContainers:
    """Does what `docker compose` is told to, with plain processes on loopback."""

    def __init__(self, folder, stack, database, backbone):
        self.folder, self.stack = folder, stack
        self.services = yaml.safe_load((CONTAINERS / "compose.yaml").read_text())["services"]
        mlflow = free_port()
        self.mlflow = f"http://localhost:{mlflow}"
        self.replacements = {
            "postgresql://sponge@postgres/sponge": database.replace(f":{PASSWORD}", ""),
            "coordinator:8443": f"localhost:{free_port()}",
            "http://mlflow:5000": self.mlflow,
            "5000": str(mlflow),
            "0.0.0.0": "127.0.0.1",
            "/notes/": f"{folder}/notes/",
            "--study": f"--backbone {backbone} --study",
            "study submit": "study submit --threads 1",
        }

    def command(self, service, words):
        """Return a shell line that runs `words` as the service's container would."""
        (self.folder / service).mkdir(exist_ok=True)
        replacements = self.replacements | {"/data/": f"{self.folder / service}/"}
        variables = [
            f"{name}={PASSWORD if 'SPONGE_DATABASE_PASSWORD' in value else value}"
            for name, value in self.services[service].get("environment", {}).items()
        ]
        line = shlex.join(["env", *variables, *words])
        return re.sub(
            "|".join(map(re.escape, replacements)), lambda match: replacements[match[0]], line
        )

    def translate(self, part):
        """Return a plain command for a `docker compose` command. Services are started here."""
        match [word for word in shlex.split(part) if word not in ("--rm", "-T", "-d")]:
            case ["docker", "compose", "run", service, *words]:
                return self.command(service, ["sponge", *words])
            case ["docker", "compose", "exec", service, *words]:
                return self.command(service, words)
            case ["docker", "compose", "up", *services]:
                for service in (name for name in services if name != "postgres"):
                    self.start(service)
                return "true"
        return part

    def start(self, name):
        """Start a service in the background, and wait for its health check if it has one."""
        service = self.services[name]
        line = self.command(name, [*service.get("entrypoint", ["sponge"]), *service["command"]])
        self.stack.enter_context(in_background(line, self.folder, None if name == "mlflow" else 0))
        if "healthcheck" in service:
            check = self.command(name, service["healthcheck"]["test"][1:])
            shell(f"for try in $(seq 60); do {check} && exit; sleep 1; done; false", self.folder)

    def run(self, line):
        """Run one line of the manual, and return what it printed."""
        return shell(" | ".join(map(self.translate, line.split(" | "))), self.folder)

    def model_versions(self):
        """Return the model versions in MLflow, or none while the server does not answer."""
        with suppress(OSError):
            search = f"{self.mlflow}/api/2.0/mlflow/model-versions/search"
            return json.load(build_opener(ProxyHandler({})).open(search)).get("model_versions", [])
        return []


@pytest.mark.fleet
def test_the_compose_pilot_on_postgresql_and_an_mlflow_server(postgres, backbone, tmp_path, forked):
    set_up, repeated = (
        block.splitlines() for block in code_blocks("docs/reference/deployment.md", "sh")
    )
    with ExitStack() as stack:
        compose = ComposeWithoutContainers(tmp_path, stack, postgres(), backbone)
        compose.run(set_up[0])
        study = tmp_path / "notes/study.yaml"
        small = {"model": {"backbone": str(backbone), **TINY}, "compare": []}
        study.write_text(yaml.safe_dump(yaml.safe_load(study.read_text()) | small))
        for line in set_up[1:]:
            compose.run(line)
            for settings in tmp_path.glob("coordinator/run/coordinator.yaml"):
                settings.write_text(
                    settings.read_text().replace("heartbeat: 10s", "heartbeat: 0.3s")
                )
        wait_until(lambda: ": finished, 8 of 8" in [*map(compose.run, repeated)][-1], "the end")
        wait_until(lambda: len(compose.model_versions()) == 3, "MLflow")
    assert not (tmp_path / "coordinator/run/registry/registry.db").exists()
    assert PASSWORD not in (tmp_path / "background.log").read_text()
