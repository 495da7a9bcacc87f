"""The protocol's version, and the limits and timings that client and server must agree on."""

VERSION_KEY = "sponge-protocol"
VERSION = "1"
REVISION_KEY = "sponge-revision"
REVISION = 2
"""What a caller can read. Revision 2 adds manifests of format 2, marks, and faults in a status.

A caller of revision 1 does not send the key. It is served all that it can read.
"""
SERVICE = "sponge.v1.Coordinator"

LARGEST_MESSAGE = 4 * 2**20
LARGEST_FILE = 2**31
LONGEST_CHAIN = 100_000

CALL_SECONDS = 60
TRANSFER_SECONDS = 1800
"""The deadline of one attempt at a transfer. The next attempt resumes where it stopped."""

PING_SECONDS = 20
"""The keepalive interval. A connection that silently drops packets is closed after twice this."""

SHARED_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", LARGEST_MESSAGE),
    ("grpc.keepalive_time_ms", PING_SECONDS * 1000),
    ("grpc.keepalive_timeout_ms", PING_SECONDS * 1000),
    # gRPC times the answer to a keepalive by this option too, which is a minute by default.
    ("grpc.http2.ping_timeout_ms", PING_SECONDS * 1000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]
