"""The service's calls, read from its definition, for both the server and the client."""

from typing import Any, NamedTuple

from protocol.rpc import sponge_v1_pb2 as wire


class Method(NamedTuple):
    shape: str
    """As gRPC names it, such as `unary_stream`."""
    request: Any
    reply: Any


METHODS = {
    method.name: Method(
        "_".join(
            "stream" if streams else "unary"
            for streams in (method.client_streaming, method.server_streaming)
        ),
        getattr(wire, method.input_type.name),
        getattr(wire, method.output_type.name),
    )
    for method in wire.DESCRIPTOR.services_by_name["Coordinator"].methods
}
