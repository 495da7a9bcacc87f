"""Limits and timings that both ends of a link must agree on. `docs/service.md` lists them."""

VERSION_KEY = "sponge-protocol"
VERSION = "1"
SERVICE = "sponge.v1.Coordinator"

SMALLEST_CHUNK = 64 * 1024
LARGEST_CHUNK = 2**20
LARGEST_MESSAGE = 4 * 2**20
LARGEST_FILE = 2**31
LONGEST_CHAIN = 100_000

CALL_SECONDS = 60
TRANSFER_SECONDS = 1800
"""For one attempt. The next goes on where it stopped."""

PING_SECONDS = 20
"""A link that drops packets in silence is given up after twice this."""

SHARED_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", LARGEST_MESSAGE),
    ("grpc.keepalive_time_ms", PING_SECONDS * 1000),
    ("grpc.keepalive_timeout_ms", PING_SECONDS * 1000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]
