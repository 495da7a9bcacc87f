"""The baseline: a gRPC server with Sponge's TLS that streams bytes, and checks or keeps none."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc

from coordinator.registry.authority import Authority
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.credentials import Credentials
from protocol.signing.certificates import PEM, key_pem, new_key

_TRANSFERS = 16  # As many as the coordinator allows at once.
_DECODE, _ENCODE = wire.Chunk.FromString, wire.Chunk.SerializeToString


class BaselineClient:
    """A client of the baseline server, with a node's credentials."""

    def __init__(self, credentials: Credentials, port: int) -> None:
        pems = (credentials.authority, credentials.key, credentials.certificate)
        tls = grpc.ssl_channel_credentials(*(pem.encode() for pem in pems))
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.secure_channel(f"127.0.0.1:{port}", tls, options)

    def pull(self, chunk_bytes: int) -> int:
        """Download the served file, and return its size."""
        call = self.channel.unary_stream("/baseline/Pull", _ENCODE, _DECODE)
        return sum(len(chunk.content) for chunk in call(wire.Chunk(content=b"%d" % chunk_bytes)))

    def push(self, path: Path, chunk_bytes: int) -> None:
        """Upload a file, which the server discards."""
        self.channel.stream_unary("/baseline/Push", _ENCODE, _DECODE)(_chunks(path, chunk_bytes))


@contextmanager
def baseline_server(keys: Path, served: Path) -> Iterator[tuple[int, int]]:
    """Serve the file `served` from a new process, and yield its port and its process id."""
    command = [sys.executable, "-m", "benchmarks.pilot.baseline", str(keys), str(served)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.PIPE) as process:
        assert process.stdout is not None
        yield int(process.stdout.readline()), process.pid


def _chunks(path: Path, size: int) -> Iterator[wire.Chunk]:
    with path.open("rb") as stream:
        while content := stream.read(size):
            yield wire.Chunk(content=content)


def _serve(keys: Path, served: Path) -> None:
    def pull(size: wire.Chunk, _: object) -> Iterator[wire.Chunk]:
        return _chunks(served, int(size.content))

    def push(chunks: Iterator[wire.Chunk], _: object) -> wire.Chunk:
        return wire.Chunk(content=b"%d" % sum(len(chunk.content) for chunk in chunks))

    methods = {
        "Pull": grpc.unary_stream_rpc_method_handler(pull, _DECODE, _ENCODE),
        "Push": grpc.stream_unary_rpc_method_handler(push, _DECODE, _ENCODE),
    }
    handler = grpc.method_handlers_generic_handler("baseline", methods)
    server = grpc.server(ThreadPoolExecutor(_TRANSFERS), [handler])
    authority, key = Authority.load(keys), new_key()
    certificate = authority.certify_server(["127.0.0.1"], key.public_key(), 86400).public_bytes(PEM)
    tls = grpc.ssl_server_credentials([(key_pem(key), certificate)], authority.pem.encode(), True)
    port = server.add_secure_port("127.0.0.1:0", tls)
    server.start()
    print(port, flush=True)
    sys.stdin.read()
    server.stop(0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), Path(sys.argv[2]))
