"""The committed gRPC code is what protoc generates from the service's definition."""

import subprocess
import sys
from pathlib import Path

from protocol.rpc import sponge_v1_pb2_grpc

ROOT = Path(sponge_v1_pb2_grpc.__file__).parents[2]


def test_the_generated_code_matches_the_definition(tmp_path):
    """To generate the code again, run this command with `.` in place of `tmp_path`."""
    plugin = Path(sys.executable).with_name("protoc-gen-mypy_grpc")
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--plugin={plugin}"]
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "pyi", "grpc_python", "mypy_grpc")]
    subprocess.run([*command, *outputs, "protocol/rpc/sponge_v1.proto"], cwd=ROOT, check=True)
    for ending in ("pb2.py", "pb2.pyi", "pb2_grpc.py", "pb2_grpc.pyi"):
        name = f"protocol/rpc/sponge_v1_{ending}"
        assert (tmp_path / name).read_text() == (ROOT / name).read_text()


def test_the_package_requires_the_grpc_that_the_generated_code_needs():
    requirement = f'"grpcio>={sponge_v1_pb2_grpc.GRPC_GENERATED_VERSION},'
    assert requirement in (ROOT / "pyproject.toml").read_text()
